"""Unusual corners of CVXPY give the right layer, or an error of dslc's own."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from tests.compiler.reference import agree, parameter


@pytest.mark.parametrize("flag", [None, 0, np.False_, [], 1, np.True_])
@pytest.mark.parametrize("attribute", ["integer", "boolean"])
def test_any_truth_value_declares_integers(attribute, flag):
    x = cp.Variable(2, bounds=[0.5, 2], **{attribute: flag})
    assert dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)))).solve().objective == pytest.approx(
        2 if flag else 1
    )


@pytest.mark.parametrize("exponent", [0.6 / 0.1 / 3, 4 + 1e-15])
def test_a_rounding_error_in_an_exponent_adds_no_domain(exponent):
    x = cp.Variable()
    assert dslc.compile(cp.Problem(cp.Minimize(x**exponent + exponent * x)))() == pytest.approx(-1)


def test_a_bound_may_be_a_scalar_with_axes():
    limit, x = parameter(1, 1, low=1, high=2), cp.Variable(2)
    bounded = cp.Variable(2, bounds=[-limit, limit])
    agree(cp.Minimize(cp.sum(bounded) + cp.sum_squares(x - bounded)))


x, z, p = cp.Variable(2, name="x"), cp.Variable(name="z"), cp.Parameter(2, name="p")


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (cp.sum(cp.Variable(2, integer=[(5,)])), "index tuples"),
        (cp.sum(cp.Variable((2, 2), boolean=[0, 1, 2])), "index tuples"),
        (cp.suppfunc(x, [cp.abs(x) >= 1])(np.array([1.0, 2])), "must be convex"),
        (cp.normNuc(p), "takes a matrix"),
        (cp.CallbackParam(lambda: 1 / 0), "raised ZeroDivisionError"),
        (cp.CallbackParam(lambda: None), "gives no value"),
    ],
    ids=["outside", "flat", "suppfunc", "a vector", "raises", "no value"],
)
def test_a_refusal_names_the_cause(term, message):
    with pytest.raises(dslc.ModelError, match=message):
        dslc.compile(cp.Problem(cp.Minimize(cp.square(z) + p @ x + term)), [p])


def test_names_are_looked_up_only_in_a_problem():
    with pytest.raises(dslc.ModelError, match=r"expected a cvxpy\.Problem"):
        dslc.compile(None, ["p"])


def test_a_callback_is_a_constant_unless_it_reads_an_input():
    a, b = cp.Parameter(name="a", value=2.0), cp.Parameter(name="b", value=3.0)
    inner = cp.CallbackParam(lambda: (a + 1).value)
    outer = cp.CallbackParam(lambda: 2 * inner.value)
    problem = cp.Problem(cp.Minimize(cp.square(z - outer - b)), [z >= a])
    assert dslc.compile(problem, [b])(1.0) == pytest.approx(7)
    assert dslc.compile(problem, [a, b, outer])(0.0, 1.0, 4.0) == pytest.approx(5)
    with pytest.raises(dslc.ModelError, match="reads `a`, an input"):
        dslc.compile(problem, [a, b])
    assert type(a) is cp.Parameter and a.value == 2


@pytest.mark.parametrize("atom", [lambda P: cp.lambda_max(cp.log(P)), lambda P: cp.gen_lambda_max(P @ P, P)])
def test_a_matrix_outside_an_atoms_domain_is_an_input_error(atom):
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.square(z - atom(cp.Parameter((3, 3)))))))
    with pytest.raises(dslc.InputError):
        layer(torch.ones(3, 3) - 2 * torch.eye(3))

"""Every attribute of a variable, and every kind of linear constraint."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

from tests.compiler.reference import agree, compiled, parameter, size, solve_form

LIMITS = np.array([[-np.inf, -0.1, 0.2]] * 3), np.array([[0.1, np.inf, 0.2]] * 3)
ATTRIBUTES = [
    *({name: True} for name in ("nonneg", "nonpos", "pos", "neg", "symmetric", "diag", "boolean", "integer")),
    {"bounds": LIMITS},
    {"bounds": [None, 0.1]},
    {"bounds": [-0.2, parameter(3, 3, low=0)]},
    {"bounds": [parameter() / 9 - 0.3, None]},
    {"sparsity": ([0, 2, 2], [1, 0, 2])},
    {"sparsity": ([0, 2, 2], [1, 0, 2]), "nonneg": True},
    {"symmetric": True, "nonneg": True},
    {"diag": True, "bounds": [-0.1, 0.1]},
    {"boolean": ([0, 1], [2, 0])},
    {"integer": ([0, 1], [2, 0]), "boolean": ([2], [1])},
    {"integer": True, "bounds": [-0.5, 1.5]},
]


@pytest.mark.parametrize("attributes", ATTRIBUTES, ids=lambda attributes: "+".join(attributes))
def test_attributes(attributes):
    X, goal = cp.Variable((3, 3), **attributes), parameter(3, 3, low=-2, high=2, seed=3)
    discrete = attributes.keys() & {"boolean", "integer"}
    loss = (
        cp.sum(cp.abs(X - goal)) + cp.sum(X @ [1, 2, 3] @ [1, 2, 3]) / 99
        if discrete
        else cp.sum_squares(X - goal)
    )
    agree(cp.Minimize(loss), [cp.sum(X, axis=0) <= 1.5])


def test_many_dimensions_are_in_c_order():
    X, goal = cp.Variable((2, 3, 3), symmetric=True), parameter(2, 3, 3)
    agree(cp.Minimize(cp.sum_squares(X - goal)), [cp.sum(X, axis=2) == goal[:, 0], X[:, :1, 1:] <= 0.1])


@pytest.mark.parametrize("sense", [1, -1])
def test_duals_have_cvxpys_signs_for_every_kind_of_constraint(sense):
    x, p = cp.Variable(6), parameter(6, low=1, high=2)
    with warnings.catch_warnings(action="ignore"):
        rules = [x[0] + x[1] == 1, cp.Zero(x[2] + x[1]), cp.NonNeg(-x[3]), cp.NonPos(x[4]), 2 * x[5] >= 9]
    loss = cp.sum_squares(x - p)
    agree(cp.Minimize(loss) if sense > 0 else cp.Maximize(-loss), rules)


def test_an_infinite_limit_is_no_limit():
    x = cp.Variable(3)
    rules = [x <= np.array([1, np.inf, np.inf]), cp.sum(x) >= -np.inf, cp.maximum(x, -np.inf) <= 5]
    program = compiled(cp.Maximize(cp.sum(x)), rules)
    assert size(program) == (0, 3, 3)
    np.testing.assert_allclose(solve_form(program, []).duals, [1, 0, 0, 0, 0, 1, 1], atol=1e-7)


def test_a_limit_that_nothing_meets_is_left_to_the_solver():
    x = cp.Variable(2)
    assert solve_form(compiled(cp.Minimize(0), [x >= [0, np.inf]]), []).status == "infeasible"


def test_variables_without_entries():
    x, none = cp.Variable(2), cp.Variable(0)
    program = compiled(
        cp.Minimize(cp.sum_squares(x) + cp.sum(none) + cp.norm1(x[:0])), [none >= 0, x[:0] == 1]
    )
    assert size(program) == (0, 2, 0)

"""The interface of a model, what is refused, and how the work grows."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from dslc.compiler.definite import definiteness
from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from dslc.errors import ModelError
from tests.compiler.reference import compiled, size

y, x = cp.Variable(3, name="y"), cp.Variable(3, name="x")
q, p = cp.Parameter(3, name="q"), cp.Parameter(3, name="p")
PROBLEM = cp.Problem(cp.Minimize(p @ x + q @ y), [x >= 0, y >= x])


def test_the_default_interface_is_everything_in_order_of_creation():
    program = lower(from_cvxpy(PROBLEM))
    assert [v.name for v in (*program.parameters, *program.variables)] == ["q", "p", "y", "x"]
    assert [c.name for c in program.constraints] == ["constraint0", "constraint1"]
    assert program.outputs == (0, 1) and not program.bare


def test_only_a_bare_or_lone_variable_is_returned_bare():
    program = lower(from_cvxpy(PROBLEM, [p, q], x))
    assert program.bare and program.outputs == (1,) and program.parameters[0].name == "p"
    lone = cp.Problem(cp.Minimize(p @ x))
    assert from_cvxpy(lone, p).bare and not from_cvxpy(lone, variables=[x]).bare


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((p @ x,), "expected a cvxpy.Problem"),
        ((PROBLEM, [p, q, cp.Parameter(name="r")]), "`r` is not in the problem"),
        ((PROBLEM, [p, q, p]), "`p` is listed twice"),
        ((PROBLEM, [p]), "`q` has no value"),
        ((PROBLEM, [x]), "takes cvxpy.Parameter"),
        ((PROBLEM, None, x[0]), "takes cvxpy.Variable"),
        ((PROBLEM, None, "x"), "takes cvxpy.Variable"),
        ((PROBLEM, None, []), "at least one variable"),
    ],
)
def test_a_wrong_interface_is_refused(arguments, message):
    with pytest.raises(ModelError, match=message):
        from_cvxpy(*arguments)


def test_the_problem_is_left_as_it_was():
    before = str(PROBLEM)
    pickle.dumps(lower(from_cvxpy(PROBLEM)))
    assert str(PROBLEM) == before and x.value is None and p.value is None


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (cp.norm2(x) + y[0] <= 1, r"`pnorm\(x, 2\)` is not linear"),
        (cp.sum_squares(x) + y[0] <= 1, r"`sum_squares\(x\)` is curved"),
        (cp.log(x) >= 0, r"`log\(x\)` is curved"),
        (cp.abs(x) + y >= 1, r"`abs\(x\)` bends the wrong way"),
        (cp.maximum(cp.minimum(x, 1), y) <= 1, r"`minimum\(x, 1.0\)` bends the wrong way"),
        (cp.max(x) == 1, r"`max\(x\)` is not linear"),
        (cp.multiply(x, y) <= 1, "variables in both"),
        (x / y <= 1, "divide only by"),
        (cp.SOC(y[0], x), "SOC constraint"),
        (cp.diag(x) >> 0, "PSD constraint"),
        (cp.FiniteSet(x, [1, 2]), "FiniteSet constraint"),
        (x == 1j, "complex"),
        (x <= np.array([1, np.nan, 2]), "NaN"),
        (x == np.inf, "infinite"),
        (x / 0 <= 1, "divides by zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_constraint_that_is_not_linear_is_the_culprit(constraint, message):
    with pytest.raises(ModelError, match=message) as caught:
        compiled(cp.Minimize(cp.norm1(x)), [y >= 0, constraint, x >= -1])
    assert caught.value.culprit is constraint


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (p @ x - cp.sum_squares(x), r"`sum_squares\(x\)` bends the wrong way"),
        (cp.Parameter(nonpos=True) * cp.norm1(x), "bends the wrong way"),
        (cp.sum(cp.sqrt(x)), "bends the wrong way"),
        (cp.quad_form(x, -np.eye(3)), "bends the wrong way"),
        (cp.quad_form(x, cp.Parameter((3, 3), NSD=True)), "bends the wrong way"),
        (cp.quad_form(x, np.diag([1, -1e-3, 1])), "negative eigenvalues"),
        (cp.square(cp.max(x)), r"`max\(x\)` is not linear"),
        (-cp.entr(cp.min(x)), r"`min\(x\)` is not linear"),
        (cp.exp(cp.sum_squares(x)), "is curved"),
        (cp.log_sum_exp(x), "log_sum_exp"),
        (-cp.geo_mean(x), "(?i)geo_?mean"),
        (cp.lambda_max(cp.diag(x)), "lambda_max"),
        (cp.quad_over_lin(x, y[0]), "divide only by"),
        (cp.kl_div(x[0], y[0]), "variables in both"),
        (cp.power(x[0], cp.Parameter()), "exponent"),
        (cp.matrix_frac(x, cp.Constant(np.ones((3, 3)))), "singular"),
        (cp.matrix_frac(p, cp.diag(x)), "matrix_?[fF]rac|MatrixFrac"),
        (cp.transforms.indicator([x >= 0]), "not supported"),
        (np.inf * x[0], "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_objective_that_is_not_convex_or_not_separable_is_the_culprit(loss, message):
    objective = cp.Minimize(loss)
    with pytest.raises(ModelError, match=message) as caught:
        compiled(objective, [cp.norm1(x) <= 1])
    assert caught.value.culprit is objective


@pytest.mark.parametrize("attribute", ["PSD", "NSD", "complex", "hermitian"])
def test_a_conic_or_complex_variable_is_refused(attribute):
    X = cp.Variable((2, 2), name="X", **{attribute: True})
    with pytest.raises(ModelError, match="`X` is"):
        compiled(cp.Minimize(cp.real(cp.trace(X))))


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_definiteness_allows_for_rounding_only(kind):
    factor = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    singular = (factor @ factor.T).astype(float)
    assert [definiteness(kind(scale * singular)) for scale in (1e-9, -1e9, 0)] == [1, -1, 1]
    assert definiteness(kind(singular - 1e-3 * np.eye(40))) == 0
    assert definiteness(kind(np.array([[0.0, 1.0], [1.0, 0.0]]))) == 0


def test_a_matrix_that_is_said_to_be_psd_is_trusted():
    assert (
        len(compiled(cp.Minimize(cp.quad_form(x, np.diag([1, -1e-3, 1]), assume_PSD=True))).form.Q.rows) == 3
    )


def test_deep_expressions_and_many_scalar_constraints_need_no_recursion():
    v = cp.Variable(1200)
    rules, deep = [v[i] + v[i + 1] <= i for i in range(v.size - 1)], v[0]
    for _ in range(300):
        deep = cp.abs(deep)
    assert size(compiled(cp.Minimize(0), [*rules, deep <= 1]))[0] < 1210


def test_memory_is_linear_in_the_entries_of_a_matrix_parameter():
    v, A = cp.Variable(300), cp.Parameter((300, 300))
    tracemalloc.start()
    compiled(cp.Minimize(cp.sum_squares(v)), [A @ v <= 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * A.size

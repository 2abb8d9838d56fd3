"""The interface of a model."""

import pickle

import cvxpy as cp
import pytest

from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from dslc.errors import ModelError
from tests.compiler.reference import compiled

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


@pytest.mark.parametrize("attribute", ["complex", "hermitian"])
def test_a_complex_variable_is_refused(attribute):
    X = cp.Variable((2, 2), name="X", **{attribute: True})
    with pytest.raises(ModelError, match="`X` is"):
        compiled(cp.Minimize(cp.real(cp.trace(X))))

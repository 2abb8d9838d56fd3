"""`solve`, `vjp` and `jvp` on arrays, against the closed form of a projection onto a plane."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dslc.runtime.ipm.solver import STATUS, Mode
from dslc.runtime.model.compiled import CompiledModel, Task
from tests.compiler.reference import compiled

x, goal = cp.Variable(3), cp.Parameter(3)
MODEL = CompiledModel(compiled(cp.Minimize(cp.sum_squares(x) / 2 - goal @ x), [cp.sum(x) == 1, x <= 50]))
GOALS = np.random.default_rng(0).normal(size=(4, 3))
PROJECTOR = np.eye(3) - 1 / 3
SETTINGS = Mode(gradient_smoothing=0.3).settings()


@pytest.mark.parametrize("task", [Task.DECISION, Task.SURROGATE, Task.VARIABLES, Task.MULTIPLIERS])
def test_the_optimum_and_its_derivatives(task):
    call = task, SETTINGS, [GOALS]
    outputs, states = MODEL.solve(*call)
    assert (outputs.shape[1], states.shape[1]) == MODEL.outline(task, SETTINGS)[:2]
    assert not states[:, STATUS].any()
    assert_allclose(outputs[:, :3], GOALS @ PROJECTOR + 1 / 3, atol=1e-8)

    vectors = np.random.default_rng(1).normal(size=(4, 3))
    cotangents = np.pad(vectors, ((0, 0), (0, outputs.shape[1] - 3)))
    assert_allclose(MODEL.vjp(*call, states, cotangents), vectors @ PROJECTOR, atol=1e-7)
    assert_allclose(MODEL.jvp(*call, states, vectors)[:, :3], vectors @ PROJECTOR, atol=1e-7)


def test_only_the_surrogate_has_a_derivative_where_the_optimum_jumps():
    model = CompiledModel(compiled(cp.Minimize(goal @ x), [cp.sum(x) == 1, x >= 0]))
    first = np.tile([1.0, 0, 0], (4, 1))
    slopes = {}
    for task in (Task.DECISION, Task.SURROGATE):
        outputs, states = model.solve(task, SETTINGS, [GOALS])
        assert_allclose(outputs, np.eye(3)[GOALS.argmin(1)], atol=1e-8)
        slopes[task] = model.vjp(task, SETTINGS, [GOALS], states, first)[:, 0]
    assert not slopes[Task.DECISION].any()
    assert (slopes[Task.SURROGATE] < -1e-3).all()  # a dearer item is taken less
    assert model.jumping_parameters() == [0]
    assert MODEL.jumping_parameters() == []

"""What `eval()` does to the point that the steps reach."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import nnls
from torch.autograd import gradcheck
from torch.testing import assert_close

from benchmarks.models import Workload
from tests.runtime.torch.projectnet.models import Model, tracked

A = np.random.default_rng(0).normal(size=(40, 10))

# Each gives an objective and constraints that a few steps meet, from x, b and the residual.
FITS = {
    "residuals": lambda x, b, r: (cp.sum_squares(r), [x >= 0]),
    "kinks": lambda x, b, r: (cp.norm1(r), [x >= 0]),
    "one epigraph": lambda x, b, r: (cp.norm_inf(r), [x >= -1, x <= 1]),
    "nested": lambda x, b, r: (cp.max(cp.pos(r) + cp.abs(A[::-1] @ x)), [x >= 0.1]),
    "huber": lambda x, b, r: (cp.sum(cp.huber(r)), [x >= 0]),
    "curves": lambda x, b, r: (cp.sum(cp.logistic(r)) + cp.sum_squares(x), [x >= -0.1]),
    "slacks": lambda x, b, r: (cp.sum_squares(x - b[:10]), [A @ x <= 12, x >= 0]),
    "a kinked constraint": lambda x, b, r: (cp.sum_squares(r), [cp.sum_largest(A @ x, 3) <= 9, x >= 0]),
}


def fitting(fit):
    x, b = cp.Variable(10, name="x"), cp.Parameter(40, name="b")
    objective, constraints = fit(x, b, A @ x - b)
    return Model(Workload(cp.Problem(cp.Minimize(objective), constraints), {b: (-2, 2)}, [x]))


@pytest.mark.parametrize("method", ["admm", "dykstra"])
@pytest.mark.parametrize("name", FITS)
def test_a_feasible_decision_stays(name, method):
    model = fitting(FITS[name])
    layer, values = model.layer(steps=2, projections=3, method=method), model.sample(4)
    reached = layer.train()(*values)
    assert model.violation(reached, values) == 0
    assert_close(layer.eval()(*values), reached, atol=1e-6, rtol=0)


def test_non_negative_least_squares_comes_close():
    model = fitting(FITS["residuals"])
    layer, (b,) = model.layer().eval(), model.sample(4)
    best = torch.tensor([nnls(A, row)[1] ** 2 for row in b.numpy()], dtype=torch.float64)
    assert_close(layer.objective(layer(b), b), best, atol=0, rtol=0.02)


def test_a_decision_moves_for_its_own_constraints_and_not_for_the_residuals():
    model = fitting(lambda x, b, r: (cp.sum_squares(r), [x[0] + x[1] == 1, x[2:] >= 0]))
    layer, values = model.layer(steps=2, projections=3), tracked(model.sample(4))
    (expected,) = layer.train()(*values)
    final = layer.eval()(*values)
    assert model.violation(final, values) <= 1e-6
    assert_close(final[0][:, 2:], expected[:, 2:], atol=1e-6, rtol=0)
    assert gradcheck(layer, values, fast_mode=True)

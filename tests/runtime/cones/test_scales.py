"""Squares and powers in constraints against closed forms, at any size and with data that mislead."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc

x, y, c, r = cp.Variable(5), cp.Variable(), cp.Parameter(5), cp.Parameter(nonneg=True)


def direction(v, p=2):
    return v / v.norm(p=p, dim=1, keepdim=True)


def inverses(v):
    return v.sqrt().sum(1, keepdim=True) / v.sqrt()


# For a size k: the objective, the constraints, the value of r, and the optimum as a function of c.
SIZED = {
    "ball": lambda k: (-c @ x, [cp.sum_squares(x) <= r], k**2, lambda v: k * direction(v)),
    "variance": lambda k: (-c @ x, [cp.quad_form(x, k**2 * np.eye(5)) <= r], k**2, direction),
    "cubes": lambda k: (-c @ x, [cp.sum(x**3) <= r], k**3, lambda v: k * direction(v.sqrt(), 3)),
    "inverses": lambda k: (c @ x, [cp.sum(cp.inv_pos(x)) <= r], 1 / k, lambda v: k * inverses(v)),
    "ratio": lambda k: (-c @ x, [cp.quad_over_lin(x, y) <= r, y == 1], k**2, lambda v: k * direction(v)),
    "set by the cost": lambda k: (y - r * c @ x, [cp.sum_squares(x) <= y], k, lambda v: k * v / 2),
}
MISLEADING = {
    "huge box": (c @ x, [cp.sum(cp.inv_pos(x)) <= r, x <= 1e9], 1.0, inverses),
    "tiny floor": (c @ x, [cp.sum(cp.inv_pos(x)) <= r, x >= 1e-9], 1.0, inverses),
    "loose limit": (-c @ x, [cp.sum_squares(x) <= r, cp.norm(x) <= 1], 1e12, direction),
    "tiny limit": (y - c @ x, [cp.sum_squares(x) <= y + r], 1e-12, lambda v: v / 2),
    "tiny centre": (-c @ x, [cp.sum_squares(x - 1e-12) <= r], 1.0, direction),
}


def check(objective, constraints, limit, formula):
    layer = dslc.compile(cp.Problem(cp.Minimize(objective), constraints), [c, r], x, smoothing=0)
    cost = 1 + torch.rand(8, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    weights = torch.arange(5.0, dtype=torch.float64).expand(8, 5)
    (found, pull), (expected, expected_pull) = (
        torch.func.vjp(f, cost) for f in (lambda v: layer(v, limit), formula)
    )
    size = expected.abs().max().item()
    torch.testing.assert_close(found, expected, atol=1e-6 * size, rtol=0)
    torch.testing.assert_close(pull(weights), expected_pull(weights), atol=1e-3 * size, rtol=0)


@pytest.mark.parametrize("size", [1e-6, 1e-2, 1e2, 1e5])
@pytest.mark.parametrize("model", SIZED)
def test_the_point_and_its_gradient_at_any_size(model, size):
    check(*SIZED[model](size))


@pytest.mark.parametrize("model", MISLEADING)
def test_data_that_mislead_about_the_size(model):
    check(*MISLEADING[model])


def test_the_curvature_counts_where_the_square_is_zero():
    layer = dslc.compile(cp.Problem(cp.Minimize(y - c @ x), [cp.sum_squares(x) <= y]), [c], x, smoothing=0)
    jacobian = torch.func.jacrev(layer)(torch.zeros(5, dtype=torch.float64))
    torch.testing.assert_close(jacobian, torch.eye(5, dtype=torch.float64) / 2, atol=1e-3, rtol=0)

"""What float64 can settle does not go to extended precision, and what it cannot still does."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc.runtime.ipm.solver import Solver


@pytest.fixture
def extended(monkeypatch):
    """How many instances each pass has run in extended precision."""
    counts, run = [], Solver._run_extended
    monkeypatch.setattr(
        Solver, "_run_extended", lambda *given: (counts.append(len(given[-1])), run(*given))[1]
    )
    return counts


def suppliers(extra=lambda: 0):
    """Two have one price, and a shortfall costs its square."""
    buy, short, demand = cp.Variable((3, 2), nonneg=True), cp.Variable(3), cp.Parameter(3)
    cost = cp.sum(buy) + cp.sum_squares(short) + extra()
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(buy, axis=1) + short >= demand, cp.sum(buy) <= 100])
    return dslc.compile(problem, [demand], problem.variables(), smoothing=0)


@pytest.mark.parametrize("batch", [1, 11])
def test_a_tie_among_linear_columns_stays_in_float64(extended, batch):
    demand = torch.tensor(np.random.default_rng(0).uniform(2, 9, (batch, 3)), requires_grad=True)
    buy, short = suppliers()(demand)
    torch.testing.assert_close(short, torch.full_like(short, 0.5))
    torch.testing.assert_close(buy.sum(-1), demand - 0.5)
    torch.testing.assert_close(torch.autograd.grad(buy.sum(), demand)[0], torch.ones_like(demand))
    assert not extended


@pytest.mark.parametrize("condition", [1e6, 1e9])
def test_an_ill_conditioned_fit_beside_a_tie_is_not_taken_for_one(extended, condition):
    rng, x = np.random.default_rng(0), cp.Variable(4)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 4)))[0] for rows in (9, 4))
    A = left * np.geomspace(1, 1 / condition, 4) @ right
    suppliers(lambda: cp.sum_squares(A @ x - A @ np.arange(4.0))).solve(np.full(3, 4.0))
    assert extended


def test_a_square_that_nearly_meets_its_limit_has_no_say(extended):
    x, wish = cp.Variable(3), cp.Parameter(3)
    limits = [cp.sum_squares(x) <= 1, cp.sum_squares(x) + x[0] * 1e-5 <= 1.0002]
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - wish)), limits), [wish], x)
    wishes = torch.tensor(2 + np.random.default_rng(0).random((8, 3)), requires_grad=True)
    found, expected = layer(wishes), wishes / wishes.norm(dim=1, keepdim=True)
    torch.testing.assert_close(found, expected)
    assert not extended
    gradients = (torch.autograd.grad(point[:, 1].sum(), wishes)[0] for point in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


def ridged(price, weight, goal, *limits):
    """The point and the gradient of its first entry, when three tied prices leave the ridge to decide."""
    x, wish = cp.Variable(4, nonneg=True), cp.Parameter(4)
    cost = np.asarray(price) @ x + weight * cp.sum_squares(x - wish)
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(x) == 1, *(limit(x) for limit in limits)])
    given = torch.tensor([goal] * 2, dtype=torch.float64, requires_grad=True)
    found = dslc.compile(problem, [wish], x)(given)[0]
    return found.detach(), torch.autograd.grad(found[0], given)[0][0]


@pytest.mark.parametrize("limits", [(), [lambda x: cp.sum_squares(x) <= 4]])
@pytest.mark.parametrize(("price", "weight"), [(50, 1e-6), (50, 1e-8), (50, 1e-9), (53, 1e-10), (1e4, 1e-7)])
def test_a_faint_square_breaks_a_tie(price, weight, limits):
    point, gradient = ridged(price * np.array([1, 1, 1, 2]), weight, [0.8, 0.2, 0.5, 0], *limits)
    np.testing.assert_allclose(point, np.array([19, 1, 10, 0]) / 30, atol=1e-4)
    np.testing.assert_allclose(gradient, np.array([2, -1, -1, 0]) / 3, atol=1e-3)


def test_a_faint_square_at_a_vertex_stays_in_float64(extended):
    point, gradient = ridged([50, 51, 52, 53], 1e-9, [0.8, 0.2, 0.5, 0])
    np.testing.assert_allclose([point, gradient], [[1, 0, 0, 0], [0, 0, 0, 0]], atol=1e-9)
    assert not extended

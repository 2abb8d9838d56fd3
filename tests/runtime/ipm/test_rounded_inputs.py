"""Inputs in less than float64 are forgiven their own rounding, and nothing else."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
from dslc import Status

HALVES = [torch.bfloat16, torch.float16]
x, cost, cap, demand = cp.Variable(3, nonneg=True), cp.Parameter(3), cp.Parameter(3), cp.Parameter()


def dispatch(limit, **options):
    problem = cp.Problem(cp.Minimize(cost @ x), [cp.sum(x) == demand, x <= limit])
    return dslc.compile(problem, [cost, demand, *([cap] if limit is cap else [])], x, **options)


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
@pytest.mark.parametrize("dtype", [*HALVES, torch.float32])
def test_a_rounded_cost_loosens_no_limit(dtype, target):
    layer = dispatch(100, target=target, on_failure="nan").eval()
    plans = layer(torch.tensor([1.0, 2, 3], dtype=dtype), np.array([299.5, 300.0001]))
    assert plans[0].sum().item() == pytest.approx(299.5, abs=1e-4) and plans[1].isnan().all()


@pytest.mark.parametrize("dtype", HALVES)
def test_only_the_rounded_limit_gives_way(dtype):
    caps, error = torch.full((3,), 100.0, dtype=dtype), torch.finfo(dtype).eps / 2
    solution = dispatch(cap).solve([1.0, 2, 3], 300 * (1 + np.array([0.5, 1.5]) * error), caps)
    assert solution.status.tolist() == [Status.OPTIMAL, Status.INFEASIBLE]
    assert solution.values[0].sum().item() == pytest.approx(300 * (1 + error / 2), abs=1e-4)


@pytest.mark.parametrize("smoothing", [None, 0.3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_rounded_demand_gives_way_to_exact_limits(dtype, smoothing):
    total = torch.tensor(0.3, dtype=dtype)
    assert total.item() > 0.3
    plan = dispatch(0.1, smoothing=smoothing)([1.0, 2, 3], total)
    assert (plan <= 0.1).all() and plan.sum().item() == pytest.approx(0.3, rel=5 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
@pytest.mark.parametrize("curve", [lambda t: 0, cp.sum_squares, lambda t: -cp.sum(cp.entr(t))])
def test_transport_between_two_softmaxes_is_feasible(curve, dtype):
    plan, a, b = cp.Variable((12, 12), nonneg=True), cp.Parameter(12), cp.Parameter(12)
    objective = cp.sum(cp.multiply(np.random.default_rng(0).random((12, 12)), plan)) + curve(plan) / 20
    layer = dslc.compile(cp.Problem(cp.Minimize(objective), [cp.sum(plan, 1) == a, cp.sum(plan, 0) == b]))
    shares = (5 * torch.randn(2, 32, 12)).softmax(-1).to(dtype)
    plans = layer(*shares)
    sums = torch.stack([plans.sum(2), plans.sum(1)])
    assert_close(sums, shares.float(), atol=1e-8, rtol=1e-6 + torch.finfo(dtype).eps)


def test_an_integer_optimum_is_not_rounded_past_its_bound():
    count, gain = cp.Variable(integer=True, bounds=[0, 1003]), cp.Parameter()
    assert (
        dslc.compile(cp.Problem(cp.Maximize(gain * count)))(torch.tensor(1.0, dtype=torch.bfloat16)) == 1003
    )


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("ridge", [None, 1e-5])
def test_a_gram_matrix_from_autocast_is_semidefinite_enough(declared, ridge):
    y, P = cp.Variable(4, bounds=[0, 1]), cp.Parameter((4, 4), PSD=declared, symmetric=not declared)
    layer, factor = (
        dslc.compile(cp.Problem(cp.Minimize(cp.quad_form(y, P) - cp.sum(y)))),
        torch.randn(8, 4, 2),
    )
    with torch.autocast("cpu", torch.bfloat16):
        gram = factor.requires_grad_() @ factor.mT
        found = layer(gram if ridge is None else gram + ridge * torch.eye(4))
        with pytest.raises(dslc.InputError, match="semidefinite"):
            layer(gram - 0.2 * torch.eye(4))
    exact = factor @ factor.mT
    assert_close(layer.objective(found, exact), layer.solve(exact).objective, atol=0.02, rtol=0)
    assert torch.autograd.grad(found.sum(), factor)[0].isfinite().all()


def test_a_value_that_was_rounded_past_its_declared_limit_is_put_back():
    y, share = cp.Variable(), cp.Parameter(bounds=[0, 0.3])
    layer = dslc.compile(cp.Problem(cp.Maximize(y), [y <= share]))
    assert layer(torch.tensor(0.3, dtype=torch.bfloat16)) == torch.tensor(0.3)
    with pytest.raises(dslc.InputError, match=r"at most 0\.3"):
        layer(torch.tensor(0.305, dtype=torch.bfloat16))

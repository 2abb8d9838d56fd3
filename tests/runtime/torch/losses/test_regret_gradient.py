"""`regret` as a loss: its value is exact, and its gradient vanishes on average at the true mean."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
from dslc.losses import regret

x, whole, gain = cp.Variable(6, bounds=[0, 1]), cp.Variable(6, boolean=True), cp.Parameter(6)
SCENARIOS = np.random.default_rng(0).normal(size=(30, 6))
MODELS = {
    "linear": cp.Problem(cp.Maximize(gain @ x), [cp.sum(x) == 2]),
    "CVaR": cp.Problem(cp.Maximize(gain @ x - cp.cvar(SCENARIOS @ x, 0.8)), [cp.sum(x) == 2]),
    "one square": cp.Problem(cp.Maximize(gain @ x - cp.square(x[0] - x[1])), [cp.sum(x) == 2]),
    "strictly convex": cp.Problem(cp.Maximize(gain @ x - cp.sum_squares(x)), [cp.sum(x) == 2]),
    "integers": cp.Problem(cp.Maximize(gain @ whole), [np.arange(2, 8) @ whole <= 10]),
}
MEAN = torch.tensor([1.0, 1.3, 0.8, 1.1, 1.6, 0.7], dtype=torch.float64)


def slope(layer, predicted, true):
    predicted = predicted.clone().requires_grad_()
    value = regret(layer, predicted, true)
    assert_close(value, regret(layer, predicted.detach(), true))
    return torch.autograd.grad(value.mean(), predicted)[0]


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_points_to_the_mean(name, target):
    layer, noise = dslc.compile(MODELS[name], target=target).eval(), torch.randn(4, 6, dtype=torch.float64)
    true = MEAN + torch.cat([noise, -noise])
    assert slope(layer, MEAN, true).abs().max() < 1e-7
    for error in 0.2 * noise:
        assert slope(layer, MEAN + error, true) @ error > 1e-4


def test_a_forecast_demand_keeps_its_exact_gradient_beside_a_price():
    buy, price, demand = cp.Variable(3, bounds=[0, 9]), cp.Parameter(3), cp.Parameter()
    layer = dslc.compile(
        cp.Problem(cp.Minimize(price @ buy + 5 * cp.pos(demand - cp.sum(buy)))), [price, demand]
    )
    prices, forecast = torch.tensor([1.0, 2, 3], requires_grad=True), torch.tensor(4.0, requires_grad=True)
    loss = regret(layer, (prices, forecast), ([2.0, 1, 3], 6.0))
    loss.backward()
    assert_close((loss, forecast.grad), (torch.tensor(2 * 4 + 5 * 2 - 6.0), torch.tensor(2.0 - 5)))
    assert prices.grad[0] < 0 < prices.grad[1]


@pytest.mark.parametrize("kind", [{"bounds": [0, 1]}, {"boolean": True}])
def test_a_failed_instance_teaches_nothing(kind):
    take, need = cp.Variable(6, **kind), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(gain @ take), [cp.sum(take) >= need]), on_failure="nan")
    predicted, needs = MEAN.repeat(2, 1).requires_grad_(), torch.tensor([2.0, 7.0])
    losses = regret(layer, (predicted, needs), (MEAN.flip(0), needs))
    losses.nansum().backward()
    assert losses[1].isnan() and predicted.grad[0].abs().max() > 0 and not predicted.grad[1].any()

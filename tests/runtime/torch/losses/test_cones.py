"""The losses and the settings for a model with a cone. Over the unit ball, the optimum of c'x is -c / |c|."""

import cvxpy as cp
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

import dslc
from dslc.losses import BlackBox, fenchel_young, regret, spo_plus

CLOSE = {"atol": 1e-6, "rtol": 0}


def ball(integer=False, **options):
    x, cost = cp.Variable(3, integer=integer), cp.Parameter(3)
    return dslc.compile(cp.Problem(cp.Minimize(cost @ x), [cp.norm(x) <= 1]), **options)


def best(cost):
    return -normalize(cost, dim=1)


def gap(cost, decision):
    return (cost * decision).sum(1) + cost.norm(dim=1)


@pytest.fixture
def costs():
    predicted, true = torch.randn(2, 5, 3, dtype=torch.float64)
    return predicted.requires_grad_(), true


@pytest.mark.parametrize("options", [{"gradient_smoothing": 0}, {"target": "projectnet", "smoothing": 0.3}])
@pytest.mark.parametrize(
    "loss, formula",
    [(spo_plus, lambda d, c: gap(2 * d - c, best(c))), (fenchel_young, lambda d, c: gap(d, best(c)))],
)
def test_a_convex_loss_and_its_gradient(costs, loss, formula, options):
    found, expected = loss(ball(**options), *costs), formula(*costs)
    assert_close(found, expected, **CLOSE)
    assert_close(*(torch.autograd.grad(value.sum(), costs[0]) for value in (found, expected)), **CLOSE)


def test_regret_and_its_exact_gradient(costs):
    predicted, true = costs
    found, expected = regret(ball(gradient_smoothing=0), predicted, true), gap(true, best(predicted))
    assert_close(found, expected, **CLOSE)
    assert_close(*(torch.autograd.grad(v.sum(), predicted) for v in (found, expected)), atol=1e-4, rtol=0)


def best_whole(cost):
    return -cost.sign() * (cost.abs() == cost.abs().amax(1, True))


@pytest.mark.parametrize("integer, optimum", [(False, best), (True, best_whole)])
def test_the_black_box(costs, integer, optimum):
    predicted, slope = costs
    decision = BlackBox(ball(integer), 2.0)(predicted)
    decision.backward(slope)
    assert_close(decision, optimum(predicted), **CLOSE)
    assert_close(predicted.grad, (optimum(predicted + 2 * slope) - optimum(predicted)) / 2, **CLOSE)


@pytest.mark.parametrize("name, value", [("smoothing", 0.3), ("cutoff", 0.1), ("damping", 0.0)])
def test_the_central_path_is_refused(name, value):
    with pytest.raises(dslc.InputError, match=f"`{name}={value}` .* with cones"):
        ball(**{name: value})
    layer = ball(smoothing=0)
    with pytest.raises(dslc.InputError, match="with cones"):
        setattr(layer, name, value)
    assert not getattr(layer, name)


def test_nothing_else_passes_over_the_cone(costs):
    layer = ball()
    assert "cones=(1 second-order)" in str(layer)
    with pytest.raises(dslc.InputError, match="with cones"):
        fenchel_young(layer, *costs, smoothing=0.3)
    with pytest.raises(dslc.ModelError, match="has cones"):
        layer.standard_form([1.0, 2.0, 3.0])

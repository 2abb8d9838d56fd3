"""The losses against their definitions, worked out over every vertex of a small knapsack."""

import itertools
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
from dslc.losses import BlackBox, fenchel_young, regret, spo_plus

RNG = np.random.default_rng(0)
WEIGHT, MIX = RNG.uniform(3, 8, 6), torch.tensor(RNG.normal(size=(6, 4)))
PACKS = torch.tensor(
    [pack for pack in itertools.product((0.0, 1.0), repeat=6) if WEIGHT @ pack <= 15]
).double()
LOSSES = [regret, spo_plus, fenchel_young]


def values_of(signal):
    return signal @ MIX.T + 2


def best(values):
    return PACKS[(values @ PACKS.T).argmax(-1)]


def knapsack(maximise=True, **options):
    """The values are an affine map of the parameter, and so is a term that no decision changes."""
    take, signal = cp.Variable(6, boolean=True), cp.Parameter(4, name="signal")
    gain = (MIX.numpy() @ signal + 2) @ take + cp.sum(signal)
    return dslc.compile(
        cp.Problem(cp.Maximize(gain) if maximise else cp.Minimize(-gain), [WEIGHT @ take <= 15]), **options
    )


def simplex(**options):
    """Share out a total, which a constraint holds, where it costs least."""
    x, cost, total = cp.Variable(3, nonneg=True), cp.Parameter(3, name="cost"), cp.Parameter(name="total")
    return dslc.compile(cp.Problem(cp.Minimize(cost @ x), [cp.sum(x) == total]), **options)


def draw(*shape):
    """A prediction and the truth."""
    predicted, true = torch.randn(2, *shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return predicted.requires_grad_(), true


def gradient(loss, tensor):
    return torch.autograd.grad(loss.sum(), tensor)[0]


@pytest.mark.parametrize("maximise", [True, False])
@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_regret_is_exact_and_integer_in_training_mode(maximise, target):
    layer, (predicted, true) = knapsack(maximise, target=target), draw(3, 5, 4)
    worth = values_of(true)
    lost = (worth * (best(worth) - best(values_of(predicted)))).sum(-1)
    assert_close(regret(layer, predicted, true), lost)
    most = (worth * best(worth)).sum(-1) + true.sum(-1)
    assert_close(regret(layer, predicted, true, relative=True), lost / most.abs())
    assert layer.training and lost.max() > 1


def test_regret_of_a_parameter_that_lowering_moves_into_the_rows():
    stock, demand = cp.Variable(3, nonneg=True), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum(cp.pos(stock - demand) + 3 * cp.pos(demand - stock)))))
    predicted, true = (value.abs() for value in draw(8, 3))
    error = predicted - true
    assert_close(regret(layer, predicted, true), torch.maximum(error, -3 * error).sum(1), atol=1e-6, rtol=0)
    for loss in (spo_plus, fenchel_young):
        with pytest.raises(dslc.ModelError, match="linear costs"):
            loss(layer, predicted, true)


def test_relative_regret_where_the_best_is_zero():
    x, cost = cp.Variable(boolean=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(cost * x)))
    assert regret(layer, torch.tensor([1.0, -1.0]), torch.tensor(1.0), relative=True).tolist() == [0, np.inf]


@pytest.mark.parametrize("maximise", [True, False])
def test_spo_plus_follows_its_definition(maximise):
    layer, (predicted, true) = knapsack(maximise), draw(16, 4)
    tilted = 2 * values_of(predicted) - values_of(true)
    expected = (tilted @ PACKS.T).amax(1) - (tilted * best(values_of(true))).sum(1)
    loss = spo_plus(layer, predicted, true)
    assert_close(loss, expected)
    assert_close(gradient(loss, predicted), gradient(expected, predicted))
    assert (loss >= regret(layer, predicted, true) - 1e-9).all()
    assert spo_plus(layer, true, true).abs().max() < 1e-9


def test_relaxed_spo_plus_is_that_of_the_relaxed_model():
    take, value = cp.Variable(6), cp.Parameter(6)
    relaxed = dslc.compile(cp.Problem(cp.Maximize(value @ take), [WEIGHT @ take <= 15, take >= 0, take <= 1]))
    predicted, true = draw(16, 4)
    loss = spo_plus(knapsack(), predicted, true, relax=True)
    assert_close(loss, spo_plus(relaxed, values_of(predicted), values_of(true)), atol=1e-6, rtol=0)


@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
def test_spo_plus_of_a_cost_for_each_entry_of_a_matrix(sense):
    x, cost = cp.Variable((2, 3), nonneg=True), cp.Parameter((2, 3))
    layer = dslc.compile(cp.Problem(sense(cp.sum(cp.multiply(cost, x)) + 5), [cp.sum(x, axis=1) == 1]))
    (predicted, true), sign = draw(8, 2, 3), 1 if sense is cp.Minimize else -1
    tilted = sign * (2 * predicted - true)
    expected = (tilted.gather(2, (sign * true).argmin(2, keepdim=True))[..., 0] - tilted.amin(2)).sum(1)
    loss = spo_plus(layer, predicted, true)
    assert_close(loss, expected, atol=1e-6, rtol=0)
    assert_close(gradient(loss, predicted), gradient(expected, predicted), atol=1e-5, rtol=0)


def test_spo_plus_works_on_the_costs_whatever_makes_them():
    """2 * predicted - true breaks the declared sign, and the costs are not affine in the parameter."""
    x, size = cp.Variable(3, nonneg=True), cp.Parameter(3, nonneg=True)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.exp(size) @ x), [cp.sum(x) == 1]))
    predicted, true = (value.abs() for value in draw(16, 3))
    tilted = 2 * predicted.exp() - true.exp()
    expected = tilted[range(16), true.argmin(1)] - tilted.amin(1)
    assert_close(spo_plus(layer, predicted, true), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("maximise", [True, False])
def test_fenchel_young_is_positive_and_its_gradient_is_its_slope(maximise):
    layer, (predicted, true) = knapsack(maximise), draw(16, 4)
    loss = fenchel_young(layer, predicted, true)
    assert (loss > regret(layer, true, predicted)).all()
    assert torch.autograd.gradcheck(lambda signal: fenchel_young(layer, signal, true), predicted, atol=1e-4)
    sharp = fenchel_young(layer, predicted, true, smoothing=0)
    assert_close(fenchel_young(layer, predicted, true, smoothing=1e-8), sharp, atol=1e-4, rtol=0)
    assert_close(fenchel_young(knapsack(target="projectnet"), predicted, true), loss)


def test_fenchel_young_has_the_slope_of_its_value_beside_a_ray_that_costs_nothing():
    x, idle, cost = cp.Variable(3, bounds=[0, 1]), cp.Variable(nonneg=True), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ x), [cp.sum(x) <= idle]))
    predicted, true = draw(4, 3)
    assert torch.autograd.gradcheck(lambda cost: fenchel_young(layer, cost, true), predicted)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("costs_known", [True, False])
def test_fenchel_young_pulls_a_point_of_the_path_to_the_optimum(scale, costs_known):
    """On the simplex the path has cost = y + mu / x, and the centre's Hessian is 3^2 + 1 / R^2 = 10."""
    layer, (predicted, true) = simplex(), (scale * value for value in draw(8, 3))
    optimum = torch.eye(3).double()[true.argmin(1)]
    loss = fenchel_young(layer, (predicted, 1.0), (true, 1.0) if costs_known else None, optimum=optimum)
    x = optimum - gradient(loss, predicted)
    mu = 0.3 * (true if costs_known else predicted).std(1, correction=0, keepdim=True) / 10**0.5
    assert_close(x.sum(1), torch.ones(8).double())
    assert (predicted - mu / x).std(1).max() < 1e-6 * scale


def test_fenchel_young_has_no_unit_where_the_true_cost_is_zero():
    layer, (predicted, _), zero = simplex(), draw(8, 3), torch.zeros(3).double()
    small, large = (fenchel_young(layer, (k * predicted, 1.0), (zero, 1.0)) / k for k in (1e-6, 1e6))
    assert_close(small, large)


def test_fenchel_young_of_a_quadratic_model_needs_no_smoothing():
    x, cost = cp.Variable(3, nonneg=True), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ x + cp.sum_squares(x)), [cp.sum(x) == 1]))
    predicted, true = draw(4, 3)
    assert torch.autograd.gradcheck(
        lambda cost: fenchel_young(layer, cost, true), predicted, eps=1e-4, atol=1e-4
    )
    assert fenchel_young(layer, true, true).abs().max() < 1e-9


@pytest.mark.parametrize("loss", LOSSES)
def test_a_known_optimum_is_used(loss):
    layer, (predicted, true) = knapsack(), draw(8, 4)
    solution, expected = layer.solve(true), loss(layer, predicted, true)
    assert_close(loss(layer, predicted, true, optimum=solution), expected)
    assert_close(loss(layer, predicted[2:5], true[2:5], optimum=solution.values[2:5]), expected[2:5])
    assert not torch.allclose(loss(layer, predicted, true, optimum=1 - solution.values), expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_inputs_broadcast_and_keep_their_dtype(loss):
    layer, (predicted, true) = knapsack(), draw(5, 4)
    table = loss(layer, predicted[:, None].float(), true.float())
    assert table.shape == (5, 5) and table.dtype == torch.float32
    assert_close(table[1, 3], loss(layer, predicted[1].float(), true[3].float()))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_parameter_of_a_constraint_must_be_known(loss):
    layer, (predicted, true), total = simplex(), draw(8, 3), torch.arange(1.0, 9.0).double()
    unit = loss(layer, (predicted, 1.0), (true, 1.0))
    assert_close(
        loss(layer, (predicted, total), {"total": total, "cost": true}), total * unit, atol=1e-5, rtol=1e-5
    )
    with pytest.raises(dslc.ModelError, match="`total`"):
        loss(layer, (predicted, total), (true, total + 1))


@pytest.mark.parametrize("loss", LOSSES)
def test_variables_that_the_layer_withholds_still_count(loss):
    x, y, cost = cp.Variable(2, nonneg=True), cp.Variable(nonneg=True), cp.Parameter(3)
    problem = cp.Problem(cp.Minimize(cost @ cp.hstack([x, y])), [cp.sum(x) + y == 1])
    predicted, true = draw(8, 3)
    assert_close(
        loss(dslc.compile(problem, variables=x), predicted, true),
        loss(dslc.compile(problem), predicted, true),
    )


@pytest.mark.parametrize("loss", [spo_plus, fenchel_young])
def test_a_failure_raises_or_leaves_the_others_alone(loss):
    (predicted, true), total = draw(3, 3), torch.tensor([1.0, -1.0, 1.0]).double()
    with pytest.raises(dslc.SolveError, match="instance 1: INFEASIBLE"):
        loss(simplex(), (predicted, total), (true, total))
    layer = simplex(on_failure="nan")
    expected = gradient(loss(layer, (predicted, 1.0), (true, 1.0))[[0, 2]], predicted)
    for optimum in (None, layer.solve(true, total)):
        values = loss(layer, (predicted, total), (true, total), optimum=optimum)
        assert values.isnan().tolist() == [False, True, False]
        assert_close(gradient(values, predicted), expected)


def test_bad_arguments_are_named():
    layer, (predicted, true) = knapsack(), draw(2, 4)
    with pytest.raises(dslc.InputError, match="`signal` has shape"):
        regret(layer, predicted, true[:, :3])
    with pytest.raises(dslc.InputError, match="NaN"):
        spo_plus(layer, predicted * torch.nan, true)
    with pytest.raises(dslc.InputError, match="compiled layer"):
        regret(predicted, true, layer)
    with pytest.raises(dslc.InputError, match="`optimum`"):
        fenchel_young(layer, predicted)


@pytest.mark.parametrize("maximise", [True, False])
def test_black_box_follows_its_definition(maximise):
    (signal, _), (_, seeds) = draw(16, 4), draw(16, 6)
    decision, worth = BlackBox(knapsack(maximise), strength=3.0)(signal=signal), values_of(signal)
    assert torch.equal(decision, best(worth))
    assert_close(gradient(decision * seeds, signal), (best(worth) - best(worth - 3 * seeds)) @ MIX / 3)


def test_black_box_on_a_continuous_model_with_a_failure():
    (cost, seeds), total = draw(8, 3), torch.tensor([-1.0] + [1.0] * 7).double()
    box = BlackBox(simplex(on_failure="nan"), strength=2.0)
    decision, corners = box(cost, total), torch.eye(3).double()
    expected = (corners[(cost + 2 * seeds).argmin(1)] - corners[cost.argmin(1)]) / 2 * (total > 0)[:, None]
    assert decision.isnan().all(1).tolist() == (total < 0).tolist()
    assert_close(gradient(decision * seeds, cost), expected, atol=1e-6, rtol=0)
    with pytest.raises(dslc.ModelError, match="`total`"):
        box(cost, total.requires_grad_())
    with pytest.raises(dslc.SolveError):
        BlackBox(simplex(), strength=2.0)(cost, total.detach())


def test_the_losses_load_lazily_and_without_cvxpy():
    absent = "assert {!r} not in sys.modules".format
    code = f"import dslc, sys; {absent('torch')}; dslc.losses.regret; {absent('cvxpy')}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

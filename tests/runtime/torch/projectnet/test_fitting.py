"""Fitting a layer, and what can be done with it afterwards."""

import copy

import cvxpy as cp
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import dslc
from benchmarks.models import grid, matching
from tests.runtime.cases import emitted
from tests.runtime.torch.projectnet.models import OBJECTIVES, SETS, Model

SMALL = {"steps": 4, "projections": 4}


@pytest.fixture(scope="module")
def model():
    return Model(matching(8))


@pytest.fixture(scope="module")
def fitted(model):
    return model.layer(**SMALL).fit(*model.sample(128), updates=100)


def test_it_beats_every_constant_step(model, fitted):
    unseen, descent = model.sample(32, seed=1), model.layer(steps=5, projections=4)
    regrets = []
    for level in torch.arange(-4, 2, 0.5):
        descent.schedule.level[0] = level
        assert descent.iterations(*unseen).sum() >= fitted.iterations(*unseen).sum()
        regrets.append(model.regret(descent, unseen))
    assert model.regret(fitted, unseen) < 0.7 * min(regrets)


def test_more_steps_are_no_worse(model, fitted):
    layer, unseen, regrets = copy.deepcopy(fitted), model.sample(32, seed=1), []
    for layer.steps in (4, 6, 10, 40):
        regrets.append(model.regret(layer, unseen))
    assert regrets == sorted(regrets, reverse=True)


def test_the_scale_of_each_sample_changes_nothing(model):
    (weight,) = model.sample(16)
    scales = 2.0 ** torch.arange(-32, 32, 4)[:, None, None]
    assert_close(*(model.layer(**SMALL).fit(w, updates=10).state_dict() for w in (weight, weight * scales)))


@pytest.mark.parametrize("rule", ["linear", "two-layer", "own"])
@pytest.mark.parametrize("name", ["piecewise objective", "entropy"])
def test_a_rule_is_trained_and_then_frozen(name, rule):
    model = Model((SETS | OBJECTIVES)[name]())
    layer, samples = (
        model.layer(steps=2, projections=2, rule="gradient" if rule == "own" else rule),
        model.sample(16),
    )
    if rule == "own":
        torch.manual_seed(0)
        layer.rule = nn.LazyLinear(layer.columns)
    before, weights = model.regret(layer, samples), copy.deepcopy(layer.rule.state_dict())
    assert model.regret(layer.fit(*samples, updates=20), samples) < before
    assert not any(torch.equal(weight, weights[key]) for key, weight in layer.rule.state_dict().items())
    assert not any(weight.requires_grad for weight in layer.parameters())


@pytest.mark.parametrize("rule", ["linear", "two-layer"])
@pytest.mark.parametrize("name", ["slacks", "free variables"])
def test_every_rule_starts_as_the_gradient(name, rule):
    model = Model(SETS[name]())
    assert_close(model.layer(rule=rule)(*model.sample(3)), model.layer()(*model.sample(3)))


def test_it_is_saved_and_emitted_with_its_weights(model, fitted, tmp_path):
    values, module = model.sample(3, seed=2), emitted(fitted.eval(), tmp_path, "fitted_layer")()
    assert torch.equal(module(*values).pair, fitted(*values).pair)
    assert not torch.equal(model.layer(**SMALL).eval()(*values).pair, fitted(*values).pair)
    assert dslc.load(tmp_path / "fitted_layer.safetensors", steps=9).steps == 9


def test_its_weights_move_to_a_device_without_float64(model):
    def move(tensor):
        if tensor.dtype == torch.float64:
            raise TypeError("this device has no float64")
        return tensor.clone()

    layer, values = model.layer(rule="linear", **SMALL).fit(*model.sample(16), updates=5), model.sample(3)
    expected = layer(*values)
    assert {weight.dtype for weight in layer.cpu().state_dict().values()} == {torch.float64}
    nn.Sequential(layer)._apply(move)
    assert {weight.dtype for weight in layer.state_dict().values()} == {torch.float32}
    assert_close(layer(*values), expected, atol=1e-5, rtol=0)
    with pytest.raises(TypeError, match="no float64"):
        layer._apply(lambda tensor: move(tensor.double()))


def test_a_rule_of_ones_own_must_be_given_again(model, tmp_path):
    layer, values, path = model.layer(), model.sample(2), tmp_path / "own.safetensors"
    layer.rule = nn.Linear(2 * layer.columns, layer.columns)
    layer.save(path)
    with pytest.raises(dslc.InputError, match="rule=module"):
        dslc.load(path)
    with pytest.raises(dslc.InputError, match="do not fit"):
        dslc.load(path, rule=nn.Linear(2, 1))
    assert_close(dslc.load(path, rule=nn.Linear(2 * layer.columns, layer.columns))(*values), layer(*values))
    with pytest.raises(dslc.InputError, match="the rule must map"):
        model.layer(rule=nn.Identity())(*values)


def test_samples_without_a_solution_are_reported_or_left_out():
    model = Model(SETS["parameter in b"]())
    price, initial = model.sample(8)
    initial[3] = 9
    with pytest.raises(dslc.SolveError, match="instance 3: INFEASIBLE"):
        model.layer().fit(price, initial)
    layer, kept = model.layer(on_failure="nan", **SMALL), initial < 9
    expected = copy.deepcopy(layer).fit(price[kept], initial[kept], updates=5)
    assert_close(layer.fit(price, initial, updates=5).state_dict(), expected.state_dict())
    with pytest.raises(dslc.InputError, match="nothing to fit"):
        layer.fit(price[3], initial[3])


def test_it_trains_a_forecaster_end_to_end():
    model, generator = Model(grid(4)), torch.Generator().manual_seed(0)
    features = torch.randn(256, 3, generator=generator).double()
    costs = (features @ torch.randn(3, 24, generator=generator).double() / 2).exp()
    layer, weights = (
        model.layer().fit(costs, updates=20),
        torch.zeros(3, 24, dtype=torch.float64, requires_grad=True),
    )
    frozen, best = copy.deepcopy(layer.state_dict()), layer.solve(costs).objective

    def regret():
        return (layer.objective(layer.solve(1 + features @ weights).values, costs) - best).mean()

    before, optimiser = regret(), torch.optim.Adam([weights, *layer.parameters()], 0.05)
    for _ in range(40):
        optimiser.zero_grad()
        layer.objective(layer(1 + features @ weights), costs).mean().backward()
        optimiser.step()
    assert regret() < before / 10
    assert_close(layer.state_dict(), frozen)


def test_it_fits_in_inference_mode():
    model = Model(SETS["slacks"]())
    expected = model.layer().fit(*model.sample(8), updates=3)
    layer = model.layer()
    with torch.inference_mode():
        layer.fit(*model.sample(8), updates=3)
    assert_close(layer.state_dict(), expected.state_dict())


def test_a_model_with_nothing_to_decide_can_be_fitted():
    x, cost = cp.Variable(2), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ x), [x == 3]), target="projectnet")
    assert layer.fit(torch.ones(8, 2))([1.0, 2.0]).tolist() == [3, 3]


def test_making_a_rule_leaves_the_users_generators_alone(model, monkeypatch):
    reseeded, before = [], torch.get_rng_state()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    first = model.layer(rule="two-layer")
    assert not reseeded and torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert_close(model.layer(rule="two-layer").state_dict(), first.state_dict())

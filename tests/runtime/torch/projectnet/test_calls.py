"""What a call of an unfitted layer returns."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from benchmarks.unfused import unfused
from tests.runtime.torch.projectnet.models import OBJECTIVES, SETS, Model, joined, tracked

MODELS = SETS | OBJECTIVES


@pytest.mark.parametrize("name", MODELS)
def test_it_is_feasible_at_once_and_optimal_in_the_end(name):
    model = Model(MODELS[name]())
    layer, values = model.layer(steps=1, projections=1).eval(), model.sample(3)
    crude = layer(*values)
    assert model.violation(crude, values) <= 1e-6
    assert layer.objective(crude, *values).isfinite().all()
    layer.steps, layer.projections = 100, 20
    assert_close(layer.objective(layer(*values), *values), model.optima(values), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_its_gradient_matches_finite_differences(name):
    model = Model(MODELS[name]())
    layer, values = model.layer(steps=3, projections=4), tracked(model.sample(2))
    for training in (True, False):
        assert gradcheck(layer.train(training), values, fast_mode=True)


@pytest.mark.parametrize("name", ["slacks", "parameter in A", "free variables", "entropy"])
def test_the_gradient_of_the_schedule_matches_finite_differences(name):
    model = Model(MODELS[name]())
    layer, values = model.layer(steps=4, projections=5).eval(), model.sample(2)
    knots = 0.3 * torch.randn(layer.schedule.knots.shape, generator=torch.Generator().manual_seed(0)).double()

    def call(knots):
        return torch.func.functional_call(layer, {"schedule.knots": knots}, tuple(values))

    assert gradcheck(call, tracked([knots]), fast_mode=True)


@pytest.mark.parametrize("name", ["slacks", "parameter in b", "quadratic form"])
def test_the_kernel_agrees_with_autograd(name):
    model = Model(MODELS[name]())
    layer, values = model.layer(), tracked(model.sample(3))
    results = [joined(candidate(*values)) for candidate in (layer, unfused(layer, dense=True))]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.sin().sum(), values) for result in results))


def test_the_plain_method_is_projected_gradient_descent():
    model = Model(SETS["redundant row"]())
    layer, (cost,) = model.layer(method="dykstra", steps=3, projections=4, smoothing=0), model.sample(2)
    w = torch.zeros_like(cost)
    for _ in range(3):
        (w,) = layer.project([w - 0.7 * cost / cost.square().mean(1, True).sqrt()])
    assert_close(layer(cost)[0], w)


@pytest.mark.parametrize("name", ["slacks", "parameter in A"])
def test_an_instance_does_not_depend_on_its_batch(name):
    model = Model(MODELS[name]())
    layer, values = model.layer(steps=2, projections=3).eval(), tracked(model.sample(11))
    assert len(layer.iterations(*values).unique()) > 1
    together = joined(layer(*values))
    alone = torch.cat([joined(layer(*(value[[k]] for value in values))) for k in range(11)])
    assert_close(together, alone, atol=1e-14, rtol=0)
    assert_close(*(torch.autograd.grad(result.square().sum(), values) for result in (together, alone)))


@pytest.mark.parametrize("training", [True, False])
def test_the_scale_of_the_cost_changes_nothing(training):
    model = Model(SETS["slacks"]())
    layer, (weight,) = model.layer().train(training), model.sample(3)
    assert_close(layer(weight * torch.tensor([1e-6, 1, 1e9])[:, None, None]), layer(weight))
    zero = torch.zeros(3, 3, requires_grad=True)
    assert torch.autograd.grad(layer(zero)[0].square().sum(), zero)[0].isfinite().all()


@pytest.mark.parametrize("scale", [1e-6, 1e7])
def test_the_scale_of_the_set_changes_nothing(scale):
    x, goal, cap, total = cp.Variable(3), cp.Parameter(3), cp.Parameter(3), cp.Parameter()
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - goal)), [x >= 0, x <= cap, cp.sum(x) == total])
    layer = dslc.compile(problem, [goal, cap, total], target="projectnet").eval()
    values = tracked([scale * torch.tensor(v).double() for v in ([2.5, 1, 0.5], [1, np.inf, np.inf], 3)])
    result = layer(*values)
    assert_close(result / scale, torch.tensor([1, 1.25, 0.75]).double(), atol=1e-6, rtol=0)
    assert abs(result.sum() - 3 * scale) <= 1e-6 * min(scale, 1)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(result[1], values))


def flow_layer(**options):
    """It is unbounded if the cycle between the middle nodes pays, and infeasible for a negative supply."""
    incidence = np.array([[1, 0, 0, 0], [-1, 1, -1, 0], [0, -1, 1, 1]])
    flow, toll, supply = cp.Variable(4), cp.Parameter(4), cp.Parameter()
    problem = cp.Problem(cp.Minimize(toll @ flow), [incidence @ flow == supply * np.eye(3)[0], flow >= 0])
    return dslc.compile(problem, [toll, supply], target="projectnet", **options)


@pytest.mark.parametrize("training", [True, False])
def test_failures_are_reported_and_leave_the_rest_alone(training):
    toll = torch.tensor([[1, 0.5, -0.4, 2], [1, 0.5, -0.9, 2], [1, 1, 1, 1]], requires_grad=True)
    supply = torch.tensor([1.0, 1.0, -1.0], requires_grad=True)
    with pytest.raises(dslc.SolveError) as raised:
        flow_layer().train(training)(toll, supply)
    assert raised.value.failures == {(1,): dslc.Status.UNBOUNDED, (2,): dslc.Status.INFEASIBLE}

    layer = flow_layer(on_failure="nan").train(training)
    flow = layer(toll, supply)
    assert flow[1:].isnan().all() and torch.equal(flow[0], layer(toll[0], supply[0]))
    by_toll, by_supply = torch.autograd.grad(flow.square().sum(), (toll, supply))
    assert by_supply[0] > 0 and not by_supply[1:].any() and not by_toll[1:].any()


def test_an_infinite_limit_or_a_logarithm_can_be_unbounded():
    x, cap = cp.Variable(2), cp.Parameter(2)
    for gain in (x[0], cp.sum(cp.log(x))):
        problem = cp.Problem(cp.Maximize(gain), [x >= 0, x <= cap])
        layer = dslc.compile(problem, target="projectnet", on_failure="nan").eval()
        assert layer([[2.0, 1.0], [np.inf, 1.0]])[:, 0].isnan().tolist() == [False, True]


def integer_layer(**options):
    take, worth = cp.Variable(3, boolean=True), cp.Parameter(3)
    problem = cp.Problem(cp.Maximize(worth @ take), [np.array([2, 3, 4]) @ take <= 6])
    return dslc.compile(problem, target="projectnet", **options)


def test_by_default_integers_are_relaxed_only_for_a_gradient(tmp_path):
    integer_layer().save(tmp_path / "layer.safetensors")
    layer, worth = dslc.load(tmp_path / "layer.safetensors"), torch.tensor([3, 4.2, 5], requires_grad=True)
    relaxed = integer_layer(smoothing=0.3)(worth)
    assert layer.smoothing is None and layer.training
    assert torch.equal(layer(worth), relaxed) and 0.1 < relaxed[2] < 0.9
    assert torch.equal(torch.func.jvp(layer, (worth.detach(),), (torch.ones(3),))[0], relaxed)
    assert layer(worth.detach()).tolist() == [1, 0, 1]
    with torch.no_grad():
        assert layer(worth).tolist() == [1, 0, 1]
    assert torch.equal(layer.requires_grad_()(worth.detach()), relaxed)
    assert layer.eval()(worth).tolist() == [1, 0, 1]


def test_with_a_smoothing_integers_are_relaxed_throughout_training():
    layer = integer_layer(smoothing=0, steps=50)
    assert_close(layer([3, 4.2, 5]), torch.tensor([1, 1, 0.25]).double(), atol=1e-4, rtol=0)
    assert layer.eval()([3, 4.2, 5]).tolist() == [1, 0, 1]


@pytest.mark.parametrize("training", [True, False])
def test_a_model_may_have_no_rows_or_no_columns(training):
    x, cost = cp.Variable(2), cp.Parameter(2)
    for constraints, expected in (([x >= 1, x <= 2], [1.0, 2.0]), ([x == 3], [3.0, 3.0])):
        problem = cp.Problem(cp.Minimize(cost @ x), constraints)
        layer = dslc.compile(problem, target="projectnet", smoothing=0).train(training)
        assert layer([[1.0, -1.0]] * 2).tolist() == [expected] * 2
        assert_close(layer.eval().project([[-9.0, 9.0]]), torch.tensor([expected]).double())


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"projections": 2.5}, {"rule": "deep"}, {"method": "fast"}, {"smoothing": -1}]
)
def test_a_bad_setting_is_refused(options):
    with pytest.raises(dslc.InputError, match=f"`{next(iter(options))}` must be"):
        flow_layer(**options)

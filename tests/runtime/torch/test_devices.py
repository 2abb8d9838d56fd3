"""Outputs and gradients live where the inputs do. Torch's lazy device needs no hardware."""

from functools import cache

import pytest
import torch
import torch._lazy.ts_backend

import dslc
from tests.runtime.cases import ITEMS, assert_same, curved, loss, sample, step

ACCELERATOR = torch.accelerator.current_accelerator(check_available=True)


start_lazy_device = cache(torch._lazy.ts_backend.init)  # it refuses to start twice


@pytest.fixture(scope="session", params=["lazy", *([ACCELERATOR.type] if ACCELERATOR else [])])
def device(request):
    if request.param == "lazy":
        start_lazy_device()
    return torch.empty(0, device=request.param).device


def test_results_follow_the_inputs(make, layer, device):
    inputs = sample(5, dtype=torch.float32)
    results = step(make().to(device), *(value.to(device) for value in inputs))
    assert {value.device for value in results} == {device}
    assert_same([value.cpu() for value in results], step(layer, *inputs), 1e-5)


def test_a_solution_and_an_objective_follow_the_inputs(device):
    layer, cost = curved(), sample(5, dtype=torch.float32)[0]
    solution = layer.solve(cost.to(device), 2.0)
    objective = layer.objective(solution.values, cost.to(device), 2.0)
    assert {value.device for value in (*solution.values, *solution.duals, *solution[2:], objective)} == {
        device
    }
    assert_same(objective.cpu(), layer.solve(cost, 2.0).objective, 1e-5)


def test_inputs_that_stay_on_their_device_are_checked(device):
    layer, (cost, need) = curved(backend="cuda"), sample(5, dtype=torch.float32)
    need[3] = -1
    with pytest.raises(dslc.InputError, match=r"`need` is declared to be at least 0.* instance 3"):
        layer(cost.to(device), need.to(device))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_meta_tensors_give_the_shapes(target, training):
    """They also show that the model's constants follow inputs that stay on their device."""
    inputs = [value.to("meta").requires_grad_() for value in sample(2, 3)]
    decision = curved(target=target).train(training)(*inputs)
    loss(decision).backward()
    assert decision.take.is_meta and decision.take.shape == inputs[0].grad.shape == (2, 3, ITEMS)


def test_a_default_device_does_not_reach_the_problem(make, layer):
    inputs = sample(3)
    with torch.device("meta"):
        fresh = make().to_empty(device="cpu")
        fresh.load_state_dict(layer.state_dict())
        results = step(fresh, *inputs)
    assert_same(results, step(layer, *inputs), 0)


def test_inputs_on_two_devices_are_refused(layer, device):
    cost, need = sample(3, dtype=torch.float32)
    with pytest.raises(dslc.InputError, match="different devices"):
        layer(cost.to(device), need.to("meta"))


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_inputs_that_stay_on_their_device_can_be_compiled(target):
    torch.compiler.reset()
    layer = torch.compile(curved(target=target), fullgraph=True, backend="eager")
    assert layer(*(value.to("meta") for value in sample(3))).take.is_meta

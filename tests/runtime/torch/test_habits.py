"""A layer takes part in whatever a training stack does to its modules."""

import copy
import gc
import io
import pickle

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from tests.runtime.cases import ITEMS, assert_same, linear, loss, sample, step


class Model(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.predict, self.layer = torch.nn.Linear(ITEMS, ITEMS), layer

    def forward(self, features, need):
        return self.layer(self.predict(features).sigmoid(), need)


def _through_torch_save(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v)), _through_torch_save]
)
def test_a_copy_of_a_used_layer_outlives_it(make, clone):
    layer = make()
    expected = step(layer, *sample(9))
    twin = clone(layer)
    del layer
    gc.collect()
    assert_same(step(twin, *sample(9)), expected, 0)
    assert_same(step(torch.vmap(twin), *sample(9)), expected)


def test_a_copy_has_its_own_settings():
    layer = linear(smoothing=0.2)
    twin = copy.deepcopy(layer)
    twin.smoothing, twin.on_failure = 0.7, "nan"
    assert (layer.smoothing, layer.on_failure) == (0.2, "raise")
    assert_same(twin(*sample(3)), linear(smoothing=0.7)(*sample(3)), 0)


def test_results_can_be_pickled():
    solution = linear().solve(*sample(3))
    restored = pickle.loads(pickle.dumps(solution))
    assert_same(restored, solution, 0)
    assert restored.values["take"] is restored.values.take


def test_a_state_dict_restores_an_enclosing_model(make):
    first, second = Model(make()).double(), Model(make()).double()
    file = io.BytesIO()
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_same(second(*sample(3)), first(*sample(3)), 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_casting_a_model_leaves_the_problem_its_precision(make, layer, dtype):
    model = Model(make()).to(dtype)
    decision = model(*sample(3, dtype=dtype))
    loss(decision).backward()
    assert decision.take.dtype == torch.float32 and model.predict.weight.grad.dtype == dtype
    assert_same(model.layer.double()(*sample(3)), layer(*sample(3)), 0)


def test_autocast_rounds_only_the_inputs_and_outputs(layer):
    model, (features, need) = Model(layer), sample(5, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        cost = model.predict(features).sigmoid()
        decision = layer(cost, need)
    loss(decision).backward()
    assert cost.dtype == torch.bfloat16 and model.predict.weight.grad.abs().sum() > 0
    assert_same(decision.take, layer(cost.double(), need.double()).take.float(), 0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_first_call_without_gradients_does_not_spoil_training(make, layer, mode):
    fresh, expected = make(), step(layer, *sample(3))
    with mode():
        decision = fresh(*(value.requires_grad_() for value in sample(3)))
    assert not decision.take.requires_grad
    assert_same(list(decision), expected[:2], 0)
    assert_same(step(fresh, *sample(3)), expected, 0)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(layer, reentrant):
    inputs = [value.requires_grad_() for value in sample(5)]
    loss(checkpoint(lambda *values: tuple(layer(*values)), *inputs, use_reentrant=reentrant)).backward()
    assert_same([value.grad for value in inputs], step(layer, *sample(5))[2:], 0)


def test_saved_tensor_hooks_see_what_the_backward_pass_needs(layer):
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: tensor.numpy(force=True).copy(), torch.tensor
    ):
        moved = step(layer, *sample(5))
    assert_same(moved, step(layer, *sample(5)), 0)


def test_inputs_need_not_be_contiguous(layer):
    cost, need = sample(6)
    strided = cost.T.contiguous().T, need.repeat_interleave(2)[::2]
    assert not any(value.is_contiguous() for value in strided)
    assert_same(step(layer, *strided), step(layer, cost, need), 0)
    assert_same(layer(cost[:1].expand(6, -1), need), layer(cost[0], need))


def test_outputs_are_contiguous_and_can_be_changed_in_place(layer):
    def doubled(*inputs):
        take, spare = layer(*inputs)
        assert take.is_contiguous() and spare.is_contiguous()
        return take.mul_(2), spare

    expected = step(lambda *inputs: (2 * layer(*inputs).take, layer(*inputs).spare), *sample(5))
    assert_same(step(doubled, *sample(5)), expected)


@pytest.mark.parametrize("batch", [(0,), (2, 0)])
def test_an_empty_batch(layer, batch):
    shapes = [value.shape for value in step(layer, *sample(*batch))]
    assert shapes == [(*batch, ITEMS), batch] * 2


def test_arrays_and_numbers_are_inputs(layer):
    cost, _ = sample(3)
    expected = layer(cost, torch.tensor(2.0, dtype=torch.float64))
    assert_same(layer(cost.numpy(), 2), expected, 0)
    assert_same(layer(cost.tolist(), need=np.float32(2)), expected, 0)
    assert layer(cost.float(), 2.0).take.dtype == torch.float32


def test_several_forward_passes_before_one_backward(layer):
    batches = [[value.requires_grad_() for value in sample(size, seed=size)] for size in (1, 9, 4)]
    sum(loss(layer(*inputs)) for inputs in batches).backward()
    for inputs in batches:
        assert_same([value.grad for value in inputs], step(layer, *inputs)[2:], 0)


def test_a_backward_pass_can_be_repeated_after_the_layer_has_changed_or_gone(make):
    layer, inputs = make(), [value.requires_grad_() for value in sample(5)]
    total = loss(layer(*inputs))
    first = torch.autograd.grad(total, inputs, retain_graph=True)
    layer.eval()(*sample(5, seed=1))
    del layer
    gc.collect()
    assert_same(torch.autograd.grad(total, inputs), first, 0)
    with pytest.raises(RuntimeError, match="second time"):
        total.backward()


def test_the_repr_tells_the_size(layer):
    assert "(cost[4], need[]) -> (take[4], spare[]), rows=1, columns=5, nonzeros=5" in repr(Model(layer))

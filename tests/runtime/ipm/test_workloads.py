"""The benchmark models, against Clarabel and finite differences."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
from benchmarks.models import workloads

NAMES = list(workloads())
SMOOTHED = [name for name in NAMES if name not in ("newsvendor100", "portfolio50", "control20")]


@cache
def prepare(name, smoothing=None):
    workload = workloads()[name]()
    layer = dslc.compile(
        workload.problem, workload.parameters, workload.problem.variables(), smoothing=smoothing
    )
    return workload, layer, [torch.tensor(value) for value in workload.sample(np.random.default_rng(0), 3)]


def violation(workload, inputs, decision, row):
    for leaf, value in zip([*workload.parameters, *workload.problem.variables()], [*inputs, *decision]):
        leaf.value = np.asarray(value[row])
    return max(np.max(constraint.violation()) for constraint in workload.problem.constraints)


@pytest.mark.parametrize("name", NAMES)
def test_the_optimum_matches_clarabel(name):
    workload, layer, inputs = prepare(name)
    decision = layer.eval()(*inputs)
    assert_close(
        layer.train()(*(value.clone().requires_grad_() for value in inputs)), decision, atol=0, rtol=0
    )
    for row, objective in enumerate(layer.objective(decision, *inputs)):
        assert violation(workload, inputs, decision, row) < 1e-7
        assert objective.item() == pytest.approx(workload.problem.solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_another_solver_finds_the_optimum_in_the_standard_form(name):
    workload, layer, inputs = prepare(name)
    first = [value[0] for value in inputs]
    form, optimum = layer.standard_form(*first), layer.solve(*first).objective.item()
    w = cp.Variable(len(form.c), nonneg=True)
    cost = form.c @ w + (0 if form.Q is None else cp.quad_form(w, form.Q, assume_PSD=True) / 2)
    least = cp.Problem(cp.Minimize(cost), [form.A @ w == form.b]).solve(
        cp.HIGHS if form.Q is None else cp.CLARABEL
    )
    least += form.offset
    decision = form.recover(w.value)
    assert (-least if layer.program.maximise else least) == pytest.approx(optimum, rel=1e-6)
    assert layer.objective(decision, *first).item() == pytest.approx(optimum, rel=1e-6)
    assert violation(workload, inputs, [value[None] for value in decision], 0) < 1e-6


@pytest.mark.parametrize("name", SMOOTHED)
def test_a_smoothed_decision_is_feasible_and_blind_to_the_scale_of_the_cost(name):
    workload, layer, inputs = prepare(name, 0.3)
    decision = layer.train()(*inputs)
    assert max(violation(workload, inputs, decision, row) for row in range(3)) < 1e-7
    for factor in (1e-3, 1e6):
        assert_close(layer(factor * inputs[0], *inputs[1:]), decision, atol=1e-8, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_the_training_gradient_matches_finite_differences(name):
    _, layer, inputs = prepare(name, 0.3 if name in SMOOTHED else None)
    generator = torch.Generator().manual_seed(0)

    def loss(*values):
        outputs = layer.train()(*values)
        return sum(
            (part * torch.arange(part[0].numel()).view(part.shape[1:]).cos()).sum() for part in outputs
        )

    for moved in range(len(inputs)):
        value = inputs[moved].clone().requires_grad_()
        step = 1e-6 * value.detach() * torch.randn(value.shape, generator=generator)
        here, above, below = (
            loss(*inputs[:moved], value + s, *inputs[moved + 1 :]) for s in (0, step, -step)
        )
        predicted = (torch.autograd.grad(here, value)[0] * step).sum().item()
        assert abs(predicted) > 1e-9
        assert predicted == pytest.approx((above - below).item() / 2, rel=2e-3)

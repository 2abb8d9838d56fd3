"""Each of the ways in which optimisation layers let their users down, on both targets."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from cases import CASES
from torch.testing import assert_close

import dslc

TARGETS = ["hsd", "projectnet"]


def named(*expectations):
    return [name for name, build in CASES.items() if build().expect in expectations]


def prepare(name, target, **options):
    case = CASES[name]()
    layer = dslc.compile(case.problem, case.parameters, case.variables[0], target=target, **options)
    return case, layer, [torch.tensor(value, requires_grad=True) for value in case.values]


def reference(case):
    for parameter, value in zip(case.parameters, case.values):
        parameter.save_value(np.nan_to_num(value, posinf=1e4))
    solver = cp.CLARABEL if cp.entr in case.problem.atoms() else cp.HIGHS
    return case.problem.solve(solver, ignore_dpp=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", named("optimal"))
def test_a_solvable_case_is_solved_and_trains(name, target):
    case, layer, inputs = prepare(name, target)
    optimum, solution = reference(case), layer.solve(*inputs)
    expected = torch.tensor(case.variables[0].value)
    size = max(1.0, expected.abs().max().item())
    assert solution.status == dslc.Status.OPTIMAL
    assert solution.objective.item() == pytest.approx(optimum, rel=1e-6, abs=1e-6)
    assert_close(solution.values, expected, atol=1e-4 * size, rtol=0)

    case.variables[0].save_value(layer.eval()(*inputs).detach().numpy())
    assert all(np.max(constraint.violation()) <= 1e-6 * size for constraint in case.problem.constraints)

    decision = layer.train()(*inputs)
    weights = torch.arange(decision.numel(), dtype=torch.float64).view_as(decision) ** 2
    gradients = torch.autograd.grad((decision * weights).sum(), inputs, materialize_grads=True)
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert any(gradient.abs().max() > 1e-6 for gradient in gradients)


@pytest.mark.parametrize("name", named("optimal"))
def test_the_hsd_gradient_is_the_derivative(name):
    jumps = name in ("lp_flat_gradient", "no_strict_interior", "boolean_variable")
    _, layer, inputs = prepare(name, "hsd", smoothing=0.3 if jumps else None)
    size = max(value[value.isfinite()].abs().max().item() for value in inputs)
    assert torch.autograd.gradcheck(layer, inputs, eps=1e-6 * size, atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", named("infeasible", "unbounded"))
def test_a_case_without_an_optimum_says_so(name, target):
    case, layer, inputs = prepare(name, target)
    assert layer.solve(*inputs).status == dslc.Status[case.expect.upper()]
    for training in (True, False):
        with pytest.raises(dslc.SolveError, match=case.expect.upper()):
            layer.train(training)(*inputs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "culprit"), [("nonconvex_constraint", "norm"), ("nonconvex_objective", "convex")]
)
def test_a_model_outside_the_class_is_refused_when_compiled(name, culprit, target):
    with pytest.raises(dslc.ModelError, match=f"(?i){culprit}"):
        prepare(name, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["value_breaks_declared_sign", "nan_value"])
def test_a_bad_value_is_refused_by_name(name, target):
    case, layer, inputs = prepare(name, target)
    with pytest.raises(dslc.InputError, match=case.parameters[0].name()):
        layer(*inputs)

"""log, exp, entr and their relatives in the objective, against closed forms and Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc

TERMS = {
    "log": lambda x: -cp.log(x),
    "log of an affine map": lambda x: -cp.log(2 * x + cp.sum(x) + 0.1),
    "log1p": lambda x: -cp.log1p(x),
    "exp": lambda x: cp.exp(3 * x - 1),
    "entr": lambda x: -cp.entr(x),
    "logistic": lambda x: cp.logistic(8 * x - 2),
    "sqrt": lambda x: -cp.sqrt(x),
    "inv_pos": cp.inv_pos,
    "cube": lambda x: cp.power(x, 3),
    "kl_div": lambda x: cp.kl_div(x, np.array([0.1, 0.2, 0.3, 0.4])),
    "huber": lambda x: cp.huber(x - 0.1, 0.15),
}


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_values_match_clarabel_and_gradients_match_finite_differences(term, smoothing):
    x, cost, weight, total = cp.Variable(4), cp.Parameter(4), cp.Parameter(4, nonneg=True), cp.Parameter()
    problem = cp.Problem(
        cp.Minimize(cost @ x + weight @ TERMS[term](x)), [cp.sum(x) == total, x >= 0, x <= 0.6]
    )
    cost.value, weight.value, total.value = (
        np.array([0.4, -0.3, 0.1, -1.0]),
        np.array([1.0, 0.6, 2.0, 0.8]),
        1.3,
    )
    layer = dslc.compile(problem, smoothing=smoothing)
    inputs = [torch.tensor(p.value, dtype=torch.float64, requires_grad=True) for p in (cost, weight, total)]
    solution = layer.solve(*inputs)
    assert solution.objective.item() == pytest.approx(problem.solve(cp.CLARABEL), abs=1e-6)
    assert solution.duals[0].item() == pytest.approx(problem.constraints[0].dual_value, abs=2e-3)
    assert torch.autograd.gradcheck(layer, inputs, atol=1e-5)


@pytest.mark.parametrize("spread", [1e-3, 1.0, 30.0, 1e3, 1e6])
def test_entropy_gives_the_softmax_however_sharp(spread):
    share, score = cp.Variable(20), cp.Parameter(20)
    layer = dslc.compile(
        cp.Problem(cp.Maximize(score @ share + cp.sum(cp.entr(share))), [cp.sum(share) == 1])
    )
    scores = torch.tensor(spread * np.random.default_rng(0).normal(size=(32, 20)), requires_grad=True)
    weights = torch.arange(20.0, dtype=torch.float64)
    ours, closed = layer(scores), scores.softmax(1)
    assert_close(ours, closed, atol=1e-6, rtol=0)
    assert_close(
        *(torch.autograd.grad((y @ weights).sum(), scores)[0] for y in (ours, closed)), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e9])
def test_proportional_fairness_shares_by_weight(size):
    rate, weight, capacity = cp.Variable(6), cp.Parameter(6, nonneg=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Maximize(weight @ cp.log(rate)), [cp.sum(rate) <= capacity]))
    weights = torch.tensor(10 ** np.random.default_rng(0).uniform(-3, 3, (32, 6)))
    weights[::3, 0] = 0
    assert_close(layer(weights, size) / size, weights / weights.sum(1, keepdim=True), atol=1e-7, rtol=0)


@pytest.mark.parametrize("curve", [cp.exp, cp.logistic])
def test_a_free_variable_finds_a_far_optimum(curve):
    x, slope = cp.Variable(), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(curve(x) - slope * x)))
    slopes = torch.tensor([1e-6, 1e-3, 0.5, 0.999] + [1e3, 1e9] * (curve is cp.exp), dtype=torch.float64)
    assert_close(layer(slopes), slopes.log() if curve is cp.exp else slopes.logit(), atol=1e-6, rtol=0)
    assert layer.solve(-1.0).status == dslc.Status.UNBOUNDED


def test_a_logarithm_that_grows_for_ever_is_not_called_optimal():
    x, cost = cp.Variable(2), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ x - cp.sum(cp.log(x)))))
    solution = layer.solve(np.array([[1.0, 4.0], [1.0, -1.0], [1.0, 0.0]]))
    assert_close(solution.values[0], torch.tensor([1.0, 0.25], dtype=torch.float64))
    assert solution.status[1] == dslc.Status.UNBOUNDED and solution.status[2] != dslc.Status.OPTIMAL


def test_an_entry_forced_to_zero_leaves_the_gradient_in_the_temperature_finite():
    share, score, heat = cp.Variable(3), cp.Parameter(3), cp.Parameter(nonneg=True)
    gain = score @ share + heat * cp.sum(cp.entr(share))
    layer = dslc.compile(cp.Problem(cp.Maximize(gain), [cp.sum(share) == 1, share <= np.array([1, 1, 0])]))
    scores = torch.tensor([0.3, -0.2, 5.0], dtype=torch.float64)
    temperature = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    ours, closed = layer(scores, temperature)[0], (scores[:2] / temperature).softmax(0)[0]
    assert_close(*(torch.autograd.grad(value, temperature) for value in (ours, closed)), atol=1e-6, rtol=0)

"""Scales, limits, ties and degenerate sets under default settings, against closed forms."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dslc
from dslc import Status

INF = float("inf")


def tensor(*values, grad=False):
    return torch.tensor(values[0] if len(values) == 1 else values, dtype=torch.float64, requires_grad=grad)


def gradients(outputs, *inputs):
    weights = torch.linspace(1, 2, outputs.numel(), dtype=torch.float64).view_as(outputs)
    return torch.autograd.grad((outputs * weights).sum(), inputs, materialize_grads=True)


@pytest.fixture(scope="module")
def dispatch():
    """Meet a demand from three capped sources, cheapest first."""
    x, cost, cap, demand = cp.Variable(3), cp.Parameter(3), cp.Parameter(3), cp.Parameter()
    return dslc.compile(cp.Problem(cp.Minimize(cost @ x), [x >= 0, x <= cap, cp.sum(x) == demand]))


@pytest.fixture(scope="module")
def projection():
    x, goal, cap, total = cp.Variable(3), cp.Parameter(3), cp.Parameter(3), cp.Parameter()
    return dslc.compile(
        cp.Problem(cp.Minimize(cp.sum_squares(x - goal)), [x >= 0, x <= cap, cp.sum(x) == total])
    )


@pytest.fixture(scope="module")
def loop():
    """A path from node 0 to node 3, with a cycle between 1 and 2."""
    incidence = np.array([[1, 0, 0, 0], [-1, 1, -1, 0], [0, -1, 1, 1], [0, 0, 0, -1]])
    flow, toll = cp.Variable(4, nonneg=True), cp.Parameter(4)
    problem = cp.Problem(cp.Minimize(toll @ flow), [incidence @ flow == np.array([1, 0, 0, -1])])
    return dslc.compile(problem, on_failure="nan")


SCALES = torch.tensor([1e-9, 1e-6, 1e-3, 1.0, 1e3, 1e6, 1e9, 1e12], dtype=torch.float64)


def test_an_lp_is_solved_at_any_mix_of_scales(dispatch):
    price, size = (scale.reshape(-1, 1) for scale in torch.meshgrid(SCALES, SCALES, indexing="ij"))
    solution = dispatch.solve(price * tensor(1, 2, 4), size * tensor(2, 3, 1), 4 * size[:, 0])
    assert_close(solution.values / size, tensor(2, 2, 0).expand(64, 3), atol=1e-7, rtol=0)
    assert_close(solution.duals[2] / price[:, 0], tensor(-2).expand(64), atol=1e-7, rtol=0)


def test_smoothing_has_no_unit_of_cost_or_of_size(dispatch):
    price, size = (scale.reshape(-1, 1) for scale in torch.meshgrid(SCALES, SCALES[:-1], indexing="ij"))
    smoothed = dispatch.train()(price * tensor(1, 2, 4), size * tensor(2, 3, 1), 4 * size[:, 0]) / size
    assert_close(smoothed, smoothed[:1].expand_as(smoothed), atol=1e-7, rtol=0)


def test_a_qp_is_solved_and_differentiated_at_any_scale(projection):
    size = SCALES[:, None]
    goal = (size * tensor(2.5, 1.0, 0.6)).requires_grad_()
    x = projection(goal, size * tensor(1, 5, 5), 3 * SCALES)
    assert_close(x / size, tensor(1, 1.2, 0.8).expand(8, 3), atol=1e-7, rtol=0)
    assert_close(
        torch.autograd.grad(x[:, 1].sum(), goal)[0], tensor(0, 0.5, -0.5).expand(8, 3), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("limit", [1e6, 1e9, 1e12, 1e20, 1e30, 1e300, INF])
def test_a_huge_limit_is_no_limit(dispatch, projection, limit):
    cap, goal = tensor(1, limit, limit, grad=True), tensor(2.5, 1.0, 0.6, grad=True)
    x = projection(goal, cap, 3.0)
    assert_close(x, tensor(1, 1.2, 0.8), atol=1e-7, rtol=0)
    assert_close(gradients(x, cap)[0], tensor(-0.75, 0, 0), atol=1e-6, rtol=0)
    assert_close(dispatch.eval()(goal, cap, 3.0), tensor(0, 0, 3), atol=1e-7, rtol=0)
    smoothed = dispatch.train()(goal, cap, 3.0)
    assert_close(smoothed, dispatch(goal, tensor(1, INF, INF), 3.0), atol=0.02, rtol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(smoothed, goal, cap))


@pytest.mark.parametrize("limit", [1e3, 1e9, 1e12, 1e15])
def test_a_huge_limit_still_binds(limit):
    x, cap = cp.Variable(2, nonneg=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Maximize(cp.sum(x)), [x[0] <= 1, x[1] - x[0] <= cap]))
    solution = layer.solve(tensor([limit, INF]))
    assert solution.status.tolist() == [Status.OPTIMAL, Status.UNBOUNDED]
    assert solution.objective[0] == pytest.approx(limit + 2, rel=1e-8)


def test_a_limit_that_nothing_can_meet_is_infeasible(dispatch):
    assert dispatch.solve(tensor(1, 2, 3), tensor(1, -INF, 5), 2.0).status == Status.INFEASIBLE


@pytest.mark.parametrize("penalty", [1e4, 1e8, 1e12])
def test_a_stiff_penalty_does_not_hide_the_other_costs(dispatch, penalty):
    assert_close(
        dispatch.eval()(tensor(2, 1, penalty), tensor(2, 3, INF), 4.0), tensor(1, 3, 0), atol=1e-7, rtol=0
    )
    x, weight = cp.Variable(2), cp.Parameter(nonneg=True)
    loss = cp.sum_squares(x - np.array([1, 2])) + weight * cp.square(cp.sum(x) - 1)
    shift = 2 * penalty / (1 + 2 * penalty)
    layer = dslc.compile(cp.Problem(cp.Minimize(loss), [x >= -5]))
    assert_close(layer(tensor(penalty)), tensor(1 - shift, 2 - shift), atol=1e-7, rtol=0)


@pytest.mark.parametrize("margin", [1e-3, 1e-5, 1e-7])
def test_a_near_tie_goes_to_the_cheaper_side(dispatch, margin):
    assert_close(
        dispatch.eval()(tensor(1 + margin, 1, 3), tensor(2, 2, 2), 1.0), tensor(0, 1, 0), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("excess", [1e-2, 1e-4, 2e-6])
def test_a_slightly_infeasible_instance_is_not_called_optimal(dispatch, excess):
    status = dispatch.solve(
        tensor(1, 2, 4), tensor(2, 3, 1), tensor(6 * (1 + excess), 6, 6 * (1 - excess))
    ).status
    assert status.tolist() == [Status.INFEASIBLE, Status.OPTIMAL, Status.OPTIMAL]


@pytest.mark.parametrize("training", [True, False])
def test_padding_rows_of_zeros_change_nothing(training):
    x, gain, A, b = cp.Variable(2, nonneg=True), cp.Parameter(2), cp.Parameter((4, 2)), cp.Parameter(4)
    E, f = cp.Parameter((2, 2)), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Maximize(gain @ x), [A @ x <= b, E @ x == f])).train(training)
    inputs = [
        tensor(3, 2),
        tensor([[1, 1], [0, 0], [2, 0.5], [0, 0]]),
        tensor(4, 0, 5, 1),
        torch.zeros(2, 2),
        torch.zeros(2),
    ]
    inputs = [value.double().requires_grad_() for value in inputs]
    amounts = layer(*inputs)
    assert (inputs[1] @ amounts <= inputs[2] + 1e-9).all()
    assert_close(amounts, tensor(2, 2), atol=1.0 if training else 1e-7, rtol=0)
    assert all(gradient.abs().max() < 1e3 for gradient in gradients(amounts, *inputs))
    assert layer.solve(*inputs[:2], tensor(4, -1, 5, 1), *inputs[3:]).status == Status.INFEASIBLE
    assert layer.solve(*inputs[:4], tensor(0, 1)).status == Status.INFEASIBLE


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("cost", "cap", "demand"),
    [
        ((1, 1, 1), (2, 3, 1), 4),  # all points tie
        ((0, 0, 0), (2, 3, 1), 4),
        ((1, 1, 2), (3, 3, 1), 2),  # an edge ties
        ((1, 2, 4), (2, 0, 3), 4),  # a source is closed
        ((1, 2, 4), (2, 3, 1), 6),  # one point is feasible
        ((1, 2, 4), (2, 3, 1), 0),
        ((0, 0, 0), (0, 0, 0), 0),
        ((1, 2, 4), (2, 1e-9, 3), 4),
    ],
)
def test_a_degenerate_instance_is_feasible_with_a_repeatable_gradient(dispatch, training, cost, cap, demand):
    inputs = [tensor(value, grad=True) for value in (cost, cap, demand)]
    x = dispatch.train(training)(*inputs)
    assert (x >= 0).all() and (x <= inputs[1]).all() and abs(x.sum() - demand) < 1e-7
    first = gradients(x, *inputs)
    assert all(gradient.abs().max() < 1e3 for gradient in first)
    assert_close(gradients(dispatch(*inputs), *inputs), first, atol=0, rtol=0)


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_a_matrix_at_any_scale_is_smoothed_about_as_much(scale):
    x, gain, A = cp.Variable(3, nonneg=True), cp.Parameter(3), cp.Parameter((2, 3))
    layer = dslc.compile(cp.Problem(cp.Maximize(gain @ x), [A @ x <= np.array([8, 11])]))
    gains, usage = tensor(3, 2, 1), tensor([[1, 2, 3], [4, 1, 5]])
    assert_close(scale * layer(gains, scale * usage), layer(gains, usage), atol=0.05, rtol=0)


def test_a_bound_that_only_just_binds_is_met_closely(projection):
    assert_close(projection(tensor(100, 102, 99), tensor(1, 2, 5), 3.0), tensor(1, 2, 0), atol=3e-6, rtol=0)


def test_a_zero_cost_still_teaches(dispatch):
    cost = tensor(0, 0, 0, grad=True)
    (gradient,) = torch.autograd.grad(dispatch.train()(cost, tensor(2, 2, 2), 3.0)[0], cost)
    assert gradient[0] < -0.01 and gradient[1] > 0.005


@pytest.mark.parametrize("training", [True, False])
def test_only_the_instances_with_a_profitable_cycle_are_unbounded(loop, training):
    toll = tensor([[1, 0.5, back, 2] for back in (0.5, -0.5, -0.9, -0.5001, 3)], grad=True)
    flow = loop.train(training)(toll)
    assert flow.isnan().any(1).tolist() == [False, False, True, True, False]
    assert loop.solve(toll).status.tolist() == [0, 0, Status.UNBOUNDED, Status.UNBOUNDED, 0]
    good = flow[[0, 1, 4]]
    assert_close(good[:, 1] - good[:, 2], tensor(1, 1, 1), atol=1e-7, rtol=0)
    assert good.max() < 100
    (gradient,) = gradients(good, toll)
    assert gradient.isfinite().all() and not gradient[2:4].any()


def test_an_instance_gives_the_same_bits_alone_and_in_any_company(dispatch):
    rng = np.random.default_rng(0)
    inputs = [tensor(rng.uniform(0, 3, shape).tolist()) for shape in ((21, 3), (21, 3), 21)]
    inputs[1][::4, 1], inputs[2][::5], inputs[0][::3] = 0, 50, inputs[0][::3] * 1e9
    dispatch.on_failure = "nan"
    for training in (True, False):

        def run(rows, training=training):
            values = [value[rows].requires_grad_() for value in inputs]
            x = dispatch.train(training)(*values)
            return x, *torch.autograd.grad((x * tensor(1, 2, 4)).nansum(), values)

        together = run(torch.arange(21))
        assert 0 < together[0].isnan().any(1).sum() < 21
        for rows in (*torch.arange(21).split(1), torch.randperm(21)[:11]):
            assert_close(run(rows), [part[rows] for part in together], atol=0, rtol=0, equal_nan=True)
    dispatch.on_failure = "raise"


@pytest.mark.parametrize("sense", [cp.Maximize, cp.Minimize])
def test_a_long_chain_of_doublings_is_not_taken_for_a_ray(sense):
    s = cp.Variable(41, nonneg=True)
    growth = s[1:] <= 2 * s[:-1] if sense is cp.Maximize else s[1:] >= 2 * s[:-1]
    solution = dslc.compile(cp.Problem(sense(s[-1]), [s[0] == 1, growth])).solve()
    assert solution.objective == pytest.approx(2.0**40, rel=1e-6)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("equalities", [True, False])
@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_totals_that_balance_but_for_float32_rounding_are_feasible(training, equalities, target):
    plan, cost = cp.Variable((4, 6), nonneg=True), cp.Parameter((4, 6))
    supply, demand = cp.Parameter(4), cp.Parameter(6)
    sent = cp.sum(plan, axis=1) == supply if equalities else cp.sum(plan, axis=1) <= supply
    problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, plan))), [sent, cp.sum(plan, axis=0) == demand])
    layer = dslc.compile(problem, target=target).train(training)
    torch.manual_seed(0)
    costs = torch.rand(100, 4, 6, requires_grad=True)
    supplies, demands = (torch.randn(100, size).softmax(1).requires_grad_() for size in (4, 6))
    plans = layer(costs, supplies, demands)
    if target == "hsd" or not training:
        assert_close((plans.sum(2), plans.sum(1)), (supplies, demands), atol=1e-6, rtol=0)
    assert all(gradient.abs().max() < 1e3 for gradient in gradients(plans, costs, supplies, demands))
    assert (layer.solve(costs, supplies, 1.00001 * demands).status == Status.INFEASIBLE).all()
    assert (
        layer.solve(costs[0].double(), tensor(1e7, 0, 0, 0), tensor(1e7, 1, 0, 0, 0, 0)).status
        == Status.INFEASIBLE
    )


def test_a_float32_limit_admits_the_whole_number_that_meets_it():
    count, budget = cp.Variable(integer=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Maximize(count), [0.1 * count <= budget])).eval()
    assert layer(torch.tensor([0.7, 0.9, 1.3, 0.69999])).tolist() == [7, 9, 13, 6]


@pytest.mark.parametrize("stiffness", [1e2, 1e6, 1e8, 1e12])
def test_a_stiff_square_beside_a_soft_one_is_never_wrong(stiffness):
    x, y = cp.Variable(), cp.Variable(bounds=[0, 1e6])
    solution = dslc.compile(cp.Problem(cp.Minimize(stiffness * x**2 + 1e-6 * y**2 - 2e-3 * y))).solve()
    assert solution.objective == pytest.approx(-1) or (
        stiffness > 1e6 and solution.status == Status.NOT_CONVERGED
    )

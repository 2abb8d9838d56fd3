"""Each entry of an optimum and of its gradient is right, however large the others are, or the call fails."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import dslc
from dslc import Status


def drawn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def sparsemax(logits):
    ordered, counts = logits.sort(-1, descending=True).values, torch.arange(1, logits.shape[-1] + 1)
    return (logits - ((ordered.cumsum(-1) - 1) / counts).amax(-1, True)).clamp(min=0)


x, p = cp.Variable(12), cp.Parameter(12)
ON_A_SIMPLEX = {
    "projection": (cp.sum_squares(x - p), sparsemax),
    "projection, multiplied out": (cp.sum_squares(x) / 2 - p @ x, sparsemax),
    "entropy": (-p @ x - cp.sum(cp.entr(x)), lambda logits: logits.softmax(-1)),
    "linear": (-p @ x, lambda logits: (1e12 * logits).softmax(-1)),
}


@pytest.mark.parametrize("mask", [1e4, 1e9, 1e18, torch.finfo(torch.float32).max])
@pytest.mark.parametrize("name", ON_A_SIMPLEX)
def test_masked_entries_are_exactly_zero_and_spoil_no_others(name, mask):
    objective, closed_form = ON_A_SIMPLEX[name]
    layer, logits = (
        dslc.compile(cp.Problem(cp.Minimize(objective), [x >= 0, cp.sum(x) == 1])).eval(),
        drawn(16, 12),
    )
    logits[:8, :2] = logits[8:, :9] = -mask
    seeds, actual, expected = drawn(16, 12), layer(logits.requires_grad_()), closed_form(logits)
    assert_close(actual, expected, atol=1e-6, rtol=0)
    assert not actual[expected == 0].any()
    assert_close(*(torch.autograd.grad(y, logits, seeds) for y in (actual, expected)), atol=1e-4, rtol=0)


def test_a_clamp_is_right_beside_far_larger_ones():
    top = np.array([1e7] * 8 + [1.0] * 4)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - p)), [x >= 0, x <= top]))
    shares = 2 * torch.rand(2000, 12, dtype=torch.float64) - 0.5
    actual = layer(shares * torch.tensor(top)) / torch.tensor(top)
    assert_close(actual, shares.clamp(0, 1), atol=1e-7, rtol=0)
    assert (actual[shares < 0] == 0).all() and (actual[shares > 1] == 1).all()


@pytest.mark.parametrize("shift", [1e8, 1e10, 1e12])
@pytest.mark.parametrize("name", ON_A_SIMPLEX)
def test_a_constant_that_all_costs_share_hides_only_their_rounding(name, shift):
    objective, closed_form = ON_A_SIMPLEX[name]
    layer = dslc.compile(cp.Problem(cp.Minimize(objective), [x >= 0, cp.sum(x) == 1]))
    logits = torch.rand(16, 12).argsort(1).double() / 4
    assert_close(layer(logits + shift), closed_form(logits), atol=1e-6 + 1e-14 * shift, rtol=0)


def test_a_narrow_range_is_judged_by_its_own_width():
    top = cp.Parameter(12)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - p)), [x >= -top, x <= top]), [p, top])
    tops = 10.0 ** torch.randint(-7, 8, (200, 12)).double()
    shares = torch.tensor([0.2, 0.9, 1.1, -3.0]).double()[torch.randint(4, tops.shape)].requires_grad_()
    actual = layer(shares * tops, tops) / tops
    assert_close(actual, shares.clamp(-1, 1), atol=1e-4, rtol=0)
    assert_close(torch.autograd.grad(actual.sum(), shares)[0], (shares.abs() < 1).double(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("curve", "closed_form"), [(cp.exp, torch.log), (cp.inv_pos, torch.rsqrt)], ids=["exp", "inv_pos"]
)
def test_the_far_tail_of_a_curve_is_right_beside_its_steep_end(curve, closed_form):
    y, slope = cp.Variable(2), cp.Parameter(2)
    layer = dslc.compile(
        cp.Problem(cp.Minimize(cp.sum(curve(y)) + (-1 if curve is cp.exp else 1) * slope @ y))
    )
    slopes = torch.tensor([[1, 1e-9], [1e8, 1e-8], [1e9, 1e-9]], dtype=torch.float64, requires_grad=True)
    actual, expected = layer(slopes), closed_form(slopes)
    assert_close(actual, expected, atol=1e-7, rtol=1e-5)
    assert_close(*(torch.autograd.grad(v.sum(), slopes) for v in (actual, expected)), atol=0, rtol=1e-3)


@pytest.mark.parametrize("power", [4, 6, 8])
def test_an_optimum_at_the_foot_of_a_power(power):
    layer = dslc.compile(
        cp.Problem(cp.Minimize(cp.sum(cp.power(x - p, power, approx=False))), [cp.abs(x) <= 1])
    )
    targets = torch.tensor([0.0, 0.4, -0.7, 2.0, -3.0]).double()[torch.randint(5, (8, 12))].requires_grad_()
    actual = layer(targets)
    assert_close(actual, targets.clamp(-1, 1), atol=1e-6, rtol=0)
    assert_close(torch.autograd.grad(actual.sum(), targets)[0], (targets.abs() < 1).double())


def test_an_optimum_just_off_the_foot_of_a_power_is_right_or_fails():
    weights = torch.arange(1.0, 13).double()
    layer = dslc.compile(
        cp.Problem(cp.Minimize(weights.numpy() @ x**8 + cp.square(p[0])), [cp.sum(x) == p[1]])
    )
    totals, shares = 10.0 ** torch.arange(-4.0, 2).double()[:, None], weights ** (-1 / 7)
    solution = layer.solve(totals.expand(-1, 12))
    solved = solution.status == Status.OPTIMAL
    assert solved[-1]
    assert_close(solution.values[solved], (totals * shares / shares.sum())[solved], atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize(("cost", "gain"), [(1e10, 1e-3), (1e12, 1e-3), (1e15, 1.0)])
def test_a_huge_cost_hides_no_ray(cost, gain):
    y, c = cp.Variable(4, nonneg=True), cp.Parameter(4)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ y), [y[0] + y[1] >= 1, y[2] - y[3] == y[0]]))
    assert layer.solve(np.array([cost, cost, 1, -1 - gain])).status == Status.UNBOUNDED


def test_a_curved_model_with_one_number_for_a_parameter():
    y, slope = cp.Variable(1), cp.Parameter(1)
    assert dslc.compile(cp.Problem(cp.Minimize(cp.sum(y**4) - slope @ y)))([4.0]).item() == pytest.approx(1)


def test_a_tiny_amount_that_is_needed_is_not_taken_for_dust():
    y, need = cp.Variable(3, nonneg=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(y @ [1, 2, 3]), [y[0] + y[1] == need, y[1] + y[2] == 1]))
    assert_close(layer(1e-6), torch.tensor([0, 1e-6, 1 - 1e-6], dtype=torch.float64), atol=1e-9, rtol=0)


@pytest.mark.parametrize("spread", [10, 100])
def test_tiny_shares_keep_their_relative_accuracy(spread):
    layer = dslc.compile(cp.Problem(cp.Maximize(p @ x + cp.sum(cp.entr(x))), [cp.sum(x) == 1]))
    logits = (spread * drawn(12)).clamp(-200, 200)
    assert_close(layer(logits).log(), logits.log_softmax(0), atol=1e-5, rtol=0)
    slopes = jacobian(lambda z: layer(z).log(), logits), jacobian(lambda z: z.log_softmax(0), logits)
    assert_close(*slopes, atol=1e-5, rtol=0)


def factors(rows, condition):
    left, right = torch.linalg.qr(drawn(rows, 5))[0], torch.linalg.qr(drawn(5, 5))[0]
    return left, torch.logspace(0, -np.log10(condition), 5, dtype=torch.float64), right


@pytest.mark.parametrize("rows", [20, 60])
@pytest.mark.parametrize("condition", [1e3, 1e6, 1e9])
def test_ill_conditioned_least_squares_is_solved_and_differentiated(condition, rows):
    (left, values, right), w, b = factors(rows, condition), cp.Variable(5), cp.Parameter(rows)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares((left * values @ right.T).numpy() @ w - b))))
    inverse, data = right / values @ left.T, drawn(3, rows)
    close = {"atol": 1e-5 * condition, "rtol": 0}
    assert_close(layer(data), data @ inverse.T, **close)
    assert_close(jacobian(layer, data[0]), inverse, **close)
    assert_close(torch.func.jvp(layer, (data,), (data.flip(0),))[1], data.flip(0) @ inverse.T, **close)


def test_least_squares_fails_where_it_cannot_be_verified_but_not_on_a_tie():
    w, A, b = cp.Variable(5), cp.Parameter((20, 5)), drawn(20)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(A @ w - b.numpy()))))
    matrices = drawn(20, 5).repeat(3, 1, 1)
    matrices[1, :, 4], matrices[2, :, 4] = matrices[0, :, 3] + 1e-12 * drawn(20), matrices[0, :, 3]
    solution = layer.solve(matrices)
    assert solution.status.tolist() == [Status.OPTIMAL, Status.NOT_CONVERGED, Status.OPTIMAL]
    best = torch.linalg.lstsq(matrices[2, :, :4], b[:, None], driver="gelsd").residuals[0]
    assert_close(solution.objective[2], best)
    assert solution.values[1].isnan().all() and solution.values[2].abs().max() < 10


def test_a_gentle_curve_is_not_called_a_ray():
    (_, values, right), w, c = factors(5, 1e11), cp.Variable(5), cp.Parameter(5)
    form = cp.quad_form(w, (right * values @ right.T).numpy(), assume_PSD=True)
    cost = drawn(5)
    expected = -right / values @ right.T @ cost
    actual = dslc.compile(cp.Problem(cp.Minimize(form / 2 + c @ w)))(cost)
    assert (actual - expected).norm() < 1e-3 * expected.norm()


def test_a_ray_shows_beside_costs_of_any_size():
    free, y, costs = cp.Variable(), cp.Variable(3, nonneg=True), cp.Parameter(3)
    layer = dslc.compile(
        cp.Problem(cp.Minimize(costs @ y - 5e6 * free), [y[0] + y[1] - y[2] == 200, y[0] <= 140])
    )
    assert (
        layer.solve(10 ** (11 * torch.rand(32, 3, dtype=torch.float64) - 2)).status == Status.UNBOUNDED
    ).all()


@pytest.mark.parametrize("margin", [1e-5, 1e-7, 1e-9, 0.0])
def test_an_lp_that_is_infeasible_by_a_hair_gets_a_verdict(margin):
    y, A, b = cp.Variable(4, bounds=[-5, 5]), cp.Parameter((6, 4)), cp.Parameter(6)
    layer, rows = dslc.compile(cp.Problem(cp.Minimize(cp.sum(y)), [A @ y <= b])), drawn(100, 6, 4)
    rows[:, -1] = -rows[:, :-1].sum(1)
    status = layer.solve(rows, rows.sum(2) - margin).status
    allowed = {Status.INFEASIBLE} if margin > 1e-6 else {Status.OPTIMAL, *[Status.INFEASIBLE] * (margin > 0)}
    assert set(status.tolist()) <= allowed


def test_an_instance_that_needs_more_digits_gives_the_same_in_any_batch():
    w, A = cp.Variable(5), cp.Parameter((20, 5))
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(A @ w - 1)), [w[0] >= 0]))
    matrices = torch.stack([u * s @ v.T for u, s, v in (factors(20, c) for c in (10, 1e8, 100, 1e5))])
    assert torch.equal(layer(matrices), torch.stack([layer(matrix) for matrix in matrices]))

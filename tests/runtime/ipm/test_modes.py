"""The exact, smoothed and published modes, against dense algebra on the standard form."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg
import torch
from torch.autograd import gradcheck
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import dslc

RNG = np.random.default_rng(0)
A = np.vstack([np.ones(7), RNG.normal(size=(2, 7))])
B = A @ RNG.uniform(0.5, 1.5, 7)
COST = torch.tensor(RNG.uniform(1, 3, 7))


def standard_lp(**options):
    w, c = cp.Variable(7), cp.Parameter(7)
    return dslc.compile(cp.Problem(cp.Minimize(c @ w), [A @ w == B, w >= 0]), **options)


def inputs_for(*shapes):
    rng = np.random.default_rng(1)
    return [torch.tensor(rng.uniform(0.5, 2, shape), requires_grad=True) for shape in shapes]


def test_the_smoothed_point_is_on_the_central_path():
    w = standard_lp(smoothing=0.3)(COST).numpy()
    null = scipy.linalg.null_space(A).T
    ratios = (null @ COST.numpy()) / (null @ (1 / w))  # c - mu / w must be in the range of A'
    assert ratios.min() > 0
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-7)


@pytest.mark.parametrize("smoothing", [0.15, 0.3, 1.0])
def test_the_smoothed_point_costs_least_within_a_level_of_the_barrier(smoothing):
    w, dimension = cp.Variable(7), 7 - len(A)
    cp.Problem(cp.Maximize(cp.sum(cp.log(w)) - cp.sum_squares(w) / (2 * np.mean(B**2))), [A @ w == B]).solve()
    floor = np.log(w.value).sum() - dimension * (0.14 / smoothing) ** 2
    cp.Problem(cp.Minimize(COST.numpy() @ w), [A @ w == B, cp.sum(cp.log(w)) >= floor]).solve()
    np.testing.assert_allclose(standard_lp(smoothing=smoothing)(COST), w.value, atol=1e-3)


@pytest.mark.parametrize("smoothing", [None, 0.3])
def test_the_best_prediction_is_the_true_cost(smoothing):
    layer = standard_lp(smoothing=smoothing)
    slopes = jacobian(lambda predicted: COST @ layer(predicted), COST)
    assert slopes.abs().max() < 1e-8 < 0.01 < jacobian(layer, COST).abs().max()


@pytest.mark.parametrize("smoothing", [None, 0.3])
def test_the_best_prediction_is_the_true_cost_where_bounds_far_outnumber_variables(smoothing):
    x, c, rows = cp.Variable(3), cp.Parameter(3), np.random.default_rng(0).normal(size=(1000, 3))
    layer, cost = dslc.compile(cp.Problem(cp.Minimize(c @ x), [rows @ x <= 1]), smoothing=smoothing), COST[:3]
    slopes = jacobian(lambda predicted: cost @ layer(predicted), cost)
    assert slopes.abs().max() < 1e-6 * jacobian(layer, cost).abs().max()


def test_a_cost_on_few_of_many_variables_keeps_its_gradient():
    x, c = cp.Variable(200, bounds=[0, 1]), cp.Parameter(2)
    layer, inputs = dslc.compile(cp.Problem(cp.Minimize(c @ x[:2])), smoothing=0.3), inputs_for(2)
    assert jacobian(layer, *inputs).abs().max() > 1e-3 and gradcheck(lambda c: layer(c)[:3], inputs)


def test_adding_a_row_to_the_cost_changes_nothing():
    layer = standard_lp(smoothing=0.3)
    assert_close(layer(COST + torch.tensor(np.array([1e4, -30, 7]) @ A)), layer(COST), atol=1e-8, rtol=0)


def test_less_smoothing_comes_closer_to_the_optimum():
    layer, regrets = standard_lp(), []
    for layer.smoothing in (10.0, 1.0, 0.1, 1e-3, 1e-6, 0.0):
        regrets.append((COST @ layer(COST) - layer.solve(COST).objective).item())
    assert regrets == sorted(regrets, reverse=True) and regrets[-2] < 1e-4 and abs(regrets[-1]) < 1e-9


def test_the_exact_gradient_in_the_cost_of_an_lp_is_zero():
    assert not jacobian(standard_lp().eval(), COST).any()


def test_a_choice_between_two_has_a_gradient():
    x, c = cp.Variable(2, nonneg=True), cp.Parameter(2)
    layer, inputs = (
        dslc.compile(cp.Problem(cp.Minimize(c @ x), [cp.sum(x) == 1]), smoothing=0.3),
        inputs_for(2),
    )
    assert jacobian(layer, *inputs)[0, 0] < -0.01 and gradcheck(layer, inputs)
    assert_close(layer(1e6 * inputs[0]), layer(*inputs))


def test_a_balanced_transport_problem_has_no_interior_but_still_a_path():
    plan, cost = cp.Variable((3, 4), nonneg=True), cp.Parameter((3, 4))
    rules = [cp.sum(plan, axis=1) <= np.array([3, 4, 5]), cp.sum(plan, axis=0) >= 3]
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, plan))), rules), smoothing=0.3)
    inputs = inputs_for((3, 4))
    assert_close(layer(*inputs).sum(0), torch.full((4,), 3.0, dtype=torch.float64), atol=1e-9, rtol=0)
    assert layer(*inputs).min() > 0.01 and gradcheck(layer, inputs)


def test_a_ray_that_costs_nothing_does_not_carry_the_decision_away():
    x, up, down, c = (
        cp.Variable(2, bounds=[0, 1]),
        cp.Variable(nonneg=True),
        cp.Variable(nonneg=True),
        cp.Parameter(2),
    )
    layer = dslc.compile(
        cp.Problem(cp.Minimize(c @ x + 0.3 * (up - down)), [x[0] - x[1] == up - down]), smoothing=0.3
    )
    inputs = inputs_for(2)
    assert layer(*inputs)[1] < 10 and gradcheck(lambda c: tuple(layer(c)), inputs)


@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize("smoothing", [0.0, 0.03, 0.4])
def test_gradients_reach_every_parameter(quadratic, smoothing):
    x, c, G, h, cap, total = cp.Variable(4), *(cp.Parameter(shape) for shape in (4, (3, 4), 3, 4, ()))
    Q = cp.Parameter((4, 4), PSD=True)
    objective = (cp.quad_form(x, Q) if quadratic else 0) - c @ x
    problem = cp.Problem(
        cp.Minimize(objective), [G @ x <= h, x >= 0, x <= cap / 3, x[0] + 2 * x[1] == total / 3]
    )
    layer = dslc.compile(problem, smoothing=smoothing)
    inputs = inputs_for(4, (3, 4), 3, 4, ())
    if quadratic:
        inputs.append(torch.tensor(0.3 * np.eye(4) + 0.1, requires_grad=True))
    assert gradcheck(layer, inputs)
    assert gradcheck(lambda *values: (*layer.solve(*values).duals, layer.solve(*values).objective), inputs)


def published_algorithm(c, cutoff, damping):
    """Mehrotra's method on the embedding with Equation 6 solved densely, then Equation 8."""
    (m, n), x, y, t = A.shape, np.ones(7), np.zeros(3), np.ones(7)
    tau = kappa = 1.0

    def matrix(damping):
        top = [[np.diag(-t / x), A.T, -c[:, None]], [A, damping * np.eye(m), -B[:, None]]]
        return np.block([*top, [-c[None], B[None], np.array([[kappa / tau]])]])

    def direction(eta, xt, tk):
        residuals = [-eta * (A.T @ y + t - c * tau) - xt / x, -eta * (A @ x - B * tau)]
        d = np.linalg.solve(
            matrix(0), np.concatenate([*residuals, [-eta * (B @ y - c @ x - kappa) + tk / tau]])
        )
        return d[:n], d[n:-1], (xt - t * d[:n]) / x, d[-1], (tk - kappa * d[-1]) / tau

    def longest(dx, _, dt, dtau, dkappa):
        return 1 / max(*(-dx / x), *(-dt / t), -dtau / tau, -dkappa / kappa, 1e-30)

    while True:
        mu = (x @ t + tau * kappa) / (n + 1)
        affine = direction(1, -x * t, -tau * kappa)
        gamma = (1 - min(1, longest(*affine))) ** 3
        step = direction(
            1 - gamma,
            gamma * mu - x * t - affine[0] * affine[2],
            gamma * mu - tau * kappa - affine[3] * affine[4],
        )
        length = min(1, 0.99 * longest(*step))
        x, y, t, tau, kappa = (old + length * change for old, change in zip((x, y, t, tau, kappa), step))
        if (x @ t + tau * kappa) / (n + 1) < cutoff:
            break
    x, y, t, kappa, tau = x / tau, y / tau, t / tau, kappa / tau, 1.0
    change = np.linalg.solve(matrix(damping), np.vstack([np.eye(n), np.zeros((m, n)), x]))
    return x, change[:n] - np.outer(x, change[-1])  # what is returned is x / tau


@pytest.mark.parametrize(("cutoff", "damping"), [(0.5, 0.0), (0.1, 1e-3), (0.01, 0.5)])
def test_cutoff_and_damping_give_the_published_algorithm(cutoff, damping):
    layer = standard_lp(cutoff=cutoff, damping=damping)
    point, derivative = published_algorithm(COST.numpy(), cutoff, damping)
    np.testing.assert_allclose(layer(COST), point, atol=1e-8)
    np.testing.assert_allclose(jacobian(layer, COST), derivative, atol=1e-7)
    assert_close(layer.eval()(COST), layer.solve(COST).values)


def test_an_early_stop_does_not_hide_infeasibility():
    w, c, total = cp.Variable(3), cp.Parameter(3), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ w), [cp.sum(w) == total, w >= 0]), cutoff=0.9)
    with pytest.raises(dslc.SolveError, match="INFEASIBLE"):
        layer(torch.ones(3), -1e-3)

"""The default in `train()`: the optimum, with a smoothed gradient only in the costs that make it jump."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg
import torch
from torch.autograd import gradcheck
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import dslc
from benchmarks.models import grid

x, c = cp.Variable(12, nonneg=True), cp.Parameter(12)
COSTS = torch.tensor(np.random.default_rng(0).uniform(0.5, 1.5, (16, 12)))
CHOOSE = [cp.sum(x) == 4, x <= 1]


def compiled(objective, constraints=(), **options):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    return dslc.compile(problem, variables=problem.variables()[0], **options)


def gradient(layer, costs):
    costs = costs.clone().requires_grad_()
    decision = layer(costs)
    return torch.autograd.grad(decision, costs, torch.arange(decision.shape[-1]).cos().expand_as(decision))[0]


def test_it_is_near_the_central_paths_derivative_at_two_points():
    """On a simplex the optimum moves one unit in n columns, and its reduced costs are c - min c."""
    cost, n = COSTS[0].numpy(), 12
    reduced, null, expected = cost - cost.min(), scipy.linalg.null_space(np.ones((1, n))), 0
    for mu in 30 * 0.3**2 * reduced.sum() / (n - 1) / n * np.array([1, 0.2]):
        cp.Problem(cp.Minimize(cost @ x - mu * cp.sum(cp.log(x))), [cp.sum(x) == 1]).solve()
        M = null @ np.linalg.inv(null.T * (mu / x.value**2) @ null) @ null.T
        expected -= M - np.outer(M @ cost, M @ cost) / (cost @ M @ cost)
    actual = jacobian(compiled(c @ x, [cp.sum(x) == 1]), COSTS[0]).numpy()
    assert np.linalg.norm(actual - expected) < 0.25 * np.linalg.norm(expected)  # it takes few steps


def test_it_is_symmetric_and_never_raises_what_became_dearer():
    slopes = jacobian(compiled(c @ x, CHOOSE), COSTS[0])
    assert_close(slopes, slopes.T)
    assert torch.linalg.eigvalsh(slopes).max() < 1e-9 and slopes.diagonal().max() < -1e-3


def test_it_has_no_unit():
    layer = compiled(c @ x, CHOOSE)
    for factor, shift in (1e-6, 0), (1e6, 0), (1, 100):
        assert_close(
            factor * gradient(layer, factor * COSTS + shift), gradient(layer, COSTS), atol=0.03, rtol=0.1
        )


@pytest.mark.parametrize("limit", [1e4, 1e9])
@pytest.mark.parametrize("rules", [CHOOSE, [cp.sum(x) >= 10], [cp.sum(x) <= 10], [x >= np.arange(1, 13)]])
def test_a_loose_limit_changes_neither_value_nor_gradient(rules, limit):
    plain, limited = compiled(c @ x, rules), compiled(c @ x, [*rules, x <= limit, cp.sum(x[:5]) <= limit])
    assert_close(limited(COSTS), plain(COSTS))
    expected = gradient(plain, COSTS)
    assert (gradient(limited, COSTS) - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize("price", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("closed", [1, 7])
def test_a_forbidding_cost_is_like_a_missing_column(closed, price):
    costs, y = COSTS.clone(), cp.Variable(12 - closed, bounds=[0, 1])
    costs[:, -closed:] = price
    expected = gradient(compiled(cp.Parameter(y.size) @ y, [cp.sum(y) == 4]), COSTS[:, :-closed])
    actual = gradient(compiled(c @ x, CHOOSE), costs)[:, :-closed]
    assert 0.5 < actual.norm() / expected.norm() < 3
    assert torch.cosine_similarity(actual, expected).mean() > 0.8


def test_a_single_cost_learns_its_sign():
    price = cp.Parameter()
    for layer in compiled(price * cp.Variable(1, bounds=[0, 1])), compiled(price * cp.sum(x), [x <= 1]):
        for guess in torch.tensor([-2.0, 0.0, 1e-3, 2.0]):
            assert jacobian(layer, guess).max() < -0.05


@pytest.mark.parametrize("cost", [0.0, 1.0])
def test_a_cost_that_ties_everything_has_a_gradient(cost):
    assert 0.01 < gradient(compiled(c @ x, CHOOSE), cost + 0 * COSTS).abs().max() < 100


u, w = cp.Variable(4, bounds=[-3, 3]), cp.Variable(3, bounds=[0, 1])
a, b, weight = cp.Parameter(4), cp.Parameter(3), cp.Parameter(nonneg=True)
FACTORS = np.random.default_rng(1).normal(size=(2, 4))
LOW_RANK = FACTORS.T @ FACTORS
WIDE, scale = cp.sum_squares(FACTORS @ (u - 1)), cp.Parameter()
# The objective, the constraints, and the parameters that make u or w jump.
MODELS = {
    "strictly convex": (cp.sum_squares(u) + a @ u, [], []),
    "lasso": (cp.sum_squares(u - a) + weight * cp.norm1(u) / 3, [], []),
    "entropy": (a @ u - cp.sum(cp.entr(u)), [cp.sum(u) == 1], []),
    "a row fixes the rest": (cp.sum_squares(u[:3]) + a @ u, [cp.sum(u) == 1], []),
    "ill-conditioned": (cp.quad_form(u, LOW_RANK + 1e-7 * np.eye(4)) + a @ u, [], []),
    "a square's centre": (cp.quad_form(u - a, LOW_RANK) + cp.sum(u), [], []),
    "low rank": (cp.quad_form(u, LOW_RANK) + a @ u, [], [a]),
    "factors": (cp.sum_squares(FACTORS @ u) + a @ u, [], [a]),
    "side by side": (cp.sum_squares(u) + a @ u + b @ w, [cp.sum(u) + cp.sum(w) >= -1], [b]),
    "wide lasso": (WIDE + weight * cp.norm1(u), [], []),
    "a weight that is checked": (WIDE + scale * cp.norm1(u), [], []),
    "a weight's logarithm": (WIDE + cp.exp(-scale) * cp.norm1(u), [], []),
    "a weight beside other costs": (WIDE + weight * cp.norm1(u) + cp.tv(u), [], [weight]),
    "a cost of free sign": (WIDE + scale * cp.sum(u), [], [scale]),
    "a weight and costs apart": (WIDE + weight * cp.norm1(u) + b @ w, [], [b]),
    "a shortage": (cp.square(u[0]) + cp.sum(u) + weight * cp.sum(cp.pos(a - u)), [], [weight]),
    "kinks": (cp.sum(cp.pos(u - a)) + weight * cp.sum(cp.pos(a - u)), [cp.sum(u) <= 9], [weight]),
}


@pytest.mark.parametrize("name", MODELS)
def test_only_a_cost_along_a_flat_direction_is_smoothed(name):
    objective, constraints, jumping = MODELS[name]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    layer = dslc.compile(problem, problem.parameters(), problem.variables())
    inputs = [0.5 + torch.rand(p.shape, dtype=torch.float64) for p in problem.parameters()]

    def decide(*values):
        return torch.cat(layer(*values))

    for i, parameter in enumerate(problem.parameters()):
        trained = jacobian(lambda *values: torch.cat(layer.train()(*values)), tuple(inputs))[i]
        layer.eval()
        exact = torch.allclose(trained, jacobian(decide, tuple(inputs))[i], atol=1e-6)
        assert exact != any(parameter is p for p in jumping)
    layer.train()
    assert f"smoothed=({', '.join(p.name() for p in jumping)})" in repr(layer)
    assert jumping or gradcheck(decide, [value.requires_grad_() for value in inputs], atol=1e-4)


@pytest.mark.parametrize("setting", [{"smoothing": 0.3}, {"smoothing": 0}, {"cutoff": 0.1}])
def test_only_the_default_names_what_is_smoothed(setting):
    layer = compiled(c @ x, [cp.sum(x) == weight])
    assert f"smoothed=({c.name()})" in repr(layer)
    layer.gradient_smoothing = 0
    assert "smoothed=()" in repr(layer)
    assert "smoothed" not in repr(compiled(c @ x, CHOOSE, **setting))


def test_a_parameter_that_is_a_cost_and_a_limit_gets_both_parts():
    limit = cp.Parameter(12)
    apart, together = (compiled(c @ x, [cp.sum(x) == 4, x <= p]) for p in (limit, c))
    assert_close(jacobian(together, COSTS[0]), sum(jacobian(apart, (COSTS[0], COSTS[0]))))


def test_less_gradient_smoothing_attends_to_the_closest_rivals():
    layer, shares = compiled(c @ x, [cp.sum(x) == 1]), []
    for layer.gradient_smoothing in (1.0, 0.3, 0.05):
        own = jacobian(layer, COSTS[0]).diagonal()
        shares.append(own[COSTS[0].argsort()[:3]].sum() / own.sum())
    assert shares == sorted(shares)
    layer.gradient_smoothing = 0
    assert not jacobian(layer, COSTS[0]).any()


def test_a_failure_gives_no_gradient_and_spoils_no_other():
    total = cp.Parameter()
    layer = compiled(c @ x, [cp.sum(x) == total, x <= 1], on_failure="nan")
    slopes = gradient(lambda costs: layer(costs, torch.tensor([4.0, 13.0])), COSTS[:2])
    assert_close(slopes[0], gradient(lambda costs: layer(costs, 4.0), COSTS[0]))
    assert not slopes[1].any()


def test_it_learns_costs_from_optimal_paths_alone():
    model = grid(4)
    layer, true = dslc.compile(model.problem), 0.1 + torch.rand(8, 24, dtype=torch.float64)
    seen, guess = layer(true), torch.ones_like(true).add(0.1 * torch.rand(8, 24)).requires_grad_()
    adam = torch.optim.Adam([guess], 0.05)
    for _ in range(30):
        adam.zero_grad()
        (layer(guess) - seen).square().sum().backward()
        adam.step()
    assert_close(layer(guess), seen)


def test_integers_are_relaxed_only_for_a_gradient():
    take = cp.Variable(12, boolean=True)
    layer, costs = compiled(-c @ take, [cp.sum(take) <= 2.5]), COSTS.clone().requires_grad_()

    def taken(values):
        return layer(values).sum(-1)

    with torch.no_grad():
        whole = [taken(costs), torch.vmap(taken)(costs)]
    whole += [
        taken(COSTS),
        torch.vmap(taken)(COSTS),
        torch.compile(taken, backend="eager", fullgraph=True)(COSTS),
    ]
    relaxed = [taken(costs), torch.vmap(taken)(costs), torch.func.jvp(taken, (COSTS,), (COSTS,))[0]]
    relaxed += [
        torch.func.vjp(torch.vmap(taken), COSTS)[0],
        torch.compile(taken, backend="eager", fullgraph=True)(costs),
    ]
    layer.smoothing = 0
    for totals, expected in (whole, 2.0), ([*relaxed, taken(COSTS)], 2.5):
        assert_close(torch.stack(totals), torch.full((len(totals), 16), expected, dtype=torch.float64))

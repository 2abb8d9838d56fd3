"""Integer optima, against enumeration and scipy.optimize.milp."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp

import dslc
from dslc import Status


def lattice(size, low=0, high=1):
    return np.array(list(itertools.product(range(low, high + 1), repeat=size)), dtype=float)


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1.0, 1e12])
def test_knapsacks_match_enumeration_at_any_cost_scale(either_search, scale):
    rng = np.random.default_rng(0)
    weight, values = rng.uniform(3, 8, (2, 10)), scale * rng.uniform(-1, 5, (12, 10))
    take, value = cp.Variable(10, boolean=True), cp.Parameter(10)
    layer = dslc.compile(cp.Problem(cp.Maximize(value @ take), [weight @ take <= 20]))
    packs = lattice(10)
    packs = packs[(packs @ weight.T <= 20).all(1)]
    np.testing.assert_array_equal(layer.eval()(values), packs[(values @ packs.T).argmax(1)])


@pytest.mark.parametrize("huge", [-1e9, 1e9])
def test_small_costs_count_beside_a_huge_one(either_search, huge):
    rng = np.random.default_rng(1)
    weight, values = rng.uniform(3, 8, 9), rng.uniform(1, 2, (12, 9))
    values[:, 0] = huge
    take, value = cp.Variable(9, boolean=True), cp.Parameter(9)
    layer = dslc.compile(cp.Problem(cp.Maximize(value @ take), [weight @ take <= 20]))
    packs = lattice(9)[lattice(9) @ weight <= 20]
    np.testing.assert_allclose(layer.solve(values).objective, (values @ packs.T).max(1), rtol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_mixed_models_with_parameters_everywhere_match_scipy(either_search, seed):
    rng = np.random.default_rng(seed)
    whole, real = cp.Variable(4, integer=True), cp.Variable(2)
    c, A, b, top = cp.Parameter(6), cp.Parameter((4, 6)), cp.Parameter(4), cp.Parameter(6)
    x = cp.hstack([whole, real])
    constraints = [A[:3] @ x <= b[:3], A[3] @ x == b[3], x >= -2.5, x <= top]
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ x + 7), constraints), [c, A, b, top])
    data = (
        rng.normal(size=(24, 6)),
        rng.normal(size=(24, 4, 6)),
        rng.normal(-3, 3, (24, 4)),
        rng.uniform(-1, 4, (24, 6)),
    )
    solution = layer.solve(*data)
    assert set(solution.status.tolist()) == {Status.OPTIMAL, Status.INFEASIBLE}
    for i, (cost, rows, limits, upper) in enumerate(zip(*data)):
        within = LinearConstraint(rows, [-np.inf] * 3 + [limits[3]], limits)
        box = Bounds([-2] * 4 + [-2.5] * 2, np.r_[np.floor(upper[:4]), upper[4:]])
        peer = milp(
            cost, constraints=within, integrality=[1] * 4 + [0] * 2, bounds=box, options={"mip_rel_gap": 0}
        )
        assert solution.status[i] == (Status.OPTIMAL if peer.success else Status.INFEASIBLE)
        assert solution.objective[i].item() == pytest.approx(
            peer.fun + 7 if peer.success else np.nan, 1e-5, nan_ok=True
        )


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("big", [1e3, 1e6, 1e9, 1e12])
def test_a_big_m_row_never_leaks(big, curved):
    """One plant must open to make one unit."""
    fees = np.random.default_rng(2).uniform(5, 10, (8, 3))
    is_open, made, fee = cp.Variable(3, boolean=True), cp.Variable(3, nonneg=True), cp.Parameter(3)
    cost = fee @ is_open + (cp.sum_squares(made) if curved else cp.sum(made))
    solution = dslc.compile(cp.Problem(cp.Minimize(cost), [made <= big * is_open, cp.sum(made) >= 1])).solve(
        fees
    )
    np.testing.assert_allclose(solution.objective, fees.min(1) + 1, rtol=1e-8)


@pytest.mark.parametrize("curved", [False, True])
def test_each_instance_has_its_own_status(either_search, curved):
    x, y, z = cp.Variable(integer=True), cp.Variable(integer=True), cp.Variable()
    cost, total = cp.Parameter(), cp.Parameter()
    objective = cost * y + (cp.square(z) if curved else z)
    problem = cp.Problem(cp.Minimize(objective), [2 * x == total, y >= x + 0.5, z >= 0])
    solution = dslc.compile(problem, [cost, total]).solve([1.0, 1.0, -1.0, -1.0], [4.0, 3.0, 4.0, 3.0])
    assert solution.status.tolist() == [
        Status.OPTIMAL,
        Status.INFEASIBLE,
        Status.UNBOUNDED,
        Status.INFEASIBLE,
    ]
    np.testing.assert_allclose(solution.objective, [3, np.nan, np.nan, np.nan], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_integer_least_squares_matches_enumeration(scale):
    rng = np.random.default_rng(3)
    mix, targets = scale * rng.normal(size=(5, 4)), 3 * scale * rng.normal(size=(10, 5))
    x, target = cp.Variable(4, integer=True), cp.Parameter(5)
    layer = dslc.compile(
        cp.Problem(cp.Minimize(cp.sum_squares(mix @ x - target)), [cp.abs(x) <= 2, cp.sum(x) <= 1])
    )
    points = lattice(4, -2, 2)
    points = points[points.sum(1) <= 1]
    errors = ((points @ mix.T - targets[:, None]) ** 2).sum(-1)
    np.testing.assert_array_equal(layer.eval()(targets), points[errors.argmin(1)])


def test_a_logarithmic_objective_matches_enumeration():
    weights = np.random.default_rng(4).uniform(0.2, 3, (10, 3))
    x, weight = cp.Variable(3, integer=True), cp.Parameter(3, nonneg=True)
    layer = dslc.compile(cp.Problem(cp.Maximize(weight @ cp.log(x)), [np.array([1, 2, 3]) @ x <= 11]))
    points = lattice(3, 1, 11)
    points = points[points @ [1, 2, 3] <= 11]
    np.testing.assert_array_equal(layer.eval()(weights), points[(weights @ np.log(points).T).argmax(1)])


def test_an_integral_relaxation_needs_no_search(monkeypatch):
    monkeypatch.setattr(
        "dslc.runtime.integer.solver.IntegerSolver._search", lambda *_: pytest.fail("it searched")
    )
    pair, cost = cp.Variable((5, 5), boolean=True), cp.Parameter((5, 5))
    constraints = [cp.sum(pair, axis=0) == 1, cp.sum(pair, axis=1) == 1]
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, pair))), constraints))
    costs = np.random.default_rng(5).uniform(size=(16, 5, 5))
    best = np.min([costs[:, range(5), order].sum(1) for order in itertools.permutations(range(5))], axis=0)
    np.testing.assert_allclose(layer.solve(costs).objective, best, rtol=1e-12)


def test_an_empty_batch():
    x, cost = cp.Variable(2, boolean=True), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ x), [cp.sum(x) >= 0.5]))
    assert layer.eval()(torch.zeros(0, 2)).shape == (0, 2)

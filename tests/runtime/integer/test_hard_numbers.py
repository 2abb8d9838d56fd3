"""Big Ms, large budgets, extreme scales and rounded data, against closed forms or the model made easy."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc import Status
from dslc.runtime.integer.branch_and_cut import BranchAndCut
from dslc.runtime.integer.nodes import EMPTY


def solve(objective, constraints=(), *inputs, curved=False):
    """If `curved`, the objective gets a square that changes nothing."""
    idle = cp.square(cp.Variable()) if curved else 0
    return dslc.compile(cp.Problem(cp.Minimize(objective + idle), list(constraints))).solve(*inputs)


@pytest.fixture(params=["short search", "HiGHS", "curved"])
def least(request, monkeypatch):
    """The optimal objective by each kind of search, or the status if there is none."""
    if request.param == "HiGHS":
        monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", 0)

    def find(*model):
        solution = solve(*model, curved=request.param == "curved")
        status = Status(int(solution.status))
        return (
            pytest.approx(solution.objective.item(), 1e-7, 1e-7) if status == Status.OPTIMAL else status.name
        )

    return find


@pytest.mark.parametrize(("big", "limit"), [(1e5, 2.01), (1e8, 12), (1e9, 90), (1e12, 3)])
def test_an_indicator_row_holds_when_it_is_on(least, big, limit):
    x, on = cp.Variable(), cp.Variable(boolean=True)
    rows = [x >= 2, x >= limit - big * (1 - on)]
    assert least(x - (limit - 2) / 2 * on, rows) == 2
    assert least(x - 2 * (limit - 2) * on, rows) == 4 - limit
    assert least(x, [*rows, x <= limit - 0.005, on >= 0.5]) == "INFEASIBLE"


@pytest.mark.parametrize("value", [np.pi, np.e, 0.1, 2.01])
def test_what_a_big_m_rounds_off_its_limit_is_forgiven(least, value):
    x, y, on = cp.Variable(), cp.Variable(), cp.Variable(boolean=True)
    assert least(-on, [cp.abs(x - value) <= 1e9 * (1 - on), x + y == value, x - y == value]) == -1
    assert least(-on, [x >= value - 1e9 * (1 - on), x <= value + 1e9 * (1 - on), x == value]) == -1


@pytest.mark.parametrize(("size", "scale"), [(1e7, 1), (1e7, 1e-10), (1e9, 1e-10), (1e9, 1e10), (1e12, 1)])
def test_a_budget_is_not_exceeded_by_1(least, size, scale):
    take, prices = cp.Variable(3, boolean=True), scale * np.array([size, size + 1, size / 2])
    values = np.array([5, 6, 1.0])
    assert least(-values @ take, [prices @ take <= scale * 2 * size]) == -7
    assert least(-values @ take, [prices @ take <= scale * (2 * size + 1)]) == -11
    assert least(-values @ take, [prices @ take == scale * (2 * size + 2)]) == "INFEASIBLE"


def test_a_budget_with_a_continuous_part_is_not_exceeded_by_1(least):
    take, extra = cp.Variable(2, boolean=True), cp.Variable()
    assert least(extra - np.array([5, 6]) @ take, [1e9 * cp.sum(take) + extra <= 2e9, extra >= 1]) == -5


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_continuous_column_may_have_any_unit(least, unit):
    is_open, made = cp.Variable(3, boolean=True), cp.Variable(3, nonneg=True)
    cost = np.array([3, 4, 9]) @ is_open + np.array([2, 1, 0.5]) @ made / unit
    assert least(cost, [made <= unit * cp.multiply([2, 2, 9], is_open), cp.sum(made) >= 3 * unit]) == 10.5


def test_rounding_in_the_data_shuts_out_no_point(least):
    x, real = cp.Variable(2, integer=True, bounds=[0, 1]), cp.Variable()
    assert least(-cp.sum(x), [np.array([0.1, 0.2]) @ x <= 0.3]) == -2
    assert least(cp.sum(x), [x >= 0.1 + 0.2 - 0.3, cp.sum(x) >= 0.1 + 0.2 - 0.3]) == 0
    assert least(cp.sum(x), [real >= 0.1 + 0.2, real <= 0.3, cp.sum(x) >= real]) == 1


def test_float32_totals_are_forgiven_but_whole_numbers_are_exact(either_search):
    take, weight, total = cp.Variable(8, boolean=True), cp.Parameter(8), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Maximize(cp.sum(take)), [weight @ take == total]), [weight, total])
    weights = 100 * (torch.rand(16, 8) + 1)
    assert (layer.solve(weights, weights[:, :3].sum(1)).objective >= 3).all()
    assert layer.solve(torch.full((8,), 4e6), torch.tensor(8e6 + 1)).status == Status.INFEASIBLE


def test_models_without_rows_or_without_room(least):
    x, low = cp.Variable(integer=True), cp.Parameter()
    assert least(x, [x >= 0.5]) == 1
    assert least(-x, [x >= 0.5]) == "UNBOUNDED"
    assert least(x, [x >= 0.2, x <= 0.8]) == "INFEASIBLE"
    assert least(-x, [1e9 * x <= 1e9 - 0.01]) == 0
    real = cp.Variable(2)
    assert least(x, [x >= 0.5, cp.sum(real) >= low, cp.sum(real) <= 1], 2.0) == "INFEASIBLE"
    assert least(x, [x >= 0.5, x + cp.sum(real) >= low], np.inf) == "INFEASIBLE"


def test_a_closed_plant_makes_nothing_where_its_logarithm_is_wanted():
    is_open, made = cp.Variable(2, boolean=True), cp.Variable(2)
    solution = solve(50 * cp.sum(is_open) - cp.sum(cp.log(made)), [made <= 1e8 * is_open, cp.sum(made) <= 4])
    assert solution.objective == pytest.approx(100 - 2 * np.log(2))


def test_a_quadratic_keeps_out_of_a_square_whose_sides_have_a_big_m():
    x, side, centre = cp.Variable(2), cp.Variable(4, boolean=True), np.array([0.06, -0.3])
    rows = [x >= centre + 1 - 1e9 * (1 - side[:2]), x <= centre - 1 + 1e9 * (1 - side[2:]), cp.sum(side) >= 1]
    assert solve(cp.sum_squares(x) + cp.square(x[0] - x[1]), rows).objective == pytest.approx(1.5 * 0.7**2)


def test_a_constant_that_cancels_does_not_blunt_a_curved_search():
    x, Q = cp.Variable(3, integer=True), np.array([[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 1]])
    target = np.array([10000.3, 20000.6, -15000.45])
    misses = target.round() + list(itertools.product([-1, 0, 1], repeat=3)) - target
    assert solve(cp.quad_form(x - target, Q)).objective == pytest.approx((misses @ Q * misses).sum(1).min())


def job_shop(rng, big):
    """No row bounds the starts. Only the cost of a schedule does."""
    length, start = rng.uniform(1, 20, (4, 3)).round(2), cp.Variable((4, 3), nonneg=True)
    end = start + length
    order = np.array([rng.permutation(3) for _ in range(4)])
    rows = [start[j, b] >= end[j, a] for j in range(4) for a, b in itertools.pairwise(order[j])]
    for i, j in itertools.combinations(range(4), 2):
        first = cp.Variable(3, boolean=True)
        rows += [end[i] <= start[j] + big * (1 - first), end[j] <= start[i] + big * first]
    return cp.max(end), rows


def best_subset(rng, big):
    """Only all the rows together bound the weights."""
    features, weights, used = rng.normal(size=(12, 7)), cp.Variable(7), cp.Variable(7, boolean=True)
    miss = cp.norm1(features @ weights - features @ rng.normal(size=7))
    return miss, [weights <= big * used, weights >= -big * used, cp.sum(used) <= 3]


def network_design(rng, big):
    """Flow may go round a cycle for nothing, so nothing bounds it."""
    arcs = np.array(list(itertools.permutations(range(4), 2)))
    incidence = np.eye(4)[arcs[:, 0]].T - np.eye(4)[arcs[:, 1]].T
    flow, built = cp.Variable(12, nonneg=True), cp.Variable(12, boolean=True)
    return rng.uniform(1, 10, 12) @ built, [incidence @ flow == [6, -1, -2, -3], flow <= big * built]


@pytest.mark.parametrize("big", [1e7, 1e9])
@pytest.mark.parametrize("model", [job_shop, best_subset, network_design])
def test_a_big_m_gives_what_a_small_one_does(either_search, model, big):
    for seed in range(2):
        objective, rows = model(np.random.default_rng(seed), 200)
        expected = cp.Problem(cp.Minimize(objective), rows).solve(cp.SCIPY, scipy_options={"mip_rel_gap": 0})
        assert solve(*model(np.random.default_rng(seed), big)).objective == pytest.approx(expected, 1e-6)


def test_a_verified_point_overrules_highs(monkeypatch):
    """HiGHS is made to call every node infeasible, once the short search has a point."""
    rng = np.random.default_rng(0)
    weights, values, take = rng.uniform(3, 8, 10), rng.uniform(1, 5, 10), cp.Variable(10, boolean=True)
    monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", 1)
    monkeypatch.setattr(BranchAndCut, "_run", lambda *_: EMPTY)
    packs = np.array(list(itertools.product([0, 1], repeat=10)))
    expected = -(packs[packs @ weights <= 20] @ values).max()
    assert solve(-values @ take, [weights @ take <= 20]).objective == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_an_infinite_limit_brings_no_warning():
    z, most = cp.Variable(2, integer=True, nonneg=True), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(z[0] + 2 * z[1]), [cp.sum(z) >= 2.5, z <= most]))
    assert layer(torch.tensor([torch.inf, 2])).tolist() == [3, 0]

"""Loose limits and huge costs, which must not set the length of a step."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from benchmarks.models import Workload, grid, knapsack, matching, newsvendor
from dslc.runtime.torch.projectnet.exact import Chosen
from tests.runtime.torch.projectnet.models import OBJECTIVES, Model, joined, tracked


def small(objective, constraints, low=1.0, high=5.0):
    x, cost = cp.Variable(6, name="x"), cp.Parameter(6, name="cost")
    return Workload(cp.Problem(cp.Minimize(objective(x, cost)), constraints(x)), {cost: (low, high)}, [x])


def cover(low=1.0, high=5.0):
    return small(lambda x, cost: cost @ x, lambda x: [cp.sum(x) >= 10, x >= 0], low, high)


def limited(workload, expression, limit, as_parameter=False):
    """The model with one more upper limit, on an expression of its first variable."""
    value, ranges = expression(workload.variables[0]), workload.ranges
    if as_parameter:
        parameter = cp.Parameter(value.shape, name="limit")
        limit, ranges = parameter, ranges | {parameter: (limit, 2 * limit)}
    problem = cp.Problem(workload.problem.objective, [*workload.problem.constraints, value <= limit])
    return Model(Workload(problem, ranges, workload.variables))


def excess(model, layer, values):
    """How far the mean objective in `eval()` is from Clarabel's."""
    decision = layer.eval()(*values)
    assert model.violation(decision, values) <= 1e-6
    return (layer.objective(decision, *values) - model.optima(values)).abs().mean()


UNLIMITED = {
    "cover": cover,
    "path": lambda: grid(4),
    "kinks": lambda: newsvendor(4),
    "entropy": OBJECTIVES["entropy"],
    # Any large value is optimal for the last column.
    "free column": lambda: small(
        lambda x, cost: cost[:5] @ x[:5], lambda x: [cp.sum(x[:5]) >= 10, x[5] >= x[0], x >= 0]
    ),
}


@pytest.mark.parametrize(("limit", "as_parameter"), [(1e4, False), (1e6, True), (1e9, False)])
@pytest.mark.parametrize("columns", [slice(None), slice(2, None)], ids=["all", "some"])
@pytest.mark.parametrize("name", UNLIMITED)
def test_a_loose_bound_is_as_good_as_none(name, columns, limit, as_parameter):
    model = limited(UNLIMITED[name](), lambda x: x[columns], limit, as_parameter)
    layer, free, values = model.layer(), Model(UNLIMITED[name]()), model.sample(4)
    for training in (True, False):
        expected = free.layer().train(training)(values[0])
        assert_close(joined(layer.train(training)(*values)), joined(expected), atol=1e-6, rtol=0)
    assert excess(free, free.layer(), values[:1]) < 0.02 * free.optima(values[:1]).abs().mean()


@pytest.mark.parametrize("as_parameter", [False, True])
@pytest.mark.parametrize("row", [lambda x: np.arange(1, 7) @ x, cp.norm1], ids=["linear", "norm"])
def test_a_loose_row_is_as_good_as_an_infinite_one(row, as_parameter):
    model, endless = limited(cover(), row, 1e9, as_parameter), limited(cover(), row, 1, True).layer()
    layer, values = model.layer(), model.sample(4)
    assert_close(layer(*values), endless(values[0], np.inf))
    best = Model(cover()).optima(values[:1])
    assert_close(layer.objective(layer.eval()(*values), *values), best, atol=0, rtol=0.02)


def test_a_distant_limit_counts_only_where_it_binds():
    model, (cost,) = limited(cover(), lambda x: x, 1e4), Model(cover()).sample(2)
    cost[:, 2] = torch.tensor([0.5, -2.0])
    layer = model.layer().eval()
    assert_close(layer(cost)[0][:, 2], torch.tensor([10, 1e4]).double(), atol=0, rtol=0.01)
    for transformed in (torch.vmap(layer), lambda cost: [torch.cat([layer(c[None])[0] for c in cost])]):
        assert_close(transformed(cost)[0], layer(cost)[0])


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_a_curve_may_be_all_that_sizes_the_optimum(scale):
    workload = small(
        lambda x, cost: cost @ x + cp.sum(cp.exp(x / scale)) * scale, lambda x: [cp.sum(x) == 0], -1, 1
    )
    model = limited(workload, cp.abs, 1e7)
    (cost,) = model.sample(3)
    best = Model(small(lambda x, cost: cost @ x + cp.sum(cp.exp(x)), lambda x: [cp.sum(x) == 0])).optima(
        [cost]
    )
    layer = model.layer().eval()
    assert_close(layer.objective(layer(cost), cost) / scale, best, atol=0, rtol=1e-3)


@pytest.mark.parametrize("huge", [1e3, 1e6, 1e9])
@pytest.mark.parametrize(
    ("workload", "entries", "sign"),
    [(grid(4), [5], 1), (matching(4), [6], -1), (knapsack(20, 2), [3], 1), (knapsack(20, 2), range(12), -1)],
    ids=["closed road", "banned pair", "needed item", "most items masked"],
)
def test_a_huge_cost_leaves_the_others_their_say(workload, entries, sign, huge):
    model = Model(workload)
    layer, (moderate,) = model.layer(), model.sample(4)
    cost = moderate.clone()
    cost.flatten(1)[:, entries], moderate.flatten(1)[:, entries] = sign * huge, sign * 30
    best = model.optima([moderate])  # 30 is enough to decide those entries
    for training, share in ((True, 0.3), (False, 0.01)):
        (decision,) = layer.train(training)(cost)
        assert_close(layer.objective([decision], moderate), best, atol=0, rtol=share)
        assert set(decision.flatten(1)[:, entries].unique().tolist()) in ({0}, {1})


@pytest.mark.parametrize("options", [{"method": "dykstra"}, {"rule": "linear"}])
def test_every_method_is_blind_to_how_huge_a_cost_is(options):
    model = Model(grid(4))
    layer, (cost,) = model.layer(**options).fit(*model.sample(16), updates=5), model.sample(3)
    assert_close(*(layer(cost.index_fill(1, torch.tensor(5), huge)) for huge in (1e3, 1e9)))


def test_a_huge_cost_that_must_be_paid_still_counts():
    model = Model(matching(4))
    layer, (weight,) = model.layer(), model.sample(4)
    weight[:, 1, 2] = 1e6
    assert excess(model, layer, [weight]) < 1e-4 * 1e6


def test_a_steep_square_is_spared_when_feasibility_is_restored():
    path = grid(6)
    objective = cp.Minimize(path.problem.objective.expr + 1e6 * cp.square(path.variables[0][9] - 0.3))
    model = Model(Workload(cp.Problem(objective, path.problem.constraints), path.ranges, path.variables))
    assert excess(model, model.layer(), model.sample(4)) < 0.05


@pytest.mark.parametrize("training", [True, False])
def test_the_gradient_matches_finite_differences_beside_both(training):
    model = limited(grid(3), lambda x: x, 1e4, as_parameter=True)
    layer, values = model.layer(steps=3, projections=4).train(training), model.sample(3)
    values[0][:2, 4] = 1e4
    assert gradcheck(layer, tracked(values), fast_mode=True)


def test_only_instances_with_an_outlier_are_solved(monkeypatch):
    solved, forward = [], Chosen.forward

    def counted(self, call, keep):
        solved.append(call.tables[1][:, 0].tolist())
        return forward(self, call, keep)

    monkeypatch.setattr(Chosen, "forward", counted)
    model = limited(cover(), lambda x: x, 8, as_parameter=True)
    layer, (cost, limit) = model.layer(), model.sample(3)
    layer(cost, limit)
    cost[0, 1], limit[2, 1] = 1e6, 1e6
    layer(cost, limit)
    assert solved == [[1, 0, 1]]


def test_weights_of_revision_0_keep_their_meaning(tmp_path):
    """The file was fitted to x <= 1e4 and sum(x) >= 10, so its steps are short. These were its results."""
    layer, cost = dslc.load(Path(__file__).with_name("revision0.safetensors")), [[1, 2, 3], [2, 2.1, 1.9]]
    trained = [[10.1102528872, 0, 0], [0.2259624567, 0.2259741349, 9.5483501410]]
    feasible = [[10.1393296992, 0, 0], [0.1057063338, 0.1057442853, 9.7886461952]]
    layer.save(tmp_path / "again.safetensors")
    for opened in (layer, dslc.load(tmp_path / "again.safetensors")):
        assert_close(opened.train()(cost).numpy(), np.array(trained), atol=1e-8, rtol=0)
        assert_close(opened.eval()(cost).numpy(), np.array(feasible), atol=1e-8, rtol=0)

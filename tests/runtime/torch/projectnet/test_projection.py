"""`layer.project`."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from benchmarks.models import grid
from dslc.runtime.torch.projectnet import network
from tests.runtime.torch.projectnet.models import SETS, Model, joined, tracked


@pytest.mark.parametrize("name", SETS)
def test_it_converges_to_the_euclidean_projection(name):
    model = Model(SETS[name]())
    layer, values, points = model.layer(), model.sample(3), model.points(3)
    expected = model.projections(points, values)
    for training in (True, False):
        assert_close(joined(layer.train(training).project(points, *values)), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("method", ["admm", "dykstra"])
@pytest.mark.parametrize("name", SETS)
def test_its_gradient_matches_finite_differences(name, method):
    model = Model(SETS[name]())
    layer, count = model.layer(method=method), len(model.variables)
    inputs = tracked(model.points(2) + model.sample(2))
    assert gradcheck(
        lambda *x: layer.project(x[:count], *x[count:]), inputs, eps=1e-5, atol=1e-3, fast_mode=True
    )


@pytest.mark.parametrize("distance", [0, 1e-7, 1e-3])
def test_near_a_feasible_point_the_jacobian_projects_onto_the_rows(distance):
    rng = np.random.default_rng(0)
    A, inside, x, cost = rng.normal(size=(3, 7)), rng.uniform(0.5, 1, 7), cp.Variable(7), cp.Parameter(7)
    problem = cp.Problem(cp.Minimize(cost @ x), [A @ x == A @ inside, x >= 0])
    layer, point = dslc.compile(problem, target="projectnet"), inside + distance * rng.normal(size=7)
    expected = torch.tensor(np.eye(7) - np.linalg.pinv(A) @ A)
    assert_close(torch.func.jacrev(layer.project)(torch.tensor(point)), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("iterations", [1, 2, 7])
def test_the_plain_method_is_dykstras(iterations):
    rng = np.random.default_rng(0)
    A, x, cost = rng.normal(size=(3, 7)), cp.Variable(7), cp.Parameter(7)
    b, point = A @ rng.uniform(size=7), rng.normal(size=7)
    w, p, q = point, 0, 0
    for _ in range(iterations):
        y = w + p - np.linalg.pinv(A) @ (A @ (w + p) - b)
        p, w = w + p - y, np.maximum(y + q, 0)
        q = y + q - w
    problem = cp.Problem(cp.Minimize(cost @ x), [A @ x == b, x >= 0])
    layer = dslc.compile(problem, target="projectnet", method="dykstra", projections=iterations)
    assert_close(layer.project(point), torch.tensor(w))


def test_admm_is_the_faster_where_most_limits_bind():
    model = Model(grid(8))
    admm, dykstra = (
        model.layer(method=method).iterations(*model.sample(4)) for method in ("admm", "dykstra")
    )
    assert (admm < dykstra).all()


def test_a_variable_that_is_not_returned_has_no_weight():
    x, y = cp.Variable(2), cp.Variable()
    problem = cp.Problem(cp.Minimize(y), [cp.sum(x) == y, y >= 5, y <= 7])
    layer = dslc.compile(problem, variables=x, target="projectnet").eval()
    assert_close(layer.project([[3.0, 3.5], [1.0, 2.0]]), torch.tensor([[3.0, 3.5], [2.0, 3.0]]).double())


def test_only_epigraphs_that_no_constraint_limits_are_left_out():
    x, free, demand, slope = cp.Variable(4), cp.Variable(), cp.Parameter(4), cp.Parameter()
    rules = [cp.norm1(x) <= 2, cp.maximum(x[0], x[1]) <= 0.3, x[2] <= 0.1 + slope * free, free >= 0]
    cost = cp.sum(cp.pos(demand - x)) + cp.max(x) + cp.sum(cp.minimum(x, 1)) * -1
    layer = dslc.compile(cp.Problem(cp.Minimize(cost), rules), [demand, slope], x, target="projectnet")
    point = torch.tensor([1.0, 0.2, 1.5, -0.9], dtype=torch.float64)
    for slope.value in (1.0, -1.0):
        cp.Problem(cp.Minimize(cp.sum_squares(x - point.numpy())), rules).solve(cp.CLARABEL)
        found = layer.project(point, torch.ones(4), slope.value)
        assert_close(found, torch.tensor(x.value), atol=1e-5, rtol=0)
    bare = dslc.compile(cp.Problem(cp.Minimize(0), rules), [slope], x)
    assert layer._project._map._solver.form.b.shape[0] == bare.program.form.b.shape[0]


def test_the_solver_takes_over_from_iterations_that_do_not_finish(monkeypatch):
    model = Model(SETS["parameter in A"]())
    layer, values = model.layer().eval(), model.sample(3)
    monkeypatch.setattr(network, "MOST_ITERATIONS", 2)
    assert model.violation(layer(*values), values) <= 1e-6


def test_a_far_point_may_share_a_batch_with_a_near_one():
    x = cp.Variable(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(x[0]), [cp.sum(x) == 1, x >= 0]), target="projectnet")
    points = torch.tensor([[2, 2.5, 0], [9000, 9000.5, 0]], dtype=torch.float64, requires_grad=True)
    nearest = layer.project(points)
    assert_close(nearest, torch.tensor([[0.25, 0.75, 0]] * 2).double(), atol=1e-6, rtol=0)
    (gradient,) = torch.autograd.grad(nearest[:, 0].sum(), points)
    assert_close(gradient, torch.tensor([[0.5, -0.5, 0]] * 2).double(), atol=1e-6, rtol=0)


@pytest.mark.parametrize("training", [True, False])
def test_an_empty_set_is_reported(training):
    model = Model(SETS["parameter in b"]())
    layer, (price, initial) = model.layer().train(training), model.sample(3)
    initial[1] = 4.001
    with pytest.raises(dslc.SolveError) as raised:
        layer.project(model.points(3), price, initial)
    assert raised.value.failures == {(1,): dslc.Status.INFEASIBLE}


def test_a_bad_point_is_refused():
    model = Model(SETS["parameter in b"]())
    layer, values, points = model.layer(), model.sample(2), model.points(2)
    with pytest.raises(dslc.InputError, match="no value was given for `price`"):
        layer.project(points)
    with pytest.raises(dslc.InputError, match="a tuple of"):
        layer.project(points[0], *values)
    points[0][1, 0] = torch.nan
    with pytest.raises(dslc.InputError, match="the point must be finite"):
        layer.project(points, *values)

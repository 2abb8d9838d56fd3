"""ProjectNet with second-order cones."""

import cvxpy as cp
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from dslc.runtime.ipm.solver import Solver
from dslc.runtime.torch.projectnet import network
from tests.runtime.torch.projectnet.models import CONES, Model, joined, risk, tracked

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # Clarabel is asked for 1e-12


@pytest.fixture(params=CONES)
def model(request):
    return Model(CONES[request.param]())


@pytest.fixture
def iterations_alone(monkeypatch):
    monkeypatch.setattr(network.Network, "_solve", lambda *_: pytest.fail("the iterations did not converge"))


def test_project_gives_the_nearest_point(model):
    values, points = model.sample(4), model.points(4)
    nearest = joined(model.layer().project(points, *values))
    assert_close(nearest, model.projections(points, values), atol=2e-6, rtol=0)


def test_the_exact_solver_finishes_what_the_iterations_leave(model, monkeypatch):
    monkeypatch.setattr(network, "MOST_ITERATIONS", 3)
    values = model.sample(4)
    assert model.violation(model.layer(steps=1, projections=2).eval()(*values), values) <= 1e-6


def test_the_projections_gradient_matches_finite_differences(model):
    layer, count = model.layer(), len(model.variables)
    inputs = tracked(model.points(2) + model.sample(2))
    assert gradcheck(lambda *x: layer.project(x[:count], *x[count:]), inputs, eps=1e-5, atol=1e-3)


@pytest.mark.parametrize("method", ["admm", "dykstra"])
def test_a_calls_gradient_matches_finite_differences(model, method):
    assert gradcheck(model.layer(method=method, steps=3, projections=4), tracked(model.sample(2)))


def test_eval_is_feasible_after_few_steps_and_nearly_optimal_after_many(model, iterations_alone):
    values = model.sample(8)
    assert model.violation(model.layer(steps=1, projections=2).eval()(*values), values) <= 1e-6
    assert model.regret(model.layer(steps=60), values) < 2e-3


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_unit_of_a_cone_does_not_matter(unit, known, iterations_alone):
    model = Model(risk(unit, known))
    assert model.regret(model.layer(), model.sample(8)) < 0.01


def test_fitting_lowers_the_regret():
    model = Model(CONES["risk"]())
    layer, unseen = model.layer(steps=3, projections=4), model.sample(16, seed=1)
    before = model.regret(layer, unseen)
    assert model.regret(layer.fit(*model.sample(64), updates=20), unseen) < before


def test_an_empty_or_unbounded_set_is_reported():
    x, cost, radius = cp.Variable(3), cp.Parameter(3), cp.Parameter()
    problem = cp.Problem(cp.Minimize(cost @ x), [cp.norm(x[1:]) <= x[0], cp.norm(x[1:] - 1) <= radius])
    layer = dslc.compile(problem, target="projectnet")
    with pytest.raises(dslc.SolveError) as caught:
        layer(torch.tensor([[1.0, 0, 0], [-1, 0, 0], [1, 0, 0]]), torch.tensor([1.0, 1, -1]))
    assert caught.value.failures == {(1,): dslc.Status.UNBOUNDED, (2,): dslc.Status.INFEASIBLE}


def test_other_cones_are_refused():
    x = cp.Variable(2, pos=True)
    for limited, kind in (cp.log_sum_exp(x), "exponential"), (cp.lambda_max(cp.diag(x) + 1), "semidefinite"):
        with pytest.raises(dslc.ModelError, match=f"needs {kind} cones: use target='hsd'"):
            dslc.compile(cp.Problem(cp.Maximize(cp.sum(x)), [limited <= 3]), target="projectnet")
    with pytest.raises(dslc.ModelError, match="geometric program"):
        dslc.compile(cp.Problem(cp.Maximize(x[0] * x[1]), [x <= 2]), gp=True, target="projectnet")


@pytest.mark.parametrize("radius", [1e-5, 1e3])
def test_a_limit_on_a_square_holds_at_any_size(radius):
    x, cost, limit = cp.Variable(4), cp.Parameter(4), cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Maximize(cost @ x), [cp.sum_squares(x) <= limit])
    layer = dslc.compile(problem, [cost, limit], x, target="projectnet")
    given = torch.tensor([1.0, 2, 2, 4], dtype=torch.float64)
    for found in (layer.solve(given, radius**2).values, layer.project(radius * given, given, radius**2)):
        assert_close(found / radius, given / 5, atol=1e-6, rtol=0)
    assert layer.eval()(given, radius**2).norm() <= radius * (1 + 1e-5)


def test_project_leaves_out_the_cones_that_only_the_objective_needs():
    x, wish = cp.Variable(4), cp.Parameter(4)
    cost = cp.maximum(cp.norm(x - wish), cp.norm(cp.abs(x) + 1)) + cp.norm(x[:2])
    layer = dslc.compile(cp.Problem(cp.Minimize(cost), [cp.norm(x) <= 1]), target="projectnet")
    point = torch.tensor([3.0, 0.0, -4.0, 0.0], dtype=torch.float64)
    assert_close(layer.project(point, torch.ones(4)), point / 5, atol=1e-6, rtol=0)
    assert layer._project._map._solver.form.cones.sizes.tolist() == [5]


def test_a_tie_in_an_epigraph_does_not_send_project_to_extended_precision(monkeypatch):
    monkeypatch.setattr(Solver, "_run_extended", lambda *_: pytest.fail("it took extended precision"))
    x, price = cp.Variable((2, 3)), cp.Parameter(2)
    lengths = cp.norm(x, axis=1)
    problem = cp.Problem(cp.Minimize(cp.sum(lengths) + price @ x[:, 0]), [lengths <= 1])
    points = torch.tensor([[0.1, 0.2, 0.2], [0.0, 3.0, 4.0]], dtype=torch.float64)
    found = dslc.compile(problem, variables=x, target="projectnet").project(points)
    assert_close(found, points / torch.tensor([[1.0], [5.0]]), atol=1e-6, rtol=0)

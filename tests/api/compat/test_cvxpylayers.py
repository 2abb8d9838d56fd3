"""`dslc.compat.CvxpyLayer`, against CVXPY's own solutions and finite differences."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from dslc.compat import CvxpyLayer

X, Y, Z = (cp.Variable((3, 2)) for _ in range(3))
GOAL = cp.Parameter((3, 2))
CONSTRAINTS = {
    "inequality": X <= Y,
    "equality": X == Y,
    "one second-order cone": cp.SOC(Y[0, 0], X[:, 0]),
    "cones in columns": cp.SOC(Y[0], X, axis=0),
    "cones in rows": cp.SOC(Y[:, 0], X, axis=1),
    "exponential": cp.ExpCone(X, Y + 1, Z),
    "power": cp.PowCone3D(Y[:, 0], Z[:, 0], X[:, 0], 0.3),
    "semidefinite": X[:2] + X[:2].T >> 0,
}


def nearest(constraint):
    objective = cp.sum_squares(X - GOAL) + cp.sum_squares(Y) + cp.sum_squares(Z)
    return cp.Problem(cp.Minimize(objective), [cp.sum(Y) <= 100, constraint])


def simplex():
    x, cost = cp.Variable(3), cp.Parameter(3)
    total = cp.Parameter()
    return cp.Problem(cp.Minimize(cost @ x), [x >= 0, cp.sum(x) == total]), [cost, total], x


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_variables_and_duals_are_cvxpys(name):
    constraint = CONSTRAINTS[name]
    problem, wanted = nearest(constraint), [*constraint.dual_variables, X]
    shapes = [variable.shape for variable in wanted]
    goals = 2 * torch.randn(2, 3, 2, dtype=torch.float64)
    layer = CvxpyLayer(problem, parameters=[GOAL], variables=wanted)
    batched, single = layer(goals), layer(goals[1])
    GOAL.value = goals[1].numpy()
    problem.solve(solver=cp.CLARABEL)
    assert type(batched) is tuple
    assert [value.shape for value in single] == shapes
    for many, one, variable in zip(batched, single, wanted):
        assert_close(many[1], one)
        np.testing.assert_allclose(one, np.reshape(variable.value, one.shape), atol=1e-3)
    assert gradcheck(layer, goals.requires_grad_(), eps=1e-4, atol=1e-4, fast_mode=True)


@pytest.mark.parametrize("training", [True, False])
def test_a_linear_cost_gets_the_exact_derivative(training):
    problem, parameters, x = simplex()
    layer = CvxpyLayer(problem, parameters, [x], solver="MOREAU", solver_args={"eps": 1e-3}).train(training)
    cost, total = torch.tensor([2.0, 1.0, 3.0], requires_grad=True), torch.tensor(2.0, requires_grad=True)
    (choice,) = layer(cost, total, solver_args={"max_iters": 1}, warm_start=True)
    (choice @ torch.tensor([1.0, 5.0, 2.0])).backward()
    assert_close(choice, torch.tensor([0.0, 2.0, 0.0]))
    assert_close((cost.grad, total.grad), (torch.zeros(3), torch.tensor(5.0)))


@pytest.mark.parametrize("dual", [True, False])
def test_a_failed_instance_raises(dual):
    problem, parameters, x = simplex()
    layer = CvxpyLayer(problem, parameters, problem.constraints[1].dual_variables if dual else [x])
    with pytest.raises(dslc.SolveError) as caught:
        layer(torch.ones(3), torch.tensor([1.0, -1.0]))
    assert caught.value.failures == {(1,): dslc.Status.INFEASIBLE}


def test_a_geometric_program():
    sides, fence = cp.Variable(2, pos=True), cp.Parameter(pos=True)
    problem = cp.Problem(cp.Maximize(sides[0] * sides[1]), [sides[0] + 2 * sides[1] <= fence])
    (best,) = CvxpyLayer(problem, [fence], [sides], gp=True)(torch.tensor([4.0, 8.0]))
    assert_close(best, torch.tensor([[2.0, 1.0], [4.0, 2.0]]))


def test_only_the_upper_triangle_of_a_symmetric_parameter_is_read():
    x, P = cp.Variable(2), cp.Parameter((2, 2), symmetric=True)
    layer = CvxpyLayer(cp.Problem(cp.Minimize(cp.sum_squares(x - P[1]))), [P], [x])
    assert_close(layer(torch.tensor([[1.0, 2.0], [7.0, 3.0]])), (torch.tensor([2.0, 3.0]),))


def test_what_it_cannot_take_is_refused():
    problem, parameters, x = simplex()
    with pytest.raises(dslc.ModelError, match="list or a tuple"):
        CvxpyLayer(problem, parameters, x)
    with pytest.raises(dslc.ModelError, match="not in the problem"):
        CvxpyLayer(problem, parameters, [cp.Variable()])
    whole = cp.Variable(boolean=True)
    with pytest.raises(dslc.ModelError, match="integer"):
        CvxpyLayer(cp.Problem(cp.Minimize(whole)), [], [whole])

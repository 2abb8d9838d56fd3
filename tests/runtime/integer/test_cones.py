"""Integer models with cones, against enumeration."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest

import dslc
from dslc import Status

POINTS = np.array(list(product(range(-3, 4), repeat=3)), dtype=float)
MIX = np.array([[1.0, 0.4, 0.0], [-0.3, 1.0, 0.5], [0.2, 0.0, 0.8]])


def solver(objective, constraints, parameters, variables):
    return dslc.compile(cp.Problem(objective, constraints), parameters, variables, framework="numpy")


def matrix(x, bmat):
    return bmat([[x[0], x[1]], [x[1], x[2]]])


# A convex function of x, for CVXPY and for NumPy.
LIMITED = {
    "second-order": (lambda x: cp.norm(MIX @ x - 0.3), lambda x: np.linalg.norm(MIX @ x - 0.3)),
    "quadratic": (lambda x: cp.sum_squares(MIX @ x), lambda x: np.square(MIX @ x).sum()),
    "exponential": (lambda x: cp.log_sum_exp(MIX @ x), lambda x: np.log(np.exp(MIX @ x).sum())),
    "power": (lambda x: cp.pnorm(x, 2.7, approx=False), lambda x: np.linalg.norm(x, 2.7)),
    "semidefinite": (
        lambda x: cp.lambda_max(matrix(x, cp.bmat)),
        lambda x: np.linalg.eigvalsh(matrix(x, np.array))[-1],
    ),
}


@pytest.mark.parametrize("name", LIMITED)
def test_a_limit_on_a_convex_function(name):
    expression, function = LIMITED[name]
    x, cost, limit = cp.Variable(3, integer=True), cp.Parameter(3), cp.Parameter()
    constraints = [expression(x) <= limit, cp.abs(x) <= 3, cp.sum(x) >= -2]
    rng = np.random.default_rng(0)
    costs, limits = rng.normal(size=(6, 3)), rng.uniform(1, 3.5, 6)
    solution = solver(cp.Minimize(cost @ x), constraints, [cost, limit], x).solve(costs, limits)
    allowed = (np.array(list(map(function, POINTS))) <= limits[:, None]) & (POINTS.sum(1) >= -2)
    best = POINTS[np.where(allowed, costs @ POINTS.T, np.inf).argmin(1)]
    assert (solution.status == Status.OPTIMAL).all()
    np.testing.assert_array_equal(solution.values, best)


# A cone that holds only integers, and the same as a test in whole numbers.
EXACT = {
    "second-order": (lambda x: cp.SOC(x[0] + 2, x[1:] + 1), lambda a, b, c: np.hypot(b + 1, c + 1) <= a + 2),
    "exponential": (
        lambda x: cp.ExpCone(x[0], x[1], x[2]),
        lambda a, b, c: b * np.exp(a / b) <= c if b > 0 else b == 0 and a <= 0 <= c,
    ),
    "power": (
        lambda x: cp.PowCone3D(x[0], x[1], x[2], 1 / 3),
        lambda a, b, c: min(a, b) >= 0 and abs(c) ** 3 <= a * b * b,
    ),
    "semidefinite": (lambda x: matrix(x, cp.bmat) >> 0, lambda a, b, c: min(a, c) >= 0 and b * b <= a * c),
}


@pytest.mark.parametrize("name", EXACT)
def test_points_on_the_boundary_count(name):
    constraint, holds = EXACT[name]
    x, goal = cp.Variable(3, integer=True), cp.Parameter(3)
    layer = solver(cp.Minimize(cp.sum_squares(x - goal)), [constraint(x), cp.abs(x) <= 3], [goal], x)
    goals = np.random.default_rng(1).uniform(-3, 3, (12, 3))
    allowed = POINTS[[bool(holds(*point)) for point in POINTS]]
    best = allowed[np.linalg.norm(allowed - goals[:, None], axis=2).argmin(1)]
    solution = layer.solve(goals)
    assert (solution.status == Status.OPTIMAL).all()
    np.testing.assert_array_equal(solution.values, best)


@pytest.mark.parametrize("big", [10.0, 1e6, 1e9])
@pytest.mark.parametrize("inside", [True, False], ids=["in the cone", "in a row"])
def test_a_big_m_opens_nothing(big, inside):
    x, used, goal = cp.Variable((3, 2)), cp.Variable(3, boolean=True), cp.Parameter((3, 2))
    switch = cp.SOC(big * used, x, axis=1) if inside else cp.abs(x) <= big * used[:, None]
    objective = cp.Minimize(cp.norm(x - goal, "fro") + 0.6 * cp.sum(used))
    goals = np.random.default_rng(2).normal(size=(6, 3, 2))
    solution = solver(objective, [switch], [goal], [x, used]).solve(goals)
    choices = np.array(list(product((0, 1), repeat=3)))
    values = np.sqrt(np.square(goals).sum(2) @ (1 - choices).T) + 0.6 * choices.sum(1)
    assert (solution.status == Status.OPTIMAL).all()
    np.testing.assert_array_equal(solution.values[1], choices[values.argmin(1)])
    np.testing.assert_allclose(solution.objective, values.min(1), atol=1e-6)


def test_a_relaxation_that_is_nearly_whole_is_not_rounded_out_of_the_cone():
    x, radius = cp.Variable(2, integer=True), cp.Parameter()
    layer = solver(cp.Maximize(3 * x[0] + 4 * x[1]), [cp.SOC(radius, x)], [radius], x)
    np.testing.assert_array_equal(layer.solve([5.0, 5 - 1e-11]).objective, [25, 22])


def test_a_cone_between_the_integer_points_is_infeasible():
    x, free, radius = cp.Variable(2, integer=True), cp.Variable(), cp.Parameter()
    constraints = [cp.norm(x - 0.5) <= radius]
    bounded = solver(cp.Minimize(cp.sum(x)), constraints, [radius], x)
    assert bounded.solve([0.6, 0.8]).status.tolist() == [Status.INFEASIBLE, Status.OPTIMAL]
    with_ray = solver(cp.Minimize(free), constraints, [radius], x)
    assert with_ray.solve([0.6, 0.8]).status.tolist() == [Status.INFEASIBLE, Status.UNBOUNDED]


def test_a_ray_of_integers_beside_the_cone_is_unbounded():
    x, count = cp.Variable(2), cp.Variable(integer=True)
    layer = solver(cp.Maximize(count + x[0]), [cp.norm(x) <= 1, count >= x[1]], [], x)
    assert layer.solve().status == Status.UNBOUNDED


def test_a_ray_that_passes_no_integer_point_is_not_called_unbounded():
    x = cp.Variable(2, integer=True)  # the set is the ray x0 = sqrt(2) x1, so 0 is its only integer point
    constraints = [cp.SOC(x[0], cp.hstack([x[1], x[1]])), cp.SOC(2 * x[1], cp.hstack([x[0], x[0]]))]
    layer = solver(cp.Maximize(x[0]), constraints, [], x)
    layer.time_limit = 1.0
    assert layer.solve().status in (Status.NOT_CONVERGED, Status.FEASIBLE)

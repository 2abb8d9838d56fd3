"""Layers with cones, against closed forms: values, duals and gradients."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import dslc
from tests.compiler.reference import covariance

x, wish = cp.Variable(3), cp.Parameter(3)
WISH = np.array([2.0, -1.0, 2.0])


def test_the_dual_of_a_cone_keeps_its_negative_entries(tmp_path):
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - wish)), [cp.SOC(1, x)]))
    layer.save(tmp_path / "ball.safetensors")
    solution = dslc.load(tmp_path / "ball.safetensors").solve(WISH)
    assert_allclose(solution.values, WISH / 3, atol=1e-6)
    assert_allclose(solution.duals[0], [4, *(-4 * WISH / 3)], atol=1e-5)


@pytest.fixture(scope="module")
def ellipsoid():
    P = cp.Parameter((3, 3), symmetric=True)
    return dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - WISH)), [x @ P @ x <= 1])).eval()


@pytest.mark.parametrize(
    "matrix",
    [covariance(3), np.eye(3), np.outer([1.0, 2, 3], [1.0, 2, 3]), np.diag([1.0, 2, 0])],
    ids=["definite", "repeated", "rank 1", "rank 2"],
)
def test_the_gradient_in_the_matrix_of_a_quadratic_constraint(ellipsoid, matrix):
    """The optimum solves x - wish + y P x = 0 and x'Px = 1, and the adjoint of those gives the gradient."""
    P = torch.tensor(matrix, requires_grad=True)
    weights = np.array([1.0, 2.0, -1.0])
    (gradient,) = torch.autograd.grad(ellipsoid(P) @ torch.tensor(weights), P)
    solution = ellipsoid.solve(matrix)
    point, y = solution.values.numpy(), solution.duals[0].item()
    normal = matrix @ point
    assert_allclose([*(point + y * normal), point @ normal], [*WISH, 1], atol=1e-5)
    jacobian = np.block([[np.eye(3) + y * matrix, normal[:, None]], [normal, 0]])
    *u, v = np.linalg.solve(jacobian, [*weights, 0])
    expected = -(y * np.outer(u, point) + v * np.outer(point, point) / 2)
    assert_allclose(gradient, (expected + expected.T) / 2, atol=3e-4)


def test_a_matrix_that_is_not_semidefinite_is_refused_at_the_call(ellipsoid):
    with pytest.raises(dslc.InputError, match="positive semidefinite"):
        ellipsoid(np.diag([1.0, -1, 1]))


@pytest.mark.parametrize("limit", [1e-8, 1e8])
def test_a_limit_on_squares_may_have_any_size(limit):
    layer = dslc.compile(cp.Problem(cp.Maximize(wish @ x), [cp.sum_squares(x) <= limit]))
    assert_allclose(layer.solve(WISH).values, WISH / 3 * limit**0.5, rtol=1e-6)

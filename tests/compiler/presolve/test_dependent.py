"""An equality goes exactly when it follows from the others."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from tests.compiler.reference import agree, compiled, parameter, size


def test_a_dependent_row_goes_only_if_it_is_consistent_for_every_theta():
    X, p = cp.Variable((2, 3)), parameter(3)
    loss, columns = cp.Minimize(cp.sum_squares(X)), cp.sum(X, axis=0) == p
    balanced = cp.sum(X, axis=1) == cp.hstack([1, cp.sum(p) - 1])
    assert size(agree(loss, [columns, balanced], duals=False))[0] == 4
    assert size(compiled(loss, [columns, cp.sum(X, axis=1) == parameter(2)]))[0] == 5


def test_a_nearly_dependent_row_stays():
    x, a = cp.Variable(3), np.array([1.0, 3.0, -2.0])
    assert size(compiled(cp.Minimize(0), [a @ x == 0, (a + np.array([0, 1e-9, 0])) @ x == 0]))[0] == 2


def test_each_component_of_a_large_network_loses_one_row():
    side = 60
    path = sp.eye_array(side, side - 1) - sp.eye_array(side, side - 1, k=-1)
    grid = sp.hstack([sp.kron(path, sp.eye_array(side)), sp.kron(sp.eye_array(side), path)])
    network = sp.block_diag([grid, grid], "csr")
    flow = cp.Variable(network.shape[1], nonneg=True)
    supply = network @ np.random.default_rng(0).integers(0, 3, flow.size)
    assert size(compiled(cp.Minimize(cp.sum(flow)), [network @ flow == supply]))[0] == 2 * side**2 - 2


def independent_rows(A, point):
    """How many rows are left of A x = A point."""
    x = cp.Variable(A.shape[1])
    return size(compiled(cp.Minimize(cp.sum_squares(x)), [sp.csr_array(A) @ x == A @ point]))[0]


@pytest.mark.parametrize("seed", range(30))
def test_a_network_with_gains_keeps_as_many_rows_as_its_rank(seed):
    """Two rings, shuffled. One in which the gains multiply to 1 has a dependent row, and any other none."""
    rng = np.random.default_rng(seed)
    rings = [np.eye(n) + rng.choice([-1, 1, -2]) * np.roll(np.eye(n), 1, 0) for n in rng.integers(3, 12, 2)]
    A = sp.block_diag(rings).toarray()
    A = rng.permutation(A * rng.uniform(0.2, 5, len(A)) * rng.uniform(0.2, 5, (len(A), 1)))
    assert independent_rows(A, rng.normal(size=len(A))) == np.linalg.matrix_rank(A)


@pytest.mark.parametrize("seed", range(10))
def test_a_general_matrix_keeps_as_many_rows_as_its_rank(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(9, 6)) @ (rng.normal(size=(6, 14)) * (rng.random((6, 14)) < 0.6))
    A = np.vstack([A, np.eye(3, 14, 2) - np.eye(3, 14, 3)])
    assert independent_rows(A, rng.normal(size=14)) == np.linalg.matrix_rank(A)


@pytest.mark.parametrize("band", [[1, -1], [1, -2], [1, 0.3, -0.2]])
def test_a_chain_too_long_to_follow_keeps_every_row(band):
    A = sp.diags_array(band, offsets=range(len(band)), shape=(3000, 2999 + len(band)), dtype=float)
    assert independent_rows(A, np.ones(A.shape[1])) == 3000

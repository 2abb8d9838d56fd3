"""A sparse matrix with parameters in it is never formed in full."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from tests.compiler.reference import (
    agree,
    compiled,
    parameter,
)

SCALED_SPARSE = [
    lambda A, B, p, x: (p * A) @ x,
    lambda A, B, p, x: (A + p * B - A / p) @ x,
    lambda A, B, p, x: x @ (A * p - B).T,
    lambda A, B, p, x: -(p * (p * A + B)) @ x,
    lambda A, B, p, x: (A + 2 * B).T @ x,
    lambda A, B, p, x: A @ cp.diag(p + np.arange(x.size)) @ (A + B).T @ x,
    lambda A, B, p, x: cp.vstack([x, 2 * x]) @ (B @ cp.diag(p + np.arange(x.size)) + A),
    lambda A, B, p, x: (p * cp.vstack([A, B[:-1]])) @ x,
    lambda A, B, p, x: cp.bmat([[p * A[:, :1], A[:, 1:]], [B[:-1, :2] / p, B[:-1, 2:]]]) @ x,
    lambda A, B, p, x: x @ cp.hstack([p * A, cp.vstack([A[:1], p * (A + B)[1:]])]),
    lambda A, B, p, x: cp.multiply(A + B, p + np.arange(x.size)) @ x,
    lambda A, B, p, x: x @ cp.multiply(A + B, p + np.arange(x.size)[None]),
    lambda A, B, p, x: cp.vstack([x, 2 * x]) @ ((A + B) / (p + np.arange(x.size)[:, None])),
    lambda A, B, p, x: cp.multiply(p + np.arange(x.size)[:, None], A + B) @ x,
]


def scaled_sparse(product, n):
    A, B = (cp.Constant(sp.eye_array(n, k=k, format="csc") * (k + 2.0)) for k in (0, 1))
    x = cp.Variable(n)
    return cp.Minimize(cp.sum_squares(x)), [product(A, B, cp.Parameter(value=3.0), x) >= 1]


@pytest.mark.parametrize("product", SCALED_SPARSE)
def test_sums_and_products_of_sparse_matrices_stay_sparse(product):
    agree(*scaled_sparse(product, 4))
    tracemalloc.start()
    compiled(*scaled_sparse(product, 3000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_diagonal_form_is_a_sum_of_squares():
    x, w = cp.Variable(3), parameter(3, low=1, high=2)
    like = cp.Minimize(w.value @ cp.square(x - 1))
    program = agree(cp.Minimize(cp.quad_form(x - 1, cp.diag(w))), [cp.sum(x) == 1], like=like)
    assert [condition.requirement for condition in program.conditions] == ["nonneg"]

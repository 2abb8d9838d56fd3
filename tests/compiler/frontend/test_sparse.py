"""An atom of a sparse constant has the value that it has of a dense one, and takes little memory."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from dslc.compiler.frontend.reader import Reader
from dslc.compiler.nodes import dense

# Of a square matrix and a vector.
ATOMS = {
    "stacks": lambda A, v: cp.bmat([[A, -A.T], [cp.vstack([v, A[1:]]), A]]),
    "concatenate": lambda A, v: cp.concatenate([cp.concatenate([A, A], 1), cp.hstack([A.T, A])]),
    "slices": lambda A, v: A[1:, ::-2],
    "a row": lambda A, v: A[-1] + A[:, 2] + A[0, 0],
    "chosen rows": lambda A, v: A[[3, 0, 0]][:, np.arange(len(v)) % 2 == 0],
    "chosen entries": lambda A, v: A[[0, 1], [1, 1]],
    "reshape": lambda A, v: cp.reshape(A, (len(v) // 2, -1), "F") + cp.reshape(A, (len(v) // 2, -1), "C"),
    "transposes": lambda A, v: cp.transpose(A, (1, 0)) + 2 * cp.transpose(A, (0, 1)) + A.H,
    "arithmetic": lambda A, v: (3 * A - A.T / 2) @ A + cp.multiply(A, A),
    "scaled": lambda A, v: cp.multiply(A, v) + cp.multiply(v[:, None], A) + A / v[None],
    "elementwise": lambda A, v: cp.sqrt(cp.abs(A)) + cp.pos(A) + cp.maximum(A, A.T) + cp.huber(A) + A**2,
    "wrapped": lambda A, v: cp.symmetric_wrap(cp.real(A + A.T)),
    "diagonals": lambda A, v: cp.diag(v) - cp.diag(cp.diag(A, 1), -1) * cp.trace(A),
    "kron": lambda A, v: cp.kron(A, np.array([[1.0, 2]])) + cp.kron(np.array([[3.0, 4]]), A),
    "sums": lambda A, v: cp.sum(A, 0) + 2 * cp.sum(A, -1) + cp.sum(A) + cp.mean(A, axis=(0,)),
    "extremes": lambda A, v: (
        cp.max(A, 0) + cp.min(A, 1) + cp.max(-cp.abs(A)) + cp.max(A, 1, keepdims=True)[:, 0]
    ),
    "norms": lambda A, v: cp.norm1(A, 0) + cp.norm(A, 2, 1) + cp.norm(A, "inf") + cp.sum_squares(A),
    "quad_form": lambda A, v: cp.quad_form(v, A + A.T),
}


def of(atom, matrix):
    return atom(cp.Constant(matrix), np.linspace(1, 2, matrix.shape[0]))


def read(expression):
    reader = Reader([], [])
    return reader.graph.value(reader.read(expression))


def banded(n):
    bands = np.random.default_rng(0).normal(size=(3, n))
    return sp.dia_array((bands, [-2, 0, 1]), (n, n))


@pytest.mark.parametrize("name", ATOMS)
def test_it_agrees_with_the_dense_value_in_little_memory(name):
    atom = ATOMS[name]
    np.testing.assert_allclose(dense(read(of(atom, banded(6)))), of(atom, banded(6).toarray()).value)
    large = of(atom, banded(3000))
    tracemalloc.start()
    read(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("atom", [lambda A, v: cp.exp(A), lambda A, v: A + 1, lambda A, v: cp.maximum(A, v)])
def test_an_atom_that_fills_the_zeros_does(atom):
    np.testing.assert_allclose(read(of(atom, banded(6))), of(atom, banded(6).toarray()).value)

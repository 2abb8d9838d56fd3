"""The factorisation and the Newton system, against dense algebra."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from dslc.program import Bounds, Form, Matrix, Terms
from dslc.runtime.linalg import kkt
from dslc.runtime.linalg.ldl import BUNDLE
from dslc.runtime.linalg.system import make_structure, make_system
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.lanes import WIDTH, where
from dslc.runtime.simd.memory import Block, extended_vector, vector

# Columns, rows, the density of A, and how many columns Q couples.
SHAPES = {
    "normal equations": (60, 25, 0.1, 0),
    "dense rows": (40, 21, 1.0, 0),
    "dense Q": (23, 5, 0.5, 23),
    "some coupled": (50, 20, 0.15, 9),
    "tall": (6, 150, 0.8, 0),
    "dense in strips": (50, 37, 1.0, 50),
    "no rows": (9, 0, 1.0, 9),
}


@dataclass(frozen=True)
class Answer(Block):
    x: np.ndarray
    y: np.ndarray
    dependent: np.ndarray


def factor_and_solve(structure, system, answer, refined):
    kkt.factor(structure, system, True)
    kkt.solve(structure, system, (system.with_q[0] > 0.0) & refined, answer.x, answer.y)
    for i in range(len(answer.y)):
        answer.dependent[i] = where(kkt.is_dependent(system, i), 1.0, 0.0)


def pattern(matrix):
    columns, rows = np.nonzero(matrix.T)
    return Matrix(rows, columns, sparse.csr_array((len(rows), 1)))


def draw(shape, seed):
    n, m, density, coupled = SHAPES[shape]
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n)) * (rng.random((m, n)) < density)
    A = np.hstack([A, -np.eye(m)])  # slacks give it full rank
    root = np.zeros((n + m, n + m))
    root[:coupled, :coupled] = rng.normal(size=(coupled, coupled))
    return A, root @ root.T, rng


def solve(A, Q, diagonals, right, refined=False, extended=False):
    """`diagonals` has a column for each lane. Returns the solutions, the dependent rows and the blocks."""
    (m, n), width, none = A.shape, diagonals.shape[1], np.zeros(0, int)
    nothing, a, q = sparse.csr_array((0, 1)), pattern(A), pattern(np.triu(Q))
    terms, bounds = Terms(none, none, none, nothing, nothing), Bounds(none, none, nothing)
    c, b = sparse.csr_array((n, 1)), sparse.csr_array((m, 1))
    structure, order = make_structure(Form(nothing, c, q, terms, a, b, bounds, np.zeros(n, bool), 0))

    def new(length, values=0.0):
        made = extended_vector(length) if extended else vector(length, width)
        made.reshape(length, width)[:] = np.reshape(values, (-1, 1))
        return made

    sizes = kkt.Sizes(new(n, 1), new(m, 1), new(1, 1), new(1, 1), new(2), new(n), new(m))
    entries = new(len(order), A[a.rows, a.columns][order]), new(len(q.rows), Q[q.rows, q.columns])
    system, answer = make_system(structure, *entries, sizes, new), Answer(new(n), new(m), new(m))
    system.column_regularisation[:] = system.row_regularisation[:] = 1.0
    system.diagonal.reshape(n, width)[:] = diagonals + np.diag(Q)[:, None]
    system.right.everything.reshape(n + m, width)[:] = right[:, None]
    call(factor_and_solve, structure, system, answer, refined)
    return (
        np.concatenate([answer.x, answer.y]).real.reshape(n + m, width),
        answer.dependent,
        structure,
        system,
    )


def dense(A, Q, diagonal):
    return np.block([[Q + np.diag(diagonal), -A.T], [A, np.zeros((len(A), len(A)))]])


@pytest.mark.parametrize("shape", SHAPES)
def test_every_lane_solves_its_own_system(shape):
    A, Q, rng = draw(shape, 0)
    diagonals, right = 10.0 ** rng.uniform(-2, 2, (len(Q), WIDTH)), rng.normal(size=sum(A.shape))
    solutions = solve(A, Q, diagonals, right)[0]
    for lane, diagonal in enumerate(diagonals.T):
        expected = np.linalg.solve(dense(A, Q, diagonal), right)
        np.testing.assert_allclose(solutions[:, lane], expected, atol=1e-9 * abs(expected).max())
    np.testing.assert_array_equal(solve(A, Q, diagonals[:, 3:4], right)[0][:, 0], solutions[:, 3])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_factor_multiplies_out_to_the_reduced_matrix(shape):
    A, Q, rng = draw(shape, 1)
    diagonal = rng.uniform(0.5, 2, len(Q))
    *_, structure, system = solve(A, Q, diagonal[:, None], np.zeros(sum(A.shape)))
    order, lower, kept = structure.pattern.order, structure.pattern.lower, structure.unknowns >= 0
    L = sparse.csc_array((system.factor.lower, lower.unknowns, lower.starts), (len(order),) * 2).toarray()
    L[order, np.arange(len(order))] = 1.0
    H = Q + np.diag(diagonal)
    normal = A[:, ~kept] / np.diag(H)[~kept] @ A[:, ~kept].T
    reduced = np.block([[normal, A[:, kept]], [A[:, kept].T, -H[kept][:, kept]]])
    np.testing.assert_allclose(L * -system.factor.pivots @ L.T, reduced, atol=1e-11 * abs(reduced).max())
    assert not np.triu(L[order], 1).any()
    assert (BUNDLE in np.diff(structure.pattern.panels)) or shape == "tall"  # so blocks were tested too
    assert kept.any() == (shape not in ("normal equations", "dense rows"))


def test_refinement_takes_out_the_regularisation():
    A, Q, rng = draw("normal equations", 2)
    diagonal, right = rng.uniform(0.5, 2, (len(Q), 1)), rng.normal(size=sum(A.shape))
    diagonal[np.argsort(-abs(A).sum(0))[:4]] = 0.0  # free columns, which must be regularised
    expected = np.linalg.solve(dense(A, Q, diagonal[:, 0]), right)
    plain, refined = (
        abs(solve(A, Q, diagonal, right, flag)[0][:, 0] - expected).max() for flag in (False, True)
    )
    assert refined < 1e-11 < 1e-9 < plain


def test_extended_precision_solves_what_float64_cannot():
    A = np.array([[1.0, 1.0], [1.0, 1.0 + 2.0**-30]])
    arguments = A, np.zeros((2, 2)), np.ones((2, 1)), np.array([0, 0, *A @ [3.0, -2.0]])
    assert abs(solve(*arguments, refined=True)[0][:2, 0] - [3, -2]).max() > 0.1
    np.testing.assert_allclose(solve(*arguments, refined=True, extended=True)[0][:2, 0], [3, -2], rtol=1e-12)


@pytest.mark.parametrize("repeated", [0, 1, 4])
def test_the_dependent_rows_give_the_rank(repeated):
    A, Q, _ = draw("normal equations", 3)
    A = np.vstack([A, A[:repeated] - 2 * A[5 : 5 + repeated]])
    dependent = solve(A, Q, np.ones((len(Q), 1)), np.zeros(sum(A.shape)))[1]
    assert len(A) - dependent.sum() == np.linalg.matrix_rank(A)

"""Find equality rows that follow from the others.

A small pivot in the LDL' factorisation of AA' suggests that a row is a combination of earlier ones. The
row goes only once that combination has been computed and checked. Keeping a row is always correct.
"""

from __future__ import annotations

import numpy as np
import qdldl  # type: ignore[import-not-found]
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dslc.compiler.presolve import Rows
from dslc.compiler.stage import Stage, Step, restrict
from dslc.program import Flags, Floats

# Added to AA', whose diagonal is 1. A dependent row's pivot is this times the combination's squared norm.
REGULARISATION = 1e-13
SMALL_PIVOT = 1e-6
# A combination must cancel in every column of [A, b] to this share of its terms.
CANCELLATION = 1e-12
REFINEMENTS = 3
# Limits that keep the pass to a second or two: products in AA', in its factor, and in all the checks.
GRAM_WORK, FACTOR_WORK, CHECK_WORK = 2e7, 4e9, 3e7
PEELING_ROUNDS = 20


def drop_dependent_rows(stage: Stage) -> Step | None:
    """An equality goes if it is a combination of others, for every value of the parameters."""
    rows = Rows.of(stage.form)
    chosen = np.flatnonzero((rows.slack < 0) & rows.constant & (rows.counts > 0))
    chosen = chosen[_entangled(rows.matrix[chosen])]
    if len(chosen) < 2:
        return None
    # Columns get a largest entry of 1, and then rows a length of 1.
    A, b = rows.matrix[chosen], stage.form.b[chosen]
    largest = np.zeros(A.shape[1])
    np.maximum.at(largest, A.indices, abs(A.data))
    A.data /= largest[A.indices]
    lengths = np.sqrt(np.add.reduceat(A.data**2, A.indptr[:-1]))
    for matrix in (A, b):
        matrix.data /= lengths.repeat(np.diff(matrix.indptr))
    try:
        dependent = _dependent(A, b)
    except RuntimeError:  # a pivot was exactly zero
        return None
    return restrict(stage.form, rows=chosen[dependent]) if dependent.any() else None


def _entangled(A: sp.csr_array) -> Flags:
    """Leave out, again and again, the rows that have a column to themselves."""
    pattern, left = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape), np.ones(A.shape[0], bool)
    for _ in range(PEELING_ROUNDS):
        independent = left & (pattern @ (pattern.T @ left == 1) > 0)
        if not independent.any():
            break
        left &= ~independent
    return left


def _dependent(A: sp.csr_array, b: sp.csr_array) -> Flags:
    dependent = np.zeros(A.shape[0], bool)
    if (np.bincount(A.indices).astype(float) ** 2).sum() > GRAM_WORK:
        return dependent
    gram = A @ A.T
    gram.setdiag(1 + REGULARISATION)
    if _envelope_work(gram) > FACTOR_WORK:
        return dependent
    factor, pivots, order = qdldl.Solver(sp.csc_matrix(gram)).factors()
    suspects = np.sort(order[pivots < SMALL_PIVOT])
    if not len(suspects):
        return dependent
    basis = np.delete(np.arange(A.shape[0]), suspects)
    solver = qdldl.Solver(sp.csc_matrix(gram[basis][:, basis]))
    whole = sp.hstack([A, b[:, np.unique(b.indices)]], "csr").T
    spanning, transposed, sizes = A[basis], A.T, abs(whole)
    for row in suspects[: max(1, int(CHECK_WORK / (factor.nnz + whole.nnz + A.shape[1] + 2000)))]:
        weights: Floats = np.zeros(A.shape[0])
        weights[row] = 1
        for _ in range(REFINEMENTS):
            weights[basis] -= solver.solve(spanning @ (transposed @ weights))
        weights[abs(weights) < CANCELLATION] = 0
        dependent[row] = (abs(whole @ weights) <= CANCELLATION * (sizes @ abs(weights))).all()
    return dependent


def _envelope_work(gram: sp.csr_array) -> float:
    """The work of a banded factorisation, which is cheap to know and seldom less than the real work."""
    position = np.argsort(reverse_cuthill_mckee(sp.csr_matrix(gram), symmetric_mode=True))
    earliest = np.minimum.reduceat(position[gram.indices], gram.indptr[:-1])
    heights = np.bincount(earliest, minlength=len(position)).cumsum() - np.arange(len(position))
    return float((heights.astype(float) ** 2).sum())

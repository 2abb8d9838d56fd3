"""A random vector that some matrices map to 0, which shows where their null space lies."""

import numpy as np
from scipy import sparse

from dslc.program import Floats, Form, constant_part, varies
from dslc.runtime.simd.interrupts import FEW_ENTRIES, interruptibly

SEED = 0x5EED_D51C  # not one that the model's own numbers may have been drawn with
FLAT = 1e-11  # a curvature below this share of its columns' own is none
FILTERINGS = 6
NOISE = 1e-8  # what filtering leaves of a direction that is not in the null space


def null_vector(rows: sparse.csr_array, upper: sparse.csr_array | None = None) -> Floats:
    """For `rows`, and for the semidefinite Q with this `upper` triangle. It is 0 if there is no other.

    With M = Q + rows'rows, taking (M + FLAT)^-1 M r off r keeps the part that is flat, and damps the rest.
    """
    import qdldl  # type: ignore[import-not-found]

    m, n = rows.shape
    if not n:
        return np.zeros(0)
    upper = sparse.csr_array((n, n)) if upper is None else upper
    sizes = np.where(upper.diagonal(), abs(upper.diagonal()), rows.power(2).sum(0))
    units = sparse.diags_array(np.where(sizes > 0, sizes, 1.0) ** -0.5)
    hessian, rows = units @ (upper + sparse.triu(upper, 1).T) @ units, rows @ units
    rows = sparse.diags_array(np.maximum(rows.power(2).sum(1), np.finfo(float).tiny) ** -0.5) @ rows
    diagonal = sparse.diags_array(np.repeat([FLAT, -1.0], [n, m]))
    system = sparse.csc_matrix(sparse.block_array([[hessian, rows.T], [rows, None]]) + diagonal)
    factor = interruptibly(lambda: qdldl.Solver(system)) if system.nnz > FEW_ENTRIES else qdldl.Solver(system)
    part = np.random.default_rng(SEED).normal(size=n)
    for _ in range(FILTERINGS):
        part -= factor.solve(np.append(hessian @ part, rows @ part))[:n]
    return units @ np.where(abs(part) > NOISE, part, 0.0)


def has_dependent_rows(form: Form) -> bool:
    """Whether a constant A leaves some b out of reach, as when supplies and demands must balance."""
    if varies(form.A.values):
        return False
    return bool(null_vector(equalities(form, constant_part(form.A.values)).T.tocsr()).any())


def equalities(form: Form, values: Floats) -> sparse.csr_array:
    """The rows of A that have no slack, given its entries."""
    A, shape = form.A, (form.b.shape[0], form.c.shape[0])
    chosen = np.setdiff1d(np.arange(shape[0]), A.rows[A.columns >= shape[1] - form.slacks])
    return sparse.csr_array((values, (A.rows, A.columns)), shape)[chosen]

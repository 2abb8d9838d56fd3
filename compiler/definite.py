"""Decide whether a constant matrix is semidefinite, by factoring it."""

import numpy as np
import qdldl  # type: ignore[import-not-found]
import scipy.sparse as sp

from dslc.program import Floats

# A singular covariance that was computed in float32 is indefinite by about this share of its diagonal.
DIAGONAL_SLACK = 1e-6
# And a zero on the diagonal may be off by this share of the largest entry.
ROUNDING = 1e-12
FEW_ROWS = 1000  # up to this size a factorisation is quick, however much it fills in


def factored(matrix: sp.csr_array) -> qdldl.Solver:
    """The LDL' factors of a symmetric matrix. Ctrl-C need not wait for those of a large one."""
    if matrix.shape[0] <= FEW_ROWS:
        return qdldl.Solver(sp.csc_matrix(matrix))
    from dslc.runtime.simd.interrupts import interruptibly

    return interruptibly(lambda: qdldl.Solver(sp.csc_matrix(matrix)))


def definiteness(matrix: Floats | sp.csr_array) -> int:
    """1 if the symmetric part is positive semidefinite up to rounding, -1 if negative, and otherwise 0."""
    largest = abs(matrix).max() if matrix.size else 0.0
    if largest == 0:
        return 1
    sign = 1 if matrix.diagonal().sum() >= 0 else -1
    symmetric = (matrix + matrix.T) * (sign / (2 * largest))
    shifted = symmetric + sp.diags_array(DIAGONAL_SLACK * abs(symmetric.diagonal()) + ROUNDING)
    if (2 * shifted.diagonal() > abs(shifted).sum(1)).all():  # by Gershgorin's theorem
        return sign
    if sp.issparse(shifted) and shifted.shape[0] > FEW_ROWS:
        from dslc.runtime.linalg.elimination import refuse_if_huge

        refuse_if_huge(sp.csr_array(shifted))
    try:
        if sp.issparse(shifted):
            return sign if (factored(shifted).factors()[1] > 0).all() else 0
        np.linalg.cholesky(shifted)
    except (np.linalg.LinAlgError, RuntimeError, ValueError):
        return 0
    return sign

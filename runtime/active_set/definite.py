"""Screening a batch of matrices for symmetry and definiteness, with the stack's factorisation.

NumPy would take several passes, and its BLAS would leave threads spinning on the cores that the solver needs.
"""

from functools import lru_cache, partial

import numpy as np

from dslc.program import Floats
from dslc.runtime.active_set.layout import Plan, Work, padded
from dslc.runtime.active_set.planning import make_work
from dslc.runtime.active_set.stack import factor, place
from dslc.runtime.simd.batching import Runner
from dslc.runtime.simd.memory import Table, index, rows
from dslc.runtime.simd.vectors import Map


def screen(matrices: Floats, sign: float, share: float) -> tuple[bool, bool]:
    """Whether all are symmetric, and whether `sign` times their symmetric parts are all semidefinite.

    Each may miss by this share of its largest entry. They must be finite.
    """
    n = matrices.shape[-1]
    if not matrices.size:
        return True, True
    flat = np.ascontiguousarray(matrices, float).reshape(-1, n * n)
    verdicts = np.empty((len(flat), 2))
    _runner(n).run(_screen, len(flat), n * n * (2 + n // 16), sign, share, flat, verdicts)
    return bool(verdicts[:, 0].all()), bool(verdicts[:, 1].all())


@lru_cache(maxsize=8)
def _runner(n: int) -> Runner:
    none = index([])
    nothing = Map(none, none, np.zeros(0), np.zeros(0))
    plan = Plan(n, 0, 0, 0, padded(n), 0, True, nothing, none, none, nothing)
    return Runner(plan, partial(make_work, plan), None)


def _screen(
    p: Plan, w: Work, first: int, last: int, sign: float, share: float, matrices: Table, verdicts: Table
) -> None:
    n = p.columns
    for row in range(first, last):
        matrix, verdict = rows(matrices, row, w.x), rows(verdicts, row, w.x)
        largest = skew = 0.0
        for i in range(n):
            at = place(p, i, 0)
            for j in range(i + 1):
                below, above = matrix[i * n + j], matrix[j * n + i]
                w.stack[at + place(p, 0, j)] = 0.5 * sign * (below + above)
                largest, skew = max(largest, max(abs(below), abs(above))), max(skew, abs(below - above))
        for i in range(n):
            w.stack[place(p, i, i)] += share * largest + 1e-300
        verdict[0], verdict[1] = skew <= share * largest, sign != 0.0 and factor(p, w, 0.0)

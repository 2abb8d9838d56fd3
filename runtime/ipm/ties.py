"""Telling a QP's tie from an optimum that needs more digits. Both look soft (entries.py).

A tie is a direction along the rows that moves no curved column. The model is an LP that way, and is judged
as one. An ill-conditioned direction does move a curved column, if only a little.
"""

from dslc.runtime.ipm.entries import probe_softness
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import scale
from dslc.runtime.ipm.objective import SQUARE, add_hessian_product, evaluate
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import add_where, fill

STEPS = 6  # of Newton's method towards the nearest direction without curvature
STILL = 1e-14  # what is left of rounding, as a share of the direction's length


@kernel
def is_tied(p: Plan, w: Work, wanted: Mask) -> Mask:
    """Whether the current point, an optimum, owes its softness to ties alone."""
    for k in range(len(p.curves)):
        if p.curves[k] != SQUARE:
            return nowhere(wanted)
    evaluate(p, w, WITH_COST)
    scale(p, w)
    kkt.factor(p.kkt, w.system, WITH_COST)
    direction, step, right = w.directions.trial.x, w.directions.step, w.system.right
    probe_softness(p, w, direction)
    first = _length(w, direction)
    for _ in range(STEPS):
        _aim_along_rows(p, w, direction)
        kkt.solve_regularised(p.kkt, w.system, right, step.x, step.y)
        add_where(wanted, real(direction, 1.0), step.x, direction)
    _aim_along_rows(p, w, direction)
    moved = real(direction, 0.0)
    for j in range(len(direction)):
        moved = larger(moved, where(w.local.curvature[j] > 0.0, abs(direction[j]) / w.units.columns[j], 0.0))
    for i in range(len(right.y)):
        moved = larger(moved, abs(right.y[i]) / w.units.rows[i])
    length = _length(w, direction)
    return wanted & (length > 0.5 * first) & (moved < STILL * length)


@kernel
def _aim_along_rows(p: Plan, w: Work, direction: Vector) -> None:
    """The right-hand side whose solution takes a direction's curvature and its change of the rows away."""
    right = w.system.right
    fill(right.everything, 0.0)
    add_hessian_product(p, w, direction, real(direction, -1.0), right.x)
    for j in range(len(direction)):
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            right.y[p.rows[e]] -= w.data.A[e] * direction[j]


@kernel
def _length(w: Work, direction: Vector) -> Real:
    longest = real(direction, 0.0)
    for j in range(len(direction)):
        longest = larger(longest, abs(direction[j]) / w.units.columns[j])
    return longest

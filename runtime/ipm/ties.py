"""Telling a QP's tie from an optimum that needs more digits, with a factor at the optimum itself.

A tie is a direction along the rows that moves no curved column. The model is an LP that way, and is judged
as one. An ill-conditioned direction looks as soft (entries.py), but does move one, if only a little.
And a tie that only a faint square breaks is none, though regularisation drowns that square in float64.
"""

from dslc.runtime.ipm.entries import RESOLVED, probe_softness
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import scale
from dslc.runtime.ipm.objective import SQUARE, add_hessian_product, evaluate
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, some, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import add_where, copy_where, fill

FAINT = 1e-9  # a curvature below this share of the usual stiffness is near the factor's floors
STEPS = 6  # of Newton's method towards the nearest direction without curvature
STILL = 1e-14  # what is left of rounding, as a share of the direction's length


@kernel
def review_ties(p: Plan, w: Work, optimal: Mask) -> None:
    """Correct `unresolved` where `w.best` is optimal. Other curves are judged in entries.py."""
    for k in range(len(p.curves)):
        if p.curves[k] != SQUARE:
            return
    unresolved = w.scalars.unresolved
    soft, faint = optimal & (unresolved[0] > 0.0), nowhere(optimal)
    for j in range(len(w.point.x)):
        faint |= optimal & _is_faint(w, j)
    if not some(soft | faint):
        return
    copy_where(optimal, w.best.everything, w.point.everything)
    evaluate(p, w, WITH_COST)
    scale(p, w)
    kkt.factor(p.kkt, w.system, WITH_COST)
    unresolved[0] = where(_is_tied(p, w, soft), 0.0, unresolved[0])
    unresolved[0] = where(faint & (_faint_softness(p, w) > RESOLVED), 1.0, unresolved[0])


@inline
def _is_faint(w: Work, j: int) -> Mask:
    bend = w.local.curvature[j] * w.scalars.primal_scale[0] * w.units.columns[j] * w.units.columns[j]
    return (bend > 0.0) & (bend < FAINT * w.scalars.dual_scale[0])


@kernel
def _faint_softness(p: Plan, w: Work) -> Real:
    """It is small if rows or bounds hold those columns, as at a vertex."""
    right, step = w.system.right, w.directions.step
    fill(right.y, 0.0)
    for j in range(len(right.x)):
        uneven = 0.5 + j * j % 97 / 97 + j % 7 / 7
        right.x[j] = where(_is_faint(w, j), uneven * w.scalars.dual_scale[0] / w.units.columns[j], 0.0)
    kkt.solve_regularised(p.kkt, w.system, right, step.x, step.y)
    return _length(w, step.x) / w.scalars.primal_scale[0]


@kernel
def _is_tied(p: Plan, w: Work, wanted: Mask) -> Mask:
    """Whether ties alone make it soft."""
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

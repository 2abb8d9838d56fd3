"""Judging and finishing each entry of an optimum by its own size. A small gap speaks only for their sum."""

import math

from dslc.program import NO_LIMIT
from dslc.runtime.cones.orthant import box
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.objective import (
    NEG_ENTROPY,
    NEG_LOG,
    POWER,
    SQUARE,
    curve,
    evaluate,
    has_cones,
    is_curved,
    is_polyhedral,
)
from dslc.runtime.ipm.termination import ACCEPTABLE, CANCELLING
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, fill

LENIENCE = 0.02  # an undecided pair counts this much towards the error that a stalled solve may keep
CANCELLED = 2e-15  # a reduced cost that is this share of its terms could be their rounding
FIXED = 1e-12  # a range below this share of its column's size is a point
UNMEASURED = 1e-100  # in `soft_columns`, it marks a column whose softness does not matter
FIRM = 1e2  # a softness beyond this tightens the tolerances in proportion
RESOLVED = 1e7  # beyond this the factor's regularisation could hide a greater softness
CONIC_RESOLVED = 1e5  # the same with curved cones, where it is stronger
NOISY = 1e13  # and beyond this, it could come from the rounding of Q's entries
PRESSED = (
    1e3  # a tiny slack that is this many times its multiplier is the answer, and not the barrier's doing
)
SHARPENING = 1e-4  # multiplies a slack that has vanished
UNSEEN = 1e-6  # to move an entry by this share breaks no row by more than float32's own rounding
TINY = 1e-4  # the argument of a steep curve that is this small, beside its scale, is computed afresh


@inline
def _usual(p: Plan, w: Work, j: int) -> Real:
    """The size beside which an entry near 0 is judged: 1, or less if the problem or its range is smaller."""
    usual = smaller(w.scalars.primal_scale[0] * w.units.columns[j], 1.0)
    if is_curved(p):
        lower, upper = box(p.cones, w.amended.limits, j)
        usual = where(upper - lower > FIXED * (usual + abs(lower)), smaller(usual, upper - lower), usual)
    return usual


@inline
def _is_soft(w: Work, j: int) -> bool:
    """Then the softness tells how far a residual moves the column, and otherwise its own curvature does."""
    return len(w.soft_columns) > 0 and w.soft_columns[j] != 0.0


@kernel
def indecision(p: Plan, w: Work) -> Real:
    """The largest, over the bounds, of the smaller of s and z, each beside what it would disturb.

    Where both are small, x is off by about the smaller. A dual residual that no bound takes up counts as a z.
    """
    point, worst = w.point, real(w.state, 0.0)
    for j in range(len(point.x)):
        x, terms, held = abs(point.x[j]), abs(w.data.c[j]) + abs(w.local.gradient[j]), 0.0 * worst
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            terms += abs(w.data.A[e] * point.y[p.rows[e]])
        rounding, size = CANCELLED * terms, _usual(p, w, j) + CANCELLING * x
        dual_scale = slope = smaller(w.scalars.dual_scale[0] / w.units.columns[j], 1.0)
        if is_curved(p):
            bend = w.local.curvature[j] * size
            dual_scale = where(bend > 0.0, bend, dual_scale)
            slope = (slope if _is_soft(w, j) else dual_scale) + w.local.curvature[j] * x
        per_size, per_dual_scale = 1.0 / size, 1.0 / dual_scale
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            worst = larger(
                worst, smaller(point.s[k] * per_size, (point.z[k] - 0.1 * rounding) * per_dual_scale)
            )
            held = larger(held, point.z[k])
        unbalanced = abs(w.local.dual[j]) - 0.1 * held - rounding
        worst = larger(worst, 0.1 * unbalanced / slope)
    return worst


@kernel
def measure_softness(p: Plan, w: Work, wanted: Mask) -> Real:
    """How far x moves, in sizes, when the gradient changes by its typical size. The last step's factor tells.

    For least squares it is the square of the condition number. Residuals leave x that much less certain.
    """
    softness = real(w.state, 0.0)
    if not len(w.soft_columns):
        return softness
    moved, size, dual_scale = w.scratch, w.scalars.primal_scale[0], w.scalars.dual_scale[0]
    probe_softness(p, w, moved.x)
    for again in range(2):  # the first solve finds the softest direction, if there is a soft one
        if again:
            kkt.solve_regularised(p.kkt, w.system, w.system.right, moved.x, moved.y)
        furthest = 0.0 * size
        for j in range(len(w.soft_columns)):
            measured = abs(w.soft_columns[j]) > UNMEASURED
            moved.x[j] = moved.x[j] / (size * w.units.columns[j]) if measured else 0.0 * size
            furthest = larger(furthest, abs(moved.x[j]))
        softness = where(wanted, larger(softness, furthest), softness)
        wanted &= furthest > FIRM
        if not some(wanted):
            break
        for j in range(len(w.soft_columns)):
            w.system.right.x[j] = moved.x[j] / furthest * dual_scale / w.units.columns[j]
    return softness


@kernel
def probe_softness(p: Plan, w: Work, moved: Vector) -> None:
    """How x moves when the gradient of each soft column changes at random, by about its typical size."""
    for j in range(len(w.soft_columns)):
        w.system.right.x[j] = w.soft_columns[j] * w.scalars.dual_scale[0] / w.units.columns[j]
    fill(w.system.right.y, 0.0)
    kkt.solve_regularised(p.kkt, w.system, w.system.right, moved, w.scratch.y)


@kernel
def is_resolved(p: Plan, w: Work, softness: Real) -> Mask:
    """If not, the optimum is tied, needs more digits to find, or owes its place to the data's rounding."""
    limit = (CONIC_RESOLVED if has_cones(p) else RESOLVED) / (
        kkt.fineness(w.system) * larger(w.system.column_regularisation[0], 1.0)
    )
    resolved = softness < (smaller(limit, NOISY) if len(p.q_rows) > len(p.q_diagonal) else limit)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        if p.curves[k] != SQUARE and not _is_soft(w, j):  # the far tail of a curve is soft by itself
            stiffness = w.local.curvature[j]
            for bound in range(p.cones.starts[j], p.cones.starts[j + 1]):
                stiffness += w.point.z[bound] / w.point.s[bound]
            stiffness *= w.scalars.primal_scale[0] * w.units.columns[j] * w.units.columns[j]
            resolved &= (w.data.weights[k] == 0.0) | (w.scalars.dual_scale[0] < FIRM * limit * stiffness)
    if w.system.extended:  # rounding can tilt a ray onto a distant bound, which these digits would find
        furthest = larger(0.01 * NOISY, 1e3 * softness) * w.scalars.primal_scale[0]
        for j in range(len(w.point.x)):
            resolved &= abs(w.point.x[j]) < furthest * w.units.columns[j]
    return resolved


@kernel
def finish_entries(p: Plan, w: Work) -> None:
    """Put each entry of `w.best` whose slack has vanished on its bound, unless that would disturb a row."""
    best, allowed = w.best, w.scratch.y
    for i in range(len(allowed)):
        allowed[i] = ACCEPTABLE * (
            abs(w.data.b[i]) + smaller(w.scalars.primal_scale[0] * w.units.rows[i], 1.0)
        )
    for j in range(len(best.x)):
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            allowed[p.rows[e]] += ACCEPTABLE * CANCELLING * abs(w.data.A[e] * best.x[j])
    if len(p.term_columns):
        copy(best.x, w.point.x)
    for j in range(len(best.x)):
        near = ACCEPTABLE * (_usual(p, w, j) + CANCELLING * abs(best.x[j]))
        balanced = (
            w.scalars.primal_scale[0] / w.scalars.dual_scale[0] * w.units.columns[j] * w.units.columns[j]
        )
        balanced *= PRESSED if w.system.extended else 1.0  # a soft problem has small multipliers
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            s = best.s[k]
            vanished = (s < near) & (s < PRESSED * balanced * best.z[k])
            if not is_polyhedral(p):  # so that the derivative sees the bound as rigid
                best.s[k] = where(vanished, SHARPENING * s, s)
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                vanished &= abs(w.data.A[e]) * s < allowed[p.rows[e]]
            best.x[j] = where(vanished, p.cones.signs[k] * w.amended.limits[k] + 0.0, best.x[j])
    if len(p.term_columns):
        _finish_steep_curves(p, w)


@kernel
def _finish_steep_curves(p: Plan, w: Work) -> None:
    """Where a curve is vertical at 0, the barrier decides a tiny x. Let the multipliers decide it instead."""
    best, x = w.best, w.point.x
    evaluate(p, w, WITH_COST)
    for term in range(len(p.term_columns)):
        j, kind, weight = p.term_columns[term], p.curves[term], w.data.weights[term]
        if kind < NEG_LOG or (kind == POWER and p.powers[term] > 1.0):
            continue
        excess, free = w.local.gradient[j], (weight > 0.0) & (x[j] > 0.0) & (x[j] < TINY * _usual(p, w, j))
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            excess -= w.data.A[e] * best.y[p.rows[e]]
        if kind == NEG_ENTROPY:
            change = -excess / weight
        else:  # the slope is a power of x
            slope = weight * curve(kind, p.powers[term], x[j])[1]
            change = math.log(1.0 - excess / slope) / (-1.0 if kind == NEG_LOG else p.powers[term] - 1.0)
        found = x[j] * math.exp(change)
        free &= abs(found - x[j]) < ACCEPTABLE * _usual(p, w, j)
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            free &= p.cones.signs[k] * found >= w.amended.limits[k]
        best.x[j] = where(free, found, best.x[j])
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            best.z[k] = where(free, 0.0, best.z[k])


@kernel
def clip(p: Plan, w: Work) -> None:
    """Rounding must not leave a flow at -1e-12. But a limit in half precision may have had to give way."""
    x = w.best.x
    for k in range(p.cones.bounds):
        j = p.cones.columns[k]
        h, used = w.data.h[k], w.amended.limits[k]
        h = where((used > -NO_LIMIT) & (used < h - UNSEEN * abs(h)), used, h)
        x[j] = larger(x[j], h) if p.cones.signs[k] > 0.0 else smaller(x[j], -h)

"""The parts of a primal-dual Newton step, which the embedding, the central path and the derivatives share."""

from dslc.runtime.cones import product as cones
from dslc.runtime.cones.layout import Point
from dslc.runtime.ipm.conic import follow_sizes
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.objective import has_cones
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import add_where, copy, fill, multiply

TRUSTED = 1e-8  # a trial solve that is further off has the columns' floors multiplied by each of these
OTHER_FLOORS = (1e3, 1e-3)


@kernel
def measure_residuals(p: Plan, w: Work) -> Real:
    """At the current point, whose gradient must be known. Returns the gap s'z."""
    point, local, A = w.point, w.local, w.data.A
    copy(w.data.b, local.primal)
    for j in range(len(point.x)):
        x, dual = point.x[j], local.gradient[j]
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            dual -= A[e] * point.y[p.rows[e]]
            local.primal[p.rows[e]] -= A[e] * x
        local.dual[j] = dual
    gap = real(w.state, 0.0)
    for k in range(len(point.s)):
        j, sign, s, z = p.cones.columns[k], p.cones.signs[k], point.s[k], point.z[k]
        local.dual[j] -= sign * z
        local.slack[k] = (sign * point.x[j] - w.amended.limits[k]) - s
        gap += s * z
    return gap


@inline
def scale(p: Plan, w: Work) -> None:
    """Put H + B'WB at the current point into the Newton system."""
    copy(w.local.curvature, w.system.diagonal)
    cones.scale(p.cones, w.point, w.scaling, w.system)
    follow_sizes(p, w, p.cones.curved)


@kernel
def linearise(p: Plan, w: Work) -> Real:
    """Both of those."""
    scale(p, w)
    return measure_residuals(p, w)


@inline
def factor_newton_system(p: Plan, w: Work, costed: bool, active: Mask, wanted: Mask) -> Mask:
    """Tells whose solves to refine: those `wanted`, and those that regularisation could cost every digit."""
    regularised = kkt.factor(p.kkt, w.system, costed)
    return active & (wanted | (regularised & (kkt.keeps_columns(w.system) and not has_cones(p))))


@kernel
def find_direction(
    p: Plan, w: Work, refined: Mask, primal_share: Real, dual_share: Real, step: Point
) -> tuple[Real, Real]:
    """The direction that removes these shares of the residuals, and meets `w.directions.target`.

    Returns the blocking of s and of z: one over the longest step that stays in K, or 0 if any does.
    """
    primal, dual = solve_direction(p, w, refined, primal_share, dual_share, step)
    return cones.blocking(p.cones, w.point, w.scaling, step, primal_share, primal, dual)


@kernel
def solve_direction(
    p: Plan, w: Work, refined: Mask, primal_share: Real, dual_share: Real, step: Point
) -> tuple[Real, Real]:
    """The same, but the blocking is by the bounds alone."""
    local, right, target = w.local, w.system.right, w.directions.target
    multiply(primal_share, local.primal, right.y)
    multiply(-dual_share, local.dual, right.x)
    cones.eliminate(p.cones, w.point, w.scaling, target, primal_share, local.slack, w.system)
    kkt.solve(p.kkt, w.system, refined, step.x, step.y)
    return cones.recover(p.cones, w.point, w.scaling, target, primal_share, local.slack, step)


@kernel
def advance(w: Work, moving: Mask, primal_length: Real, dual_length: Real) -> None:
    step, point = w.directions.step, w.point
    add_where(moving, primal_length, step.x, point.x)
    add_where(moving, primal_length, step.s, point.s)
    add_where(moving, dual_length, step.y, point.y)
    add_where(moving, dual_length, step.z, point.z)


@kernel
def factor_for_derivatives(p: Plan, w: Work, active: Mask) -> Mask:
    """Factor at a solution, where no later step makes up for an error. Tells if it was regularised.

    A singular Q leaves pivots at their floor, which can cost more digits than refinement wins back, or hide
    a distant bound. A trial solve shows that, and then other floors are used if they do better.
    With curved cones, the derivative's own solve is checked instead.
    """
    system = w.system
    regularised = active & kkt.factor(p.kkt, system, WITH_COST)
    if has_cones(p) or not (kkt.keeps_columns(system) and some(regularised)):
        return regularised
    error, chosen = _trial_error(p, w, regularised), real(w.state, 1.0)
    for floor in OTHER_FLOORS:
        doubtful = regularised & (error > TRUSTED)
        if some(doubtful):
            system.column_regularisation[0] = floor
            kkt.factor(p.kkt, system, WITH_COST)
            trial = _trial_error(p, w, doubtful)
            better = doubtful & (trial < 0.1 * error)
            error, chosen = where(better, trial, error), where(better, floor, chosen)
            system.column_regularisation[0] = chosen
            kkt.factor(p.kkt, system, WITH_COST)
    system.column_regularisation[0] = 1.0
    return regularised


@kernel
def _trial_error(p: Plan, w: Work, refined: Mask) -> Real:
    right, step = w.system.right, w.directions.step
    for j in range(len(right.x)):  # any uneven vector of the gradient's size
        right.x[j] = (1.0 + 0.618 * (j % 7)) * w.scalars.dual_scale[0] / w.units.columns[j]
    fill(right.y, 0.0)
    kkt.solve(p.kkt, w.system, refined, step.x, step.y)
    return kkt.measure_error(p.kkt, w.system, step.x, step.y)

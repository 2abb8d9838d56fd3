"""Judging a point by the residuals of the problem as the user gave it."""

import math

from dslc.program import NO_LIMIT
from dslc.runtime.cones import product as cones
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.objective import NEG_ENTROPY, NEG_LOG, POWER, SOFTPLUS, SQUARE, has_cones
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import dot, fill
from dslc.status import Status

OPTIMAL, INFEASIBLE, UNBOUNDED, NOT_CONVERGED = map(float, list(Status)[:4])

TOLERANCE = 1e-8  # on the relative residuals
SHARP = 1e-11  # on s'z, which has no rounding floor and so can go further, to settle near ties
ACCEPTABLE = 2e-7  # what the best iterate must meet in both if progress stops before that
PROVEN = 1e15  # on the strength of a certificate; a chain of doublings can mimic a weaker one
PLAUSIBLE = 1e7  # what the best one must reach if progress stops before that

# A residual is relative to the numbers it should match, plus a floor: 1, or less where the whole problem is
# smaller than that. Terms that cancel count at this weight only, so a huge x cannot excuse a violation.
CANCELLING = 1e-4
SMALL_OBJECTIVE = 1e-3  # the floor of the objective, as a share of 1 or of a typical product x * g
NOISE = 1e-6  # TOLERANCE times this share of the largest terms is all that rounding leaves
SIGNIFICANT = 1e-11  # a certificate's value must be this share of its terms, or it could be rounding


@kernel
def objective_scale(w: Work, costed: bool, objective: Real) -> Real:
    typical = w.scalars.primal_scale[0] * w.scalars.dual_scale[0]
    floor = SMALL_OBJECTIVE * (smaller(typical, 1.0) if costed else typical)
    return smaller(abs(objective), abs(objective + w.data.offset[0])) + floor


@kernel
def primal_error(p: Plan, w: Work) -> Real:
    """The largest relative violation of a row or a bound."""
    point, scales, size = w.point, w.scratch.y, w.scalars.primal_scale[0]
    for i in range(len(scales)):
        scales[i] = abs(w.data.b[i]) + smaller(size * w.units.rows[i], 1.0)
    worst = overflow = real(w.state, 0.0)
    for j in range(len(point.x)):
        x = abs(point.x[j])
        overflow += where(x < 1e-6 * NO_LIMIT, 0.0, math.inf)  # NaN, or held only by what stands for no limit
        weight = CANCELLING if j < len(point.x) - p.slacks else 1.0
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            scales[p.rows[e]] += weight * abs(w.data.A[e]) * x
    for k in range(len(point.s)):
        j = p.cones.columns[k]
        scale = abs(w.amended.limits[k]) + abs(point.x[j]) + smaller(size * w.units.columns[j], 1.0)
        worst = larger(worst, abs(w.local.slack[k]) / scale)
    for i in range(len(scales)):
        worst = larger(worst, abs(w.local.primal[i]) / scales[i])
    return worst + overflow


@kernel
def dual_error(p: Plan, w: Work, costed: bool) -> tuple[Real, Real]:
    """The largest relative residual of stationarity, and the size of the terms in x'(residual)."""
    point, scales, size, dual_scale = w.point, w.scratch.x, w.scalars.primal_scale[0], w.scalars.dual_scale[0]
    worst = largest_pull = terms = real(w.state, 0.0)
    for j in range(len(point.x)):
        unit, x, pull = w.units.columns[j], abs(point.x[j]), 0.0 * dual_scale
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            pull += abs(w.data.A[e] * point.y[p.rows[e]])
        own, bend = pull + abs(w.local.gradient[j]), (w.local.curvature[j] - w.amended.pins[j]) * x
        scale = own + CANCELLING * bend + smaller(dual_scale / unit, 1.0) + w.amended.pins[j]
        scales[j] = scale + abs(w.data.c[j]) if costed else scale
        largest_pull = larger(largest_pull, where(w.amended.pins[j] > 0.0, 0.0, pull * unit))
        terms += smaller(x, size * unit / CANCELLING) * (own + bend)
    for k in range(len(p.term_columns)):
        if p.curves[k] >= NEG_ENTROPY:  # near 0 the slope never settles, but x hardly depends on it
            j = p.term_columns[k]
            scales[j] += CANCELLING * w.local.curvature[j] * smaller(size * w.units.columns[j], 1.0)
    for j in range(len(scales)):
        worst = larger(worst, abs(w.local.dual[j]) / (scales[j] + NOISE * largest_pull / w.units.columns[j]))
    return worst, terms


@kernel
def residual_error(p: Plan, w: Work, costed: bool, scale: Real) -> Real:
    """The larger of both errors, and of the share of the objective's scale that the residuals could cost."""
    point = w.point
    cost = abs(dot(point.y, w.local.primal)) + abs(dot(point.z, w.local.slack))
    cost += abs(dot(point.x, w.local.dual))
    dual, terms = dual_error(p, w, costed)
    return larger(larger(cost / larger(scale, NOISE * terms), primal_error(p, w)), dual)


@kernel
def certificate(p: Plan, w: Work, costed: bool) -> tuple[Real, Real]:
    """How strongly the iterate proves that there is no optimum, and the status that it proves."""
    infeasible = infeasibility_proof(p, w)
    proof = larger(real(w.state, 0.0), infeasible)
    if costed:  # where regularisation holds x back, the last step is the cleaner ray
        proof = larger(proof, unboundedness_proof(p, w, w.point.x))
        proof = larger(proof, unboundedness_proof(p, w, w.directions.step.x))
    return proof, where(proof == infeasible, INFEASIBLE, UNBOUNDED)


@inline
def _beyond_cancelling(p: Plan, w: Work, total: Real, terms: Real) -> Real:
    """The size of a sum that a certificate needs to be 0. With cones, less the noise of the solves."""
    noise = SIGNIFICANT * kkt.fineness(w.system) if has_cones(p) else 0.0
    return larger(abs(total) - noise * terms, 0.0)


@kernel
def infeasibility_proof(p: Plan, w: Work) -> Real:
    """Farkas: y and z prove that any feasible x would be this many times larger than the data ask for."""
    point, b, limits, pull = w.point, w.data.b, w.amended.limits, w.scratch.x
    size, parts = w.scalars.primal_scale[0], w.scratch.samples
    value = terms = slack = real(w.state, 0.0)
    for i in range(len(point.y)):
        value += b[i] * point.y[i]
        terms += abs(b[i] * point.y[i])
        size = larger(size, abs(b[i]) / w.units.rows[i])
    for j in range(len(pull)):  # A'y + B'z
        pull[j] = parts[j] = 0.0
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            pull[j] += w.data.A[e] * point.y[p.rows[e]]
            parts[j] += abs(w.data.A[e] * point.y[p.rows[e]])
    for k in range(len(point.z)):
        j, z = p.cones.columns[k], where(limits[k] > -NO_LIMIT, point.z[k], 0.0)
        pull[j] += p.cones.signs[k] * z
        value += limits[k] * z
        terms += abs(limits[k] * z)
        size = larger(size, limits[k] / w.units.columns[j])
    for j in range(len(pull)):
        slack += _beyond_cancelling(p, w, pull[j], parts[j]) * w.units.columns[j]
    return where(value > SIGNIFICANT * terms, value / (slack * size), 0.0)


@kernel
def unboundedness_proof(p: Plan, w: Work, x: Vector) -> Real:
    """x as a ray proves that any feasible multipliers would be this many times larger than the costs."""
    data, moved, bent, dual_scale = w.data, w.scratch.y, w.scratch.x, w.scalars.dual_scale[0]
    gain = terms = slack = length = real(w.state, 0.0)
    parts = w.scratch.samples
    fill(moved, 0.0)
    fill(parts, 0.0)
    fill(bent, 0.0)
    for j in range(len(x)):
        gain -= data.c[j] * x[j]
        terms += abs(data.c[j] * x[j])
        length = larger(length, abs(x[j]) / w.units.columns[j])
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            moved[p.rows[e]] += data.A[e] * x[j]
            parts[p.rows[e]] += abs(data.A[e] * x[j])
        dual_scale = larger(dual_scale, abs(data.c[j]) * w.units.columns[j])
    slack += cones.escape(p.cones, w.scaling, w.amended.limits, w.units.columns, x)
    for i in range(len(moved)):
        slack += _beyond_cancelling(p, w, moved[i], parts[i]) / w.units.rows[i]
    slack *= dual_scale

    # The ray must also keep out of every direction in which the objective bends upwards, however gently.
    rising = real(w.state, 0.0)
    kkt.add_q_product(p.kkt, data.Q, x, real(x, 1.0), bent, with_diagonal=True)
    for k in range(len(p.q_diagonal)):
        e = p.q_diagonal[k]
        rising = larger(rising, abs(bent[p.q_rows[e]]) / (data.Q[e] * w.units.columns[p.q_rows[e]]))
    for k in range(len(p.term_columns)):
        j, kind = p.term_columns[k], p.curves[k]
        move = where(data.weights[k] > 0.0, x[j] / w.units.columns[j], 0.0)
        if kind == SOFTPLUS:
            gain -= data.weights[k] * larger(x[j], 0.0)
        elif kind != NEG_LOG and (kind != POWER or p.powers[k] > 1.0):
            move = abs(move) if kind == SQUARE else move
            rising = larger(rising, move)
            gain -= where(move > 0.0, larger(-data.c[j] * x[j], 0.0), 0.0)  # the curve takes that back
    return where(gain > SIGNIFICANT * terms, smaller(gain / slack, length / rising), 0.0)

"""The objective: its value, its gradient and the diagonal of its Hessian."""

import math

from dslc.program import Curve
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, dot, fill

SQUARE, EXP, SOFTPLUS, NEG_LOG, NEG_ENTROPY, POWER = (int(curve) for curve in Curve)
LEAST_ARGUMENT = 1e-60  # keeps slopes finite where the constraints force an argument to 0
LEAST_SHARE = 1e-280  # the same for an entropy, whose optimum can be as small as an exponential
LARGEST_EXPONENT = 300.0  # keeps exp, and its square, finite


@kernel
def curve(kind: int, power: float, t: Real) -> tuple[Real, Real, Real]:
    """The value and first two derivatives of a `Curve`."""
    if kind == SQUARE:
        return t * t, 2.0 * t, 0.0 * t + 2.0
    if kind == EXP:
        grown = math.exp(smaller(t, LARGEST_EXPONENT))
        return grown, grown, grown
    if kind == SOFTPLUS:
        decay = math.exp(-abs(t))
        share = 1.0 / (1.0 + decay)
        return larger(t, 0.0) - math.log(share), where(t > 0.0, share, decay * share), decay * share * share
    t = larger(t, LEAST_SHARE if kind == NEG_ENTROPY else LEAST_ARGUMENT)
    logarithm = math.log(t)
    if kind == NEG_LOG:
        return -logarithm, -1.0 / t, 1.0 / (t * t)
    if kind == NEG_ENTROPY:
        return t * logarithm, logarithm + 1.0, 1.0 / t
    second = math.exp((power - 2.0) * logarithm)
    return second * t * t / (power * (power - 1.0)), second * t / (power - 1.0), second


@kernel
def is_curved(p: Plan) -> bool:
    return len(p.q_rows) + len(p.term_columns) > 0


@kernel
def add_q_product(p: Plan, Q: Vector, v: Vector, factor: Real, diagonal: bool, target: Vector) -> None:
    """target += factor * Qv, with or without Q's diagonal."""
    for j in range(len(p.q_starts) - 1):
        end, scaled, total = p.q_starts[j + 1], factor * v[j], 0.0 * factor
        if end > p.q_starts[j] and p.q_rows[end - 1] == j:
            end -= 1
            total = Q[end] * v[j] if diagonal else total
        for e in range(p.q_starts[j], end):
            total += Q[e] * v[p.q_rows[e]]
            target[p.q_rows[e]] += Q[e] * scaled
        target[j] += factor * total


@kernel
def evaluate(p: Plan, w: Work, costed: bool) -> Real:
    """Set `gradient` and `curvature` at the current point. Returns f there, less its linear part.

    The pins, and the damping of smoothing.py, count towards those two. Unless `costed`, nothing else does.
    """
    x, data, curved = w.point.x, w.data, real(w.theta, 0.0)
    copy(w.pins, w.curvature)
    fill(w.gradient, 0.0)
    if costed:
        if len(p.q_rows):
            add_q_product(p, data.Q, x, real(x, 1.0), True, w.gradient)
            curved = 0.5 * dot(x, w.gradient)
        for k in range(len(p.q_diagonal)):
            w.curvature[p.q_rows[p.q_diagonal[k]]] += data.Q[p.q_diagonal[k]]
        for j in range(len(x)):
            w.gradient[j] += data.c[j]
        for k in range(len(p.term_columns)):
            j = p.term_columns[k]
            term, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
            curved += data.weights[k] * term
            w.gradient[j] += data.weights[k] * first + w.ridges[k] * x[j]
            w.curvature[j] += data.weights[k] * second + w.ridges[k]
    for j in range(len(x) - p.slacks):
        pull = w.scalars.damping[0] * (1.0 / (w.steady_column_units[j] * w.steady_column_units[j]))
        w.gradient[j] += pull * x[j]
        w.curvature[j] += pull
    return curved


@kernel
def trusted_step(p: Plan, w: Work) -> Real:
    """One over the longest step along `w.step` for which the exponentials' quadratic models hold."""
    blocking = 0.0 * w.scalars.size[0]
    for k in range(len(p.term_columns)):
        if p.curves[k] == EXP or p.curves[k] == SOFTPLUS:
            j = p.term_columns[k]
            t, change = w.point.x[j] + w.data.shifts[k], w.step.x[j]
            if p.curves[k] == EXP:  # falling is safe, and so is rising to where exp is still small
                ratio = change / (2.0 + larger(-0.5 * t, 0.0))
            else:  # leaving the bend is safe
                ratio = where(
                    t * change < 0.0, abs(change) / (2.0 + abs(t)), abs(change) / (4.0 + 4.0 * abs(t))
                )
            blocking = larger(blocking, where(w.data.weights[k] > 0.0, ratio, 0.0))
    return blocking

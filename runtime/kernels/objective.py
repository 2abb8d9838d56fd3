"""The objective: its value, its gradient and the diagonal of its Hessian."""

import math

from dslc.program import Curve
from dslc.runtime.kernels.jit import kernel
from dslc.runtime.kernels.lanes import Real, larger, smaller, where
from dslc.runtime.kernels.layout import Plan, Work
from dslc.runtime.kernels.vectors import copy, fill

SQUARE, EXP, SOFTPLUS, NEG_LOG, NEG_ENTROPY, POWER = (int(curve) for curve in Curve)
LEAST_ARGUMENT = 1e-60  # keeps slopes finite where the constraints force an argument to 0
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
    t = larger(t, LEAST_ARGUMENT)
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
def evaluate(p: Plan, w: Work, costed: bool) -> None:
    """Set `gradient` and `curvature` at the current point. Unless `costed`, the user's objective is left out.

    The pins, and the damping of smoothing.py, count as part of the objective.
    """
    x, data = w.point.x, w.data
    copy(w.pins, w.curvature)
    if costed:
        copy(data.c, w.gradient)
        for e in range(len(p.q_rows)):
            i, j = p.q_rows[e], p.q_columns[e]
            w.gradient[i] += data.Q[e] * x[j]
            if i == j:
                w.curvature[j] += data.Q[e]
            else:
                w.gradient[j] += data.Q[e] * x[i]
        for k in range(len(p.term_columns)):
            j = p.term_columns[k]
            _, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
            w.gradient[j] += data.weights[k] * first
            w.curvature[j] += data.weights[k] * second
    else:
        fill(w.gradient, 0.0)
    for j in range(len(x) - p.slacks):
        pull = w.scalars.damping[0] * (1.0 / (w.steady_column_units[j] * w.steady_column_units[j]))
        w.gradient[j] += pull * x[j]
        w.curvature[j] += pull


@kernel
def value(p: Plan, w: Work) -> Real:
    """f at the current point, without the offset."""
    x, data = w.point.x, w.data
    total = 0.0
    for j in range(len(x)):
        total += data.c[j] * x[j]
    for e in range(len(p.q_rows)):
        i, j = p.q_rows[e], p.q_columns[e]
        total += (0.5 if i == j else 1.0) * data.Q[e] * x[i] * x[j]
    for k in range(len(p.term_columns)):
        total += data.weights[k] * curve(p.curves[k], p.powers[k], x[p.term_columns[k]] + data.shifts[k])[0]
    return total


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

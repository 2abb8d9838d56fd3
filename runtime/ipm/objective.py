"""The objective: its value, its gradient and the diagonal of its Hessian."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from dslc.program import Curve
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, dot, fill

SQUARE, EXP, SOFTPLUS, NEG_LOG, NEG_ENTROPY, POWER = (int(curve) for curve in Curve)
LEAST_ARGUMENT = 1e-60  # keeps slopes finite where the constraints force an argument to 0
LEAST_SHARE = 1e-280  # the same for an entropy, whose optimum can be as small as an exponential
LARGEST_EXPONENT = 300.0  # keeps exp, and its square, finite

Function: TypeAlias = Callable[..., Any]


def curve_from(
    exp: Function, log: Function, larger: Function, smaller: Function, where: Function
) -> Callable[..., tuple[Any, Any, Any]]:
    """`curve` in terms of these functions, so that the kernels and ProjectNet's tensors share it."""

    def curve(kind: int, power: float, t: Real) -> tuple[Real, Real, Real]:
        """The value and first two derivatives of a `Curve`."""
        if kind == SQUARE:
            return t * t, 2.0 * t, 0.0 * t + 2.0
        if kind == EXP:
            grown = exp(smaller(t, LARGEST_EXPONENT))
            return grown, grown, grown
        if kind == SOFTPLUS:
            decay = exp(where(t > 0.0, -t, t))  # autograd would give abs no slope at 0
            share = 1.0 / (1.0 + decay)
            return larger(t, 0.0) - log(share), where(t > 0.0, share, decay * share), decay * share * share
        t = larger(t, LEAST_SHARE if kind == NEG_ENTROPY else LEAST_ARGUMENT)
        logarithm = log(t)
        if kind == NEG_LOG:
            return -logarithm, -1.0 / t, 1.0 / (t * t)
        if kind == NEG_ENTROPY:
            return t * logarithm, logarithm + 1.0, 1.0 / t
        second = exp((power - 2.0) * logarithm)
        return second * t * t / (power * (power - 1.0)), second * t / (power - 1.0), second

    return curve


curve = kernel(curve_from(math.exp, math.log, larger, smaller, where))


@kernel
def is_curved(p: Plan) -> bool:
    return len(p.q_rows) + len(p.term_columns) > 0


@inline
def has_cones(p: Plan) -> bool:
    """Other than the orthant."""
    return len(p.cones.signs) > p.cones.bounds


@inline
def is_polyhedral(p: Plan) -> bool:
    """Whether it is a linear program, whose optimum stays at a vertex as the cost changes."""
    return not (is_curved(p) or has_cones(p))


@inline
def damping_weight(w: Work, j: int) -> Real:
    return 1.0 / (w.units.steady_columns[j] * w.units.steady_columns[j])


@kernel
def evaluate(p: Plan, w: Work, costed: bool) -> Real:
    """Set `gradient` and `curvature` at the current point. Returns f there, less its linear part.

    The pins, and the damping of centre.py, count towards those two. Unless `costed`, nothing else does.
    """
    x, data, curved = w.point.x, w.data, real(w.state, 0.0)
    copy(w.amended.pins, w.local.curvature)
    fill(w.local.gradient, 0.0)
    if costed:
        if len(p.q_rows):
            kkt.add_q_product(p.kkt, data.Q, x, real(x, 1.0), w.local.gradient, with_diagonal=True)
            curved = 0.5 * dot(x, w.local.gradient)
        for k in range(len(p.q_diagonal)):
            w.local.curvature[p.q_rows[p.q_diagonal[k]]] += data.Q[p.q_diagonal[k]]
        for j in range(len(x)):
            w.local.gradient[j] += data.c[j]
        for k in range(len(p.term_columns)):
            j = p.term_columns[k]
            term, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
            curved += data.weights[k] * term
            w.local.gradient[j] += data.weights[k] * first + w.amended.ridges[k] * x[j]
            w.local.curvature[j] += data.weights[k] * second + w.amended.ridges[k]
    for j in range(len(x) - p.slacks):
        pull = w.scalars.damping[0] * damping_weight(w, j)
        w.local.gradient[j] += pull * x[j]
        w.local.curvature[j] += pull
    return curved


@kernel
def add_hessian_product(p: Plan, w: Work, v: Vector, factor: Real, target: Vector) -> None:
    """target += factor * Hv."""
    kkt.add_q_product(p.kkt, w.data.Q, v, factor, target, with_diagonal=True)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        second = curve(p.curves[k], p.powers[k], w.point.x[j] + w.data.shifts[k])[2]
        target[j] += factor * w.data.weights[k] * second * v[j]


@kernel
def curve_blocking(p: Plan, w: Work) -> Real:
    """One over the longest step in its direction for which the exponentials' quadratic models hold."""
    blocking = real(w.state, 0.0)
    for k in range(len(p.term_columns)):
        if p.curves[k] == EXP or p.curves[k] == SOFTPLUS:
            j = p.term_columns[k]
            t, change = w.point.x[j] + w.data.shifts[k], w.directions.step.x[j]
            if p.curves[k] == EXP:  # falling is safe, and so is rising to where exp is still small
                ratio = change / (2.0 + larger(-0.5 * t, 0.0))
            else:  # leaving the bend is safe
                ratio = where(
                    t * change < 0.0, abs(change) / (2.0 + abs(t)), abs(change) / (4.0 + 4.0 * abs(t))
                )
            blocking = larger(blocking, where(w.data.weights[k] > 0.0, ratio, 0.0))
    return blocking

"""The barrier's rise above its value at the centre, and steering mu until that reaches a level.

The point of the path at a fixed level minimises the cost over a fixed convex part of the feasible set. So
the prediction whose point costs least on average is the average cost itself, if the level is reached.
"""

import math

from dslc.runtime.cones.layout import Point
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import find_direction
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    nearest_whole,
    rough_exp,
    rough_log,
    smaller,
    where,
)
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import dot

FALL, GROWTH = 0.5, 2.0  # a step multiplies mu by something between these


@kernel
def measure_rise(w: Work) -> Real:
    """The sum of log(the centre's s / s). It takes one logarithm, of a product that is kept in range."""
    product, exponent = real(w.state, 1.0), real(w.state, 0.0)
    for k in range(len(w.point.s)):
        product *= w.point.s[k] * w.path.centre.z[k]
        if k % 8 == 7:
            whole = nearest_whole(rough_log(product))
            product, exponent = product * rough_exp(-whole), exponent + whole
    return -math.log(product) - math.log(2.0) * exponent


@kernel
def along_path(p: Plan, w: Work, refined: Mask, mu: Real, direction: Point) -> Real:
    """Set `direction` to the point's derivative in log mu. Returns how fast that lowers the rise."""
    zero = real(w.state, 0.0)
    for k in range(len(w.point.z)):
        w.directions.target[k] = mu / w.point.z[k]
    find_direction(p, w, refined, zero, zero, direction)
    return larger(dot(direction.s, w.scaling.inverse), 1e-30)


@kernel
def steer(
    p: Plan, w: Work, steered: Mask, refined: Mask, mu: Real, least: Real, most: Real
) -> tuple[Real, Real, Real]:
    """Given the predictor for `mu` as the step, move its s and z to the mu whose step meets the level.

    Returns that mu, and what blocks the new predictor's primal and dual parts.
    """
    point, step, along = w.point, w.directions.step, w.directions.probe
    least, most = larger(least, FALL * mu), smaller(most, GROWTH * mu)
    fall = along_path(p, w, refined, mu, along)
    excess = measure_rise(w) - w.scalars.level[0] - dot(step.s, w.scaling.inverse)
    change = larger(smaller(excess / fall, most / mu - 1.0), least / mu - 1.0)

    primal = dual = bend = real(w.state, 0.0)  # `bend` is what the logarithm and the corrector will add
    for k in range(len(point.s)):
        ds = step.s[k] = where(steered, step.s[k] + change * along.s[k], step.s[k])
        dz = step.z[k] = where(steered, step.z[k] + change * along.z[k], step.z[k])
        per_s = w.scaling.inverse[k]
        primal, dual = larger(primal, -ds * per_s), larger(dual, -dz / point.z[k])
        bend += ds * per_s * (0.5 * ds * per_s + along.s[k] * dz * (1.0 / mu))
    excess += where(larger(primal, dual) < 1.0, bend, 0.0)
    return larger(smaller(mu * (1.0 + excess / fall), most), least), primal, dual

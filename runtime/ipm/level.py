"""The barrier's rise above its value at the centre, and steering mu until that reaches a level.

The point of the path at a fixed level minimises the cost over a fixed convex part of the feasible set. So
the prediction whose point costs least on average is the average cost itself, if the level is reached.
"""

import math

from dslc.runtime.ipm.layout import Plan, Point, Work
from dslc.runtime.ipm.newton import find_direction
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nearest_whole, rough_exp, rough_log, smaller, where
from dslc.runtime.simd.memory import real

FALL, GROWTH = 0.5, 2.0  # a step multiplies mu by something between these


@kernel
def measure_rise(w: Work) -> Real:
    """The sum of log(the centre's s / s). It takes one logarithm, of a product that is kept in range."""
    product, exponent = real(w.theta, 1.0), real(w.theta, 0.0)
    for k in range(len(w.point.s)):
        product *= w.point.s[k] * w.centre.z[k]
        if k % 8 == 7:
            whole = nearest_whole(rough_log(product))
            product, exponent = product * rough_exp(-whole), exponent + whole
    return -math.log(product) - math.log(2.0) * exponent


@kernel
def along_path(p: Plan, w: Work, careful: Mask, mu: Real, direction: Point) -> Real:
    """Set `direction` to the point's derivative in log mu. Returns how fast that lowers the rise."""
    zero = give = real(w.theta, 0.0)
    for k in range(len(w.target)):
        w.target[k] = mu
    find_direction(p, w, True, careful, zero, zero, direction)
    for k in range(len(w.target)):
        give += direction.s[k] / w.point.s[k]
    return larger(give, 1e-30)


@kernel
def steer(
    p: Plan, w: Work, steered: Mask, careful: Mask, mu: Real, least: Real, most: Real
) -> tuple[Real, Real, Real]:
    """Given the predictor for `mu` in `w.step`, move its s and z to the mu whose step meets the level.

    Returns that mu, and what blocks the new predictor's primal and dual parts.
    """
    point, step, along = w.point, w.step, w.spare
    least, most = larger(least, FALL * mu), smaller(most, GROWTH * mu)
    give, excess = along_path(p, w, careful, mu, along), measure_rise(w) - w.scalars.level[0]
    for k in range(len(point.s)):
        excess -= step.s[k] / point.s[k]
    change = larger(smaller(excess / give, most / mu - 1.0), least / mu - 1.0)

    primal = dual = bend = real(w.theta, 0.0)  # `bend` is what the logarithm and the corrector will add
    for k in range(len(point.s)):
        s, z = point.s[k], point.z[k]
        ds = step.s[k] = where(steered, step.s[k] + change * along.s[k], step.s[k])
        dz = step.z[k] = where(steered, step.z[k] + change * along.z[k], step.z[k])
        per_product = 1.0 / (s * z)
        per_s = z * per_product
        primal, dual = larger(primal, -ds * per_s), larger(dual, -dz * (s * per_product))
        bend += ds * per_s * (0.5 * ds * per_s + along.s[k] * dz * (1.0 / mu))
    excess += where(larger(primal, dual) < 1.0, bend, 0.0)
    return larger(smaller(mu * (1.0 + excess / give), most), least), primal, dual

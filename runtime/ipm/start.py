"""Starting points."""

import math

from dslc.program import NO_LIMIT
from dslc.runtime.ipm.kkt import factor_system, solve_system
from dslc.runtime.ipm.layout import FAR, Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import evaluate
from dslc.runtime.ipm.scaling import measure_price, measure_size
from dslc.runtime.simd.jit import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, where
from dslc.runtime.simd.vectors import copy, fill

OVERSHOOT = 10.0  # multipliers that start too large cost fewer iterations than ones that start too small
NARROW = 1e-6  # the least margin, as a share of the usual one, between bounds that touch or cross


@inline
def box(p: Plan, w: Work, j: int) -> tuple[Real, Real]:
    """The tightest lower and upper limits of a column."""
    lower = upper = 0.0 * w.scalars.size[0]
    lower, upper = lower - NO_LIMIT, upper + NO_LIMIT
    for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
        if p.signs[k] > 0.0:
            lower = larger(lower, w.limits[k])
        else:
            upper = smaller(upper, -w.limits[k])
    return lower, upper


@kernel
def move_inside(p: Plan, w: Work, margin: Real) -> None:
    """Move x to `margin` units inside its bounds or half way between them, and set s, with s * z = 1."""
    point = w.point
    for j in range(len(point.x)):
        lower, upper = box(p, w, j)
        usual = margin * w.column_units[j]
        room = where(upper - lower > NARROW * usual, smaller(usual, 0.5 * (upper - lower)), usual)
        x = larger(smaller(point.x[j], upper - room), lower + room)
        x = point.x[j] = where(w.pins[j] > 0.0, point.x[j], x)
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            point.s[k] = larger(p.signs[k] * x - w.limits[k], room)
            point.z[k] = 1.0 / point.s[k]


@kernel
def start_plainly(p: Plan, w: Work) -> None:
    """Mandi and Guns' start: every variable of the standard form and its multiplier is 1."""
    point = w.point
    for j in range(len(point.x)):
        lower, upper = box(p, w, j)
        point.x[j] = where(lower > -FAR, lower + 1.0, where(upper < FAR, upper - 1.0, 0.0))
    for k in range(len(point.s)):
        point.s[k] = where(w.limits[k] > -FAR, 1.0, -w.limits[k])
        point.z[k] = 1.0 / point.s[k]
    fill(point.y, 0.0)
    w.scalars.kappa[0] = 1.0


@kernel
def start_near_rows(p: Plan, w: Work, costed: bool) -> None:
    """A point inside the bounds, near the least-squares solution of Ax = b, with s * z = 1.

    The system of that least-squares problem stays factored.
    """
    point, scalars = w.point, w.scalars
    size = scalars.size[0] = measure_size(p, w, costed)
    scalars.price[0] = 1.0 / size
    for j in range(len(point.x)):
        point.x[j] = where(w.pins[j] > 0.0, point.x[j], 0.0)
    fill(point.y, 0.0)
    move_inside(p, w, size)
    for j in range(len(point.x)):
        reach = size * w.column_units[j]
        w.curvature[j] = w.pins[j] + 0.1 / (reach * reach)
    linearise(p, w)
    factor_system(p, w, False)
    fill(w.right.x, 0.0)
    copy(w.primal_residual, w.right.y)
    solve_system(p, w, w.right, w.step.x, w.step.y)

    # The further that solution is outside the bounds, the more room the start needs.
    outside = 0.0 * size
    for j in range(len(point.x)):
        point.x[j] += w.step.x[j]
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            outside = larger(outside, (w.limits[k] - p.signs[k] * point.x[j]) / w.column_units[j])
    move_inside(p, w, larger(size, outside))


@kernel
def start_embedding(p: Plan, w: Work, costed: bool) -> None:
    """After Mehrotra: least-squares x and y, moved inside until all products s * z are alike."""
    point, scalars = w.point, w.scalars
    start_near_rows(p, w, costed)
    evaluate(p, w, costed)
    price = scalars.price[0] = measure_price(w)
    for j in range(len(point.x)):
        w.right.x[j] = -w.gradient[j]
    fill(w.right.y, 0.0)
    solve_system(p, w, w.right, w.step.x, point.y)

    # What the rows leave of the gradient, times the distance to the nearest bound, is what s * z must match.
    squares = 0.0 * price
    for j in range(len(point.x)):
        reach = scalars.size[0] * w.column_units[j] + abs(point.x[j])
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            reach = smaller(reach, point.s[k])
        product = w.step.x[j] / w.inverse[j] * reach
        squares += product * product
    mu = larger(OVERSHOOT * math.sqrt(squares / max(len(point.x), 1)), 0.1 * price * scalars.size[0])
    for k in range(len(point.z)):
        point.z[k] *= mu
    scalars.kappa[0] = mu

"""Starting points."""

import math

from dslc.runtime.cones import product as cones
from dslc.runtime.ipm.layout import WITHOUT_COST, Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import evaluate, has_cones
from dslc.runtime.ipm.scaling import measure_dual_scale, measure_primal_scale
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import larger, smaller, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy, fill, multiply

OVERSHOOT = 5.0  # multipliers that start too large cost fewer iterations than ones that start too small
ROOM, LEAST_ROOM = 1.5, 0.1  # times the mean distance from the bounds, and times the size of x


@kernel
def start_near_rows(p: Plan, w: Work, costed: bool) -> None:
    """A point inside K, near the least-squares solution of Ax = b, with z the inverse of s.

    The system of that least-squares problem stays factored.
    """
    point, step, right = w.point, w.directions.step, w.system.right
    limits, pins, units = w.amended.limits, w.amended.pins, w.units.columns
    size = w.scalars.primal_scale[0] = measure_primal_scale(p, w, costed)
    w.scalars.dual_scale[0] = 1.0 / size
    for j in range(len(point.x)):
        point.x[j] = where(pins[j] > 0.0, point.x[j], 0.0)
        reach = size * units[j]
        w.local.curvature[j] = pins[j] + 0.1 / (reach * reach)
    fill(point.y, 0.0)
    cones.move_inside(p.cones, point, limits, units, size, pins)
    linearise(p, w)
    # Rows that are dependent only to float64 would give y a huge part in extended precision, which stays.
    w.system.row_regularisation[0] = 1.0 / kkt.fineness(w.system)
    kkt.factor(p.kkt, w.system, WITHOUT_COST)
    w.system.row_regularisation[0] = 1.0
    fill(right.x, 0.0)
    copy(w.local.primal, right.y)
    kkt.solve_regularised(p.kkt, w.system, right, step.x, step.y)
    fill(w.directions.target, 0.0)
    cones.recover(p.cones, point, w.scaling, w.directions.target, size, w.local.slack, step)
    for j in range(len(point.x)):
        point.x[j] += step.x[j]

    # The further that solution is outside the bounds, the more room the start needs. It needs less than the
    # size if most entries are small, as the shares of a whole are.
    outside = distances = real(w.state, 0.0)
    for k in range(p.cones.bounds):
        j = p.cones.columns[k]
        beyond = (limits[k] - p.cones.signs[k] * point.x[j]) / units[j]
        outside, distances = larger(outside, beyond), distances + smaller(abs(beyond), size)
    if costed and not has_cones(p):
        size = smaller(larger(LEAST_ROOM * size, ROOM * distances / max(p.cones.bounds, 1)), size)
    cones.move_inside(p.cones, point, limits, units, larger(size, outside), pins)


@kernel
def start_embedding(p: Plan, w: Work, costed: bool) -> None:
    """After Mehrotra: least-squares x and y, moved inside K and onto the central path."""
    point, step, right, scalars = w.point, w.directions.step, w.system.right, w.scalars
    start_near_rows(p, w, costed)
    evaluate(p, w, costed)
    scalars.dual_scale[0] = measure_dual_scale(w)
    multiply(real(w.state, -1.0), w.local.gradient, right.x)
    fill(right.y, 0.0)
    kkt.solve_regularised(p.kkt, w.system, right, step.x, point.y)

    # What the rows leave of the gradient, times the distance to the nearest bound, is what mu must match.
    squares = real(w.state, 0.0)
    for j in range(p.kkt.columns):
        reach = scalars.primal_scale[0] * w.units.columns[j] + abs(point.x[j])
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            reach = smaller(reach, point.s[k])
        product = step.x[j] / w.system.inverse[j] * reach
        squares += product * product
    for k in range(p.cones.bounds, len(point.s)):  # a curved cone's y is what its z should be
        j = p.cones.columns[k]
        product = point.y[p.rows[p.column_starts[j]]] * (
            scalars.primal_scale[0] * w.units.columns[j] + abs(point.x[j])
        )
        squares += product * product
    least = 0.1 * scalars.dual_scale[0] * scalars.primal_scale[0]
    mu = scalars.kappa[0] = larger(OVERSHOOT * math.sqrt(squares / max(len(point.x), 1)), least)
    multiply(mu, point.z, point.z)
    cones.tie_multipliers(p.cones, point)

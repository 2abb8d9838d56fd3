"""A stand-in for the optimum's derivative in a linear cost, which is 0 wherever the optimum does not jump.

On the central path, x moves by -M dc, where M inverts H + B'(z/s)B along the rows. The surrogate is

    -(M - Mr r'M / r'Mr),    with the optimum's reduced costs r = B'z,

summed over a broad and a sharp point of the path. It is semidefinite and ignores the cost's own direction.
So the gradient of the decision's true cost is that of a squared error, and is unbiased.

The optimum sets mu, as a typical reduced cost times a typical distance. So a limit that it does not come
near has no say, and neither has a cost that only serves to forbid.
"""

import math
from dataclasses import dataclass

from dslc.runtime.cones.orthant import box
from dslc.runtime.ipm.layout import FAR, WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import scale
from dslc.runtime.ipm.objective import evaluate, has_cones
from dslc.runtime.ipm.scaling import mean, tally
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Block, Numbers, Vector, real
from dslc.runtime.simd.vectors import copy, dot, fill

# The broad point's mu is BROAD * smoothing^2 * the typical product, and the sharp one's SHARPER times that.
# The first suits a forecaster that is limited by noise, and the second one that cannot fit the costs.
BROAD, SHARPER = 30.0, 0.2
STEPS = 2  # of Newton's method towards each point. The surrogate is unbiased however near they come.
ROOM = 4.0  # they converge fastest from slacks that are this many times too large
FORBIDDING = 20.0  # a product this many times the mean of the lesser ones is left out of it
DUST = 1e-9  # a distance below this share of the longest is 0
ALONE = 1e-7  # if the projection leaves this share of the parameters' effect, they only scale the cost


@dataclass(frozen=True)
class Guide(Block):
    """A number for each column."""

    weights: Numbers  # of its bounds in the barrier, if one holds
    probe: Numbers  # how its cost changes along a random direction of the parameters


@kernel
def apply_surrogate(p: Plan, w: Work, guide: Guide, active: Mask, smoothing: float) -> None:
    """At the optimum `w.best`, set the trial direction's x to the surrogate times the cotangent's."""
    evaluate(p, w, WITH_COST)  # the curves are modelled at the optimum, as the path may leave their domains
    reach = w.scratch.x
    _measure_reach(p, w, reach)
    paid = _paid(w, guide, reach)
    overall = _typical_product(p, w, guide, reach, paid, predicted=False)
    if some(overall == 0.0):  # all ties, or is forbidden
        unpaid = w.scalars.primal_scale[0] * w.scalars.dual_scale[0]
        overall = where(overall > 0.0, overall, where(paid > 0.0, paid, unpaid))
    # The columns of many small terms must not outvote those whose costs are being learned.
    typical = larger(overall, _typical_product(p, w, guide, reach, paid, predicted=True))
    mu = BROAD * smoothing * smoothing * typical
    _leave_optimum(p, w, guide, reach, mu, typical / overall)
    fill(w.directions.trial.x, 0.0)
    projected = active
    for stage in range(2 * STEPS + 1):
        scale(p, w)
        refined = active & kkt.factor(p.kkt, w.system, WITH_COST)
        if stage == STEPS or stage == 2 * STEPS:
            projected = _add_response(p, w, guide, refined, projected, stage == STEPS)
        if stage < 2 * STEPS:
            change = SHARPER if stage == STEPS else 1.0
            _approach(p, w, guide, mu, change)
            mu *= change
    weight = 0.5 if has_cones(p) else 1.0  # so that where only cones hold, it is their exact derivative
    for j in range(len(w.directions.trial.x)):
        w.directions.trial.x[j] = where(active, weight * w.directions.trial.x[j], 0.0)


@inline
def _is_held(w: Work, j: int, k: int) -> Mask:
    """Whether the optimum presses on the bound k of the column j."""
    unit = w.units.columns[j]
    return w.best.s[k] * w.scalars.dual_scale[0] < w.best.z[k] * w.scalars.primal_scale[0] * unit * unit


@inline
def _weight(p: Plan, w: Work, guide: Guide, j: int) -> Real:
    """A weight softens a bound that holds. It would stiffen any other, which therefore has none."""
    weight = real(w.state, 1.0)
    if guide.weights[j] != 1.0:
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            weight = where(_is_held(w, j, k), guide.weights[j], weight)
    return weight


@kernel
def _measure_reach(p: Plan, w: Work, reach: Vector) -> None:
    """How far each column may move: the optimum's mean distance from rest, or half the column's range.

    A column rests at the point of its range that is nearest 0. `w.scratch.samples` gets the distances.
    """
    own, distances, zero = len(reach) - p.slacks, w.scratch.samples, real(reach, 0.0)
    longest = extent = zero
    nearest = zero + FAR
    for j in range(len(reach)):
        (lower, upper), x, per_unit = box(p.cones, w.amended.limits, j), w.best.x[j], 1.0 / w.units.columns[j]
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            held = _is_held(w, j, k)
            x = where(held, p.cones.signs[k] * w.amended.limits[k], x)
            nearest = where(held, nearest, smaller(nearest, w.best.s[k] * per_unit))
        reach[j] = 0.5 * larger(upper - lower, DUST * w.scalars.primal_scale[0] * w.units.columns[j])
        distances[j] = abs(x - smaller(larger(zero, lower), upper)) * per_unit if j < own else zero
        longest, extent = larger(longest, distances[j]), extent + (abs(x) * per_unit if j < own else zero)
    total = count = zero
    for j in range(own):
        distances[j] = where(distances[j] > DUST * longest, distances[j], 0.0)
        total, count = tally(total, count, distances[j])

    # If all rest, the nearest free bound or the resting place itself gives the scale.
    least = DUST * DUST * w.scalars.primal_scale[0]
    unmoved = smaller(where(nearest > least, nearest, FAR), where(extent > least, extent, FAR))
    unmoved = where(unmoved < FAR, unmoved, w.scalars.primal_scale[0])
    length = where(longest > least, count * mean(total, count), unmoved) / max(own, 1)
    for j in range(len(reach)):
        reach[j] = smaller(reach[j], length * w.units.columns[j])


@kernel
def _paid(w: Work, guide: Guide, reach: Vector) -> Real:
    """Cost times reach: typical of the predicted costs that the optimum pays, or else the least, or 0."""
    total = count = zero = real(reach, 0.0)
    cheapest = zero + math.inf
    for j in range(len(reach)):
        if guide.probe[j] != 0.0:
            cost = abs(w.data.c[j]) * reach[j]
            total, count = tally(total, count, where(w.scratch.samples[j] > 0.0, cost, 0.0))
            cheapest = where(cost > 0.0, smaller(cheapest, cost), cheapest)
    return where(count > 0.0, mean(total, count), where(cheapest < math.inf, cheapest, 0.0))


@kernel
def _typical_product(p: Plan, w: Work, guide: Guide, reach: Vector, paid: Real, predicted: bool) -> Real:
    """The mean of z times the reach over the held bounds, or only those of columns with `predicted` costs.

    Products that are forbidding beside both `paid` and the lesser ones are left out. It is 0 if all are.
    """
    products, zero = w.directions.target, real(reach, 0.0)
    least = zero + math.inf
    for j in range(len(reach)):
        counted = guide.probe[j] != 0.0 or not predicted
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            products[k] = where(_is_held(w, j, k) & counted, w.best.z[k] * reach[j], math.inf)
            least = smaller(least, products[k])
    typical = where(paid > 0.0, zero, least)
    for _ in range(3):
        most, total, count = FORBIDDING * larger(typical, paid), zero, zero
        for k in range(p.cones.bounds):
            total += where(products[k] < most, products[k], 0.0)
            count += where(products[k] < most, 1.0, 0.0)
        typical = total / larger(count, 1.0)
    return typical


@inline
def _growth(t: Real) -> Real:
    """exp(t) to second order, but no steeper than a line: the positive root of u - 1 / u = 2t."""
    root = abs(t) + math.sqrt(1.0 + t * t)
    return where(t > 0.0, root, 1.0 / root)


@kernel
def _leave_optimum(p: Plan, w: Work, guide: Guide, reach: Vector, mu: Real, stretch: Real) -> None:
    """Put s and z on s * z = weight * mu, keeping whichever of the two is large.

    Columns without a predicted cost move `stretch` times further, as mu is that much too large for them.
    """
    for j in range(len(reach)):
        weight = _weight(p, w, guide, j)
        product, room = weight * mu, weight * ROOM * reach[j]
        room = room if guide.probe[j] != 0.0 else room * stretch
        per_room, per_dual_scale = 0.5 / room, 0.5 * room / product
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            s = w.point.s[k] = room * _growth(w.best.s[k] * per_room - w.best.z[k] * per_dual_scale)
            w.point.z[k] = product / s


@kernel
def _approach(p: Plan, w: Work, guide: Guide, mu: Real, change: float) -> None:
    """A Newton step for mu * change. It multiplies s, which so stays positive without a line search.

    The optimum meets every linear condition, so x and y stay there and the step is measured from it.
    """
    point, best, root = w.point, w.best, math.sqrt(change)
    for j in range(len(point.x)):
        total = 0.0 * mu
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            total += p.cones.signs[k] * (
                point.z[k] * (1.0 + change - best.s[k] * w.scaling.inverse[k]) - best.z[k]
            )
        w.system.right.x[j] = total
    fill(w.system.right.y, 0.0)
    kkt.solve_regularised(p.kkt, w.system, w.system.right, w.directions.step.x, w.directions.step.y)
    for j in range(len(point.x)):
        product = _weight(p, w, guide, j) * change * mu
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            ratio = (best.s[k] + p.cones.signs[k] * w.directions.step.x[j]) * w.scaling.inverse[k]
            s = point.s[k] = point.s[k] * root * _growth((ratio - 0.5 * (1.0 + change)) * (1.0 / root))
            point.z[k] = product / s


@kernel
def _add_response(p: Plan, w: Work, guide: Guide, refined: Mask, projected: Mask, probing: bool) -> Mask:
    """Add this point's part. Tells where it was projected, which is not where that would leave nothing."""
    right, along, moved = w.system.right.x, w.directions.probe.x, w.directions.step.x
    for j in range(len(right)):
        total = real(right, 0.0)
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            total += where(_is_held(w, j, k), p.cones.signs[k] * w.best.z[k], 0.0)
        right[j] = total
    _solve(p, w, refined, along)
    squared_norm = dot(along, right)
    projected &= squared_norm > 0.0
    if probing:
        for j in range(len(right)):
            right[j] = guide.probe[j]
        _solve(p, w, refined, moved)
        overlap = dot(along, right)
        projected &= overlap * (overlap / squared_norm) < (1.0 - ALONE) * dot(moved, right)
    copy(w.derivative.cotangent.x, right)
    _solve(p, w, refined, moved)
    share = where(projected, dot(along, right) / squared_norm, 0.0)
    for j in range(len(right)):
        w.directions.trial.x[j] += share * along[j] - moved[j]
    return projected


@kernel
def _solve(p: Plan, w: Work, refined: Mask, target: Vector) -> None:
    """target = M @ w.system.right.x."""
    fill(w.system.right.y, 0.0)
    kkt.solve(p.kkt, w.system, refined, target, w.directions.step.y)

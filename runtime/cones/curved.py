"""The operations of `product.py` for the cones other than the orthant. A model without any compiles none.

Each entry of such a cone has a slack column and a row of its own, Ax - s = b. The column stays equal to s
and the row's multiplier to z, so neither has a residual. The Newton system leaves the column out, and has
G = W^-1 on those rows instead. Near the boundary, a product with both W and G would lose every digit.
"""

import math

from dslc.program import Cone
from dslc.runtime.cones import nonsymmetric, rotated, second_order, semidefinite
from dslc.runtime.cones.layout import Curved, Place, Point, Scaling
from dslc.runtime.linalg.kkt import Sizes, System
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, rough_exp, rough_log, smaller, some, where
from dslc.runtime.simd.memory import Vector, real

SECOND_ORDER, EXPONENTIAL, POWER, SEMIDEFINITE, ROTATED = map(int, Cone)
# The line search raises the blocking by the first, plus the second times its excess over the floor.
SEARCH_START, SEARCH_GROWTH = 0.004, 0.3
HOPELESS = 1e12
ASTRAY = 0.3  # beyond this eccentricity, the second-order term would make a centring step overshoot
VANISHED = 1e-6  # a cone has no curvature that counts if s or z of each entry is below this share of its size
RELEASED = 1e-13  # a square curves even at its tip, so a rotated cone counts until all its z is below this
TOUCHING = 1e-3  # where s'z is below this share of its terms, both s and z are near the boundary


@inline
def _place(cones: Curved, number: int) -> Place:
    first, end = cones.coupling.starts[number], cones.coupling.starts[number + 1]
    return Place(cones.first + first, end - first, cones.memory[number], cones.coupling.offsets[number])


@inline
def _column(cones: Curved, k: int) -> int:
    """Of the entry k of s."""
    return cones.first_column + k - cones.first


@kernel
def move_inside(cones: Curved | None, point: Point, units: Vector, margin: Real) -> None:
    """Each cone starts at a multiple of its unit, which is as large as its part of x or as the margin."""
    if cones is None:
        return
    for number in range(len(cones.kinds)):
        cone, kind = _place(cones, number), cones.kinds[number]
        for k in range(cone.first, cone.first + cone.size):
            j = _column(cones, k)
            point.s[k], point.z[k] = larger(abs(point.x[j]), margin * units[j]), 0.0
        _fit_sizes(cones, number, point.s)
        if kind == SECOND_ORDER:
            point.z[cone.first] = 1.0
        elif kind == ROTATED:
            point.z[cone.first] = point.z[cone.first + 1] = rotated.UNIT
        elif kind == SEMIDEFINITE:
            for i in range(1, semidefinite.order_of(cone.size) + 1):
                point.z[cone.first + i * (i + 1) // 2 - 1] = 1.0
        else:
            for i in range(3):
                point.z[cone.first + i] = nonsymmetric.unit(cones.powers[number])[i]
        for k in range(cone.first, cone.first + cone.size):
            size = point.s[k]
            point.s[k] = point.x[_column(cones, k)] = point.z[k] * size
            point.z[k] /= size


@kernel
def _fit_sizes(cones: Curved, number: int, sizes: Vector) -> None:
    """Raise the entries' sizes to a scaling that maps the cone onto itself. Legs may stay unequal."""
    cone, kind = _place(cones, number), cones.kinds[number]
    tail = cone.first + (2 if kind in (ROTATED, POWER) else 0)
    size = real(sizes, 0.0)
    for k in range(tail, cone.first + cone.size):
        size = larger(size, sizes[k])
    if tail > cone.first:
        u, v, power = sizes[tail - 2], sizes[tail - 1], cones.powers[number] or 0.5
        growth = larger(size / rough_exp(power * rough_log(u) + (1.0 - power) * rough_log(v)), 1.0)
        sizes[tail - 2], sizes[tail - 1] = u * growth, v * growth
    for k in range(tail, cone.first + cone.size):
        sizes[k] = size


@kernel
def tie_multipliers(cones: Curved | None, point: Point) -> None:
    if cones is None:
        return
    for i in range(len(cones.coupling.rows)):
        point.y[cones.coupling.rows[i]] = point.z[cones.first + i]


@kernel
def scale(cones: Curved | None, point: Point, scaling: Scaling, system: System) -> None:
    if cones is None:
        return
    for number in range(len(cones.kinds)):
        cone, kind = _place(cones, number), cones.kinds[number]
        if kind == SECOND_ORDER:
            distance = second_order.scale(cone, cones.coupling.low_rank[number] > 0, point, scaling, system.G)
        elif kind == ROTATED:
            distance = rotated.scale(cone, cones.coupling.low_rank[number] > 0, point, scaling, system.G)
        elif kind == SEMIDEFINITE:
            distance = semidefinite.scale(cone, point, scaling, system.G)
        else:
            distance = nonsymmetric.scale(cone, cones.powers[number], point, scaling, system.G)
        scaling.eccentricities[number] = distance
        scaling.terms[number] = _terms(cones, number, point)
        if kind == ROTATED:
            scaling.terms[number] += _edge_terms(cones, cone.first, point, system.sizes)


@inline
def degree(kind: int, size: int) -> int:
    return 1 if _is_round(kind) else semidefinite.order_of(size) if kind == SEMIDEFINITE else 3


@inline
def _is_round(kind: int) -> bool:
    return kind in (SECOND_ORDER, ROTATED)


@inline
def _gap(cone: Place, point: Point) -> Real:
    total = real(point.s, 0.0)
    for k in range(cone.first, cone.first + cone.size):
        total += point.s[k] * point.z[k]
    return total


@inline
def _terms(cones: Curved, number: int, point: Point) -> Real:
    cone, total = _place(cones, number), real(point.s, 0.0)
    if cones.kinds[number] == SEMIDEFINITE:  # which terms cancel depends on the basis, so take a bound
        return semidefinite.trace(cone, point.s) * semidefinite.trace(cone, point.z)
    for k in range(cone.first, cone.first + cone.size):
        total += abs(point.s[k] * point.z[k])
    return total


@inline
def _edge_terms(cones: Curved, u: int, point: Point, sizes: Sizes) -> Real:
    """Where one leg of a rotated cone is 0 nothing cancels, but the boundary is as curved as elsewhere."""
    ratio = sizes.column_units[_column(cones, u)] / sizes.column_units[_column(cones, u + 1)]
    crossed = point.s[u] * point.z[u + 1] / ratio + point.s[u + 1] * point.z[u] * ratio
    return smaller(crossed, sizes.primal[0] * sizes.dual[0])


@kernel
def aim(
    cones: Curved | None,
    point: Point,
    scaling: Scaling,
    mu: Real,
    floor: Real,
    step: Point,
    shift: Real,
    weight: Real,
    target: Vector,
) -> None:
    if cones is None:
        return
    for number in range(len(cones.kinds)):
        cone, kind = _place(cones, number), cones.kinds[number]
        own = larger(mu, floor * scaling.terms[number] * (1.0 / degree(kind, cone.size)))
        landed = _gap(cone, point) < 3.0 * floor * scaling.terms[number]
        trust = where(landed & (scaling.eccentricities[number] > ASTRAY), 0.0, weight)
        if kind == SECOND_ORDER:
            second_order.aim(cone, point, scaling, own, step, shift, trust, target)
        elif kind == ROTATED:
            rotated.aim(cone, point, scaling, own, step, shift, trust, target)
        elif kind == SEMIDEFINITE:
            semidefinite.aim(cone, point, scaling, own, step, shift, trust, target)
        else:
            nonsymmetric.aim(cone, cones.powers[number], point, own, step, shift, trust, target)


@kernel
def eliminate(cones: Curved | None, target: Vector, system: System) -> None:
    if cones is None:
        return
    for i in range(len(cones.coupling.rows)):
        system.right.y[cones.coupling.rows[i]] += target[cones.first + i]


@kernel
def recover(cones: Curved | None, scaling: Scaling, target: Vector, step: Point) -> None:
    """ds = target - G dz, from G's factors. The rounding of its entries would carry s across the boundary."""
    if cones is None:
        return
    for i in range(len(cones.coupling.rows)):
        step.s[cones.first + i], step.z[cones.first + i] = (
            target[cones.first + i],
            step.y[cones.coupling.rows[i]],
        )
    for number in range(len(cones.kinds)):
        cone, kind = _place(cones, number), cones.kinds[number]
        if kind == SECOND_ORDER:
            second_order.subtract_scaled(cone, scaling, step.z, step.s)
        elif kind == ROTATED:
            rotated.subtract_scaled(cone, scaling, step.z, step.s)
        elif kind == SEMIDEFINITE:
            semidefinite.subtract_scaled(cone, scaling, step.z, step.s)
        else:
            nonsymmetric.subtract_scaled(cone, scaling, step.z, step.s)
    for k in range(cones.first, len(step.s)):
        step.x[_column(cones, k)] = step.s[k]


@kernel
def blocking(
    cones: Curved | None, point: Point, scaling: Scaling, step: Point, floor: Real, primal: Real, dual: Real
) -> tuple[Real, Real]:
    """Both sides get the same blocking, as they must move alike to stay near the path."""
    if cones is None:
        return primal, dual
    most = larger(larger(primal, dual), floor)
    for number in range(len(cones.kinds)):
        cone = _place(cones, number)
        if cones.kinds[number] == ROTATED:
            most = larger(most, rotated.blocking(cone, point.s, step.s))
            most = larger(most, rotated.blocking(cone, point.z, step.z))
        elif cones.kinds[number] == SECOND_ORDER:
            most = larger(most, second_order.blocking(cone, point.s, step.s))
            most = larger(most, second_order.blocking(cone, point.z, step.z))
    for number in range(len(cones.kinds)):
        if not _is_round(cones.kinds[number]):
            for side in range(2):
                v, dv = (point.z, step.z) if side else (point.s, step.s)
                at = _place(cones, number).first
                outside = most < HOPELESS
                while some(outside):
                    outside &= ~_is_inside(cones, number, dv, most, v, at, side > 0, scaling) & (
                        most < HOPELESS
                    )
                    most = where(outside, most + SEARCH_START + SEARCH_GROWTH * (most - floor), most)
    return most, most


@kernel
def _is_inside(
    cones: Curved, number: int, dv: Vector, weight: Real, v: Vector, at: int, dual: bool, scaling: Scaling
) -> Mask:
    if cones.kinds[number] == SEMIDEFINITE:
        return semidefinite.is_inside(_place(cones, number).size, dv, weight, v, at, scaling.scratch)
    return nonsymmetric.is_inside(cones.powers[number], dv, weight, v, at, dual)


@kernel
def escape(cones: Curved | None, scaling: Scaling, ray: Vector) -> Real:
    """Infinite unless the ray is inside them all."""
    zero = real(ray, 0.0)
    if cones is None:
        return zero
    outside = nowhere(zero > 0.0)
    for number in range(len(cones.kinds)):
        cone = _place(cones, number)
        at = _column(cones, cone.first)
        if cones.kinds[number] == SECOND_ORDER:
            outside |= ~second_order.is_inside(ray, at, cone.size)
        elif cones.kinds[number] == ROTATED:
            outside |= ~rotated.is_inside(ray, at, cone.size)
        else:
            outside |= ~_is_inside(cones, number, ray, zero, ray, at, False, scaling)
    return where(outside, math.inf, zero)


@kernel
def judge(
    cones: Curved | None, point: Point, scaling: Scaling, units: Vector, primal_scale: Real, dual_scale: Real
) -> tuple[Real, Real]:
    """How undecided the worst cone is, and the largest eccentricity of those that touch their boundary.

    A cone is decided once s'z has cancelled, or once each entry has a vanishing s or z, as at its tip.
    """
    undecided = eccentricity = real(point.s, 0.0)
    if cones is None:
        return undecided, eccentricity
    for number in range(len(cones.kinds)):
        cone = _place(cones, number)
        entries = pull = real(point.s, 0.0)
        for k in range(cone.first, cone.first + cone.size):
            unit = units[_column(cones, k)]
            s = abs(point.s[k]) / smaller(primal_scale * unit, 1.0)
            z = abs(point.z[k]) / smaller(dual_scale / unit, 1.0)
            entries, pull = larger(entries, smaller(s, z)), larger(pull, z)
        left = _gap(cone, point) / scaling.terms[number]
        undecided = larger(undecided, smaller(0.1 * entries, left))
        bends = pull > RELEASED if cones.kinds[number] == ROTATED else entries > VANISHED
        touching = (left < TOUCHING) & bends
        eccentricity = larger(eccentricity, where(touching, scaling.eccentricities[number], 0.0))
    return undecided, eccentricity

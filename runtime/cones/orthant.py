"""The non-negative orthant: bounds on single columns. Its barrier is -sum(log s), and its W is z / s."""

from dslc.program import NO_LIMIT
from dslc.runtime.cones.layout import Cones, Point, Scaling
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, where
from dslc.runtime.simd.memory import Vector, real

NARROW = 1e-6  # the least margin, as a share of the usual one, between bounds that touch or cross
SPREAD = 10.0  # Gondzio's correctors aim to keep each s * z within this factor of their mean


@inline
def box(cones: Cones, limits: Vector, j: int) -> tuple[Real, Real]:
    """The tightest lower and upper limits of a column."""
    lower, upper = real(limits, -NO_LIMIT), real(limits, NO_LIMIT)
    for k in range(cones.starts[j], cones.starts[j + 1]):
        if cones.signs[k] > 0.0:
            lower = larger(lower, limits[k])
        else:
            upper = smaller(upper, -limits[k])
    return lower, upper


@kernel
def move_inside(
    cones: Cones, point: Point, limits: Vector, units: Vector, margin: Real, pins: Vector
) -> None:
    """A column whose bounds leave less room than that goes half way between them."""
    for j in range(len(point.x)):
        lower, upper = box(cones, limits, j)
        usual = margin * units[j]
        room = where(upper - lower > NARROW * usual, smaller(usual, 0.5 * (upper - lower)), usual)
        x = larger(smaller(point.x[j], upper - room), lower + room)
        x = point.x[j] = where(pins[j] > 0.0, point.x[j], x)
        for k in range(cones.starts[j], cones.starts[j + 1]):
            point.s[k] = larger(cones.signs[k] * x - limits[k], room)
            point.z[k] = 1.0 / point.s[k]


@kernel
def scale(cones: Cones, point: Point, scaling: Scaling, diagonal: Vector) -> None:
    for k in range(cones.bounds):
        inverse = scaling.inverse[k] = 1.0 / point.s[k]
        diagonal[cones.columns[k]] += point.z[k] * inverse


@kernel
def aim(
    cones: Cones,
    point: Point,
    scaling: Scaling,
    mu: Real,
    step: Point,
    shift: Real,
    weight: Real,
    target: Vector,
) -> None:
    for k in range(cones.bounds):
        s, z = point.s[k], point.z[k]
        second_order = (step.s[k] + shift * s) * (step.z[k] + shift * z)
        target[k] = (mu - s * z - weight * second_order) / z


@kernel
def eliminate(
    cones: Cones, point: Point, scaling: Scaling, target: Vector, share: Real, residual: Vector, right: Vector
) -> None:
    for k in range(cones.bounds):
        pull = point.z[k] * scaling.inverse[k] * (target[k] - share * residual[k])
        right[cones.columns[k]] += cones.signs[k] * pull


@kernel
def recover(
    cones: Cones, point: Point, scaling: Scaling, target: Vector, share: Real, residual: Vector, step: Point
) -> tuple[Real, Real]:
    primal = dual = real(target, 0.0)
    for k in range(cones.bounds):
        ds = step.s[k] = cones.signs[k] * step.x[cones.columns[k]] + share * residual[k]
        growth = (target[k] - ds) * scaling.inverse[k]  # dz / z
        step.z[k] = point.z[k] * growth
        primal = larger(primal, -ds * scaling.inverse[k])
        dual = larger(dual, -growth)
    return primal, dual


@kernel
def recentre(cones: Cones, point: Point, scaling: Scaling, step: Point, length: Real, target: Vector) -> None:
    total = real(target, 0.0)
    for k in range(cones.bounds):
        total += larger(_product_after(point, step, length, k), 0.0)
    low = total / (SPREAD * cones.bounds)
    high = total * SPREAD / cones.bounds
    for k in range(cones.bounds):
        product = _product_after(point, step, length, k)
        change = larger(smaller(larger(product, low), high) - product, -high)
        target[k] += change / (length * point.z[k])


@inline
def _product_after(point: Point, step: Point, length: Real, k: int) -> Real:
    return (point.s[k] + length * step.s[k]) * (point.z[k] + length * step.z[k])


@kernel
def escape(cones: Cones, limits: Vector, units: Vector, ray: Vector) -> Real:
    total = real(ray, 0.0)
    for k in range(cones.bounds):
        j = cones.columns[k]
        total += where(limits[k] > -NO_LIMIT, larger(-cones.signs[k] * ray[j], 0.0), 0.0) / units[j]
    return total

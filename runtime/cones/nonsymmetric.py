"""The exponential and power cones, with the scaling and the corrector of Dahl and Andersen (2022).

A `power` of 0 stands for the exponential cone. Each cone, and its dual, is after a change of coordinates

    r <= phi(p, q) = p log(q / p),    or    |r| <= phi(p, q) = p^power q^(1 - power).

Z is the multiplier in those coordinates, and S the slack in the dual ones, so that S'Z = s'z. The barrier is
F(Z) = -log(phi - r) - log p - log q, or -log(phi - r) - log(phi + r) - (1 - power) log p - power log q.
The Hessian of phi is -bend * bb', with b = (1 / p, -1 / q, 0).
"""

import math
from typing import NamedTuple, TypeAlias

from dslc.runtime.cones.layout import Place, Point, Scaling
from dslc.runtime.simd.elementary import exp, log
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Vector

Triple: TypeAlias = tuple[Real, Real, Real]

EXPONENTIAL_UNIT = (-1.051383945322714, 0.556409619469370, 1.258967884768947)  # its own inverse
NEWTON_STEPS = 5
SMALL = 3e-3  # a Newton step of this share, or a series cut off at this size, leaves about its square
CENTRAL = 1e-5  # nearer the path than this, the second secant equation is mostly rounding, and is left out


class Barrier(NamedTuple):
    """The parts of F and of its derivatives at a point."""

    per_p: Real
    per_q: Real
    slope_p: Real  # of phi
    slope_q: Real
    bend: Real
    above: Real  # 1 / (phi - r)
    below: Real  # 1 / (phi + r), or 0
    weight_p: Real  # of log p
    weight_q: Real


def memory_needed(size: int) -> tuple[int, int]:
    """For the three vectors whose squares make up G, and for scratch."""
    return 9, 0


@inline
def unit(power: float) -> tuple[float, float, float]:
    return (math.sqrt(1.0 + power), math.sqrt(2.0 - power), 0.0) if power else EXPONENTIAL_UNIT


@inline
def _read(dv: Vector, weight: Real, v: Vector, at: int) -> Triple:
    return dv[at] + weight * v[at], dv[at + 1] + weight * v[at + 1], dv[at + 2] + weight * v[at + 2]


@inline
def _dot(a: Triple, b: Triple) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _add(a: Triple, factor: Real, b: Triple) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def _from_multiplier(power: float, z: Triple) -> Triple:
    return (z[0] * (1.0 / power), z[1] * (1.0 / (1.0 - power)), z[2]) if power else (-z[0], z[2], z[0] - z[1])


@inline
def _from_slack(power: float, s: Triple) -> Triple:
    return (power * s[0], (1.0 - power) * s[1], s[2]) if power else (-s[0] - s[1], s[2], -s[1])


@inline
def _to_slack(power: float, S: Triple) -> Triple:
    return (S[0] * (1.0 / power), S[1] * (1.0 / (1.0 - power)), S[2]) if power else (S[2] - S[0], -S[2], S[1])


@inline
def _height(power: float, p: Real, q: Real) -> Real:
    """phi."""
    return q * exp(power * log(p / q)) if power else p * log(q / p)


@kernel
def is_inside(power: float, dv: Vector, weight: Real, v: Vector, at: int, dual: bool) -> Mask:
    """Whether dv + weight * v is in the cone, or in its dual."""
    given = _read(dv, weight, v, at)
    p, q, r = _from_multiplier(power, given) if dual else given if power else (given[1], given[2], given[0])
    return (p > 0.0) & (q > 0.0) & (_height(power, p, q) > (abs(r) if power else r))


@kernel
def _barrier(power: float, Z: Triple) -> Barrier:
    p, q, r = Z
    per_p, per_q, phi, zero = 1.0 / p, 1.0 / q, _height(power, p, q), 0.0 * p
    if not power:
        return Barrier(
            per_p, per_q, phi * per_p - 1.0, p * per_q, p, 1.0 / (phi - r), zero, zero + 1.0, zero + 1.0
        )
    rest = 1.0 - power
    slope_p, slope_q = power * phi * per_p, rest * phi * per_q
    above, below = 1.0 / (phi - r), 1.0 / (phi + r)
    return Barrier(
        per_p, per_q, slope_p, slope_q, power * rest * phi, above, below, zero + rest, zero + power
    )


@inline
def _normals(F: Barrier) -> tuple[Triple, Triple]:
    """The gradients of log(phi - r) and of log(phi + r)."""
    return (F.above * F.slope_p, F.above * F.slope_q, -F.above), (
        F.below * F.slope_p,
        F.below * F.slope_q,
        F.below,
    )


@inline
def _inverse(F: Barrier) -> Triple:
    """Minus the gradient."""
    both = F.above + F.below
    return both * F.slope_p + F.weight_p * F.per_p, both * F.slope_q + F.weight_q * F.per_q, F.below - F.above


@kernel
def _solve_hessian(F: Barrier, Z: Triple, v: Triple) -> tuple[Triple, Real]:
    """H^-1 v and v'H^-1 v. r is eliminated by hand, as the entries of H would cancel near the boundary."""
    p, q = Z[0], Z[1]
    above, below = F.above * F.above, F.below * F.below
    per_pivot = 1.0 / (above + below)
    tilt, rest = (above - below) * per_pivot, 4.0 * above * below * per_pivot
    gp, gq, bend = p * F.slope_p, q * F.slope_q, F.bend * (F.above + F.below)
    yp, yq = p * v[0] + tilt * gp * v[2], q * v[1] + tilt * gq * v[2]
    determinant = bend * (F.weight_p + F.weight_q) + F.weight_p * F.weight_q
    determinant += rest * (bend * (gp + gq) * (gp + gq) + F.weight_q * gp * gp + F.weight_p * gq * gq)
    per_determinant, shared, across = 1.0 / determinant, bend * (yp + yq), rest * (gq * yp - gp * yq)
    xp = (shared + F.weight_q * yp + gq * across) * per_determinant
    xq = (shared + F.weight_p * yq - gp * across) * per_determinant
    solution = p * xp, q * xq, v[2] * per_pivot + tilt * (gp * xp + gq * xq)
    return solution, xp * yp + xq * yq + v[2] * v[2] * per_pivot


@kernel
def _conjugate(power: float, s: Triple) -> Triple:
    """The Z whose inverse is this slack. Newton's method finds the one number t that it depends on."""
    x, y, z = s
    if not power:  # t + log(1 + t) = room
        room = larger(log(z / y) - x / y, 1e-300)
        t, moving = 0.5 * room + room * room / (16.0 + 4.0 * room), room > 0.0
        for _ in range(NEWTON_STEPS):
            moving &= t > SMALL
            if not some(moving):
                break
            change = where(moving, (room - t - log(1.0 + t)) * (1.0 + t) / (2.0 + t), 0.0)
            t += change
            moving &= abs(change) > SMALL * t
        p = 1.0 / (t * y)
        return p, (1.0 + 1.0 / t) / z, -p * (x / y + t) - 1.0 / y

    # share * mean(t)^2 + 2t = 1, where mean(t) = (1 + a t)^power (1 + b t)^(1 - power).
    a, b, phi = (1.0 - power) / power, power / (1.0 - power), _height(power, x, y)
    share = (z / phi) * (z / phi)
    least = larger((1.0 - share) / (2.0 + 2.0 * share), 1e-300)
    t, mean = least, 1.0 + least
    moving = least * (a + b) > 0.01 * SMALL
    for _ in range(NEWTON_STEPS):
        if not some(moving):
            break
        exact = _height(power, 1.0 + a * t, 1.0 + b * t)
        growth = (1.0 - power) / (1.0 + a * t) + power / (1.0 + b * t)
        squared = share * exact * exact
        change = (1.0 - 2.0 * t - squared) / (2.0 + 2.0 * squared * growth)
        t = where(moving, smaller(larger(t + change, 0.5 * least), 0.5), t)
        mean = where(moving, exact * (1.0 + growth * change), mean)
        moving &= abs(change) > SMALL * t
    return (1.0 / t + a) / x, (1.0 / t + b) / y, -z * (mean / phi) * (mean / phi) / t


@kernel
def scale(cone: Place, power: float, point: Point, scaling: Scaling, G: Vector) -> Real:
    """G is the BFGS update of mu H that maps z to s, and the inverse of s to that of z: three squares."""
    zero = 0.0 * point.s[cone.first]
    s = _read(point.s, zero, point.s, cone.first)
    S, Z = _from_slack(power, s), _from_multiplier(power, _read(point.z, zero, point.z, cone.first))
    F, mu = _barrier(power, Z), _dot(S, Z) / 3.0
    inverse = _inverse(F)
    dS, dZ = _add(S, -mu, inverse), _add(Z, -mu, _conjugate(power, s))
    eccentricity = _dot(dS, dZ) / (3.0 * mu)

    # On the path those two vanish. Then dZ is the direction of r, and dS what mu H makes of it off the ray.
    above, below = _normals(F)
    column = _add(
        _add(_add((zero, zero, zero), -mu * F.above, above), mu * F.below, below),
        -mu * inverse[2] / 3.0,
        inverse,
    )
    dS, dZ = (
        _choose(eccentricity > CENTRAL, dS, column),
        _choose(eccentricity > CENTRAL, dZ, (zero, zero, zero + 1.0)),
    )
    axis = Z[1] * dZ[2] - Z[2] * dZ[1], Z[2] * dZ[0] - Z[0] * dZ[2], Z[0] * dZ[1] - Z[1] * dZ[0]

    for e in range(6):
        G[cone.block + e] = 0.0
    _add_square(cone, 0, 1.0 / (3.0 * mu), s, scaling.memory, G)
    _add_square(cone, 1, 1.0 / _dot(dS, dZ), _to_slack(power, dS), scaling.memory, G)
    _add_square(cone, 2, mu / _solve_hessian(F, Z, axis)[1], _to_slack(power, axis), scaling.memory, G)
    return eccentricity


@inline
def _choose(first: Mask, a: Triple, b: Triple) -> Triple:
    return where(first, a[0], b[0]), where(first, a[1], b[1]), where(first, a[2], b[2])


@kernel
def _add_square(cone: Place, number: int, weight: Real, v: Triple, memory: Vector, G: Vector) -> None:
    at, e, root = cone.memory + 3 * number, cone.block, math.sqrt(weight)
    for j in range(3):
        memory[at + j] = root * v[j]
        for i in range(j + 1):
            G[e] += memory[at + i] * memory[at + j]
            e += 1


@kernel
def subtract_scaled(cone: Place, scaling: Scaling, dz: Vector, target: Vector) -> None:
    memory, k = scaling.memory, cone.first
    for at in range(cone.memory, cone.memory + 9, 3):
        along = memory[at] * dz[k] + memory[at + 1] * dz[k + 1] + memory[at + 2] * dz[k + 2]
        for i in range(3):
            target[k + i] -= along * memory[at + i]


@kernel
def aim(
    cone: Place, power: float, point: Point, mu: Real, step: Point, shift: Real, weight: Real, target: Vector
) -> None:
    """The second-order term is -F'''[u, v] / 2, with u = dZ and v = H^-1 dS."""
    at, zero = cone.first, 0.0 * mu
    Z = _from_multiplier(power, _read(point.z, zero, point.z, at))
    F = _barrier(power, Z)
    u = _from_multiplier(power, _read(step.z, shift, point.z, at))
    v = _solve_hessian(F, Z, _from_slack(power, _read(step.s, shift, point.s, at)))[0]

    up, uq, vp, vq = u[0] * F.per_p, u[1] * F.per_q, v[0] * F.per_p, v[1] * F.per_q
    bu, bv, half_bend = up - uq, vp - vq, 0.5 * F.bend * (F.above + F.below)
    growth = power if power else 1.0  # the bend is p^growth q^(1 - growth), times a constant
    by_p = F.weight_p * up * vp - half_bend * (growth * bu * bv - bv * up - bu * vp)
    by_q = F.weight_q * uq * vq - half_bend * ((1.0 - growth) * bu * bv + bv * uq + bu * vq)
    term = by_p * F.per_p, by_q * F.per_q, zero
    for side in range(2 if power else 1):
        normal = _normals(F)[side]
        au, av, bend = _dot(normal, u), _dot(normal, v), 0.5 * F.bend * (F.below if side else F.above)
        term = _add(term, au * av + bend * bu * bv, normal)
        term = _add(term, bend * (bu * av + bv * au), (F.per_p, -F.per_q, zero))

    wanted = _to_slack(power, _add(_add((zero, zero, zero), mu, _inverse(F)), -weight, term))
    for k in range(3):
        target[at + k] = wanted[k] - point.s[at + k]

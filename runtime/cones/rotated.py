"""The rotated cone |x|^2 <= 2uv, which is the second-order cone of (u + v, u - v) / sqrt(2) and x.

Those sums would round the smaller of u and v away, and a square's u is often far from its v, which is 1. But
the cone stays the same if u is divided, and v multiplied, by any stretch. So each operation turns its vectors
with the stretch that makes u and v alike, calls the second-order cone's, and turns them back. Multipliers
take the inverse stretch. A cone's memory holds the stretch after the second-order cone's numbers.
"""

import math
from typing import TypeAlias

from dslc.runtime.cones import second_order
from dslc.runtime.cones.layout import Place, Point, Scaling
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real
from dslc.runtime.simd.memory import Vector, real

Legs: TypeAlias = tuple[Real, Real]

UNIT = math.sqrt(0.5)  # u and v of the point that is its own inverse


def memory_needed(size: int) -> tuple[int, int]:
    own, scratch = second_order.memory_needed(size)
    return own + 1, scratch


@inline
def _stretch_at(cone: Place) -> int:
    return cone.memory + second_order.memory_needed(cone.size)[0]


@inline
def _read(v: Vector, at: int) -> Legs:
    return v[at], v[at + 1]


@inline
def _write(legs: Legs, v: Vector, at: int) -> None:
    v[at], v[at + 1] = legs


@inline
def _turned(legs: Legs, stretch: Real, shrink: Real) -> Legs:
    """`shrink` is one over the stretch."""
    u, v = legs[0] * (UNIT * shrink), legs[1] * (UNIT * stretch)
    return u + v, u - v


@inline
def _turn_back(stretch: Real, shrink: Real, v: Vector, first: int, second: int) -> None:
    v[first], v[second] = (v[first] + v[second]) * (UNIT * stretch), (v[first] - v[second]) * (UNIT * shrink)


@kernel
def scale(cone: Place, low_rank: bool, point: Point, scaling: Scaling, G: Vector) -> Real:
    at, e = cone.first, cone.block
    s, z = _read(point.s, at), _read(point.z, at)
    stretch = scaling.memory[_stretch_at(cone)] = math.sqrt(math.sqrt(s[0] / s[1] * (z[1] / z[0])))
    shrink = 1.0 / stretch
    _write(_turned(s, stretch, shrink), point.s, at)
    _write(_turned(z, shrink, stretch), point.z, at)
    eccentricity = second_order.scale(cone, low_rank, point, scaling, G)
    _write(s, point.s, at)
    _write(z, point.z, at)

    # G is turned back from both sides, with the very numbers that turn a vector.
    a, b = UNIT * stretch, UNIT * shrink
    if low_rank:
        _write((2.0 * G[e] * (a * a), 2.0 * G[e] * (b * b)), G, e)
        for start in (e + cone.size, e + 2 * cone.size):
            _turn_back(stretch, shrink, G, start, start + 1)
        return eccentricity
    total, difference, off = G[e] + G[e + 2], G[e] - G[e + 2], 2.0 * G[e + 1]
    G[e], G[e + 1], G[e + 2] = (total + off) * (a * a), difference * (a * b), (total - off) * (b * b)
    for j in range(2, cone.size):
        start = e + j * (j + 1) // 2
        _turn_back(stretch, shrink, G, start, start + 1)
    return eccentricity


@kernel
def aim(
    cone: Place,
    point: Point,
    scaling: Scaling,
    mu: Real,
    step: Point,
    shift: Real,
    weight: Real,
    target: Vector,
) -> None:
    at, stretch = cone.first, scaling.memory[_stretch_at(cone)]
    shrink = 1.0 / stretch
    s, z, ds, dz = _read(point.s, at), _read(point.z, at), _read(step.s, at), _read(step.z, at)
    _write(_turned(s, stretch, shrink), point.s, at)
    _write(_turned(z, shrink, stretch), point.z, at)
    _write(_turned(ds, stretch, shrink), step.s, at)
    _write(_turned(dz, shrink, stretch), step.z, at)
    second_order.aim(cone, point, scaling, mu, step, shift, weight, target)
    _turn_back(stretch, shrink, target, at, at + 1)
    _write(s, point.s, at)
    _write(z, point.z, at)
    _write(ds, step.s, at)
    _write(dz, step.z, at)


@kernel
def subtract_scaled(cone: Place, scaling: Scaling, dz: Vector, target: Vector) -> None:
    at, stretch = cone.first, scaling.memory[_stretch_at(cone)]
    shrink, legs = 1.0 / stretch, _read(dz, at)
    _write(_turned(legs, shrink, stretch), dz, at)
    _write(_turned(_read(target, at), stretch, shrink), target, at)
    second_order.subtract_scaled(cone, scaling, dz, target)
    _turn_back(stretch, shrink, target, at, at + 1)
    _write(legs, dz, at)


@inline
def is_inside(v: Vector, at: int, size: int) -> Mask:
    squares = real(v, 0.0)
    for k in range(at + 2, at + size):
        squares += v[k] * v[k]
    return (v[at] > 0.0) & (2.0 * v[at] * v[at + 1] > squares)


@kernel
def blocking(cone: Place, v: Vector, dv: Vector) -> Real:
    at = cone.first
    legs, moves = _read(v, at), _read(dv, at)
    stretch = math.sqrt(legs[0] / legs[1])
    shrink = 1.0 / stretch
    _write(_turned(legs, stretch, shrink), v, at)
    _write(_turned(moves, stretch, shrink), dv, at)
    found = second_order.blocking(cone, v, dv)
    _write(legs, v, at)
    _write(moves, dv, at)
    return found

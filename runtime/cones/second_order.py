"""The second-order cone |s1| <= s0, with Nesterov and Todd's scaling.

With J = diag(1, -1, ..., -1), det s = s'Js and the inverse of s is Js / det s. The scaling is
G = eta^2 (2ww' - J) with det w = 1. Its root R maps z, and its inverse s, to the same point lambda.
A cone's memory holds eta, det lambda, w and lambda.
"""

import math

from dslc.runtime.cones.layout import Place, Point, Scaling
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger
from dslc.runtime.simd.memory import Vector, real

_ETA, _DETERMINANT, _W = range(3)


@inline
def memory_needed(size: int) -> tuple[int, int]:
    """For the cone's own scaling, and for scratch."""
    return _W + 2 * size, 2 * size


@inline
def _tail_product(a: Vector, i: int, b: Vector, j: int, size: int) -> Real:
    total = real(a, 0.0)
    for k in range(1, size):
        total += a[i + k] * b[j + k]
    return total


@inline
def _root_determinant(v: Vector, at: int, size: int) -> Real:
    norm = math.sqrt(_tail_product(v, at, v, at, size))
    return math.sqrt((v[at] - norm) * (v[at] + norm))


@kernel
def scale(cone: Place, low_rank: bool, point: Point, scaling: Scaling, G: Vector) -> Real:
    s, z, memory, at, size = point.s, point.z, scaling.memory, cone.first, cone.size
    w, lam = cone.memory + _W, cone.memory + _W + size
    root_s, root_z = _root_determinant(s, at, size), _root_determinant(z, at, size)
    per_s, per_z = 1.0 / root_s, 1.0 / root_z
    cosine = larger((s[at] * z[at] + _tail_product(s, at, z, at, size)) * (per_s * per_z), 1.0)
    gamma, length = math.sqrt(0.5 + 0.5 * cosine), math.sqrt(root_s * root_z)
    s0, z0, half = s[at] * per_s, z[at] * per_z, 0.5 / gamma
    common = length / (s0 + z0 + 2.0 * gamma)
    for k in range(1, size):
        sk, zk = s[at + k] * per_s, z[at + k] * per_z
        memory[w + k] = (sk - zk) * half
        memory[lam + k] = ((gamma + z0) * sk + (gamma + s0) * zk) * common
    tail = _tail_product(memory, w, memory, w, size)
    memory[w], memory[lam] = math.sqrt(1.0 + tail), length * gamma
    memory[cone.memory + _ETA], memory[cone.memory + _DETERMINANT] = length * per_z, length * length
    if low_rank:
        _write_low_rank(cone, memory, root_s * per_z, math.sqrt(tail), G)
    else:
        _write_dense(cone, memory, root_s * per_z, G)
    return 4.0 * _tail_product(memory, lam, memory, lam, size) / (memory[lam] * memory[lam])


@kernel
def _write_dense(cone: Place, memory: Vector, squared_eta: Real, G: Vector) -> None:
    w, e = cone.memory + _W, cone.block
    for j in range(cone.size):
        scaled = 2.0 * squared_eta * memory[w + j]
        for i in range(j + 1):
            G[e + i] = scaled * memory[w + i]
        G[e + j] += squared_eta if j else -squared_eta
        e += j + 1


@kernel
def _write_low_rank(cone: Place, memory: Vector, squared_eta: Real, norm: Real, G: Vector) -> None:
    """G / eta^2 has the eigenvalues (w0 + |w1|)^2 and its inverse along (1, +-w1 / |w1|), and else 1."""
    w, d, u, v = cone.memory + _W, cone.block, cone.block + cone.size, cone.block + 2 * cone.size
    stretch, per_norm = memory[w] + norm, 1.0 / larger(norm, 1e-150)
    G[d], G[u] = squared_eta, math.sqrt(squared_eta * norm * stretch)
    G[v] = G[u] / stretch
    for k in range(1, cone.size):
        direction = memory[w + k] * per_norm
        G[d + k], G[u + k], G[v + k] = squared_eta, G[u] * direction, -G[v] * direction


@kernel
def _rotate(cone: Place, scaling: Scaling, sign: float, factor: Real, v: Vector, at: int) -> None:
    """Multiply v by factor * R / eta, or for the sign -1 by factor times the inverse of that."""
    memory, w = scaling.memory, cone.memory + _W
    along = _tail_product(memory, w, v, at, cone.size)
    weight = sign * v[at] + along / (1.0 + memory[w])
    v[at] = factor * (memory[w] * v[at] + sign * along)
    for k in range(1, cone.size):
        v[at + k] = factor * (v[at + k] + weight * memory[w + k])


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
    memory, both, at, size = scaling.memory, scaling.scratch, cone.first, cone.size
    eta, lam = memory[cone.memory + _ETA], cone.memory + _W + size
    for k in range(size):
        both[k] = step.s[at + k] + shift * point.s[at + k]
        both[size + k] = step.z[at + k] + shift * point.z[at + k]
    _rotate(cone, scaling, -1.0, 1.0 / eta, both, 0)
    _rotate(cone, scaling, 1.0, eta, both, size)

    # Solve lambda o t = mu e - weight (ds o dz) in the scaled space, where a o b = (a'b, a0 b1 + b0 a1).
    head = mu - weight * (both[0] * both[size] + _tail_product(both, 0, both, size, size))
    for k in range(1, size):
        target[at + k] = -weight * (both[0] * both[size + k] + both[size] * both[k])
    along = _tail_product(memory, lam, target, at, size)
    head = target[at] = (memory[lam] * head - along) / memory[cone.memory + _DETERMINANT]
    per_head = 1.0 / memory[lam]
    for k in range(1, size):
        target[at + k] = (target[at + k] - head * memory[lam + k]) * per_head
    _rotate(cone, scaling, 1.0, eta, target, at)
    for k in range(size):
        target[at + k] -= point.s[at + k]


@kernel
def subtract_scaled(cone: Place, scaling: Scaling, dz: Vector, target: Vector) -> None:
    memory, at, w = scaling.memory, cone.first, cone.memory + _W
    squared_eta = memory[cone.memory + _ETA] * memory[cone.memory + _ETA]
    along = 2.0 * (memory[w] * dz[at] + _tail_product(memory, w, dz, at, cone.size))
    for k in range(cone.size):
        target[at + k] -= squared_eta * (along * memory[w + k] + (dz[at + k] if k else -dz[at]))


@inline
def is_inside(v: Vector, at: int, size: int) -> Mask:
    return v[at] > math.sqrt(_tail_product(v, at, v, at, size))


@kernel
def blocking(cone: Place, v: Vector, dv: Vector) -> Real:
    """Minus the least eigenvalue of dv, once the cone is turned so that v is its unit."""
    at, size = cone.first, cone.size
    per_root = 1.0 / _root_determinant(v, at, size)
    head = (v[at] * dv[at] - _tail_product(v, at, dv, at, size)) * per_root
    weight, squares = (head + dv[at]) / (v[at] * per_root + 1.0) * per_root, real(v, 0.0)
    for k in range(1, size):
        entry = dv[at + k] - weight * v[at + k]
        squares += entry * entry
    return (math.sqrt(squares) - head) * per_root

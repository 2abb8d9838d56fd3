"""The projection onto second-order cones |x| <= t, and its adjoint. A model without any compiles neither.

A point outside both the cone and its negative goes to (t + |x|) / 2 times (1, x / |x|). That is the nearest
point in the metric D too, since a cone's columns share one D and have no h. Each is a slack, so its one
entry in A is -1.
"""

import math

from dslc.runtime.ipm.layout import Plan
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.torch.projectnet.kernels.layout import SecondOrder

TINY = 1e-150  # stands for a norm of 0 in a divisor


@inline
def _row(p: Plan, j: int) -> int:
    return p.rows[p.column_starts[j]]


@inline
def _tail_norm(z: Vector, head: int, end: int) -> Real:
    squares = real(z, 0.0)
    for k in range(head + 1, end):
        squares += z[k] * z[k]
    return math.sqrt(squares)


@inline
def _shrinkage(t: Real, norm: Real) -> Real:
    """What the projection multiplies x by."""
    return where(norm <= t, 1.0, where(norm <= -t, 0.0, 0.5 + 0.5 * t / larger(norm, TINY)))


@kernel
def project(cones: SecondOrder | None, p: Plan, w: Vector, residual: Vector) -> None:
    """Note the cones' part of w in `cones.z` and project it. The residual Aw - b follows."""
    if cones is None:
        return
    z = cones.z
    first = len(w) - len(z)
    for k in range(len(z)):
        z[k] = w[first + k]
    for number in range(len(cones.starts) - 1):
        head, end = cones.starts[number], cones.starts[number + 1]
        norm = _tail_norm(z, head, end)
        shrinkage = _shrinkage(z[head], norm)
        w[first + head] = larger(z[head], shrinkage * norm)
        for k in range(head + 1, end):
            w[first + k] = shrinkage * z[k]
    for k in range(len(z)):
        residual[_row(p, first + k)] += z[k] - w[first + k]


@kernel
def pull_back(cones: SecondOrder | None, by_w: Vector) -> None:
    """Turn the gradient with respect to the projection of `cones.z` into that with respect to z."""
    if cones is None:
        return
    z = cones.z
    first = len(by_w) - len(z)
    for number in range(len(cones.starts) - 1):
        head, end = cones.starts[number], cones.starts[number + 1]
        norm = _tail_norm(z, head, end)
        shrinkage = _shrinkage(z[head], norm)
        per_norm = 1.0 / larger(norm, TINY)
        radial = real(z, 0.0)
        for k in range(head + 1, end):
            radial += z[k] * by_w[first + k]
        radial *= per_norm
        on_surface = norm > abs(z[head])
        by_t = where(on_surface, 0.5 * (by_w[first + head] + radial), shrinkage * by_w[first + head])
        along_x = where(on_surface, (by_t - shrinkage * radial) * per_norm, 0.0)
        by_w[first + head] = by_t
        for k in range(head + 1, end):
            by_w[first + k] = shrinkage * by_w[first + k] + along_x * z[k]


@kernel
def measure_excess(cones: SecondOrder | None, p: Plan, w: Vector, residual: Vector, excess: Vector) -> None:
    """Put |x| - t at the row of each cone's t, where (t, x) are the values of its rows and not its slacks."""
    if cones is None:
        return
    first = len(w) - len(cones.z)
    for number in range(len(cones.starts) - 1):
        head, end = first + cones.starts[number], first + cones.starts[number + 1]
        squares = real(w, 0.0)
        for j in range(head + 1, end):
            value = residual[_row(p, j)] + w[j]
            squares += value * value
        excess[_row(p, head)] = math.sqrt(squares) - (residual[_row(p, head)] + w[head])

"""The cone of semidefinite matrices, with Nesterov and Todd's scaling.

A matrix is held as its upper triangle by columns, with the entries off the diagonal times sqrt(2). The
scaling is G(X) = P X P with P = RR', where R'ZR = R^-1 S R^-T is the diagonal matrix lambda. R comes from
the singular values of the product of both Cholesky factors, by Jacobi's rotations, which suit lanes.

A cone's memory holds lambda, R and R^-T. Full matrices go by columns, from an offset in a vector.
"""

import math

from dslc.runtime.cones.layout import Place, Point, Scaling
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, some, where
from dslc.runtime.simd.memory import Vector, real

ORTHOGONAL = 1e-8  # the cosine of two columns below which they are not rotated
MAX_SWEEPS = 30


@inline
def _root_half(like: Vector) -> Real:
    """In the vector's own precision, or G's entries and its factors would disagree in extended precision."""
    return math.sqrt(real(like, 0.5))


@inline
def order_of(size: int) -> int:
    return int(math.sqrt(2.0 * size))


def memory_needed(size: int) -> tuple[int, int]:
    """For the cone's own scaling, and for scratch."""
    n = order_of(size)
    return n + 2 * n * n, 4 * n * n


@kernel
def _unpack(n: int, dv: Vector, weight: Real, v: Vector, at: int, M: Vector, m: int) -> None:
    """M = dv + weight * v."""
    root_half = _root_half(v)
    for j in range(n):
        for i in range(j + 1):
            entry = dv[at] + weight * v[at]
            M[m + n * j + i] = M[m + n * i + j] = entry if i == j else root_half * entry
            at += 1


@inline
def _column_product(n: int, A: Vector, a: int, B: Vector, b: int) -> Real:
    total = real(A, 0.0)
    for k in range(n):
        total += A[a + k] * B[b + k]
    return total


@kernel
def _transposed_times(n: int, A: Vector, a: int, B: Vector, b: int, C: Vector, c: int) -> None:
    """C = A'B."""
    for j in range(n):
        for i in range(n):
            C[c + n * j + i] = _column_product(n, A, a + n * i, B, b + n * j)


@kernel
def _transpose(n: int, A: Vector, a: int, B: Vector, b: int) -> None:
    for j in range(n):
        for i in range(n):
            B[b + n * j + i] = A[a + n * i + j]


@kernel
def _cholesky(n: int, M: Vector, m: int) -> Mask:
    """Overwrite M = U'U with U, whose diagonal is kept inverted. Tells if M is definite."""
    definite = ~nowhere(M[m] > 0.0)
    for j in range(n):
        column = m + n * j
        for i in range(j):
            M[column + i] = (M[column + i] - _column_product(i, M, m + n * i, M, column)) * M[m + n * i + i]
        pivot = M[column + j] - _column_product(j, M, column, M, column)
        definite &= pivot > 0.0
        M[column + j] = 1.0 / math.sqrt(abs(pivot))
    return definite


@kernel
def _lower_factor(n: int, v: Vector, at: int, scratch: Vector, L: Vector, l: int) -> None:  # noqa: E741
    _unpack(n, v, real(v, 0.0), v, at, scratch, 0)
    _cholesky(n, scratch, 0)
    for j in range(n):
        for i in range(n):
            L[l + n * j + i] = scratch[n * i + j] if i > j else real(v, 0.0)
        L[l + n * j + j] = 1.0 / scratch[n * j + j]


@kernel
def _orthogonalise(n: int, M: Vector, m: int, V: Vector, v: int) -> None:
    """Rotate pairs of M's columns until all are orthogonal, and V's columns alike."""
    for _ in range(MAX_SWEEPS):
        rotated = False
        for q in range(1, n):
            for p in range(q):
                a, b = m + n * p, m + n * q
                first, second = _column_product(n, M, a, M, a), _column_product(n, M, b, M, b)
                cross = _column_product(n, M, a, M, b)
                needed = cross * cross > ORTHOGONAL * ORTHOGONAL * first * second
                if not some(needed):
                    continue
                rotated = True
                half = 0.5 * (second - first)
                root = math.sqrt(half * half + cross * cross)
                tangent = where(needed, cross / (half + where(half < 0.0, -root, root)), 0.0)
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                _rotate(n, M, a, b, cosine, cosine * tangent)
                _rotate(n, V, v + n * p, v + n * q, cosine, cosine * tangent)
        if not rotated:
            break


@inline
def _rotate(n: int, M: Vector, a: int, b: int, cosine: Real, sine: Real) -> None:
    for k in range(n):
        first, second = M[a + k], M[b + k]
        M[a + k], M[b + k] = cosine * first - sine * second, sine * first + cosine * second


@kernel
def scale(cone: Place, point: Point, scaling: Scaling, G: Vector) -> Real:
    """With S = LL', Z = KK' and K'LV = U lambda, R is LV / sqrt(lambda) and R^-T is KU / sqrt(lambda)."""
    n, memory, scratch = order_of(cone.size), scaling.memory, scaling.scratch
    lam, R, inverse = cone.memory, cone.memory + n, cone.memory + n + n * n
    K, U, other = n * n, 2 * n * n, 3 * n * n
    _lower_factor(n, point.s, cone.first, scratch, memory, R)
    _lower_factor(n, point.z, cone.first, scratch, scratch, K)
    _transposed_times(n, scratch, K, memory, R, scratch, U)
    _orthogonalise(n, scratch, U, memory, R)
    total = spread = real(G, 0.0)
    for j in range(n):
        square = _column_product(n, scratch, U + n * j, scratch, U + n * j)
        memory[lam + j] = math.sqrt(square)
        per_root = 1.0 / math.sqrt(memory[lam + j])
        for i in range(n):
            memory[R + n * j + i] *= per_root
            scratch[U + n * j + i] *= per_root * per_root * per_root
        total += square
    for j in range(n):
        deviation = memory[lam + j] * memory[lam + j] * (n / total) - 1.0
        spread = larger(spread, deviation * deviation)
    _transpose(n, scratch, K, scratch, other)
    _transposed_times(n, scratch, other, scratch, U, memory, inverse)

    _transpose(n, memory, R, scratch, other)
    _transposed_times(n, scratch, other, scratch, other, scratch, 0)
    _write_block(n, scratch, G, cone.block)
    return spread


@kernel
def _write_block(n: int, P: Vector, G: Vector, e: int) -> None:
    root_half = _root_half(G)
    for l in range(n):  # noqa: E741
        for k in range(l + 1):
            outer = root_half if k == l else 1.0
            for j in range(l + 1):
                a, b = outer * P[n * l + j], outer * P[n * k + j]
                count = k + 1 if j == l else j + 1
                for i in range(count):
                    G[e + i] = P[n * k + i] * a + P[n * l + i] * b
                if count > j:
                    G[e + j] *= root_half
                e += count


@kernel
def _into_scaled(n: int, scaling: Scaling, by: int, m: int) -> None:
    """Replace the scratch's matrix M at m by X'MX, where X is in the memory at `by`."""
    spare = 3 * n * n
    _transposed_times(n, scaling.scratch, m, scaling.memory, by, scaling.scratch, spare)
    _transposed_times(n, scaling.memory, by, scaling.scratch, spare, scaling.scratch, m)


@kernel
def _add_unscaled(cone: Place, scaling: Scaling, sign: float, m: int, target: Vector) -> None:
    """target += sign * R M R', for the scratch's matrix at m, which must not be its first."""
    n, at, scratch = order_of(cone.size), cone.first, scaling.scratch
    spare, root_half = 3 * n * n, _root_half(target)
    _transpose(n, scaling.memory, cone.memory + n, scratch, 0)
    _transposed_times(n, scratch, m, scratch, 0, scratch, spare)
    for j in range(n):
        for i in range(j + 1):
            entry = _column_product(n, scratch, n * i, scratch, spare + n * j)
            target[at] += (sign if i == j else 2.0 * root_half * sign) * entry
            at += 1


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
    n, memory, scratch = order_of(cone.size), scaling.memory, scaling.scratch
    lam, R, inverse = cone.memory, cone.memory + n, cone.memory + n + n * n
    ds, dz, product = 0, n * n, 2 * n * n
    _unpack(n, step.s, shift, point.s, cone.first, scratch, ds)
    _into_scaled(n, scaling, inverse, ds)
    _unpack(n, step.z, shift, point.z, cone.first, scratch, dz)
    _into_scaled(n, scaling, R, dz)
    _transposed_times(n, scratch, ds, scratch, dz, scratch, product)

    # Solve lambda T + T lambda = 2 mu I - weight (dS dZ + dZ dS) in the scaled space, and map T back.
    for j in range(n):
        for i in range(j + 1):
            above, below = product + n * j + i, product + n * i + j
            right = (2.0 if i == j else 0.0) * mu - weight * (scratch[above] + scratch[below])
            scratch[above] = scratch[below] = right / (memory[lam + i] + memory[lam + j])
    for k in range(cone.first, cone.first + cone.size):
        target[k] = -point.s[k]
    _add_unscaled(cone, scaling, 1.0, product, target)


@kernel
def subtract_scaled(cone: Place, scaling: Scaling, dz: Vector, target: Vector) -> None:
    n = order_of(cone.size)
    _unpack(n, dz, real(dz, 0.0), dz, cone.first, scaling.scratch, n * n)
    _into_scaled(n, scaling, cone.memory + n, n * n)
    _add_unscaled(cone, scaling, -1.0, n * n, target)


@kernel
def trace(cone: Place, v: Vector) -> Real:
    total = real(v, 0.0)
    for i in range(1, order_of(cone.size) + 1):
        total += v[cone.first + i * (i + 1) // 2 - 1]
    return total


@kernel
def is_inside(size: int, dv: Vector, weight: Real, v: Vector, at: int, scratch: Vector) -> Mask:
    """Whether dv + weight * v is."""
    _unpack(order_of(size), dv, weight, v, at, scratch, 0)
    return _cholesky(order_of(size), scratch, 0)

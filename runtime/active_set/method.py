"""Goldfarb and Idnani's dual method.

From the unconstrained optimum, it takes in one violated constraint after another, and lets go of those whose
multiplier falls to 0 on the way.
"""

import math

from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.active_set.stack import evaluate, factor, measure_normals, place, product, recover
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.memory import Numbers, Table, rows
from dslc.runtime.simd.vectors import apply, copy, fill

FIRM = 1e-6  # a pivot below this share of its diagonal entry leaves the instance to the interior-point method
# A constraint within this share of |v| of holding with equality, but not active, makes the multipliers a tie.
# The interior-point method shares them out evenly, and so their gradients.
TIED = 1e-11
DEPENDENT = 1e-9  # a normal is, if the active ones leave less than this share of its square
PATIENCE = 6  # additions for each constraint that can be active at once
FAILED = -1


def propose(p: Plan, w: Work, first: int, last: int, thetas: Table, points: Table) -> None:
    """A row of `points` gets x, y and z, and then the number of additions, which is negative on failure."""
    for row in range(first, last):
        theta = rows(thetas, row, w.x)
        copy(p.data.constant, w.data)
        for e in range(len(p.targets)):  # most rows have one entry, so a loop over them would be slower
            w.data[p.targets[e]] += p.data.values[e] * theta[p.data.columns[e]]
        for k in range(len(p.squared)):
            j = p.squared[k]
            w.stack[place(p, j, j)] += 2.0 * w.weights[k]
            w.g[j] += 2.0 * w.weights[k] * w.shifts[k]
        additions, point = _solve(p, w) if factor(p, w, FIRM) else FAILED, rows(points, row, w.x)
        apply(p.point, w.found, point)
        point[len(point) - 1] = additions


@kernel
def _solve(p: Plan, w: Work) -> int:
    fill(w.multipliers, 0.0)
    measure_normals(p, w)
    count, first = 0, product(w.v, 0, w.v, 0, p.columns)
    for additions in range(PATIENCE * len(w.active)):
        chosen = additions
        if additions >= p.equalities:
            chosen, distance = _most_violated(p, w)
            rounding = TIED * math.sqrt(first + product(w.v, 0, w.v, 0, p.columns))
            if not distance > rounding:
                recover(p, w)
                return additions if distance < -rounding else FAILED
        count = _add(p, w, count, chosen)
        if count == FAILED or w.stop[0]:
            break
    return FAILED


@kernel
def _most_violated(p: Plan, w: Work) -> tuple[int, float]:
    """Of the constraints that have no multiplier, with how far outside it v is."""
    evaluate(p, w)
    chosen, worst = -1, -math.inf
    for k in range(p.equalities, p.constraints):
        distance = (w.limits[k] - w.values[k]) * w.lengths[k]
        if distance > worst and w.multipliers[k] == 0.0:
            chosen, worst = k, distance
    return chosen, worst


@kernel
def _add(p: Plan, w: Work, count: int, chosen: int) -> int:
    """Move until the chosen constraint holds. Returns how many are active then."""
    n = p.columns
    for j in range(n):
        w.normals[count * n + j] = w.stack[place(p, p.top + chosen, j)]
    while True:
        square = _split(p, w, count)
        independent = count < n and square * w.lengths[chosen] * w.lengths[chosen] > DEPENDENT
        missing = w.limits[chosen] - product(w.normals, count * n, w.v, 0, n)
        length, leaving = missing / square if independent else math.inf, -1
        for i in range(p.equalities, count):
            if w.shares[i] > 0.0 and w.multipliers[w.active[i]] < length * w.shares[i]:
                length, leaving = w.multipliers[w.active[i]] / w.shares[i], i
        if not abs(length) < math.inf:
            return FAILED

        _add_multiple(length, w.rest, 0, w.v, n)
        for i in range(count):
            w.multipliers[w.active[i]] -= length * w.shares[i]
        w.multipliers[chosen] += length
        if leaving < 0:
            w.active[count], w.triangle[count * len(w.active) + count] = chosen, math.sqrt(square)
            return count + 1
        _drop(p, w, count, leaving)
        count -= 1


@kernel
def _split(p: Plan, w: Work, count: int) -> float:
    """Write the new normal as `shares` of the active ones plus a `rest`, whose square is returned.

    That gives R its next column, but for the diagonal.
    """
    n, R, stride = p.columns, w.triangle, len(w.active)
    new = count * stride
    for i in range(count):
        left = product(w.normals, i * n, w.normals, count * n, n) - product(R, i * stride, R, new, i)
        w.shares[i] = R[new + i] = left / R[i * stride + i]
    for j in range(n):
        w.rest[j] = w.normals[count * n + j]
    for i in range(count - 1, -1, -1):
        share = w.shares[i] = w.shares[i] / R[i * stride + i]
        _add_multiple(-share, R, i * stride, w.shares, i)
        _add_multiple(-share, w.normals, i * n, w.rest, n)
    return product(w.rest, 0, w.rest, 0, n)


@kernel
def _drop(p: Plan, w: Work, count: int, leaving: int) -> None:
    """Close the gap in the lists, and make R triangular again by Givens' rotations."""
    n, R, stride = p.columns, w.triangle, len(w.active)
    w.multipliers[w.active[leaving]] = 0.0
    for k in range(leaving * n, count * n):
        w.normals[k] = w.normals[k + n]
    for i in range(leaving, count - 1):
        w.active[i] = w.active[i + 1]
        for k in range(i + 2):
            R[i * stride + k] = R[(i + 1) * stride + k]
    for i in range(leaving, count - 1):
        a, b = R[i * stride + i], R[i * stride + i + 1]
        inverse = 1.0 / math.sqrt(a * a + b * b)
        cosine, sine = a * inverse, b * inverse
        for k in range(i * stride + i, (count - 1) * stride, stride):
            R[k], R[k + 1] = cosine * R[k] + sine * R[k + 1], cosine * R[k + 1] - sine * R[k]


@inline
def _add_multiple(factor: float, source: Numbers, first: int, target: Numbers, length: int) -> None:
    for k in range(length):
        target[k] += factor * source[first + k]

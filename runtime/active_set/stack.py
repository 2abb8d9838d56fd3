"""The dense algebra of the stack, a slab of rows at a time."""

import math

from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import WIDTH, Real
from dslc.runtime.simd.memory import Numbers, Vector, real


@inline
def place(p: Plan, row: int, column: int) -> int:
    return (row // WIDTH * p.columns + column) * WIDTH + row % WIDTH


@inline
def product(a: Vector, i: int, b: Numbers, j: int, length: int) -> Real:
    """Of the entries from a[i] and from b[j] on. Four sums run side by side."""
    first = second = third = fourth = real(a, 0.0)
    whole = length - length % 4
    for k in range(0, whole, 4):
        first += a[i + k] * b[j + k]
        second += a[i + k + 1] * b[j + k + 1]
        third += a[i + k + 2] * b[j + k + 2]
        fourth += a[i + k + 3] * b[j + k + 3]
    for k in range(whole, length):
        first += a[i + k] * b[j + k]
    return (first + second) + (third + fourth)


@kernel
def factor(p: Plan, w: Work, least: float) -> bool:
    """Cholesky's steps on the whole stack turn H into L and C into the normals. Then v = -L^-1 g.

    Tells whether each pivot was above the share `least` of its diagonal entry.
    """
    n, slabs = p.columns, len(w.slabs) // p.columns
    for j in range(n):
        known = j if p.coupled else 0
        for i in range(known):
            w.row[i] = w.stack[place(p, j, i)]
        entry = w.stack[place(p, j, j)]
        pivot = entry - product(w.row, 0, w.row, 0, known)
        if not pivot > least * abs(entry):
            return False
        inverse = w.diagonal[j] = 1.0 / math.sqrt(pivot)
        w.v[j] = -(w.g[j] + product(w.row, 0, w.v, 0, known)) * inverse
        for slab in range(j // WIDTH, slabs):
            at = slab * n
            w.slabs[at + j] = (w.slabs[at + j] - product(w.slabs, at, w.row, 0, known)) * inverse
    return True


@kernel
def measure_normals(p: Plan, w: Work) -> None:
    n, first = p.columns, p.top // WIDTH
    for slab in range(len(w.value_slabs)):
        at = (first + slab) * n
        w.value_slabs[slab] = 1.0 / math.sqrt(product(w.slabs, at, w.slabs, at, n) + 1e-300)
    for k in range(p.constraints):
        w.lengths[k] = w.values[k]


@kernel
def evaluate(p: Plan, w: Work) -> None:
    """Cx, from v."""
    for slab in range(len(w.value_slabs)):
        w.value_slabs[slab] = product(w.slabs, (p.top // WIDTH + slab) * p.columns, w.v, 0, p.columns)


@kernel
def recover(p: Plan, w: Work) -> None:
    """x, from v."""
    for j in range(p.columns - 1, -1, -1):
        x = w.x[j] = w.v[j] * w.diagonal[j]
        for i in range(j if p.coupled else 0):
            w.v[i] -= w.stack[place(p, j, i)] * x

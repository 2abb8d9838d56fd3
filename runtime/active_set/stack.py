"""The dense algebra of the stack, a slab of rows at a time."""

import math

from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import WIDTH, Real, add_product
from dslc.runtime.simd.memory import Numbers, set_strip, strip

BLOCK = 4  # so many columns are factored together, which reads each slab once for all of them


@inline
def place(p: Plan, row: int, column: int) -> int:
    return (row // WIDTH * p.columns + column) * WIDTH + row % WIDTH


@inline
def _take(stack: Numbers, at: int) -> Real:
    return strip(stack, at, stack)


@kernel
def factor(p: Plan, w: Work, least: float) -> bool:
    """Cholesky's steps on the whole stack turn H into L and C into the normals.

    Tells whether each pivot was above the share `least` of its diagonal entry.
    """
    n, stack, done = p.columns, w.stack, 0
    for j in range(n):
        w.diagonal[j] = least * abs(stack[place(p, j, j)])
    for j in range(n):
        if not p.coupled:
            done = j
        elif j % BLOCK == 0 and 0 < j <= n - BLOCK:
            _update_block(p, stack, j)
            done = j
        row, pivot = place(p, j, 0), stack[place(p, j, j)]
        done = done if j < done + BLOCK else 0  # the last columns fill no block
        for k in range(done * WIDTH, j * WIDTH, WIDTH):
            pivot -= stack[row + k] * stack[row + k]
        if not pivot > w.diagonal[j]:
            return False
        inverse = w.diagonal[j] = 1.0 / math.sqrt(pivot)
        for slab in range(row - j % WIDTH, len(stack), n * WIDTH):
            column = _take(stack, slab + j * WIDTH)
            for k in range(done * WIDTH, j * WIDTH, WIDTH):
                column = add_product(column, -stack[row + k], _take(stack, slab + k))
            set_strip(stack, slab + j * WIDTH, column * inverse)
    return True


@kernel
def _update_block(p: Plan, stack: Numbers, j: int) -> None:
    """Take the columns before j out of the next BLOCK."""
    row = place(p, j, 0)
    for slab in range(row - j % WIDTH, len(stack), p.columns * WIDTH):
        a = b = c = d = 0.0
        for k in range(0, j * WIDTH, WIDTH):
            column = _take(stack, slab + k)
            a, b = add_product(a, stack[row + k], column), add_product(b, stack[row + k + 1], column)
            c, d = add_product(c, stack[row + k + 2], column), add_product(d, stack[row + k + 3], column)
        at = slab + j * WIDTH
        set_strip(stack, at, _take(stack, at) - a)
        set_strip(stack, at + WIDTH, _take(stack, at + WIDTH) - b)
        set_strip(stack, at + 2 * WIDTH, _take(stack, at + 2 * WIDTH) - c)
        set_strip(stack, at + 3 * WIDTH, _take(stack, at + 3 * WIDTH) - d)


@kernel
def measure_normals(p: Plan, w: Work) -> None:
    for i in range(0, len(w.lengths), WIDTH):
        slab, squares = (p.top + i) * p.columns, 1e-300
        for at in range(slab, slab + p.columns * WIDTH, WIDTH):
            squares = add_product(squares, _take(w.stack, at), _take(w.stack, at))
        set_strip(w.lengths, i, 1.0 / math.sqrt(squares))


@inline
def slab_product(w: Work, slab: int, v: Numbers, count: int) -> Real:
    """Of the slab that begins there with v, over its first columns. Two sums run side by side."""
    even = odd = 0.0
    for j in range(0, count - 1, 2):
        even = add_product(even, _take(w.stack, slab + j * WIDTH), v[j])
        odd = add_product(odd, _take(w.stack, slab + (j + 1) * WIDTH), v[j + 1])
    if count % 2:
        even = add_product(even, _take(w.stack, slab + (count - 1) * WIDTH), v[count - 1])
    return even + odd


@kernel
def solve_lower(p: Plan, w: Work, v: Numbers, pushes: Numbers | None) -> None:
    """v = L^-1 (v + pushes), where each push takes the sign that makes its entry larger."""
    for first in range(0, p.columns, WIDTH):
        if p.coupled:
            set_strip(v, first, _take(v, first) - slab_product(w, first * p.columns, v, first))
        for j in range(first, min(first + WIDTH, p.columns)):
            for k in range(first, j if p.coupled else first):
                v[j] -= w.stack[place(p, j, k)] * v[k]
            if pushes is not None:
                v[j] += pushes[j] if v[j] > 0.0 else -pushes[j]
            v[j] *= w.diagonal[j]


@kernel
def solve_upper(p: Plan, w: Work, v: Numbers) -> None:
    """v = L^-T v."""
    for j in range(p.columns - 1, -1, -1):
        row, x = place(p, j, 0), v[j] * w.diagonal[j]
        v[j] = x
        for k in range(j if p.coupled else 0):
            v[k] -= w.stack[row + k * WIDTH] * x

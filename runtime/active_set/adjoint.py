"""Reverse mode from the method's own factors, which the forward pass leaves in the instance's state.

With the active rows of C as equalities, the cotangent of x is Hu + C'm for a u with Cu = 0. The gradients
are then -u for g, m for d, -ux' for H, and (the multipliers)u' - mx' for C.
"""

from dslc.runtime.active_set.basis import split
from dslc.runtime.active_set.layout import Plan, Work, padded, record_length
from dslc.runtime.active_set.squares import differentiate_squares, load
from dslc.runtime.active_set.stack import place, solve_lower, solve_upper
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Numbers, Table, rows, set_strip, strip
from dslc.runtime.simd.vectors import Map, copy, fill, pull_back


def memory_needed(columns: int, constraints: int, coupled: bool) -> int:
    records = min(columns, constraints) * (2 + record_length(columns, constraints))
    return 1 + 2 * columns + coupled * padded(columns) * columns + records


@kernel
def remember(p: Plan, w: Work, count: int, state: Numbers, first: int) -> None:
    """The first number is 1 more than the count of active constraints. It stays 0 in any other state."""
    state[first] = count + 1
    for i in range(count):
        state[first + 1 + i], state[first + 1 + count + i] = w.active[i], w.multipliers[w.active[i]]
    _exchange(p, w, count, state, first + 1 + 2 * count, True)


@kernel
def _exchange(p: Plan, w: Work, count: int, state: Numbers, at: int, storing: bool) -> None:
    at = _move(w.x, p.columns, state, at, storing)
    at = _move(w.diagonal, p.columns, state, at, storing)
    at = _move(w.stack, p.coupled * p.top * p.columns, state, at, storing)
    _move(w.records, count * p.record, state, at, storing)


@kernel
def _move(own: Numbers, length: int, state: Numbers, at: int, storing: bool) -> int:
    for i in range(length if storing else 0):
        state[at + i] = own[i]
    for i in range(0 if storing else length):
        own[i] = state[at + i]
    return at + length


def differentiate(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    recovery: Map,
    kept: int,
    thetas: Table,
    states: Table,
    cotangents: Table,
    gradients: Table,
) -> int:
    """It skips and counts the instances that the method did not solve. `recovery` must read x alone."""
    skipped = 0
    for row in range(first, last):
        state, gradient = rows(states, row, w.x), rows(gradients, row, w.x)
        count = int(state[kept]) - 1
        if count < 0:
            skipped += 1
            continue
        _exchange(p, w, count, state, kept + 1 + 2 * count, False)
        pull_back(recovery, rows(cotangents, row, w.x), w.normal)
        solve_lower(p, w, w.normal, None)
        split(p, w, count)
        solve_upper(p, w, w.rest)
        load(p, w, rows(thetas, row, w.x), len(w.stack) + len(w.g) + len(w.limits))
        _differentiate_data(p, w, count, state, kept + 1)
        fill(gradient, 0.0)
        for e in range(len(p.targets)):
            gradient[p.data.columns[e]] += p.data.values[e] * w.data[p.targets[e]]
    return skipped


@kernel
def _differentiate_data(p: Plan, w: Work, count: int, state: Numbers, first: int) -> None:
    """Replace `w.data` by its gradient, given u in `w.rest` and m in `w.shares`."""
    u, x = w.rest, w.v
    fill(x, 0.0)  # a failed instance may have left NaN in the padding
    copy(w.x, x)
    fill(w.stack, 0.0)
    fill(w.limits, 0.0)
    for j in range(p.columns):
        w.g[j] = -u[j]
        for i in range(j - j % WIDTH, p.top if p.coupled else 0, WIDTH):
            set_strip(w.stack, place(p, i, j), -(u[j] * strip(x, i, x) + x[j] * strip(u, i, x)))
        w.stack[place(p, j, j)] = -u[j] * x[j]
    for i in range(count):
        constraint, multiplier = int(state[first + i]), state[first + count + i]
        w.limits[constraint], row = w.shares[i], place(p, p.top + constraint, 0)
        for j in range(p.columns):
            w.stack[row + j * WIDTH] = multiplier * u[j] - w.shares[i] * x[j]
    differentiate_squares(p, w, u, x)

"""Goldfarb and Idnani's dual method.

From the unconstrained optimum, it takes in one violated constraint after another, and lets go of those whose
multiplier falls to 0 on the way.
"""

import math

from dslc.runtime.active_set.adjoint import remember
from dslc.runtime.active_set.basis import extend, inner, shrink, split
from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.active_set.squares import add_squares, load, measure_residuals
from dslc.runtime.active_set.stack import (
    factor,
    measure_normals,
    place,
    slab_product,
    solve_lower,
    solve_upper,
)
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import WIDTH, larger, largest_of_lanes, some
from dslc.runtime.simd.memory import Table, rows, set_strip, strip
from dslc.runtime.simd.vectors import apply, fill

FIRM = 1e-6  # a pivot below this share of its diagonal entry leaves the instance to the interior-point method
SOFTEST = 1e9  # and so does this condition number of H, scaled to a unit diagonal
# A constraint within this share of |v| of holding with equality, but not active, makes the multipliers a tie.
# The interior-point method shares them out evenly, and so their gradients.
TIED = 1e-11
DEPENDENT = 1e-9  # a normal is, if the active ones leave less than this share of its square
PATIENCE = 6  # additions for each constraint that can be active at once
FAILED = -1


def propose(
    p: Plan, w: Work, first: int, last: int, kept: int, thetas: Table, points: Table, states: Table
) -> None:
    """A row of `points` gets x, y and z, and then the number of additions, which is negative on failure.

    A row of `states` gets what the adjoint needs from the column `kept` on, if it is longer than that.
    """
    for row in range(first, last):
        load(p, w, rows(thetas, row, w.x), 0)
        add_squares(p, w)
        additions, count = _solve(p, w) if _factor_firmly(p, w) else (FAILED, 0)
        point = rows(points, row, w.x)
        apply(p.point, w.found, point)
        point[len(point) - 1] = additions
        if additions != FAILED and kept < states.shape[1]:
            remember(p, w, count, rows(states, row, w.x), kept)


@kernel
def _factor_firmly(p: Plan, w: Work) -> bool:
    """Large pivots can hide a soft direction, so this also estimates H's condition, as LINPACK does."""
    for j in range(p.columns if p.coupled else 0):
        w.normal[j] = math.sqrt(abs(w.stack[place(p, j, j)]))
    if not factor(p, w, FIRM):
        return False
    fill(w.v, 0.0)
    if p.coupled:
        solve_lower(p, w, w.v, w.normal)
    return inner(p, w.v, 0, w.v) < SOFTEST


@kernel
def _solve(p: Plan, w: Work) -> tuple[int, int]:
    """Returns how many constraints it took in, and how many of them are active."""
    fill(w.multipliers, 0.0)
    fill(w.normal, 0.0)
    for j in range(p.top):
        w.v[j] = -w.g[j] if j < p.columns else 0.0
    for k in range(len(w.unmet)):
        w.unmet[k] = w.limits[k] if p.equalities <= k < p.constraints else -math.inf
    solve_lower(p, w, w.v, None)
    measure_normals(p, w)
    count, first = 0, inner(p, w.v, 0, w.v)
    for additions in range(PATIENCE * len(w.active)):
        chosen = additions
        if additions >= p.equalities:
            chosen, distance = _most_violated(p, w)
            rounding = TIED * math.sqrt(first + inner(p, w.v, 0, w.v))
            if not distance > rounding:
                solve_upper(p, w, w.v)
                for j in range(p.columns):
                    w.x[j] = w.v[j]
                measure_residuals(p, w, w.v)
                return additions if distance < -rounding else FAILED, count
        count = _add(p, w, count, chosen)
        if count == FAILED or w.stop[0]:
            break
    return FAILED, 0


@kernel
def _most_violated(p: Plan, w: Work) -> tuple[int, float]:
    """Of the constraints that are not active, with how far outside it v is. It sets `w.values`."""
    furthest = -math.inf
    for i in range(0, len(w.values), WIDTH):
        values = slab_product(w, (p.top + i) * p.columns, w.v, p.columns)
        set_strip(w.values, i, values)
        furthest = larger(furthest, (strip(w.unmet, i, w.v) - values) * strip(w.lengths, i, w.v))
    worst = largest_of_lanes(furthest)
    for i in range(0, len(w.values), WIDTH):
        if some((strip(w.unmet, i, w.v) - strip(w.values, i, w.v)) * strip(w.lengths, i, w.v) == worst):
            for k in range(i, i + WIDTH):
                if (w.unmet[k] - w.values[k]) * w.lengths[k] == worst:
                    return k, worst
    return FAILED, -math.inf


@kernel
def _add(p: Plan, w: Work, count: int, chosen: int) -> int:
    """Move until the chosen constraint holds. Returns how many are active then."""
    row = place(p, p.top + chosen, 0)
    for j in range(p.columns):
        w.normal[j] = w.stack[row + j * WIDTH]
    while True:
        square = split(p, w, count)
        independent = count < p.columns and square * w.lengths[chosen] * w.lengths[chosen] > DEPENDENT
        missing = w.limits[chosen] - inner(p, w.normal, 0, w.v)
        length, leaving = missing / square if independent else math.inf, -1
        for i in range(p.equalities, count):
            if w.shares[i] > 0.0 and w.multipliers[w.active[i]] < length * w.shares[i]:
                length, leaving = w.multipliers[w.active[i]] / w.shares[i], i
        if not abs(length) < math.inf:
            return FAILED

        for k in range(0, p.top, WIDTH):
            set_strip(w.v, k, strip(w.v, k, w.v) + length * strip(w.rest, k, w.v))
        for i in range(count):
            w.multipliers[w.active[i]] -= length * w.shares[i]
        w.multipliers[chosen] += length
        if leaving < 0:
            extend(p, w, count, square)
            w.active[count], w.unmet[chosen] = chosen, -math.inf
            return count + 1
        shrink(p, w, count, leaving)
        w.multipliers[w.active[leaving]], w.unmet[w.active[leaving]] = 0.0, w.limits[w.active[leaving]]
        count -= 1
        for i in range(leaving, count):
            w.active[i] = w.active[i + 1]

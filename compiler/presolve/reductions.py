"""Passes that shrink a form, using only what holds for every theta. Each gives None if it finds nothing.

A pass's docstring is what `dslc explain` says of it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dslc.compiler.biaffine import ONE, ROUNDING, Biaffine, add_up, groups, ranges
from dslc.compiler.stage import Stage, marked
from dslc.program import Flags, Floats, Indices

MIXER = 0x2545F4914F6CDD1D  # the multiplier of a hash: any large odd number


def rows_to_bounds(stage: Stage) -> Stage | None:
    """An inequality on one column becomes a bound."""
    return bound_columns(stage, stage.has_row)


def bound_columns(stage: Stage, rows: Flags) -> Stage | None:
    """`rows_to_bounds`, for these rows only."""
    single = np.flatnonzero(rows & stage.inequality & stage.constant & (stage.counts == 1))
    return _replace_slacks(stage, single, *stage.first(single)) if len(single) else None


def share_slacks(stage: Stage) -> Stage | None:
    """Inequalities with proportional coefficients share one row."""
    A, chosen = stage.A, np.flatnonzero(stage.inequality & stage.constant & (stage.counts > 1))
    # Most rows differ from all others in their length, or in their first or last column.
    counts, ends = stage.counts[chosen], stage.counts.cumsum()[chosen]
    group = groups(counts, A.column[ends - counts], A.column[ends - 1])[1]
    chosen = chosen[np.bincount(group)[group] > 1]
    if not len(chosen):
        return None
    A, counts, lead = A.where(marked(A.size, chosen)[A.entry]), stage.counts[chosen], stage.first(chosen)[1]
    starts, ratios = counts.cumsum() - counts, A.value / lead.repeat(counts)
    # The others are grouped by a hash of their rounded ratios, and compared in full within a group.
    mixed = (A.column << 32 | ratios.astype(np.float32).view(np.uint32)) * MIXER
    first, group = groups(counts, np.add.reduceat((mixed ^ mixed >> 32) * MIXER, starts) & (2**62 - 1))
    if len(first) == len(chosen):
        return None
    twin = first[group]
    across = ranges(starts[twin], counts)
    equal = (A.column == A.column[across]) & _close(ratios, ratios[across])
    same = np.flatnonzero(np.logical_and.reduceat(equal, starts) & (twin != np.arange(len(chosen))))
    if not len(same):
        return None
    keepers = chosen[twin[same]]
    return _replace_slacks(stage, chosen[same], stage.slack[keepers], lead[same] / lead[twin[same]])


def _replace_slacks(stage: Stage, gone: Indices, columns: Indices, factors: Floats) -> Stage:
    """Remove rows that say slack = factor * column, and move the slacks' bounds to those columns."""
    m, n = stage.A.size, stage.c.size
    slacks = stage.slack[gone]
    dual = stage.dual
    row_of = _row_of_slacks(stage)
    target, factor = np.arange(n), np.ones(n)
    target[slacks], factor[slacks] = columns, factors
    to, by = target[stage.bounded], factor[stage.bounded]  # each bound moves to a column, by a factor

    # A moved bound's old z is its new z / |factor|. A removed row's y is the sum of sign * z on its slack.
    # If the bounds move to the slack of another row, that row's old y is its new y less factor * that sum.
    sizes = np.concatenate([np.ones(m), abs(by), [1.0]])
    parts = [replace(dual, value=dual.value / sizes[dual.column])]
    if marked(len(sizes), dual.column)[:m][stage.inequality].any():
        at = np.flatnonzero(to != stage.bounded)
        shares = Biaffine.simple(len(at), m + at, value=stage.signs[at] / abs(by[at]))
        taken = shares * np.where(row_of[to[at]] < m, -by[at], 0.0)
        y = shares.sum_into(row_of[stage.bounded[at]], len(sizes)) + taken.sum_into(
            row_of[to[at]], len(sizes)
        )
        parts.append(dual.substitute(y))
    limits = replace(stage.limits, value=stage.limits.value / abs(by[stage.limits.entry]))
    moved = replace(
        stage, bounded=to, signs=stage.signs * np.sign(by), limits=limits, dual=Biaffine.sum(parts)
    )
    return moved.without(rows=gone, columns=slacks)


def drop_loose_bounds(stage: Stage) -> Stage | None:
    """Of a column's constant bounds on one side, only the tightest stays."""
    at, limits = stage.constant_bounds
    side = 2 * stage.bounded[at] + (stage.signs[at] > 0)
    rival = np.bincount(side)[side] > 1
    if not rival.any():
        return None
    at, limits, side, m = at[rival], limits[rival], side[rival], stage.A.size
    # Of equally tight bounds, one that gives a constraint its dual stays.
    seen = marked(m + len(stage.signs) + 1, stage.dual.column[stage.dual.entry < stage.constraints])[m + at]
    order = np.lexsort((~seen, -limits, side))
    return stage.without(bounds=at[order[1:][np.diff(side[order]) == 0]])


def drop_fixed_columns(stage: Stage) -> Stage | None:
    """A column that can take only one value is replaced by it."""
    m, n, A = stage.A.size, stage.c.size, stage.A
    pinned, values, lower, upper = _pinned_by_bounds(stage)
    b_constant, b = stage.b.constants()
    single = np.flatnonzero((stage.slack < 0) & stage.constant & (stage.counts == 1) & b_constant)
    if not len(pinned) and not len(single):
        return None
    columns, entries = stage.first(single)
    once = groups(columns)[0]  # the first row on each column
    single, columns, entries = single[once], columns[once], entries[once]
    value = np.full(n, np.nan)
    value[pinned] = values
    value[columns] = b[single] / entries

    # A column stays if it is curved, has a parametric coefficient, or its value may break a bound.
    at, limits = stage.constant_bounds
    reach = stage.signs[at] * value[stage.bounded[at]]
    unmet = stage.has_bound.copy()
    unmet[at] = ~((reach >= limits) | _close(reach, limits))
    fixed = np.isfinite(value) & ~(stage.integer & (value != np.round(value))) & ~stage.curved
    fixed[A.column[A.slot != ONE]] = fixed[stage.bounded[unmet]] = False
    if not fixed.any():
        return None

    value[~fixed] = 0.0
    slacks = Biaffine.simple(m, stage.slack, value=-1.0 * ((stage.slack >= 0) & fixed[stage.slack]))
    A = A.where(fixed[A.column]) + slacks
    used, size = add_up(A.entry, A.value * value[A.column], m + 1)
    # An inequality's slack that stays takes the constant in its bounds, so that its row's b remains 0.
    stays = stage.inequality & ~fixed[stage.slack]
    row = _row_of_slacks(stage)[stage.bounded]
    b_left = _minus(stage.b, used[:m] * ~stays, size[:m])
    limits_left = _minus(stage.limits, stage.signs * used[row], size[row])
    by_row = fixed[columns]
    by_bounds = fixed[pinned] & ~marked(n, columns)[pinned]
    left = stage.without(rows=single[by_row], columns=np.flatnonzero(fixed))

    # The reduced cost r = c - A'y goes to the row that fixed the column, or as r and -r to its bounds.
    multipliers = np.concatenate([single[by_row], m + lower[by_bounds], m + upper[by_bounds]])
    sources = np.concatenate([columns[by_row], pinned[by_bounds], pinned[by_bounds]])
    shares = np.concatenate([1 / entries[by_row], np.repeat([1.0, -1.0], by_bounds.sum())])
    transfer = Biaffine.simple(len(multipliers), sources, value=shares).sum_into(
        multipliers, m + len(stage.signs)
    )
    reduced = stage.c.where(fixed[stage.c.entry]) - A.where(left.has_row[A.entry]).transposed(n)
    dual = left.dual + stage.dual.substitute(transfer).substitute(reduced)
    return replace(left, b=b_left, limits=limits_left, fixed=stage.fixed + value, dual=dual)


def _pinned_by_bounds(stage: Stage) -> tuple[Indices, Floats, Indices, Indices]:
    """The columns whose constant bounds meet, their values, and their lower and upper bounds.

    The two bounds get the multipliers r and -r, where r is the reduced cost, and the negative one should
    be 0. Clipping the duals mends that only if each multiplier, times a positive number, is the whole dual
    of an inequality. Other columns are left alone.
    """
    dual, m = stage.dual, stage.A.size
    at, limits = stage.constant_bounds
    below = stage.signs[at] > 0
    place = np.full(stage.c.size, -1)  # of each column's lower bound in `at`
    place[stage.bounded[at[below]]] = np.flatnonzero(below)
    upper = np.flatnonzero(~below & (place[stage.bounded[at]] >= 0))
    lower = place[stage.bounded[at[upper]]]
    meet = _close(limits[lower], -limits[upper])
    if meet.any():
        alone = (stage.clipped & (np.bincount(dual.entry, minlength=dual.size) == 1))[dual.entry]
        unclippable = marked(m + len(stage.signs) + 1, dual.column[~alone | (dual.value < 0)])[m + at]
        meet &= ~unclippable[lower] & ~unclippable[upper]
    lower, upper = lower[meet], upper[meet]
    return stage.bounded[at[lower]], limits[lower], at[lower], at[upper]


def drop_empty_rows(stage: Stage) -> Stage | None:
    """A row without entries goes if it always holds."""
    empty = stage.has_row & ~stage.conic & (stage.counts == 0)
    if not empty.any():
        return None
    at, limits = stage.constant_bounds
    binding = stage.has_bound.copy()  # the bounds that 0 may break
    binding[at] = limits > 0
    empty &= ~marked(len(empty) + 1, stage.b.entry, _row_of_slacks(stage)[stage.bounded[binding]])[:-1]
    slacks = stage.slack[empty]
    return stage.without(rows=np.flatnonzero(empty), columns=slacks[slacks >= 0]) if len(slacks) else None


def _row_of_slacks(stage: Stage) -> Indices:
    """For each slack column its row, and for any other the number of rows."""
    row_of = np.full(stage.c.size + 1, stage.A.size)
    row_of[stage.slack] = np.arange(stage.A.size)
    return row_of[:-1]


def _close(a: Floats, b: Floats) -> Flags:
    return abs(a - b) <= ROUNDING * abs(b)


def _minus(vector: Biaffine, amounts: Floats, sizes: Floats) -> Biaffine:
    """Subtract constants. A difference that is only rounding, for terms of the given sizes, becomes 0."""
    if not amounts.any():
        return vector
    before = vector.constants()[1]
    after = np.where(abs(before - amounts) <= ROUNDING * sizes * (amounts != 0), 0.0, before - amounts)
    return vector.where(vector.slot != ONE) + Biaffine.simple(vector.size, value=after)

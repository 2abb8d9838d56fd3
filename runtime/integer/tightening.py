"""Rewriting a region so that it has fewer numbers that trouble a solver."""

from dataclasses import replace

import numpy as np

from dslc.program import Flags, Floats
from dslc.runtime.integer.region import BIG, EPSILON, OUTWARD, Region, finite_size
from dslc.runtime.integer.units import column_units

ROUNDS = 12  # a chain of rows is followed only this far
WIDENING = 1 / 16
MODEST_M = 1e4


def tighten(region: Region, cut: tuple[Floats, float] | None = None) -> Region | None:
    """Fixed columns leave the rows, and each big M becomes as small as is valid. None if there is no point.

    With a `cut` of costs and a value, points that cost more may be lost. Otherwise no integer point is.
    """
    implied = _implied_box(region.with_row(*cut) if cut else region)
    if implied is None:
        return None
    region = replace(region, box=np.where(region.integer, implied, region.box))
    region = _without_fixed_columns(region)
    return _with_smaller_big_m(region, implied) if region.has_big_m else region


def with_modest_m(region: Region) -> Region:
    """A part of the region, in which no M is big. It usually holds the optimum, and suits any solver."""
    sizes = abs(region.values) * column_units(region)[region.columns]
    others = np.maximum(region.per_row(sizes * ~region.on_integer, np.maximum), region.least_per_row(sizes))
    caps = np.where(_can_shrink(region), MODEST_M * others, np.inf)
    return _capped(region, caps, _worst_ends(region, region.box))


def without_large_numbers(region: Region) -> Region:
    """A larger region, without the rows that have a big M and the limits that such a row leaves behind."""
    region = _without_rows(region, region.big_m_rows)
    far = BIG * region.per_row(abs(region.values), np.maximum)
    limits = np.where(OUTWARD * region.limits > far, np.inf * OUTWARD, region.limits)
    return replace(
        region, limits=limits, box=np.where(OUTWARD * region.box > BIG, np.inf * OUTWARD, region.box)
    )


def widened(box: Floats, integer: Flags) -> Floats:
    """Implied bounds as a solver should get them: whole, or so loose that no optimum lies on them."""
    outward = OUTWARD * box
    size = finite_size(box)
    return OUTWARD * np.where(integer, np.floor(outward + 4 * EPSILON * size), outward + WIDENING * size)


def with_single_rows_as_bounds(region: Region) -> Region:
    """A row on one continuous column becomes its bound, which a solver then meets exactly."""
    live = region.values != 0
    gone = (region.per_row(1.0 * live) == 1) & (region.per_row(1.0 * (live & region.on_integer)) == 0)
    single = live & gone[region.rows]
    columns = region.columns[single]
    values = region.values[single]
    box = region.box.copy()
    ends = region.limits[:, region.rows[single]] / values
    np.maximum.at(box[0], columns, _end_towards(-values, ends))
    np.minimum.at(box[1], columns, _end_towards(values, ends))
    return replace(_without_rows(region, gone), box=box)


def _implied_box(region: Region) -> Floats | None:
    """Bound propagation: each row bounds each of its columns, given the bounds of the others."""
    box = region.box.copy()
    columns = region.columns
    for turn in range(ROUNDS + 1):
        implied = np.inf * OUTWARD * np.ones_like(box)
        # Both sides of a row are read as `values'x <= limit`.
        for values, limit in ((-region.values, -region.limits[0]), (region.values, region.limits[1])):
            best = _end_towards(-values, box[:, columns])
            endless = np.isinf(best)
            best[endless] = 0.0
            room = limit + region.tolerance(best) - region.per_row(values * best)
            helpers = region.per_row(1.0 * endless)
            if ((room < 0) & (helpers == 0)).any():
                return None
            limited = helpers[region.rows] == endless
            for side, operation, sign in ((0, np.maximum, values < 0), (1, np.minimum, values > 0)):
                at = np.flatnonzero(limited & sign)
                operation.at(implied[side], columns[at], best[at] + room[region.rows[at]] / values[at])
        implied = widened(implied, region.integer)
        better = OUTWARD * implied < OUTWARD * box
        if turn == ROUNDS or not better.any():  # so the rows have been checked against the final box
            break
        box = np.where(better, implied, box)
        if (box[0] > box[1])[region.integer].any():
            return None
    return box


def _without_fixed_columns(region: Region) -> Region:
    """The rows that are left empty must be known to hold."""
    fixed = (region.integer & (region.box[0] == region.box[1]))[region.columns]
    values = np.where(fixed, 0.0, region.values)
    region = _with_values(region, values, np.where(fixed, region.box[0, region.columns], 0.0))
    return _without_rows(region, region.per_row(abs(values)) == 0)


def _with_smaller_big_m(region: Region, box: Floats) -> Region:
    """A coefficient need be no larger than the most by which its row can be exceeded within the box.

    One step of that integer from its worst end satisfies the row either way.
    """
    worst = _worst_ends(region, box)
    known = _can_shrink(region) & np.isfinite(region.per_row(abs(worst)))
    worst[~known[region.rows]] = 0.0
    value = region.per_row(region.values * worst)
    excess = np.maximum(value - region.limits[1], region.limits[0] - value) + region.tolerance(worst)
    excess[~known] = np.inf
    smaller = _capped(region, np.maximum(excess, 0.0), worst)
    idle = excess <= 0
    changed = idle | (region.per_row(abs(smaller.values - region.values)) > 0)
    relied_on = np.bincount(region.columns, changed[region.rows], len(region.integer)) > 0
    return replace(_without_rows(smaller, idle), box=np.where(relied_on, box, region.box))


def _can_shrink(region: Region) -> Flags:
    finite = np.isfinite(region.limits)
    return region.big_m_rows & (finite[0] != finite[1])


def _worst_ends(region: Region, box: Floats) -> Floats:
    """For each entry of a row with one limit, the end of the box that is hardest on that row."""
    rising = np.where(np.isfinite(region.limits[1, region.rows]), region.values, -region.values)
    return _end_towards(rising, box[:, region.columns])


def _end_towards(direction: Floats, ends: Floats) -> Floats:
    return np.where(direction > 0, ends[1], np.where(direction < 0, ends[0], 0.0))


def _capped(region: Region, caps: Floats, worst: Floats) -> Region:
    """No integer's coefficient exceeds its row's cap, and at the worst ends the rows are as they were."""
    most = np.where(region.on_integer & np.isfinite(worst), caps[region.rows], np.inf)
    return _with_values(region, np.clip(region.values, -most, most), worst)


def _without_rows(region: Region, gone: Flags) -> Region:
    values = np.where(gone[region.rows], 0.0, region.values)
    return replace(region, values=values, limits=np.where(gone, np.inf * OUTWARD, region.limits))


def _with_values(region: Region, values: Floats, entries: Floats) -> Region:
    """New coefficients, with the limits moved so that the rows say the same where x has these entries."""
    entries = np.where(values == region.values, 0.0, entries)
    old = region.values * entries
    new = values * entries
    limits = region.limits - region.per_row(old) + region.per_row(new)
    errors = region.errors + region.rounding * region.per_row(abs(old))
    return replace(region, values=values, limits=limits, errors=errors)

"""Units in which a region's numbers suit a solver whose tolerances are absolute.

They are powers of two, so to change to them rounds nothing. An integer column keeps its unit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dslc.program import Floats, Indices
from dslc.runtime.integer.region import Region

ROUNDS = 4  # how many rows away a column may learn its size from
COARSE = 4  # a column's unit is a power of 2^4, so that an ordinary model keeps its own
LARGE = 10  # a column is scaled down only until its least likely value is 2^10
SPAN = 2.0**20  # the largest coefficient of a row of integers
LEAST_COST = 2.0**-17  # in units, which makes room for small costs beside many huge ones
NEGLIGIBLE = 1e-12  # a cost below this share of the typical one has no say in the unit

Summary = Callable[[Floats, Indices, int], Floats]


def in_units(region: Region) -> tuple[Region, Floats]:
    """The region of x / units, with its rows scaled too, and those units."""
    units = column_units(region)
    values = region.values * units[region.columns]
    sizes = abs(values)
    continuous = region.per_row(sizes * ~region.on_integer, np.maximum)
    whole = np.maximum(region.least_per_row(sizes), region.per_row(sizes, np.maximum) / SPAN)
    rows = power_of_two(np.where(continuous > 0, continuous, np.where(whole < np.inf, whole, 1.0)))
    region = replace(region, values=values / rows[region.rows], box=region.box / units)
    return replace(region, limits=region.limits / rows, errors=region.errors / rows), units


def cost_unit(cost: Floats) -> float:
    sizes = np.sort(abs(cost[cost != 0]))
    if not len(sizes):
        return 1.0
    typical = sizes[len(sizes) // 2]
    least = sizes[np.searchsorted(sizes, NEGLIGIBLE * typical)]
    return float(power_of_two(min(typical, least / LEAST_COST)))


def power_of_two(sizes: Floats) -> Floats:
    return np.ldexp(0.5, np.frexp(sizes)[1])


def column_units(region: Region) -> Floats:
    """A unit that is too large hides violations. So a column must look large by every measure to get one."""
    if region.integer.all():
        return np.ones(len(region.integer))
    large = np.fmax(_log_sizes(region, _least) - LARGE, 0.0)
    small = np.fmin(_log_sizes(region, _mean), 0.0)
    return np.exp2(COARSE * np.trunc((large + small) / COARSE))


def _log_sizes(region: Region, summary: Summary) -> Floats:
    """What the bounds, the limits and the other terms of its rows suggest for each column. NaN if nothing."""
    rows, columns = len(region.starts), len(region.integer)
    values = _log(region.values)
    limits = _log(region.limits).ravel()
    box = _log(region.box).ravel()
    in_row = np.concatenate([region.rows, np.tile(np.arange(rows), 2)])
    in_column = np.concatenate([region.columns, np.tile(np.arange(columns), 2)])
    sizes = np.where(region.integer, 0.0, np.nan)
    for _ in range(ROUNDS):
        row_sizes = summary(np.concatenate([values + sizes[region.columns], limits]), in_row, rows)
        sizes = summary(np.concatenate([row_sizes[region.rows] - values, box]), in_column, columns)
        sizes[region.integer] = 0.0
    return sizes


def _log(numbers: Floats) -> Floats:
    """NaN for 0 and infinity, which have no scale."""
    return np.log2(np.where((numbers != 0) & np.isfinite(numbers), abs(numbers), np.nan))


def _least(values: Floats, groups: Indices, count: int) -> Floats:
    least = np.full(count, np.nan)
    np.fmin.at(least, groups, values)
    return least


def _mean(values: Floats, groups: Indices, count: int) -> Floats:
    known = values == values
    members = np.bincount(groups[known], minlength=count)
    return np.bincount(groups[known], values[known], count) / np.where(members > 0, members, np.nan)

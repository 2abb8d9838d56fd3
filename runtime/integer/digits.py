"""Writing the large coefficients of integer columns in digits, so that a tolerance is not multiplied by them.

A solver takes y = 1e-9 for 0, and x <= 1e9 y then lets x reach 1. But with whole numbers s = 1000 y and
t = 1000 s, the row is x <= 1000 t. A y that is nearly 0 makes s nearly 0, and so on, and no error grows.
"""

from dataclasses import replace

import numpy as np

from dslc.program import Flags, Floats
from dslc.runtime.integer.region import Region
from dslc.runtime.integer.units import power_of_two

BASE = 2.0**10
DIGITS = 2  # that a row loses, which shrinks its coefficients a millionfold


def in_digits(region: Region, rows: Flags) -> Region:
    """A region with more rows and integer columns, whose points begin with this one's."""
    for _ in range(DIGITS):
        tops = region.per_row(abs(region.values) * region.on_integer, np.maximum)
        chosen = np.pad(rows, (0, len(tops) - len(rows)))
        region = _without_leading_digits(region, chosen, 2 * power_of_two(tops) / BASE)
    return region


def _without_leading_digits(region: Region, chosen: Flags, places: Floats) -> Region:
    """With a = place * d + rest, a chosen row's a'x is place * (t + k) + rest'x for the new t = d'x - k.

    The whole number k takes the leading digits of the row's limit. None of this rounds.
    """
    at, count = np.flatnonzero(chosen), np.count_nonzero(chosen)
    digits = np.rint(region.values / places[region.rows]) * (chosen[region.rows] & region.on_integer)
    limit = np.where(np.isfinite(region.limits[1]), *region.limits[::-1])
    k = np.rint(np.where(chosen & np.isfinite(limit), limit, 0.0) / places)
    new_rows = len(chosen) + np.arange(count)
    new_columns = len(region.integer) + np.arange(count)
    larger = replace(
        region,
        integer=np.append(region.integer, np.ones(count, dtype=bool)),
        values=region.values - digits * places[region.rows],
        limits=np.hstack([region.limits - k * places, [k[at], k[at]]]),
        box=np.hstack([region.box, np.tile([[-np.inf], [np.inf]], count)]),
        errors=np.append(region.errors, np.zeros(count)),
    )
    moved = np.flatnonzero(digits)
    return larger.with_entries(
        np.concatenate([at, new_rows, new_rows[np.searchsorted(at, region.rows[moved])]]),
        np.concatenate([new_columns, new_columns, region.columns[moved]]),
        np.concatenate([places[at], -np.ones(count), digits[moved]]),
    )

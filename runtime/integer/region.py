"""The feasible set of an integer model in numbers, and the test that every answer must pass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dslc.program import NO_LIMIT, Flags, Floats, Indices

EPSILON = float(np.finfo(float).eps)
# The user's own arithmetic may have left a limit off by this much, in units of an integer column.
DUST = 1e-10
ACCURACY = 1e-9  # of a continuous column, relative to its value
# A coefficient this many times another in its row is a big M: a solver's tolerance times it is not small.
BIG = 1e5
OUTWARD = np.array([[-1.0], [1.0]])  # the direction in which a lower and an upper limit loosen


def finite_size(numbers: Floats) -> Floats:
    """0 for an infinite number."""
    return np.where(np.isinf(numbers), 0.0, abs(numbers))


@dataclass(frozen=True)
class Region:
    """limits[0] <= Ax <= limits[1] and box[0] <= x <= box[1]. The form's slacks are left out.

    A's entries are sorted by row. They may be 0, and every row has at least one. For a batch, numbers
    that differ between instances have one more axis, which comes just before the last.
    """

    starts: Indices  # of each row's entries
    rows: Indices
    columns: Indices
    integer: Flags
    values: Floats
    limits: Floats
    box: Floats
    errors: Floats  # how far rounding may have moved each row's limits

    def per_row(self, entries: Floats, operation: np.ufunc = np.add) -> Floats:
        return operation.reduceat(entries, self.starts, axis=-1)

    def least_per_row(self, sizes: Floats) -> Floats:
        """The least of each row's sizes that is not 0."""
        return self.per_row(np.where(sizes > 0, sizes, np.inf), np.minimum)

    @cached_property
    def on_integer(self) -> Flags:
        """For each entry, whether its column is integer."""
        return self.integer[self.columns]

    @cached_property
    def continuous_rows(self) -> Flags:
        """The rows that hold a continuous column."""
        return self.per_row(abs(self.values) * ~self.on_integer) > 0

    @cached_property
    def leverage(self) -> Floats:
        """For each entry of an integer column, how many times the least entry of its row it is."""
        sizes = abs(self.values)
        return self.on_integer * sizes / self.least_per_row(sizes)[..., self.rows]

    @cached_property
    def column_leverage(self) -> Floats:
        largest = np.ones(len(self.integer))
        np.maximum.at(largest, self.columns, self.leverage)
        return largest

    @cached_property
    def big_m_rows(self) -> Flags:
        return self.per_row(self.leverage, np.maximum) >= BIG

    @cached_property
    def has_big_m(self) -> bool:
        return bool(self.big_m_rows.any())

    @property
    def has_crossed_limits(self) -> bool:
        """Whether some column or row can take no value at all."""
        loose = self.limits + OUTWARD * (self.errors + ACCURACY * finite_size(self.limits))
        lower, upper = np.hstack([self.box, loose])
        return bool(((lower > upper) | (np.maximum(lower, -upper) > NO_LIMIT / 2)).any())

    @cached_property
    def rounding(self) -> Floats:
        """A bound on the error of each row's sum and of its data, as a share of the size of its terms."""
        return EPSILON * (4 + np.diff(self.starts, append=len(self.rows)))

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """A row's tolerance is the first times |x|, plus the second."""
        sizes = abs(self.values)
        shares = np.where(self.on_integer, self.rounding[self.rows], ACCURACY)
        least = self.least_per_row(sizes)
        # Only an integer column has a known unit. A continuous one may be far smaller than 1.
        floor = np.where(self.continuous_rows, 4 * EPSILON, DUST) * np.minimum(least, 1) * (least < np.inf)
        return shares * sizes, self.errors + floor

    def tolerance(self, entries: Floats) -> Floats:
        """How far each row may be missed, given the value of x at each entry.

        An integer is exact, so its term counts only with its rounding error, however large it is.
        """
        weights, floor = self._weights
        return self.per_row(weights * abs(entries)) + floor

    def broken(self, x: Floats, unit: float = 0.0) -> Flags:
        """The rows that x misses. A continuous column counts as if it were at least `unit`."""
        entries = x[..., self.columns]
        value = self.per_row(self.values * entries)
        tolerance = self.tolerance(np.maximum(abs(entries), unit) if unit else entries)
        return ~((value >= self.limits[0] - tolerance) & (value <= self.limits[1] + tolerance))

    def breaks_integer_rows(self, x: Floats) -> Flags:
        """Like `broken`, for only the rows that rounding could have broken."""
        return self.broken(x) & (self.per_row(self.leverage) > 0)

    def nearest(self, x: Floats) -> Floats:
        """The nearest point of the box that is whole where it must be."""
        whole = np.where(self.integer, np.rint(x), x)
        return np.minimum(np.maximum(whole, self.box[0]), self.box[1]) + 0.0  # adding 0 turns -0 into 0

    def within(self, node: Floats) -> Self:
        """The part whose integer columns lie between node[0] and node[1]."""
        narrower = self.box.copy()
        narrower[:, self.integer] = node
        return replace(self, box=narrower)

    def loosened(self, margins: Floats) -> Self:
        return replace(self, limits=self.limits + OUTWARD * margins)

    def with_entries(self, rows: Indices, columns: Indices, values: Floats) -> Self:
        """The limits, the box and their like must already have room for any new row or column."""
        rows, columns = np.append(self.rows, rows), np.append(self.columns, columns)
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(len(self.errors)))
        values = np.append(self.values, values)[order]
        return replace(self, starts=starts, rows=rows[order], columns=columns[order], values=values)

    def with_row(self, coefficients: Floats, most: float) -> Self:
        """The part where coefficients'x <= most."""
        columns = np.arange(len(coefficients))
        limits = np.column_stack([self.limits, [-np.inf, most]])
        errors = np.append(self.errors, 0.0)
        longer = replace(self, limits=limits, errors=errors)
        return longer.with_entries(np.full_like(columns, len(self.starts)), columns, coefficients)

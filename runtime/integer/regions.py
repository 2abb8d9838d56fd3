"""From a form and its inputs to a region."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Floats, Form, constant_part, varies
from dslc.program.instance import box, with_one
from dslc.runtime.integer.region import EPSILON, Region, finite_size

# How far a bound may miss a whole number. That is little, since 1e9 y <= 1e9 - 0.01 is a bound too.
BOUND_DUST = 2e-12


class Regions:
    """Gives a form's region for a theta, or for each row of a table of them.

    An inequality with integers and two limits becomes two rows, since a big M may serve each differently.
    """

    def __init__(self, form: Form) -> None:
        A = form.A
        bounds = form.bounds
        size = len(form.integer) - form.slacks
        rows = form.b.shape[0]
        self._form = form
        self._size = size
        self._slack_rows = A.rows[A.columns >= size]
        two_limits = np.intersect1d(bounds.columns[bounds.signs > 0], bounds.columns[bounds.signs < 0])
        ranges = self._slack_rows[two_limits[two_limits >= size] - size]
        doubled = np.intersect1d(ranges, A.rows[form.integer[A.columns]])
        self._sources = np.concatenate([np.arange(rows), doubled])  # each row's place in the form
        self._kept = np.ones((2, len(self._sources)), dtype=bool)  # which of the limits it has
        self._kept[1, doubled] = self._kept[0, rows:] = False

        own = np.flatnonzero(A.columns < size)
        copied = own[np.isin(A.rows[own], doubled)]
        empty = np.setdiff1d(np.arange(rows), A.rows[own])  # each gets a 0 in the first column
        entry_rows = np.concatenate([A.rows[own], rows + np.searchsorted(doubled, A.rows[copied]), empty])
        columns = np.concatenate([A.columns[own], A.columns[copied], 0 * empty])
        zeros = sparse.csr_array((len(empty), A.values.shape[1]))
        order = np.argsort(entry_rows, kind="stable")
        self._values = sparse.vstack([A.values[own], A.values[copied], zeros], "csr")[order]
        self._fixed_values = None if varies(self._values) else constant_part(self._values)
        starts = np.searchsorted(entry_rows[order], np.arange(len(self._sources)))
        self._pattern = starts, entry_rows[order], columns[order], form.integer[:size]

    def __call__(self, theta: Floats, errors: Floats) -> Region:
        """`errors` says how far each entry of theta may be off."""
        form = self._form
        size = self._size
        known = with_one(theta)
        sides = box(form, theta)
        b = (form.b @ known).T
        limits = np.array(
            [
                np.where(kept, self._by_row(b, side), endless)
                for kept, side, endless in zip(self._kept, sides, (-np.inf, np.inf))
            ]
        )
        ends = np.array(sides)[..., :size]
        values = (self._values @ known).T if self._fixed_values is None else self._fixed_values
        region = Region(*self._pattern, values, limits, ends, np.zeros_like(limits[0]))
        noise = 4 * EPSILON * finite_size(ends)
        if errors.any():
            row_errors, bound_errors = self._spread(region, errors)
            region = replace(region, errors=row_errors)
            noise = noise + bound_errors
        lower, upper = ends
        whole = np.ceil(lower - noise[0] - BOUND_DUST), np.floor(upper + noise[1] + BOUND_DUST)
        # Limits that cross by no more than rounding, as 0.1 + 0.2 and 0.3 do, meet.
        real = np.where(lower <= upper + noise.sum(axis=0), np.minimum(lower, upper), lower), upper
        return replace(region, box=np.where(region.integer, whole, real))

    def _by_row(self, of_equalities: Floats, of_columns: Floats) -> Floats:
        """A number for each row of the region. That of an inequality is its slack column's."""
        numbers = of_equalities.copy()
        numbers[..., self._slack_rows] = of_columns[..., self._size :]
        return numbers[..., self._sources]

    def _spread(self, region: Region, errors: Floats) -> tuple[Floats, Floats]:
        """What the errors of theta amount to in each row, and in each column's limits."""
        form = self._form
        size = self._size
        errors = errors.T
        of_columns = np.zeros((len(form.integer), *errors.shape[1:]))
        np.maximum.at(of_columns, form.bounds.columns, abs(form.bounds.limits[:, :-1]) @ errors)
        of_columns = of_columns.T
        of_rows = self._by_row((abs(form.b[:, :-1]) @ errors).T, of_columns)
        sizes = abs(region.values)
        of_entries = (abs(self._values[:, :-1]) @ errors).T
        of_rows += region.per_row(sizes * of_columns[..., region.columns] * ~region.on_integer)
        # A coefficient's error is multiplied by its column's largest value, capped near what fills the row.
        room = finite_size(region.limits).max(axis=0)[..., region.rows]
        filling = 1 + room / np.where(sizes > 0, sizes, np.inf)
        reach = np.minimum(abs(region.box).max(axis=0)[..., region.columns], filling)
        return of_rows + region.per_row(of_entries * reach), of_columns[..., :size]

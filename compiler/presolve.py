"""Passes that shrink a form, using only what holds for every theta. Each gives None if it finds nothing.

A pass's docstring is what `dslc explain` says of it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack

from dslc.compiler.biaffine import ROUNDING, groups, ranges
from dslc.compiler.stage import Stage, Step, constants, restrict
from dslc.program import Affine, Bounds, Flags, Floats, Form, Indices


@dataclass(frozen=True)
class Rows:
    """A form's rows without their slacks' entries."""

    matrix: csr_array  # the constant parts of the entries
    counts: Indices
    constant: Flags  # no entry holds a parameter
    slack: Indices  # the row's slack column, or -1

    @staticmethod
    def of(form: Form) -> Rows:
        m, n, A = form.b.shape[0], form.c.shape[0], form.A
        own = A.columns < n - form.slacks
        constant, values = constants(A.values)
        slack = np.full(m, -1)
        slack[A.rows[~own]] = A.columns[~own]
        matrix = csr_array((values[own], (A.rows[own], A.columns[own])), (m, n))
        return Rows(matrix, np.diff(matrix.indptr), np.bincount(A.rows[~constant], minlength=m) == 0, slack)

    def first(self, rows: Indices) -> tuple[Indices, Floats]:
        """The column and value of the first entry of some rows."""
        at = self.matrix.indptr[rows]
        return self.matrix.indices[at].astype(np.int64), self.matrix.data[at]


def rows_to_bounds(stage: Stage) -> Step | None:
    """An inequality on one column becomes a bound."""
    rows = Rows.of(stage.form)
    single = np.flatnonzero((rows.slack >= 0) & rows.constant & (rows.counts == 1))
    return _replace_slacks(stage.form, rows, single, *rows.first(single)) if len(single) else None


def share_slacks(stage: Stage) -> Step | None:
    """Inequalities with proportional coefficients share one row."""
    rows = Rows.of(stage.form)
    chosen = np.flatnonzero((rows.slack >= 0) & rows.constant & (rows.counts > 1))
    if len(chosen) < 2:
        return None
    matrix, counts, lead = rows.matrix[chosen], rows.counts[chosen], rows.first(chosen)[1]
    starts, ratios = matrix.indptr[:-1].astype(np.int64), matrix.data / lead.repeat(counts)
    # Rows meet by a hash of their rounded ratios, and are then compared in full.
    salt = np.random.default_rng(0).integers(1, 2**62, matrix.shape[1])[matrix.indices]
    hashes = np.add.reduceat(salt * ratios.astype(np.float32).view(np.int32), starts)
    first, group = groups(counts.astype(np.int64), hashes & (2**62 - 1))
    twin = first[group]
    across = ranges(starts[twin], counts)
    equal = (matrix.indices == matrix.indices[across]) & _close(ratios, ratios[across])
    same = np.flatnonzero(np.logical_and.reduceat(equal, starts) & (twin != np.arange(len(chosen))))
    if not len(same):
        return None
    keepers = chosen[twin[same]]
    return _replace_slacks(stage.form, rows, chosen[same], rows.slack[keepers], lead[same] / lead[twin[same]])


def _replace_slacks(form: Form, rows: Rows, gone: Indices, columns: Indices, factors: Floats) -> Step:
    """Remove rows that say slack = factor * column, and move the slacks' bounds to those columns."""
    m, n, bounds = form.b.shape[0], form.c.shape[0], form.bounds
    target, factor, row_of = np.arange(n), np.ones(n), np.full(n, -1)
    target[rows.slack[gone]], factor[rows.slack[gone]] = columns, factors
    row_of[rows.slack[rows.slack >= 0]] = np.flatnonzero(rows.slack >= 0)
    to, by = target[bounds.columns], factor[bounds.columns]
    limits = bounds.limits.copy()
    limits.data /= abs(by).repeat(np.diff(limits.indptr))
    moved = replace(form, bounds=Bounds(to, bounds.signs * np.sign(by), limits))

    # The old z is the new over |factor|, and a removed row's y is the sum of sign * z on its slack.
    # A row that takes the bounds over has so far counted that y as its own.
    at = np.flatnonzero(to != bounds.columns)
    share = bounds.signs[at] / abs(by[at])
    shared = row_of[to[at]] >= 0
    values = np.r_[1 / abs(by[at]) - 1, share, -(by[at] * share)[shared]]
    old = np.r_[m + at, row_of[bounds.columns[at]], row_of[to[at]][shared]]
    dual = csr_array((values, (old, m + np.r_[at, at, at[shared]])), _dual_shape(form))
    return restrict(moved, rows=gone, columns=rows.slack[gone], dual=dual)


def drop_loose_bounds(stage: Stage) -> Step | None:
    """Of a column's constant bounds on one side, only the tightest stays."""
    bounds = stage.form.bounds
    constant, limits = constants(bounds.limits)
    at = np.flatnonzero(constant)
    side = 2 * bounds.columns[at] + (bounds.signs[at] > 0)
    # Among equals the one that the user can see a dual of stays.
    seen = np.bincount(stage.dual.indices, minlength=stage.dual.shape[1])[stage.form.b.shape[0] + at] > 0
    order = np.lexsort((~seen, -limits[at], side))
    loose = at[order[1:][np.diff(side[order]) == 0]]
    return restrict(stage.form, bounds=loose) if len(loose) else None


def drop_fixed_columns(stage: Stage) -> Step | None:
    """A column that can take only one value is replaced by it."""
    form, rows = stage.form, Rows.of(stage.form)
    m, n, A, bounds = form.b.shape[0], form.c.shape[0], form.A, form.bounds
    value, (lower, upper) = _pinned_by_bounds(stage)
    b_constant, b = constants(form.b)
    single = np.flatnonzero((rows.slack < 0) & rows.constant & (rows.counts == 1) & b_constant)
    columns, entries = rows.first(single)
    columns, once = np.unique(columns, return_index=True)
    fixing_row, entry = np.full(n, -1), np.ones(n)
    fixing_row[columns], entry[columns] = single[once], entries[once]
    value[columns] = b[single[once]] / entries[once]

    entry_constant, entry_values = constants(A.values)
    limit_constant, limits = constants(bounds.limits)
    reach = bounds.signs * value[bounds.columns]
    unmet = ~limit_constant | ~((reach >= limits) | _close(reach, limits))
    fixed = np.isfinite(value) & ~(form.integer & (value != np.round(value)))
    fixed[np.r_[A.columns[~entry_constant], bounds.columns[unmet]]] = False
    fixed[np.r_[form.Q.rows, form.Q.columns, form.terms.columns]] = False
    if not fixed.any():
        return None

    value = np.where(fixed, value, 0.0)
    matrix = csr_array((entry_values, (A.rows, A.columns)), (m, n))
    used, size = matrix @ value, abs(matrix) @ abs(value)
    # A slack that stays takes the constant in its bounds, so that its row's b remains 0.
    stays = (rows.slack >= 0) & ~fixed[rows.slack]
    row_of = np.full(n, m)
    row_of[rows.slack[stays]] = np.flatnonzero(stays)
    moved, moved_size = (np.append(x, 0.0)[row_of[bounds.columns]] for x in (used, size))
    shifted = replace(
        form,
        offset=form.offset + csr_array(value[None]) @ form.c,
        b=_minus(form.b, used * ~stays, size),
        bounds=replace(bounds, limits=_minus(bounds.limits, bounds.signs * moved, moved_size)),
    )

    # The reduced cost r = c - A'y goes to the row that fixed the column, or as r and -r to its bounds.
    reduced = hstack([-matrix.T, csr_array((n, len(limits))), form.c], "csr")
    by_row, by_bounds = np.flatnonzero(fixed & (fixing_row >= 0)), np.flatnonzero(fixed & (fixing_row < 0))
    shares = np.r_[1 / entry[by_row], np.ones(len(by_bounds)), -np.ones(len(by_bounds))]
    takers = np.r_[fixing_row[by_row], m + lower[by_bounds], m + upper[by_bounds]]
    dual = csr_array((shares, (takers, np.r_[by_row, by_bounds, by_bounds])), (reduced.shape[1], n)) @ reduced
    return restrict(shifted, rows=fixing_row[by_row], columns=np.flatnonzero(fixed), fixed=value, dual=dual)


def _pinned_by_bounds(stage: Stage) -> tuple[Floats, Indices]:
    """The value of each column whose constant bounds meet, or NaN, and its lower and upper bound.

    One of the two will get a negative multiplier. So each must count towards nothing but a positive
    multiple of itself in an inequality's dual, which the final clip puts right.
    """
    form, dual, bounds = stage.form, stage.dual, stage.form.bounds
    counts = np.diff(dual.indptr)
    alone = (stage.clipped & (counts == 1)).repeat(counts) & (dual.data > 0)
    entangled = np.bincount(dual.indices[~alone], minlength=dual.shape[1])[form.b.shape[0] :]
    constant, limits = constants(bounds.limits)
    at = np.flatnonzero(constant & (entangled[: len(limits)] == 0))
    ends, which = np.full((2, form.c.shape[0]), np.nan), np.zeros((2, form.c.shape[0]), np.int64)
    place = (bounds.signs[at] < 0).astype(int), bounds.columns[at]
    ends[place], which[place] = bounds.signs[at] * limits[at], at
    return np.where(_close(ends[0], ends[1]), ends[0], np.nan), which


def drop_empty_rows(stage: Stage) -> Step | None:
    """A row without entries goes if it always holds."""
    form, rows = stage.form, Rows.of(stage.form)
    constant, limits = constants(form.bounds.limits)
    binding = np.isin(rows.slack, form.bounds.columns[~constant | (limits > 0)])
    empty = np.flatnonzero((rows.counts == 0) & (np.diff(form.b.indptr) == 0) & ~binding)
    slacks = rows.slack[empty]
    return restrict(form, rows=empty, columns=slacks[slacks >= 0]) if len(empty) else None


def _close(a: Floats, b: Floats) -> Flags:
    return abs(a - b) <= ROUNDING * abs(b)


def _minus(affine: Affine, amounts: Floats, sizes: Floats) -> Affine:
    """Subtract constants that are sums of the given sizes. What is left of a cancellation becomes 0."""
    before = constants(affine)[1]
    amounts = np.where(abs(before - amounts) <= ROUNDING * sizes * (amounts != 0), before, amounts)
    last = np.full(len(amounts), affine.shape[1] - 1)
    return affine - csr_array((amounts, (np.arange(len(amounts)), last)), affine.shape)


def _dual_shape(form: Form) -> tuple[int, int]:
    size = form.b.shape[0] + len(form.bounds.columns) + form.c.shape[1]
    return size, size

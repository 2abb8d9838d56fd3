"""`Biaffine`: a vector that is affine in the columns x for fixed theta, and in theta for fixed x."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from dslc.program import Affine, Flags, Floats, Indices, Matrix

# In place of a column or a slot of theta: the constant 1.
ONE = -1
# Numbers that differ by less than this share of their size differ by rounding.
ROUNDING = 8 * np.finfo(float).eps


def ranges(starts: Indices, counts: Indices) -> Indices:
    """`arange(start, start + count)` for each pair, joined."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + counts).repeat(counts)


def groups(*keys: Indices) -> tuple[Indices, Indices]:
    """Sort and merge equal tuples of keys >= -1: an item of each group, and each item's group."""
    spans = [int(key.max(initial=0)) + 2 for key in keys]
    if np.prod(spans, dtype=float) < 2.0**62:
        order = np.ravel_multi_index([key + 1 for key in keys], spans).argsort(kind="stable")
    else:
        order = np.lexsort(keys[::-1])
    new = np.zeros(len(order), bool)
    new[:1] = True
    for key in keys:
        ordered = key[order]
        new[1:] |= ordered[1:] != ordered[:-1]
    group = np.empty_like(order)
    group[order] = new.cumsum() - 1
    return order[new], group


@dataclass(frozen=True, slots=True)
class Biaffine:
    """Entry i is the sum of `value * x[column] * theta[slot]` over the terms whose `entry` is i.

    Terms are sorted, unique and not zero. Nothing costs in proportion to `size`, which may be huge.
    """

    size: int
    entry: Indices
    column: Indices
    slot: Indices
    value: Floats

    @staticmethod
    def of(size: int, entry: Indices, column: Indices, slot: Indices, value: Floats) -> Biaffine:
        """From terms in any order. Those that cancel but for rounding go."""
        if len(entry) > 1:
            first, group = groups(entry, column, slot)
            entry, column, slot = entry[first], column[first], slot[first]
            sums, sizes = np.bincount(group, value), np.bincount(group, abs(value))
            value = np.where(abs(sums) < ROUNDING * sizes, 0.0, sums)
        return Biaffine(size, entry, column, slot, value).nonzero()

    @staticmethod
    def simple(size: int, column: ArrayLike = ONE, slot: ArrayLike = ONE, value: ArrayLike = 1.0) -> Biaffine:
        """One term for each entry."""
        terms = np.full(size, column, np.int64), np.full(size, slot, np.int64), np.full(size, value, float)
        return Biaffine(size, np.arange(size), *terms).nonzero()

    @staticmethod
    def join(parts: Sequence[Biaffine]) -> Biaffine:
        if len(parts) < 2:
            return parts[0] if parts else Biaffine.simple(0)
        starts = np.cumsum([0] + [part.size for part in parts])
        entry, column, slot, value = _terms(parts)
        entry += starts[:-1].repeat([len(part.entry) for part in parts])
        return Biaffine(int(starts[-1]), entry, column, slot, value)

    @staticmethod
    def sum(parts: Sequence[Biaffine]) -> Biaffine:
        return Biaffine.of(parts[0].size, *_terms(parts))

    def __add__(self, other: Biaffine) -> Biaffine:
        return Biaffine.sum([self, other])

    def __sub__(self, other: Biaffine) -> Biaffine:
        return self + -other

    def __neg__(self) -> Biaffine:
        return Biaffine(self.size, self.entry, self.column, self.slot, -self.value)

    def __mul__(self, factor: float | Floats | Flags) -> Biaffine:
        """Times a number, or one for each entry. Zero times infinity is zero."""
        scale = factor[self.entry] if isinstance(factor, np.ndarray) else factor
        value = np.where(scale == 0, 0.0, self.value * scale)
        return Biaffine(self.size, self.entry, self.column, self.slot, value).nonzero()

    def where(self, keep: Flags) -> Biaffine:
        """Only some of the terms."""
        return Biaffine(self.size, self.entry[keep], self.column[keep], self.slot[keep], self.value[keep])

    def nonzero(self) -> Biaffine:
        return self if self.value.all() else self.where(self.value != 0)

    def spans(self, entries: Indices) -> tuple[Indices, Indices]:
        """Where the terms of some entries start, and how many each has."""
        starts = self.entry.searchsorted(entries)
        return starts, self.entry.searchsorted(entries, "right") - starts

    def take(self, entries: Indices) -> Biaffine:
        starts, counts = self.spans(entries)
        at, entry = ranges(starts, counts), np.arange(len(entries)).repeat(counts)
        return Biaffine(len(entries), entry, self.column[at], self.slot[at], self.value[at])

    def sum_into(self, targets: Indices, size: int) -> Biaffine:
        """Add each entry to the entry `targets` of the result."""
        return Biaffine.of(size, targets[self.entry], self.column, self.slot, self.value)

    def total(self) -> Biaffine:
        return self.sum_into(np.zeros(self.size, np.int64), 1)

    def count(self, among: Flags) -> Indices:
        """For each entry, how many of its terms are among those marked."""
        return np.bincount(self.entry[among], minlength=self.size)

    def shift(self) -> Biaffine:
        """The part without columns."""
        return self.where(self.column == ONE)

    def coefficients(self, columns: int) -> Biaffine:
        """Of a single entry: what multiplies each column."""
        linear = self.where(self.column != ONE)
        return Biaffine(columns, linear.column, np.full_like(linear.column, ONE), linear.slot, linear.value)

    def affine(self, slots: int) -> Affine:
        """Of a vector without columns: its map from [theta, 1]."""
        return csr_array((self.value, (self.entry, self.slot % (slots + 1))), (self.size, slots + 1))

    def matrix(self, slots: int) -> Matrix:
        """Of a vector whose terms all have columns: its Jacobian in x."""
        first, group = groups(self.column, self.entry)
        values = Biaffine(len(first), group, self.column, self.slot, self.value).affine(slots)
        return Matrix(self.entry[first], self.column[first], values)


def _terms(parts: Sequence[Biaffine]) -> tuple[Indices, Indices, Indices, Floats]:
    return (
        np.concatenate([part.entry for part in parts]),
        np.concatenate([part.column for part in parts]),
        np.concatenate([part.slot for part in parts]),
        np.concatenate([part.value for part in parts]),
    )


class Ledger:
    """An integer for each column or slot, growing in amortised constant time."""

    def __init__(self) -> None:
        self.size = 0
        self._numbers = np.zeros(64, np.int64)

    def extend(self, count: int, numbers: ArrayLike) -> Indices:
        """Add `count` numbers, and return their positions."""
        start, self.size = self.size, self.size + count
        if self.size >= len(self._numbers):
            self._numbers = np.concatenate([self._numbers, np.zeros(self.size, np.int64)])
        self._numbers[start : self.size] = numbers
        return np.arange(start, self.size)

    def __getitem__(self, positions: Indices) -> Indices:
        """The position ONE gives 0."""
        return self._numbers[positions]

    def __setitem__(self, positions: Indices, number: int) -> None:
        self._numbers[positions] = number

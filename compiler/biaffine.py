"""`Biaffine`: a vector that is affine in the columns x for fixed theta, and in theta for fixed x."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dslc.program import Flags, Floats, Indices

# In place of a column or a slot of theta: the constant 1.
ONE = -1
# Numbers that differ by less than this share of their size differ by rounding.
ROUNDING = 8 * np.finfo(float).eps
# A binary search for one entry's terms takes about as long as a linear pass over this many terms.
SEARCH_COST = 16


def ranges(starts: Indices, counts: Indices) -> Indices:
    """`arange(start, start + count)` for each pair, joined."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + counts).repeat(counts)


def add_up(group: Indices, values: Floats, count: int = 0) -> tuple[Floats, Floats]:
    """The sum of each group's values, and the sum of their magnitudes, which scales the rounding error."""
    sums, sizes = np.bincount(group, values, count), np.bincount(group, abs(values), count)
    return np.asarray(sums, float), np.asarray(sizes, float)


def groups(*keys: Indices) -> tuple[Indices, Indices]:
    """Group items by their keys, all >= -1. Returns each group's first item, and each item's group."""
    order, new = _sort(keys)
    items = np.arange(len(new))
    group = np.empty_like(items)
    group[order] = new.cumsum() - 1
    return items[order][new], group


def _sort(keys: Sequence[Indices]) -> tuple[Indices | slice, Flags]:
    """The stable order of tuples of keys >= -1, and in that order, which differ from the one before."""
    count = len(keys[0])
    new = np.ones(count, bool)
    spans, bits = [int(key.max(initial=0)) + 2 for key in keys], count.bit_length()
    if math.prod(spans) << bits >= 2**63:
        order = np.lexsort(keys[::-1])
        new[1:] = np.diff([key[order] for key in keys]).any(0)
        return order, new
    packed = keys[0].astype(np.int64)
    for key, span in zip(keys[1:], spans[1:]):
        packed *= span
        packed += key
    if (packed[1:] > packed[:-1]).all():
        return slice(None), new
    # Sorting numbers that carry their own positions is several times faster than `argsort`.
    packed <<= bits
    packed |= np.arange(count)
    packed.sort()
    order = packed & (2**bits - 1)
    packed >>= bits
    new[1:] = packed[1:] != packed[:-1]
    return order, new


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
        """From terms in any order. Like terms are added, and dropped if only rounding is left."""
        terms = Biaffine(size, entry, column, slot, value)
        if len(entry) < 2:
            return terms.nonzero()
        order, new = _sort((entry, column, slot))
        if new.all():
            return terms.at(order).nonzero()
        group, value, first = new.cumsum() - 1, value[order], np.arange(len(new))[order][new]
        sums, sizes = add_up(group, value)
        sums[abs(sums) < ROUNDING * sizes] = 0.0
        return Biaffine(size, entry[first], column[first], slot[first], sums).nonzero()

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
        filled = [part for part in parts if len(part.entry)] or parts[:1]
        return filled[0] if len(filled) == 1 else Biaffine.of(parts[0].size, *_terms(filled))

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

    def merged(self) -> Biaffine:
        """Restore the invariant, for a vector that was built from terms in any order."""
        return Biaffine.of(self.size, self.entry, self.column, self.slot, self.value)

    def at(self, terms: Indices | slice) -> Biaffine:
        return Biaffine(self.size, self.entry[terms], self.column[terms], self.slot[terms], self.value[terms])

    def where(self, keep: Flags) -> Biaffine:
        """Only some of the terms."""
        terms = keep.nonzero()[0]
        return self if len(terms) == len(keep) else self.at(terms)

    def nonzero(self) -> Biaffine:
        return self.where(self.value != 0)

    def spans(self, entries: Indices) -> tuple[Indices, Indices]:
        """Where the terms of some entries start, and how many each has."""
        if not len(self.entry) or self.size + len(self.entry) > SEARCH_COST * len(entries):
            starts = self.entry.searchsorted(entries)
            return starts, self.entry.searchsorted(entries, "right") - starts
        counts = np.bincount(self.entry, minlength=self.size)
        return (counts.cumsum() - counts)[entries], counts[entries]

    def take(self, entries: Indices) -> Biaffine:
        if len(entries) == self.size and (entries == np.arange(self.size)).all():
            return self
        at, counts = self.spans(entries)
        entry = np.arange(len(entries))
        if counts.max(initial=0) > 1:
            at, entry = ranges(at, counts), entry.repeat(counts)
        elif not counts.all():
            entry = counts.nonzero()[0]
            at = at[entry]
        return Biaffine(len(entries), entry, self.column[at], self.slot[at], self.value[at])

    def substitute(self, values: Biaffine) -> Biaffine:
        """Substitute `values` for x, and leave out the shift. The terms with columns must hold no slots."""
        linear = self.where(self.column != ONE)
        inner = values.take(linear.column)
        scaled = inner.value * linear.value[inner.entry]
        return Biaffine.of(self.size, linear.entry[inner.entry], inner.column, inner.slot, scaled)

    def sum_into(self, targets: Indices, size: int) -> Biaffine:
        """Add each entry to the entry `targets` of the result."""
        return Biaffine.of(size, targets[self.entry], self.column, self.slot, self.value)

    def transposed(self, columns: int) -> Biaffine:
        """A'y, where this vector is Ax and A has this many columns."""
        return Biaffine.of(columns, self.column, self.entry, self.slot, self.value)

    def total(self) -> Biaffine:
        return self.sum_into(np.zeros(self.size, np.int64), 1)

    def count(self, among: Flags) -> Indices:
        """For each entry, how many of its terms are among those marked."""
        return np.bincount(self.entry[among], minlength=self.size)

    def shift(self) -> Biaffine:
        """The part without columns."""
        return self.where(self.column == ONE)

    def coefficients(self, columns: int) -> Biaffine:
        """The vector c, where this is the single entry c'x + d."""
        linear = self.where(self.column != ONE)
        return Biaffine(columns, linear.column, np.full_like(linear.column, ONE), linear.slot, linear.value)

    def constants(self) -> tuple[Flags, Floats]:
        """Which entries hold no slot, and the constant part of each. The vector must have no columns."""
        plain, values = self.where(self.slot == ONE), np.zeros(self.size)
        values[plain.entry] = plain.value
        return self.count(self.slot != ONE) == 0, values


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

    def __setitem__(self, positions: Indices, numbers: ArrayLike) -> None:
        self._numbers[positions] = numbers

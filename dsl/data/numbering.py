"""Numbering the distinct rows of some columns, which is how labels are found and sets are joined.

A column's `values` are numbered in order of first appearance, and its `codes` give each entry's number.
"""

from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dslc.program import Flags, Indices

SPARSENESS = 4  # integers index a table directly if their range is at most this many times their count


class _Objects:
    """Any labels, by hashing."""

    def __init__(self, column: NDArray[Any]) -> None:
        self._first_row: dict[Any, int] = {}
        first_rows = np.fromiter(
            map(self._first_row.setdefault, column.tolist(), count()), np.int64, len(column)
        )
        self.values, self.codes = _in_order_of_appearance(column, first_rows)

    def look_up(self, keys: NDArray[Any]) -> Indices:
        rows = np.fromiter(map(self._first_row.get, keys.tolist(), repeat(-1)), np.int64, len(keys))
        return np.where(rows < 0, -1, self.codes[rows]) if len(self.codes) else rows


class _Numbers:
    """Numbers, without a Python object for each: by their rank in a sorted list that holds them all."""

    def __init__(self, column: NDArray[Any]) -> None:
        self._is_range = column.dtype == np.int64 and _span(column) <= SPARSENESS * len(column)
        if self._is_range:
            self._sorted = column.min() + np.arange(_span(column))
            ranks = column - self._sorted[0]
        else:
            self._sorted, ranks = np.unique(column, return_inverse=True)
        first_row = np.full(len(self._sorted), len(column))
        np.minimum.at(first_row, ranks, np.arange(len(column)))
        self.values, self.codes = _in_order_of_appearance(column, first_row[ranks])
        self._code = np.full(len(self._sorted), -1)
        self._code[ranks] = self.codes

    def look_up(self, keys: NDArray[Any]) -> Indices:
        if keys.dtype == object:
            return _Objects(self.values.astype(object)).look_up(keys)
        if self._is_range and keys.dtype == np.int64:
            ranks = keys - self._sorted[0]
        else:
            order = keys.argsort()  # a search for sorted keys stays in the cache
            ranks = np.empty_like(order)
            ranks[order] = self._sorted.searchsorted(keys[order])
        ranks = ranks.clip(0, len(self._sorted) - 1)
        return np.where(self._sorted[ranks] == keys, self._code[ranks], -1)


def _in_order_of_appearance(column: NDArray[Any], first_rows: Indices) -> tuple[NDArray[Any], Indices]:
    """The distinct values and the codes, given the row in which each entry first appears."""
    is_first = first_rows == np.arange(len(column))
    return column[is_first], (is_first.cumsum() - 1)[first_rows]


def _span(column: NDArray[Any]) -> int:
    return int(column.max()) - int(column.min()) + 1


def numbered(column: NDArray[Any]) -> _Objects | _Numbers:
    return _Numbers(column) if column.dtype != object and len(column) else _Objects(column)


class Numbering:
    """The same for rows. A row's code is found column by column, by numbering pairs of codes."""

    def __init__(self, columns: Sequence[NDArray[Any]]) -> None:
        self._columns = [numbered(column) for column in columns]
        self._pairs = []
        self.codes = self._columns[0].codes
        for column in self._columns[1:]:
            self._pairs.append(numbered(self.codes * len(column.values) + column.codes))
            self.codes = self._pairs[-1].codes

    def look_up(self, keys: Sequence[NDArray[Any]]) -> Indices:
        """The code of each row of `keys`, or -1."""
        codes, *rest = (column.look_up(key) for key, column in zip(keys, self._columns))
        for own, column, pairs in zip(rest, self._columns[1:], self._pairs):
            codes = pairs.look_up(np.where((own < 0) | (codes < 0), -1, codes * len(column.values) + own))
        return codes

    def firsts(self) -> Flags:
        """Which rows are not a repeat of an earlier one."""
        return np.diff(np.maximum.accumulate(self.codes), prepend=-1) > 0

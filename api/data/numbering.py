"""Numbering the distinct rows of some columns, which is how labels are found and sets are joined.

A numbered column has its distinct `values`, in order of first appearance, and in `codes` each entry's
position among them. `look_up` gives the code of each key, or -1.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dslc.program import Flags, Indices

# A dict numbers this many entries in a millisecond. pandas is quicker for more, but is slow to import.
LONG = 10_000


class _Short:
    def __init__(self, column: NDArray[Any]) -> None:
        self._code: dict[Any, int] = defaultdict(count().__next__)
        self.codes: Indices = np.fromiter(map(self._code.__getitem__, column.tolist()), np.int64, len(column))
        self.values = np.fromiter(self._code, column.dtype, len(self._code))

    def look_up(self, keys: NDArray[Any]) -> Indices:
        return np.fromiter(map(self._code.get, keys.tolist(), repeat(-1)), np.int64, len(keys))


class _Long:
    def __init__(self, column: NDArray[Any]) -> None:
        import pandas as pd

        self.codes, self.values = pd.factorize(_truths_as_numbers(column), use_na_sentinel=False)
        self._index = pd.Index(self.values, dtype=self.values.dtype)

    def look_up(self, keys: NDArray[Any]) -> Indices:
        import pandas as pd

        keys = _truths_as_numbers(keys)
        return self._index.get_indexer(pd.Index(keys, dtype=keys.dtype))


def _truths_as_numbers(column: NDArray[Any]) -> NDArray[Any]:
    """`True == 1` in a model, as in a dict, but not in an index of pandas."""
    return column.astype(np.int64) if column.dtype == bool else column


def numbered(column: NDArray[Any]) -> _Short | _Long:
    return _Long(column) if len(column) > LONG else _Short(column)


class Numbering:
    """Codes for rows. Column by column, the code so far and the next column's are numbered as a pair."""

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

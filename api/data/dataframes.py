"""Objects of pandas, recognised without importing it, which would take longer than solving a small model."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from dslc.data.domain import Column
from dslc.data.headings import SPANS, STEPS, names_set, spelling
from dslc.data.sheet import Sheet

if TYPE_CHECKING:
    import pandas as pd


def _is_instance(value: object, name: str) -> bool:
    """If pandas has not been imported, no value can be of one of its classes."""
    return isinstance(value, getattr(sys.modules.get("pandas"), name, ()))


def is_frame(value: object) -> bool:
    return _is_instance(value, "DataFrame")


def is_series(value: object) -> bool:
    return _is_instance(value, "Series")


def is_default(index: pd.Index) -> bool:
    """Whether an index holds only the positions that pandas gives to unlabelled data."""
    if index.name is not None or not _is_instance(index, "RangeIndex"):
        return False
    return range(index.start, index.stop, index.step) == range(len(index))


def names_a_set(index: pd.Index, sets: Iterable[str]) -> bool:
    return index.name is not None and any(names_set(index.name, name) for name in sets)


def gives_order(index: pd.Index, sets: Iterable[str]) -> bool:
    """Whether an index says that it runs along an axis, as durations do, or one that is called `hour`."""
    return index.dtype.kind == "m" or spelling(index.name) in STEPS + SPANS or names_a_set(index, sets)


def cells_of(frame: pd.DataFrame) -> Column:
    """A column of dates becomes text, which has no time of day if all are at midnight."""
    cells = np.empty(frame.shape, object)
    for k, (_, column) in enumerate(frame.items()):
        cells[:, k] = (column.astype(str) if column.dtype.kind == "M" else column).to_numpy(object)
        cells[column.isna().to_numpy(), k] = None
    return cells


def sheet_of(frame: pd.DataFrame, origin: str) -> Sheet:
    """An index other than 0, 1, 2, ... becomes the first columns."""
    names = frame.columns.to_flat_index()
    header = ["" if missing else name for name, missing in zip(names, names.isna())]
    body = cells_of(frame)
    if not is_default(frame.index):
        header = [name or "" for name in frame.index.names] + header
        body = np.hstack([cells_of(frame.index.to_frame()), body])
    return Sheet.of(body, None if is_default(frame.columns) else header, origin)

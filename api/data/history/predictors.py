"""The columns of a history that are features: what each holds, and which would mislead a forecaster."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.history.periods import read_dates
from dslc.data.history.samples import ID
from dslc.data.matching import fold
from dslc.data.numbering import numbered
from dslc.data.numerals import numeric
from dslc.data.sheet import MISSING
from dslc.mistakes import SourceError
from dslc.program import Flags, Floats, Indices

Kind = Literal["number", "category", "time"]

BLANKS = ("", "-", "--", "?", ".", "\N{EN DASH}", "\N{EM DASH}")  # stand for a missing number
JUDGED = 1000  # distinct cells that show whether a column holds numbers
LEAK = 0.99  # a feature that is correlated as closely as this with a target is probably made from it
FEWEST_PAIRS = 10  # fewer can be correlated as closely by chance


def _are_missing(cells: Column) -> Flags:
    return np.array([cell in BLANKS or bool(MISSING.fullmatch(str(cell))) for cell in cells.tolist()], bool)


def read_numbers(table: Table, column: int) -> Floats:
    """NaN stands for a cell that is empty or says that it is missing."""
    cells, numbers = table.body[:, [column]], None
    with suppress(SourceError):
        numbers = cells.numbers().ravel()
    try:
        if numbers is None:
            distinct = numbered(cells.cells[:, 0])
            filled = ~_are_missing(distinct.values)[distinct.codes]
            numbers = np.full(len(filled), np.nan)
            numbers[filled] = cells[filled, :].numbers().ravel() if filled.any() else ()
        if np.isinf(numbers).any():
            raise SourceError(f"a cell on {cells.place(np.isinf(numbers).argmax())} is infinite")
    except SourceError as error:
        raise SourceError(f"in the column {table.show([column])}, {error.cause}", error.remedy) from None
    return numbers


def kind_of(table: Table, column: int) -> Kind | None:
    """None for a column without any values. Whole numbers under a heading such as `store_id` are names."""
    cells = numbered(table.body.cells[:, column]).values[:JUDGED]
    cells = cells[~_are_missing(cells)]
    if not len(cells):
        return None
    if read_dates(table, column, "") is not None:
        return "time"
    are_names = ID.fullmatch(table.words[column]) and all(fold(cell).isalnum() for cell in cells)
    return "number" if 2 * numeric(cells).sum() > len(cells) and not are_names else "category"


def read_feature(table: Table, column: int, kind: Kind, example: str) -> Column:
    """Floats, `datetime64` or text, with NaN, NaT or None for what is missing."""
    cells = table.body.cells[:, column]
    if kind == "number":
        return read_numbers(table, column)
    if kind == "category":
        return np.where(cells == "", np.array(None), cells)
    seconds = read_dates(table, column, example)
    if seconds is None and (cells != "").any():
        raise SourceError(f"the column {table.show([column])} of {table.origin} must hold dates")
    return (np.full(len(cells), np.nan) if seconds is None else seconds).astype("datetime64[s]")


def varies(values: Column) -> bool:
    """Whether any sample, which is a row of `values`, has more than one value."""
    first = values[:, :1]
    return bool(((values != first) & ((values == values) | (first == first))).any())


def is_id(values: Column, rows: Indices, is_key: bool) -> bool:
    """Whether a column only names or counts the rows, or the samples.

    `rows` has each sample's. A column that `is_key` was needed to tell the samples apart.
    """
    own = values[np.unique(rows)] if varies(values[rows]) else values[rows[:, 0]]
    if len(own) < 3 or own.dtype.kind == "M" or len(numbered(own).values) < len(own):
        return False
    if own.dtype == object or (is_key and (own % 1 == 0).all()):
        return True
    steps = np.diff(own)
    return bool(max((steps == 1).mean(), (steps == -1).mean()) > 0.9)  # rows may have been left out


def leaks(features: Mapping[str, Column], targets: Mapping[str, Floats]) -> list[str]:
    """A warning for each feature that all but equals a target. Both have a row for each sample."""
    warnings = []
    for heading, values in features.items():
        for name, truth in targets.items() if values.dtype.kind == "f" else ():
            truth = truth.reshape(len(truth), -1)
            if values.shape == truth.shape:  # each entry has its own row
                closest = _closest(values.ravel(), truth.reshape(-1, 1))
            else:
                closest = _closest(values[:, 0], truth)
            if closest >= LEAK:
                warnings.append(
                    f'"{heading}" follows `{name}` almost exactly (correlation {closest:.3f}). If it is not '
                    "known when the decision is made, the results are too good to be true"
                )
    return warnings


def _closest(feature: Floats, columns: Floats) -> float:
    """The greatest size of its correlation with any of the columns."""
    known = ~np.isnan(feature)
    if known.sum() < FEWEST_PAIRS or not np.ptp(feature[known]):
        return 0.0
    x, y = (values - values.mean(axis=0) for values in (feature[known], columns[known]))
    sizes = np.linalg.norm(x) * np.linalg.norm(y, axis=0)
    return float(np.max(abs(x @ y) / np.where(sizes, sizes, np.inf)))

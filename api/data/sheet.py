"""A rectangle of cells, from a file or from Python objects."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from dslc.data.context import current
from dslc.data.domain import Column, label_column
from dslc.data.moments import is_moment
from dslc.data.numbering import numbered
from dslc.data.numerals import are_cells, are_truths, is_number, numeric, to_numbers
from dslc.mistakes import SourceError
from dslc.program import Flags, Indices

SAMPLE = 30  # rows that show what a column holds, and where the table starts
INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
MISSING = re.compile(r"n/?a|nan|null|none|#n/a|#\S+[!?]", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    cells: Column  # "" where a cell is empty
    lines: Indices  # where each row is in `origin`
    origin: str
    headed: bool | None = None  # whether the first row is a header, if the source says
    unit: str = "row"  # what `lines` count
    mark: str | None = "."  # the decimal mark of a number that does not show it
    units: Mapping[str, str] = field(default_factory=dict)  # by heading, from a row of them

    @staticmethod
    def of(body: Column, header: Sequence[Any] | None, origin: str) -> Sheet:
        """From a matrix of Python objects, in which None and NaN are empty cells."""
        if not are_cells(body.ravel()):
            body = np.frompyfunc(lambda cell: cell if are_cells([cell]) else str(cell), 1, 1)(body)
        cells = np.where((body != body) | np.equal(body, np.array(None)), "", body)
        headed = header is not None
        if header is not None:
            cells = np.vstack([np.fromiter(header, object, len(header)), cells])
        return Sheet(cells, np.arange(len(cells)) + 1 - headed, origin, headed).trimmed()

    @staticmethod
    def of_records(records: Sequence[Mapping[Any, Any]], origin: str) -> Sheet:
        """From a mapping for each row. Their keys are the header."""
        header = list(dict.fromkeys(chain.from_iterable(record.keys() for record in records)))
        cells = np.fromiter((record.get(key) for record in records for key in header), object)
        return Sheet.of(cells.reshape(len(records), len(header)), header, origin)

    @staticmethod
    def of_columns(columns: Mapping[str, Any], origin: str) -> Sheet:
        """From named columns: lists of one length, or mappings by row label. One value fills a column."""
        header, values = list(columns), list(columns.values())
        lengths = {len(v) for v in values if isinstance(v, list) or getattr(v, "shape", None)}
        labels = list(dict.fromkeys(label for v in values if isinstance(v, Mapping) for label in v))
        if len(lengths) + bool(labels) != 1:
            raise SourceError(f"the columns of {origin} differ in length")
        if labels:
            header = ["", *header]
            values = [labels, *(list(map(v.get, labels)) if isinstance(v, Mapping) else v for v in values)]
        cells = np.empty((len(labels) or lengths.pop(), len(header)), object)
        for k, value in enumerate(values):
            cells[:, k] = np.fromiter(value, object, len(value)) if isinstance(value, list) else value
        return Sheet.of(cells, header, origin)

    def __getitem__(self, at: tuple[Any, Any]) -> Sheet:
        rows, columns = at
        return replace(self, cells=self.cells[rows][:, columns], lines=self.lines[rows])

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def has_header(self) -> bool:
        """Whether the first row is words above numbers or dates."""
        if self.headed is not None:
            return self.headed
        values = are_values(self.cells[:SAMPLE])
        return not values[0].any() and bool(values[1:].any())

    @property
    def number_columns(self) -> Flags:
        return 2 * numeric(self.cells[:SAMPLE]).sum(axis=0) >= (self.cells[:SAMPLE] != "").sum(axis=0).clip(1)

    def place(self, row: int | np.integer) -> str:
        return f"{self.unit} {self.lines[row]} of {self.origin}"

    def note(self, text: str) -> None:
        current().note(self.origin, text)

    def skip(self, rows: Sequence[int], what: str) -> Sheet:
        """Without these rows, which the account of the file names."""
        if not len(rows):
            return self
        self.note(f"skipped {what} on {show_lines(self.lines[list(rows)], self.unit)}")
        return self[np.delete(np.arange(len(self.cells)), rows), :]

    def numbers(self, text: bool = False) -> Column:
        """The cells as numbers. With `text`, cells that are mostly words stay text, and booleans stay."""
        if text and self.cells.size and (self.cells != "").all():
            sample = self.cells[:SAMPLE].ravel()
            if np.mean([is_number(cell) or bool(MISSING.fullmatch(str(cell))) for cell in sample]) < 0.5:
                return self.cells
        numbers = to_numbers(self.cells, lambda k: f"a cell on {self.place(k // self.width)}", self.mark)
        return numbers.astype(bool) if text and are_truths(self.cells) else numbers

    def labels(self, column: int) -> Column:
        """A column of labels, none of which may be empty."""
        cells = self.cells[:, column]
        if (empty := cells == "").any():
            cause = f"{self.place(empty.argmax())} lacks a label"
            raise SourceError(cause, "fill it in, or delete the row")
        return cells

    def trimmed(self) -> Sheet:
        filled = self.cells != ""
        if not filled.any():
            raise SourceError(f"{self.origin} is empty")
        return self[filled.any(axis=1), filled.any(axis=0)]


def show_lines(lines: Sequence[int] | Indices, unit: str) -> str:
    return f"{unit}{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}{', ...' * (len(lines) > 5)}"


def are_values(cells: Column) -> Flags:
    """Which cells are numbers or dates, or stand for a missing one. The others are words, or empty."""

    def is_value(cell: Any) -> bool:
        return is_number(cell) or is_moment(cell) or bool(MISSING.fullmatch(str(cell)))

    return np.frompyfunc(is_value, 1, 1)(cells).astype(bool)


def typed(cells: Iterable[Any]) -> Column:
    """Labels from cells. Text that is a plain integer becomes one, so `7` does and `007` does not."""
    distinct = numbered(np.fromiter(cells, object))
    labels = [int(c) if isinstance(c, str) and INTEGER.fullmatch(c) else c for c in distinct.values]
    return label_column(labels)[distinct.codes]

"""A rectangle of cells from a CSV file or from Python objects, cleared of what surrounds the table."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from dslc import limits
from dslc.data.domain import Column, label_column
from dslc.data.numerals import are_cells, are_truths, is_number, to_numbers
from dslc.mistakes import SourceError
from dslc.program import Flags, Indices

PREAMBLE = 30  # rows that are searched for the header
TOTALS = ("total", "totals", "sum", "grand total")
INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


@dataclass(frozen=True)
class Sheet:
    cells: Column  # "" where a cell is empty
    lines: Indices  # where each row is in `origin`
    origin: str
    separator: str = ","
    headed: bool | None = None  # whether the first row is a header, if the source says

    @staticmethod
    def parse(text: str, origin: str) -> Sheet:
        lines = ["" if line.startswith("# ") else line for line in text.split("\n")]
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
        separator = declared[1] if declared else _separator(lines)
        lines[0] = "" if declared else lines[0]
        if separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        cells = _split(lines, separator, origin)
        sheet = Sheet(cells, np.arange(1, len(cells) + 1), origin, separator)
        return sheet._trimmed()._without_notes()._without_summaries()

    @staticmethod
    def of(body: Column, header: Sequence[Any] | None, origin: str) -> Sheet:
        """From a matrix of Python objects, in which None and NaN are empty cells."""
        if not are_cells(body.flat):
            body = np.frompyfunc(lambda cell: cell if are_cells([cell]) else str(cell), 1, 1)(body)
        cells = np.where((body != body) | np.equal(body, np.array(None)), "", body)
        headed = header is not None
        if header is not None:
            cells = np.vstack([np.fromiter(header, object, len(header)), cells])
        return Sheet(cells, np.arange(len(cells)) + 1 - headed, origin, ",", headed)._trimmed()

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
        """Whether the first row is words above numbers."""
        if self.headed is not None:
            return self.headed
        return (
            len(self.cells) > 1
            and not numeric(self.cells[0]).any()
            and bool(numeric(self.cells[1:PREAMBLE]).any())
        )

    def numbers(self, text: bool = False) -> Column:
        """The cells as numbers. With `text`, cells that are mostly words stay text, and booleans stay."""
        if (
            text
            and self.cells.size
            and (self.cells != "").all()
            and numeric(self.cells[:PREAMBLE]).mean() < 0.5
        ):
            return self.cells

        def where(k: int) -> str:
            unit = "line" if self.headed is None else "row"
            return f"a cell on {unit} {self.lines[k // self.width]} of {self.origin}"

        numbers = to_numbers(self.cells, where, point_is_decimal=self.separator != ";")
        return numbers.astype(bool) if text and are_truths(self.cells) else numbers

    def _trimmed(self) -> Sheet:
        filled = self.cells != ""
        if not filled.any():
            raise SourceError(f"{self.origin} is empty")
        return self[filled.any(axis=1), filled.any(axis=0)]

    def _without_notes(self) -> Sheet:
        """Drop a title above the table, and notes below it."""
        filled = self.cells != ""
        widths = self.width - filled[:, ::-1].argmax(axis=1)
        usual = np.sort(widths)[len(widths) // 2]
        words = ~numeric(self.cells[: PREAMBLE + 2])

        def is_title(row: int) -> bool:
            """A title is words narrower than the table, or a sentence or group headings above the header."""
            if widths[row] < usual:
                return bool((words & filled[: len(words)])[row].any())
            above_header = words[row : row + 2].all() and not words[row + 2 : row + 3].all()
            cells = self.cells[row]
            return bool(
                above_header and usual > 1 and (" " in "".join(cells) or len(set(cells)) < len(cells))
            )

        last = len(widths) - 1
        first = next((row for row in range(min(last, PREAMBLE)) if not is_title(row)), min(last, PREAMBLE))
        while last > first and usual > 1 and filled[last].sum() == 1 and " " in "".join(self.cells[last]):
            last -= 1
        return self[first : last + 1, :]._trimmed()

    def _without_summaries(self) -> Sheet:
        """Drop a row of units under the header, and a last row that is called a total and is one."""
        keep = np.ones(len(self.cells), bool)
        if len(keep) > 2 and self.has_header:
            keep[1] = self.cells[1, 0] not in ("", "-") or numeric(self.cells[1]).any()
        if len(keep) > 2 and any(cell.casefold() in TOTALS for cell in self.cells[-1]):
            with suppress(SourceError):
                numbers = self[keep, numeric(self.cells[-1])][int(self.has_header) :, :].numbers()
                keep[-1] = not (
                    numbers.size and np.allclose(numbers[:-1].sum(axis=0), numbers[-1], rtol=1e-3)
                )
        return self[keep, :]

    @property
    def text_columns(self) -> Flags:
        """Which columns have no numbers below the first row."""
        return numeric(self.cells[1:PREAMBLE]).sum(axis=0) == 0


def numeric(cells: Column) -> Flags:
    return np.frompyfunc(is_number, 1, 1)(cells).astype(bool)


def typed(column: Iterable[Any]) -> Column:
    """Labels from cells. Text that is a plain integer becomes one, so `7` does and `007` does not."""
    return label_column([int(c) if isinstance(c, str) and INTEGER.fullmatch(c) else c for c in column])


def _split(lines: list[str], separator: str, origin: str) -> Column:
    """The cells of CSV text, stripped, with short rows padded."""
    limits.check_entries((1 + max(line.count(separator) for line in lines)) * len(lines), "cells")
    flat: list[str] = []
    widths = []
    try:
        # The added blank line is a row of its own unless an open quote swallows it.
        ended = (line + "\n" for line in chain(lines, [""]))
        for row in csv.reader(ended, delimiter=separator, skipinitialspace=True):
            flat += row
            widths.append(len(row))
        if widths.pop():
            raise csv.Error("it ends inside quotes")
    except (csv.Error, ValueError) as error:
        raise SourceError(f"{origin} is not valid CSV: {error}", "check that its quotes are closed") from None
    limits.check_entries(max(widths) * len(widths), "cells")  # a row may span lines, inside quotes
    cells = np.full((len(widths), max(widths)), "", object)
    cells[np.arange(max(widths)) < np.array(widths)[:, None]] = np.fromiter(
        map(str.strip, flat), object, len(flat)
    )
    return cells


def _separator(lines: list[str]) -> str:
    """The mark that most rows have. A comma comes last, since it may be a decimal mark."""
    rows = [re.sub(r'"[^"]*"', "0", line) for line in lines[-100:] if line.strip()]
    for mark in "\t;|,":
        if rows and 2 * sum(mark in row for row in rows) >= len(rows) and mark in "".join(rows[-3:]):
            return mark
    spaced = rows and len(rows[-1].split()) > 1 and all(map(is_number, rows[-1].split()))
    return " " if spaced else ","

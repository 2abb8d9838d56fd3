"""Writing results as CSV or as a workbook. A spreadsheet must take a label for text, never for a formula."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dslc.errors import InputError
from dslc.runtime.model.frame import COLUMNS
from dslc.runtime.model.solution import Solution

SHEET_ROWS = 1_048_576  # the most that Excel opens

Row = Sequence[object]


def tidy_rows(solutions: Sequence[Solution], names: Sequence[object]) -> Iterator[Row]:
    """The headings, and then the table of each solution, whose instances take the next `names`."""
    yield COLUMNS
    start = 0
    for solution in solutions:
        end = start + solution.status.size
        for row in zip(*(column.tolist() for column in solution.to_columns(names[start:end]).values())):
            yield [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]
        start = end


def write_csv(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(_harmless, row) for row in rows)


def _harmless(cell: object) -> object:
    starts_a_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if starts_a_formula else cell


def write_workbook(rows: Iterable[Row], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    rows = list(rows)
    if len(rows) > SHEET_ROWS:
        raise InputError(
            f"the table has {len(rows):,} rows, which is more than a sheet holds: write a .csv file"
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"

    def cell(value: object) -> object:
        if isinstance(value, float) and math.isinf(value):  # a sheet has no such number
            value = str(value)
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type = "s"
        text.number_format = "@"  # so that it stays text when it is edited
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)

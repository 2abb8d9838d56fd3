"""From the text of a CSV file to a sheet."""

import csv
import re
from dataclasses import replace
from itertools import chain

import numpy as np

from dslc import limits
from dslc.data.context import current
from dslc.data.domain import Column
from dslc.data.margins import without_margins
from dslc.data.numerals import is_number, shown_mark
from dslc.data.sheet import SAMPLE, Sheet, show_lines
from dslc.mistakes import SourceError


def parse_csv(text: str, origin: str) -> Sheet:
    lines = text.split("\n")
    comments = {k: line for k, line in enumerate(lines) if line.startswith(("# ", "```"))}
    for k in comments:
        lines[k] = ""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
    separator = declared[1] if declared else _separator(lines)
    lines[0] = "" if declared else lines[0]
    if comments:
        like_a_row = any(any(map(is_number, line.split(separator)[1:])) for line in comments.values())
        say = current().warn if like_a_row and separator != " " else current().note
        say(origin, f"skipped a comment on {show_lines([k + 1 for k in comments], 'line')}")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    cells = _split(lines, separator, origin)
    sheet = without_margins(Sheet(cells, np.arange(1, len(cells) + 1), origin, unit="line"))
    if separator == ",":
        _check_unquoted_commas(sheet)
        return sheet
    mark = shown_mark(sheet.cells[1 : 10 * SAMPLE, :SAMPLE])
    return replace(sheet, mark=mark or (None if separator == ";" else "."))


def _check_unquoted_commas(sheet: Sheet) -> None:
    """A number such as 1,200 without quotes becomes two cells, of which the second has no heading."""
    if sheet.width < 2 or sheet.cells[0, -1] != "" or not sheet.has_header:
        return
    beyond = sheet.cells[:, np.flatnonzero(sheet.cells[0] != "")[-1] + 1]
    if (row := next((k for k, cell in enumerate(beyond) if cell[:1].isdigit()), None)) is not None:
        cause = f"{sheet.place(row)} has more cells than the header, as if a number had a comma in it"
        raise SourceError(cause, "put such numbers in quotes, or give every column a heading")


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
    present = np.arange(max(widths)) < np.array(widths)[:, None]
    cells[present] = np.fromiter(map(str.strip, flat), object, len(flat))
    return cells


def _separator(lines: list[str]) -> str:
    """The mark that most rows have. A comma comes last, since it may be a decimal mark."""
    rows = [re.sub(r'"[^"]*"', "0", line) for line in lines[-100:] if line.strip()]
    one_number_a_row = (
        current().decimal == ","
        and all(map(is_number, rows[1:]))
        and "," not in "".join(rows[:1]).lstrip("-0123456789,")
    )
    for mark in "\t;|" if one_number_a_row else "\t;|,":
        if rows and 2 * sum(mark in row for row in rows) >= len(rows) and mark in "".join(rows[-3:]):
            return mark
    spaced = rows and len(rows[-1].split()) > 1 and all(map(is_number, rows[-1].split()))
    return " " if spaced else ";" if one_number_a_row else ","

"""What surrounds a table: a title, notes, a row of units and a row of totals."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dslc.data.domain import Column, show
from dslc.data.headings import SPANS, STEPS, counts, is_declared, spelling
from dslc.data.numerals import numeric
from dslc.data.sheet import SAMPLE, Sheet, are_values
from dslc.mistakes import SourceError

TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
MAYBE_TOTAL = re.compile(  # as `Total cost`, or in another language
    r"(?:grand )?totals?\b.*|.* totals?:?|(?:totaal|total[et]|insgesamt|somme|summ?a|razem):?", re.IGNORECASE
)
AVERAGE = re.compile(r"(?:average|avg\.?|mean|mittelwert|durchschnitt):?", re.IGNORECASE)
SENTENCE = re.compile(r"\*.*|.*: .*|.* .*\.|(?:\S+ ){3,}\S+", re.DOTALL)
BRACKETED = re.compile(r"[(\[].*[)\]]|-?")


def without_margins(sheet: Sheet) -> Sheet:
    """The table alone, from a sheet as it was typed."""
    sheet = sheet.trimmed()
    usual = _usual_width(sheet)
    title = sheet[: SAMPLE + 2, :]
    start = _after_details(title, usual)
    while start < min(len(sheet.cells) - 1, SAMPLE) and _is_title(title, start, usual):
        start += 1
    sheet = sheet.skip(range(start), "a title")
    sheet = sheet.skip(range(_before_notes(sheet, usual), len(sheet.cells)), "a note").trimmed()
    if not _has_units(sheet):
        return sheet
    units = {str(heading): str(unit).strip("()[] ") for heading, unit in sheet.cells[:2].T}
    return replace(sheet.skip([1], "the units"), units=units)


def _usual_width(sheet: Sheet) -> int:
    """The median of where the rows end. Lone cells count only in a table of one column."""
    filled = sheet.cells[-10 * SAMPLE :] != ""
    widths = sheet.width - filled[:, ::-1].argmax(axis=1)
    widths = widths[widths > 1] if (widths > 1).sum() > 1 else widths
    return int(np.sort(widths)[len(widths) // 2])


def _after_details(top: Sheet, usual: int) -> int:
    """Rows such as `Exported,2030-01-31` end at an empty row, below which a header has a known word."""
    named = [k for k, row in enumerate(top.cells[:-1]) if _names_a_column(row) and not are_values(row).any()]
    if not named or (top.cells[named[0]] != "").sum() < usual - 1:
        return 0
    row = named[0]
    words = ~are_values(top.cells[: row + 2])
    is_header = words[row].all() and not words[row + 1].all()
    return row if row and is_header and (words[:row].all() or top.lines[row] > top.lines[row - 1] + 1) else 0


def _names_a_column(row: Column) -> bool:
    return any(is_declared(cell) or spelling(cell) in STEPS + SPANS for cell in row)


def _is_title(top: Sheet, row: int, usual: int) -> bool:
    cells, below = top.cells[row], top.cells[row + 1]
    filled, values = cells != "", are_values(cells)
    width, set_apart = np.flatnonzero(filled)[-1] + 1, top.lines[row + 1] > top.lines[row] + 1
    above_header = not are_values(below).any() or (counts(below[1:]) and not are_values(below[:1]).any())
    has_data = are_values(top.cells[row + 2 : row + 3]).any()
    if str(cells[0]).endswith(":"):
        return True
    if width < usual:
        sentence = filled.sum() == 1 and " " in str(cells[width - 1])
        above_wider_header = above_header and (below != "").sum() > width
        return bool((filled & ~values).any() and (set_apart or sentence or above_wider_header))
    groups = len(set(cells[1:usual])) < usual - 1 or not filled[1:usual].all()
    return bool(not values.any() and above_header and has_data and below[0] != "" and (groups or set_apart))


def _before_notes(sheet: Sheet, usual: int) -> int:
    """A note is a lone cell below the table: a sentence, or any words after an empty row."""
    lone = len(sheet.cells)
    while usual > 1 and lone > max(len(sheet.cells) - SAMPLE, 1) and (sheet.cells[lone - 1] != "").sum() == 1:
        lone -= 1
    for row in range(lone, len(sheet.cells)):
        text = "".join(map(str, sheet.cells[row]))
        set_apart = sheet.lines[row] > sheet.lines[row - 1] + 1 and not are_values(sheet.cells[row]).any()
        if set_apart or SENTENCE.fullmatch(text):
            return row
    return len(sheet.cells)


def _has_units(sheet: Sheet) -> bool:
    if len(sheet.cells) < 3 or sheet.width < 2 or are_values(sheet.cells[1]).any() or not sheet.has_header:
        return False
    row, numbers = sheet.cells[1], sheet[2:, :].number_columns
    return bool(numbers.any() and all(BRACKETED.fullmatch(str(cell)) for cell in row[~numbers][:1]))


def without_total(body: Sheet, is_label: Callable[[str], bool]) -> Sheet:
    """Drop a first or last row that is called a total, unless the model has a label of that name.

    An average goes too if it is under a total. Elsewhere it could be a label, as in good, bad and average.
    """
    if len(body.cells) > 3 and isinstance(word := body.cells[-1, 0], str) and AVERAGE.fullmatch(word):
        above = body.cells[-2, 0]
        if isinstance(above, str) and TOTAL.fullmatch(above) and not (is_label(word) or is_label(above)):
            body = body.skip([len(body.cells) - 1], "the average")
    for row in (len(body.cells) - 1, 0) if len(body.cells) > 1 else ():
        words = [cell for cell in body.cells[row] if isinstance(cell, str) and _may_be_total(cell)]
        if not words or is_label(words[0]) or not numeric(body.cells[row]).any():
            continue
        if any(_adds_up(body[:, [k]], row) for k in np.flatnonzero(numeric(body.cells[row]))):
            return body.skip([row], "the total")
        if row and TOTAL.fullmatch(words[0]) and not (body.cells[:-1] == words[0]).any():
            cause = f"{body.place(row)} is called {show(words[0])}, but is not the sum of the rows above"
            raise SourceError(cause, "delete it, or if that is a label, move it up a row")
    return body


def _may_be_total(cell: str) -> bool:
    return bool(TOTAL.fullmatch(cell) or MAYBE_TOTAL.fullmatch(cell))


def _adds_up(column: Sheet, row: int) -> bool:
    """Whether one cell is the sum of the others, each of which may have been rounded to be shown."""
    with suppress(SourceError):
        numbers = column[column.cells[:, 0] != "", :].numbers().ravel()
        total = numbers[-1 if row else 0]
        step = next((10.0**-k for k in range(9) if np.allclose(numbers, numbers.round(k), 0, 1e-11)), 0)
        slack = min(len(numbers) * step / 2, 0.05 * abs(total)) + 1e-3 * abs(total) * bool(row)
        return bool(abs(numbers.sum() - 2 * total) <= slack and (row or len(numbers) > 3))
    return False

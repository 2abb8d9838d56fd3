"""Recognising how a table is laid out, and reading a declaration's values from it.

Each layout gives the values with a first axis for the instances.
"""

from dataclasses import replace

import numpy as np

from dslc.data.across import read_grid, read_wide
from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.headings import SPANS, STEPS, column_named, counts, is_declared
from dslc.data.long import read_long, read_unnamed
from dslc.data.margins import without_total
from dslc.data.matching import Given, Target, find, fold
from dslc.data.moments import is_moment
from dslc.data.numerals import numeric
from dslc.data.plain import read_plain
from dslc.data.sheet import SAMPLE, Sheet, are_values
from dslc.mistakes import SourceError

SUSPICIOUS_RUN = 10  # a first row that counts from 1 to this or more is unlikely to be values


def read_table(sheet: Sheet, target: Target) -> Given:
    if not target.size:
        raise SourceError(f"{sheet.origin} has values, but `{target.name}` has no entries")
    if not target.axes and (setting := _setting(sheet, target)):
        return setting
    if target.fill is not None and _is_only_a_header(sheet, target):
        sheet.note(f"`{target.name}` has no rows, and is filled with {target.fill:g}")
        return Given(np.full((1, *target.shape), target.fill))
    table = Table.of(sheet, _is_headed(sheet, target))
    table = replace(table, body=without_total(table.body, target.has_label))
    named = column_named(table.headings, target.name, table.origin)
    if not target.axes:
        return _scalars(table, target, named)
    if named is not None and not (target.size <= sheet.width and target.has_label(table.headings[named])):
        return read_long(table, target, named)
    return (
        read_wide(table, target)
        or read_grid(table, target)
        or read_unnamed(table, target)
        or read_plain(table, target)
    )


def _is_only_a_header(sheet: Sheet, target: Target) -> bool:
    if len(sheet.cells) > 1 or sheet.headed is not None:
        return len(sheet.cells) == 1 and bool(sheet.headed)
    top = sheet.cells[0]
    named = column_named(top, target.name, sheet.origin) is not None
    return not are_values(top).any() and (named or not target.are_labels(top).any())


def _is_headed(sheet: Sheet, target: Target) -> bool:
    """Whether the first row is words above numbers, or holds the name, the labels or the positions."""
    top = sheet.cells[0]
    if sheet.headed is not None:
        return sheet.headed
    if column_named(top, target.name, sheet.origin) is not None or sheet.has_header:
        return True
    if len(sheet.cells) < 2 or not target.axes:
        return False
    values, labels = are_values(top), target.are_labels(top)
    if not values.any():  # a table of text
        has_spare_row = target.labelled or len(sheet.cells) > target.size
        return bool(labels.all() or (has_spare_row and not labels.any()))
    if top[0] == "" or any(word in STEPS + SPANS for word in map(fold, top)):
        return True
    if not values[0] and labels[0]:
        return False
    if not numeric(top[values]).any():  # dates or times
        return bool(values.sum() > 1 or labels.any()) and not any(map(is_moment, sheet.cells[1][values]))
    numbers = top[values]
    return bool(numeric(numbers).all()) and _numbers_are_headings(sheet, target, numbers, not values[0])


def _numbers_are_headings(sheet: Sheet, target: Target, numbers: Column, after_word: bool) -> bool:
    """Whether the first row's numbers are all the labels of an axis, or count the columns."""
    for part in target.parts if target.arity == 1 or after_word else ():
        if len(numbers) == part.size == len(set(find(part, [numbers])) - {-1}):
            return True
    if not counts(numbers):
        return False
    if after_word or sheet.cells[1:].size == target.size != sheet.width:
        return len(numbers) > 1 or sheet.width == 1
    if len(numbers) >= SUSPICIOUS_RUN:
        cause = f"{sheet.place(0)} could be a header or an instance"
        raise SourceError(cause, "number the columns from 0, or give them names")
    return False


def _setting(sheet: Sheet, target: Target) -> Given | None:
    """The row `name,value` of a table of settings."""
    name = target.name.casefold()
    rows = [k for k, cell in enumerate(sheet.cells[:, 0]) if str(cell).casefold() == name]
    if not rows or sheet.width == 1 or (rows[0] == 0 and sheet.has_header):
        return None
    sheet.note(f"`{target.name}` from {sheet.unit} {sheet.lines[rows[0]]}")
    return Given(sheet[rows, 1:2].numbers(target.text).ravel())


def _scalars(table: Table, target: Target, named: int | None) -> Given:
    """A column of values, or one row of them."""
    body, everything = table.body, range(table.body.width)
    if named is None and any(map(is_declared, body.cells[:SAMPLE, 0])):
        raise SourceError(
            f"{table.origin} has no row for `{target.name}`", "add one, with its name and its value"
        )
    if named is None and not table.headed and len(body.cells) == 1:
        return table.account(target, everything, (), Given(body.numbers(target.text).ravel()))
    if named is None:
        named = table.take_unnamed(table.values or everything, target.name)
    return table.by_row(target, [named], body[:, [named]].numbers(target.text))

"""The plain layout: numbers in the order of the axes, as one instance or one a row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.headings import SPANS, STEPS
from dslc.data.matching import Given, Target
from dslc.data.moments import is_moment
from dslc.data.numerals import is_number
from dslc.data.ordering import sort_keys
from dslc.data.rows import by_order, gather, instance_columns
from dslc.mistakes import SourceError, plural


def read_plain(table: Table, target: Target) -> Given:
    columns = _value_columns(table, target)
    if table.headed:
        columns = _by_heading(table, target, columns)
    values = table.body[:, columns].numbers(target.text)
    if values.shape[1] == target.size:
        return table.by_row(target, columns, values)
    if values.shape == target.shape or (values.size == target.size and 1 in values.shape):
        return _one_instance(table, target, columns, values.reshape(target.shape))
    found = f"{plural(len(values), 'row')} of {plural(values.shape[1], 'value')}"
    cause = f"{table.origin} has {found}, but `{target.name}` has {plural(target.size, 'entry', 'entries')}"
    if values.shape == (target.size, 2) and not table.headed:
        raise SourceError(cause, "if its numbers have a decimal comma, pass `--decimal ,`; or add a header")
    each = "instance" if target.batch else "entry"
    raise SourceError(cause, f"give a row for each {each}, or head a column `{target.name}`")


def _value_columns(table: Table, target: Target) -> list[int]:
    body, widths = table.body, (target.size, target.shape[-1])
    columns = table.numbered_columns(target.size) or table.values
    if not columns or (not table.headed and body.width in widths and is_number(body.cells[0, 0])):
        start = int(is_moment(body.cells[0, 0]))
        columns = [k for k in range(start, body.width) if table.words[k] not in STEPS + SPANS]
    one_too_many = len(columns) - 1 in (*widths, 1) and len(columns) not in widths
    return columns[1:] if one_too_many and columns[0] == 0 and _numbers_the_rows(table) else columns


def _numbers_the_rows(table: Table) -> bool:
    """Whether the first column holds rising whole numbers that cannot stand before a decimal comma."""
    cells, numbers = table.body.cells, table.body[:, [0]].numbers().ravel()
    if not table.headed and (table.body.width > 2 or all(str(cell).isdigit() for cell in cells[:, 1])):
        return False
    return bool((numbers == numbers.round()).all() and (np.diff(numbers) > 0).all())


def _by_heading(table: Table, target: Target, columns: list[int]) -> list[int]:
    """The columns in the order of their headings, unless they are other declarations'."""
    declared = list(filter(table.is_declared, columns))
    if len(columns) <= 1 or len(declared) == len(columns):
        return [table.take_unnamed(columns[:1], target.name)]
    headings = table.headings[columns]
    if (
        target.labelled
        and len(target.axes) == 1
        and not by_order(headings, target.axes[0], target, table.body)
    ):
        target.require_headings(headings)
    order = sort_keys(headings, table.origin)
    return columns if order is None else [columns[k] for k in np.argsort(order, kind="stable")]


def _one_instance(table: Table, target: Target, columns: Sequence[int], values: Column) -> Given:
    """A matrix or a column. Words or dates beside it say which row is which."""
    body, first = table.body, replace(target, axes=target.axes[:1], batch=False)
    beside = [k for k in range(body.width) if k not in columns and k not in table.values]
    found = table.key_columns(beside, first) if len(body.cells) == first.size else []
    keys = [k for k in found if k is not None]
    if len(keys) == first.arity:
        labels = [body.labels(k) for k in keys]
        instance_columns(table, labels, (), first)
        values = values[gather(body, labels, (), np.arange(first.size), first).values[0]]
    return table.account(target, columns, keys, Given(values[None]))

"""The members of a set, from Python objects and files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dslc import limits
from dslc.data.columns import Table
from dslc.data.context import current
from dslc.data.dataframes import is_frame, sheet_of
from dslc.data.domain import Column, Columns, Domain, columns_of, show, show_row
from dslc.data.headings import alike, counts, is_declared
from dslc.data.margins import without_total
from dslc.data.matching import Target, find, fold
from dslc.data.moments import is_moment, moments
from dslc.data.reading import is_path
from dslc.data.sheet import Sheet, are_values, typed
from dslc.data.values import open_source, origin_of
from dslc.mistakes import SourceError, plural

HEADINGS = ("name", "label", "id", "key", "index", "node", "item", "member", "element", "product", "sku")


def read_set(source: Any, name: str, factors: Sequence[Domain]) -> Domain:
    """An ordered set. If there are `factors`, it must lie in their product."""
    origin = origin_of(source, name)
    columns = _members(open_source(source, Target(name, ())), name, factors, origin)
    if is_path(source) and not current().mentions(origin, name):
        current().note(origin, f"`{name}`, {plural(len(columns[0]), 'member')}")
    return within(Domain(len(columns[0]), columns), name, factors)


def _members(source: Any, name: str, factors: Sequence[Domain], origin: str) -> Columns:
    if isinstance(source, list) and source and all(isinstance(item, Mapping) for item in source):
        source = Sheet.of_records(source, origin)
    if is_frame(source):
        source = sheet_of(source, origin)
    if isinstance(source, Sheet):
        superset = Target(name, tuple(factors))
        return _tuples(source, superset) if superset.arity > 1 else (_labels(source, superset),)
    if isinstance(source, Integral):
        source = range(int(source))
    if isinstance(source, range):
        limits.check_entries((source.stop - source.start) // source.step)
        return (np.arange(source.start, source.stop, source.step),)
    if isinstance(source, np.ndarray) and source.ndim in (1, 2) and source.size:
        return Domain.of(list(source.reshape(len(source), -1).T)).columns
    if isinstance(source, str | bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        remedy = "give a list of labels" + (f", as in [{show(source)}]" if isinstance(source, str) else "")
        raise SourceError(f"the set `{name}` cannot be one {type(source).__name__}", remedy)
    members = source.tolist() if hasattr(source, "tolist") else list(source)
    if isinstance(source, set | frozenset):  # Python's order for text changes from run to run
        try:
            members.sort()
        except TypeError:
            members.sort(key=repr)
    return columns_of(members)


def within(members: Domain, name: str, factors: Sequence[Domain]) -> Domain:
    """Check that the members are distinct and in the product of `factors`, and spell them as those do."""
    superset, columns = Target(name, tuple(factors)), members.columns
    if factors and not members.size:
        columns = columns[:1] * superset.arity
    elif factors and members.arity != superset.arity:
        cause = f"a member of `{name}` needs {plural(superset.arity, 'part')}"
        raise SourceError(f"{cause}, but {show_row(columns, 0)} has {members.arity}")
    spelt: list[Column] = []
    for factor, own in superset.split(columns):
        at = find(factor, own)
        if (at < 0).any():
            row = at.argmin()
            where = f" in {show_row(columns, row)}" if len(own) < len(columns) else ""
            cause = f"`{name}` has {show_row(own, row)}{where}, which is not in {factor.title}"
            raise SourceError(cause, factor.advice(own[0][row]))
        spelt += factor.take(at).columns
    domain = Domain(members.size, tuple(spelt) or columns, name, tuple(superset.parts), name)
    if not (firsts := domain.numbering.firsts()).all():
        remedy = "list each member once" + ("" if factors else f"; for pairs, write `set {name} in A * B`")
        raise SourceError(f"`{name}` has {show_row(domain.columns, firsts.argmin())} twice", remedy)
    return domain


def _labels(sheet: Sheet, superset: Target) -> Column:
    """The column that is headed like the set, or else the first. Dates are put in order of time."""
    name = superset.name
    if sheet.width == 1 and len(sheet.cells) > 2 and " " in str(sheet.cells[0, 0]):
        below_title = any(_is_heading(sheet.cells[1, 0], word) for word in (name, *HEADINGS))
        sheet = sheet.skip([0] * below_title, "a title")
    top = sheet.cells[0]
    headings = [k for k, cell in enumerate(top) if sheet.headed is not False and _is_heading(cell, name)]
    if len(sheet.cells) == 1 and not (sheet.headed or headings or any(map(is_declared, top))):
        sheet.note(f"`{name}` from its one row, {plural(sheet.width, 'member')}")
        return typed(top)
    table = Table.of(sheet, bool(headings) or _is_headed(sheet, superset))
    table = replace(table, body=without_total(table.body, superset.has_label))
    column = headings[0] if headings else _first_column(table)
    cells = table.body.cells[:, column] if headings else table.body.labels(column)
    members = Domain.of([typed(cells[cells != ""])])
    if not members.size:
        raise SourceError(f"{sheet.origin} has no labels in {table.show([column])}")
    if sheet.width > 1 and headings:
        members = members.distinct()
    elif sheet.width > 1 and not (firsts := members.numbering.firsts()).all():
        twice = show_row(members.columns, firsts.argmin())
        cause = f"`{name}` has {twice} twice in {table.show([column])} of {sheet.origin}"
        remedy = f"head its column `{name}` to take each label once; for pairs, write `set {name} in A * B`"
        raise SourceError(cause, remedy)
    sheet.note(f"`{name}` from {table.show([column])}, {plural(members.size, 'member')}")
    return _in_order_of_time(members.columns[0], sheet.origin)


def _is_heading(cell: Any, name: str) -> bool:
    return alike(cell, name) and (len(str(cell)) > 1 or cell == name)  # a lone letter is more likely a label


def _is_headed(sheet: Sheet, superset: Target) -> bool:
    top = sheet.cells[0]
    if sheet.headed is not None or sheet.has_header:
        return sheet.has_header
    if sheet.width == 1:
        return any(_is_heading(top[0], word) for word in (Path(sheet.origin).stem, *HEADINGS))
    if superset.axes:
        return bool(superset.locate([top[:1]])[0] < 0)
    if top[0] == "" or any(_is_heading(top[0], word) for word in HEADINGS) or any(map(is_declared, top)):
        return True
    values = are_values(sheet.cells[:2])
    return not values[0, 0] and bool(
        values[-1, 0]
        or (sheet.width > 2 and counts(top[1:]))
        or is_moment(top[-1]) > is_moment(sheet.cells[-1, -1])
    )


def _first_column(table: Table) -> int:
    """Leaving out the row numbers that pandas writes, and the columns of other declarations."""
    row_numbers = table.headed and table.headings[0] == "" and fold(table.body.cells[0, 0]) == "0"
    columns = range(int(row_numbers and table.body.width > 1), table.body.width)
    free = [k for k in columns if not table.is_declared(k)]
    if not free:
        raise SourceError(f"{table.origin} has no column of labels", "add one beside the values")
    return free[0]


def _in_order_of_time(labels: Column, origin: str) -> Column:
    """Times without a date may run past midnight, so those are only turned if they fall throughout."""
    found = moments(labels, origin) if labels.dtype == object else None
    if found and (found.dated or (len(labels) > 2 and (np.diff(found.seconds) < 0).all())):
        return labels[np.argsort(found.seconds, kind="stable")]
    return labels


def _tuples(sheet: Sheet, superset: Target) -> Columns:
    if sheet.width < superset.arity:
        cause = f"a member of `{superset.name}` has {superset.arity} parts"
        raise SourceError(f"{cause}, but {sheet.origin} has {plural(sheet.width, 'column')}")
    headed = sheet.headed
    if headed is None:
        headed = all((find(part, [sheet.cells[0]]) < 0).all() for part in superset.parts)
    if headed and len(sheet.cells) == 1:
        return (np.zeros(0, np.int64),)
    table = Table.of(sheet, headed)
    table = replace(table, body=without_total(table.body, superset.has_label))
    keys = table.label_columns(range(sheet.width), superset)
    sheet.note(f"`{superset.name}` from {table.show(keys)}, {plural(len(table.body.cells), 'member')}")
    return tuple(table.body.labels(k) for k in keys)

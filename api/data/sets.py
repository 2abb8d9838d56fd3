"""The members of a set, from Python objects and files."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dslc import limits
from dslc.data.columns import alike, key_columns
from dslc.data.dataframes import is_frame, sheet_of
from dslc.data.domain import Column, Columns, Domain, columns_of, show, show_row
from dslc.data.matching import Target, find
from dslc.data.sheet import PREAMBLE, Sheet, typed
from dslc.data.values import open_source
from dslc.mistakes import SourceError, plural

HEADINGS = ("name", "label", "id", "key", "index", "node", "item", "member", "element")


def read_set(source: Any, name: str, factors: Sequence[Domain]) -> Domain:
    """An ordered set. If there are `factors`, it must lie in their product."""
    columns = _members(open_source(source, Target(name, ())), name, factors)
    return within(Domain(len(columns[0]), columns), name, factors)


def _members(source: Any, name: str, factors: Sequence[Domain]) -> Columns:
    if isinstance(source, list) and source and all(isinstance(item, Mapping) for item in source):
        source = Sheet.of_records(source, f"the table for `{name}`")
    if is_frame(source):
        source = sheet_of(source, f"the table for `{name}`")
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
    domain = Domain(members.size, tuple(spelt) or columns, name, tuple(superset.parts))
    if not (firsts := domain.numbering.firsts()).all():
        remedy = "list each member once" + ("" if factors else f"; for pairs, write `set {name} in A * B`")
        raise SourceError(f"`{name}` has {show_row(domain.columns, firsts.argmin())} twice", remedy)
    return domain


def _labels(sheet: Sheet, superset: Target) -> Column:
    """The column that is headed like the set, or else the first."""
    if len(sheet.cells) == 1:
        return typed(sheet.cells[0])
    if place := _heading(sheet, superset.name):
        row, column = place
        labels = typed([cell for cell in sheet.cells[row + 1 :, column] if cell != ""])
        return Domain.of([labels]).distinct().columns[0] if sheet.width > 1 else labels
    first_is_known = superset.axes and superset.locate([sheet.cells[:1, 0]])[0] >= 0
    headed = sheet.has_header or (bool(superset.axes) and sheet.width > 1 and not first_is_known)
    row_numbers = headed and sheet.width > 1 and sheet.cells[:2, 0].tolist() == ["", "0"]
    return typed(sheet.cells[int(headed) :, int(row_numbers)])


def _heading(sheet: Sheet, name: str) -> tuple[int, int] | None:
    """The row and column of the set's heading: its name, its file's name, or a word such as `id`."""
    if sheet.headed is False:
        return None
    top = sheet.cells[:-1][: PREAMBLE if sheet.width == 1 else 1]
    for words in ([name], [Path(sheet.origin).stem, *HEADINGS]):
        for (row, column), cell in np.ndenumerate(top):
            plausible = len(str(cell)) > 1 or (
                row == 0 and cell == name
            )  # a lone letter is more likely a label
            plausible &= row == 0 or " " in str(top[0, 0])  # and only a title stands above a heading
            if plausible and any(alike(cell, word) for word in words):
                return row, column
    return None


def _tuples(sheet: Sheet, superset: Target) -> Columns:
    if sheet.width < superset.arity:
        cause = f"a member of `{superset.name}` has {superset.arity} parts"
        raise SourceError(f"{cause}, but {sheet.origin} has {plural(sheet.width, 'column')}")
    headed = sheet.headed
    if headed is None:
        headed = all((find(part, [sheet.cells[0]]) < 0).all() for part in superset.parts)
    keys = key_columns(sheet, headed, list(range(sheet.width)), superset)
    return tuple(sheet.cells[int(headed) :, k] for k in keys)

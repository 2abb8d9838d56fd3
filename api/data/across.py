"""The wide and grid layouts, which have labels across the top."""

from dataclasses import replace

import numpy as np

from dslc.data.columns import Table, either_way, takes_other_dates
from dslc.data.domain import Domain
from dslc.data.headings import counts, names_set
from dslc.data.margins import TOTAL
from dslc.data.matching import Given, Target, find
from dslc.data.moments import is_moment
from dslc.data.numerals import numeric
from dslc.data.rows import gather, instance_columns
from dslc.data.sheet import SAMPLE
from dslc.program import Flags


def read_wide(table: Table, target: Target) -> Given | None:
    """A row for each instance, and a column for each entry."""
    if not table.headed or target.size > 100 * table.body.width:
        return None
    found = (target.locate_headings(table.headings) >= 0) & ~table.set_columns(target)
    complete = found.sum() >= target.size
    by_chance = not (found & ~numeric(table.headings)).any()  # a row of numbers may hold a label or two
    if not complete and by_chance and not (target.labelled and found.sum() > 1):
        return None
    columns = _with_strays(table, found, int(found.argmax()) if complete else 0)
    flat = target.require_headings(table.headings[columns])
    values = target.place(flat, table.body[:, columns].numbers(target.text).T)
    return table.by_row(target, columns, np.moveaxis(values, -1, 0))


def _with_strays(table: Table, found: Flags, start: int) -> list[int]:
    """The columns with labels, and other numbers from `start` on, whose headings ought to be labels too."""
    strays = [k for k in table.values if not (TOTAL.fullmatch(table.words[k]) or table.is_declared(k))]
    return sorted({*np.flatnonzero(found).tolist(), *(k for k in strays if k >= start)})


def _across(table: Table, part: Domain, target: Target) -> list[int]:
    """The columns that are headed by the labels of one part, or by steps along it."""
    if not part.given:
        return table.numbered_columns(part.size)
    found = (find(part, [table.headings]) >= 0) & ~table.set_columns(target)
    if takes_other_dates(part, target):
        found |= np.array(list(map(is_moment, table.headings)))
    columns = _with_strays(table, found, int(found.argmax()))
    return columns if found.any() and 2 * found.sum() >= len(columns) else []


def read_grid(table: Table, target: Target) -> Given | None:
    """One part of the labels across the top, and the others down the side."""
    if not table.headed or target.arity < 2:
        return None
    parts, body = target.parts, table.body
    options = {at: columns for at in (target.arity - 1, 0) if (columns := _across(table, parts[at], target))}
    if not options:
        return None

    def fit(at: int) -> tuple[float, bool, bool]:
        part, headings = parts[at], table.headings[options[at]]
        found = (find(part, [headings]) >= 0).sum() if part.given or not counts(headings) else part.size
        named_in_corner = names_set(table.headings[0], part.name)
        other = parts[0 if at else -1]
        side_fits = bool((find(other, [body.cells[:SAMPLE, 0]]) >= 0).all())
        return found / max(len(headings), part.size), side_fits, not named_in_corner

    top = max(options, key=fit)
    if target.nameless and table.headings[0] != "" and len(options) > 1 and fit(0) == fit(target.arity - 1):
        raise either_way(f"the side and the top of {table.origin}", target)
    columns, others = options[top], replace(target, axes=tuple(p for k, p in enumerate(parts) if k != top))
    free = [k for k in range(body.width) if k not in columns]
    side = table.key_columns(free, others)
    if None in side and (len(side) > 1 or len(body.cells) != others.size):
        return None
    keys = [others.columns[0] if k is None else body.labels(k) for k in side]
    used = [k for k in side if k is not None]
    names = instance_columns(table, keys, [k for k in free if k not in used], target)
    rows, across = np.nonzero(body.cells[:, columns] != "")  # an empty cell is an entry that is left out
    cells = replace(body, cells=body.cells[:, columns][rows, across][:, None], lines=body.lines[rows])
    keys = [key[rows] for key in keys]
    keys.insert(top, table.headings[columns][across])
    instances = [body.labels(k)[rows] for k in names]
    given = gather(cells, keys, instances, cells.numbers(target.text).ravel(), target)
    return table.account(target, columns, used + names, given)

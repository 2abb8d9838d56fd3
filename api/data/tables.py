"""Recognising how a table is laid out, and reading a declaration's values from it.

Each layout gives the values with a first axis for the instances.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dslc.data.columns import Table, takes_other_dates
from dslc.data.domain import Column, Domain
from dslc.data.headings import SPANS, STEPS, alike, column_named, counts
from dslc.data.margins import TOTAL, without_total
from dslc.data.matching import Given, Target, find, fold
from dslc.data.moments import is_moment
from dslc.data.numerals import is_number, numeric
from dslc.data.rows import gather, instance_columns, joined_with_dates
from dslc.data.series import sort_keys
from dslc.data.sheet import SAMPLE, Sheet, are_values
from dslc.mistakes import SourceError, plural
from dslc.program import Flags

SUSPICIOUS_RUN = 10  # a first row that counts from 1 to this or more is unlikely to be values


def read_table(sheet: Sheet, target: Target) -> Given:
    if not target.size:
        raise SourceError(f"{sheet.origin} has values, but `{target.name}` has no entries")
    if not target.axes and (setting := _setting(sheet, target)):
        return setting
    table = Table.of(sheet, _is_headed(sheet, target))
    table = replace(table, body=without_total(table.body, lambda word: _are_labels([word], target).all()))
    named = column_named(table.headings, target.name, table.origin)
    if not target.axes:
        return _scalars(table, target, named)
    is_label = (
        named is not None and target.size <= sheet.width and _are_labels([table.headings[named]], target)[0]
    )
    if named is not None and not is_label:
        return _long(table, target, named)
    return _wide(table, target) or _grid(table, target) or _unnamed(table, target)


def _are_labels(cells: Sequence[object] | Column, target: Target) -> Flags:
    column = np.fromiter(cells, object, len(cells))
    found = [find(part, [column]) >= 0 for part in target.parts if part.given]
    return np.any([np.zeros(len(column), bool), *found], axis=0)


def _is_headed(sheet: Sheet, target: Target) -> bool:
    """Whether the first row is words above numbers, or holds the name, the labels or the positions."""
    top = sheet.cells[0]
    if sheet.headed is not None:
        return sheet.headed
    if column_named(top, target.name, sheet.origin) is not None or sheet.has_header:
        return True
    if len(sheet.cells) < 2 or not target.axes:
        return False
    values, labels = are_values(top), _are_labels(top, target)
    if not values.any():  # a table of text
        return bool(
            labels.all() or (not labels.any() and (target.labelled or len(sheet.cells) > target.size))
        )
    if top[0] == "" or any(word in STEPS + SPANS for word in map(fold, top)):
        return True
    if not values[0] and labels[0]:
        return False
    across = top[values]
    if not numeric(across).any():  # dates or times
        return len(across) > 1 and not any(map(is_moment, sheet.cells[1][values]))
    if not numeric(across).all():
        return False
    for part in target.parts:
        complete = len(across) == part.size and (part.size > 1 or len(sheet.cells) == 2)
        if (
            complete
            and (len(set(find(part, [across])) - {-1}) == part.size)
            and (target.arity == 1 or not values[0])
        ):
            return True
    if not counts(across):
        return False
    if not values[0] or sheet.cells[1:].size == target.size != sheet.width:
        return len(across) > 1 or sheet.width == 1
    if len(across) >= SUSPICIOUS_RUN:
        cause = f"{sheet.place(0)} could be a header or an instance"
        raise SourceError(cause, "number the columns from 0, or give them names")
    return False


def _account(table: Table, target: Target, values: Sequence[int], keys: Sequence[int], given: Given) -> Given:
    by = f" by {table.show(keys)}" if keys else ""
    instances = f" as {len(given.values):,} instances" if len(given.values) > 1 else ""
    table.body.note(
        f"`{target.name}` from {table.show(values)}{by}, {plural(len(table.body.cells), 'row')}{instances}"
    )
    return given


def _by_row(table: Table, target: Target, columns: Sequence[int], values: Column) -> Given:
    """An instance for each row, named by a column that holds no values."""
    others = [k for k in range(table.body.width) if k not in columns and not table.is_declared(k)]
    names = sorted(others, key=lambda k: not (table.words[k] in SPANS or is_moment(table.body.cells[0, k])))[
        :1
    ]
    labels = tuple(map(str, table.body.cells[:, names[0]])) if names else None
    return _account(table, target, columns, names, Given(values.reshape(-1, *target.shape), labels))


def _setting(sheet: Sheet, target: Target) -> Given | None:
    """The row `name,value` of a table of settings."""
    rows = [
        k
        for k, cell in enumerate(sheet.cells[:, 0])
        if isinstance(cell, str) and cell.casefold() == target.name.casefold()
    ]
    if not rows or sheet.width == 1 or (rows[0] == 0 and sheet.has_header):
        return None
    sheet.note(f"`{target.name}` from {sheet.unit} {sheet.lines[rows[0]]}")
    return Given(sheet[rows, 1:2].numbers(target.text).ravel())


def _scalars(table: Table, target: Target, named: int | None) -> Given:
    """A column of values, or one row of them."""
    if named is None and not table.headed and len(table.body.cells) == 1:
        return _account(
            table, target, range(table.body.width), (), Given(table.body.numbers(target.text).ravel())
        )
    if named is None:
        named = table.take_unnamed(table.values or range(table.body.width), target.name)
    return _by_row(table, target, [named], table.body[:, [named]].numbers(target.text))


def _wide(table: Table, target: Target) -> Given | None:
    """A row for each instance, and a column for each label. Numbers to their right must have labels too."""
    if not table.headed or target.size > 100 * table.body.width:
        return None
    found = target.locate_headings(table.headings) >= 0
    if not (
        found.sum() >= target.size
        or (found & ~numeric(table.headings)).any()
        or (target.labelled and found.sum() > 1)
    ):
        return None
    start = int(found.argmax()) if found.sum() >= target.size else 0
    strays = [
        k
        for k in table.values
        if k >= start and not (TOTAL.fullmatch(table.words[k]) or table.is_declared(k))
    ]
    columns = sorted({*np.flatnonzero(found).tolist(), *strays})
    flat = target.require_headings(table.headings[columns])
    values = target.place(flat, table.body[:, columns].numbers(target.text).T)
    return _by_row(table, target, columns, np.moveaxis(values, -1, 0))


def _across(table: Table, part: Domain, target: Target) -> list[int]:
    """The columns that are headed by the labels of one part, or by steps along it."""
    if not part.given:
        return _numbered_columns(table, part.size)
    found = find(part, [table.headings]) >= 0
    if takes_other_dates(part, target):
        found |= np.array(list(map(is_moment, table.headings)))
    columns = sorted(
        {
            *np.flatnonzero(found).tolist(),
            *(
                k
                for k in table.values
                if k >= found.argmax() and not TOTAL.fullmatch(table.words[k]) and not table.is_declared(k)
            ),
        }
    )
    return columns if found.any() and 2 * found.sum() >= len(columns) else []


def _numbered_columns(table: Table, count: int) -> list[int]:
    """`count` columns whose headings differ only in their digits, as `h0, h1` or `08:00, 09:00` do."""
    kinds = defaultdict(list)
    for k, heading in enumerate(table.headings):
        if re.search(r"\d", str(heading)):
            kinds["date" if is_moment(heading) else re.sub(r"\d+", "0", fold(heading))].append(k)
    return next((columns for columns in kinds.values() if len(columns) == count), [])


def _grid(table: Table, target: Target) -> Given | None:
    """One part of the labels across the top, and the others down the side."""
    if not table.headed or target.arity < 2:
        return None
    parts, body = target.parts, table.body
    options = {at: columns for at in (target.arity - 1, 0) if (columns := _across(table, parts[at], target))}
    if not options:
        return None

    def fit(at: int) -> tuple[int, bool]:
        named_in_corner = bool(parts[at].name) and alike(table.headings[0], parts[at].name)
        return int((find(parts[at], [table.headings]) >= 0).sum()) * 2 // parts[at].size, not named_in_corner

    top = max(options, key=fit)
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
    given = gather(
        cells, keys, [body.labels(k)[rows] for k in names], cells.numbers(target.text).ravel(), target
    )
    return _account(table, target, columns, used + names, given)


def _long(table: Table, target: Target, column: int, keys: list[int | None] | None = None) -> Given:
    """A row for each entry: its labels, its value and, if there are several, the name of its instance."""
    body, free = table.body, [k for k in range(table.body.width) if k != column]
    keys = keys or table.key_columns(free, target)
    values = body[:, [column]].numbers(target.text).ravel()
    used = [k for k in keys if k is not None]
    if len(used) < len(keys):
        if (
            used
            or len(values) != target.size
            or (target.labelled and any(k not in table.values for k in free))
        ):
            axis = target.parts[keys.index(None)].title
            cause = f"{table.origin} has {plural(len(values), 'row')}, and no column for {axis}"
            raise SourceError(
                cause,
                f"`{target.name}` has {plural(target.size, 'entry', 'entries')}: add their labels or times",
            )
        _check_direction(table, free)
        return _account(table, target, [column], (), Given(values.reshape(1, *target.shape)))
    spare, labels = [k for k in free if k not in used], []
    for k, part in zip(list(used), target.parts):
        cells, dates = (body.labels(k), []) if part.given else joined_with_dates(table, k, spare, part)
        labels.append(cells)
        used += dates
    names = instance_columns(table, labels, [k for k in spare if k not in used], target)
    given = gather(body, labels, [body.labels(k) for k in names], values, target)
    return _account(table, target, [column], used + names, given)


def _check_direction(table: Table, free: Sequence[int]) -> None:
    """Whole numbers in front of the values that fall or repeat may number the rows, or be other data."""
    if 0 in free and 0 in table.values and not table.is_declared(0) and len(table.body.cells) > 2:
        steps = np.diff(table.body[:, [0]].numbers().ravel())
        if set(steps) == {0, 1} or (len(set(steps)) == 1 and steps[0] <= -1):
            cause = f"the numbers in {table.show([0])} of {table.origin} do not rise"
            raise SourceError(cause, "if they give the order, head them `period`; if not, move that column")


def _unnamed(table: Table, target: Target) -> Given:
    """Where no heading names the values: long if labels leave one column of them, and else plain."""
    body, everything = table.body, range(table.body.width)
    keys = table.key_columns(everything, target) if body.width > target.arity else [None]
    if None in keys or not _hold_labels(table, keys, target):
        return _plain(table, target)
    left = [k for k in table.values if k not in keys] or [
        k for k in everything if k not in keys and table.words[k] not in STEPS + SPANS
    ][-1:]
    words = any(part.given and k not in table.values for k, part in zip(keys, target.parts))
    if not words and (
        len(table.values) == target.size or (len(body.cells), len(table.values)) == target.shape
    ):
        keyed = (
            len(left) == 1 == len(target.axes)
            and len(body.cells) == target.size
            and set(keys) <= set(table.values)
        )
        if not keyed:
            return _plain(table, target)
        if target.batch and not table.headed:
            cause = f"{table.origin} could hold labels and values, or {plural(len(body.cells), 'instance')}"
            raise SourceError(cause, f"add a header: the labels, or `{target.name}` above the values")
    if (
        len(left) > 1
        and not words
        and len(table.values) in (target.size + 1, target.shape[-1] + 1)
        and body.width > target.arity + 2
    ):
        return _plain(table, target)
    if (
        len(left) == 2
        and len(body.cells) > target.size
        and len(set(body.cells[:, left[0]])) * target.size == len(body.cells)
    ):
        left = left[1:]  # the first numbers the instances
    return _long(table, target, table.take_unnamed(left, target.name), keys)


def _hold_labels(table: Table, keys: Sequence[int | None], target: Target) -> bool:
    """Whether some cell of each key column is a label, as far as its axis has labels."""
    sample = table.body.cells[:SAMPLE]
    return all(
        not part.given
        or (find(part, [sample[:, k]]) >= 0).any()
        or (table.body.width == target.arity + 1 and k not in table.values)
        for k, part in zip(keys, target.parts)
    )


def _plain(table: Table, target: Target) -> Given:
    """Numbers in the order of the axes: one instance, or one a row."""
    body, widths = table.body, (target.size, target.shape[-1])
    columns = _numbered_columns(table, target.size) or list(table.values)
    if not columns or (not table.headed and body.width in widths and is_number(body.cells[0, 0])):
        columns = [
            k
            for k in range(body.width)
            if table.words[k] not in STEPS + SPANS and not (k == 0 and is_moment(body.cells[0, 0]))
        ]
    if (
        table.headed
        and len(columns) - 1 in (*widths, 1)
        and len(columns) not in widths
        and _rises(body, columns[0])
    ):
        columns = columns[1:]
    if (
        not table.headed
        and body.cells.shape == (target.size, 2)
        and 2 not in widths
        and _rises(body, 0)
        and not all(re.fullmatch(r"\d+", str(cell)) for cell in body.cells[:, 1])
    ):
        columns = [1]  # and they are not the two halves of numbers with a decimal comma
    if len(columns) <= 1 and (table.headed or not columns):
        columns = [table.take_unnamed(columns, target.name)]
    elif table.headed and target.labelled and len(target.axes) == 1:
        moved = takes_other_dates(target.axes[0], target) and all(map(is_moment, table.headings[columns]))
        if not moved:
            target.require_headings(table.headings[columns])
    if table.headed and (order := sort_keys(table.headings[columns], table.origin)) is not None:
        columns = [columns[k] for k in np.argsort(order, kind="stable")]
    values = body[:, columns].numbers(target.text)
    if values.shape[1] == target.size:
        return _by_row(table, target, columns, values)
    if values.shape == target.shape or (values.size == target.size and 1 in values.shape):
        return _one_instance(table, target, columns, values.reshape(target.shape))
    found = f"{plural(len(values), 'row')} of {plural(values.shape[1], 'value')}"
    cause = f"{table.origin} has {found}, but `{target.name}` has {plural(target.size, 'entry', 'entries')}"
    if values.shape == (target.size, 2) and not table.headed:
        raise SourceError(cause, "if its numbers have a decimal comma, pass `--decimal ,`; or add a header")
    raise SourceError(
        cause,
        f"give a row for each {'instance' if target.batch else 'entry'}, or head a column `{target.name}`",
    )


def _rises(body: Sheet, column: int) -> bool:
    """Whether the first column holds rising whole numbers, and so names the rows."""
    numbers = body[:, [column]].numbers().ravel() if column == 0 else np.full(1, 0.5)
    return bool((numbers == numbers.round()).all() and (np.diff(numbers) > 0).all())


def _one_instance(table: Table, target: Target, columns: Sequence[int], values: Column) -> Given:
    """A matrix or a column. Words or dates beside it say which row is which."""
    body, first = table.body, replace(target, axes=target.axes[:1], batch=False)
    beside = [k for k in range(body.width) if k not in columns and k not in table.values]
    keys = (
        [k for k in table.key_columns(beside, first) if k is not None]
        if len(body.cells) == first.size
        else []
    )
    if len(keys) == first.arity:
        labels = [body.labels(k) for k in keys]
        instance_columns(table, labels, (), first)
        values = values[gather(body, labels, (), np.arange(first.size), first).values[0]]
    return _account(table, target, columns, keys, Given(values[None]))

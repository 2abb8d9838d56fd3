"""The long layout: a row for each entry, with its labels, its value and perhaps its instance."""

from collections.abc import Sequence

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Domain
from dslc.data.headings import HOURS, SPANS, STEPS, names_set
from dslc.data.matching import Given, Target, find
from dslc.data.moments import is_moment
from dslc.data.rows import gather, instance_columns, joined_with_dates
from dslc.data.sheet import SAMPLE
from dslc.mistakes import SourceError, plural


def read_long(table: Table, target: Target, column: int, keys: Sequence[int | None] = ()) -> Given:
    """The values of `column`. `keys` are the columns of labels, if they are known."""
    body, free = table.body, [k for k in range(table.body.width) if k != column]
    keys = keys or table.key_columns(free, target)
    values = body[:, [column]].numbers(target.text).ravel()
    used = [k for k in keys if k is not None]
    if not used and len(values) == target.size and not (target.labelled and set(free) - set(table.values)):
        _check_direction(table, free)
        return table.account(target, [column], (), Given(values.reshape(1, *target.shape)))
    if None in keys:
        axis, entries = target.parts[keys.index(None)].title, plural(target.size, "entry", "entries")
        cause = f"{table.origin} has {plural(len(values), 'row')}, and no column for {axis}"
        raise SourceError(cause, f"`{target.name}` has {entries}: add their labels or times")
    spare, labels = [k for k in free if k not in used], []
    for k, part in zip(list(used), target.parts):
        cells, dates = (body.labels(k), []) if part.given else joined_with_dates(table, k, spare, part)
        labels.append(cells)
        used += dates
    names = instance_columns(table, labels, [k for k in spare if k not in used], target)
    hourly = any(table.words[k] in HOURS or _is_clock(body.cells[0, k]) for k in used)
    given = gather(body, labels, [body.labels(k) for k in names], values, target, 1 if hourly else np.inf)
    return table.account(target, [column], used + names, given)


def _is_clock(cell: object) -> bool:
    return ":" in str(cell)[:3] and is_moment(cell)


def _check_direction(table: Table, free: Sequence[int]) -> None:
    """Whole numbers in front of the values that fall or repeat may number the rows, or be other data."""
    if 0 in free and 0 in table.values and not table.is_declared(0) and len(table.body.cells) > 2:
        steps = np.diff(table.body[:, [0]].numbers().ravel())
        if set(steps) == {0, 1} or (len(set(steps)) == 1 and steps[0] <= -1):
            cause = f"the numbers in {table.show([0])} of {table.origin} do not rise"
            raise SourceError(cause, "if they give the order, head them `period`; if not, move that column")


def read_unnamed(table: Table, target: Target) -> Given | None:
    """Where no heading names the values, a table is long if it has labels and its numbers are not plain."""
    if table.body.width <= target.arity:
        return None
    keys = table.key_columns(range(table.body.width), target)
    if not all(
        k is not None and _holds_labels(table, k, part, target) for k, part in zip(keys, target.parts)
    ):
        return None
    others = [k for k in range(table.body.width) if k not in keys and table.words[k] not in STEPS + SPANS]
    left = [k for k in others if k in table.values] or others[-1:]
    has_words = any(part.given and k not in table.values for k, part in zip(keys, target.parts))
    headed = all(k is not None and names_set(table.headings[k], p.name) for k, p in zip(keys, target.parts))
    if not (has_words or headed) and _is_plain(table, target, keys, left):
        return None
    if len(left) == 2 and len(table.body.cells) > target.size and _groups_rows(table, left[0], target):
        left = left[1:]  # the first numbers the instances
    return read_long(table, target, table.take_unnamed(left, target.name), keys)


def _holds_labels(table: Table, column: int, part: Domain, target: Target) -> bool:
    only_words = table.body.width == target.arity + 1 and column not in table.values
    return not part.given or only_words or bool((find(part, [table.body.cells[:SAMPLE, column]]) >= 0).any())


def _groups_rows(table: Table, column: int, target: Target) -> bool:
    """Whether the column has one value for each instance of a long table."""
    return len(set(table.body.cells[:, column])) * target.size == len(table.body.cells)


def _is_plain(table: Table, target: Target, keys: Sequence[int | None], left: Sequence[int]) -> bool:
    """Whether numbers that could be labels are rather values, since they fit the declaration as they are."""
    rows, width = len(table.body.cells), len(table.values)
    if width != target.size and (rows, width) != target.shape:
        named_rows = width - 1 in (target.size, target.shape[-1])
        return named_rows and len(left) > 1 and table.body.width > target.arity + 2
    words = [k for k in range(table.body.width) if k not in table.values and k not in keys]
    if len(left) == 1 < target.size < rows and any(_groups_rows(table, k, target) for k in words):
        return False
    also_long = len(left) == 1 == len(target.axes) and rows == target.size and set(keys) <= set(table.values)
    if also_long and target.batch and not table.headed:
        cause = f"{table.origin} could hold labels and values, or {plural(rows, 'instance')}"
        raise SourceError(cause, f"add a header: the labels, or `{target.name}` above the values")
    return not also_long

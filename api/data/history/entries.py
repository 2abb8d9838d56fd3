"""Which entry of a parameter each row of a history gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column, Domain
from dslc.data.history.periods import Times, cut, find_times, read_dates, with_hours
from dslc.data.matching import Target, find
from dslc.data.moments import DAY, is_moment, readings
from dslc.data.numbering import Numbering, numbered
from dslc.data.series import place, sort_keys
from dslc.mistakes import SourceError, plural
from dslc.program import Indices

MOST = 0.75  # of the rows. A file's layout is judged by this many, so that some can be faulty.


@dataclass(frozen=True)
class Entries:
    """The entry that each row gives."""

    flat: Indices
    periods: Indices  # rows of different periods belong to different samples
    times: Times | None
    along: int | None  # the axis that runs through the times
    columns: Mapping[int, tuple[int, ...]]  # by axis, those that name its entries
    members: Mapping[int, list[str]]  # by axis without labels, the words that the file has for its entries

    @property
    def placing(self) -> tuple[int, ...]:
        """The columns that this was read from."""
        return sum(self.columns.values(), self.times.columns if self.times else ())


def find_entries(
    table: Table, target: Target, free: Sequence[int], example: str, gaps: bool, start: float | None = None
) -> Entries:
    """Read the columns among `free` that place a row: labels, running numbers, dates and times."""
    times = find_times(table, free, example)
    undated = [k for k in free if not (times and (k in times.columns or _has_dates(table, k, example)))]
    keys = _key_columns(table, target, undated)
    flat, periods = np.zeros((2, len(table.body.cells)), np.int64)
    along, times = _axis_of_time(table, target, keys, times)
    columns, members = {}, {}
    for number, axis in enumerate(target.axes):
        title = Domain(axis.size, name=target.name)
        if times and number == along:
            periods, positions = cut(times.seconds, title, table.origin, gaps, _start(axis, start))
        elif None in keys[number]:
            cause = f"{table.origin} has no column that says which entry of `{target.name}` a row is for"
            raise SourceError(
                cause, f"add their labels or times: it has {plural(target.size, 'entry', 'entries')}"
            )
        else:
            columns[number] = tuple(k for k in keys[number] if k is not None)
            cells = list(map(table.body.labels, columns[number]))
            if axis.given:
                positions = replace(target, axes=(axis,)).require(cells)
            elif not times and _runs_on(cells[0], axis):
                steps = Domain(len(numbered(cells[0]).values))
                periods, positions = np.divmod(
                    place(cells[0], steps, table.origin, False).positions, axis.size
                )
            else:
                positions = place(cells[0], title, table.origin, False).positions
                if sort_keys(words := numbered(cells[0]).values, table.origin) is None:
                    members[number] = list(map(str, words))
        flat = flat * axis.size + positions
    if times and along is None:
        periods = np.unique(times.seconds, return_inverse=True)[1]
    return Entries(flat, periods, times, along, columns, members)


def _start(axis: Domain, stated: float | None) -> float | None:
    """The time of day at which a period begins, if the user or the model's labels say."""
    own = readings(axis.columns[0]) if axis.given and stated is None else []
    return float(own[0].local[0] % DAY) if own and own[0].timed else stated


def _has_dates(table: Table, column: int, example: str) -> bool:
    return read_dates(table, column, example) is not None


def _may_be_time(axis: Domain) -> bool:
    return axis.arity == 1 and (not axis.is_text or is_moment(axis.columns[0][0]))


def _key_columns(table: Table, target: Target, free: Sequence[int]) -> dict[int, list[int | None]]:
    """By axis. They are found as in any table, but a column with none of the labels is not taken."""
    keys = table.key_columns(free, target) if target.axes else []
    for at, (part, k) in enumerate(zip(target.parts, keys)):
        if k is not None and part.given and (find(part, [table.body.cells[:, k]]) < 0).all():
            keys[at] = k if part.is_text and not _may_be_time(part) and k not in table.values else None
    return {number: [keys.pop(0) for _ in axis.columns] for number, axis in enumerate(target.axes)}


def _axis_of_time(
    table: Table, target: Target, keys: Mapping[int, Sequence[int | None]], times: Times | None
) -> tuple[int | None, Times | None]:
    """The axis that runs through the times, if one does. The times gain its hours where they had none."""
    if times is None:
        return None, None

    def distinct(axes: Sequence[int]) -> int:
        cells = [table.body.cells[:, k] for number in axes for k in keys[number] if k is not None]
        return int(Numbering([times.seconds, *cells]).codes.max()) + 1

    for number, axis in reversed(list(enumerate(target.axes))):
        if _may_be_time(axis) and axis.size > 1:
            (column,) = keys[number]
            others = [other for other in keys if other != number]
            if column is None or distinct(others) > MOST * distinct(list(keys)):
                return number, times
            if not axis.given and (joined := with_hours(table, times, column)):
                return number, joined
    return None, times


def _runs_on(cells: Column, axis: Domain) -> bool:
    """Whether the cells count the steps of the whole history, and not those of one sample."""
    return len(numbered(cells).values) >= 2 * axis.size

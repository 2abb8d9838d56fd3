"""When each row of a history was, and which period of a model's length it falls in.

Times are seconds from 1970 on the writer's own clock.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column, Domain, show
from dslc.data.headings import SPANS, STEPS
from dslc.data.moments import DAY, from_serials, is_moment, readings
from dslc.data.numbering import numbered
from dslc.data.numerals import numeric
from dslc.data.series import place, sort_keys
from dslc.data.sheet import SAMPLE
from dslc.mistakes import SourceError
from dslc.program import Floats, Indices

DATE_WORDS = ("date", "time", "timestamp", "datetime")  # over which a number may stand for a date
UNIX_TIMES = 1e9, 4e9  # from 2001 to 2096
RARE = 0.25  # a time of day with fewer rows than this share of the commonest's is a stray, as hour 25 is


@dataclass(frozen=True)
class Times:
    seconds: Floats  # of each row
    columns: tuple[int, ...]

    @property
    def timed(self) -> bool:
        return bool((self.seconds % DAY).any())


def read_dates(table: Table, column: int, example: str = "") -> Floats | None:
    """The column's times, with NaN for an empty cell, if it holds dates.

    `example` is a date from an earlier file, which shows whether the day or the month comes first.
    """
    distinct = numbered(table.body.cells[:, column])
    filled = distinct.values != ""
    cells = distinct.values[filled]
    if len(cells) and table.words[column] in DATE_WORDS and not is_moment(cells[0]):
        cells = _from_unix_times(from_serials(cells))
    if 2 * sum(map(_is_date, cells[:SAMPLE])) <= len(cells[:SAMPLE]):
        return None
    found = readings(cells)
    if len(found) > 1 and example:
        found = readings([*cells, example]) or found
    if not found and numeric(cells[:SAMPLE]).all():
        return None
    if len(found) != 1:
        if found:
            odd = int((found[0].local != found[1].local).argmax())
            cause = "which could have the day or the month first"
        else:
            odd = next((k for k, cell in enumerate(cells) if not _is_date(cell)), len(cells) - 1)
            cause = "which is not a date like the others"
        row = (distinct.codes == np.flatnonzero(filled)[odd]).argmax()
        raise SourceError(
            f"{table.body.place(row)} has {show(cells[odd])}, {cause}", "write dates as 2030-01-31"
        )
    seconds = np.full(len(filled), np.nan)
    seconds[filled] = found[0].local[: len(cells)]
    return seconds[distinct.codes]


def _is_date(cell: object) -> bool:
    return any(each.dated for each in readings([cell]))


def _from_unix_times(cells: Column) -> Column:
    with suppress(ValueError, TypeError):
        for per_second in (1, 1000):
            seconds = cells.astype(float) / per_second
            if UNIX_TIMES[0] < seconds.min() and seconds.max() < UNIX_TIMES[1]:
                return written(seconds)
    return cells


def written(seconds: Floats) -> Column:
    """Times in ISO 8601, with no more detail than any of them needs."""
    unit: Literal["s", "m", "D"] = "s" if (seconds % 60).any() else "m" if (seconds % DAY).any() else "D"
    texts = np.datetime_as_string(seconds.astype("datetime64[s]"), unit)
    return np.array([text.replace("T", " ") for text in texts.tolist()], object)


def find_times(table: Table, free: Sequence[int], example: str) -> Times | None:
    """The time of each row: from the column of dates that is headed most like one, or from its parts."""
    dates = {k: seconds for k in free if (seconds := read_dates(table, k, example)) is not None}
    if not dates:
        return _from_parts(table, free)

    def rank(k: int) -> tuple[bool, bool, bool]:
        is_named = table.words[k] in (*DATE_WORDS, *STEPS, *SPANS, "")
        return not is_named, bool(np.isnan(dates[k]).any()), not Times(dates[k], (k,)).timed

    column = min(dates, key=rank)
    table.body.labels(column)  # refuses a row without its date
    return Times(dates[column], (column,))


def _from_parts(table: Table, free: Sequence[int]) -> Times | None:
    columns = tuple(k for word in ("year", "month", "day") for k in free if table.words[k] == word)
    if len(columns) != 3:
        return None
    texts = [f"{year}-{month}-{day}" for year, month, day in table.body.cells[:, columns].tolist()]
    found = readings(texts)
    return Times(found[0].local, columns) if len(found) == 1 else None


def with_hours(table: Table, days: Times, column: int) -> Times | None:
    """The times of rows that have a date, and in `column` an hour or another even part of the day."""
    distinct = numbered(table.body.labels(column))
    if days.timed or not (table.words[column] in set(STEPS) - {"index"} or is_moment(distinct.values[0])):
        return None
    if (keys := sort_keys(distinct.values, table.origin)) is None:
        return None
    slots, count = _slots(keys[distinct.codes])
    return None if DAY % count else Times(days.seconds + slots * (DAY // count), (*days.columns, column))


def _slots(clocks: Floats) -> tuple[Indices, int]:
    """The rank of each time of day, and how many there are. A stray shares a neighbour's rank."""
    distinct, counts = np.unique(clocks, return_counts=True)
    common = distinct[counts >= RARE * counts.max()]
    return common.searchsorted(clocks).clip(max=len(common) - 1), len(common)


def cut(
    seconds: Floats, axis: Domain, origin: str, gaps: bool, start: float | None = None
) -> tuple[Indices, Indices]:
    """Each row's period and its position there.

    With `gaps`, periods may be incomplete, and begin `start` seconds after midnight if that is given.
    """
    distinct, codes = np.unique(seconds, return_inverse=True)
    days, clocks = np.divmod(seconds - (start or 0), DAY)
    slots, per_day = _slots(clocks)
    ticks = days.astype(np.int64) * per_day + slots
    first = ticks.min()
    by_days = gaps and not axis.size % per_day
    late = first % per_day if by_days else 0
    whole = not (ticks.max() + 1 - first) % axis.size
    if late and start is None and (whole or not len(distinct) % axis.size):
        _refuse_either_start(distinct, per_day, origin)
    if not late or start is None:
        try:
            placed = place(written(distinct), axis, origin, many=True)
        except SourceError:
            if not by_days:
                raise
        else:
            assert placed.periods is not None
            return placed.periods[codes], placed.positions[codes]
    if start is not None or not whole:  # some end is ragged, so periods start with the day
        first -= late
    return np.divmod(ticks - first, axis.size)


def _refuse_either_start(times: Floats, per_day: int, origin: str) -> None:
    """Rows that go round the clock do not show where a period starts, as the pause after a shift does."""
    if np.isclose(per_day * np.median(np.diff(times)), DAY, rtol=0.01):
        clock = written(times[:1])[0].partition(" ")[2]
        raise SourceError(
            f"{origin} begins at {clock}, so its periods could start then or at midnight",
            f"say when the model's first step is, with --start 00:00 or --start {clock}",
        )

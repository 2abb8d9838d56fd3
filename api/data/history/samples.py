"""Which rows of a history make up each sample, and which entry of a parameter each of them gives."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column, Domain
from dslc.data.headings import SPANS, STEPS
from dslc.data.history.periods import Times, cut, find_times, read_dates, with_hours, written
from dslc.data.matching import Target, find
from dslc.data.moments import DAY, is_moment
from dslc.data.numbering import Numbering, numbered
from dslc.data.series import place, sort_keys
from dslc.mistakes import SourceError, plural
from dslc.program import Floats, Indices

ID = re.compile(r"|unnamed:_\d+|(?:.*[_.-])?(?:id|no|nr|uuid)|index|row|#")  # as `spelling` gives a heading
SHORTEST_MONTH = 28 * DAY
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

    def step(self, samples: "Samples") -> float | None:
        """The seconds between a sample's times, if it has several. For months and years it is 0."""
        if self.times is None or self.along is None:
            return None
        steps = np.diff(np.unique(self.times.seconds[samples.filled_rows]))
        return float(steps.min()) if len(steps) and steps.min() < SHORTEST_MONTH else 0.0


@dataclass(frozen=True)
class Samples:
    """In order of time, or else of their numbers, or else of the file."""

    rows: Indices  # for each sample and entry its row, or -1
    faults: Column  # for each sample what is wrong with its rows, or ""
    names: Column  # of each sample, apart from its time
    starts: Floats | None
    columns: tuple[int, ...]  # that tell apart samples of one time

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Indices) -> "Samples":
        starts = None if self.starts is None else self.starts[at]
        return Samples(self.rows[at], self.faults[at], self.names[at], starts, self.columns)

    @property
    def filled_rows(self) -> Indices:
        """As `rows`, with another row of the sample where an entry has none."""
        return np.where(self.rows < 0, self.rows.max(axis=1, keepdims=True), self.rows)

    @property
    def labels(self) -> list[str]:
        dates = [""] * len(self) if self.starts is None else written(self.starts)
        return [f"{date} {name}".strip() for date, name in zip(dates, self.names)]


def find_entries(table: Table, target: Target, free: Sequence[int], example: str, gaps: bool) -> Entries:
    """Read the columns among `free` that place a row: labels, running numbers, dates and times."""
    times = find_times(table, free, example)
    undated = [k for k in free if not (times and (k in times.columns or _has_dates(table, k, example)))]
    keys = dict(enumerate(own for _, own in target.split(_key_columns(table, target, undated))))
    flat, periods = np.zeros((2, len(table.body.cells)), np.int64)
    along, times = _axis_of_time(table, target, keys, times)
    columns, members = {}, {}
    for number, axis in enumerate(target.axes):
        title = Domain(axis.size, name=target.name)
        if times and number == along:
            periods, positions = cut(times.seconds, title, table.origin, gaps)
        elif None in keys[number]:
            cause = f"{table.origin} has no column that says which entry of `{target.name}` a row is for"
            raise SourceError(
                cause, f"add their labels or times: it has {plural(target.size, 'entry', 'entries')}"
            )
        else:
            cells = [table.body.labels(k) for k in keys[number]]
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
            columns[number] = tuple(keys[number])
        flat = flat * axis.size + positions
    if times and along is None:
        periods = np.unique(times.seconds, return_inverse=True)[1]
    return Entries(flat, periods, times, along, columns, members)


def _has_dates(table: Table, column: int, example: str) -> bool:
    return read_dates(table, column, example) is not None


def _may_be_time(axis: Domain) -> bool:
    return axis.arity == 1 and (not axis.is_text or is_moment(axis.columns[0][0]))


def _key_columns(table: Table, target: Target, free: Sequence[int]) -> Column:
    """As for any table, but a column that has none of an axis's labels is not taken for them."""
    keys = table.key_columns(free, target) if target.axes else []
    for at, (part, k) in enumerate(zip(target.parts, keys)):
        if k is not None and part.given and (find(part, [table.body.cells[:, k]]) < 0).all():
            keys[at] = k if part.is_text and not _may_be_time(part) and k not in table.values else None
    return np.array(keys, object)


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


def find_samples(table: Table, target: Target, entries: Entries, free: Sequence[int]) -> Samples:
    """Group the rows by their periods, and by such other columns as it takes to give each entry once."""
    spare = [k for k in free if k not in entries.placing]
    most, best = -1, ((), entries.periods)
    for columns, codes in _groupings(table, target, entries, spare):
        sound = _sound_rows(codes, entries.flat, target)
        if sound > most:
            most, best = sound, (columns, codes)
        if sound == len(codes) or (not columns and sound > MOST * len(codes)):
            break
    return _gathered(table, target, entries, *best)


def _groupings(
    table: Table, target: Target, entries: Entries, spare: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Indices]]:
    """The columns that might name samples, the likeliest first, each with the sample of every row."""
    spans = [k for k in spare if table.words[k] in SPANS + STEPS]
    named = [*spans, *(k for k in spare if ID.fullmatch(table.words[k]))]
    words = [k for k in spare if not table.body.number_columns[k]]
    singles = dict.fromkeys([*named, *words, *(spare if target.axes else ())])
    for columns in dict.fromkeys([(), *((k,) for k in singles), tuple(spans), tuple(words)]):
        cells = [table.body.cells[:, k] for k in columns]
        if not any((column == "").any() for column in cells):
            yield columns, Numbering([entries.periods, *cells]).codes
    if not target.axes:
        yield (), np.arange(len(entries.flat))


def _sound_rows(codes: Indices, flat: Indices, target: Target) -> int:
    """How many rows are in samples that repeat no entry, and lack none that cannot be filled in."""
    rows, distinct = np.bincount(codes), np.bincount(codes[Numbering([codes, flat]).firsts()])
    return int(rows[(rows == distinct) & ((rows == target.size) | (target.fill is not None))].sum())


def _gathered(
    table: Table, target: Target, entries: Entries, columns: tuple[int, ...], codes: Indices
) -> Samples:
    _, firsts = np.unique(codes, return_index=True)
    count, cells = len(firsts), table.body.cells[firsts][:, list(columns)]
    names = np.array([" ".join(map(str, parts)) for parts in cells.tolist()], object)
    starts = None
    if entries.times:
        starts = np.full(count, np.inf)
        np.minimum.at(starts, codes, entries.times.seconds)
    ranks = [sort_keys(cells[:, at], table.origin) for at in range(len(columns))]
    # Samples of one time go by name, so that the order of the file does not matter.
    ties = [names.astype(str)] if entries.times else []
    order = np.lexsort(
        [firsts, *ties, *(rank for rank in ranks[::-1] if rank is not None), entries.periods[firsts]]
    )
    if not columns and (not entries.times or len(np.unique(entries.periods)) < count):
        names[order] = [f"#{k}" if entries.times else str(k) for k in range(count)]

    places = codes * target.size + entries.flat
    given = np.bincount(places, minlength=count * target.size).reshape(count, -1)
    rows = np.full(given.size, -1)
    rows[places] = np.arange(len(places))
    faults = np.full(count, "", object)
    if target.fill is None:
        for sample in np.flatnonzero((given == 0).any(axis=1)):
            faults[sample] = f"has no row for {_entry(target, int(given[sample].argmin()))}"
    for row in np.flatnonzero(rows[places] != np.arange(len(places)))[::-1]:
        lines = table.body.lines[[row, rows[places[row]]]]
        what = _entry(target, int(entries.flat[row])) if target.axes else "its row"
        faults[codes[row]] = f"has {what} twice, on {table.body.unit}s {lines[0]} and {lines[1]}"
    return Samples(rows.reshape(count, -1), faults, names, starts, columns)[order]


def _entry(target: Target, flat: int) -> str:
    return f"`{target.name}[{', '.join(str(column[flat]) for column in target.columns)}]`"

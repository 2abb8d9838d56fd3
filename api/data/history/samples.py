"""Which rows of a history make up each sample."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.headings import SPANS, STEPS, counts
from dslc.data.history.entries import MOST, Entries
from dslc.data.history.periods import written
from dslc.data.matching import Target, fold
from dslc.data.numbering import Numbering
from dslc.data.series import sort_keys
from dslc.data.sheet import SAMPLE
from dslc.program import Floats, Indices

ID = re.compile(r"|unnamed:_\d+|(?:.*[_.-])?(?:id|no|nr|uuid)|index|row|#")  # as `spelling` gives a heading
COARSE_TO_FINE = (*reversed(SPANS), *STEPS)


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

    def times(self, entries: Entries) -> Floats | None:
        """Of each sample's rows, if they run through time."""
        if entries.times is None or entries.along is None:
            return None
        return entries.times.seconds[self.filled_rows]


def find_samples(table: Table, target: Target, entries: Entries, free: Sequence[int]) -> Samples:
    """Group the rows by their periods, and by such other columns as it takes to give each entry once."""
    spare = [k for k in free if k not in entries.placing]
    most = -1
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
    spans = [k for word in COARSE_TO_FINE for k in spare if table.words[k] == word]
    named = [*spans, *(k for k in spare if ID.fullmatch(table.words[k]))]
    words = [
        k for k, holds_numbers in zip(spare, table.body[:SAMPLE, spare].number_columns) if not holds_numbers
    ]
    # A feature of whole samples may tell them apart by chance, so numbers come last, the whole ones first.
    numbers = sorted(
        spare, key=lambda k: not all(fold(cell).isdigit() for cell in table.body.cells[:SAMPLE, k])
    )
    options = [
        [],
        *([k] for k in named),
        spans,
        *([k] for k in words),
        words,
        [*dict.fromkeys(spans + words)],
    ]
    options += [[k] for k in numbers if target.axes]
    for columns in dict.fromkeys(map(tuple, options)):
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
    counting = [at for at, k in enumerate(columns) if table.words[k] in SPANS + STEPS or counts(cells[:, at])]
    ranks = [sort_keys(cells[:, at], table.origin) for at in counting]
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

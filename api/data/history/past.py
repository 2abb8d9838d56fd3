"""Reading a history: its samples, the parameters' values in each, and which columns are features."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.history.entries import Entries, find_entries
from dslc.data.history.headings import columns_of, listed, suggestion
from dslc.data.history.layout import History, Layout, frame_of
from dslc.data.history.predictors import Kind, is_id, kind_of, leaks, read_feature, varies
from dslc.data.history.rhythm import Rhythm
from dslc.data.history.samples import Samples, find_samples
from dslc.data.history.steps import account, check_order_of_words, find_holders, sound_samples
from dslc.data.history.units import decimal_of, units_of
from dslc.data.matching import Target
from dslc.data.moments import DAY
from dslc.mistakes import SourceError

SAMPLES_PER_WEIGHT = 20


def read_history(
    table: Table,
    predicted: Sequence[Target],
    others: Sequence[Target],
    *,
    headings: Mapping[str, str],
    ignored: Sequence[str] = (),
    categories: Sequence[str] = (),
    shared: bool | None = None,
    start: float | None = None,
) -> History:
    """Read the samples that have all their values. The `others` are parameters that may have columns too.

    `shared` says whether one forecast serves all entries. By default the features decide.
    `start` is the time of day, in seconds, at which a period begins.
    """
    skipped, as_categories = columns_of(table, ignored), columns_of(table, categories)
    holders, free = find_holders(table, predicted, others, headings, skipped)
    for name in (target.name for target in predicted if target.name not in holders):
        hint = suggestion(table, headings.get(name, name))
        raise SourceError(
            f"{table.origin} has no column for `{name}` ({hint})", f"name it, as in --predict {name}=COLUMN"
        )
    long = [holder.target for holder in holders.values() if holder.target.axes and not holder.wide]
    lead = max(long, key=lambda target: target.size, default=Target("", ()))
    entries = find_entries(table, lead, free, "", gaps=True, start=start)
    if start is not None and entries.along is None:
        raise SourceError(f"the rows of a sample of {table.origin} are not times", "leave out --start")
    samples, values = sound_samples(table, find_samples(table, lead, entries, free), holders, lead, gaps=True)
    account(table, holders, entries, samples)
    if entries.members and len(lead.axes) == 1:
        check_order_of_words(samples.rows, samples.starts, table.origin, lead.name)

    kinds, columns = _features(table, [k for k in free if k not in entries.placing], as_categories, samples)
    if skipped:
        table.body.note(f"ignored {listed(table.headings[skipped].tolist())}")
    varying = [heading for heading, column in columns.items() if varies(column)]
    if varying and (samples.rows < 0).any():
        cause = f'{table.origin} leaves out entries of `{lead.name}`, so their "{varying[0]}" is not known'
        raise SourceError(cause, "give every entry a row")
    has_a_row_each = all(target.shape == lead.shape and not holders[target.name].wide for target in predicted)
    if shared and not has_a_row_each:
        cause = f"{table.origin} does not have a row for each entry of all that is forecast"
        raise SourceError(cause, "leave out --shared")
    if shared is None:
        shared = has_a_row_each and _suits_sharing(len(columns), len(varying), entries, samples)
    times = samples.times(entries)
    known = [k for target in others if target.name in holders for k in holders[target.name].columns]
    layout = Layout(
        features=kinds,
        lead=lead.name or None,
        shared=shared and bool(lead.axes),
        varying=varying,
        patchy=[heading for heading, column in columns.items() if pd.isna(column).any()],
        keys=[table.headings[k] for k in (*entries.placing, *samples.columns)],
        unused=[table.headings[k] for k in (*skipped, *free) if table.headings[k] not in kinds],
        headings=dict(headings),
        entries={str(axis): _joined(table, own) for axis, own in entries.columns.items()},
        members={str(axis): words for axis, words in entries.members.items()},
        calendar=_joined(table, entries.times.columns) if entries.times else None,
        example=_telling_date(table, entries),
        rhythm=None if times is None else Rhythm.of(times),
        units=units_of(table, [*known, *(k for k in free if table.headings[k] in kinds)]),
        decimal=decimal_of(table),
        placing=[table.headings[k] for k in entries.placing],
    )
    warnings = leaks(columns, {target.name: values[target.name] for target in predicted})
    frame = frame_of(layout, layout.with_members(lead), entries, samples, columns)
    return History(frame, values, samples, layout, warnings)


def _features(
    table: Table, candidates: Sequence[int], as_categories: Sequence[int], samples: Samples
) -> tuple[dict[str, Kind], dict[str, Column]]:
    """By heading, each feature's kind and its values for each sample and entry."""
    kinds: dict[str, Kind] = {}
    columns, ids, empty, rows = {}, [], [], samples.filled_rows
    for k in candidates:
        heading = table.headings[k]
        if not (kind := "category" if k in as_categories else kind_of(table, k)):
            empty.append(heading)
            continue
        column = read_feature(table, k, kind, "")
        if heading and not is_id(column, rows, k in samples.columns):
            kinds[heading], columns[heading] = kind, column[rows]
        elif k not in samples.columns:
            ids.append(heading)
    for kind, noun in (("number", "numbers"), ("category", "categories"), ("time", "dates")):
        if found := [heading for heading in kinds if kinds[heading] == kind]:
            table.body.note(f"{noun} from {listed(found)}")
    for found, why in ((ids, "an id"), (empty, "empty")):
        if found:
            table.body.note(f"left out {listed(found)} as {why}")
    return kinds, columns


def _suits_sharing(features: int, varying: int, entries: Entries, samples: Samples) -> bool:
    """A shared forecast has far fewer weights, but a feature of the whole sample moves all its entries alike.

    That suits the hours of a day better than products, on which the weather acts in different ways.
    """
    whole, separate = features - varying, features + varying * (samples.rows.shape[1] - 1)
    can_afford_separate = SAMPLES_PER_WEIGHT * separate <= len(samples)
    return bool(varying) and not (whole and entries.along is None and can_afford_separate)


def _joined(table: Table, columns: Sequence[int]) -> str:
    return " and ".join(table.headings[k] or f"column {k + 1}" for k in columns)


def _telling_date(table: Table, entries: Entries) -> str:
    """The date that is latest in its month, and so shows best whether the day or the month comes first."""
    if not entries.times:
        return ""
    days = (entries.times.seconds // DAY).astype("datetime64[D]")
    return str(table.body.cells[np.argmax(days - days.astype("datetime64[M]")), entries.times.columns[0]])

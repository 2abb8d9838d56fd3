"""Reading the file that a plan is made from, which has the features of a history and needs no outcomes."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dslc.data.columns import Table
from dslc.data.domain import Column
from dslc.data.history.entries import Entries, find_entries
from dslc.data.history.headings import column_of, columns_of, listed
from dslc.data.history.layout import History, Layout, frame_of
from dslc.data.history.predictors import read_feature, varies
from dslc.data.history.samples import ID, Samples, find_samples
from dslc.data.history.steps import account, find_holders, sound_samples
from dslc.data.history.units import check_units, with_decimal
from dslc.data.matching import Target
from dslc.mistakes import SourceError, did_you_mean


def read_later(
    table: Table,
    layout: Layout,
    predicted: Sequence[Target],
    others: Sequence[Target],
    ignored: Sequence[str],
) -> History:
    """Every sample of the file. Its values are those of the `others` that have columns."""
    table = with_decimal(table, layout.decimal)
    features = _feature_columns(table, layout)
    check_units(table, layout.units)
    keys, unused = (
        {column_of(table, heading) for heading in group} for group in (layout.keys, layout.unused)
    )
    skipped = [k for k in {*features.values(), *unused} - keys if k is not None] + columns_of(table, ignored)
    holders, free = find_holders(table, predicted, others, layout.headings, skipped)
    holders = {target.name: holders[target.name] for target in others if target.name in holders}

    lead = _lead(table, layout, [*predicted, *others])
    entries = find_entries(table, lead, free, layout.example, gaps=False)
    samples, values = sound_samples(
        table, find_samples(table, lead, entries, free), holders, lead, gaps=False
    )
    _check_times(table, layout, entries, samples)
    warnings = []
    expected = {*entries.placing, *samples.columns, *keys}
    if new := [table.headings[k] for k in free if k not in expected and not ID.fullmatch(table.words[k])]:
        warnings.append(
            f"{table.origin} has {listed(new)}, which the history did not, so the forecast cannot use it"
        )

    columns = {heading: _read(table, layout, heading, k, samples) for heading, k in features.items()}
    account(table, holders, entries, samples)
    return History(frame_of(layout, lead, entries, samples, columns), values, samples, layout, warnings)


def _feature_columns(table: Table, layout: Layout) -> dict[str, int]:
    found = {heading: k for heading in layout.features if (k := column_of(table, heading)) is not None}
    if lacking := [heading for heading in layout.features if heading not in found]:
        strangers = set(table.headings) - {*layout.features, *layout.unused}
        remedy = did_you_mean(lacking[0], strangers).replace("`", '"')
        raise SourceError(
            f"{table.origin} lacks the feature{'s' * (len(lacking) > 1)} {listed(lacking)}",
            remedy or "add it, or if it is not known in advance, train again with --ignore",
        )
    return found


def _lead(table: Table, layout: Layout, targets: Sequence[Target]) -> Target:
    """The parameter for whose entries there are rows. If no feature differs among them, one row will do."""
    lead = next((target for target in targets if target.name == layout.lead), None)
    has_entries = any(column_of(table, heading) is not None for heading in layout.entries.values())
    if lead is None or not (layout.shared or layout.varying or layout.rhythm or has_entries):
        return Target("", ())
    return replace(layout.with_members(lead), fill=None if layout.varying else lead.fill)


def _check_times(table: Table, layout: Layout, entries: Entries, samples: Samples) -> None:
    if samples.starts is None and layout.calendar:
        cause = f"{table.origin} has no dates, but the history's are among the features"
        raise SourceError(cause, f"add them, as in its {listed([layout.calendar])}")
    if layout.rhythm and (times := samples.times(entries)) is not None:
        layout.rhythm.check(times, table.origin)


def _read(table: Table, layout: Layout, heading: str, column: int, samples: Samples) -> Column:
    values = read_feature(table, column, layout.features[heading], layout.example)[samples.filled_rows]
    if pd.isna(values).all() and heading not in layout.patchy:
        remedy = "fill it in, or if it is not known in advance, train again with --ignore"
        raise SourceError(f"the column {listed([heading])} of {table.origin} is empty", remedy)
    if not layout.shared and heading not in layout.varying and varies(values):
        cause = f"{listed([heading])} has several values in one sample of {table.origin}"
        raise SourceError(f"{cause}, but never had in the history", "give it the same in each row")
    return values

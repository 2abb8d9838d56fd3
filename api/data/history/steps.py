"""The steps that reading a history shares with reading a later file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dslc.data import files
from dslc.data.calls import target_of
from dslc.data.columns import Table
from dslc.data.history.entries import MOST, Entries
from dslc.data.history.headings import listed
from dslc.data.history.realised import Holder, find_holder
from dslc.data.history.samples import Samples
from dslc.data.margins import without_total
from dslc.data.matching import Target
from dslc.data.sheet import Sheet
from dslc.data.workbooks import Workbook
from dslc.mistakes import SourceError, plural
from dslc.program import Floats, Indices, Parameter

NAMED = 3  # of the samples that are left out


def open_table(path: Path, name: str) -> Table:
    """The table in a file. Of a workbook's sheets, it is the one that fits `name`."""
    loaded = files.load(path)
    if isinstance(loaded, Workbook):
        loaded = loaded.sheet_for(name)
    elif isinstance(loaded, list) and loaded and all(isinstance(row, Mapping) for row in loaded):
        loaded = Sheet.of_records(loaded, str(path))
    elif isinstance(loaded, Mapping) and all(getattr(column, "ndim", 1) == 1 for column in loaded.values()):
        loaded = Sheet.of_columns(loaded, str(path))
    if not isinstance(loaded, Sheet) or loaded.headed is False:
        raise SourceError(f"{path} is not a table with a heading for each column")
    table = table_of(loaded)
    return replace(table, body=without_total(table.body, lambda _: False))


def table_of(sheet: Sheet) -> Table:
    table = Table.of(sheet, headed=True)
    table = Table(np.array(list(map(str, table.headings)), object), table.body)
    seen = [heading for heading in table.headings if heading]
    if twice := next((heading for k, heading in enumerate(seen) if heading in seen[:k]), None):
        raise SourceError(f'{table.origin} has two columns called "{twice}"', "rename one")
    return table


def targets_of(
    parameters: Sequence[Parameter], predicted: Sequence[str]
) -> tuple[list[Target], list[Target]]:
    """The parameters that are forecast, and the others."""
    targets = [target_of(parameter, later=True) for parameter in parameters]
    return [t for t in targets if t.name in predicted], [t for t in targets if t.name not in predicted]


def find_holders(
    table: Table,
    predicted: Sequence[Target],
    others: Sequence[Target],
    headings: Mapping[str, str],
    skipped: Sequence[int],
) -> tuple[dict[str, Holder], list[int]]:
    """The columns of each parameter that has any, and the columns that are left."""
    holders, free = {}, [k for k in range(table.body.width) if k not in skipped]
    for bare, targets in ((False, [*predicted, *others]), (True, predicted)):
        for target in (target for target in targets if target.name not in holders):
            if holder := find_holder(table, target, headings.get(target.name, target.name), free, bare):
                holders[target.name] = holder
                free = [k for k in free if k not in holder.columns]
    return holders, free


def sound_samples(
    table: Table, samples: Samples, holders: Mapping[str, Holder], lead: Target, gaps: bool
) -> tuple[Samples, dict[str, Floats]]:
    """The samples that have every row and value, with those values. Without `gaps`, all must."""
    faults = samples.faults.copy()
    whole = np.flatnonzero(faults == "")
    values = {
        name: holder.values(table, samples[whole], lead) for name, holder in holders.items() if len(whole)
    }
    for name, own in values.items():
        faults[whole[np.isnan(own).any(axis=tuple(range(1, own.ndim)))]] = f"lacks a value of `{name}`"
    faulty = np.flatnonzero(faults != "")
    first = [f"{label} {faults[k]}" for k, label in zip(faulty, samples[faulty[:NAMED]].labels)]
    if len(faulty) > (len(samples) // 2 if gaps else 0):
        share = f", and {len(faulty):,} of the {len(samples):,} samples have such a fault" * (len(faulty) > 1)
        each = f"entry of `{lead.name}` in each sample" if lead.axes else "sample"
        remedy = f"give one row, with its values, for each {each}"
        if " twice" in first[0]:
            remedy = "keep one, or add a column that tells such rows apart, as an hour or a shop would"
        raise SourceError(f"in {table.origin}, the sample {first[0]}{share}", remedy)
    if len(faulty):
        which = ", ".join(first) + ", ..." * (len(faulty) > NAMED)
        table.body.note(f"left out {plural(len(faulty), 'incomplete sample')} ({which})")
    return samples[np.flatnonzero(faults == "")], {
        name: own[faults[whole] == ""] for name, own in values.items()
    }


def check_order_of_words(rows: Indices, times: Floats | Indices | None, origin: str, name: str) -> None:
    """Words for the entries of an axis without labels go in order of appearance, if the table shows one.

    `rows` has each sample's, for its entries in that order. A table that is newest first may be reversed
    as a whole or by sample.
    """
    rows = rows if times is None else rows[np.argsort(times, kind="stable")]
    rows = rows[(rows >= 0).all(axis=1)]
    newest_first = times is not None and len(rows) > 1 and (np.diff(rows[:, 0]) < 0).mean() > MOST
    if newest_first or (np.diff(rows) < 0).any():
        how = "is newest first" if newest_first else "lists them in several orders"
        raise SourceError(
            f"the order of the entries of `{name}` is not known: the model has no labels for them, "
            f"and {origin} {how}",
            "index it by a set of those labels, or sort the rows oldest first and in the model's order",
        )


def account(table: Table, holders: Mapping[str, Holder], entries: Entries, samples: Samples) -> None:
    """Note which columns gave the samples and the parameters."""
    keys = [*entries.placing, *samples.columns]
    by = f" by {table.show(keys)}" if keys else ""
    first, last = samples[np.array([0, -1])].labels
    span = "" if not keys else f", {first}" if first == last else f", from {first} to {last}"
    table.body.note(f"{plural(len(table.body.cells), 'row')}{by} as {plural(len(samples), 'sample')}{span}")
    for words in entries.members.values():
        table.body.note(f"the entries in the order {listed(words)}")
    for name, holder in holders.items():
        table.body.note(f"`{name}` from {table.show(holder.columns)}")

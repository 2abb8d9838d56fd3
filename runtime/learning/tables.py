"""How the rows of a pandas object form samples: one row each, or a row for each entry under a MultiIndex."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dslc.errors import InputError
from dslc.program import Indices
from dslc.program.names import label_text

TIMES = ("datetime64", "datetime", "date", "period")  # what pandas infers of an index


@dataclass(frozen=True)
class Arrangement:
    samples: pd.Index  # in order of first appearance
    rows: Indices  # the position of each sample's row for each entry
    entries: list[str] | None  # their labels, if all samples have the same


def arrange(index: pd.Index, what: str, wanted: Sequence[str] | None = None) -> Arrangement:
    """Entries take the order of the `wanted` labels. Without those, all but text is sorted."""
    if index.nlevels == 1:
        return Arrangement(index, np.arange(len(index))[:, None], None)
    sample, samples = index.get_level_values(0).factorize()
    entry, entries = index.droplevel(0).to_flat_index().factorize()
    if min(sample.min(initial=0), entry.min(initial=0)) < 0:
        raise InputError(f"the index of {what} has a missing label")
    if index.has_duplicates:
        raise InputError(f"{what} has two rows for {label_text(index[index.duplicated()][0])}")
    counts = np.bincount(sample)
    usual = int(np.bincount(counts).argmax())
    if len(odd := np.flatnonzero(counts != usual)):
        raise InputError(
            f"sample {labels_of(samples)[odd[0]]} has {counts[odd[0]]} rows in {what}, and most have {usual}"
        )
    names = [label_text(label) for label in entries]
    order = _entry_order(entries, names, what, wanted, shared=len(entries) == usual)
    rows = np.lexsort((order.argsort()[entry], sample)).reshape(len(samples), usual)
    return Arrangement(samples, rows, [names[at] for at in order] if len(entries) == usual else None)


def _entry_order(
    entries: pd.Index, names: list[str], what: str, wanted: Sequence[str] | None, shared: bool
) -> Indices:
    if wanted is not None and set(names) == set(wanted):
        return np.asarray(pd.Index(names).get_indexer(wanted))
    if (times := times_of(entries)) is not None:
        return times.argsort()
    counts = set(names) == set(map(str, range(len(names))))
    if wanted is not None and not counts:
        if lacking := [name for name in wanted if name not in set(names)]:
            raise InputError(f"the entries of {what} lack `{lacking[0]}`: they start with `{names[0]}`")
        raise InputError(f"the entries of {what} have the unknown label `{min(set(names) - set(wanted))}`")
    levels = pd.MultiIndex.from_tuples([e if isinstance(e, tuple) else (e,) for e in entries]).to_frame()
    is_text = [pd.api.types.infer_dtype(level) == "string" for _, level in levels.items()]
    if any(is_text) and not shared:
        raise InputError(f"the samples of {what} do not all have the same entries")
    ranks = [level.factorize(sort=not text)[0] for (_, level), text in zip(levels.items(), is_text)]
    return np.asarray(np.lexsort(ranks[::-1]))


def positions(own: pd.Index, wanted: pd.Index, what: str) -> Indices:
    """Where each wanted sample is among a table's own. An index that only counts goes by position."""
    unrelated = (only_counts(own) or only_counts(wanted)) and not own.isin(wanted).all()
    if own.equals(wanted) or (unrelated and len(own) == len(wanted)):
        return np.arange(len(own))
    if own.has_duplicates:
        raise InputError(f"{what} has two rows for sample {labels_of(own[own.duplicated()])[0]}")
    found = own.get_indexer(wanted)
    if (found < 0).any():
        raise InputError(f"{what} lacks sample {labels_of(wanted[found < 0])[0]}, which the features have")
    return np.asarray(found)


def only_counts(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def only_numbers_rows(index: pd.Index) -> bool:
    """Whether it is integers without a name, as pandas leaves them after a selection or a sort."""
    return index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"


def as_one_sample(table: pd.DataFrame | pd.Series, entries: Sequence[str] | None) -> pd.DataFrame | pd.Series:
    """Under an index of (sample, entry). Rows that only have numbers go by position."""
    index = table.index
    are_labels = set(map(str, index)) == set(entries or ()) and set(index) != set(range(len(index)))
    if only_numbers_rows(index) and not are_labels:
        if not index.is_monotonic_increasing:
            raise InputError(
                "the rows of the features are in another order than their index, and no column says which "
                "is right: use `.sort_index()` or `.reset_index(drop=True)`"
            )
        table = table.reset_index(drop=True)
    return pd.concat({0: table})


def times_of(index: pd.Index) -> Indices | None:
    """Numbers in order of time, if the labels are times, or dates written as in 2030-01-31."""
    if index.inferred_type == "period":
        index = index.to_timestamp()
    elif index.inferred_type == "string" and index.str.match(r"\d{4}-\d\d").all():
        with suppress(ValueError):
            index = pd.to_datetime(index, format="ISO8601", utc=True)
    if index.inferred_type not in TIMES:
        return None
    if index.hasnans:
        raise InputError("a sample's time is missing from the index")
    return np.asarray(pd.to_datetime(index, utc=True).asi8)


def labels_of(index: pd.Index) -> list[str]:
    if isinstance(index, pd.DatetimeIndex):
        dates_only = (index == index.normalize()).all()
        return [(time.date() if dates_only else time).isoformat() for time in index]
    return [label_text(label) for label in index]

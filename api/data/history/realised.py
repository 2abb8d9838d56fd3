"""The values that a parameter had in each sample of a history, from one column or from one for each entry."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dslc.data.columns import Table
from dslc.data.history.headings import column_of
from dslc.data.history.predictors import read_numbers
from dslc.data.history.samples import Samples
from dslc.data.matching import Target, fold
from dslc.data.series import sort_keys
from dslc.data.sheet import Sheet
from dslc.mistakes import SourceError, plural
from dslc.program import Floats


@dataclass(frozen=True)
class Holder:
    """The columns that hold a parameter: one, or if it is `wide`, one for each entry in C order."""

    target: Target
    columns: Sequence[int]
    wide: bool

    def values(self, table: Table, samples: Samples, lead: Target) -> Floats:
        """A row for each sample, with NaN for no value. The table has a row for each entry of `lead`."""
        target = self.target
        numbers = np.column_stack([read_numbers(table, k) for k in self.columns])
        spread = np.where(samples.rows[..., None] < 0, np.nan, numbers[samples.rows])
        own = [] if self.wide else self._axes_in(lead, table)
        others = tuple(1 + k for k in range(len(lead.axes)) if k not in own)
        spread = spread.reshape(len(samples), *lead.shape, len(self.columns))
        spread = spread.transpose(0, *others, *(1 + k for k in own), -1).reshape(
            len(samples), -1, target.size
        )
        low, high = np.fmin.reduce(spread, axis=1), np.fmax.reduce(spread, axis=1)
        if (differs := (low < high).any(axis=1)).any():
            cause = f"the sample {samples.labels[differs.argmax()]} of {table.origin} has different values"
            raise SourceError(f"{cause} for one entry of `{target.name}`", "give it the same in each row")
        if target.fill is not None and target.shape == lead.shape and not self.wide:
            low[samples.rows < 0] = target.fill
        return low.reshape(len(samples), *target.shape)

    def _axes_in(self, lead: Target, table: Table) -> list[int]:
        found: list[int] = []
        for axis in self.target.axes:
            same = (
                k for k, own in enumerate(lead.axes) if (own.size, own.labels) == (axis.size, axis.labels)
            )
            if (at := next((k for k in same if k not in found), None)) is None:
                cause = f"`{self.target.name}` has other entries than the rows of {table.origin} stand for"
                raise SourceError(cause, "give it a column for each entry, or a file of its own with --param")
            found.append(at)
        return found


def find_holder(table: Table, target: Target, heading: str, free: Sequence[int], bare: bool) -> Holder | None:
    """The column called `heading`, or those called like `heading[3]`. With `bare`, labels alone will do."""
    if (named := column_of(table, heading)) is not None and named in free:
        return Holder(target, [named], wide=False)
    if not target.axes:
        return None
    prefix = re.compile(rf"{re.escape(fold(heading))}(?:[\[_. ]|(?=\d)).+")
    prefixed = [k for k in free if prefix.fullmatch(fold(table.headings[k]))]
    for columns in (prefixed, free) if bare else (prefixed,):
        flat = replace(target, name=heading).locate_headings(table.headings[list(columns)])
        if sorted(flat[flat >= 0]) == list(range(target.size)):
            return Holder(target, [columns[k] for k in np.argsort(flat)[-target.size :]], wide=True)
        if not target.labelled and (numbers := _numbered(table, columns, target.size, columns is prefixed)):
            return Holder(target, numbers, wide=True)
    if len(prefixed) == target.size and not target.labelled:
        return Holder(target, prefixed, wide=True)
    if 2 * len(prefixed) > target.size > 1:
        cause = f"{table.origin} has {plural(len(prefixed), 'column')} such as {table.show(prefixed[:1])}"
        entries = plural(target.size, "entry", "entries")
        raise SourceError(
            f"{cause}, which do not match the {entries} of `{target.name}`", "give one for each"
        )
    return None


def entry_columns(headings: Sequence[str], target: Target) -> list[int] | None:
    """For a table of nothing but the target, each entry's column, if the headings say."""
    cells, origin = np.array(headings, object), f"the table of `{target.name}`"
    table = Table(cells, Sheet(cells[None], np.zeros(1, int), origin))
    holder = find_holder(table, target, target.name, range(len(cells)), bare=True)
    if holder and holder.wide:
        return list(holder.columns)
    keys = None if target.labelled else sort_keys(cells, origin)
    return None if keys is None else np.argsort(keys, kind="stable").tolist()


def _numbered(table: Table, columns: Sequence[int], size: int, named: bool) -> list[int]:
    """Those headed like `price_1`, `h0` or `08:00`, in order. One like `x1` is more likely a feature."""
    hours = re.compile(r"(?:h|hr|hour|he|t|slot|period)?[_ ]?\d+(?::\d\d)?")
    columns = [k for k in columns if named or hours.fullmatch(fold(table.headings[k]))]
    found = [columns[k] for k in Table(table.headings[columns], table.body).numbered_columns(size)]
    keys = sort_keys(table.headings[found], table.origin) if found else None
    return found if keys is None else [found[k] for k in np.argsort(keys)]

"""How a history was read, and the features that it gives."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dslc.data.domain import Column, Domain
from dslc.data.history.entries import Entries
from dslc.data.history.predictors import Kind
from dslc.data.history.rhythm import Rhythm
from dslc.data.history.samples import Samples
from dslc.data.matching import Target
from dslc.program import Floats


@dataclass(frozen=True)
class Layout:
    """How a history was read. It is plain data, which is saved with a policy. Columns go by heading."""

    features: dict[str, Kind]
    lead: str | None = None  # the parameter for whose entries there are rows. Without one, a row is a sample.
    shared: bool = (
        False  # one forecast serves every entry. Otherwise the features have a row for each sample.
    )
    varying: list[str] = field(default_factory=list)  # the features that differ among a sample's rows
    patchy: list[str] = field(default_factory=list)  # those that had missing values
    keys: list[str] = field(default_factory=list)  # the columns that may place a row
    unused: list[str] = field(default_factory=list)  # the others, which a later file may have or not
    headings: dict[str, str] = field(default_factory=dict)  # by parameter, where that is not its name
    entries: dict[str, str] = field(default_factory=dict)  # by axis, the feature that names the entry
    members: dict[str, list[str]] = field(default_factory=dict)  # by axis without labels, the file's words
    calendar: str | None = None  # the feature that holds the time
    example: str = ""  # a date as the history wrote it
    rhythm: Rhythm | None = None  # if a sample's rows are times
    units: dict[str, str] = field(default_factory=dict)  # of the features and the known parameters
    decimal: str | None = None
    rank: int | None = None  # how many of the lead's axes the rows run through, if not all
    placing: list[str] = field(default_factory=list)  # the columns that say which entry a row is for

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Layout:
        return Layout(**{**saved, "rhythm": saved["rhythm"] and Rhythm(**saved["rhythm"])})

    def with_members(self, lead: Target) -> Target:
        """The lead with the history's words as the labels of the axes that had none."""
        axes = list(lead.axes[: self.rank])
        for axis, words in self.members.items():
            axes[int(axis)] = Domain.of([np.array(words, object)], "the history")
        return replace(lead, axes=tuple(axes))

    def narrowed(self, used: Collection[str]) -> Layout:
        """Without the columns that gave none of the features in `used`."""
        kept = {
            h: kind for h, kind in self.features.items() if any(n == h or n.startswith(f"{h}[") for n in used)
        }
        unused = [*self.unused, *(h for h in self.features if h not in kept)]
        units = {h: unit for h, unit in self.units.items() if h not in unused}
        calendar = self.calendar if self.calendar in used else None
        return replace(self, features=kept, unused=unused, units=units, calendar=calendar)


@dataclass(frozen=True)
class History:
    features: pd.DataFrame  # a row for each sample, or for each sample and entry
    values: dict[str, Floats]  # of the parameters that have columns, with a row for each sample
    samples: Samples
    layout: Layout
    warnings: Sequence[str] = ()

    @property
    def labels(self) -> list[str]:
        return self.samples.labels


def frame_of(
    layout: Layout, lead: Target, entries: Entries, samples: Samples, columns: Mapping[str, Column]
) -> pd.DataFrame:
    """The features. Each of `columns` has a row for each sample, and a column for each entry of `lead`."""
    index = pd.Index(samples.labels, name="sample")
    starts = None if samples.starts is None else samples.starts.astype("datetime64[s]")
    if starts is not None and not any(samples.names):
        index = pd.DatetimeIndex(starts, name="sample")
    features = {}
    if layout.shared:
        own = {str(axis): parts for axis, (_, parts) in enumerate(lead.split(lead.columns))}
        for axis, name in layout.entries.items():
            features[name] = np.tile(_entry_names(own[axis]), len(samples))
        if layout.calendar and entries.times:
            features[layout.calendar] = (
                entries.times.seconds[samples.filled_rows].ravel().astype("datetime64[s]")
            )
        features |= {heading: column.ravel() for heading, column in columns.items()}
        names = _entry_names(lead.columns) if lead.labelled and not layout.members else range(lead.size)
        return pd.DataFrame(features, pd.MultiIndex.from_product([index, names]))
    if layout.calendar and starts is not None:
        features[layout.calendar] = starts
    for heading, column in columns.items():
        if heading in layout.varying:
            features |= {f"{heading}[{name}]": own for name, own in zip(_entry_names(lead.columns), column.T)}
        else:
            features[heading] = column[:, 0]
    return pd.DataFrame(features, index)


def _entry_names(parts: Sequence[Column]) -> Column:
    return np.array([", ".join(map(str, labels)) for labels in zip(*parts)], object)

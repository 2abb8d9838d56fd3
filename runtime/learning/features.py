"""From a DataFrame's numbers, text and timestamps to the numbers that a forecaster reads.

All that is learnt here comes from the training rows. A missing number or time, or a category that they lack,
takes their mean in each of its columns, so that a linear forecast gives it the average effect. Missing text
is a category like any other, since a blank under `holiday` means something.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from dslc.data.history.predictors import Kind
from dslc.data.matching import fold
from dslc.data.moments import readings
from dslc.data.ordering import WEEKDAYS
from dslc.errors import InputError
from dslc.mistakes import did_you_mean, plural
from dslc.program import Flags, Floats
from dslc.runtime.learning.tables import TIMES

MOST_CATEGORIES = 100  # of one column; the rarer ones count as unseen
FEWEST_ROWS = 2  # a category that occurs once, as an id does, says nothing about other rows
YEAR = 365.25  # days. In a shorter history the season cannot be told from a trend.
MONTH = pd.Timedelta(days=28)
FAR = 2  # widths of the training range, beyond which a value is more likely a mistake than an extreme
SMALLER = 10  # times the least of values that were all positive, as in a larger unit
BLANK = "(blank)"

Part = Literal["value", "missing", "category", "time of day", "hour", "weekday", "season"]


@dataclass(frozen=True)
class Block:
    """The encoded columns that one part of a feature gives, and their means on the training rows."""

    feature: str
    part: Part
    levels: tuple[str, ...] = ()  # a column for each, if the part is a category
    means: tuple[float, ...] = ()
    span: tuple[float, ...] = ()  # the least and the greatest, if the part is a value

    @property
    def names(self) -> list[str]:
        if self.part == "value":
            return [self.feature]
        if self.part == "missing":
            return [f"{self.feature} is missing"]
        if self.part == "season":
            return [f"{self.feature}: season ({wave})" for wave in ("sine", "cosine")]
        return [f"{self.feature}: {level}" for level in self.levels]

    @property
    def allows_missing(self) -> bool:
        """Whether it shows that some training rows had no value."""
        return self.part == "missing" or BLANK in self.levels

    def encode(self, column: pd.Series) -> Floats:
        """A row is NaN where its value is missing or unseen."""
        if self.part == "value":
            return column.to_numpy(float)[:, None]
        if self.part == "missing":
            return column.isna().to_numpy(float)[:, None]
        if self.part == "season":
            angle = 2 * np.pi * column.dt.day_of_year.to_numpy(float) / YEAR
            return np.column_stack([np.sin(angle), np.cos(angle)])
        at = pd.Index(self.levels).get_indexer(_categories(column, self.part))
        return np.vstack([np.eye(len(self.levels)), np.full(len(self.levels), np.nan)])[at]


@dataclass(frozen=True)
class Encoding:
    """Call it on a DataFrame for an array with a row for each of its rows, and a column for each name."""

    kinds: Mapping[str, Kind]  # of each feature, by name
    blocks: tuple[Block, ...]

    @staticmethod
    def fit(frame: pd.DataFrame) -> Encoding:
        """Learn from the training rows. What does not vary among them is left out."""
        columns = _by_name(frame)
        kinds = {name: _kind_of(column) for name, column in columns.items()}
        blocks = []
        for name, kind in kinds.items():
            column = _converted(columns[name], name, kind)
            for block in _candidates(column, name, kind):
                known = block.encode(column)
                known = known[~np.isnan(known[:, 0])]
                if len(known) and np.ptp(known, axis=0).any():
                    span = (float(known.min()), float(known.max())) if block.part == "value" else ()
                    blocks.append(replace(block, means=tuple(known.mean(axis=0).tolist()), span=span))
        return Encoding(kinds, tuple(blocks))

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def used(self) -> list[str]:
        """The features that reach the forecaster. The others may be left out of a later frame."""
        return list(dict.fromkeys(block.feature for block in self.blocks))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        columns = self._matched(frame)
        encoded = np.empty((len(frame), len(self.names)))
        start = 0
        for block in self.blocks:
            part = block.encode(columns[block.feature])
            encoded[:, start : start + len(block.means)] = np.where(np.isnan(part), block.means, part)
            start += len(block.means)
        return encoded

    def substitutions(self, frame: pd.DataFrame) -> list[str]:
        """A phrase for each feature in which some rows take the training mean."""
        phrases = []
        for name, column in self._matched(frame).items():
            missing: Flags = column.isna().to_numpy()
            if missing.any():
                phrases.append(f"`{name}` is missing in {plural(missing.sum(), 'row')}")
            for block in self.blocks:
                if block.feature == name and block.levels:
                    categories = _categories(column, block.part)[~missing]
                    if len(unseen := categories[~categories.isin(block.levels)]):
                        rows = plural(len(unseen), "row")
                        phrases.append(
                            f'`{name}` has a {block.part} that is new or rare, such as "{unseen.iloc[0]}", '
                            f"in {rows}"
                        )
        return phrases

    def outliers(self, frame: pd.DataFrame) -> list[str]:
        """A sentence for each feature that has values far outside those of the training rows."""
        columns, sentences = _by_name(frame), dict[str, str]()
        for block in (block for block in self.blocks if block.span and block.feature in columns):
            low, high = block.span
            values = _converted(columns[block.feature], block.feature, "number").to_numpy()
            far = abs(values - values.clip(low, high)) > FAR * (high - low)
            if low > high / SMALLER**2:
                far |= (values > 0) & (SMALLER * values < low)
            if far.any():
                sentences[block.feature.partition("[")[0]] = (  # one for `load[0]`, `load[1]`, ...
                    f"`{block.feature}` is far outside its range in training, {low:.6g} to {high:.6g}, in "
                    f"{plural(far.sum(), 'row')}, as with {values[far][0]:.6g}: check its unit"
                )
        return list(sentences.values())

    def describe(self) -> dict[str, str]:
        """How each feature is used, in words."""

        def words(block: Block) -> str:
            if block.part == "category":
                return plural(len(block.levels), "category", "categories")
            return {"value": "a number", "missing": "whether it is missing"}.get(block.part, block.part)

        return {
            name: ", ".join(words(block) for block in self.blocks if block.feature == name)
            or "not used: it is constant, or none of its values repeats"
            for name in self.kinds
        }

    def to_json(self) -> dict[str, Any]:
        """Plain objects that `json.dumps` takes."""
        return {"kinds": dict(self.kinds), "blocks": [asdict(block) for block in self.blocks]}

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Encoding:
        sequences = "levels", "means", "span"
        blocks = tuple(
            Block(block["feature"], block["part"], *(tuple(block.get(key, ())) for key in sequences))
            for block in saved["blocks"]
        )
        return Encoding(dict(saved["kinds"]), blocks)

    def _matched(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        columns = _by_name(frame)
        new = [name for name in columns if name not in self.kinds]
        missing = [name for name in self.used if name not in columns]
        if missing:
            hint = did_you_mean(missing[0], new)
            raise InputError(f"the features lack {_listed(missing)}" + (hint and f"; {hint}"))
        if new:
            raise InputError(f"the features have {_listed(new)}, which the training data did not")
        return {name: _converted(columns[name], name, self.kinds[name]) for name in self.used}


def seconds_of(frame: pd.DataFrame, name: str) -> Floats:
    """A feature's times, from 1970 on the local clock."""
    times = _converted(_by_name(frame)[name], name, "time")
    return np.asarray((times - pd.Timestamp(0)).dt.total_seconds())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _by_name(frame: pd.DataFrame) -> dict[str, pd.Series]:
    columns: dict[str, pd.Series] = {}
    for heading, column in frame.items():
        if str(heading) in columns:
            raise InputError(f"the features have two columns called `{heading}`")
        columns[str(heading)] = column.reset_index(drop=True)
    return columns


def _kind_of(column: pd.Series) -> Kind:
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return "number"
    if inferred in TIMES:
        return "time"
    dates = readings(column.dropna().unique()) if inferred == "string" else []
    return "time" if dates and dates[0].dated else "category"


def _converted(column: pd.Series, name: str, kind: Kind) -> pd.Series:
    """Floats, times on the local clock, or text that is the same for `7`, `7.0` and `" 7"`."""
    if kind == "number":
        numbers = pd.to_numeric(column.astype(object) if column.dtype.kind in "mM" else column, "coerce")
        numbers = pd.Series(numbers.to_numpy(float, na_value=np.nan))
        if (wrong := column.notna() & ~np.isfinite(numbers)).any():
            raise InputError(f'the feature `{name}` has "{column[wrong].iloc[0]}", not a finite number')
        return numbers
    if kind == "time" and column.dtype.kind == "M":
        return column.dt.tz_localize(None)
    codes, distinct = pd.factorize(column)
    if kind == "category":
        return pd.Series(np.array([*(fold(value) or BLANK for value in distinct), BLANK], object)[codes])
    dates = [each for each in readings(np.asarray(distinct, object)) if each.dated]
    if len(distinct) and len(dates) != 1:
        raise InputError(
            f"the feature `{name}` must hold dates that can be read in one way only, such as 2030-01-31"
        )
    return pd.Series(pd.to_datetime(np.append(dates[0].local if dates else [], np.nan)[codes], unit="s"))


def _categories(column: pd.Series, part: Part) -> pd.Series:
    if part == "category":
        return column
    if part == "weekday":
        return column.dt.day_of_week.map(dict(enumerate(map(str.title, WEEKDAYS))))
    minutes = 60 * column.dt.hour + (column.dt.minute if part == "time of day" else 0)
    return minutes.map({m: f"{m // 60:02.0f}:{m % 60:02.0f}" for m in minutes.dropna().unique()})


def _candidates(column: pd.Series, name: str, kind: Kind) -> list[Block]:
    if kind == "number":
        return [Block(name, "value"), Block(name, "missing")]
    parts: list[Part] = ["category"]
    if kind == "time":
        few = _categories(column, "time of day").nunique() <= MOST_CATEGORIES
        parts = ["time of day" if few else "hour"]
        if column.drop_duplicates().sort_values().diff().min() < MONTH:  # or else the weekday is chance
            parts.append("weekday")
    blocks = []
    for part in parts:
        counts = _categories(column, part).value_counts().sort_index()
        common = counts[counts >= FEWEST_ROWS].nlargest(MOST_CATEGORIES)
        if len(common):
            blocks.append(Block(name, part, tuple(sorted(common.index))))
    if kind == "time" and (column.max() - column.min()) / pd.Timedelta(days=1) >= YEAR - 2:
        blocks.append(Block(name, "season"))
    return blocks

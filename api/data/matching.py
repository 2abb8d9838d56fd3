"""Placing labelled values in a declaration. Labels match exactly, or else up to case, spacing and type."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from dslc.data.domain import Column, Columns, Domain, show, show_row
from dslc.data.moments import is_moment, readings
from dslc.data.numbering import numbered
from dslc.mistakes import SourceError, plural
from dslc.program import Flags, Indices, Shape

WHOLE = re.compile(r"-?\d+\.0+")


def fold(label: Any) -> str:
    """The spelling that a label shares with its variants: `" Bread"` with `"bread"`, `"1.0"` with 1."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return text.partition(".")[0] if WHOLE.fullmatch(text) else text


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", fold(text)))


def _unambiguous(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for key, value in pairs:
        table[key] = value if table.get(key, value) == value else None
    return {key: value for key, value in table.items() if value is not None}


def respell(keys: Column, labels: Column) -> Column:
    """Each key as the label that it stands for, or as it was if there is none."""
    known = numbered(labels).values.tolist()
    exact, folded = set(known), _unambiguous((fold(label), label) for label in known)
    distinct = numbered(keys)
    spelt = (key if key in exact else folded.get(fold(key), key) for key in distinct.values.tolist())
    found = np.fromiter(spelt, object, len(distinct.values))
    return (found if exact.issuperset(found) else _same_moments(found, known))[distinct.codes]


def _same_moments(keys: Column, labels: list[Any]) -> Column:
    """Dates and times as the labels that spell them another way, if one reading of each matches most."""
    if not (labels and is_moment(labels[0])):
        return keys
    dates = np.fromiter(map(is_moment, keys), bool, len(keys))
    matches = set()
    for own, given in product(readings(labels), readings(keys[dates])):
        by_time = _unambiguous(zip(own.seconds.tolist(), labels))
        matches.add(tuple(map(by_time.get, given.seconds.tolist())))
    best = sorted(matches, key=lambda match: match.count(None))
    if best and all(other.count(None) > best[0].count(None) for other in best[1:]):
        keys[dates] = [key if label is None else label for key, label in zip(keys[dates], best[0])]
    return keys


def find(axis: Domain, keys: Sequence[Column]) -> Indices:
    """The position of each key on an axis, or -1."""
    at = axis.find(keys)
    return axis.find(list(map(respell, keys, axis.columns))) if (at < 0).any() else at


@dataclass(frozen=True)
class Target:
    """The declaration that data is read for. With `batch`, several instances may come at once."""

    name: str
    axes: tuple[Domain, ...]
    batch: bool = False
    text: bool = False  # the values may be labels
    fill: float | None = None  # the value of the entries that the data leaves out
    later: bool = False  # an axis of dates also takes the same times on other days
    nameless: bool = False  # the names of the axes are lost, so no heading can tell two of them apart

    @property
    def shape(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def arity(self) -> int:
        return sum(axis.arity for axis in self.axes)

    @property
    def labelled(self) -> bool:
        return any(axis.given for axis in self.axes)

    def split(self, keys: Sequence[Column]) -> list[tuple[Domain, Sequence[Column]]]:
        """Each axis with its share of the key columns."""
        ends = np.cumsum([axis.arity for axis in self.axes])
        return [(axis, keys[end - axis.arity : end]) for axis, end in zip(self.axes, ends)]

    def locate(self, keys: Sequence[Column]) -> Indices:
        """The flat entry that each row of `keys` names, or -1."""
        flat = np.zeros(len(keys[0]), np.int64)
        for axis, own in self.split(keys):
            at = find(axis, own)
            flat = np.where((at < 0) | (flat < 0), -1, flat * axis.size + at)
        return flat

    def require(self, keys: Sequence[Column]) -> Indices:
        """As `locate`, but an unknown label is an error."""
        flat = self.locate(keys)
        for axis, own in self.split([key[flat < 0][:1] for key in keys]) if (flat < 0).any() else ():
            if find(axis, own)[0] < 0:
                raise self._unknown(show_row(own, 0), axis, axis.advice(own[0][0]))
        return flat

    @cached_property
    def columns(self) -> Columns:
        """The labels of every entry."""
        return Domain.product(self.axes).columns

    @cached_property
    def parts(self) -> list[Domain]:
        """The labels that each part of a key can be."""
        return [
            axis if axis.arity == 1 else replace(Domain.of([column]).distinct(), name=name)
            for axis in self.axes
            for column, name in zip(axis.columns, axis.part_names)
        ]

    def are_labels(self, cells: Column) -> Flags:
        """Which cells are a label of any part."""
        found = [find(part, [cells]) >= 0 for part in self.parts if part.given]
        return np.any([np.zeros(len(cells), bool), *found], axis=0)

    def has_label(self, cell: Any) -> bool:
        return bool(self.are_labels(np.fromiter([cell], object))[0])

    @cached_property
    def _headings(self) -> dict[Any, int]:
        entries = [",".join(map(str, parts)) for parts in zip(*(column.tolist() for column in self.columns))]
        spellings = (str, fold, _words) if self.arity > 1 else (str, fold)
        tables = [_unambiguous((spell(entry), k) for k, entry in enumerate(entries)) for spell in spellings]
        return {key: k for table in reversed(tables) for key, k in table.items()}

    def locate_headings(self, headings: Sequence[Any] | Column) -> Indices:
        """As `locate`, for keys that each stand in one cell: `a`, `a,b`, `(a, b)`, `a->b` or `cost[a,b]`."""
        prefix = re.compile(rf"{re.escape(self.name)}(?:\[(.*)\]|[_. ](.+))", re.IGNORECASE)

        def locate(heading: Any) -> int:
            text = ",".join(map(str, heading)) if isinstance(heading, tuple) else str(heading)
            match = prefix.fullmatch(text)
            texts = [text, match[1] or match[2] or ""] if match else [text]
            keys = (spell(text) for text in texts for spell in (str, fold, _words))
            return next((self._headings[key] for key in keys if key in self._headings), -1)

        if self.arity == 1 and self.labelled:
            headings = respell(np.fromiter(headings, object, len(headings)), self.columns[0])
        return np.array([locate(heading) for heading in headings], np.int64)

    def require_headings(self, headings: Sequence[Any] | Column) -> Indices:
        flat = self.locate_headings(headings)
        if (flat < 0).any():
            unknown = headings[int(flat.argmin())]
            whole = self.axes[0] if len(self.axes) == 1 else Domain.product(self.axes)
            raise self._unknown(show(unknown), whole, whole.advice(unknown))
        return flat

    def _unknown(self, label: str, axis: Domain, advice: str) -> SourceError:
        cause = f"the data for `{self.name}` has the label {label}, which is not in {axis.title}"
        return SourceError(cause, advice)

    def place(self, flat: Indices, values: Column, instance: str = "") -> Column:
        """Put `values[k]` at entry `flat[k]`. Each entry is given once, or else takes the fill."""
        counts = np.bincount(flat, minlength=self.size)
        about = f"the data for `{self.name}`" + (instance and f" in {instance}")
        if (counts > 1).any():
            raise SourceError(
                f"{about} has {show_row(self.columns, counts.argmax())} more than once", "keep one"
            )
        if not counts.all() and self.fill is None:
            missing = np.flatnonzero(counts == 0)
            more = f" and {plural(len(missing) - 1, 'other')}" if len(missing) > 1 else ""
            cause = f"{about} has no value for {show_row(self.columns, missing[0])}{more}"
            raise SourceError(cause, "give one for every label, or add `else 0` to the declaration")
        placed = np.full((self.size, *values.shape[1:]), self.fill or 0, values.dtype)
        placed[flat] = values
        return placed.reshape(*self.shape, *values.shape[1:])


@dataclass(frozen=True)
class Given:
    """A declaration's values. Several instances make one more axis in front, and may have `labels`."""

    values: Column
    labels: tuple[str, ...] | None = None
    start: str | None = None  # the date at which the only instance begins
    along: frozenset[str | int] = frozenset()  # each axis, by its name or else its size

"""Ordered sets of labels, held as columns, and the joins between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dslc.data.numbering import Numbering
from dslc.limits import check_entries
from dslc.mistakes import SourceError, did_you_mean, shorten
from dslc.program import Indices, Label, Labels, SetNames, Shape

Column: TypeAlias = NDArray[Any]  # numbers, or objects where there is text
Columns: TypeAlias = tuple[Column, ...]

EXACT = 2**53  # floats hold every integer below this


def label_column(labels: Sequence[Any] | Column) -> Column:
    """Labels as integers if all are whole numbers, else as floats if all are numbers, else as objects."""
    column = labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object, len(labels))
    if column.dtype.kind not in "iuf":
        column = column.astype(object)
        if _is_text(column):
            return column
        kinds = set(map(type, column))
        if bool in kinds or not all(
            issubclass(kind, int | float | np.integer | np.floating) for kind in kinds
        ):
            return np.fromiter(map(_label, column), object, len(column))
        column = np.array(column.tolist())
    if column.dtype.kind == "f":
        if not np.isfinite(column).all():
            raise SourceError("a label is missing, or is not a finite number")
        if (column == np.round(column)).all() and (abs(column) < EXACT).all():
            return column.astype(np.int64)
    return column


def _is_text(column: Column) -> bool:
    if not len(column) or not isinstance(column[0], str):
        return False
    return all(issubclass(kind, str) for kind in set(map(type, column)))


def _label(value: Any) -> Label:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real):
        return label_column(np.array([value], float)).item()
    from pandas.api.types import is_scalar  # which knows dates, periods and intervals, and is slow to import

    if value is None or not is_scalar(value):
        raise SourceError(f"{shorten(repr(value))} cannot be a label", "a label is a number or text")
    return str(value)


def show(label: Any) -> str:
    """A label as it is written in a model."""
    if isinstance(label, tuple | list):
        return show(label[0]) if len(label) == 1 else f"({', '.join(map(show, label))})"
    if isinstance(label, str):
        return '"' + shorten(repr(str(label))[1:-1]) + '"'
    return f"{label:.15g}" if isinstance(label, float) else shorten(str(label))


def show_row(columns: Sequence[Column], row: int | np.integer) -> str:
    return show([column[row] for column in columns])


def runs(lengths: Indices, remedy: str = "") -> tuple[Indices, Indices]:
    """Lay runs of these lengths end to end. For each place, give its run and its offset in that run."""
    check_entries(lengths.sum(dtype=float), "combinations", remedy)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def join(left: Sequence[Column], right: Sequence[Column]) -> tuple[Indices, Indices]:
    """All pairs of equal rows, in the order in which nested loops would find them."""
    numbering = Numbering(right)
    wanted = numbering.look_up(left)
    counts = np.append(np.bincount(numbering.codes), 0)  # the last is the count of code -1
    rows, offsets = runs(counts[wanted])
    starts = np.cumsum(counts) - counts
    return rows, np.argsort(numbering.codes, kind="stable")[starts[wanted[rows]] + offsets]


def between(low: Column, points: Column, high: Column) -> tuple[Indices, Indices]:
    """All pairs of an interval and a point in it, ends included."""
    order = np.argsort(points, kind="stable")
    first, last = np.searchsorted(points[order], low), np.searchsorted(points[order], high, side="right")
    intervals, offsets = runs(np.maximum(last - first, 0))
    return intervals, order[first[intervals] + offsets]


@dataclass(frozen=True, eq=False)
class Domain:
    """A set or an axis. Without `given` labels its members are the positions 0 to size - 1."""

    size: int
    given: Columns | None = None
    name: str = ""
    superset: tuple[Domain, ...] = ()  # the labels that each part may be, if they were declared
    kind: str = ""  # the declared set or size that it is the whole of
    over: Domain | None = None  # the declared set or size that a list has one item for each member of

    @staticmethod
    def of(columns: Sequence[Column], name: str = "") -> Domain:
        return Domain(len(columns[0]), tuple(map(label_column, columns)), name)

    @staticmethod
    def product(factors: Sequence[Domain]) -> Domain:
        shape = [factor.size for factor in factors]
        check_entries(prod(map(float, shape)), "combinations")
        members = np.arange(prod(shape))
        strides = [prod(shape[k + 1 :]) for k in range(len(shape))]
        parts = [f.take(members // max(stride, 1) % max(f.size, 1)) for f, stride in zip(factors, strides)]
        return Domain(len(members), tuple(column for part in parts for column in part.columns))

    @cached_property
    def columns(self) -> Columns:
        return self.given or (np.arange(self.size),)

    @property
    def arity(self) -> int:
        return len(self.given) if self.given else 1

    @property
    def part_names(self) -> tuple[str, ...]:
        """The set that each part of a label is from, where that is known."""
        if self.arity == 1:
            return (self.name,)
        names = tuple(factor.name for factor in self.superset)
        return names if len(names) == self.arity else ("",) * self.arity

    @cached_property
    def is_text(self) -> bool:
        """Whether every member is text, or starts with text."""
        return _is_text(self.columns[0])

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering(self.columns)

    def find(self, keys: Sequence[Column]) -> Indices:
        """The position of each row of `keys`, or -1. Members must be distinct."""
        if self.given is None and keys[0].dtype != object:
            key = keys[0]
            return np.where((key >= 0) & (key < self.size) & (key == np.floor(key)), key, -1).astype(np.int64)
        return self.numbering.look_up(keys)

    def take(self, positions: Indices | NDArray[np.bool_]) -> Domain:
        columns = tuple(column[positions] for column in self.columns)
        return Domain(len(columns[0]), columns)

    def distinct(self) -> Domain:
        firsts = self.numbering.firsts()
        return self if firsts.all() else self.take(firsts)

    @cached_property
    def labels(self) -> tuple[Label, ...] | None:
        if self.given is None:
            return None
        lists = [column.tolist() for column in self.given]
        return tuple(zip(*lists) if self.arity > 1 else lists[0])

    @property
    def title(self) -> str:
        return f"`{self.name}`" if self.name else "its axis"

    def advice(self, unknown: Any) -> str:
        """What to tell someone who asked for a label that is not a member."""
        if isinstance(unknown, str) and self.arity == 1:
            near = did_you_mean(unknown, (c for c in self.columns[0][:10_000] if isinstance(c, str)))
            if near:
                return near.replace("`", '"')
        if self.given is None and self.size:
            return f"{self.title} runs from 0 to {self.size - 1}"
        members = [show_row(self.columns, k) for k in range(min(self.size, 4))] + ["..."] * (self.size > 4)
        return f"{self.title} is {{{', '.join(members)}}}"


def labels_of(axes: Sequence[Domain]) -> Labels:
    return tuple(axis.labels for axis in axes) if any(axis.given for axis in axes) else ()


def axes_of(shape: Shape, labels: Labels, sets: SetNames = ()) -> tuple[Domain, ...]:
    """The reverse of `labels_of` and `part_names`."""
    axes = tuple(
        Domain.of(columns_of(names)) if names else Domain(size)
        for size, names in zip(shape, labels or [None] * len(shape))
    )
    return tuple(map(_named, axes, sets)) if len(sets) == len(axes) else axes


def _named(axis: Domain, names: Sequence[str]) -> Domain:
    if len(names) == 1:
        return replace(axis, name=names[0])
    factors = (replace(Domain.of([c]).distinct(), name=name) for c, name in zip(axis.columns, names))
    return replace(axis, superset=tuple(factors))


def columns_of(members: Sequence[Any]) -> Columns:
    """Labels, or tuples of labels of one length, as columns."""
    if not any(issubclass(kind, tuple | list | np.ndarray) for kind in set(map(type, members))):
        return (label_column(members),)
    table = np.array(members, dtype=object)
    if table.ndim != 2 or not table.size:
        raise SourceError(
            "these labels are tuples of different lengths", "give each the same number of parts"
        )
    return tuple(map(label_column, table.T))

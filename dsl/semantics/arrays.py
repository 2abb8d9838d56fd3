"""The value of an expression for every combination of its indices at once, with NumPy's broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dslc import limits
from dslc.data.domain import Column, Domain, show
from dslc.dsl.semantics.affine import Affine, Vector, combine, merge, multiply, total
from dslc.mistakes import SourceError, Span
from dslc.program import Indices, Shape

Axes: TypeAlias = tuple[Domain, ...]


def shape_of(axes: Sequence[Domain]) -> Shape:
    return tuple(axis.size for axis in axes)


def check_size(axes: Sequence[Domain], rows: int = 1) -> None:
    if len(axes) > limits.AXES:
        raise SourceError(f"this has {len(axes)} axes, and the limit is {limits.AXES}")
    limits.check_entries(max(rows, 1) * prod(max(float(axis.size), 1) for axis in axes))


@dataclass(frozen=True, eq=False)
class Array:
    """An array for each of `rows` combinations of indices, all flattened into `entries`.

    One row stands for all where the value does not depend on the indices.
    """

    entries: Vector
    axes: Axes = ()
    rows: int = 1

    @staticmethod
    def column(entries: Vector) -> Array:
        return Array(entries, (), len(entries))

    @property
    def shape(self) -> Shape:
        return shape_of(self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def positions(self) -> Indices:
        """Where each entry is in `entries`, with the rows as a first axis. Rearrange it, then `gather`."""
        return np.arange(len(self.entries)).reshape(self.rows, *self.shape)

    def gather(self, positions: Indices, axes: Axes) -> Array:
        return Array(self.entries[positions.ravel()], axes, len(positions))

    def transposed(self, order: Sequence[int]) -> Array:
        positions = self.positions().transpose(0, *(k + 1 for k in order))
        return self.gather(positions, tuple(self.axes[k] for k in order))

    def spread(self, rows: int, axes: Axes | None = None) -> Array:
        """Broadcast to `rows` and `axes`, following labels where both have the same in another order."""
        axes = self.axes if axes is None else axes
        trailing = axes[len(axes) - len(self.axes) :]
        pairs = [(own.over or own, axis.over or axis) for own, axis in zip(self.axes, trailing)]
        for own, axis in pairs:
            remedy = "write the indices out with `for`; to pair by position, slice one with `[0:]`"
            check_kinds(own, axis, axes[: len(axes) - len(self.axes)], remedy)
        orders = [_order(own, axis) for own, axis in pairs]
        if (self.rows, self.shape) == (rows, shape_of(axes)) and all(order is None for order in orders):
            return replace(self, axes=axes)
        check_size(axes, rows)
        positions = self.positions()
        for k, order in enumerate(orders):
            positions = positions if order is None else positions.take(order, axis=k + 1)
        positions = positions.reshape(self.rows, *[1] * (len(axes) - len(self.axes)), *self.shape)
        return self.gather(np.broadcast_to(positions, (rows, *shape_of(axes))), axes)

    def known(self, role: str) -> Column:
        """The entries, which must be fixed at compile time because of their `role`."""
        if isinstance(self.entries, Affine):
            what = "a variable" if self.entries.decides else "a parameter"
            remedy = "it must follow from `data`, sizes and indices alone"
            raise SourceError(f"{role} cannot depend on {what}", remedy)
        return self.entries

    def numeric(self) -> Array:
        if isinstance(self.entries, Affine) or self.entries.dtype == float:
            return self
        if (
            self.entries.dtype == object
            and (text := next((e for e in self.entries if isinstance(e, str)), None)) is not None
        ):
            raise SourceError(
                f"{show(text)} is a label, not a number",
                "labels can be compared, or used to index; `prev(s)` and `next(s)` step along a set",
            )
        return replace(self, entries=self.entries.astype(float))

    def whole(self, role: str) -> Indices:
        """One whole number for each row."""
        if self.axes:
            raise SourceError(f"{role} must be one number, but this is {describe(self)}")
        values = self.numeric().known(role)
        if (broken := ~np.isfinite(values) | (values != np.round(values))).any():
            raise SourceError(
                f"{role} must be a whole number, not {show(values[broken][0])}", "`//` rounds down"
            )
        return np.clip(values, -(2**60), 2**60).astype(np.int64)


Value: TypeAlias = Array | Domain | tuple[Array, ...]


def describe(value: Value) -> str:
    if not isinstance(value, Array):
        return "a set" if isinstance(value, Domain) else "a tuple"
    return f"an array of shape {show_axes(value.axes)}" if value.axes else "one value"


def show_axes(axes: Axes) -> str:
    names = (a.name if a.name and not a.name.isdigit() else "" for a in axes)
    return "[" + ", ".join(f"{n} = {a.size}" if n else str(a.size) for n, a in zip(names, axes)) + "]"


def check_kinds(own: Domain, wanted: Domain, leading: Axes, remedy: str) -> None:
    """Two declared axes must not line up only because they happen to be equally long."""
    if not (own.kind and wanted.kind) or own.kind == wanted.kind or own.size != wanted.size or own.size == 1:
        return
    if not any(axis.kind == own.kind for axis in leading):
        if own.given and wanted.given:
            return  # these pair by label
        if (own.given or wanted.given) and (own.labels or wanted.labels) == tuple(range(own.size)):
            return
    cause = f"this lines {own.title} up with {wanted.title}, only because both have {own.size:,} entries"
    raise SourceError(cause, remedy)


def _order(own: Domain, wanted: Domain) -> Indices | None:
    """Where `own` has each label of `wanted`, or None if the two pair up by position.

    Only whole declared sets pair by label: slices of one set are meant to be out of step.
    """
    if not (own.name and wanted.name and own.given and wanted.given) or own.given is wanted.given:
        return None
    if own.size != wanted.size:
        return None
    if own.arity != wanted.arity or (order := own.find(wanted.columns)).min(initial=0) < 0:
        cause = f"this pairs {own.title} with {wanted.title}, whose labels differ"
        raise SourceError(cause, "check the order of the axes, or write the indices out")
    return order


def common_rows(arrays: Sequence[Array]) -> int:
    return next((array.rows for array in arrays if array.rows != 1), 1)


def align(*arrays: Array) -> list[Array]:
    """Broadcast arrays against each other."""
    axes: list[Domain] = []
    for k in range(-max(len(array.axes) for array in arrays), 0):
        candidates = [array.axes[k] for array in arrays if len(array.axes) >= -k]
        axes.append(
            max(
                candidates,
                key=lambda axis: (axis.size != 1, axis.given is not None, bool(axis.kind or axis.over)),
            )
        )
        if any(axis.size not in (1, axes[-1].size) for axis in candidates):
            shapes = " and ".join(show_axes(array.axes) for array in arrays)
            raise SourceError(
                f"the shapes {shapes} do not match", "slice one, or write the indices out with `for`"
            )
    return [array.spread(common_rows(arrays), tuple(axes)) for array in arrays]


def stack(items: Sequence[Array]) -> Array:
    """The arrays along a new first axis."""
    if shapes := {item.shape: item for item in items[1:] if item.shape != items[0].shape}:
        cause = f"this list holds both {describe(items[0])} and {describe(shapes.popitem()[1])}"
        raise SourceError(cause, "give every row the same length")
    rows, axes = common_rows(items), (Domain(len(items)), *items[0].axes)
    check_size(axes, rows)
    places = np.arange(rows * prod(shape_of(axes))).reshape(rows, len(items), items[0].size)
    parts = [(places[:, k].ravel(), item.spread(rows, axes[1:]).entries) for k, item in enumerate(items)]
    return Array(merge(parts, places.size), axes, rows)


def interleave(parts: Sequence[tuple[Indices, Array]], rows: int) -> Array:
    """One array from parts, each of which gives the positions of some rows and their values."""
    axes = max((array.axes for _, array in parts), key=len)
    if odd := [array for _, array in parts if array.axes and array.shape != shape_of(axes)]:
        raise SourceError(
            f"this has the shape {show_axes(axes)} for some indices and {show_axes(odd[0].axes)} for others"
        )
    check_size(axes, rows)
    size = prod(shape_of(axes))
    if any(isinstance(array.entries, Affine) for _, array in parts):
        parts = [(at, array.numeric()) for at, array in parts]
    vectors = [
        ((at[:, None] * size + np.arange(size)).ravel(), a.spread(len(at), axes).entries) for at, a in parts
    ]
    return Array(merge(vectors, rows * size), axes, rows)


def matmul(left: Array, right: Array, span: Span) -> Array:
    if not (left.axes and right.axes) or max(len(left.axes), len(right.axes)) > 2:
        remedy = "use `sum(... for ...)`" if left.axes and right.axes else "use `*` to multiply by a number"
        raise SourceError(
            f"`@` takes vectors and matrices, not {describe(left)} and {describe(right)}", remedy
        )
    inner = left.axes[-1]
    if inner.size != right.axes[0].size:
        cause = f"the shapes {show_axes(left.axes)} and {show_axes(right.axes)} do not match for `@`"
        remedy = "the last axis on the left must be as long as the first on the right"
        raise SourceError(cause, remedy + ("; `.T` transposes" if len(left.axes + right.axes) > 2 else ""))
    right = right.spread(right.rows, (inner, *right.axes[1:]))
    rows, axes = common_rows([left, right]), (*left.axes[:-1], *right.axes[1:])
    m, n = prod(left.shape[:-1]), prod(right.shape[1:])
    check_size(axes, rows)
    if not (isinstance(left.entries, Affine) or isinstance(right.entries, Affine)):
        known = left.entries.reshape(left.rows, m, inner.size) @ right.entries.reshape(
            right.rows, inner.size, n
        )
        return Array(known.ravel(), axes, rows)
    limits.check_entries(rows * m * n * inner.size, "coefficients")
    grids: tuple[NDArray[Any], ...] = np.broadcast_arrays(
        left.positions().reshape(left.rows, m, inner.size, 1),
        right.positions().reshape(right.rows, 1, inner.size, n),
        np.arange(rows * m * n).reshape(rows, m, 1, n),
    )
    at_left, at_right, targets = (grid.ravel() for grid in grids)
    if not isinstance(left.entries, Affine):
        entries = combine(right.entries, at_right, targets, rows * m * n, left.entries[at_left])
    elif not isinstance(right.entries, Affine):
        entries = combine(left.entries, at_left, targets, rows * m * n, right.entries[at_right])
    else:
        entries = total(multiply(left.entries[at_left], right.entries[at_right], span), targets, rows * m * n)
    return Array(entries, axes, rows)

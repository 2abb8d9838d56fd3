"""Subscripts: labels, positions, slices and subsets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import numpy as np

from dslc import limits
from dslc.data.domain import Column, Columns, Domain, join, show, show_row
from dslc.dsl.semantics.arrays import Array, Axes, Value, check_kinds, check_size, show_axes
from dslc.dsl.semantics.frames import Frame, common_length
from dslc.dsl.semantics.values import as_array, as_domain, as_key
from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError, located, plural
from dslc.program import Indices

Values: TypeAlias = Mapping[s.Node, Value]


@dataclass(frozen=True)
class _Part:
    """One part of a subscript: a label for each row, several labels (`many`), a mask, or else a slice."""

    node: s.Node
    column: Column | None = None
    many: Domain | None = None
    mask: Array | None = None


def operands(node: s.Index) -> Iterator[s.Node]:
    """The expressions between the brackets: each subscript, or for a slice its limits and its step."""
    for subscript in node.subscripts:
        yield from subscript.children() if isinstance(subscript, s.Slice) else (subscript,)


def index(
    base: Array, node: s.Index, values: Values, frame: Frame, sources: Mapping[s.Node, Domain | None]
) -> Array:
    """The entries of `base` that the subscripts choose, given the values of the node's `operands`.

    `sources` gives the declared set or size that a subscript runs over, if it is a plain index.
    """
    name = node.base.span.text
    parts = [part for subscript in node.subscripts for part in _parts(values, subscript, frame)]
    if sum(isinstance(subscript, s.ListOf) for subscript in node.subscripts) > 1:
        raise SourceError("only one subscript can be a list", "write the indices out with `for`")
    positions = np.arange(base.rows)[:, None]
    axes: list[Domain] = []
    for axis in base.axes:
        width = _width(axis, parts)
        own, parts = parts[:width], parts[width:]
        with located(own[0].node.span.to(own[-1].node.span) if own else node.span):
            at, kept = _select(values, axis, own, frame, name)
            if len(own) == 1 and (source := sources.get(own[0].node)):
                remedy = f"use an index over {axis.title}; to pair by position, loop over a `range`"
                check_kinds(axis, source, (), remedy)
            axes += kept
            rows = len(at) if len(positions) == 1 else len(positions)
            check_size(axes, rows)
        positions = (positions[:, :, None] * axis.size + at[:, None, :]).reshape(
            rows, prod(a.size for a in axes)
        )
    if parts:
        wanted = plural(sum(axis.arity for axis in base.axes), "index", "indices")
        remedy = (
            f"its shape is {show_axes(base.axes)}"
            if base.axes
            else "it is one value, so leave the brackets out"
        )
        raise SourceError(f"`{name}` takes {wanted}, and this is one too many", remedy, parts[0].node.span)
    return base.gather(positions, tuple(axes))


def _parts(values: Values, node: s.Node, frame: Frame) -> list[_Part]:
    if isinstance(node, s.Slice):
        return [_Part(node)]
    with located(node.span):
        value = values[node]
        if isinstance(value, Domain) or (isinstance(value, Array) and value.axes):
            if frame.varies(node):
                raise SourceError("a list of subscripts cannot depend on an index", "use a slice or a `for`")
            if isinstance(value, Array) and len(value.axes) == 1 and value.known("a subscript").dtype == bool:
                return [_Part(node, mask=value)]
            return [_Part(node, many=as_domain(value))]
        return [_Part(node, column) for column in as_key(value, None)]


def _width(axis: Domain, parts: list[_Part]) -> int:
    """How many parts an axis takes. An axis of k-tuples takes k of them, or one slice, set or mask."""
    enough = len(parts) >= axis.arity and not any(part.many or part.mask for part in parts[: axis.arity])
    return axis.arity if enough else 1


def _select(
    values: Values, axis: Domain, parts: list[_Part], frame: Frame, name: str
) -> tuple[Indices, Axes]:
    """The chosen positions, for each row of the frame or once for all, and the axes that stay."""
    if not parts:
        return np.arange(axis.size)[None], (axis,)
    first, labels = parts[0], [part.column for part in parts if part.column is not None]
    if first.mask is not None:
        return _masked(axis, first.mask)
    if first.many is not None:
        return _find(axis, first.many.columns, name, first.node, Frame())[None], (first.many,)
    if len(labels) == len(parts):
        whole = s.TupleOf(first.node.span, tuple(part.node for part in parts))
        return _find(axis, np.broadcast_arrays(*labels), name, whole, frame)[:, None], ()
    if len(parts) == 1 and isinstance(first.node, s.Slice):
        return _slice(values, axis, first.node, frame)
    return _match(axis, parts, frame, name)


def _masked(axis: Domain, mask: Array) -> tuple[Indices, Axes]:
    if mask.size != axis.size:
        cause = (
            f"this condition has {plural(mask.size, 'entry', 'entries')}, but {axis.title} has {axis.size:,}"
        )
        raise SourceError(cause, "give one for each entry")
    at = np.flatnonzero(mask.spread(1, (axis,)).known("a condition"))
    return at[None], (axis.take(at),)


def _find(axis: Domain, keys: Columns, name: str, node: s.Node, frame: Frame) -> Indices:
    """Look keys up as labels. A number is a position where it cannot be meant as a label."""
    numeric = len(keys) == 1 and keys[0].dtype != object
    positional = numeric and (axis.is_text or (axis.arity > 1 and not frame.varies(node)))
    if len(keys) != axis.arity and not positional and len(keys[0]):
        cause = f"the members of {axis.title} have {plural(axis.arity, 'part')}, and this has {len(keys)}"
        raise SourceError(cause, axis.advice(None))
    at = (Domain(axis.size) if positional or not len(keys[0]) else axis).find(keys)
    negative = numeric and (at < 0) & (keys[0] < 0)
    if np.any(negative) and not frame.varies(node):
        at = np.where(negative, Domain(axis.size).find([keys[0] + axis.size]), at)
    if (at < 0).any():
        row = np.argmin(at)
        remedy = axis.advice(keys[0][row])
        if frame.varies(node) and not remedy.endswith("?"):
            remedy += "; leave that case out with `if`" + (
                ", or wrap around with `%`" if np.any(negative) else ""
            )
        when = frame.when(row, node) if len(at) == len(frame) else ""
        raise SourceError(f"`{name}` has no entry {show_row(keys, row)}{when}", remedy)
    return at


def _slice(values: Values, axis: Domain, node: s.Slice, frame: Frame) -> tuple[Indices, Axes]:
    if not any(node.children()):
        return np.arange(axis.size)[None], (axis,)
    step = _whole(values, node.step, "a step") if node.step else np.ones(1, np.int64)
    if not step.all():
        raise SourceError("a step cannot be 0")
    low, high = np.where(step < 0, -1, 0), np.where(step < 0, axis.size - 1, axis.size)

    def limit(bound: s.Node | None, default: Indices) -> Indices:
        if bound is None:
            return default
        at = _whole(values, bound, "a slice's limit")
        leading = bound is node.start or not (node.start and frame.varies(node.start))
        if leading and _could_be_labels(axis, at, frame.varies(bound)):
            cause = f"a slice counts positions from 0, but this looks like a label of {axis.title}"
            raise SourceError(cause, "to choose by label, use `for` with `if`", bound.span)
        if frame.varies(bound) and at.min() < 0 <= at.max():
            cause = f"this limit is negative{frame.when(at.argmin(), bound)}, which would count from the end"
            raise SourceError(cause, f"write `max(0, {bound.span.text})`", bound.span)
        return np.clip(np.where(at < 0, at + axis.size, at), low, high)

    start, stop = (
        limit(node.start, np.where(step < 0, high, low)),
        limit(node.stop, np.where(step < 0, low, high)),
    )
    start, step, lengths = np.broadcast_arrays(start, step, np.maximum(0, -((start - stop) // step)))
    length = common_length(lengths, frame)
    limits.check_entries(len(start) * length)
    at = start[:, None] + step[:, None] * np.arange(length)
    return at, (axis.take(at[0]) if axis.given and not frame.varies(node) else Domain(length),)


def _whole(values: Values, node: s.Node, role: str) -> Indices:
    with located(node.span):
        return as_array(values[node]).whole(role)


def _could_be_labels(axis: Domain, ends: Indices, varies: bool) -> bool:
    """Whether a slice's limits read as labels of the axis, where those differ from the positions."""
    if axis.given is None or axis.arity > 1 or axis.is_text:
        return False
    at = axis.find([ends])
    misplaced = (at >= 0) & (at != ends) & (ends > 0)
    if varies:  # limits that reach 0, where that is no label, must be positions
        return bool(misplaced.any() and not ((at < 0) & (ends == 0)).any())
    return bool((misplaced & (ends > axis.size)).any())


def _match(axis: Domain, parts: list[_Part], frame: Frame, name: str) -> tuple[Indices, Axes]:
    """`flow[n, :]` on a set of tuples: the members that have the given parts."""
    if any(part.column is None and any(part.node.children()) for part in parts):
        raise SourceError("a part of a tuple can only be sliced whole", "write `:` alone, or use a `for`")
    for part, allowed in zip(parts, axis.superset):  # or a misspelt label would silently match nothing
        if part.column is not None and not frame.varies(part.node) and allowed.find([part.column])[0] < 0:
            cause = f"`{name}` has no entry with {show(part.column[0])}"
            raise SourceError(cause, allowed.advice(part.column[0]), part.node.span)
    given = [(part.column, own) for part, own in zip(parts, axis.columns) if part.column is not None]
    if not given:
        return np.arange(axis.size)[None], (axis,)
    keys = np.broadcast_arrays(*(key for key, _ in given))
    rows, at = join(keys, [own for _, own in given])
    length = common_length(np.bincount(rows, minlength=len(keys[0])), frame)
    return at.reshape(len(keys[0]), length), (Domain(length),)

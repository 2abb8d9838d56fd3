"""The functions of the language. Each works on data with NumPy, and on unknowns with CVXPY."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import cvxpy as cp
import numpy as np

from dslc.dsl.semantics.affine import Affine, Vector, apply, merge, multiply, total
from dslc.dsl.semantics.arrays import Array, Axes, align, describe, matmul, shape_of
from dslc.dsl.semantics.operators import defined
from dslc.dsl.syntax.signatures import ROUNDING
from dslc.mistakes import SourceError, Span
from dslc.program import Indices

# The reductions that are not sums.
BY_ROWS = {"min": cp.min, "max": cp.max, "norm_inf": cp.max, "logsumexp": cp.log_sum_exp}


def _evaluate(
    function: Callable[..., cp.Expression], vectors: list[Vector], span: Span, run: int = 0
) -> Vector:
    """A new atom if any vector holds unknowns, and otherwise the function's value on the data."""
    if any(isinstance(vector, Affine) for vector in vectors) or not len(vectors[0]):
        return apply(function, vectors, span, run=run)
    return np.asarray(function(*vectors).value, float).ravel()


def elementwise(name: str, x: Array, span: Span) -> Array:
    if name in ROUNDING:
        return replace(x, entries=getattr(np, name)(x.known(f"the argument of `{name}`")))
    return defined(replace(x, entries=_evaluate(getattr(cp, name), [x.entries], span)))


def extreme(name: str, arrays: list[Array], span: Span) -> Array:
    """`min` or `max` of several arrays, entry by entry."""
    arrays = align(*arrays)
    function = cp.maximum if name == "max" else cp.minimum
    return replace(arrays[0], entries=_evaluate(function, [array.entries for array in arrays], span))


def huber(x: Array, threshold: Array, span: Span) -> Array:
    values = threshold.known("the threshold of `huber`")
    if len(values) != 1 or not 0 < values[0] < np.inf:
        raise SourceError("the threshold of `huber` must be one positive number")
    return replace(x, entries=_evaluate(lambda v: cp.huber(v, values[0]), [x.entries], span))


def quad_form(x: Array, matrix: Array, span: Span) -> Array:
    if len(x.axes) != 1 or matrix.shape != x.shape * 2:
        cause = f"`quad_form` takes a vector and a square matrix, not {describe(x)} and {describe(matrix)}"
        raise SourceError(cause, "write `quad_form(x, P)`")
    return matmul(x, matmul(matrix, x, span), span)


def axis_last(x: Array, axis: int) -> tuple[Array, list[int]]:
    """`x` with one axis moved to the end, and the order of axes that does it."""
    if not -len(x.axes) <= axis < len(x.axes):
        raise SourceError(f"{describe(x)} has no axis {axis}", "axes count from 0")
    order = list(range(len(x.axes)))
    order.append(order.pop(axis))
    return x.transposed(order), order


def cumsum(x: Array, axis: int | None, span: Span) -> Array:
    if axis is None and len(x.axes) != 1:
        raise SourceError(f"`cumsum` of {describe(x)} needs an axis", "write `cumsum(x, axis=0)`")
    moved, order = axis_last(x, axis or 0)

    def along_rows(vector: Any) -> cp.Expression:
        return cp.cumsum(cp.reshape(vector, (-1, moved.shape[-1]), order="C"), axis=1)

    run = moved.shape[-1]
    entries = _evaluate(cp.cumsum if len(x.entries) == run else along_rows, [moved.entries], span, run)
    return defined(replace(moved, entries=entries).transposed(np.argsort(order).tolist()))


@dataclass(frozen=True)
class Groups:
    """Entries to reduce. Entry k goes into place `places[k]` of a result with `rows` and `axes`."""

    entries: Vector
    places: Indices
    rows: int
    axes: Axes = ()

    @staticmethod
    def of(x: Array, axis: int | None) -> Groups:
        x, kept = (x, 0) if axis is None else (axis_last(x, axis)[0], len(x.axes) - 1)
        length = x.size if axis is None else x.shape[-1]
        return Groups(x.entries, np.arange(len(x.entries)) // max(length, 1), x.rows, x.axes[:kept])

    @property
    def count(self) -> int:
        return self.rows * prod(shape_of(self.axes))

    @property
    def lengths(self) -> Indices:
        return np.bincount(self.places, minlength=self.count)


def reduction(name: str, groups: Groups, span: Span) -> Array:
    entries = groups.entries
    if name in ("norm1", "norm_inf"):
        entries = _evaluate(cp.abs, [entries], span)
    elif name == "sum_squares":
        entries = multiply(entries, entries, span)
    if name not in BY_ROWS:
        return defined(Array(total(entries, groups.places, groups.count), groups.axes, groups.rows))
    if name != "norm_inf" and not groups.lengths.all():
        raise SourceError(f"this is the `{name}` of nothing", "leave the empty case out with `if`")
    return _by_rows(BY_ROWS[name], replace(groups, entries=entries), span)


def norm(groups: Groups, order: Array, span: Span) -> Array:
    values = order.known("the `p` of `norm`")
    if len(values) != 1 or not values[0] >= 1:
        raise SourceError("the `p` of `norm` must be one number, 1 or more", "for an axis, write `axis=`")
    p = float(values[0])
    if p in (1, np.inf):
        return reduction("norm1" if p == 1 else "norm_inf", groups, span)

    def function(x: Any, axis: int | None = None) -> cp.Expression:
        if p == 2 or axis is None:
            return cp.pnorm(x, p, axis, approx=False)
        return cp.hstack([function(row) for row in x])  # CVXPY has an axis only for p = 2

    return _by_rows(function, groups, span)


def _by_rows(function: Callable[..., cp.Expression], groups: Groups, span: Span) -> Array:
    """Groups of one length are reduced together, as the rows of a matrix. An empty one gives 0."""
    lengths = groups.lengths
    order, starts = np.argsort(groups.places, kind="stable"), np.cumsum(lengths) - lengths
    parts: list[tuple[Indices, Vector]] = [(np.flatnonzero(lengths == 0), np.zeros((lengths == 0).sum()))]
    for length in np.unique(lengths[lengths > 0]).tolist():
        chosen = np.flatnonzero(lengths == length)
        entries = groups.entries[order[(starts[chosen, None] + np.arange(length)).ravel()]]

        def along_rows(vector: Any, length: int = length) -> cp.Expression:
            return function(cp.reshape(vector, (-1, length), order="C"), axis=1)

        parts.append((chosen, _evaluate(function if len(chosen) == 1 else along_rows, [entries], span)))
    return defined(Array(merge(parts, groups.count), groups.axes, groups.rows))

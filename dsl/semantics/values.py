"""Taking an expression's value as what its place needs: numbers, a label or a set."""

import numpy as np

from dslc import limits
from dslc.data.domain import Column, Columns, Domain
from dslc.dsl.semantics.arrays import Array, Value, common_rows, describe, stack
from dslc.mistakes import SourceError


def constant(value: float | str) -> Array:
    return Array(np.array([value], {str: object, bool: bool}.get(type(value), float)))


def as_array(value: Value) -> Array:
    if not isinstance(value, Array):
        remedy = (
            "loop over it with `for`, or count it with `len`"
            if isinstance(value, Domain)
            else "an array is written `[a, b]`, and a decimal `1.5`"
        )
        raise SourceError(f"this is {describe(value)}, where a number is needed", remedy)
    return value


def as_key(value: Value, rows: int | None) -> Columns:
    parts = value if isinstance(value, tuple) else (value,)
    arrays = [part for part in parts if isinstance(part, Array) and not part.axes]
    if len(arrays) != len(parts):
        raise SourceError(f"this is {describe(value)}, where a label is needed")
    rows = common_rows(arrays) if rows is None else rows
    return tuple(np.broadcast_to(array.known("an index or label"), rows) for array in arrays)


def as_domain(value: Value) -> Domain:
    if isinstance(value, Domain):
        return value
    array = stack(value) if isinstance(value, tuple) else value
    if array.axes:
        return Domain.of([list_of_labels(array)])
    size = int(array.whole("a size")[0])
    if size < 0:
        raise SourceError(f"a size cannot be negative, and this is {size}")
    limits.check_entries(size)
    return Domain(size)


def list_of_labels(array: Array) -> Column:
    labels = array.known("a set")
    if len(array.axes) > 1:
        raise SourceError(f"this is {describe(array)}, where a set is needed")
    return labels

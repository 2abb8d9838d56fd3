"""Values for a declaration, and members for a set, from Python objects and files."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dslc.dsl import datafiles, limits
from dslc.dsl.domain import Column, Columns, Domain, columns_of, show_row
from dslc.dsl.matching import Target, find, fold
from dslc.dsl.numerals import is_number, to_numbers
from dslc.dsl.sheet import Sheet, is_default
from dslc.dsl.source import SourceError, did_you_mean, plural
from dslc.dsl.tables import read_members, read_table


def read_values(source: Any, target: Target) -> Column:
    """An array of the target's shape. A batch of several instances has one more axis in front."""
    return _values(_opened(source, target), target)


def _opened(source: Any, target: Target) -> Any:
    """Load a file. One that holds several names gives the target's."""
    if not datafiles.is_path(source):
        return source
    loaded = datafiles.load(source)
    if not isinstance(loaded, Mapping):
        return loaded
    key = (
        target.name
        if target.name in loaded
        else next((k for k in loaded if fold(k) == fold(target.name)), None)
    )
    if key is not None and not (
        target.arity == 1 and isinstance(loaded[key], int | float) and len(loaded) > 1
    ):
        with suppress(SourceError, ValueError, TypeError):  # the columns of a long table
            if target.labelled and len(loaded) > target.arity and not target.batch:
                return _values(pd.DataFrame(loaded), target)
        return loaded[key]
    if str(source).lower().endswith(".npz"):
        if len(loaded) != 1:
            remedy = did_you_mean(target.name, loaded) or f"it has {', '.join(loaded) or 'none'}"
            raise SourceError(f"{source} has no array called `{target.name}`", remedy)
        return next(iter(loaded.values()))
    return loaded


def _values(source: Any, target: Target) -> Column:
    if isinstance(source, pd.DataFrame):
        source = Sheet.of(source, f"the table for `{target.name}`")
    if isinstance(source, Sheet):
        return _instances(read_table(source, target), target)
    if isinstance(source, pd.Series) and target.axes and not is_default(source.index):
        if target.labelled or pd.api.types.is_integer_dtype(source.index.get_level_values(0)):
            return _labelled(source.index.tolist(), source.tolist(), target)
    if isinstance(source, Mapping):
        return _labelled(list(source), list(source.values()), target)
    if isinstance(source, list | tuple) and source and target.axes:
        if all(isinstance(item, Mapping | pd.Series) for item in source):
            return _records(source, target)
        if target.labelled and _is_long(source, target):
            return _values(pd.DataFrame(source), target)
    return _unlabelled(source, target)


def _instances(values: Column, target: Target) -> Column:
    if len(values) == 1:
        return values[0]
    if not target.batch or not len(values):
        raise SourceError(f"the data for `{target.name}` holds {plural(len(values), 'instance')}", "give one")
    return values


def _is_long(rows: Sequence[Any], target: Target) -> bool:
    """Whether these are rows like `["a", "b", 3]`."""
    if not all(isinstance(row, list | tuple) and len(row) == target.arity + 1 for row in rows):
        return False
    worded = any(isinstance(cell, str) and not is_number(cell) for cell in rows[-1][:-1])
    return worded or (len(target.axes) == 1 and len(rows) == target.size != target.arity + 1)


def _records(items: Sequence[Any], target: Target) -> Column:
    """A list of mappings: the rows of a table, or else labelled values for each instance or position."""
    flat = all(np.isscalar(value) or value is None for _, value in items[0].items())
    if flat and (
        len(target.axes) == 1
        or (Target(target.name, target.axes[-1:]).locate_headings(list(items[0].keys())) < 0).any()
    ):
        return _values(pd.DataFrame(items), target)
    if target.batch and not flat:
        inner = replace(target, batch=False)
        return np.stack([_values(item.get(target.name, item), inner) for item in items])
    return _unlabelled(
        np.stack([_values(item, replace(target, axes=target.axes[1:])) for item in items]), target
    )


def _labelled(keys: list[Any], values: list[Any], target: Target) -> Column:
    """Values by label. A key names one axis or several, and its value covers the axes that remain."""
    if not target.axes:
        raise SourceError(
            f"`{target.name}` is one value, but its data has labels", "give it an axis, or give one value"
        )
    columns = columns_of(keys)
    arities = np.cumsum([axis.arity for axis in target.axes]).tolist()
    nested = all(isinstance(value, Mapping) for value in values)
    if nested and keys and len(columns) not in arities and len(columns) < target.arity:
        parts = zip(zip(*columns), values)
        pairs = [
            ((*key, *(k if isinstance(k, tuple) else [k])), v)
            for key, inner in parts
            for k, v in inner.items()
        ]
        return _labelled([key for key, _ in pairs], [value for _, value in pairs], target)
    joined = len(columns) == 1 and (arities[0] > 1 or all(map(np.isscalar, values))) and target.arity > 1
    if joined and (target.locate_headings(keys[:100]) >= 0).any() or len(columns) not in arities:
        head, flat = target, target.require_headings(keys)
    else:
        head = replace(target, axes=target.axes[: arities.index(len(columns)) + 1])
        flat = head.require(columns)
    rest = replace(target, axes=target.axes[len(head.axes) :])
    if not rest.axes and all(np.isscalar(value) or value is None for value in values):
        cells = np.fromiter(values, object, len(values))
        return head.place(
            flat, _numbers(cells, target, lambda k: f"`{target.name}[{show_row(head.columns, flat[k])}]`")
        )
    blocks = [_values(value, rest) for value in values]
    if len({block.shape for block in blocks}) > 1:
        raise SourceError(f"the labels of `{target.name}` have different numbers of values")
    placed = head.place(flat, np.stack(blocks) if blocks else np.zeros((0, *rest.shape)))
    return placed if placed.ndim == len(target.axes) else np.moveaxis(placed, len(head.axes), 0)


def _unlabelled(source: Any, target: Target) -> Column:
    """Values by position. One value stands for every entry."""
    if sp.issparse(source):
        limits.check_entries(np.prod(source.shape, dtype=float))
        source = source.toarray()
    try:
        cells = np.asarray(source.detach().cpu() if hasattr(source, "detach") else source)
    except ValueError:
        raise SourceError(f"the rows of the data for `{target.name}` differ in length") from None
    if cells.dtype.kind == "c" or (
        cells.dtype == object and not all(np.isscalar(c) or c is None for c in cells.flat)
    ):
        cause = (
            f"the data for `{target.name}` is a {type(source).__name__} of things that are not real numbers"
        )
        raise SourceError(cause, "give numbers, in an array, list, dict or pandas object")
    if cells.dtype.kind == "U":
        cells = np.asarray(source, object)
    if cells.ndim and cells.shape[int(target.batch and cells.ndim > len(target.axes)) :] != target.shape:
        if len(target.axes) > 1 or cells.size != target.size or cells.squeeze().ndim > 1:
            cause = (
                f"the data for `{target.name}` has the shape {list(cells.shape)}, not {list(target.shape)}"
            )
            turned = cells.shape[::-1] == target.shape
            remedy = (
                "transpose it"
                if turned
                else "give one value for each entry"
                if target.axes
                else "give it an axis"
            )
            raise SourceError(cause, remedy)
        cells = cells.reshape(target.shape)

    def where(k: int) -> str:
        return f"`{target.name}{list(map(int, np.unravel_index(k, cells.shape))) or ''}`"

    values = _numbers(cells, target, where)
    return np.full(target.shape, values, values.dtype) if not values.ndim else values


def _numbers(cells: Column, target: Target, where: Any) -> Column:
    if (
        target.text
        and cells.size
        and all(isinstance(c, str) and c for c in cells.flat)
        and not any(map(is_number, cells.flat))
    ):
        return cells.astype(object)
    return to_numbers(cells, where)


def read_set(source: Any, name: str, factors: Sequence[Domain]) -> Domain:
    """An ordered set. If there are `factors`, it must lie in their product."""
    columns = _members(_opened(source, Target(name, ())), name, factors)
    return within(Domain(len(columns[0]), columns), name, factors)


def _members(source: Any, name: str, factors: Sequence[Domain]) -> Columns:
    if isinstance(source, list) and source and all(isinstance(item, Mapping) for item in source):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        source = Sheet.of(source, f"the table for `{name}`")
    if isinstance(source, Sheet):
        return read_members(source, name, factors)
    if isinstance(source, Integral):
        source = range(int(source))
    if isinstance(source, range):
        limits.check_entries(abs(source.stop - source.start) / abs(source.step))
        return (np.arange(source.start, source.stop, source.step),)
    if isinstance(source, np.ndarray) and source.ndim in (1, 2) and source.size:
        return Domain.of(list(source.reshape(len(source), -1).T)).columns
    if isinstance(source, str | bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        raise SourceError(f"the set `{name}` cannot be one {type(source).__name__}", "give a list of labels")
    members = source.tolist() if hasattr(source, "tolist") else list(source)
    if isinstance(source, set | frozenset):  # Python's order for text changes from run to run
        try:
            members.sort()
        except TypeError:
            members.sort(key=repr)
    return columns_of(members)


def within(members: Domain, name: str, factors: Sequence[Domain]) -> Domain:
    """Check that the members are distinct and in the product of `factors`, and spell them as those do."""
    superset, columns = Target(name, tuple(factors)), members.columns
    if factors and not members.size:
        columns = columns[:1] * superset.arity
    elif factors and members.arity != superset.arity:
        cause = f"a member of `{name}` needs {plural(superset.arity, 'part')}, but {show_row(columns, 0)} has {members.arity}"
        raise SourceError(cause)
    spelt: list[Column] = []
    for factor, own in superset.split(columns):
        at = find(factor, own)
        if (at < 0).any():
            row = at.argmin()
            where = f" in {show_row(columns, row)}" if len(own) < len(columns) else ""
            cause = f"`{name}` has {show_row(own, row)}{where}, which is not in {factor.title}"
            raise SourceError(cause, factor.advice(own[0][row]))
        spelt += factor.take(at).columns
    domain = Domain(members.size, tuple(spelt) or columns, name)
    if not (firsts := domain.hashed.firsts()).all():
        remedy = "list each member once" + ("" if factors else f"; for pairs, write `set {name} in A * B`")
        raise SourceError(f"`{name}` has {show_row(domain.columns, firsts.argmin())} twice", remedy)
    return domain

"""The values of a declaration, from Python objects and files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dslc import limits
from dslc.data import files as datafiles
from dslc.data.context import current, reading
from dslc.data.dataframes import gives_order, is_default, is_frame, is_series, names_a_set, sheet_of
from dslc.data.domain import Column, columns_of, show_row
from dslc.data.instances import with_start
from dslc.data.matching import Given, Target, fold
from dslc.data.moments import is_moment
from dslc.data.numerals import are_cells, are_truths, is_number, to_numbers
from dslc.data.reading import is_path
from dslc.data.sheet import Sheet
from dslc.data.tables import read_table
from dslc.data.workbooks import Workbook
from dslc.mistakes import SourceError, did_you_mean, plural


def read_values(source: Any, target: Target) -> Column:
    """An array of the target's shape. A batch of several instances has one more axis in front."""
    return read_given(source, target).values


def read_given(source: Any, target: Target) -> Given:
    """The values, with the labels of their instances."""
    with reading([target.name]) as context:
        origin = origin_of(source, target.name)
        given = _given(open_source(source, target), target, origin)
        if is_path(source) and not context.mentions(origin, target.name):
            context.note(origin, f"`{target.name}`, {plural(given.values.size, 'value')}")
        return given


def origin_of(source: Any, name: str) -> str:
    return str(Path(source)) if is_path(source) else f"the table for `{name}`"


def open_source(source: Any, target: Target) -> Any:
    """Load the source if it is a file. One that holds several names gives the target's."""
    if not is_path(source):
        return source
    if isinstance(loaded := datafiles.load(source), Workbook):
        return loaded.sheet_for(target.name)
    if not isinstance(loaded, Mapping):
        return loaded
    named = [target.name] if target.name in loaded else [k for k in loaded if fold(k) == fold(target.name)]
    if named and not (target.labelled and are_cells(loaded.values()) and len(loaded) > 1):
        with suppress(SourceError, ValueError, TypeError):  # the names may be the columns of a long table
            if len(loaded) > target.arity > 0:
                sheet = Sheet.of_columns(loaded, origin_of(source, target.name))
                if any(map(is_moment, sheet.cells[1])):
                    return sheet
                if target.labelled:
                    return _values(sheet, target)
        return loaded[named[0]]
    if not str(source).lower().endswith(".npz"):
        return loaded
    if len(loaded) != 1:
        remedy = did_you_mean(target.name, loaded) or f"it has {', '.join(loaded) or 'none'}"
        raise SourceError(f"{source} has no array called `{target.name}`", remedy)
    return next(iter(loaded.values()))


def _given(source: Any, target: Target, origin: str) -> Given:
    if target.fill is not None and (is_series(source) or is_frame(source)) and not len(source):
        return Given(np.full(target.shape, target.fill))
    if (sheet := _as_sheet(source, target, origin)) is None:
        return Given(_not_tabular(source, target))
    given = read_table(sheet, target)
    if (count := len(given.values)) != 1 and not (target.batch and count):
        raise SourceError(f"{sheet.origin} holds {plural(count, 'instance')}", "give one")
    moved = current().starts.pop(target.name, None)
    if count > 1:
        return given
    given = replace(given, values=given.values[0, ...])
    return with_start(given, target, sheet.cells[:2].flat, moved) if target.batch else given


def _values(source: Any, target: Target) -> Column:
    return _given(source, target, origin_of(None, target.name)).values


def _as_sheet(source: Any, target: Target, origin: str) -> Sheet | None:
    """The source as a table, if it is one."""
    if isinstance(source, Sheet):
        return source
    sets = [name for axis in target.axes for name in axis.part_names]
    if is_frame(source):
        if len(sets) == 2 and source.index.names == [None] and names_a_set(source.columns, sets[:1]):
            source = source.rename_axis(index=sets[1] or None)  # a sheet has only the corner to say so
        return sheet_of(source, origin)
    if not target.axes:
        return None
    if is_series(source) and len(source):
        by_order = not target.labelled and target.arity == 1 and gives_order(source.index, sets)
        if by_order or source.index.nlevels > 1 or is_moment(source.index[0]):
            return sheet_of(source.to_frame(target.name), origin)
    by_one_label = isinstance(source, Mapping) and target.arity == 1 and are_cells(source.values())
    if by_one_label and is_moment(next(iter(source), "")):
        return Sheet.of_columns({"": list(source), target.name: list(source.values())}, origin)
    if not (isinstance(source, list | tuple) and source):
        return None
    if _are_records(source):
        keys, values = zip(*source[0].items()) if len(source[0]) else ((), ())
        inner = replace(target, axes=target.axes[1:])
        if are_cells(values) and (not inner.axes or (inner.locate_headings(keys) < 0).any()):
            return _table_of(source, origin)
    elif target.labelled and _is_long(source, target):
        cells = np.fromiter(chain.from_iterable(source), object)
        return Sheet.of(cells.reshape(len(source), -1), None, origin)
    return None


def _not_tabular(source: Any, target: Target) -> Column:
    if is_series(source) and _has_labels(source.index, target):
        return _labelled(source.index.tolist(), source.tolist(), target)
    if isinstance(source, Mapping):
        return _labelled(list(source), list(source.values()), target)
    if isinstance(source, list | tuple) and source and target.axes and _are_records(source):
        return _records(source, target)
    return _unlabelled(source, target)


def _are_records(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Mapping) or is_series(item) for item in items)


def _has_labels(index: Any, target: Target) -> bool:
    """Whether a series is matched by its index. On an axis without labels, only integers can be."""
    whole = index.get_level_values(0).dtype.kind in "iu"
    return bool(target.axes) and not is_default(index) and (target.labelled or whole)


def _is_long(rows: Sequence[Any], target: Target) -> bool:
    """Whether these are rows like `["a", "b", 3]`."""
    if not all(isinstance(row, list | tuple) and len(row) == target.arity + 1 for row in rows):
        return False
    has_text = any(isinstance(cell, str) and not is_number(cell) for cell in rows[-1][:-1])
    return has_text or (len(target.axes) == 1 and len(rows) == target.size != target.arity + 1)


def _records(items: Sequence[Any], target: Target) -> Column:
    """A list of mappings that is no table: labelled values for each instance, or for each position."""
    if target.batch and not are_cells(value for _, value in items[0].items()):
        one = replace(target, batch=False)
        return np.stack([_values(item.get(target.name, item), one) for item in items])
    return _unlabelled([_values(item, replace(target, axes=target.axes[1:])) for item in items], target)


def _table_of(items: Sequence[Any], origin: str) -> Sheet:
    """A row for each item. Where one is a series, pandas aligns the rows and labels them with their names."""
    if not any(map(is_series, items)):
        return Sheet.of_records(items, origin)
    from pandas import DataFrame

    return sheet_of(DataFrame(items), origin)


def _labelled(keys: list[Any], values: list[Any], target: Target) -> Column:
    """Values by label. A key names one axis or several, and its value covers the axes that remain."""
    if not target.axes:
        raise SourceError(f"`{target.name}` is one value, but its data has labels", "give it an axis")
    columns = columns_of(keys)
    arities = np.cumsum([axis.arity for axis in target.axes]).tolist()
    within_axis = len(columns) not in arities and len(columns) < target.arity
    if within_axis and keys and all(isinstance(value, Mapping) for value in values):
        longer = [(*key, *_parts(k)) for key, inner in zip(zip(*columns), values) for k in inner]
        return _labelled(longer, [value for inner in values for value in inner.values()], target)
    in_one_text = len(columns) == 1 < target.arity and are_cells(values)
    if len(columns) not in arities or (in_one_text and (target.locate_headings(keys[:100]) >= 0).any()):
        head, flat = target, target.require_headings(keys)
    else:
        head = replace(target, axes=target.axes[: arities.index(len(columns)) + 1])
        flat = head.require(columns)
    rest = replace(target, axes=target.axes[len(head.axes) :])
    if not rest.axes and are_cells(values):
        cells = np.fromiter(values, object, len(values))
        numbers = _numbers(cells, target, lambda k: f"`{target.name}` for {show_row(head.columns, flat[k])}")
        return head.place(flat, numbers)
    blocks = [_values(value, rest) for value in values]
    if len({block.shape for block in blocks}) > 1:
        raise SourceError(f"the labels of `{target.name}` have different numbers of values")
    placed = head.place(flat, np.stack(blocks) if blocks else np.zeros((0, *rest.shape)))
    return placed if placed.ndim == len(target.axes) else np.moveaxis(placed, len(head.axes), 0)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _unlabelled(source: Any, target: Target) -> Column:
    """Values by position. One value stands for every entry."""
    cells, about = _cells(source, target.name), f"the data for `{target.name}`"
    instance = cells.shape[1:] if target.batch and cells.ndim > len(target.axes) else cells.shape
    if cells.ndim and instance != target.shape:
        if not target.axes and cells.size != 1:
            cause = f"`{target.name}` is one value, but its data has {cells.size:,}"
            raise SourceError(cause, "write a number without commas, or give it an axis")
        if len(target.axes) > 1 or cells.size != target.size or cells.squeeze().ndim > 1:
            remedy = "transpose it" if cells.shape[::-1] == target.shape else "give one value for each entry"
            raise SourceError(f"{about} has the shape {list(cells.shape)}, not {list(target.shape)}", remedy)
        cells = cells.reshape(target.shape)

    def where(k: int) -> str:
        return f"`{target.name}{list(map(int, np.unravel_index(k, cells.shape))) or ''}`"

    values = _numbers(cells, target, where)
    return values if values.ndim else np.full(target.shape, values, values.dtype)


def _cells(source: Any, name: str) -> Column:
    if sp.issparse(source):
        limits.check_entries(np.prod(source.shape, dtype=float))
        source = source.toarray()
    try:
        cells = np.asarray(source.detach().cpu() if hasattr(source, "detach") else source)
    except ValueError:
        raise SourceError(f"the rows of the data for `{name}` differ in length") from None
    if cells.dtype.kind not in "biufUO" or (cells.dtype == object and not are_cells(cells.flat)):
        cause = f"the data for `{name}` is a {type(source).__name__} that does not hold real numbers"
        raise SourceError(cause, "give numbers, in an array, list, dict or pandas object")
    return np.asarray(source, object) if cells.dtype.kind == "U" else cells


def _numbers(cells: Column, target: Target, where: Callable[[int], str]) -> Column:
    if target.text and cells.size and all(isinstance(c, str) and c and not is_number(c) for c in cells.flat):
        return cells
    numbers = to_numbers(cells, where)
    return numbers.astype(bool) if target.text and are_truths(cells) else numbers

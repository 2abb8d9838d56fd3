"""Tables of pandas in a call. Those that are more than an array with labels are read as files are."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from dslc.data.context import reading
from dslc.data.dataframes import cells_of, gives_order, is_default, is_series, names_a_set
from dslc.data.domain import axes_of
from dslc.data.instances import pair, with_start
from dslc.data.matching import Given, Target
from dslc.data.moments import is_moment
from dslc.data.numerals import is_number
from dslc.data.values import read_given
from dslc.errors import InputError
from dslc.mistakes import SourceError
from dslc.program import Label, Parameter, Variable
from dslc.program.names import Dates


def _needs_reading(item: Parameter | Variable, target: Target, table: Any) -> bool:
    """Whether it is in long form, has a column of labels, or has other dates than the item's axis."""
    if not item.shape:
        return False
    if _says_more(target, table):
        return True
    if not table.size:
        return False
    labels = [set(axis or ()) for axis in item.labels or [None] * len(item.shape)]
    if any(is_moment(own[0]) and set(own) != known for own, known in zip(table.axes[::-1], labels[::-1])):
        return True
    last, known = list(table.axes[-1]), labels[-1]
    if is_series(table):
        return bool(table.index.nlevels > 1 and (set(last) != known or len(item.shape) > 1))
    firsts = (table.iat[0, k] for k, dtype in enumerate(table.dtypes) if dtype.kind in "OM")
    if any(isinstance(cell, str | date) and not is_number(cell) for cell in firsts):
        return True
    if known:
        is_array = last == list(range(len(known))) or not set(map(str, known)).isdisjoint(map(str, last))
    else:
        is_array = len(last) == item.shape[-1] and item.name not in last
    has_keys = table.index.nlevels > 1 or len(last) > len(item.shape) or is_moment(table.index[0])
    return not is_array and (item.name in last or has_keys)


def _says_more(target: Target, table: Any) -> bool:
    """Whether it leaves entries out, or its axes say which is which or in what order they run."""
    rank = len(target.axes)
    pairs = list(zip(table.axes[::-1], target.axes[::-1]))
    if target.fill is not None:
        whole = all(
            not axis.labels or is_default(index) or set(index) == set(axis.labels) for index, axis in pairs
        )
        if not whole or table.shape[-rank:] != target.shape or table.isna().any(axis=None):
            return True
    sets = [name for axis in target.axes for name in axis.part_names]
    named = [index for index in table.axes if index.name is not None]
    if rank == 2 == table.ndim and any(target.nameless or names_a_set(index, sets) for index in named):
        return True
    for index, axis in pairs:
        if not axis.given and list(index) != list(range(axis.size)):
            positions = index.name is not None and set(index) == set(range(axis.size))
            if positions or gives_order(index, sets):
                return True
    return table.shape[1:] == (1,) != target.shape[-1:] and gives_order(table.index, sets)


def target_of(item: Parameter | Variable, later: bool) -> Target:
    fill, sets = (item.fill, item.sets) if isinstance(item, Parameter) else (None, ())
    axes = axes_of(item.shape, item.labels, sets)
    nameless = not sets and sum(axis.given is not None for axis in axes) > 1
    return Target(item.name, axes, batch=True, fill=fill, later=later, nameless=nameless)


def read_arguments(
    items: Sequence[Parameter | Variable], values: Sequence[Any]
) -> tuple[list[Any], Dates | None]:
    """The values with each table in the model's order and its instances paired, and any later dates."""
    with reading(item.name for item in items if isinstance(item, Parameter)) as context:
        given = {k: _read(items[k], value) for k, value in enumerate(values) if hasattr(value, "axes")}
    count = max(len(one.values) if one.values.ndim > len(items[k].shape) else 1 for k, one in given.items())
    orders, _ = pair([(items[k].name, one) for k, one in given.items()], count)
    values = list(values)
    for (k, one), order in zip(given.items(), orders):
        values[k] = one.values if isinstance(order, slice) else one.values.take(order, axis=0)
    return values, Dates(tuple(context.dates.items())) if context.dates else None


def _read(item: Parameter | Variable, table: Any) -> Given:
    target = target_of(item, later=True)
    if _needs_reading(item, target, table):
        try:
            return read_given(table, target)
        except SourceError as error:
            raise InputError(str(error)) from None
    batched = table.ndim > len(item.shape)
    given = Given(_by_label(item, table), _instance_names(table.index) if batched else None)
    if batched and len(table) != 1:
        return given
    return with_start(given, target, (index[0] for index in table.axes if len(index)))


def _instance_names(index: Any) -> tuple[str, ...] | None:
    """Integers without a name are only the numbers that pandas gave the rows."""
    if index.name is None and index.dtype.kind in "iu":
        return None
    cells = cells_of(index.set_names([None] * index.nlevels).to_frame())
    return tuple(" ".join(map(str, row)) for row in cells)


def _by_label(item: Parameter | Variable, value: Any) -> Any:
    """Order a pandas object's last axes by the item's labels. An axis that only counts goes by position."""
    axes = value.axes
    for axis, labels in zip(range(len(axes) - 1, -1, -1), reversed(item.labels)):
        found = list(axes[axis])
        if labels is not None and (found != list(range(len(found))) or set(found) == set(labels)):
            value = value.take(_positions(item.name, labels, found), axis=axis)
    return value


def _positions(name: str, labels: Sequence[Label], found: list[Any]) -> list[int]:
    """Where each label is found. Text stands for the number that it spells, as a file's headings do."""
    known = set(labels)
    spellings = {str(label): label for label in labels}
    positions = {key if key in known else spellings.get(key, key): at for at, key in enumerate(found)}
    if missing := [label for label in labels if label not in positions]:
        shown = ", ".join([*map(repr, found[:4]), *["..."] * (len(found) > 4)])
        raise InputError(f"`{name}` lacks label {missing[0]!r}: that axis has {shown}")
    if unknown := [key for key in positions if key not in known]:
        raise InputError(f"`{name}` has the unknown label {unknown[0]!r}")
    if len(found) > len(labels):
        raise InputError(f"`{name}` has a label twice")
    return [positions[label] for label in labels]

"""Tables of pandas in a call. Those that are more than an array with labels are read as files are."""

from datetime import date
from typing import Any

from dslc.data.dataframes import is_series
from dslc.data.domain import Column, axes_of
from dslc.data.matching import Target
from dslc.data.moments import is_moment
from dslc.data.numerals import is_number
from dslc.data.values import read_values
from dslc.errors import InputError
from dslc.mistakes import SourceError
from dslc.program import Parameter, Variable


def needs_reading(item: Parameter | Variable, table: Any) -> bool:
    """Whether it is in long form, has a column of labels, or has other dates than the item's axis."""
    if not item.shape or not table.size:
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


def target_of(item: Parameter | Variable, later: bool) -> Target:
    fill = item.fill if isinstance(item, Parameter) else None
    return Target(item.name, axes_of(item.shape, item.labels), batch=True, fill=fill, later=later)


def read_argument(item: Parameter | Variable, table: Any) -> Column:
    try:
        return read_values(table, target_of(item, later=True))
    except SourceError as error:
        raise InputError(str(error)) from None

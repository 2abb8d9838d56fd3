"""Tables of pandas in a call. Those that are more than an array with labels are read as files are."""

from typing import Any

from dslc.data.dataframes import is_series
from dslc.data.domain import Column, axes_of
from dslc.data.matching import Target
from dslc.data.moments import is_moment
from dslc.data.values import read_values
from dslc.errors import InputError
from dslc.mistakes import SourceError
from dslc.program import Parameter, Variable


def needs_reading(item: Parameter | Variable, table: Any) -> bool:
    """Whether it is in long form, or has dates along the item's last axis that are not its labels."""
    if not item.shape or not table.size:
        return False
    labels = (item.labels[-1] if item.labels else None) or ()
    last = list(table.axes[-1])
    if labels and set(last) == set(labels) and table.ndim >= len(item.shape):
        return False
    if is_series(table):
        return bool(table.index.nlevels > 1 or is_moment(last[0]))
    spellings = set(map(str, labels))
    if not spellings.isdisjoint(map(str, last)) or (
        not labels and len(last) == item.shape[-1] and item.name not in last
    ):
        return False
    counted = last == list(range(len(last))) and len(last) == item.shape[-1]
    return not counted and (
        item.name in last
        or table.index.nlevels > 1
        or len(last) > len(item.shape)
        or is_moment(table.index[0])
    )


def target_of(item: Parameter | Variable, later: bool) -> Target:
    fill = item.fill if isinstance(item, Parameter) else None
    return Target(item.name, axes_of(item.shape, item.labels), batch=True, fill=fill, later=later)


def read_argument(item: Parameter | Variable, table: Any) -> Column:
    try:
        return read_values(table, target_of(item, later=True))
    except SourceError as error:
        raise InputError(str(error)) from None

"""Named tuples for results, whose entries can have any name."""

from collections import namedtuple
from collections.abc import Iterable
from functools import cache
from typing import Any


def record(title: str, names: tuple[str, ...], values: Iterable[Any]) -> Any:
    """A named tuple that can also be indexed by name, which reaches names that are not identifiers."""
    return record_type(title, names)(*values)


@cache
def record_type(title: str, names: tuple[str, ...]) -> type:
    positions = {name: position for position, name in reversed(list(enumerate(names)))}

    def __getitem__(self: tuple[Any, ...], key: Any) -> Any:
        return (*self,)[positions[key] if isinstance(key, str) else key]

    def __reduce__(self: tuple[Any, ...]) -> tuple[Any, ...]:
        return record, (title, names, tuple(self))

    kind = namedtuple(title, names, rename=True)  # type: ignore[misc]
    for method in (__getitem__, __reduce__):
        setattr(kind, method.__name__, method)
    return kind

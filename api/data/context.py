"""What the readings for one model or command share, and the account of how each file was read."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from dslc.data.reading import is_path
from dslc.errors import DataWarning, InputError


@dataclass(frozen=True)
class Context:
    decimal: str | None = None  # the decimal mark, if the user has stated it
    names: frozenset[str] = frozenset()  # the declarations that take values, whose columns no other may use
    files: dict[str, Any] = field(default_factory=dict)  # each is loaded once
    takers: dict[tuple[str, str], str] = field(default_factory=dict)  # by origin and heading
    notes: dict[str, list[str]] = field(default_factory=dict)  # by origin
    dates: dict[Any, str] = field(default_factory=dict)  # for a model's date, the one that took its place
    starts: dict[str, str] = field(default_factory=dict)  # by declaration, the first of such dates
    reported: bool = False  # the user will be shown the account

    def note(self, origin: str, text: str) -> None:
        if text not in (notes := self.notes.setdefault(origin, [])):
            notes.append(text)

    def warn(self, origin: str, text: str) -> None:
        """A note that must reach the user, even where no account does."""
        if not self.reported and text not in self.notes.get(origin, ()):
            warnings.warn(f"{origin}: {text}", DataWarning, stacklevel=2)
        self.note(origin, text)

    def mentions(self, origin: str, name: str) -> bool:
        """Whether a note on the file, or on a sheet of it, says how this name was read."""
        notes = (note for place, notes in self.notes.items() if place.startswith(origin) for note in notes)
        return any(note.startswith(f"`{name}`") for note in notes)

    def take_account(self) -> list[str]:
        """A line for each file that was read since the last account."""
        lines = [
            f"read {origin}: {'; '.join(notes)}" for origin, notes in self.notes.items() if is_path(origin)
        ]
        self.notes.clear()
        return lines


_CURRENT: ContextVar[Context | None] = ContextVar("reading", default=None)


def current() -> Context:
    return _CURRENT.get() or Context()


@contextmanager
def reading(
    names: Iterable[str] = (), decimal: str | None = None, reported: bool = False
) -> Iterator[Context]:
    """Within another context, this adds to that one."""
    if decimal not in (None, ".", ","):
        raise InputError(f'`decimal` is "." or ",", not {decimal!r}')
    outer = current()
    inner = replace(outer, names=outer.names | set(names), decimal=decimal or outer.decimal)
    inner = replace(inner, reported=reported or outer.reported)
    token = _CURRENT.set(inner)
    try:
        yield inner
    finally:
        _CURRENT.reset(token)

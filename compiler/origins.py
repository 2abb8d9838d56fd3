"""Which of the user's declarations a row, a column, a bound or an error came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from dslc.errors import ModelError
from dslc.program import Flags, Indices, Labels, Shape
from dslc.program.names import entry_name

# An "attribute" is a limit declared on a variable. An "atom" is a function, such as `abs`, that added rows.
Kind: TypeAlias = Literal["variable", "constraint", "attribute", "atom"]


@dataclass(frozen=True)
class Source:
    """A declaration or a sub-expression. Its name is made on demand, since printing one is slow."""

    kind: Kind
    name: Callable[[], str]
    shape: Shape
    labels: Labels = ()


@dataclass(frozen=True)
class Origin:
    """One entry of a declaration. It prints as `flow[3]`, with labels where the axes have them."""

    kind: Kind
    name: str
    index: tuple[int, ...]
    labels: Labels = ()

    def __str__(self) -> str:
        return entry_name(self.name, self.index, self.labels)


@dataclass(frozen=True)
class Origins:
    """A sequence of `Origin`, held as a position in `sources` and a flat entry for each."""

    sources: Sequence[Source]
    source: Indices
    entry: Indices

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, position: int | np.integer) -> Origin:
        source = self.sources[self.source[position]]
        index = np.unravel_index(self.entry[position], source.shape)
        return Origin(source.kind, source.name(), tuple(map(int, index)), source.labels)

    def __iter__(self) -> Iterator[Origin]:
        return (self[position] for position in range(len(self)))

    def __add__(self, other: Origins) -> Origins:
        return Origins(self.sources, np.r_[self.source, other.source], np.r_[self.entry, other.entry])

    def take(self, positions: Indices) -> Origins:
        return Origins(self.sources, self.source[positions], self.entry[positions])

    def are(self, kind: Kind) -> Flags:
        return np.array([source.kind == kind for source in self.sources], bool)[self.source]

    def joined(self, kind: Kind) -> Indices:
        """For the origins of one kind, their positions once the entries of all such sources are joined."""
        return self._starts(kind)[self.source] + self.entry

    def total(self, kind: Kind) -> int:
        """How many entries the sources of one kind have."""
        return int(self._starts(kind)[-1])

    def _starts(self, kind: Kind) -> Indices:
        return np.cumsum([0, *(prod(source.shape) * (source.kind == kind) for source in self.sources)])


Provenance: TypeAlias = tuple[Origins, Origins, Origins]  # of the rows, the columns and the bounds


@contextmanager
def blame(culprit: object) -> Iterator[None]:
    """Name the culprit in any ModelError raised within."""
    try:
        yield
    except ModelError as error:
        error.culprit = culprit
        raise

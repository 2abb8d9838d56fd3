"""`Frame`: a table of index values. An expression is evaluated for all of its rows at once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dslc.data.domain import Columns, show_row
from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError, plural
from dslc.program import Indices


@dataclass(frozen=True, eq=False)
class Frame:
    """A row for each combination of the bound indices. `owners` gives the enclosing frame's row of each."""

    owners: Indices = field(default_factory=lambda: np.zeros(1, np.int64))
    indices: Mapping[str, Columns] = field(default_factory=dict)
    loops: Mapping[str, s.For] = field(default_factory=dict)  # the one that binds each index

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, rows: Indices) -> Frame:
        indices = {name: tuple(c[rows] for c in columns) for name, columns in self.indices.items()}
        return Frame(self.owners[rows], indices, self.loops)

    def bind(self, loop: s.For, columns: Columns) -> Frame:
        loops = {**self.loops, **{target.text: loop for target in loop.targets}}
        if len(loop.targets) == 1:
            return Frame(self.owners, {**self.indices, loop.targets[0].text: columns}, loops)
        if loop.targets and len(loop.targets) != len(columns) and len(self):
            cause = f"the members of `{loop.source.span.text}` have {plural(len(columns), 'part')}"
            remedy = "give each part one name"
            raise SourceError(f"{cause}, not {len(loop.targets)}", remedy, loop.span)
        columns = columns if len(self) else columns[:1] * len(loop.targets)
        return Frame(
            self.owners, {**self.indices, **{t.text: (c,) for t, c in zip(loop.targets, columns)}}, loops
        )

    def varies(self, node: s.Node) -> bool:
        return not node.names.isdisjoint(self.indices)

    def when(self, row: int | np.integer, node: s.Node) -> str:
        """` when t = 3`, for the indices that `node` uses."""
        used = [f"{name} = {show_row(c, row)}" for name, c in self.indices.items() if name in node.names]
        return f" when {', '.join(used)}" if used else ""


class RaggedError(SourceError):
    """An array's length differs between the rows of `frame`. A reduction takes one length at a time."""

    def __init__(self, frame: Frame, lengths: Indices) -> None:
        super().__init__("the length of this differs from index to index", "put it inside `sum(...)`")
        self.frame, self.lengths = frame, lengths


def common_length(lengths: Indices, frame: Frame) -> int:
    if (lengths != lengths[0]).any():
        raise RaggedError(frame, lengths)
    return int(lengths[0])

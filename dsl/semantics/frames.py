"""Comprehensions, run as database queries: a table of index values that each `for` joins with a set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from dslc.dsl.data.domain import Columns, between, join, runs, show_row
from dslc.dsl.source import SourceError, located, plural
from dslc.dsl.syntax import tree as s
from dslc.program import Indices

if TYPE_CHECKING:
    from dslc.dsl.semantics.evaluate import Evaluator

ORDERS = {"<": 1, "<=": 1, ">": -1, ">=": -1}  # the step that puts the smaller operand first
NARROW_IT = "join with `if i == n`, or loop over a set of the tuples that occur"


@dataclass(frozen=True, eq=False)
class Frame:
    """A row for each combination of the bound indices. `owners` gives the enclosing frame's row of each."""

    owners: Indices = field(default_factory=lambda: np.zeros(1, np.int64))
    indices: Mapping[str, Columns] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, rows: Indices) -> Frame:
        indices = {name: tuple(c[rows] for c in columns) for name, columns in self.indices.items()}
        return Frame(self.owners[rows], indices)

    def bind(self, loop: s.For, columns: Columns) -> Frame:
        if len(loop.targets) == 1:
            return Frame(self.owners, {**self.indices, loop.targets[0].text: columns})
        if loop.targets and len(loop.targets) != len(columns) and len(self):
            cause = f"the members of `{loop.source.span.text}` have {plural(len(columns), 'part')}"
            remedy = "give each part one name"
            raise SourceError(f"{cause}, not {len(loop.targets)}", remedy, loop.span)
        columns = columns if len(self) else columns[:1] * len(loop.targets)
        return Frame(self.owners, {**self.indices, **{t.text: (c,) for t, c in zip(loop.targets, columns)}})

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


def expand(evaluator: Evaluator, outer: Frame, loops: Sequence[s.For], conditions: Sequence[s.Node]) -> Frame:
    """Each row of `outer` with the loops' combinations that meet the conditions, in Python's order."""
    frame = Frame(np.arange(len(outer)), outer.indices)
    pending = [part for condition in conditions for part in _conjuncts(condition)]
    for k, loop in enumerate(loops):
        if not len(frame):
            break
        later = {target.text for following in loops[k + 1 :] for target in following.targets}
        ready = [c for c in pending if c.names.isdisjoint(later)]
        with located(loop.span):
            frame, used = _Join(evaluator, frame, loop).run(ready)
        pending = [c for c in pending if c not in used]
        for condition in [c for c in ready if c not in used] if later else []:
            try:
                frame = _filter(evaluator, frame, condition)
                pending.remove(condition)
            except SourceError:
                continue  # it may need the guard of a condition that is not ready
    for condition in pending:
        frame = _filter(evaluator, frame, condition)
    return frame


def _filter(evaluator: Evaluator, frame: Frame, condition: s.Node) -> Frame:
    return frame.take(np.flatnonzero(evaluator.truth(condition, frame)))


def _conjuncts(condition: s.Node) -> Iterator[s.Node]:
    if isinstance(condition, s.Logic) and condition.operators[0] == "and":
        for operand in condition.operands:
            yield from _conjuncts(operand)
    elif isinstance(condition, s.Comparison):
        yield from condition.links()
    else:
        yield condition


class _Join:
    """One `for`. It pairs the rows so far with a set's members, by hashing or sorting if it can."""

    def __init__(self, evaluator: Evaluator, frame: Frame, loop: s.For) -> None:
        self.evaluator, self.frame, self.loop = evaluator, frame, loop
        self.left: Columns = ()
        self.right: Columns = ()

    def run(self, conditions: Sequence[s.Node]) -> tuple[Frame, list[s.Node]]:
        """The joined frame, and the conditions that it already meets."""
        source, tuples = self.loop.source, len(self.loop.targets) > 1
        if self.frame.varies(source):
            rows, columns = self.evaluator.members(source, self.frame)
            return self.frame.take(rows).bind(self.loop, columns), []
        self.domain = self.evaluator.domain(source, tuples)
        self.members = Frame(np.arange(self.domain.size)).bind(self.loop, self.domain.columns)
        used = [condition for condition in conditions if self._use(condition)]
        rows, at = (
            join(self.left, self.right)
            if self.left
            else self._pairs([c for c in conditions if c not in used])
        )
        return self.frame.take(rows).bind(self.loop, self.domain.take(self.members.owners[at]).columns), used

    def _use(self, condition: s.Node) -> bool:
        """Apply a condition to one side, or make it a key of the join, if it can be."""
        try:
            if not self.frame.varies(condition) and not self.left:
                self.members = _filter(self.evaluator, self.members, condition)
                return True
            if isinstance(condition, s.Comparison) and condition.operators == ("==",):
                return self._use_key(*condition.operands) or self._use_key(*condition.operands[::-1])
        except SourceError:
            pass  # an earlier condition may guard it, so it is tried again after the join
        return False

    def _use_key(self, outer: s.Node, inner: s.Node) -> bool:
        if self.members.varies(outer) or self.frame.varies(inner) or not len(self.members):
            return False
        left, right = self.evaluator.key(outer, self.frame), self.evaluator.key(inner, self.members)
        if len(left) != len(right):
            return False
        self.left, self.right = self.left + left, self.right + right
        return True

    def _pairs(self, conditions: Sequence[s.Node]) -> tuple[Indices, Indices]:
        """Without keys: the pairs that `(i, j) in E` or `a <= t < b` leaves possible, or else all."""
        attempts = [partial(self._through_set, condition) for condition in conditions]
        ordered = [c for c in conditions if isinstance(c, s.Comparison) and c.operators[0] in ORDERS]
        sides = [c.operands[:: ORDERS[c.operators[0]]] for c in ordered]
        attempts += [
            partial(self._in_window, low, point, high)
            for (low, point), (same, high) in permutations(sides, 2)
            if point.span.words == same.span.words
        ]
        for attempt in attempts if len(self.members) else ():
            with suppress(SourceError):
                if pairs := attempt():
                    order = np.lexsort(pairs[::-1])
                    return pairs[0][order], pairs[1][order]
        return runs(np.full(len(self.frame), len(self.members)), NARROW_IT)

    def _in_window(self, low: s.Node, point: s.Node, high: s.Node) -> tuple[Indices, Indices] | None:
        """By sorting, where `point` follows from one side of the join and its limits from the other."""
        for own, other, turn in ((self.members, self.frame, 1), (self.frame, self.members, -1)):
            if not (other.varies(point) or own.varies(low) or own.varies(high)):
                keys = [
                    self.evaluator.key(node, f) for node, f in ((low, other), (point, own), (high, other))
                ]
                if all(len(key) == 1 and key[0].dtype != object for key in keys):
                    pairs = between(*(key[0] for key in keys))[::turn]
                    return pairs[0], pairs[1]
        return None

    def _through_set(self, condition: s.Node) -> tuple[Indices, Indices] | None:
        match condition:
            case s.Comparison(operands=(s.TupleOf(items=items), source), operators=("in",)):
                inner = [k for k, item in enumerate(items) if self.members.varies(item)]
                outer = [k for k in range(len(items)) if k not in inner]
            case _:
                return None
        tangled = self.members.varies(source) or any(
            map(self.frame.varies, [source, *(items[k] for k in inner)])
        )
        if tangled or not (inner and outer):
            return None
        links = self.evaluator.domain(source, True).distinct()
        left = [c for k in outer for c in self.evaluator.key(items[k], self.frame)]
        right = [c for k in inner for c in self.evaluator.key(items[k], self.members)]
        if not links.arity == len(items) == len(left) + len(right):
            return None
        rows, via = join(left, [links.columns[k] for k in outer])
        found, at = join([links.columns[k][via] for k in inner], right)
        return rows[found], at

"""`for ... if ...`, run as a database query: each `for` joins the frame so far with a set."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Protocol

import numpy as np

from dslc.data.domain import Columns, Domain, between, join, runs
from dslc.dsl.semantics.frames import Frame
from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError, located
from dslc.program import Flags, Indices

ORDERS = {"<": 1, "<=": 1, ">": -1, ">=": -1}  # the step that puts the smaller operand first
TOO_MANY_PAIRS = "join with `if i == n`, or loop over a set of the tuples that occur"


class Scope(Protocol):
    """What a join asks about the expressions in its loops and conditions, on frames that it chooses."""

    def truth(self, node: s.Node, frame: Frame) -> Flags: ...

    def key(self, node: s.Node, frame: Frame) -> Columns: ...

    def domain(self, node: s.Node, tuples: bool = False) -> Domain: ...

    def members(self, node: s.Node, frame: Frame) -> tuple[Indices, Columns]: ...


def run_loops(scope: Scope, outer: Frame, loops: Sequence[s.For], conditions: Sequence[s.Node]) -> Frame:
    """Each row of `outer` with the loops' combinations that meet the conditions, in Python's order."""
    frame = Frame(np.arange(len(outer)), outer.indices, outer.loops)
    pending = [part for condition in conditions for part in _conjuncts(condition)]
    for k, loop in enumerate(loops):
        if not len(frame):
            break
        later = {target.text for following in loops[k + 1 :] for target in following.targets}
        ready = [c for c in pending if c.names.isdisjoint(later)]
        with located(loop.span):
            frame, used = _Join(scope, frame, loop).run(ready)
        pending = [c for c in pending if c not in used]
        for condition in [c for c in ready if c not in used] if later else []:
            try:
                frame = _filter(scope, frame, condition)
                pending.remove(condition)
            except SourceError:
                continue  # a condition on a later loop may exclude the rows on which this one fails
    for condition in pending:
        frame = _filter(scope, frame, condition)
    return frame


def _filter(scope: Scope, frame: Frame, condition: s.Node) -> Frame:
    return frame.take(np.flatnonzero(scope.truth(condition, frame)))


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

    def __init__(self, scope: Scope, frame: Frame, loop: s.For) -> None:
        self.scope, self.frame, self.loop = scope, frame, loop
        self.left: Columns = ()  # the join's key in each row of the frame
        self.right: Columns = ()  # and in each member of the set

    def run(self, conditions: Sequence[s.Node]) -> tuple[Frame, list[s.Node]]:
        """The joined frame, and the conditions that it already meets."""
        source, tuples = self.loop.source, len(self.loop.targets) > 1
        if self.frame.varies(source):
            rows, columns = self.scope.members(source, self.frame)
            return self.frame.take(rows).bind(self.loop, columns), []
        self.domain = self.scope.domain(source, tuples)
        self.members = Frame(np.arange(self.domain.size)).bind(self.loop, self.domain.columns)
        used = [condition for condition in conditions if self._apply_early(condition)]
        rows, at = (
            join(self.left, self.right)
            if self.left
            else self._pairs([c for c in conditions if c not in used])
        )
        return self.frame.take(rows).bind(self.loop, self.domain.take(self.members.owners[at]).columns), used

    def _apply_early(self, condition: s.Node) -> bool:
        """Apply a condition to one side, or make it a key of the join, if it can be."""
        try:
            if not self.frame.varies(condition) and not self.left:
                self.members = _filter(self.scope, self.members, condition)
                return True
            if isinstance(condition, s.Comparison) and condition.operators == ("==",):
                return self._add_key(*condition.operands) or self._add_key(*condition.operands[::-1])
        except SourceError:
            pass  # another condition may exclude the rows on which it fails, so it waits for the join
        return False

    def _add_key(self, outer: s.Node, inner: s.Node) -> bool:
        if self.members.varies(outer) or self.frame.varies(inner) or not len(self.members):
            return False
        left, right = self.scope.key(outer, self.frame), self.scope.key(inner, self.members)
        if len(left) != len(right):
            return False
        self.left, self.right = self.left + left, self.right + right
        return True

    def _pairs(self, conditions: Sequence[s.Node]) -> tuple[Indices, Indices]:
        """Where no `==` gives a key: the pairs that `(i, j) in E` or `a <= t < b` allows, or else all."""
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
        return runs(np.full(len(self.frame), len(self.members)), TOO_MANY_PAIRS)

    def _in_window(self, low: s.Node, point: s.Node, high: s.Node) -> tuple[Indices, Indices] | None:
        """By sorting, where `point` follows from one side of the join and its limits from the other."""
        for own, other, turn in ((self.members, self.frame, 1), (self.frame, self.members, -1)):
            if not (other.varies(point) or own.varies(low) or own.varies(high)):
                keys = [self.scope.key(node, f) for node, f in ((low, other), (point, own), (high, other))]
                if all(len(key) == 1 and key[0].dtype != object for key in keys):
                    pairs = between(*(key[0] for key in keys))[::turn]
                    return pairs[0], pairs[1]
        return None

    def _through_set(self, condition: s.Node) -> tuple[Indices, Indices] | None:
        """For `(i, j) in E` with i from the frame and j from this loop: join the frame, E and the set."""
        match condition:
            case s.Comparison(operands=(s.TupleOf(items=items), source), operators=("in",)):
                inner = [k for k, item in enumerate(items) if self.members.varies(item)]
                outer = [k for k in range(len(items)) if k not in inner]
            case _:
                return None
        mixes_sides = self.members.varies(source) or any(
            map(self.frame.varies, [source, *(items[k] for k in inner)])
        )
        if mixes_sides or not (inner and outer):
            return None
        links = self.scope.domain(source, True).distinct()
        left = [c for k in outer for c in self.scope.key(items[k], self.frame)]
        right = [c for k in inner for c in self.scope.key(items[k], self.members)]
        if not links.arity == len(items) == len(left) + len(right):
            return None
        rows, via = join(left, [links.columns[k] for k in outer])
        found, at = join([links.columns[k][via] for k in inner], right)
        return rows[found], at

"""Branch and bound over any solver of relaxations. It takes a point only once that has been verified."""

import heapq
import math
from itertools import count
from typing import NamedTuple

import numpy as np

from dslc.program import Floats
from dslc.runtime.integer.nodes import UNKNOWN, Objective, Relax, Relaxed, solve_tightened
from dslc.runtime.integer.region import EPSILON, Region
from dslc.runtime.integer.search import Search

NEARLY_WHOLE = 1e-5  # a relaxation's optimum that is this near to integers is worth rounding
LEVEL = 1e-12  # a child whose bound rises by less than this share keeps its parent's rank
DIVING = -math.inf  # the rank of a node that is taken next

MOST_NODES = 1_000_000
MOST_BYTES = 1 << 30  # of the nodes that wait
MOST_FAILURES = 1_000  # nodes that are split blindly, because their relaxation gave nothing


class _Node(NamedTuple):
    rank: float  # at most the bound
    serial: int  # counts down, so that among equal ranks the deepest comes first
    bound: float
    box: Floats


class Tree:
    """Best bound first, diving while the bound holds. Several trees may serve one search.

    It relaxes up to `width` nodes in a step. If that is several, the first is always on a dive for a point.
    """

    def __init__(
        self, search: Search, region: Region, objective: Objective, relax: Relax, width: int = 1
    ) -> None:
        self._search = search
        self._region = region
        self._objective = objective
        self._relax = relax
        self._width = width
        self._columns = np.flatnonzero(region.integer)
        self._serial = count(0, -1)
        root = region.box[:, self._columns]
        self._queue = [_Node(DIVING, next(self._serial), -math.inf, root)]
        self._longest_queue = MOST_BYTES // root.nbytes
        self._closed = math.inf  # the least bound of the nodes that have left the tree
        self._nodes = self._failures = 0
        self._latest: Floats | None = None  # the optimum of the last step's first node

    @property
    def can_grow(self) -> bool:
        search = self._search
        waiting = len(self._queue)
        if self._nodes >= MOST_NODES or self._failures >= MOST_FAILURES or waiting > self._longest_queue:
            return False
        return waiting > 0 and not search.finished and search.seconds > 0

    def grow(self, steps: int, reserve: float = 0.0) -> None:
        """Take so many steps, or fewer if only `reserve` seconds are left. Then tell the search its bound."""
        for _ in range(steps):
            if not self.can_grow or (reserve and self._search.seconds < reserve):
                break
            if taken := self._take():
                self._step(taken)
        # At most one node dives, so the least rank of the others is among the heap's first three.
        waiting = (node.bound if node.rank == DIVING else node.rank for node in self._queue[:3])
        self._search.bound = max(self._search.bound, min(self._closed, *waiting, math.inf))

    def guess(self) -> None:
        """Round a recent relaxation's optimum in three ways, in the hope of a point."""
        if (x := self._latest) is not None:
            for whole in (np.rint(x), np.floor(x + NEARLY_WHOLE), np.ceil(x)):
                self.complete(whole)

    def complete(self, x: Floats) -> Relaxed:
        """Fix the integers at x's, solve for the rest, and offer that point to the search."""
        whole = self._region.nearest(x)[self._columns]
        relaxed = solve_tightened(self._objective, self._region.within(np.array([whole, whole])))
        if relaxed.x is not None:
            point = self._region.nearest(relaxed.x)
            value = self._objective.value(relaxed, point)
            self._offer(point, relaxed.bound if value is None else value)
        return relaxed

    def _take(self) -> list[_Node]:
        taken: list[_Node] = []
        while self._queue and len(taken) < self._width:
            node = heapq.heappop(self._queue)
            if not self._closes(node.bound):
                taken.append(node)
        self._nodes += len(taken)
        return taken

    def _step(self, nodes: list[_Node]) -> None:
        for k, (node, relaxed) in enumerate(zip(nodes, self._relax([node.box for node in nodes]))):
            self._failures += relaxed.bound == UNKNOWN.bound
            if k == 0 and relaxed.x is not None:
                self._latest = relaxed.x
                if self._nodes.bit_count() == 1:  # at powers of 2, since an early point prunes the most
                    floored = np.floor(relaxed.x + NEARLY_WHOLE)
                    self._try(relaxed, np.where(self._region.integer, floored, relaxed.x))
            bound = max(node.bound, relaxed.bound)
            if not self._closes(bound):
                self._judge(node._replace(bound=bound), relaxed, dive=self._width > 1 and k == 0)

    def _closes(self, bound: float) -> bool:
        """Whether a node with this bound leaves the tree. If so, the bound is noted."""
        if bound < self._search.cutoff:
            return False
        self._closed = min(self._closed, bound)
        return True

    def _judge(self, node: _Node, relaxed: Relaxed, dive: bool) -> None:
        """Split the node, unless rounding its optimum settles it."""
        region = self._region
        lower, upper = node.box
        x = np.zeros(len(region.integer)) if relaxed.x is None else relaxed.x
        values = np.minimum(np.maximum(x[self._columns], lower), upper)
        scores = abs(values - np.rint(values))
        if scores.max() <= NEARLY_WHOLE:
            scores *= region.column_leverage[self._columns]  # a big-M row opens by M times the distance
            if scores.max() <= NEARLY_WHOLE:
                point = region.within(node.box).nearest(x)
                if self._settles(node, relaxed, point):
                    return
                scores = (lower < upper) * (scores + EPSILON) * self._blame(point)
        self._split(self._narrowed(node, relaxed), int(scores.argmax()), values, dive)

    def _settles(self, node: _Node, relaxed: Relaxed, point: Floats) -> bool:
        """Whether the node leaves the tree, because the point is as good as its bound or is its only one."""
        search = self._search
        bound = node.bound
        error = relaxed.error
        is_leaf = bool((node.box[0] == node.box[1]).all())
        self._try(relaxed, point)
        if bound + error < search.cutoff and (relaxed.x is not None or is_leaf):
            completed = self.complete(point)
            if is_leaf:
                bound = max(bound, completed.bound)
            if completed.bound <= search.value:  # a worse point's error says nothing of the best one's
                error = max(error, completed.error)
        if bound + error >= search.cutoff:
            bound = max(bound, min(bound + error, search.value))
        if is_leaf:
            self._closed = min(self._closed, bound)
        return is_leaf or self._closes(bound)

    def _try(self, relaxed: Relaxed, x: Floats) -> None:
        """Offer a rounded optimum as it is. Beside a big M, its continuous columns could not be trusted."""
        region = self._region
        if relaxed.x is not None and not region.has_big_m:
            point = region.nearest(x)
            value = self._objective.value(relaxed, point)
            if value is not None and value < self._search.value and not region.broken(point).any():
                self._offer(point, value)

    def _offer(self, x: Floats, value: float) -> None:
        self._search.offer(x, value, self._objective.error(value, x))

    def _blame(self, point: Floats) -> Floats:
        """How large each integer column is in the rows that the point breaks. It is never quite 0."""
        region = self._region
        weights = region.broken(point)[region.rows] * region.leverage
        return np.bincount(region.columns, weights, len(point))[self._columns].astype(float) + EPSILON

    def _narrowed(self, node: _Node, relaxed: Relaxed) -> _Node:
        """Without the values at which one column alone would lift the bound to the cutoff."""
        room = self._search.cutoff - relaxed.bound
        if relaxed.slopes is None or room == math.inf:
            return node
        slopes = relaxed.slopes[self._columns]
        lower, upper = node.box
        sizes = abs(slopes)
        steep = (sizes * np.minimum(upper - lower, 1 / EPSILON) > room).nonzero()[0]
        if not len(steep):
            return node
        box = node.box.copy()
        rising = slopes[steep] > 0
        steps = np.floor(room / sizes[steep])
        box[1 * rising, steep] = np.where(rising, lower[steep] + steps, upper[steep] - steps)
        lost = relaxed.bound + ((steps + 1) * sizes[steep]).min()  # the bound of what is left out
        self._closed = min(self._closed, max(self._search.cutoff, lost))
        return node._replace(box=box)

    def _split(self, node: _Node, j: int, values: Floats, dive: bool) -> None:
        """Both children are smaller than the node, even if the value is whole."""
        below, above = node.box.copy(), node.box.copy()
        below[1, j] = min(math.floor(values[j]), node.box[1, j] - 1)
        above[0, j] = below[1, j] + 1
        level = max(0.1 * self._search.wanted_gap, LEVEL) * abs(node.bound + self._search.constant)
        rank = node.rank if node.bound - node.rank <= level else node.bound
        nearer = below if values[j] - below[1, j] < 0.5 else above
        for child in (below, above):  # the upper child is last, so it is tried first
            if child[0, j] <= child[1, j]:
                own = DIVING if dive and child is nearer else rank
                heapq.heappush(self._queue, _Node(own, next(self._serial), node.bound, child))

"""Linear relaxations by HiGHS's simplex method. Each verdict is checked against its certificate."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dslc.program import Floats
from dslc.runtime.integer.certificates import Certificates
from dslc.runtime.integer.highs import Ending, Model
from dslc.runtime.integer.nodes import EMPTY, UNKNOWN, Relaxed, Unbounded, is_doubtful, solve_tightened
from dslc.runtime.integer.region import ACCURACY, BIG, OUTWARD, Region
from dslc.runtime.integer.search import Search
from dslc.runtime.integer.tightening import widened

MOST_PROBES = 200  # columns
TIE = 1e-12  # costs that differ by less than this share of their terms are taken as equal
OPTIONS = {
    "presolve": "off",
    "primal_feasibility_tolerance": ACCURACY / 2,
    "dual_feasibility_tolerance": 1e-10,
}


class Simplex:
    """One LP, whose integer columns get other limits from solve to solve."""

    def __init__(self) -> None:
        self.model = Model(**OPTIONS)
        self._loaded: Region | None = None

    def start(self, region: Region, cost: Floats) -> None:
        if region is not self._loaded:
            self.model.load(region)
            self._loaded, self._certificates = region, Certificates(self.model.region)
            self._columns = np.flatnonzero(region.integer).astype(np.int32)
            self._node = self._root = region.box[:, self._columns]
        self.move(self._root)
        self.model.restart(cost)

    def move(self, node: Floats) -> None:
        differs = node != self._node
        changed = (differs[0] | differs[1]).nonzero()[0]
        columns = self._columns[changed]
        box = node.take(changed, axis=1)
        self.model.highs.changeColsBounds(len(columns), columns, box[0], box[1])
        self._certificates.move(columns, box)
        self._node = node

    def solve(self, should_stop: Callable[[], bool]) -> Relaxed:
        model = self.model
        certificates = self._certificates
        ending = model.run(lambda _: should_stop())
        if ending == Ending.kInfeasible:
            return EMPTY if certificates.proves_empty(model.highs.getDualRay()[2]) else UNKNOWN
        if ending == Ending.kUnbounded and certificates.is_ray(model.cost, self._ray()):
            raise Unbounded
        if ending not in (Ending.kOptimal, Ending.kUnknown):  # kUnknown: only a tolerance was missed
            return UNKNOWN
        solution = model.highs.getSolution()
        x, y = (
            np.fromiter(numbers, float, len(numbers)) for numbers in (solution.col_value, solution.row_dual)
        )
        bound, reduced = certificates.bound(model.cost, y)
        return Relaxed(bound * model.unit, x * model.units, slopes=reduced * model.unit)

    def _ray(self) -> Floats:
        """HiGHS gives no ray for an LP without entries, whose columns are independent."""
        model = self.model
        if model.region.values.any():
            return model.highs.getPrimalRay()[2]
        return -model.cost * np.isinf(np.where(model.cost > 0, *model.region.box))


class LinearObjective:
    """One instance's costs. `nodes` keeps its basis from node to node, and `spare` never does."""

    def __init__(self, search: Search, region: Region, cost: Floats, nodes: Simplex, spare: Simplex) -> None:
        self.cost = cost
        self._search = search
        self._region = region
        self._nodes = nodes
        self._spare = spare
        nodes.start(region, cost)
        self._floor = TIE * nodes.model.unit * cost.any()

    def relax(self, nodes: list[Floats]) -> Iterator[Relaxed]:
        region = self._region
        for node in nodes:
            self._nodes.move(node)
            relaxed = self._nodes.solve(lambda: not self._search.seconds)
            if self._search.seconds and is_doubtful(relaxed, region, node):
                relaxed = solve_tightened(self, region.within(node))
            yield relaxed

    def minimise(self, region: Region) -> Relaxed:
        """It outlasts the time limit, since a point that was found in time must still be verified."""
        self._spare.start(region, self.cost)
        bound, x, *_ = self._spare.solve(self._search.interrupted.is_set)
        if x is None:
            return Relaxed(bound)
        x = np.clip(x, *region.box)
        model = self._spare.model
        if model.region.broken(x / model.units, unit=1.0).any():
            return Relaxed(bound)
        return Relaxed(bound, x, ACCURACY * float(abs(self.cost * x) @ ~region.integer))

    def probe(self, region: Region) -> Region:
        """Bound the columns beside a big M by an LP each way, among points no worse than the best so far."""
        search = self._search
        box = region.box
        size = len(self.cost)
        good = region if search.x is None else region.with_row(self.cost, search.value + search.error)
        beside = region.columns[region.big_m_rows[region.rows] & (region.leverage < BIG)]
        implied = np.inf * OUTWARD * np.ones(size)
        not_binary = np.flatnonzero(~region.integer | (box[1] - box[0] > 1))
        for column in np.intersect1d(beside, not_binary)[:MOST_PROBES]:
            direction = 1.0 * (np.arange(size) == column)
            implied[:, column] = self._least(good, direction), -self._least(good, -direction)
        lower, upper = widened(implied, region.integer)
        return replace(region, box=np.array([np.maximum(box[0], lower), np.minimum(box[1], upper)]))

    def value(self, relaxed: Relaxed, x: Floats) -> float:
        return float(self.cost @ x)

    def error(self, value: float, x: Floats) -> float:
        return TIE * float(abs(self.cost) @ abs(x)) + self._floor

    def _least(self, region: Region, cost: Floats) -> float:
        with suppress(Unbounded):
            if self._search.seconds:
                self._spare.start(region, cost)
                relaxed = self._spare.solve(lambda: not self._search.seconds)
                if relaxed.x is not None:
                    return relaxed.bound
        return -np.inf

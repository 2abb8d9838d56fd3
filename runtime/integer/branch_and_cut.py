"""HiGHS's own search, as a way to bound a node. It has no certificate, so all that can be checked is."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from dslc.program import Floats
from dslc.runtime.integer.digits import in_digits
from dslc.runtime.integer.highs import Ending, Model
from dslc.runtime.integer.nodes import EMPTY, UNKNOWN, Relaxed
from dslc.runtime.integer.region import ACCURACY, Region
from dslc.runtime.integer.search import Search
from dslc.runtime.integer.simplex import LinearObjective
from dslc.runtime.integer.tightening import tighten, with_modest_m
from dslc.runtime.integer.units import column_units, cost_unit

OPTIONS = {"mip_abs_gap": 0.0, "mip_improving_solution_save": True}
TOLERANCE = 1e-6  # HiGHS's default, on rows and on integers
TYPICAL_COST = 2.0**10  # HiGHS tells objectives apart only by its tolerance, so large costs make it finer
# Each is a tolerance, and whether troublesome rows are in digits. With the default, HiGHS errs by breaking
# a row, which shows. With the others it may cut off the optimum, as on MIPLIB's rentacar, so they come last.
ATTEMPTS = (TOLERANCE, False), (1e-8, False), (TOLERANCE, True)
NODES_FOR_A_POINT = 1_000
ANY_NUMBER = 2**31 - 1


class BranchAndCut:
    """`verify` checks a point, and offers it to the search."""

    def __init__(
        self, search: Search, region: Region, objective: LinearObjective, verify: Callable[[Floats], Relaxed]
    ) -> None:
        self._search = search
        self._region = region
        self._objective = objective
        self._verify = verify
        self._cost = objective.cost
        self._model = Model(**OPTIONS)
        costs = abs(self._cost * column_units(region))
        continuous = min(costs[(costs > 0) & ~region.integer], default=0.0)
        self._least_error = TOLERANCE * (continuous + cost_unit(costs) / TYPICAL_COST)

    def relax(self, nodes: list[Floats]) -> Iterator[Relaxed]:
        return (self._bound(self._region.within(node)) for node in nodes)

    def _bound(self, whole: Region) -> Relaxed:
        search = self._search
        region = self._without_big_m(whole)
        if region is None:
            return EMPTY
        first = UNKNOWN
        suspects = region.big_m_rows
        for tolerance, digits in ATTEMPTS:
            relaxed = self._run(in_digits(region, suspects) if digits else region, tolerance)
            if self._is_refuted(relaxed.bound, whole):
                continue
            if not search.seconds or relaxed.bound + relaxed.error >= search.cutoff:
                return relaxed
            if relaxed.x is not None:
                suspects = suspects | whole.breaks_integer_rows(whole.nearest(relaxed.x))
                first = relaxed if first is UNKNOWN else first
        return first

    def _without_big_m(self, region: Region) -> Region | None:
        """The part that can beat the best point, whose cost often bounds the columns that an M is for."""
        search = self._search

        def narrow(region: Region) -> Region | None:
            return tighten(region, None if search.x is None else (self._cost, search.value))

        narrowed = narrow(region) if region.has_big_m else region
        if narrowed is None or not narrowed.has_big_m:
            return narrowed
        self._run(with_modest_m(narrowed), TOLERANCE, NODES_FOR_A_POINT)  # only for its point
        narrowed = narrow(narrowed)
        if narrowed is None or not narrowed.has_big_m:
            return narrowed
        return narrow(self._objective.probe(narrowed))

    def _is_refuted(self, bound: float, region: Region) -> bool:
        """Whether a verified point of the region is better than the bound."""
        x = self._search.x
        if x is None or (x != region.nearest(x)).any():
            return False
        return bound > self._search.value + self._error(x)

    def _run(self, region: Region, tolerance: float, nodes: int = ANY_NUMBER) -> Relaxed:
        search = self._search
        model = self._model
        size = len(self._cost)
        model.load(region, integer=True)
        model.restart(np.pad(self._cost, (0, len(region.integer) - size)), TYPICAL_COST)
        constant = search.constant if search.wanted_gap else 0.0  # only a relative gap needs it
        model.highs.changeObjectiveOffset(constant / model.unit)
        model.set(time_limit=search.seconds, mip_max_nodes=nodes)
        model.set(mip_rel_gap=search.wanted_gap, mip_feasibility_tolerance=tolerance)

        def should_stop(state: Any) -> bool:
            value, bound = state.mip_primal_bound * model.unit, state.mip_dual_bound * model.unit
            search.claimed = value - constant, bound - constant
            return search.interrupted.is_set()

        ending = model.run(should_stop) if search.seconds else Ending.kNotset
        search.claimed = math.inf, -math.inf
        if ending not in (Ending.kOptimal, Ending.kTimeLimit, Ending.kSolutionLimit):
            return EMPTY if ending == Ending.kInfeasible else UNKNOWN
        bound = model.highs.getInfo().mip_dual_bound * model.unit - constant
        if not (last := model.highs.getSolution()).value_valid:
            return Relaxed(bound)
        found = [last, *reversed(model.highs.getSavedMipSolutions())]
        points = ((np.array(point.col_value) * model.units)[:size] for point in found)
        best = next(points)
        for x in chain([best], points):  # until one passes
            if self._cost @ x >= search.value or self._verify(x).x is not None:
                break
        return Relaxed(bound, best, self._error(best))

    def _error(self, x: Floats) -> float:
        """The error of HiGHS's objective, which comes mostly from its tolerance on continuous columns."""
        return float(
            abs(self._cost * x) @ np.where(self._region.integer, ACCURACY, TOLERANCE) + self._least_error
        )

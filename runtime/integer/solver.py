"""Integer optima. The relaxation comes first, and a search runs only where that settles nothing."""

import math
import time
from functools import cached_property
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from dslc.program import Flags, Floats, Form, is_linear, set_varies
from dslc.program.instance import with_one
from dslc.program.parts import constraints_of, without_cones
from dslc.runtime.integer.nodes import Unbounded
from dslc.runtime.integer.nonlinear import CurvedSearch
from dslc.runtime.integer.region import ACCURACY, Region
from dslc.runtime.integer.regions import Regions
from dslc.runtime.integer.search import Search
from dslc.runtime.integer.tightening import tighten
from dslc.runtime.integer.waiting import wait_for
from dslc.runtime.ipm.relaxation import Relaxation
from dslc.runtime.ipm.rounding import Rounding, shares
from dslc.runtime.ipm.solver import ITERATIONS, STATUS, Solver
from dslc.runtime.simd.threads import in_threads
from dslc.status import Status, out_of_time

if TYPE_CHECKING:
    from dslc.runtime.integer.milp import Milp

GAP = max(STATUS, ITERATIONS) + 1  # the last column of the states


class IntegerSolver:
    def __init__(self, form: Form, solver: Solver | None = None) -> None:
        self._form = form
        self._solver = solver
        self._size = len(form.integer) - form.slacks
        self._relaxation = Relaxation(form, solver)
        self._regions = Regions(without_cones(form))
        nothing = np.zeros(form.c.shape[1] - 1)
        self._sample = self._regions(nothing, nothing)
        self._set_varies = set_varies(form)

    def __reduce__(self) -> tuple[type, tuple[Form, Solver | None]]:
        return IntegerSolver, (self._form, self._solver)

    @cached_property
    def _milp(self) -> "Milp":
        from dslc.runtime.integer.milp import Milp  # HiGHS loads only if a search is needed

        return Milp()

    @cached_property
    def _curved(self) -> CurvedSearch:
        return CurvedSearch(self._form, self._sample)

    @cached_property
    def _feasibility(self) -> CurvedSearch:
        return CurvedSearch(constraints_of(self._form), self._sample)

    @cached_property
    def _shared_root(self) -> Region | None:
        return _root(self._sample)

    def solve(
        self, thetas: Floats, time_limit: float | None, gap: float, rounding: Rounding = ()
    ) -> tuple[Floats, Floats]:
        """Each instance's x, NaN if it has none, and its status, iterations and gap."""
        thetas, errors = _as_typed(thetas, rounding) if rounding else (thetas, np.zeros_like(thetas))
        x, states = self._relaxation(thetas)
        states = np.column_stack([states[:, :GAP], np.zeros(len(x))])
        if not self._form.integer.any():
            return x, states
        rows = np.flatnonzero(~self._round(x[:, : self._size], thetas, errors)).tolist()
        interrupted = Event()
        latest = [Search(math.inf, gap, Event())]
        linear = is_linear(self._form) and not self._form.cones.entries
        constants = (self._form.offset @ with_one(thetas))[0]

        def finish(row: int) -> None:
            if interrupted.is_set():
                return
            searcher = self._milp if linear else self._curved
            deadline = time.monotonic() + (time_limit or math.inf)
            search = latest[0] = Search(deadline, gap, interrupted, constants[row])
            states[row, STATUS] = self._search(searcher, search, thetas[row], errors[row])
            states[row, GAP] = search.gap()
            x[row] = np.nan if search.x is None else np.append(search.x, np.zeros(self._form.slacks))

        if rows:
            threads = len(rows) if linear else 1  # the kernels have threads of their own
            wait_for(lambda: in_threads(finish, rows, threads), interrupted, lambda: latest[0].progress())
        return x, states

    def _round(self, x: Floats, thetas: Floats, errors: Floats) -> Flags:
        """Round, in place, the relaxations' optima that are integer optima too, and tell which they are."""
        integer = self._sample.integer
        settled = np.zeros(len(x), dtype=bool)
        if self._form.cones.entries:  # only a search checks a rounded point against those
            return settled
        near = np.flatnonzero((abs(x - np.rint(x))[:, integer] <= ACCURACY).all(axis=1))
        if len(near):
            region = self._regions(thetas[near], errors[near]) if self._set_varies else self._sample
            points = region.nearest(x[near])
            rows = region.breaks_integer_rows(points) | region.big_m_rows  # the kernel has checked the others
            columns = (integer & (points != np.rint(x[near]))) | (region.box[0] > region.box[1])
            x[near], settled[near] = points, ~(rows.any(axis=1) | columns.any(axis=1))
        return settled

    def _search(self, searcher: "Milp | CurvedSearch", search: Search, theta: Floats, errors: Floats) -> int:
        region = _root(self._regions(theta, errors)) if self._set_varies else self._shared_root
        if region is None:
            return Status.INFEASIBLE
        cost = (self._form.c @ with_one(theta))[: self._size]
        try:
            if isinstance(searcher, CurvedSearch):
                searcher.solve(search, region, cost, theta)
            else:
                searcher.solve(search, region, cost)
        except Unbounded:
            search.x = None
            search = Search(search.deadline, 0.0, search.interrupted)
            no_cost = np.zeros(self._size)
            if self._form.cones.entries:
                self._feasibility.solve(search, region, no_cost, theta)
                if search.x is not None and not self._curved.has_ray_from(search.x, region, cost, theta):
                    return Status.NOT_CONVERGED
            else:  # with rational data, a ray of the relaxation leads from any integer point to others
                self._milp.solve(search, region, no_cost)
            if search.x is not None:
                return Status.UNBOUNDED
        if search.finished:
            return Status.INFEASIBLE if search.x is None else Status.OPTIMAL
        status = Status.NOT_CONVERGED if search.x is None else Status.FEASIBLE
        return status if search.seconds else out_of_time(status)


def _root(region: Region) -> Region | None:
    """Where a search begins. None if there is plainly no point."""
    if region.has_crossed_limits:
        return None
    return tighten(region) if region.has_big_m else region


@np.errstate(over="ignore")  # what stands for an infinite limit is beyond float32
def _as_typed(thetas: Floats, rounding: Rounding) -> tuple[Floats, Floats]:
    """Theta with float32's 0.69999999 read as 0.7, and how far each entry may be off. Whole ones are not."""
    single = thetas.astype(np.float32)
    widened = (single == thetas) & (thetas != np.round(thetas)) & (shares(rounding, thetas.shape[1]) > 0)
    result = thetas.copy()
    result[widened] = single[widened].astype(str).astype(float)
    return result, np.where(widened, float(np.finfo(np.float32).eps) * abs(result), 0.0)

"""Integer optima. The relaxation comes first, and a search runs only where its optimum is fractional."""

import math
import time
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dslc.program import Floats, Form
from dslc.runtime.branching import Limits, Result, Rounding
from dslc.runtime.curved import CurvedSearch
from dslc.runtime.planning import is_linear
from dslc.runtime.relaxation import Relaxation
from dslc.runtime.solver import STATUS, Solver
from dslc.runtime.threads import in_threads
from dslc.status import Status

if TYPE_CHECKING:
    from dslc.runtime.milp import Milp


class IntegerSolver:
    def __init__(self, form: Form, solver: Solver | None = None) -> None:
        self._form, self._solver = form, solver
        self._relaxation, self._rounding = Relaxation(form, solver), Rounding(form)

    def __reduce__(self) -> tuple[type, tuple[Form, Solver | None]]:
        return IntegerSolver, (self._form, self._solver)

    @cached_property
    def _milp(self) -> "Milp":
        from dslc.runtime.milp import Milp  # HiGHS loads only if a search is needed

        return Milp(self._form, self._rounding)

    @cached_property
    def _curved(self) -> CurvedSearch:
        return CurvedSearch(self._form, self._rounding)

    def solve(self, thetas: Floats, time_limit: float | None, gap: float) -> tuple[Floats, Floats]:
        """Each instance's x, and its state, of which only the status and the iterations mean anything."""
        x, states = self._relaxation(thetas)
        settled = self._rounding.is_harmless(x, thetas) | (states[:, STATUS] == Status.INFEASIBLE)

        def finish(row: int) -> None:
            limits = Limits(time.monotonic() + (time_limit or math.inf), gap)
            states[row, STATUS], point = self._search(thetas[row], limits)
            x[row] = np.nan if point is None else point

        rows = np.flatnonzero(~settled).tolist()
        threads = len(rows) if is_linear(self._form) else 1  # the kernels have threads of their own
        in_threads(finish, rows, threads)
        return self._rounding(x), states

    def _search(self, theta: Floats, limits: Limits) -> Result:
        status, x = (self._milp if is_linear(self._form) else self._curved).solve(theta, limits)
        if status != Status.UNBOUNDED:
            return status, x
        # With rational data, a ray of the relaxation leads from any integer point to others.
        status, _ = self._milp.solve(theta, limits, costed=False)
        # Without a cost, what HiGHS calls unbounded or infeasible is the latter.
        verdicts = {Status.OPTIMAL: Status.UNBOUNDED, Status.UNBOUNDED: Status.INFEASIBLE}
        return verdicts.get(status, status), None

"""Integer optima. The relaxation comes first, and a search runs only where its optimum is fractional."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dslc.program import Floats, Form
from dslc.runtime.batching import in_threads
from dslc.runtime.branching import INTEGRAL, BranchAndBound
from dslc.runtime.kernels.memory import Table
from dslc.runtime.kernels.vectors import Map
from dslc.runtime.milp import Milp
from dslc.runtime.planning import is_linear
from dslc.runtime.solver import STATUS, Mode, Solver
from dslc.status import Status


class IntegerSolver:
    def __init__(self, form: Form, solver: Solver) -> None:
        self._form, self._solver = form, solver
        self._identity = Map.of(sparse.eye_array(form.c.shape[0], form.c.shape[0] + 1, format="csr"))

    @cached_property
    def _search(self) -> Milp | BranchAndBound:
        """HiGHS takes only linear objectives with integers."""
        return Milp(self._form) if is_linear(self._form) else BranchAndBound(self._form)

    def solve(self, thetas: Table, time_limit: float | None, gap: float) -> tuple[Floats, Table]:
        """Each instance's x, and its state, of which only the status and the iterations mean anything."""
        integer = self._form.integer
        x, states = self._solver.forward(self._identity, thetas, Mode(), False)
        settled = (abs(x - np.round(x))[:, integer] <= INTEGRAL).all(axis=1)
        open_rows = np.flatnonzero(~settled & (states[:, STATUS] != Status.INFEASIBLE))
        if len(open_rows):
            search = self._search

            def finish(row: int) -> None:
                states[row, STATUS], x[row] = search.solve(thetas[row], time_limit, gap)

            in_threads(finish, open_rows.tolist(), len(open_rows) if isinstance(search, Milp) else 1)
        x[:, integer] = np.round(x[:, integer]) + 0.0  # adding 0 turns -0 into 0
        return x, states

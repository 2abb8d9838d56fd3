"""Mixed-integer linear programs, through HiGHS.

Its own search takes tens of milliseconds to set up, which is longer than many models need. So a short branch
and bound on its simplex method comes first.
"""

import os
from collections.abc import Iterator
from typing import Any

import highspy
import numpy as np

from dslc.program import Floats, Form
from dslc.runtime.branching import INTEGRAL, Limits, Result, Rounding, branch_and_bound
from dslc.runtime.instance import Instance
from dslc.runtime.planning import set_varies
from dslc.status import Status

SHORT_SEARCH = 200  # nodes, which take about as long as HiGHS needs to begin its own search
ACCURACY = 1e-12  # of the simplex method's objective
OPTIONS = {
    "output_flag": False,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-8,  # the default of 1e-6 lets a big-M row open by whole units
    "dual_feasibility_tolerance": 1e-9,
}
_ENDINGS = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNBOUNDED,
    highspy.HighsModelStatus.kUnboundedOrInfeasible: Status.UNBOUNDED,
}

if hasattr(os, "register_at_fork"):  # a child would wait for HiGHS's threads, which it does not have
    os.register_at_fork(before=lambda: highspy.Highs.resetGlobalScheduler(True))


class Milp:
    """Any number of threads may call `solve`. Each reuses a model, but no basis or solution."""

    def __init__(self, form: Form, rounding: Rounding) -> None:
        self._form, self._rounding = form, rounding
        self._fixed_set = not set_varies(form)
        self._idle: list[_Model] = []

    def solve(self, theta: Floats, limits: Limits, costed: bool = True) -> Result:
        """UNBOUNDED speaks only of the relaxation. Unless `costed`, any integer point is optimal."""
        try:
            model = self._idle.pop()
        except IndexError:
            model = _Model(self._form)
        if not (model.loaded and self._fixed_set) and not model.load(theta):
            return Status.NOT_CONVERGED, None
        known = np.append(theta, 1.0) if costed else np.zeros(len(theta) + 1)
        model.restart(self._form.c @ known, (self._form.offset @ known)[0])

        def relax(nodes: list[Floats]) -> Iterator[tuple[Status, float, Floats]]:
            return (model.run(node, limits, relaxed=True) for node in nodes)

        limits = limits.no_finer_than(ACCURACY)
        status, x = branch_and_bound(relax, self._rounding, theta, model.root, limits, 1, SHORT_SEARCH)
        if status == Status.NOT_CONVERGED and limits.seconds > 0:
            status, _, x = model.run(model.root, limits, relaxed=False)
            if status == Status.OPTIMAL and not self._rounding.is_harmless(x[None], theta[None])[0]:
                status = Status.NOT_CONVERGED
        self._idle.append(model)
        return status, x if status == Status.OPTIMAL else None


class _Model:
    """One thread's HiGHS. `root` holds the limits of the integer columns."""

    def __init__(self, form: Form) -> None:
        self._form, self._highs, self.loaded = form, highspy.Highs(), False
        self._columns = np.flatnonzero(form.integer).astype(np.int32)
        self._integrality = [highspy.HighsVarType(int(flag)) for flag in form.integer]
        self._set(**OPTIONS)

    def load(self, theta: Floats) -> bool:
        """The slacks become the limits of their rows again, since HiGHS's cuts need rows of integers."""
        instance, slacks = Instance.of(self._form, theta), self._form.slacks
        A, n, columns = instance.A, len(instance.c) - slacks, self._columns
        entries, lp = A.indptr[n], highspy.HighsLp()
        rows, box = np.array([instance.b, instance.b]), np.array([instance.lower, instance.upper])
        rows[:, A.indices[entries:]] = box[:, n:]
        box[:, n:] = 0.0  # no variable is read from a slack, so they stay as empty columns
        box[:, columns] = np.ceil(box[0, columns] - INTEGRAL), np.floor(box[1, columns] + INTEGRAL)
        lp.num_row_, lp.num_col_ = A.shape
        lp.row_lower_, lp.row_upper_ = rows
        lp.col_lower_, lp.col_upper_ = box
        lp.col_cost_, lp.integrality_ = np.zeros(A.shape[1]), self._integrality
        lp.a_matrix_.start_ = np.minimum(A.indptr, entries)
        lp.a_matrix_.index_, lp.a_matrix_.value_ = A.indices[:entries], A.data[:entries]
        self.root = self._node = box[:, columns]
        self.loaded = bool(self._highs.passModel(lp) != highspy.HighsStatus.kError)
        return self.loaded

    def restart(self, cost: Floats, offset: float) -> None:
        """HiGHS's tolerances are absolute, so the costs are brought to a typical size of 1."""
        scale = np.exp2(np.round(np.median(np.log2(abs(cost[cost != 0]))))) if cost.any() else 1.0
        self._highs.clearSolver()
        self._highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost / scale)
        self._highs.changeObjectiveOffset(offset / scale)
        self._relaxed: bool | None = None

    def run(self, node: Floats, limits: Limits, relaxed: bool) -> tuple[Status, float, Floats]:
        highs, changed = self._highs, np.flatnonzero((node != self._node).any(axis=0))
        highs.changeColsBounds(len(changed), self._columns[changed], node[0, changed], node[1, changed])
        if relaxed != self._relaxed:
            highs.clearSolver()
            # The simplex method's clock runs on from one solve to the next. That of a search starts at 0.
            seconds = max(limits.seconds, 0.0) + (highs.getRunTime() if relaxed else 0.0)
            self._set(solve_relaxation=relaxed, presolve="off" if relaxed else "on")
            self._set(time_limit=seconds, mip_rel_gap=limits.gap)
        self._node, self._relaxed = node, relaxed
        highs.run()
        status = _ENDINGS.get(highs.getModelStatus(), Status.NOT_CONVERGED)
        x = highs.getSolution().col_value if status == Status.OPTIMAL else ()
        return status, highs.getObjectiveValue(), np.fromiter(x, float, len(x))

    def _set(self, **options: Any) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

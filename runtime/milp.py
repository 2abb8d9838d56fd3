"""Mixed-integer linear programs, through HiGHS."""

from typing import Any

import numpy as np

from dslc.program import Floats, Form
from dslc.runtime.instance import Instance
from dslc.runtime.planning import varies
from dslc.status import Status

# HiGHS's default of 1e-6 lets a big-M row open by whole units.
OPTIONS = {"output_flag": False, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-8}


class Milp:
    """Any number of threads may call `solve`. Each reuses a model, but no basis or solution."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._fixed_set = not (varies(form.A.values) or varies(form.b) or varies(form.bounds.limits))
        self._idle: list[Any] = []

    def __reduce__(self) -> tuple[type, tuple[Form]]:
        return Milp, (self._form,)

    def solve(self, theta: Floats, time_limit: float | None, gap: float) -> tuple[Status, Floats]:
        import highspy

        try:
            highs, fresh = self._idle.pop(), False
        except IndexError:
            highs, fresh = highspy.Highs(), True
        for name, value in {**OPTIONS, "mip_rel_gap": gap, "time_limit": time_limit or np.inf}.items():
            highs.setOptionValue(name, value)
        if (fresh or not self._fixed_set) and not self._pass_constraints(highs, theta):
            return Status.NOT_CONVERGED, np.full(len(self._form.integer), np.nan)

        # HiGHS's tolerances are absolute, so the costs are brought to a typical size of 1.
        known = np.append(theta, 1.0)
        cost, offset = self._form.c @ known, (self._form.offset @ known)[0]
        scale = np.exp2(np.round(np.median(np.log2(abs(cost[cost != 0]))))) if cost.any() else 1.0
        ending, ends = self._run(highs, cost / scale, offset / scale), highspy.HighsModelStatus
        x = np.array(highs.getSolution().col_value)
        statuses = {ends.kOptimal: Status.OPTIMAL, ends.kInfeasible: Status.INFEASIBLE}
        if ending in (ends.kUnbounded, ends.kUnboundedOrInfeasible):
            ending, statuses[ends.kOptimal] = self._run(highs, 0 * cost, 0.0), Status.UNBOUNDED
        self._idle.append(highs)
        status = statuses.get(ending, Status.NOT_CONVERGED)
        return status, x if status == Status.OPTIMAL else np.full(len(cost), np.nan)

    def _pass_constraints(self, highs: Any, theta: Floats) -> bool:
        """The slacks become the limits of their rows again, since HiGHS's cuts need rows of integers."""
        import highspy

        form, instance = self._form, Instance.of(self._form, theta)
        n, entries = len(instance.c) - form.slacks, instance.A.indptr[len(instance.c) - form.slacks]
        lp, rows = highspy.HighsLp(), instance.A.indices[entries:]
        lower, upper = instance.b.copy(), instance.b.copy()
        lower[rows], upper[rows] = instance.lower[n:], instance.upper[n:]
        lp.num_col_, lp.num_row_, lp.row_lower_, lp.row_upper_ = len(instance.c), len(lower), lower, upper
        idle = np.zeros(form.slacks)  # no variable is read from a slack, so they stay as empty columns
        lp.col_cost_ = np.zeros(len(instance.c))
        lp.col_lower_, lp.col_upper_ = (
            np.append(instance.lower[:n], idle),
            np.append(instance.upper[:n], idle),
        )
        lp.a_matrix_.start_ = np.minimum(instance.A.indptr, entries)
        lp.a_matrix_.index_, lp.a_matrix_.value_ = instance.A.indices[:entries], instance.A.data[:entries]
        lp.integrality_ = [highspy.HighsVarType(int(flag)) for flag in form.integer]
        return bool(highs.passModel(lp) != highspy.HighsStatus.kError)

    @staticmethod
    def _run(highs: Any, cost: Floats, offset: float) -> Any:
        highs.clearSolver()
        highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost)
        highs.changeObjectiveOffset(offset)
        highs.run()
        return highs.getModelStatus()

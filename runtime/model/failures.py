"""Reporting the instances that have no solution."""

import warnings

import numpy as np

from dslc.errors import NotOptimalWarning, SolveError
from dslc.program import Floats, Shape
from dslc.runtime.model.checks import Check, describe_instance
from dslc.status import NEAREST, Status, out_of_time

NAMED_FAILURES = 8

_NEEDS_OPTIMUM = "before it had proved its point the optimum, which is needed here"
_ADVICE: dict[int, str] = {
    Status.INFEASIBLE: "no point meets the constraints",
    Status.UNBOUNDED: "the objective improves without limit, "
    "so a bound may be missing or a cost's sign wrong",
    Status.NOT_CONVERGED: "no answer could be verified; "
    "look for nearly conflicting constraints or extreme numbers",
    out_of_time(Status.NOT_CONVERGED): "the time limit stopped the search before it had a point; "
    "raise `time_limit`",
    Status.FEASIBLE: f"the search gave up {_NEEDS_OPTIMUM}; allow a `gap`",
    out_of_time(Status.FEASIBLE): f"the time limit stopped the search {_NEEDS_OPTIMUM}; "
    "raise `time_limit`, or allow a `gap`",
}
_STOPPED = (
    "an integer search was stopped, so its decision is feasible but may not be optimal: "
    "`layer.solve` gives each instance's status and gap"
)


class _Statuses(Check):
    """The values are status codes. A `refused` status raises, and FEASIBLE warns unless it is refused."""

    safe = 0.0, 0.0

    def __init__(self, *refused: Status) -> None:
        self._refused = refused

    def inspect(self, values: Floats, batch: Shape) -> bool:
        if np.count_nonzero(values):
            codes = [int(code) for code in values.tolist()]
            if failed := {row: code for row, code in enumerate(codes) if abs(code) in self._refused}:
                raise _describe(failed, batch)
            if Status.FEASIBLE in map(abs, codes) or -NEAREST in codes:
                warnings.warn(_STOPPED, NotOptimalWarning, stacklevel=1)
        return True


_WITHOUT_A_POINT = Status.INFEASIBLE, Status.UNBOUNDED, Status.NOT_CONVERGED
ALL_SOLVED = _Statuses(*_WITHOUT_A_POINT, Status.FEASIBLE)
ALL_DECIDED = _Statuses(*_WITHOUT_A_POINT)
WARN_OF_STOPS = _Statuses()


def _describe(failed: dict[int, int], batch: Shape) -> SolveError:
    lacking = "proved optimum" if Status.FEASIBLE in map(abs, failed.values()) else "solution"
    lines = [
        f"{len(failed)} of {np.prod(batch)} instances have no {lacking}"
        if batch
        else f"there is no {lacking}"
    ]
    for code, advice in _ADVICE.items():
        rows = [row for row in failed if failed[row] == code]
        if rows:
            names = ", ".join(describe_instance(row, batch) for row in rows[:NAMED_FAILURES])
            names += f" and {len(rows) - NAMED_FAILURES} more" if len(rows) > NAMED_FAILURES else ""
            lines.append(f"  {f'instance {names}: ' if batch else ''}{Status(abs(code)).name} ({advice})")
    lines.append('With on_failure="nan", such instances give NaN and zero gradient instead.')
    if Status.INFEASIBLE in failed.values():
        lines.append(
            'With on_failure="nearest", an infeasible one gives the decision that violates the constraints '
            "least, if the variables' own limits leave any."
        )
    failures = {
        tuple(int(i) for i in np.unravel_index(row, batch)): Status(abs(code)) for row, code in failed.items()
    }
    return SolveError("\n".join(lines), failures)

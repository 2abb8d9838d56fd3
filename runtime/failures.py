"""Reporting the instances that have no solution."""

import numpy as np
from torch import Tensor

from dslc.errors import SolveError
from dslc.program import Shape
from dslc.runtime.checks import describe_instance
from dslc.runtime.routine import Check
from dslc.status import Status

NAMED_FAILURES = 8

_ADVICE = {
    Status.INFEASIBLE: "no point meets the constraints",
    Status.UNBOUNDED: "the objective improves without limit, "
    "so a bound may be missing or a cost's sign wrong",
    Status.NOT_CONVERGED: "no answer could be verified; "
    "look for nearly conflicting constraints or extreme numbers",
}


class _AllSolved(Check):
    def inspect(self, values: Tensor, batch: Shape) -> bool:
        """The values are statuses."""
        if np.count_nonzero(values.numpy()) if values.is_cpu else values.any():
            raise _describe(
                {row: Status(int(kind)) for row, kind in enumerate(values.tolist()) if kind}, batch
            )
        return True


ALL_SOLVED = _AllSolved("solved")


def _describe(failed: dict[int, Status], batch: Shape) -> SolveError:
    lines = [
        f"{len(failed)} of {np.prod(batch)} instances have no solution" if batch else "there is no solution"
    ]
    for kind, advice in _ADVICE.items():
        rows = [row for row in failed if failed[row] == kind]
        if rows:
            names = ", ".join(describe_instance(row, batch) for row in rows[:NAMED_FAILURES])
            names += f" and {len(rows) - NAMED_FAILURES} more" if len(rows) > NAMED_FAILURES else ""
            lines.append(f"  {f'instance {names}: ' if batch else ''}{kind.name} ({advice})")
    lines.append('With on_failure="nan", such instances give NaN and zero gradient instead.')
    failures = {tuple(int(i) for i in np.unravel_index(row, batch)): kind for row, kind in failed.items()}
    return SolveError("\n".join(lines), failures)

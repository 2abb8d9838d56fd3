"""What `layer.diagnose` returns, and what a `SolveError` says of its cause."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dslc.errors import SolveError
from dslc.program import Floats, Shape
from dslc.program.names import Dates, on_dates
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode
from dslc.runtime.model.checks import describe_instance
from dslc.runtime.model.compiled import CompiledModel
from dslc.runtime.simd.interrupts import in_background
from dslc.runtime.simd.vectors import Map
from dslc.status import Status

SECONDS = 30.0  # for finding a cause, unless the layer has a time limit
SECONDS_IN_ERROR = 2.0  # likewise, for the message of an error
SHOWN = 40  # names in a text
WITH_A_CAUSE = (Status.INFEASIBLE, Status.UNBOUNDED)


@dataclass(frozen=True)
class Diagnosis:
    """How one instance ended, and why if it has no optimum.

    Attributes:
        conflict: If it is infeasible, constraints and bounds that cannot all hold.
        ray: If it is unbounded, variables that can move together for ever while the objective improves.
        minimal: The conflict is proved to vanish when any one of its members is left out.
    """

    status: Status
    conflict: list[str] = field(default_factory=list)
    ray: list[str] = field(default_factory=list)
    minimal: bool = False

    def __str__(self) -> str:
        return "\n".join([f"status: {self.status.name.lower()}", *self.cause()])

    def cause(self, every: bool = False) -> list[str]:
        """Lines of text, with `every` name or only the first."""
        names = self.conflict or self.ray
        if not names:
            return ["No cause could be found."] * (self.status in WITH_A_CAUSE)
        if self.ray:
            heading = "The objective improves without limit as these variables run away:"
        elif len(names) == 1:
            heading = "This cannot hold:"
        elif self.minimal:
            heading = f"These {len(names):,} cannot all hold, but without any one of them the others can:"
        else:
            heading = f"These {len(names):,} cannot all hold, and some of them may not be needed for that:"
        shown = names if every else names[:SHOWN]
        more = [f"and {len(names) - len(shown):,} more"] if len(shown) < len(names) else []
        return [heading, *(f"  {line}" for line in [*shown, *more])]


def add_cause(
    error: SolveError,
    model: CompiledModel,
    theta_at: Callable[[int], Floats],
    batch: Shape,
    dates: Dates | None = None,
) -> None:
    """Let the error's message explain its first infeasible or unbounded instance."""
    index = next((index for index, status in error.failures.items() if status in WITH_A_CAUSE), None)
    if index is None or len(index) != len(batch):  # under `vmap`, the index has further axes
        return
    row = int(np.ravel_multi_index(index, batch)) if batch else 0
    theta, status = np.array(theta_at(row)), error.failures[index]

    def find_cause() -> str:
        lines = explain(model, theta, status, SECONDS_IN_ERROR, dates=dates).cause()
        return "\n".join([f"In instance {describe_instance(row, batch)}:"] * bool(batch) + lines)

    error.find_cause = find_cause


def diagnose_continuous(
    model: CompiledModel, theta: Floats, rounding: Rounding, seconds: float | None, dates: Dates | None = None
) -> Diagnosis:
    """One solve gives both the status and the certificate."""
    state = _state(model, theta, rounding)
    return explain(model, theta, Status(int(state[STATUS])), seconds, state, dates)


def _state(model: CompiledModel, theta: Floats, rounding: Rounding = ()) -> Floats:
    nothing = Map.of(model.program.primal[:0])
    return model.solver.forward(nothing, np.array([theta]), Mode(rounding=rounding), keep=True)[1][0]


def explain(
    model: CompiledModel,
    theta: Floats,
    status: Status,
    seconds: float | None,
    state: Floats | None = None,
    dates: Dates | None = None,
) -> Diagnosis:
    """For an instance that is known to have this status, and perhaps this state of the solver."""
    if status not in WITH_A_CAUSE:
        return Diagnosis(status)
    from dslc.runtime.model.causes.conflict import find_conflict  # these load HiGHS
    from dslc.runtime.model.causes.ray import find_ray

    program = on_dates(model.program, dates)
    deadline = time.monotonic() + (seconds or SECONDS)

    def certificate() -> Floats | None:
        ended = _state(model, theta) if state is None else state
        y = ended[model.solver.multipliers][: model.program.form.b.shape[0]]
        return y if ended[STATUS] == Status.INFEASIBLE else None

    @np.errstate(all="ignore")
    def search() -> Diagnosis:
        if status == Status.UNBOUNDED:
            return Diagnosis(status, ray=find_ray(program, theta, deadline))
        conflict, minimal = find_conflict(program, theta, certificate, deadline)
        return Diagnosis(status, conflict, minimal=minimal)

    return in_background(search, lambda: None)  # as `integer/waiting.py` explains, HiGHS needs its own thread

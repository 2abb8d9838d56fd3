"""The steps of a call on one framework's arrays: parameters, theta, a solve, its statuses and the results."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, Self

import numpy as np

from dslc.errors import InputError, ModelError
from dslc.program import Floats
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import ITERATIONS, STATUS, Mode
from dslc.runtime.model.compiled import CompiledModel, Task
from dslc.runtime.model.failures import ALL_DECIDED, ALL_SOLVED, WARN_OF_STOPS, has_no_point
from dslc.runtime.model.inputs import Batch, flatten, match
from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.results import Results
from dslc.runtime.model.solution import Solution
from dslc.runtime.model.standard_form import StandardForm, standard_form
from dslc.runtime.model.theta import Theta


class Pipeline:
    """A compiled model bound to a framework, through which each step is differentiable. It has no settings.

    Attributes:
        theta: `theta(batch)` checks the parameters and gives a row of theta for each instance.
        solvers: For each task, `solver(settings, *tables)` gives the outputs and the states.
        results: Turns rows of numbers into decisions, duals and objectives.
    """

    def __init__(self, xp: Namespace, model: CompiledModel) -> None:
        self.xp = xp
        self.model = model
        self.theta = Theta(xp, model.program, model.key)
        self.solvers = {task: xp.solver(model, task) for task in model.tasks}
        self.results = Results(xp, model.program)
        self._parameters = model.program.parameters
        self._entries = model.program.primal.shape[0]  # of all the variables
        self._all_solved = xp.guard(ALL_SOLVED, "solved")
        self._all_decided = xp.guard(ALL_DECIDED, "decided")
        self._warn_of_stops = xp.guard(WARN_OF_STOPS, "stops")

    def __reduce__(self) -> tuple[type, tuple[Namespace, CompiledModel]]:
        return Pipeline, (self.xp, self.model)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def batch(self, args: Sequence[Any], kwargs: Mapping[str, Any], stay: bool) -> Batch:
        """A call's arguments as one flat batch, on the CPU unless they may `stay` on their device."""
        return flatten(self.xp, self._parameters, match(self._parameters, args, kwargs), stay)

    def search(
        self, theta: Array, rounding: Rounding, time_limit: float | None, gap: float
    ) -> tuple[Array, Array]:
        """Every variable at the integer optimum, and the states."""
        return self.solvers[Task.INTEGER]((time_limit or 0.0, gap, *rounding), self.xp.stop_gradient(theta))

    def require_optima(self, outputs: Array, status: Array, batch: Batch, on_failure: str) -> Array:
        """The outputs, unless an instance has no optimum and `on_failure` says to raise."""
        return outputs if on_failure == "nan" else self._all_solved(outputs, status, batch.shape)[0]

    def require_decisions(self, outputs: Array, status: Array, batch: Batch, on_failure: str) -> Array:
        """Likewise, but the best point of a stopped search is a decision too, and only brings a warning."""
        if on_failure != "nan":
            return self._all_decided(outputs, status, batch.shape)[0]
        return self._warn_of_stops(outputs, status, batch.shape)[0] if self.model.has_integers else outputs

    def solution(self, batch: Batch, time_limit: float | None, gap: float) -> Solution:
        """Solve exactly. A failure shows only in the status."""
        xp = self.xp
        program = self.model.program
        theta = self.theta(batch)
        rounding = self.theta.rounding(batch)
        if self.model.has_integers:
            flat, states = self.search(theta, rounding, time_limit, gap)
            codes = states[:, STATUS]
            failed = has_no_point(codes)
            gaps = states[:, -1]
            duals = None
        else:
            flat, states = self.solvers[Task.MULTIPLIERS](Mode(rounding=rounding).settings(), theta)
            codes = states[:, STATUS]
            failed = codes != 0
            gaps = xp.where(failed, nan, codes)
            duals = self.results.duals(flat[:, self._entries :], theta, failed, batch)
        variables = self.results.variables(flat[:, : self._entries])
        values = [batch.restore(variables[i], program.variables[i].shape) for i in program.outputs]
        return Solution(
            values=self.results.name(values),
            duals=duals,
            objective=batch.restore(self.results.objective(batch.values, variables, failed)),
            status=batch.restore(abs(codes), dtype=xp.int64),
            iterations=batch.restore(states[:, ITERATIONS], dtype=xp.int64),
            gap=batch.restore(gaps),
            timed_out=batch.restore(codes < 0, dtype=xp.bool),
        )

    def objective(
        self, decision: Any, args: Sequence[Any], kwargs: Mapping[str, Any], on_failure: str
    ) -> Array:
        """The objective as the model states it, at a decision like the one a call returns."""
        results = self.results
        parts = results.parts(decision)
        values = match(self._parameters, args, kwargs)
        batch = flatten(self.xp, [*self._parameters, *results.outputs], [*values, *parts])
        count = len(values)
        variables, failed = results.place(batch.values[count:], on_failure == "nan")
        value = results.objective(batch.values[:count], variables, failed, batch.errors[count:])
        return batch.restore(self.xp.broadcast_to(value, (batch.size,)))

    def standard_form(self, batch: Batch) -> StandardForm:
        if batch.size != 1:
            raise InputError(f"standard_form takes one instance, but got a batch of shape {batch.shape}")
        program = self.model.program
        if program.geometric:
            raise ModelError("a geometric program is not linear in its variables, so it has no standard form")
        outputs = self.results.outputs
        to_outputs = program.primal[program.output_entries()]
        ends = np.cumsum([np.prod(variable.shape, dtype=int) for variable in outputs], dtype=int)

        def recover(x: Floats) -> Any:
            parts = np.split(to_outputs @ np.append(x, 1.0), ends)
            return self.results.name([part.reshape(variable.shape) for part, variable in zip(parts, outputs)])

        return standard_form(program.form, self.xp.to_numpy(self.theta(batch))[0], recover)

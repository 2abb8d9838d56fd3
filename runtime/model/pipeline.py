"""The steps of a call on one framework's arrays: parameters, theta, a solve, its statuses and the results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import nan
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dslc.errors import InputError, ModelError, SolveError
from dslc.program import Floats
from dslc.program.names import Dates, on_dates
from dslc.program.reachability import parameters_of
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import ITERATIONS, STATUS, Mode
from dslc.runtime.model.compiled import CompiledModel, Task
from dslc.runtime.model.diagnosis import Diagnosis, add_cause, diagnose_continuous, explain
from dslc.runtime.model.failures import ALL_DECIDED, ALL_SOLVED, WARN_OF_STOPS
from dslc.runtime.model.frame import Numbers, tidy
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.inputs import Batch, flatten, match
from dslc.runtime.model.namespace import Array, Guard, Namespace
from dslc.runtime.model.results import Results
from dslc.runtime.model.solution import Solution
from dslc.runtime.model.standard_form import StandardForm, standard_form
from dslc.runtime.model.theta import Theta
from dslc.status import NEAREST, Status, has_no_point

# Of a solve: rows of theta, rows of every variable and then the multipliers, the parameters in slacks,
# and the call's dates.
Workings: TypeAlias = tuple[Array, Array, dict[int, Array], Dates | None]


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
        self.solvers = {task: xp.solver(model, task) for task in model.maps}
        self.results = Results(xp, model.program)
        self._parameters = model.program.parameters
        self._entries = model.program.primal.shape[0]  # of all the variables
        self._slacks = {k: c.slack for k, c in enumerate(model.program.constraints) if c.slack is not None}
        self._in_slacks = parameters_of(model.program.graph, self._slacks.values())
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
        self, theta: Array, rounding: Rounding, time_limit: float | None, gap: float, nearest: bool = False
    ) -> tuple[Array, Array]:
        """Every variable at the integer optimum, and the states. If `nearest`, the violation follows them."""
        settings = (time_limit or 0.0, gap, *rounding)
        if nearest:
            return self.solvers[Task.NEAREST_INTEGER](settings, theta)
        return self.solvers[Task.INTEGER](settings, self.xp.stop_gradient(theta))

    def require_optima(
        self, outputs: Array, status: Array, batch: Batch, on_failure: str, theta: Array | None = None
    ) -> Array:
        """The outputs, unless an instance has no optimum and `on_failure` says to raise.

        Given theta, the error can name its cause.
        """
        return (
            outputs if on_failure == "nan" else self._require(self._all_solved, outputs, status, batch, theta)
        )

    def require_decisions(
        self, outputs: Array, status: Array, batch: Batch, on_failure: str, theta: Array | None = None
    ) -> Array:
        """Likewise, but the best point of a stopped search is a decision too, and only brings a warning."""
        if on_failure != "nan":
            return self._require(self._all_decided, outputs, status, batch, theta)
        return self._warn_of_stops(outputs, status, batch.shape)[0] if self.model.has_integers else outputs

    def _require(
        self, guard: Guard, outputs: Array, status: Array, batch: Batch, theta: Array | None
    ) -> Array:
        try:
            return guard(outputs, status, batch.shape)[0]
        except SolveError as error:
            if theta is not None:
                self.add_cause(error, theta, batch)
            raise

    def add_cause(self, error: SolveError, theta: Array, batch: Batch) -> None:
        xp = self.xp
        with suppress(*xp.tracking_errors):  # a traced theta has no numbers
            add_cause(
                error,
                self.model,
                lambda row: xp.to_numpy(xp.stop_gradient(theta)[row]),
                batch.shape,
                batch.dates,
            )

    def solution(
        self, batch: Batch, time_limit: float | None, gap: float, nearest: bool = False
    ) -> tuple[Solution, Workings]:
        """Solve exactly. A failure shows only in the status."""
        xp = self.xp
        program = self.model.program
        theta = self.theta(batch)
        rounding = self.theta.rounding(batch)
        if self.model.has_integers:
            flat, states = self.search(theta, rounding, time_limit, gap, nearest)
        else:
            task = Task.NEAREST_MULTIPLIERS if nearest else Task.MULTIPLIERS
            flat, states = self.solvers[task](Mode(rounding=rounding).settings(), theta)
        codes = states[:, STATUS]
        status = abs(codes)
        failed = has_no_point(codes) if nearest or self.model.has_integers else codes != 0
        violation = xp.where(failed, nan, flat[:, -1] if nearest else xp.zeros_like(codes))
        if nearest:
            flat = flat[:, :-1]
            status = xp.where(status == NEAREST, float(Status.INFEASIBLE), status)
        if self.model.has_integers:
            flat = xp.stop_gradient(flat)
            gaps = xp.where(status == Status.INFEASIBLE.value, nan, states[:, -1])
            duals = None
        else:
            no_optimum = codes != 0 if nearest else failed
            gaps = xp.where(no_optimum, nan, codes)
            duals = self.results.duals(flat[:, self._entries :], theta, no_optimum, batch)
        variables = self.results.variables(flat[:, : self._entries])
        values = [batch.restore(variables[i], program.variables[i].shape) for i in program.outputs]
        solution = Solution(
            values=self.results.name(values),
            duals=duals,
            objective=batch.restore(self.results.objective(batch.values, variables, failed)),
            status=batch.restore(status, dtype=xp.int64),
            iterations=batch.restore(states[:, ITERATIONS], dtype=xp.int64),
            gap=batch.restore(gaps),
            timed_out=batch.restore(codes < 0, dtype=xp.bool),
            violation=batch.restore(violation),
        )
        # The caller may change an argument in place before asking for a table, so these are copies.
        parameters = {i: xp.stop_gradient(batch.values[i]) + 0.0 for i in self._in_slacks}
        return solution, (xp.stop_gradient(theta) + 0.0, xp.stop_gradient(flat), parameters, batch.dates)

    @np.errstate(all="ignore")
    def table(
        self, workings: Workings, solution: Solution, instances: Sequence[Any] | None
    ) -> dict[str, NDArray[Any]]:
        """The columns of `Solution.to_frame`."""
        theta, flat, parameters, dates = workings
        program = on_dates(self.model.program, dates)
        variables, multipliers = flat[:, : self._entries], flat[:, self._entries :]
        given = [parameters.get(i, flat) for i in range(len(self._parameters))]  # the others are not read
        graph = Graph(self.xp, program.graph, list(self._slacks.values()))
        slacks = graph.evaluate(given, self.results.variables(variables))

        def plain(array: Array) -> Floats:
            return np.asarray(self.xp.to_numpy(array), float)

        numbers = Numbers(
            theta=plain(theta),
            variables=plain(variables),
            multipliers=plain(multipliers),
            status=plain(solution.status).ravel(),
            objective=plain(solution.objective).ravel(),
            violation=plain(solution.violation).ravel(),
            slacks=dict(zip(self._slacks, map(plain, slacks))),
        )
        return tidy(program, numbers, instances)

    def diagnosis(self, batch: Batch, time_limit: float | None, gap: float) -> Diagnosis:
        _require_one(batch, "diagnose")
        theta, rounding = self.xp.stop_gradient(self.theta(batch)), self.theta.rounding(batch)
        numbers = np.array(self.xp.to_numpy(theta)[0])
        if not self.model.has_integers:
            return diagnose_continuous(self.model, numbers, rounding, time_limit, batch.dates)
        code = self.xp.to_numpy(self.search(theta, rounding, time_limit, gap)[1])[0, STATUS]
        return explain(self.model, numbers, Status(abs(int(code))), time_limit, dates=batch.dates)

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
        _require_one(batch, "standard_form")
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


def _require_one(batch: Batch, method: str) -> None:
    if batch.size != 1:
        raise InputError(f"{method} takes one instance, but got a batch of shape {batch.shape}")

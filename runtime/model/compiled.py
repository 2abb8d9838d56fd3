"""The compiled model: solves and their derivatives on plain arrays, which every framework calls."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Self

import numpy as np

from dslc.program import Indices, Program, storage
from dslc.runtime.ipm.solver import Solver
from dslc.runtime.model.nearest import Nearest
from dslc.runtime.model.solution_maps import (
    AtTrueMu,
    Continuous,
    Outline,
    Settings,
    SolutionMap,
    WithMultipliers,
)
from dslc.runtime.model.surrogate import Regret, Surrogate
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.vectors import Map

if TYPE_CHECKING:
    from dslc.runtime.model.least_violation import LeastViolation


class Task(StrEnum):
    """What a solve gives, and which derivative it has. All but a search take a `Mode`, and relax."""

    DECISION = "decision"  # the variables that a call returns, with their own derivative
    SURROGATE = "surrogate"  # the same optimum, with a smoothed derivative in the costs that make it jump
    VARIABLES = "variables"  # every variable
    MULTIPLIERS = "multipliers"  # every variable, and then the multipliers
    INTEGER = "integer"  # every variable at the integer optimum, for a model that has integers
    REGRET = "regret"  # every variable, and then a 0 that has the smoothed derivative of the regret
    AT_TRUE_MU = "at true mu"  # every variable on the central path, and then its mu
    # These give an infeasible instance its nearest decision. The last two end in the violation.
    NEAREST_DECISION = "nearest decision"
    NEAREST_SURROGATE = "nearest surrogate"
    NEAREST_MULTIPLIERS = "nearest multipliers"
    NEAREST_INTEGER = "nearest integer"


NEED_TRUE_THETA = (Task.REGRET, Task.AT_TRUE_MU)  # as their second table


class CompiledModel:
    """A program with its solver. It has no settings, and any number of threads and layers may share it.

    Each table is float64 in C order, with a row for each instance. `tables` holds theta, and then the true
    theta for a task that needs it.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.key = storage.fingerprint(program)
        self.has_integers = bool(program.form.integer.any())
        self.has_path = len(program.form.bounds.columns) > 0  # without bounds there is no barrier

        variables = program.primal
        outputs = variables[program.output_entries()]
        solver = self.solver = Solver(program.form, max(variables.shape[0], outputs.shape[0]), variables)

        to_variables = Map.of(variables)
        self._surrogate = Surrogate(program, solver, outputs)
        self._regret = Regret(program, solver, variables)
        self.maps: dict[Task, SolutionMap] = {
            Task.DECISION: Continuous(solver, Map.of(outputs)),
            Task.SURROGATE: self._surrogate,
            Task.VARIABLES: Continuous(solver, to_variables),
            Task.MULTIPLIERS: WithMultipliers(solver, to_variables),
            Task.REGRET: self._regret,
            Task.AT_TRUE_MU: AtTrueMu(solver, to_variables),
        }
        self._elastic: LeastViolation | None = None
        every, returned = np.arange(variables.shape[0]), program.output_entries()

        def nearest(task: Task, entries: Indices, **kind: bool) -> Nearest:
            return Nearest(self.maps[task], self._least_violation, entries, **kind)

        self.maps[Task.NEAREST_DECISION] = nearest(Task.DECISION, returned)
        self.maps[Task.NEAREST_SURROGATE] = nearest(Task.SURROGATE, returned, smoothed=True)
        self.maps[Task.NEAREST_MULTIPLIERS] = nearest(Task.MULTIPLIERS, every, with_violation=True)
        if self.has_integers:
            from dslc.runtime.model.integer_optimum import IntegerOptimum  # other models start faster without

            self.maps[Task.INTEGER] = IntegerOptimum(program, solver)
            self.maps[Task.NEAREST_INTEGER] = nearest(Task.INTEGER, every, integer=True, with_violation=True)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _least_violation(self) -> LeastViolation:
        """It is built when an instance first needs it."""
        from dslc.runtime.model.least_violation import LeastViolation

        self._elastic = self._elastic or LeastViolation(self.program)
        return self._elastic

    def solve(
        self, task: Task, settings: Settings, tables: Sequence[Table], keep: bool = True
    ) -> tuple[Table, Table]:
        """The outputs, NaN where an instance fails, and the states, whose first columns include STATUS.

        Unless `keep`, the states may lack what only a derivative needs.
        """
        return self.maps[task].solve(settings, tables, keep)

    def vjp(
        self, task: Task, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table
    ) -> Table:
        """Each instance's cotangents of the outputs times its Jacobian in theta. It is 0 for a failure."""
        return self.maps[task].vjp(settings, tables, states, cotangents)

    def jvp(
        self, task: Task, settings: Settings, tables: Sequence[Table], states: Table, tangents: Table
    ) -> Table:
        """Each instance's Jacobian times its tangents of theta."""
        return self.maps[task].jvp(settings, tables, states, tangents)

    def outline(self, task: Task, settings: Settings) -> Outline:
        return self.maps[task].outline(settings)

    def jumping_parameters(self) -> list[int]:
        """The positions of the parameters in which SURROGATE smooths the derivative."""
        return self._surrogate.jumps.parameters if self._surrogate.jumps else []

    def regret_jumps(self) -> bool:
        """Whether REGRET has anything to smooth."""
        return self._regret.jumps is not None

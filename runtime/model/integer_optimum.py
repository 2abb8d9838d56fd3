"""The integer search as a solution map."""

from collections.abc import Sequence

from dslc.program import Program
from dslc.runtime.integer.solver import GAP, IntegerSolver
from dslc.runtime.ipm.solver import Solver
from dslc.runtime.model.solution_maps import Outline, Settings, SolutionMap, recover
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.tables import on_cpu


class IntegerOptimum(SolutionMap):
    """Every variable, with no derivative. The last column of the states is the gap.

    The settings are the time limit or 0 for none, the gap that is allowed, and the inputs' rounding.
    """

    def __init__(self, program: Program, solver: Solver) -> None:
        self._integers = IntegerSolver(program.form, solver)
        self._recovery = program.primal
        self._outputs = program.primal.shape[0]

    def outline(self, settings: Settings) -> Outline:
        return Outline(self._outputs, GAP + 1, False)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        time_limit, gap, *rounding = settings
        x, states = self._integers.solve(on_cpu(tables[0]), time_limit or None, gap, tuple(rounding))
        return recover(self._recovery, x), states

"""Solution maps whose value is the optimum, and whose derivative in a linear cost is the central path's.

The optimum jumps as such a cost changes, so its exact derivative is 0 and a network would learn nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from scipy import sparse

from dslc.program import Program
from dslc.runtime.ipm.solver import Mode, Solver
from dslc.runtime.model.solution_maps import Continuous, Outline, Settings, SolutionMap, side_by_side
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.tables import new_table
from dslc.runtime.simd.vectors import Map

if TYPE_CHECKING:
    from dslc.runtime.model.jumps import Jumps

GRADIENT_SMOOTHING = 0.3  # the default


class Surrogate(Continuous):
    """It gives `outputs @ [x, 1]`. Every effect of theta other than the jumps has its exact derivative."""

    def __init__(self, program: Program, solver: Solver, outputs: sparse.csr_array) -> None:
        super().__init__(solver, Map.of(outputs))
        self._program = program
        self._output_matrix = outputs
        self._affine = False

    @cached_property
    def jumps(self) -> Jumps | None:
        """None if no input can make the outputs jump. A solve without a gradient never works this out."""
        from dslc.runtime.model.jumps import Jumps

        return Jumps.of(self._program, self._solver.plan, self._output_matrix)

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        jumps = self.jumps
        if jumps is None:
            return super().vjp(settings, tables, states, cotangents)
        point = tables[0], Mode.of(settings), states
        smoothed = self._solver.surrogate(
            jumps.guide, jumps.from_outputs, jumps.from_costs, *point, cotangents
        )
        return self._add_exact_part(smoothed, jumps, point, cotangents)

    def jvp(self, settings: Settings, tables: Sequence[Table], states: Table, tangents: Table) -> Table:
        jumps = self.jumps
        if jumps is None:
            return super().jvp(settings, tables, states, tangents)
        point = tables[0], Mode.of(settings), states
        changes = self._solver.surrogate(jumps.guide, jumps.to_costs, jumps.to_outputs, *point, tangents)
        if jumps.has_exact_part:
            changes += self._solver.tangent(self._linear_part, *point, tangents, jumps.other_data)
        return changes

    def _add_exact_part(
        self, gradients: Table, jumps: Jumps, point: tuple[Table, Mode, Table], cotangents: Table
    ) -> Table:
        if jumps.has_exact_part:
            nothing = new_table(cotangents, len(cotangents), 0)
            gradients += self._solver.backward(self._recovery, *point, cotangents, nothing, jumps.other_data)
        return gradients


class Regret(Surrogate):
    """The outputs have only the exact part of the derivative. A last output, 0, has the regret's surrogate.

    That is the path's Jacobian times the error in the costs. It is taken in the lowered costs, since the
    slope of a kinked term, evaluated at the outputs alone, would bias it.
    """

    def outline(self, settings: Settings) -> Outline:
        return super().outline(settings)._replace(outputs=self._outputs + 1)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        outputs, states = super().solve(settings, tables, keep)
        zeros = new_table(outputs, len(outputs), 1)
        zeros[:] = 0.0
        return side_by_side(outputs, zeros), states

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        jumps = self.jumps
        of_outputs = side_by_side(cotangents[:, :-1])
        if jumps is None:
            return super().vjp(settings, tables, states, of_outputs)
        thetas, true_thetas = tables
        point = thetas, Mode.of(settings), states
        errors = side_by_side(cotangents[:, -1:] * (true_thetas - thetas))
        smoothed = self._solver.surrogate(jumps.guide, jumps.to_costs, jumps.from_costs, *point, errors)
        return self._add_exact_part(smoothed, jumps, point, of_outputs)

    jvp = SolutionMap.jvp

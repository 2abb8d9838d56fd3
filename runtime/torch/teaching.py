"""Routines whose value is the optimum, and whose gradient in a linear cost is the surrogate."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dslc.runtime.ipm.solver import Mode, Solver
from dslc.runtime.model.jumps import Jumps
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.tables import new_table
from dslc.runtime.simd.vectors import Map
from dslc.runtime.torch.autograd import define
from dslc.runtime.torch.routine import Call, Outline
from dslc.runtime.torch.solves import Continuous
from dslc.runtime.torch.tensors import as_table, as_tensor

GRADIENT_SMOOTHING = 0.3  # the default


class Teaching(Continuous):
    """Every way from theta to the outputs that is not among the `jumps` has its exact derivative."""

    def __init__(self, key: str, solver: Solver, recovery: Map, jumps: Jumps) -> None:
        super().__init__(key, solver, recovery)
        self._jumps, self._affine = jumps, False

    def backward(self, call: Call, states: Tensor, seeds: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        table = as_table(seeds)
        return [self._pull_back(call, states, table, self._jumps.from_outputs, table)]

    def tangent(self, call: Call, states: Tensor, directions: Tensor, wanted: Sequence[int]) -> Tensor:
        (theta,), jumps = call.tables, self._jumps
        point = as_table(theta), Mode.of(call.settings), as_table(states), as_table(directions)
        changes = self._solver.surrogate(jumps.guide, jumps.to_costs, jumps.to_outputs, *point)
        if not jumps.alone:
            changes += self._solver.tangent(self._linear, *point, jumps.other_data)
        return as_tensor(changes, theta)

    def _pull_back(self, call: Call, states: Tensor, seeds: Table, to_columns: Map, vectors: Table) -> Tensor:
        """The exact part for the outputs' `seeds`, plus the surrogate's for `to_columns(vectors)`."""
        theta, jumps = call.tables[0], self._jumps
        point = as_table(theta), Mode.of(call.settings), as_table(states)
        gradients = self._solver.surrogate(jumps.guide, to_columns, jumps.from_costs, *point, vectors)
        if not jumps.alone:
            nothing = new_table(seeds, len(seeds), 0)
            gradients += self._solver.backward(self._recovery, *point, seeds, nothing, jumps.other_data)
        return as_tensor(gradients, theta)


class Regretting(Teaching):
    """Its second table, which must be detached, is the true theta less the first.

    A last output is 0, and has the surrogate gradient of the regret. That works on the lowered costs, as the
    slope of a kinked term in the outputs alone would bias it. The other outputs have only the exact part.
    """

    operators = define("solve_for", 2)

    def outline(self, settings: Sequence[float]) -> Outline:
        return super().outline(settings)._replace(outputs=self._values + 1)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        outputs, states = super().forward(Call(call.tables[:1], call.settings), keep)
        return torch.nn.functional.pad(outputs, (0, 1)), states

    def backward(self, call: Call, states: Tensor, seeds: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        errors = as_table(seeds[:, -1:] * call.tables[1])
        return [self._pull_back(call, states, as_table(seeds[:, :-1]), self._jumps.to_costs, errors)]

    def tangent(self, call: Call, states: Tensor, directions: Tensor, wanted: Sequence[int]) -> Tensor:
        return Continuous.tangent(self, call, states, directions, wanted)

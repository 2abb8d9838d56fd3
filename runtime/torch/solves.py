"""The solvers as routines: a row of theta in, and an affine image of the solution out."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dslc.program import Curve, varies
from dslc.runtime.ipm.solver import Mode, Solver
from dslc.runtime.simd.tables import new_table
from dslc.runtime.simd.vectors import Map
from dslc.runtime.torch.autograd import define
from dslc.runtime.torch.routine import Call, Outline, Routine
from dslc.runtime.torch.tensors import as_table, as_tensor

SOLVE = define("solve", 1)


class Continuous(Routine):
    """Integers are relaxed. The settings are a `Mode`. With `duals`, the multipliers follow the outputs."""

    operators = SOLVE

    def __init__(self, key: str, solver: Solver, recovery: Map, duals: bool = False) -> None:
        super().__init__(key)
        form = solver.form
        self._solver, self._recovery, self._values = solver, recovery, len(recovery.constant)
        self._linear = recovery.linear_part()
        self._multipliers = form.b.shape[0] + len(form.bounds.columns) if duals else 0
        curved = (form.terms.curves != Curve.SQUARE).any()
        self._affine = not (curved or any(map(varies, (form.A.values, form.Q.values, form.terms.weights))))

    def outline(self, settings: Sequence[float]) -> Outline:
        smoothed, early = bool(settings[0] > 0), bool(settings[1] > 0)
        affine = self._affine and not (smoothed or early)
        return Outline(self._values + self._multipliers, self._solver.state_length(smoothed), affine)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        (theta,), settings = call
        keep = keep or self._multipliers > 0
        tables = self._solver.forward(self._recovery, as_table(theta), Mode.of(settings), keep)
        outputs, states = as_tensor(tables[0], theta), as_tensor(tables[1], theta)
        if self._multipliers:
            outputs = torch.cat([outputs, states[:, self._solver.multipliers]], 1)
        return outputs, states

    def backward(self, call: Call, states: Tensor, seeds: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        (theta,), settings = call
        thetas = as_table(theta)
        point = self._recovery, thetas, Mode.of(settings), as_table(states)
        nothing = new_table(thetas, len(thetas), 0)
        if not self._multipliers:
            return [as_tensor(self._solver.backward(*point, as_table(seeds), nothing), theta)]
        # Two passes, since at a vertex the outputs' part is known not to reach the cost.
        by_outputs, by_multipliers = map(as_table, seeds.split([self._values, self._multipliers], 1))
        gradients = self._solver.backward(*point, by_outputs, nothing)
        if by_multipliers.any():
            gradients += self._solver.backward(*point, nothing, by_multipliers)
        return [as_tensor(gradients, theta)]

    def tangent(self, call: Call, states: Tensor, directions: Tensor, wanted: Sequence[int]) -> Tensor:
        theta, mode = call.tables[0], Mode.of(call.settings)
        if self._multipliers or mode.cutoff or len(call.tables) > 1:
            return super().tangent(call, states, directions, wanted)
        tables = as_table(theta), mode, as_table(states), as_table(directions)
        return as_tensor(self._solver.tangent(self._linear, *tables), theta)


class AtMu(Continuous):
    """The point of the path at the mu in a second table. It is for detached tables, and has no derivative."""

    operators = define("solve_at", 2)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        (theta, mus), settings = call
        tables = self._solver.forward(self._recovery, as_table(theta), Mode.of(settings), keep, as_table(mus))
        return as_tensor(tables[0], theta), as_tensor(tables[1], theta)

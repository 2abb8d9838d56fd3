"""Solution maps: from a row of theta to an affine image of the solution, with their derivatives.

They work on tables of float64 with a row for each instance: NumPy arrays, or tensors for the CUDA kernels.
"""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from dslc.program import Curve, Floats, Indices, varies
from dslc.program.instance import with_one
from dslc.runtime.ipm.solver import Mode, Solver
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.tables import new_table
from dslc.runtime.simd.vectors import Map

# Flat numbers, such as those of `Mode.settings()`, so that a compiled graph can take them as data.
Settings: TypeAlias = Sequence[float]

PROBES = 1 << 22  # how many numbers the copies of a batch may hold in `jvp_from_vjps`


class Outline(NamedTuple):
    """What a tracer must know of a solve without running it."""

    outputs: int  # the length of a row of outputs
    kept: int  # and of a row of states
    affine: bool  # the outputs are piecewise affine in the inputs, so their second derivative is zero


class SolutionMap:
    """`tables` holds theta and, for a loss, the true theta. Derivatives are with respect to the first."""

    def outline(self, settings: Settings) -> Outline:
        raise NotImplementedError

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        raise NotImplementedError

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        raise NotImplementedError("this solve has no derivative")

    def jvp(self, settings: Settings, tables: Sequence[Table], states: Table, tangents: Table) -> Table:
        def vjp(rows: Indices, cotangents: Table) -> Table:
            return self.vjp(settings, [table[rows] for table in tables], states[rows], cotangents)

        return jvp_from_vjps(vjp, tangents, self.outline(settings).outputs, states.shape[1])


class Continuous(SolutionMap):
    """The point that a `Mode` selects, through `recovery`, with its own derivative. Integers are relaxed."""

    def __init__(self, solver: Solver, recovery: Map) -> None:
        self._solver = solver
        self._recovery = recovery
        self._linear_part = recovery.linear_part()
        self._outputs = len(recovery.constant)
        form = solver.form
        curved = (form.terms.curves != Curve.SQUARE).any() or form.cones.entries
        self._affine = not (curved or any(map(varies, (form.A.values, form.Q.values, form.terms.weights))))

    def outline(self, settings: Settings) -> Outline:
        mode = Mode.of(settings)
        smoothed = bool(mode.smoothing > 0)
        exact = not (smoothed or bool(mode.cutoff > 0))
        return Outline(self._outputs, self._solver.state_length(smoothed), self._affine and exact)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        return self._solver.forward(self._recovery, tables[0], Mode.of(settings), keep)

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        thetas = tables[0]
        nothing = new_table(thetas, len(thetas), 0)
        return self._solver.backward(self._recovery, thetas, Mode.of(settings), states, cotangents, nothing)

    def jvp(self, settings: Settings, tables: Sequence[Table], states: Table, tangents: Table) -> Table:
        mode = Mode.of(settings)
        if mode.cutoff:  # an early iterate has only a backward pass
            return super().jvp(settings, tables, states, tangents)
        return self._solver.tangent(self._linear_part, tables[0], mode, states, tangents)


class WithMultipliers(Continuous):
    """The multipliers of the rows and the bounds follow the outputs."""

    def outline(self, settings: Settings) -> Outline:
        outputs, kept, affine = super().outline(settings)
        columns = self._solver.multipliers
        return Outline(outputs + columns.stop - columns.start, kept, affine)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        outputs, states = super().solve(settings, tables, True)
        return side_by_side(outputs, states[:, self._solver.multipliers]), states

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        """Two passes, since at a vertex the outputs' part is known not to reach the cost."""
        gradients = super().vjp(settings, tables, states, side_by_side(cotangents[:, : self._outputs]))
        of_multipliers = side_by_side(cotangents[:, self._outputs :])
        if of_multipliers.any():
            point = self._recovery, tables[0], Mode.of(settings), states
            gradients += self._solver.backward(*point, new_table(states, len(states), 0), of_multipliers)
        return gradients

    jvp = SolutionMap.jvp


class AtTrueMu(SolutionMap):
    """The point of the central path at `smoothing` times the mu that is typical of the true theta.

    That product is a last output. There is no derivative.
    """

    def __init__(self, solver: Solver, recovery: Map) -> None:
        self._solver = solver
        self._recovery = recovery

    def outline(self, settings: Settings) -> Outline:
        return Outline(len(self._recovery.constant) + 1, self._solver.state_length(True), False)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        thetas, true_thetas = tables
        mode = Mode.of(settings)
        mus = side_by_side(mode.smoothing * self._solver.typical_mus(true_thetas, mode.rounding))
        outputs, states = self._solver.forward(self._recovery, thetas, mode, keep, mus)
        return side_by_side(outputs, mus), states


def recover(recovery: sparse.csr_array, x: Floats) -> Floats:
    """The variables for each row of x. Where there is no point they are all NaN, even the constant ones."""
    values = np.ascontiguousarray((recovery @ with_one(x)).T)
    values[np.isnan(x).any(axis=1)] = nan
    return values


def side_by_side(*parts: Table) -> Table:
    """A new table in C order, as the kernels need."""
    table = new_table(parts[0], len(parts[0]), sum([part.shape[1] for part in parts]))
    start = 0
    for part in parts:
        table[:, start : start + part.shape[1]] = part
        start += part.shape[1]
    return table


def jvp_from_vjps(vjp: Callable[[Indices, Any], Any], tangents: Any, outputs: int, kept: int) -> Any:
    """Each Jacobian times its row of tangents, by a backward pass for each output.

    `vjp(rows, cotangents)` differentiates those rows of the batch, each of which has `kept` states.
    The tables are NumPy arrays, or tensors on any device.
    """
    batch, inputs = tangents.shape
    results = new_table(tangents, batch, outputs)
    step = max(PROBES // max(inputs + outputs + kept, 1), 1)
    for first in range(0, batch * outputs, step):
        rows, columns = np.divmod(np.arange(first, min(first + step, batch * outputs)), outputs)
        units = new_table(tangents, len(rows), outputs)
        units[:] = 0.0
        units[np.arange(len(rows)), columns] = 1.0
        results[rows, columns] = (vjp(rows, units) * tangents[rows]).sum(1)
    return results

"""Solution maps that give an infeasible instance its nearest decision. Any other is left as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dslc.program import Floats, Indices
from dslc.runtime.ipm.solver import ITERATIONS, MU, STATUS, Mode
from dslc.runtime.model.solution_maps import Outline, Settings, SolutionMap, side_by_side
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.tables import new_table, on_cpu, put_rows, rows_where, take_rows
from dslc.status import NEAREST, Status, has_no_point

if TYPE_CHECKING:
    from dslc.runtime.model.least_violation import LeastViolation

PRICE = MU  # the column of the states that holds an infeasible instance's price
VIOLATED = 1e-9  # a violation that shows an instance which did not converge to be infeasible


@dataclass(frozen=True)
class Nearest(SolutionMap):
    """Wraps a map whose first outputs are these `entries` of the variables.

    The status of an instance that it fills in is NEAREST, or its negative if time ran out.
    """

    inner: SolutionMap
    elastic: Callable[[], LeastViolation]
    entries: Indices
    smoothed: bool = False  # the inner map has the surrogate gradient
    integer: bool = False  # it is a search, so only the violation has a derivative: the relaxation's
    with_violation: bool = False  # as a last output

    def outline(self, settings: Settings) -> Outline:
        outputs, kept, affine = self.inner.outline(settings)
        return Outline(outputs + self.with_violation, kept, affine)

    def solve(self, settings: Settings, tables: Sequence[Table], keep: bool) -> tuple[Table, Table]:
        outputs, states = self.inner.solve(settings, tables, keep)
        if self.with_violation:
            outputs = side_by_side(outputs, 0.0 * abs(states[:, STATUS, None]))
        if np.count_nonzero(codes := on_cpu(states[:, STATUS])):
            rows = np.flatnonzero((codes == Status.INFEASIBLE) | (codes == Status.NOT_CONVERGED))
            if len(rows):
                filled = take_rows(outputs, rows), take_rows(states, rows)
                self._fill(settings, take_rows(tables[0], rows), *filled)
                put_rows(outputs, rows, filled[0])
                put_rows(states, rows, filled[1])
        return outputs, states

    def _fill(self, settings: Settings, thetas: Floats, outputs: Floats, states: Floats) -> None:
        exact = settings if self.integer else Mode(rounding=Mode.of(settings).rounding).settings()
        found, ends, prices = self.elastic().solve(thetas, exact, self.integer)
        codes = ends[:, STATUS]
        infeasible = states[:, STATUS] == Status.INFEASIBLE
        solved = ~has_no_point(codes) & (infeasible | (found[:, -1] > VIOLATED))
        outputs[solved, : len(self.entries)] = found[solved][:, self.entries]
        if self.with_violation:
            outputs[solved, -1] = found[solved, -1]
        states[solved, STATUS] = np.where(codes[solved] < 0, -NEAREST, NEAREST)
        states[solved, ITERATIONS] += ends[solved, ITERATIONS]
        if not self.integer:
            states[solved, PRICE] = prices[solved]

    def vjp(self, settings: Settings, tables: Sequence[Table], states: Table, cotangents: Table) -> Table:
        if self.integer:
            gradients = _zeros(tables[0], tables[0].shape[1])
        else:
            inner = side_by_side(cotangents[:, :-1]) if self.with_violation else cotangents
            gradients = self.inner.vjp(settings, tables, states, inner)
        if len(rows := rows_where(abs(states[:, STATUS]) == NEAREST)):
            point = settings, take_rows(tables[0], rows), take_rows(states, rows)
            put_rows(gradients, rows, self._derivative(*point, take_rows(cotangents, rows), reverse=True))
        return gradients

    def jvp(self, settings: Settings, tables: Sequence[Table], states: Table, tangents: Table) -> Table:
        if self.integer:
            changes = _zeros(tangents, self.inner.outline(settings).outputs)
        else:
            changes = self.inner.jvp(settings, tables, states, tangents)
        if self.with_violation:
            changes = side_by_side(changes, _zeros(changes, 1))
        if len(rows := rows_where(abs(states[:, STATUS]) == NEAREST)):
            point = settings, take_rows(tables[0], rows), take_rows(states, rows)
            put_rows(changes, rows, self._derivative(*point, take_rows(tangents, rows), reverse=False))
        return changes

    def _derivative(
        self, settings: Settings, thetas: Floats, states: Floats, vectors: Floats, reverse: bool
    ) -> Floats:
        """The decision's is that of the priced model, and the violation's that of the least violation."""
        elastic = self.elastic()
        mode = Mode() if self.integer else Mode.of(settings)
        level = mode.gradient_smoothing if self.smoothed else mode.smoothing
        mode = Mode(gradient_smoothing=level, rounding=mode.rounding)
        thetas = np.column_stack([thetas, np.ones(len(thetas)) if self.integer else states[:, PRICE]])
        last = np.array([-1])
        parts = [] if self.integer else [(elastic.smoothed if level else elastic.priced, self.entries)]
        parts += [(elastic.least, last)] * self.with_violation

        results = np.zeros((len(thetas), thetas.shape[1] - 1 if reverse else self.outline(settings).outputs))
        for solution_map, entries in parts:
            own = last if entries is last else np.arange(len(entries))
            point = mode.settings(), [thetas]
            kept = solution_map.solve(*point, True)[1]  # a call keeps only the price
            if reverse:
                cotangents = np.zeros((len(thetas), solution_map.outline(point[0]).outputs))
                np.add.at(cotangents.T, entries, vectors[:, own].T)
                results += solution_map.vjp(*point, kept, cotangents)[:, :-1]
            else:
                tangents = side_by_side(vectors, _zeros(vectors, 1))
                results[:, own] = solution_map.jvp(*point, kept, tangents)[:, entries]
        return results


def _zeros(like: Table, columns: int) -> Table:
    table = new_table(like, len(like), columns)
    table[:] = 0.0
    return table

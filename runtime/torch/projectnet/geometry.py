"""The units of a feasible set, which make the steps and the projection independent of the user's."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dslc.program import Flags, Floats, Form, Indices, Program, varies
from dslc.program.parts import cone_rows
from dslc.runtime.ipm.layout import Plan
from dslc.runtime.ipm.scaling import equilibrate
from dslc.runtime.simd import jit
from dslc.runtime.simd.memory import index
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.linear import Linear, indices, or_one, sum_into

# A slack's unit grows with this power of its row's length. At 0 a long row's slack hardly moves, and at 1/2
# it takes up half of every correction. Both converge more slowly.
SLACK_GROWTH = 0.25
BALANCING_ROUNDS = 8  # the unit of a cone reaches the columns behind its head slowly, a row at a time


def auxiliary_columns(program: Program) -> Flags:
    """The columns that the compiler added, such as residuals and epigraphs, and the slacks of their rows."""
    A = program.form.A
    own = program.form.c.shape[0] - program.form.slacks
    auxiliary = ~np.isin(np.arange(program.form.c.shape[0]), program.primal.indices)
    of_slack = A.columns >= own
    groups = _row_groups(program.form)[A.rows]
    auxiliary[own:] = np.isin(groups[of_slack], groups[auxiliary[A.columns] & ~of_slack])
    return auxiliary


def _row_groups(form: Form) -> Indices:
    """For each row itself, or the first row of its cone. The slacks of a cone must share one metric."""
    rows = cone_rows(form)
    groups = np.arange(form.b.shape[0])
    groups[rows] = np.repeat(rows[form.cones.starts], form.cones.sizes)
    return groups


def balanced_units(form: Form, plan: Plan) -> Floats:
    """The plan's units of the columns, but with the rows of each cone balanced as one."""
    if not form.cones.entries or plan.varying_matrix:
        return plan.column_units
    merged = replace(plan, rows=index(_row_groups(form)[plan.rows]))
    units = np.ones_like(plan.column_units)
    change = np.empty_like(units)
    for _ in range(BALANCING_ROUNDS):
        A = plan.matrix * units.repeat(np.diff(plan.column_starts))
        jit.call(equilibrate, merged, A, change, *np.empty((3, len(plan.row_units))))
        units *= change
    return units


class _Heads(Constants):
    """The columns that meet the cones only as the t of one |x| <= t. Each takes the unit of that x.

    It stands in for `balanced_units` where A holds a parameter.
    """

    def __init__(self, form: Form) -> None:
        own = form.A.columns < form.c.shape[0] - form.slacks
        rows = form.A.rows[own]
        columns = form.A.columns[own]
        groups = _row_groups(form)[rows]
        in_cone = np.isin(rows, cone_rows(form))
        is_head = in_cone & (groups == rows) & (np.bincount(columns, in_cone)[columns] == 1)
        tails = np.flatnonzero(in_cone & ~is_head)
        heads = np.flatnonzero(is_head & np.isin(groups, groups[tails]))
        self._m = form.b.shape[0]
        self._tails, self._tail_columns, self._tail_groups = map(
            indices, (tails, columns[tails], groups[tails])
        )
        self._heads, self._head_columns, self._head_groups = map(
            indices, (heads, columns[heads], groups[heads])
        )
        self._counts = torch.from_numpy(np.bincount(groups[tails], minlength=self._m)[groups[heads]])

    def rescaled(self, units: Tensor, A: Tensor) -> Tensor:
        """The units of the columns, given the entries of A. Both leave out the slacks."""
        squares = (A[:, self._tails] * units[:, self._tail_columns]).square()
        tails = or_one(sum_into(self._tail_groups, squares, self._m)[:, self._head_groups] / self._counts)
        heads = tails.sqrt() / or_one(A[:, self._heads].abs())
        return units.expand(A.shape[0], -1).index_copy(1, self._head_columns, heads)


class Geometry(Constants):
    """All is differentiable in theta. Without `units` for the columns, every unit is 1."""

    def __init__(self, form: Form, units: Floats | None) -> None:
        n = form.c.shape[0]
        self._m = form.b.shape[0]
        self._balanced = units is not None
        self.own = n - form.slacks
        own = form.A.columns < self.own
        self._rows = indices(form.A.rows[own])
        self._columns = indices(form.A.columns[own])
        groups = _row_groups(form)
        lengths = np.bincount(form.A.rows[own], minlength=self._m)
        entries = np.maximum(np.bincount(groups, lengths, self._m), 1.0)
        used_rows = np.maximum(np.bincount(groups, lengths > 0, self._m), 1.0)
        self._entry_groups = indices(groups[form.A.rows[own]])
        self._groups = indices(groups) if form.cones.entries else None
        self._entries = torch.from_numpy(entries)  # of each group
        self._lengths = torch.from_numpy(
            (entries / used_rows)[groups]
        )  # of a typical row of each row's group
        self._slack_rows = indices(form.A.rows[~own])
        self._A = Linear(form.A.values[np.flatnonzero(own)])
        has_moving_heads = form.cones.entries and self._balanced and varies(form.A.values)
        self._heads = _Heads(form) if has_moving_heads else None
        self._slack_b = Linear(form.b[form.A.rows[~own]]) if form.cones.entries else None
        self._units = torch.from_numpy(np.ones(self.own) if units is None else units[: self.own].copy())[None]
        # How many entries of a point add up to each column: one, or for a slack those of its row.
        self.summands = torch.cat([torch.ones_like(self._units[0]), self._lengths[self._slack_rows]])

        self._shared_units: tuple[Tensor, Tensor] | None = None
        if not varies(form.A.values):
            theta = torch.zeros(1, form.c.shape[1] - 1, dtype=torch.float64, device="cpu")
            self._shared_units = self.units(theta)

    def units(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The unit of each column's moves, and that of the data of each column and then each row."""
        if self._shared_units is not None:
            return self._shared_units
        A = self._A(theta)
        own = self._units if self._heads is None else self._heads.rescaled(self._units, A)
        squares = (A * own[:, self._columns]).square()
        rows = or_one(sum_into(self._entry_groups, squares, self._m) / self._entries).sqrt()
        if self._groups is not None:
            rows = rows.index_select(1, self._groups)
        own = own.expand(rows.shape[0], -1)
        slacks = rows[:, self._slack_rows]
        grown = slacks * self._lengths[self._slack_rows] ** SLACK_GROWTH if self._balanced else slacks**0
        return torch.cat([own, grown], 1), torch.cat([own, slacks, rows], 1)

    def settle_slacks(self, theta: Tensor, point: Tensor) -> Tensor:
        """The point with each slack at the value of its row."""
        values = sum_into(self._rows, self._A(theta) * point.index_select(1, self._columns), self._m)
        slacks = values.index_select(1, self._slack_rows)
        if self._slack_b is not None:
            slacks = slacks - self._slack_b(theta)
        return torch.cat([point[:, : self.own], slacks], 1)

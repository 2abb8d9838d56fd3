"""The units of a feasible set, which make the steps and the projection independent of the user's."""

import numpy as np
import torch
from torch import Tensor

from dslc.program import Flags, Floats, Form, Program, varies
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.linear import Linear, indices, or_one, sum_into

# A slack's unit grows with this power of its row's length. At 0 a long row's slack hardly moves, and at 1/2
# it takes up half of every correction. Both converge more slowly.
SLACK_GROWTH = 0.25


def auxiliary_columns(program: Program) -> Flags:
    """The columns that the compiler added, such as residuals and epigraphs, and the slacks of their rows."""
    A = program.form.A
    own = program.form.c.shape[0] - program.form.slacks
    auxiliary = ~np.isin(np.arange(program.form.c.shape[0]), program.primal.indices)
    of_slack = A.columns >= own
    auxiliary[own:] = np.isin(A.rows[of_slack], A.rows[auxiliary[A.columns] & ~of_slack])
    return auxiliary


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
        self._lengths = torch.from_numpy(np.maximum(np.bincount(form.A.rows[own], minlength=self._m), 1.0))
        self._slack_rows = indices(form.A.rows[~own])
        self._A = Linear(form.A.values[np.flatnonzero(own)])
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
        squares = (self._A(theta) * self._units[:, self._columns]).square()
        rows = or_one(sum_into(self._rows, squares, self._m) / self._lengths).sqrt()
        own = self._units.expand(rows.shape[0], -1)
        slacks = rows[:, self._slack_rows]
        grown = slacks * self._lengths[self._slack_rows] ** SLACK_GROWTH if self._balanced else slacks**0
        return torch.cat([own, grown], 1), torch.cat([own, slacks, rows], 1)

    def settle_slacks(self, theta: Tensor, point: Tensor) -> Tensor:
        """The point with each slack at the value of its row."""
        values = sum_into(self._rows, self._A(theta) * point.index_select(1, self._columns), self._m)
        return torch.cat([point[:, : self.own], values.index_select(1, self._slack_rows)], 1)

"""The scales of a feasible set, which make the steps and the projection independent of the user's units."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc.program import Curve, Floats, Form
from dslc.runtime.constants import Constants
from dslc.runtime.kernels.layout import FAR
from dslc.runtime.planning import varies
from dslc.runtime.projectnet.linear import Linear, indices, or_one, sum_into

# A slack's unit grows with this power of its row's length. At 0 a long row's slack hardly moves, and at 1/2
# it takes up half of every correction. Both converge more slowly.
SLACK_GROWTH = 0.25


class Geometry(Constants):
    """All is differentiable in theta. Without `units` for the columns, every unit is 1."""

    def __init__(self, form: Form, units: Floats | None) -> None:
        n, self._m, self._balanced = form.c.shape[0], form.b.shape[0], units is not None
        self.own = n - form.slacks
        own = form.A.columns < self.own
        self._rows, self._columns = indices(form.A.rows[own]), indices(form.A.columns[own])
        self._lengths = torch.from_numpy(np.maximum(np.bincount(form.A.rows[own], minlength=self._m), 1.0))
        self._slack_rows = indices(form.A.rows[~own])
        self._A = Linear(form.A.values[np.flatnonzero(own)])
        self._units = torch.from_numpy(np.ones(self.own) if units is None else units[: self.own].copy())[None]

        # The numbers that tell how large a point is, and the column or row in whose unit each is.
        squares = np.flatnonzero(form.terms.curves == Curve.SQUARE)
        data = sparse.vstack([form.bounds.limits, form.terms.shifts[squares], form.b], format="csr")
        places = np.concatenate([form.bounds.columns, form.terms.columns[squares], n + np.arange(self._m)])
        used = np.flatnonzero(np.diff(data.indptr))
        self._data, self._places = Linear(data[used]), indices(places[used])
        self._constant = torch.from_numpy(np.diff(data[used][:, :-1].indptr) == 0)

        self._shared_units: tuple[Tensor, Tensor] | None = None
        self._shared_size: Tensor | None = None
        if not varies(form.A.values):
            theta = torch.zeros(1, form.c.shape[1] - 1, dtype=torch.float64, device="cpu")
            self._shared_units = self._find_units(theta)
            self._shared_size = None if varies(data) else self.measure(theta)[1]

    def measure(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The unit of each column, and the typical size of a point in those units."""
        units, data_units = self._shared_units or self._find_units(theta)
        if self._shared_size is not None:
            return units, self._shared_size
        # One big M hardly moves a geometric mean. Parameters join by an arithmetic one, as they may be 0.
        data = self._data(theta).abs()
        counted = data < FAR
        sizes, constant = torch.where(counted, data, 0.0) / data_units, counted & self._constant
        typical = (or_one(sizes).log() * constant).sum(1, True) / constant.sum(1, True).clamp(min=1)
        total = torch.where(constant, typical.exp(), sizes).sum(1, True)
        return units, or_one(total / counted.sum(1, True).clamp(min=1))

    def settle_slacks(self, theta: Tensor, point: Tensor) -> Tensor:
        """The point with each slack at the value of its row."""
        values = sum_into(self._rows, self._A(theta) * point.index_select(1, self._columns), self._m)
        return torch.cat([point[:, : self.own], values.index_select(1, self._slack_rows)], 1)

    def _find_units(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        squares = (self._A(theta) * self._units[:, self._columns]).square()
        rows = or_one(sum_into(self._rows, squares, self._m) / self._lengths).sqrt()
        own, slacks = self._units.expand(rows.shape[0], -1), rows[:, self._slack_rows]
        grown = slacks * self._lengths[self._slack_rows] ** SLACK_GROWTH if self._balanced else slacks**0
        return torch.cat([own, grown], 1), torch.cat([own, slacks, rows], 1)[:, self._places]

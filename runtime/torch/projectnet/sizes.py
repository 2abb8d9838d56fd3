"""How large a point is, judged by a model's data: its limits, the centres of its squares, and b."""

from math import inf

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc.program import Curve, Form, is_linear, varies
from dslc.runtime.ipm.layout import FAR
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.geometry import Geometry
from dslc.runtime.torch.projectnet.linear import Linear, geometric_mean, indices, largest, mean, or_one

DISTANT = 10.0  # a size that is off by less than this factor still gives useful steps
BINDING = 0.01  # a limit binds if the optimum is within this share of it
APART = 2.0  # sizes within this factor count as the same, so that ties do not depend on rounding


class Sizes(Constants):
    """A size is in the columns' units, and is differentiable in theta."""

    def __init__(self, form: Form, geometry: Geometry) -> None:
        n = form.c.shape[0]
        bounds = form.bounds
        terms = form.terms
        squares = np.flatnonzero(terms.curves == Curve.SQUARE)
        data = sparse.vstack([bounds.limits, terms.shifts[squares], form.b], format="csr")
        places = np.concatenate([bounds.columns, terms.columns[squares], n + np.arange(form.b.shape[0])])
        used = np.flatnonzero(np.diff(data.indptr))
        self._geometry = geometry
        self._data = Linear(data[used])
        self._places = indices(places[used])  # the column or row in whose unit each datum is
        self._constant = torch.from_numpy(np.diff(data[used][:, :-1].indptr) == 0)

        signs = np.pad(bounds.signs, (0, len(places) - len(bounds.signs)))[used]  # 0 for all but limits
        self._signs = torch.from_numpy(signs)
        self._is_limit = torch.from_numpy(signs != 0)
        self._rows = form.b.shape[0]
        self._summands = self._by_datum(geometry.summands[None])
        # A curve can keep a point small with no datum to show it.
        self._unanchored = inf if is_linear(form) else 1.0

        self._shared: tuple[Tensor, Tensor] | None = None
        if not varies(form.A.values) and not varies(data):
            self._shared = self.measure(torch.zeros(1, data.shape[1] - 1, dtype=torch.float64, device="cpu"))

    def measure(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The typical size of all the data, and which of them are limits far beyond the smallest."""
        if self._shared is not None:
            return self._shared
        sizes, finite = self._each(theta)
        # Single entries of b are often near 0, so the data that are not limits count as one.
        anchor = mean(sizes, (sizes > 0) & ~self._is_limit)
        anchor = torch.where(anchor > 0, anchor, self._unanchored)
        limits = torch.where((sizes > 0) & self._is_limit, sizes, inf)
        smallest = torch.cat([limits, anchor], 1).amin(1, True)
        # A point reaches a row's limit with entries that are smaller by the row's length.
        distant = self._is_limit & (sizes > DISTANT * self._summands * smallest)
        return or_one(self._typical(sizes, finite)), distant

    def near(self, theta: Tensor, distant: Tensor, optimum: Tensor, curved: Tensor, costed: Tensor) -> Tensor:
        """The typical size without those `distant` limits that are loose: beyond all that shapes the optimum.

        `curved` and `costed` mark columns. The optimum of any other may drift halfway to a loose limit.
        """
        (sizes, finite), data = self._each(theta), self._data(theta)
        room = self._signs * self._by_datum(optimum) - data
        binding = ~self._is_limit | (room <= BINDING * data.abs())
        point = optimum.abs() / self._geometry.units(theta)[0]
        extent = largest(sizes, binding).maximum(largest(point, curved))
        size = self._typical(sizes, finite & ~(distant & (sizes > APART * extent)))

        # The rest may be far below the optimum. Rounded to a power of 2, the correction has no derivative.
        needed = mean(point.minimum(extent), costed).detach().log2().round().exp2()
        return or_one(torch.where(distant.any(1, True) & (needed > APART * size), needed, size))

    def _by_datum(self, values: Tensor) -> Tensor:
        """The value at each datum's column, or 0 for an entry of b."""
        return torch.nn.functional.pad(values, (0, self._rows)).index_select(1, self._places)

    def _each(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The size of each datum, and whether it is finite. One that stands for no limit has the size 0."""
        data = self._data(theta).abs()
        units = self._geometry.units(theta)[1]
        return torch.where(data < FAR, data, 0.0) / units.index_select(1, self._places), data < FAR

    def _typical(self, sizes: Tensor, counted: Tensor) -> Tensor:
        """Constants join by a geometric mean. Parameters join by an arithmetic one, as they may be 0."""
        constant = counted & self._constant
        return mean(torch.where(constant, geometric_mean(sizes, constant), sizes), counted)

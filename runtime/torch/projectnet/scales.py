"""The scales of an instance, which set the length of a step and the weight of the smoothing.

They are means over its data and its costs, which one loose limit or one huge cost would decide alone. Only
the optimum shows whether such a number matters, so an instance that has one is solved to find out.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dslc.program import Form, is_linear
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode, Solver
from dslc.runtime.torch.autograd import run
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.exact import Chosen
from dslc.runtime.torch.projectnet.geometry import Geometry
from dslc.runtime.torch.projectnet.linear import (
    Linear,
    geometric_mean,
    indices,
    largest,
    mean,
    or_one,
    sum_into,
)
from dslc.runtime.torch.projectnet.objective import SMALLEST, Local, Objective
from dslc.runtime.torch.projectnet.sizes import Sizes
from dslc.runtime.torch.tensors import is_plain

# A cost is small if it is below SMALL times the largest. Costs that are spread evenly down to 0 have a
# largest that is 8 times the mean of the small ones, and they are lopsided if it is LOPSIDED times.
SMALL, LOPSIDED = 0.25, 16.0
HUGE = 10.0  # a cost is left out if it is this many times both the small ones and those that are paid
AT_LIMIT = 1e-6  # the share of the size within which the optimum is at a limit


class Scales(NamedTuple):
    """Each has a row for each instance, or one that all share."""

    size: Tensor  # of a typical entry of a point, in its column's unit
    price: Tensor  # the dual scale: the typical cost of one such unit
    huge: Tensor | None = None  # the columns whose costs the price leaves out
    held: Tensor | float = 0.0  # 1 or -1 where such a cost holds its column at the lower or the upper limit


class Scaling(Constants):
    def __init__(
        self, key: str, solver: Solver, form: Form, geometry: Geometry, objective: Objective
    ) -> None:
        self._geometry = geometry
        self._objective = objective
        self.sizes = Sizes(form, geometry)
        self._optimum = Chosen(key, solver)
        self._linear = is_linear(form)
        self._limits = Linear(form.bounds.limits)
        self._columns = indices(form.bounds.columns)
        self._signs = torch.from_numpy(form.bounds.signs.astype(float))

    def measure(self, theta: Tensor, rounding: Rounding, screened: Tensor) -> Scales:
        """If `screened`, the limits and the costs that are far from mattering are left out."""
        units = self._geometry.units(theta)[0]
        size, distant = self.sizes.measure(theta)
        objective = self._objective.at(theta, units)
        squares = self._squared_costs(objective, units, size, theta.shape[0])
        doubtful = screened & (distant.any(1, True) | _lopsided(squares.detach().sqrt())[0])
        if is_plain(doubtful) and not doubtful.any():
            return Scales(size, _price(squares, max(self._geometry.own, 1)))

        optimum, states = run(
            self._optimum, Mode(rounding=rounding).settings(), theta.detach(), doubtful.double()
        )
        solved = doubtful & (states[:, STATUS, None] == 0)
        optimum = torch.where(self._objective.positive, optimum.clamp(min=SMALLEST), optimum)
        slope, curvature = objective.derivatives(optimum)
        size = torch.where(solved, self.sizes.near(theta, distant, optimum, curvature > 0, squares > 0), size)

        squares = self._squared_costs(objective, units, size, theta.shape[0])
        costs = squares.detach().sqrt()
        slope = (slope * units).detach()
        pressed = self._pressed(theta, optimum, slope, size * units)
        lopsided, small = _lopsided(costs)
        # The optimum pays a cost unless its column is at the limit towards which that cost falls.
        ceiling = HUGE * largest(slope.abs(), ~pressed).maximum(geometric_mean(costs, small))
        huge = solved & lopsided & (costs > ceiling)
        price = _price(torch.where(huge, 0.0, squares), (self._geometry.own - huge.sum(1, True)).clamp(min=1))
        return Scales(size, price, huge, torch.where(huge & (slope.abs() > ceiling), slope.sign(), 0.0))

    def _squared_costs(self, objective: Local, units: Tensor, size: Tensor, batch: int) -> Tensor:
        """What a unit of each column costs: the slope at the start, with its change over one size."""
        length = units * size
        gradient, curvature = objective.derivatives(self._objective.start(length).expand(batch, -1))
        squares = gradient.square() if self._linear else gradient.square() + (curvature * length).square()
        return squares * units.square()

    def _pressed(self, theta: Tensor, optimum: Tensor, slope: Tensor, length: Tensor) -> Tensor:
        """The columns that their slope presses against a limit."""
        point, falls, span = (x.index_select(1, self._columns) for x in (optimum, slope, length))
        against = (self._signs * point - self._limits(theta) <= AT_LIMIT * span) & (self._signs * falls > 0)
        return sum_into(self._columns, against.double(), optimum.shape[1]) > 0


def _price(squares: Tensor, count: Tensor | int) -> Tensor:
    return or_one(squares.sum(1, True) / count).sqrt()


def _lopsided(costs: Tensor) -> tuple[Tensor, Tensor]:
    """Whether the largest of each instance's costs dwarfs its small ones, and which those are."""
    top = largest(costs, costs > 0)
    small = (costs > 0) & (costs < SMALL * top)
    return small.any(1, True) & (top > LOPSIDED * mean(costs, small)), small

"""What ProjectNet does with the projection's iterations: descend, project and restore feasibility.

Points have the columns of the form, and live on the CPU. The symbols are those of kernels/layout.py.
"""

from math import inf
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dslc.errors import InputError
from dslc.runtime.autograd import run
from dslc.runtime.planning import is_linear
from dslc.runtime.projectnet.exact import Nearest, Verdict
from dslc.runtime.projectnet.forms import constraints_of
from dslc.runtime.projectnet.geometry import Geometry
from dslc.runtime.projectnet.linear import or_one
from dslc.runtime.projectnet.objective import Objective
from dslc.runtime.projectnet.projector import ITERATIONS, VIOLATION, Projector
from dslc.runtime.projectnet.rules import Gradient
from dslc.runtime.solver import STATUS, Mode, Solver
from dslc.runtime.tensors import is_plain

# A violation is accepted up to TOLERANCE, or that share of a set that is smaller than 1. This leaves room
# below 1e-6 for rounding to float32. Float64 cannot do better than ROUNDING times the set's size.
TOLERANCE, ROUNDING = 2e-7, 1e-14
MOST_RESTORING = 1000  # iterations, after which the exact projection takes over
INSIDE = 1e-12  # how far a restored point stays inside the domain of a curve
TUNE = dict(project=0.3)


class Descent(NamedTuple):
    point: Tensor  # meets the limits, and nearly meets the rows
    worth: Tensor  # a typical change in the objective


class Restored(NamedTuple):
    point: Tensor
    status: Tensor
    iterations: Tensor  # MOST_RESTORING for an instance that needed the exact projection


class Network:
    """If `plain`, every projection is Dykstra's as published: from cold, and with all columns alike."""

    def __init__(self, key: str, solver: Solver, plain: bool) -> None:
        form, self.plain = solver.form, plain
        self._linear, self._varying_set = is_linear(form), bool(solver.plan.varying_set)
        self._projector = Projector(f"{key}/{'dykstra' if plain else 'admm'}", constraints_of(form))
        self._verdict, self._nearest = Verdict(f"{key}/verdict", solver), Nearest(f"{key}/nearest", form)
        self._geometry = Geometry(form, None if plain else self._projector.plan.column_units)
        self._objective = Objective(form)

    def status(self, theta: Tensor, costed: bool) -> Tensor:
        """OPTIMAL for each instance that is feasible and, if `costed`, bounded."""
        return run(self._verdict, [float(costed)], theta.detach())[1][:, STATUS]

    def descend(self, theta: Tensor, rule: nn.Module, schedule: Tensor) -> Descent:
        """Take the steps of a schedule, from 0 or else from inside the curves' domains."""
        units, size = self._geometry.measure(theta)
        objective, metric, length = self._objective.at(theta, units), units.square(), units * size
        w = torch.where(self._objective.positive, length / 2, 0.0).expand(theta.shape[0], -1)
        gradient, curvature = objective.derivatives(w)
        squares = gradient.square() if self._linear else gradient.square() + (curvature * length).square()
        price = or_one((squares * metric).sum(1, True) / max(self._geometry.own, 1)).sqrt()
        rate, worth = size / price * metric, (size * price).detach()[:, 0]  # `rate` makes a move of a gradient

        fixed = type(rule) is Gradient
        if fixed and self._linear and not self.plain:  # the direction never changes, so one call takes all steps
            return Descent(self._iterate(theta, metric, schedule, w, rate * gradient, w)[0], worth)
        a, e, last = w, torch.zeros_like(w), torch.zeros_like(w)
        for number, coefficients in enumerate(schedule.unbind()):
            if number and not self._linear:
                gradient, curvature = objective.derivatives(w)
            direction = rate * gradient
            if not fixed:
                direction = length * _apply(rule, direction / length, w / length)
            e, last = direction if self.plain else e + (direction - last), direction
            h = None if self._linear else rate * curvature
            moved, e, a, _ = self._iterate(theta, metric, coefficients, w, e, a, h)
            w = objective.trusted(w, moved)
        return Descent(w, worth)

    def approach(self, theta: Tensor, weights: Tensor, point: Tensor, iterations: int) -> Tensor:
        """Iterate towards the feasible point at the least weighted distance."""
        metric, w = self._geometry.measure(theta)[0].square(), self._geometry.settle_slacks(theta, point)
        h = None
        if not self.plain:
            h = weights * metric
            h = h * (TUNE["project"] / (or_one(h).log().sum(1, True) / (weights > 0).sum().clamp(min=1)).exp())
        return self._iterate(theta, metric, self._steady(iterations), w, torch.zeros_like(w), w, h)[0]

    def nearest(self, theta: Tensor, weights: Tensor, point: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """That point itself for the chosen instances, and their statuses. The others give zeros."""
        own = self._geometry.own
        wide = torch.cat([theta, weights.expand_as(point)[:, :own], -point[:, :own]], 1)
        nearest, states = run(self._nearest, Mode(), wide, chosen[:, None].double())
        return nearest, states[:, STATUS]

    def restore(self, theta: Tensor, w: Tensor, status: Tensor) -> Restored:
        """Go on iterating, with no cost and no anchor, until each instance that has not failed is feasible."""
        units, size = self._geometry.measure(theta)
        metric, scale = units.square(), (size * units).detach().amax(1, True)
        accepted = (TOLERANCE * scale.clamp(max=1)).maximum(ROUNDING * scale)
        tolerances = torch.where(status[:, None] == 0, accepted, inf)
        schedule = self._steady(MOST_RESTORING)
        point, _, _, reports = self._iterate(theta, metric, schedule, w, torch.zeros_like(w), w, None, tolerances)
        stuck = (status == 0) & ~(reports[:, VIOLATION] <= tolerances[:, 0])
        if not is_plain(stuck) or stuck.any():
            nearest, verdict = self.nearest(theta, 1 / metric, w, stuck)
            point, status = torch.where(stuck[:, None], nearest, point), status + verdict
        if not self._linear:
            point = torch.where(self._objective.positive, point.maximum(INSIDE * scale.clamp(max=1)), point)
        return Restored(point, status, reports[:, ITERATIONS])

    def _steady(self, iterations: int) -> Tensor:
        """The schedule of one projection, whose anchor stays where it is."""
        return torch.tensor([1.0, float(not self.plain), 1.0, 0.0], dtype=torch.float64).repeat(iterations)

    def _iterate(
        self,
        theta: Tensor,
        metric: Tensor,
        schedule: Tensor,
        w: Tensor,
        e: Tensor,
        a: Tensor,
        h: Tensor | None = None,
        tolerances: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The new w, e and a, and the projector's states."""
        none, n = w.new_empty(w.shape[0], 0), w.shape[1]
        ends, reports = run(
            self._projector,
            (),
            theta if self._varying_set else none,
            torch.cat([w, e, a], 1),
            none if h is None else h.expand_as(w),
            metric,
            schedule.reshape(1, -1),
            none if tolerances is None else tolerances,
        )
        w, e, a = ends.split([n, n, n], 1)
        return w, e, a, reports


def _apply(rule: nn.Module, gradient: Tensor, point: Tensor) -> Tensor:
    """Call a rule in the precision, and on the device, of its weights."""
    direction = rule(torch.cat([gradient, point], 1).to(next(rule.parameters(), point)))
    if not isinstance(direction, Tensor) or direction.shape != point.shape:
        n = point.shape[1]
        raise InputError(f"the rule must map a tensor of shape (batch, {2 * n}) to one of shape (batch, {n})")
    return direction.to(point)

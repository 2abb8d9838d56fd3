"""What ProjectNet does with the projection's iterations: descend, project and restore feasibility.

Points have the columns of the form. The symbols are those of kernels/layout.py.
"""

from math import inf
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dslc.errors import InputError
from dslc.program import Curve
from dslc.runtime.autograd import run
from dslc.runtime.constants import Constants
from dslc.runtime.kernels.termination import NOT_CONVERGED
from dslc.runtime.planning import is_linear
from dslc.runtime.projectnet.exact import Nearest, Verdict
from dslc.runtime.projectnet.forms import constraints_of
from dslc.runtime.projectnet.geometry import Geometry
from dslc.runtime.projectnet.kernels.layout import COEFFICIENTS, ERROR, ITERATIONS, RENEWAL, STEP
from dslc.runtime.projectnet.linear import or_one
from dslc.runtime.projectnet.objective import Objective
from dslc.runtime.projectnet.projector import Projector, Settings
from dslc.runtime.projectnet.rules import Gradient
from dslc.runtime.solver import STATUS, Mode, Solver
from dslc.runtime.tensors import is_plain

PROMISED = 1e-6  # the largest violation that `eval()` ever returns
# The violation at which iterations stop, which leaves room for rounding to float32, and the
# largest move of a converged projection. Both shrink with a set that is smaller than 1.
FEASIBLE, SETTLED = 2e-7, 1e-9
MOST_ITERATIONS = 2000  # after which the HSD solver takes over
MOST_NOTED = 500  # the backward pass replays a longer run, in place of keeping a note of each iteration
PULL = 0.3  # a projection's typical weight over ADMM's penalty; from 0.1 to 1 convergence is much the same
RIDGE = 4.0  # makes a smoothing of 0.3 to 0.4 learn well
INSIDE = 1e-9  # restoring feasibility keeps this share of the distance to the edge of a curve's domain


class Descent(NamedTuple):
    point: Tensor  # meets the limits, and nearly meets the rows
    worth: Tensor  # a typical change in the objective


class Finished(NamedTuple):
    point: Tensor
    status: Tensor
    iterations: Tensor  # MOST_ITERATIONS for an instance that needed the exact projection


class Network(Constants):
    """If `plain`, every projection is Dykstra's as published: from cold, and with all columns alike."""

    def __init__(self, key: str, solver: Solver, plain: bool) -> None:
        form, self.plain = solver.form, plain
        self._linear, self._varying_set = is_linear(form), bool(solver.plan.varying_set)
        self._projector = Projector(f"{key}/{'dykstra' if plain else 'admm'}", constraints_of(form))
        self._verdict, self._nearest = Verdict(f"{key}/verdict", solver), Nearest(f"{key}/nearest", form)
        self._geometry = Geometry(form, None if plain else self._projector.plan.column_units)
        self._objective = Objective(form)
        # Whether the objective is a sum of linear terms and squares, which the kernel models exactly.
        self._separable = not len(form.Q.rows) and bool((form.terms.curves == Curve.SQUARE).all())
        self._own = (torch.arange(form.c.shape[0], device="cpu") < self._geometry.own).double()
        self._jolt = torch.from_numpy(np.random.default_rng(0).normal(size=form.c.shape[0]))

    def status(self, theta: Tensor, costed: bool, rounding: float) -> Tensor:
        """OPTIMAL for each instance that is feasible and, if `costed`, bounded."""
        return run(self._verdict, [float(costed), rounding], theta.detach())[1][:, STATUS]

    def descend(self, theta: Tensor, rule: nn.Module, schedule: Tensor, smoothing: float = 0.0) -> Descent:
        """Take the steps of a schedule, from 0 or else from inside the curves' domains.

        `smoothing` adds a square of each column but the slacks to the objective.
        """
        units, size = self._geometry.measure(theta)
        objective, metric, length = self._objective.at(theta, units), units.square(), units * size
        w = torch.where(self._objective.positive, length / 2, 0.0).expand(theta.shape[0], -1)
        gradient, curvature = objective.derivatives(w)
        squares = gradient.square() if self._linear else gradient.square() + (curvature * length).square()
        price = or_one((squares * metric).sum(1, True) / max(self._geometry.own, 1)).sqrt()
        rate = size / price * metric  # turns a gradient into a move
        worth = (size * price).detach()[:, 0]
        ridge = RIDGE * self._own * smoothing if smoothing > 0 else None
        h = ridge if self._linear else rate * curvature + (0.0 if ridge is None else ridge)

        fixed = type(rule) is Gradient
        if fixed and self._separable and not self.plain:  # nothing changes between steps, so one call will do
            return Descent(self.iterate(theta, metric, schedule, w, rate * gradient, w, h)[0], worth)

        a, before, e, last = w, w, torch.zeros_like(w), torch.zeros_like(w)
        renewals, schedule = schedule[:, 0, RENEWAL], nn.functional.pad(schedule[:, :, :RENEWAL], (0, 1))
        for renewal, coefficients in zip(renewals.unbind(), schedule.unbind()):
            # Where the objective's model is inexact, Nesterov's momentum does better than over-relaxation.
            a = a.lerp(w, renewal) if self._separable else objective.trusted(w, before.lerp(w, renewal))
            gradient, curvature = objective.derivatives(a)
            direction = rate * gradient
            if not fixed:
                direction = length * _apply(rule, direction / length, w / length)
            if not self._linear:
                h = rate * curvature
                direction, h = direction - h * a, h if ridge is None else h + ridge
            start, e, last = w, e + (direction - last), direction
            if self.plain:  # forget the multipliers, and start from the end of the step
                step, e = coefficients[0, STEP], direction
                start = (a - step * e) / (1.0 if h is None else 1 + step * h)
            moved, e, _, _ = self.iterate(theta, metric, coefficients, start, e, a, h)
            before, w = w, objective.trusted(w, moved)
        return Descent(w, worth)

    def dykstra(self, theta: Tensor, point: Tensor, iterations: int) -> Tensor:
        """So many iterations of the published projection, whose distance counts every column."""
        metric, w = self._geometry.measure(theta)[0].square(), self._geometry.settle_slacks(theta, point)
        return self.iterate(theta, metric, _steady(iterations, True), w, torch.zeros_like(w), w)[0]

    def project(
        self, theta: Tensor, weights: Tensor, point: Tensor, status: Tensor, rounding: float
    ) -> Finished:
        """The feasible point at the least weighted distance."""
        return self._finish(theta, self._geometry.settle_slacks(theta, point), status, weights, rounding)

    def restore(self, theta: Tensor, w: Tensor, status: Tensor, rounding: float) -> Finished:
        """Go on iterating until feasible. With no cost and no anchor, ADMM gets there quickly."""
        point, status, iterations = self._finish(theta, w, status, None, rounding)
        if not self._linear:
            point = torch.where(self._objective.positive, point.maximum(INSIDE * w.clamp(max=1)), point)
        return Finished(point, status, iterations)

    def _finish(
        self, theta: Tensor, w: Tensor, status: Tensor, weights: Tensor | None, rounding: float
    ) -> Finished:
        """Reach the nearest feasible point or, without weights, any. Failed instances are left alone."""
        units, size = self._geometry.measure(theta)
        metric, scale = units.square(), (size * units).detach().mean(1, True).nan_to_num(1.0).clamp(max=1)
        e, h = _distance(w, weights, metric)
        schedule = _steady(MOST_ITERATIONS, self.plain and weights is None)
        tolerances = torch.where(
            status[:, None] == 0,
            (max(FEASIBLE, min(rounding, PROMISED)) if h is None else SETTLED) * scale,
            inf,
        )
        # From a lucky start, such as a feasible point, the value would settle long before its derivative.
        start = w if h is None else w + (size * units).detach() * self._jolt
        point, _, _, reports = self.iterate(theta, metric, schedule, start, e, w, h, tolerances)
        stuck = (status == 0) & ~(reports[:, ERROR] <= tolerances[:, 0])
        if not is_plain(stuck) or stuck.any():
            nearest, verdict = self._solve(
                theta, w, 1 / metric if weights is None else weights, metric, stuck, rounding
            )
            point, status = torch.where(stuck[:, None], nearest, point), status + verdict
        return Finished(point, status, reports[:, ITERATIONS])

    def _solve(
        self, theta: Tensor, w: Tensor, weights: Tensor, metric: Tensor, chosen: Tensor, rounding: float
    ) -> tuple[Tensor, Tensor]:
        """The HSD solver's projection of the chosen instances, and their statuses."""
        own = self._geometry.own
        wide = torch.cat([theta, weights.expand_as(w)[:, :own], -w[:, :own]], 1)
        w, states = run(self._nearest, Mode(rounding=rounding), wide, chosen[:, None].double())
        # Its tolerance is relative, so more iterations may be needed to keep the promise.
        status, schedule = states[:, STATUS], _steady(MOST_ITERATIONS, False)
        solved, w = chosen & (status == 0), w.nan_to_num()
        tolerances = torch.where(solved[:, None], w.new_tensor(PROMISED), inf)
        w, _, _, reports = self.iterate(theta, metric, schedule, w, torch.zeros_like(w), w, None, tolerances)
        return w, torch.where(solved & ~(reports[:, ERROR] <= PROMISED), NOT_CONVERGED, status)

    def iterate(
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
        iterations = schedule.numel() // COEFFICIENTS
        noted = iterations if tolerances is None and iterations <= MOST_NOTED else 0
        ends, reports = run(
            self._projector,
            Settings(float(h is not None and tolerances is not None), float(noted)),
            theta if self._varying_set else none,
            torch.cat([w, e, a], 1),
            none if h is None else h.expand_as(w),
            metric,
            schedule.reshape(1, -1).to(w.device),
            none if tolerances is None else tolerances,
        )
        w, e, a = ends.split([n, n, n], 1)
        return w, e, a, reports


def _steady(iterations: int, plain: bool) -> Tensor:
    """The schedule of one projection, whose anchor stays where it is."""
    return torch.tensor([1.0, float(not plain), 1.0, 0.0], dtype=torch.float64, device="cpu").repeat(
        iterations
    )


def _distance(point: Tensor, weights: Tensor | None, metric: Tensor) -> tuple[Tensor, Tensor | None]:
    """The e and h of the weighted distance from a point. A column without weight goes where it is needed."""
    if weights is None:
        return torch.zeros_like(point), None
    h = weights * metric
    h = h * (PULL / (or_one(h).log().sum(1, True) / (weights > 0).sum().clamp(min=1)).exp())
    return -h * point, h


def _apply(rule: nn.Module, gradient: Tensor, point: Tensor) -> Tensor:
    """Call a rule in the precision, and on the device, of its weights."""
    weight = next(rule.parameters(), point)
    # Casts happen on the point's device, since the rule's may have no float64.
    direction = rule(torch.cat([gradient, point], 1).to(weight.dtype).to(weight.device))
    if not isinstance(direction, Tensor) or direction.shape != point.shape:
        n = point.shape[1]
        raise InputError(f"the rule must map a tensor of shape (batch, {2 * n}) to one of shape (batch, {n})")
    return direction.to(point.device).to(point.dtype)

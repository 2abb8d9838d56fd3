"""What ProjectNet does with the projection's iterations: descend, project and restore feasibility.

Points have the columns of the form. The symbols are those of kernels/layout.py.
"""

from math import inf
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dslc.errors import InputError
from dslc.program import NO_LIMIT, Cone, Curve, Flags, is_linear, set_varies
from dslc.program.parts import cone_heads, constraints_of
from dslc.runtime.ipm.rounding import Rounding, largest_share
from dslc.runtime.ipm.solver import STATUS, Mode, Solver
from dslc.runtime.ipm.termination import NOT_CONVERGED
from dslc.runtime.torch.autograd import run
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.exact import Chosen, Verdict
from dslc.runtime.torch.projectnet.forms import nearest_point, unrotated
from dslc.runtime.torch.projectnet.geometry import Geometry, balanced_units
from dslc.runtime.torch.projectnet.kernels.layout import COEFFICIENTS, ERROR, ITERATIONS, RENEWAL, STEP
from dslc.runtime.torch.projectnet.linear import indices
from dslc.runtime.torch.projectnet.objective import Objective
from dslc.runtime.torch.projectnet.projector import Projector
from dslc.runtime.torch.projectnet.rules import Gradient
from dslc.runtime.torch.projectnet.scales import Scales, Scaling
from dslc.runtime.torch.tensors import is_plain

PROMISED = 1e-6  # the largest violation that `eval()` ever returns
# The violation at which iterations stop. It leaves room for float32, and shrinks with a set smaller than 1.
FEASIBLE = 2e-7
MOST_ITERATIONS = 2000  # after which the HSD solver takes over
MOST_NOTED = 500  # the backward pass replays a longer run, in place of keeping a note of each iteration
RIDGE = 4.0  # makes a smoothing of 0.3 to 0.4 learn well
INSIDE = 1e-9  # restoring feasibility keeps this share of the distance to the edge of a curve's domain
# Auxiliary columns give way this many times more readily than the rest, for at most so many iterations.
YIELD, MOST_YIELDING = 1e10, 100
NEARLY = 1e3  # they have mended the rows if the violation is within so many tolerances
BALANCED = 1e-2  # the least ratio of the legs of a rotated cone at which the iterations are trusted
RELUCTANCE = 1e6  # the weight of a column with a huge cost in an exact projection


class Finished(NamedTuple):
    point: Tensor
    status: Tensor
    iterations: Tensor  # those of the exact projection do not count


class Network(Constants):
    """If `plain`, every projection is Dykstra's as published: from cold, and with all columns alike."""

    def __init__(self, key: str, solver: Solver, plain: bool, auxiliary: Flags) -> None:
        form = unrotated(solver.form)  # for the iterations; exact solves keep the model's own
        self.plain = plain
        self._turned = indices(cone_heads(form)[solver.form.cones.kinds == Cone.ROTATED])
        self._linear = is_linear(form)
        self._varying_set = set_varies(form)
        self._projector = Projector(f"{key}/{'dykstra' if plain else 'admm'}", constraints_of(form))
        self._verdict = Verdict(f"{key}/verdict", solver)
        self._nearest = Chosen(f"{key}/nearest", Solver(nearest_point(solver.form), form.c.shape[0]))
        self._geometry = Geometry(form, None if plain else balanced_units(form, self._projector.plan))
        self._objective = Objective(form)
        self.scaling = Scaling(f"{key}/optimum", solver, form, self._geometry, self._objective)
        self._yields = torch.from_numpy(np.where(auxiliary, YIELD, 1.0))
        self._yielder = (  # a projector factors its metric once, so another metric needs its own
            Projector(f"{self._projector.key}/yielding", constraints_of(form)) if auxiliary.any() else None
        )
        # Whether the objective is a sum of linear terms and squares, which the kernel models exactly.
        self._separable = not len(form.Q.rows) and bool((form.terms.curves == Curve.SQUARE).all())
        self._own = (torch.arange(form.c.shape[0], device="cpu") < self._geometry.own).double()
        self._decided = (self._own > 0) & torch.from_numpy(~auxiliary)

    def status(self, theta: Tensor, costed: bool, rounding: Rounding) -> Tensor:
        """OPTIMAL for each instance that is feasible and, if `costed`, bounded."""
        return run(self._verdict, [float(costed), *rounding], theta.detach())[1][:, STATUS]

    def descend(
        self, theta: Tensor, scales: Scales, rule: nn.Module, schedule: Tensor, smoothing: float = 0.0
    ) -> Tensor:
        """Take the steps of a schedule, to a point that meets the limits and nearly meets the rows.

        `smoothing` adds a square of each column but the slacks to the objective.
        """
        units = self._geometry.units(theta)[0]
        size, price, huge, _ = scales
        objective = self._objective.at(theta, units)
        metric = units.square()
        length = units * size
        w = self._objective.start(length).expand(theta.shape[0], -1)
        gradient, curvature = objective.derivatives(w)
        rate = size / price * metric  # turns a gradient into a move
        ridge = RIDGE * self._own * smoothing if smoothing > 0 else None
        h = ridge if self._linear else rate * curvature + (0.0 if ridge is None else ridge)

        fixed = type(rule) is Gradient
        if fixed and self._separable and not self.plain:  # nothing changes between steps, so one call will do
            return self.iterate(theta, metric, schedule, w, rate * gradient, w, h)[0]

        a = w
        before = w
        e = torch.zeros_like(w)
        last = torch.zeros_like(w)
        renewals = schedule[:, 0, RENEWAL]
        schedule = nn.functional.pad(schedule[:, :, :RENEWAL], (0, 1))
        for renewal, coefficients in zip(renewals.unbind(), schedule.unbind()):
            # Where the objective's model is inexact, Nesterov's momentum does better than over-relaxation.
            a = a.lerp(w, renewal) if self._separable else objective.trusted(w, before.lerp(w, renewal))
            gradient, curvature = objective.derivatives(a)
            direction = rate * gradient
            if not fixed:  # a rule would spread a huge cost over the other columns
                learned = length * _apply(rule, _where_huge(huge, 0.0, direction) / length, w / length)
                direction = _where_huge(huge, direction, learned)
            if not self._linear:
                h = rate * curvature
                direction = direction - h * a
                h = h if ridge is None else h + ridge
            start = w
            e = e + (direction - last)
            last = direction
            if self.plain:  # forget the multipliers, and start from the end of the step
                step = coefficients[0, STEP]
                e = direction
                start = _where_huge(huge, a, (a - step * e) / (1.0 if h is None else 1 + step * h))
            moved, e, _, _ = self.iterate(theta, metric, coefficients, start, e, a, h)
            before = w
            w = objective.trusted(w, moved)
        return w

    def dykstra(self, theta: Tensor, point: Tensor, iterations: int) -> Tensor:
        """So many iterations of the published projection, whose distance counts every column."""
        metric = self._geometry.units(theta)[0].square()
        w = self._geometry.settle_slacks(theta, point)
        return self.iterate(theta, metric, _steady(iterations, True), w, torch.zeros_like(w), w)[0]

    def restore(
        self, theta: Tensor, scales: Scales, w: Tensor, status: Tensor, rounding: Rounding, gently: Tensor
    ) -> Finished:
        """Go on iterating until feasible. With no cost and no anchor, ADMM gets there quickly.

        If `gently`, a decision that is feasible stays where it is. Columns with a huge cost move last.
        """
        units = self._geometry.units(theta)[0]
        tolerances = _tolerances(
            max(FEASIBLE, min(largest_share(rounding), PROMISED)), scales.size * units, status
        )
        metric = units.square()
        e = torch.zeros_like(w) + NO_LIMIT * scales.held
        start, spent = self._give_way(theta, metric, w, e, tolerances)
        start = torch.where(gently, start, w)
        spent = torch.where(gently, spent, 0.0)

        schedule = _steady(MOST_ITERATIONS, self.plain)
        point, _, _, reports = self.iterate(theta, metric, schedule, start, e, start, None, tolerances)
        reached = Finished(point, status, spent + reports[:, ITERATIONS])
        good = _met(reports, tolerances)
        if len(self._turned):  # a square's root magnifies its violation where one leg is far below the other
            total, difference = point[:, self._turned], point[:, self._turned + 1].abs()
            good = good & (total - difference > BALANCED * (total + difference)).all(1)
        if scales.huge is not None:  # only the exact projection can spare a steep curve, which no limit holds
            moved = self._decided & ((point - w).abs() > tolerances)
            good = good & ~(moved.any(1) & (scales.huge & (scales.held == 0)).any(1))
        weights = _where_huge(scales.huge, RELUCTANCE / metric, 1 / metric)
        point, status, iterations = self._finish(theta, w, weights, reached, good, rounding)
        if not self._linear:
            point = torch.where(self._objective.positive, point.maximum(INSIDE * w.clamp(max=1)), point)
        return Finished(point, status, iterations)

    def _give_way(
        self, theta: Tensor, metric: Tensor, w: Tensor, e: Tensor, tolerances: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Mend the rows with the columns that are no part of the decision. Also gives the iterations."""
        if self._yielder is None and self._geometry.own == w.shape[1]:  # there are none
            return w, w.new_zeros(w.shape[0])
        settled = self._geometry.settle_slacks(theta, w)
        schedule = _steady(1 if self._yielder is None else MOST_YIELDING, False)  # slacks settle at once
        point, _, _, reports = self.iterate(
            theta, metric * self._yields, schedule, settled, e, w, None, tolerances, self._yielder
        )
        # If the decision must move far, w is the better start: its other columns show which rows should bind.
        mended = _met(reports, NEARLY * tolerances)[:, None]
        return torch.where(mended, self._geometry.settle_slacks(theta, point), w), reports[:, ITERATIONS]

    def _finish(
        self, theta: Tensor, w: Tensor, weights: Tensor, reached: Finished, good: Tensor, rounding: Rounding
    ) -> Finished:
        """Where what the iterations reached is not `good`, take the exact projection of w."""
        stuck = (reached.status == 0) & ~good
        if is_plain(stuck) and not stuck.any():
            return reached
        nearest, verdict = self._solve(theta, w, weights, stuck, rounding)
        point = torch.where(stuck[:, None], nearest, reached.point)
        return Finished(point, reached.status + verdict, reached.iterations)

    def _solve(
        self, theta: Tensor, w: Tensor, weights: Tensor, chosen: Tensor, rounding: Rounding
    ) -> tuple[Tensor, Tensor]:
        """The HSD solver's projection of the chosen instances, and their statuses."""
        metric = self._geometry.units(theta)[0].square()
        own = self._geometry.own
        wide = torch.cat([theta, weights.expand_as(w)[:, :own], -w[:, :own]], 1)
        w, states = run(self._nearest, Mode(rounding=rounding).settings(), wide, chosen[:, None].double())
        status = states[:, STATUS]
        # Its tolerance is relative, so more iterations may be needed to keep the promise.
        schedule = _steady(MOST_ITERATIONS, False)
        solved = chosen & (status == 0)
        w = self._geometry.settle_slacks(theta, w.nan_to_num()) if len(self._turned) else w.nan_to_num()
        tolerances = torch.where(solved[:, None], w.new_tensor(PROMISED), inf)
        w, _, _, reports = self.iterate(theta, metric, schedule, w, torch.zeros_like(w), w, None, tolerances)
        return w, torch.where(solved & ~_met(reports, tolerances), NOT_CONVERGED, status)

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
        projector: Projector | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The new w, e and a, and the projector's states."""
        none = w.new_empty(w.shape[0], 0)
        n = w.shape[1]
        iterations = schedule.numel() // COEFFICIENTS
        noted = iterations if tolerances is None and iterations <= MOST_NOTED else 0
        ends, reports = run(
            self._projector if projector is None else projector,
            [float(noted)],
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


def _tolerances(tolerance: float, length: Tensor, status: Tensor) -> Tensor:
    """The error at which each instance stops. One that has failed stops at once."""
    scale = length.detach().mean(1, True).nan_to_num(1.0).clamp(max=1)
    return torch.where(status[:, None] == 0, tolerance * scale, inf)


def _met(reports: Tensor, tolerances: Tensor) -> Tensor:
    return reports[:, ERROR] <= tolerances[:, 0]


def _where_huge(huge: Tensor | None, value: Tensor | float, otherwise: Tensor) -> Tensor:
    return otherwise if huge is None else torch.where(huge, value, otherwise)


def _apply(rule: nn.Module, gradient: Tensor, point: Tensor) -> Tensor:
    """Call a rule in the precision, and on the device, of its weights."""
    weight = next(rule.parameters(), point)
    # Casts happen on the point's device, since the rule's may have no float64.
    direction = rule(torch.cat([gradient, point], 1).to(weight.dtype).to(weight.device))
    if not isinstance(direction, Tensor) or direction.shape != point.shape:
        n = point.shape[1]
        raise InputError(f"the rule must map a tensor of shape (batch, {2 * n}) to one of shape (batch, {n})")
    return direction.to(point.device).to(point.dtype)

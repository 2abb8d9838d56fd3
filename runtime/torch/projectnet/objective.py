"""The slope and curvature of a form's objective in torch, and how far a step may rely on them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dslc.program import Curve, Form
from dslc.runtime.ipm.objective import curve_from
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.projectnet.linear import Linear, indices, sum_into

# A step keeps this share of the distance to the edge of a domain, and adds at most this to an exponent.
KEPT_SHARE, LARGEST_RISE = 0.2, 2.0
SMALLEST = 1e-30  # keeps a curvature at the edge of a domain finite

curve = curve_from(torch.exp, torch.log, torch.clamp_min, torch.clamp_max, torch.where)


class Curves(NamedTuple):
    """The terms of one kind."""

    kind: int
    columns: Tensor
    powers: Tensor
    weights: Tensor
    shifts: Tensor


class Local(NamedTuple):
    """The objective of one batch. Both triangles of Q are listed, row by row."""

    c: Tensor
    q_rows: Tensor
    q_columns: Tensor
    Q: Tensor
    majorant: Tensor  # a diagonal that is at least Q
    curves: list[Curves]

    def derivatives(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient, and a diagonal that stands for the Hessian."""
        gradient, curvature = self.c.expand_as(w), self.majorant.expand_as(w)
        if len(self.q_rows) == w.shape[1] ** 2:  # not `@`, whose rounding depends on the size of the batch
            gradient = gradient + (self.Q.view(self.Q.shape[0], w.shape[1], w.shape[1]) * w[:, None]).sum(2)
        elif len(self.q_rows):
            gradient = gradient.index_add(1, self.q_rows, self.Q * w.index_select(1, self.q_columns))
        for kind, columns, powers, weights, shifts in self.curves:
            _, first, second = curve(kind, powers, w.index_select(1, columns) + shifts)
            gradient = gradient.index_add(1, columns, weights * first)
            curvature = curvature.index_add(1, columns, weights * second)
        return gradient, curvature

    def trusted(self, before: Tensor, after: Tensor) -> Tensor:
        """Cut a step short where it leaves the region in which the curves' quadratic models hold."""
        for kind, columns, _, _, shifts in self.curves:
            if kind == Curve.SQUARE:
                continue
            old, new = before.index_select(1, columns), after.index_select(1, columns)
            if kind == Curve.EXP:
                limit = old.maximum(-shifts) + LARGEST_RISE
                new = new.minimum(limit)
            elif kind == Curve.SOFTPLUS:
                room = LARGEST_RISE + (old + shifts).abs() / 2
                new = new.clamp(old - room, old + room)
            else:
                new = new.maximum((KEPT_SHARE * old).clamp(min=SMALLEST))
            # Terms may share a column, and then an assignment would count its gradient twice.
            after = after.scatter_reduce(1, columns.expand_as(new), new, "mean", include_self=False)
        return after


class Objective(Constants):
    def __init__(self, form: Form) -> None:
        Q = form.Q
        terms = form.terms
        n = form.c.shape[0]
        mirrored = np.flatnonzero(Q.rows != Q.columns)
        entries = np.concatenate([np.arange(len(Q.rows)), mirrored])
        rows, columns = np.concatenate([[Q.rows, Q.columns], [Q.columns[mirrored], Q.rows[mirrored]]], axis=1)
        order = np.lexsort((columns, rows))
        self._c = Linear(form.c)
        self._Q = Linear(Q.values[entries[order]])
        self._rows = indices(rows[order])
        self._columns = indices(columns[order])
        self._curves = [
            (
                (int(kind), indices(terms.columns[at]), torch.from_numpy(terms.powers[at])),
                Linear(terms.weights[at]),
                Linear(terms.shifts[at]),
            )
            for kind in Curve
            if len(at := np.flatnonzero(terms.curves == kind))
        ]
        # The columns that a curve needs to be above 0.
        self.positive = torch.from_numpy(np.isin(np.arange(n), terms.columns[terms.curves >= Curve.NEG_LOG]))

    def start(self, length: Tensor) -> Tensor:
        """Where the steps begin: at 0, or else inside the curves' domains."""
        return torch.where(self.positive, length / 2, 0.0)

    def at(self, theta: Tensor, units: Tensor) -> Local:
        Q = self._Q(theta)
        # Gershgorin's bound, taken in the columns' units.
        majorant = (
            sum_into(self._rows, Q.abs() * units.index_select(1, self._columns), units.shape[1]) / units
        )
        curves = [Curves(*fixed, weights(theta), shifts(theta)) for fixed, weights, shifts in self._curves]
        return Local(self._c(theta), self._rows, self._columns, Q, majorant, curves)

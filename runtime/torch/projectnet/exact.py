"""What the HSD solver settles for ProjectNet: whether there is an optimum, and chosen solves."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc.program import Curve, Flags, Floats, set_varies, varies
from dslc.program.parts import constraints_of
from dslc.runtime.ipm.layout import FAR
from dslc.runtime.ipm.relaxation import every_column
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode, Solver
from dslc.runtime.model.solution_maps import Continuous
from dslc.runtime.simd.memory import Table
from dslc.runtime.simd.vectors import Map
from dslc.runtime.torch.adapters import SOLVE
from dslc.runtime.torch.autograd import define
from dslc.runtime.torch.external import Call, Outline, Routine
from dslc.runtime.torch.projectnet.forms import recession_cone
from dslc.runtime.torch.tensors import as_array, as_table, as_tensor
from dslc.status import Status


def _statuses(solver: Solver, thetas: Table, rounding: Rounding = ()) -> Floats:
    nothing = Map.of(sparse.csr_array((0, 1)))
    return solver.forward(nothing, np.ascontiguousarray(thetas), Mode(rounding=rounding), False)[1][:, STATUS]


class Chosen(Routine):
    """Solves some instances. Its tables are theta, and 1 for each row to solve. The rest give zeros."""

    operators = define("nearest", 2)

    def __init__(self, key: str, solver: Solver) -> None:
        super().__init__(key)
        self._map = Continuous(solver, every_column(solver.form))

    def outline(self, settings: Sequence[float]) -> Outline:
        return self._map.outline(settings)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        theta, flags = call.tables
        chosen = flags[:, 0] > 0
        outputs, states = self._map.solve(call.settings, [as_table(theta[chosen])], keep)
        return _spread(as_tensor(outputs, theta), chosen), _spread(as_tensor(states, theta), chosen)

    def backward(self, call: Call, states: Tensor, cotangents: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        theta, flags = call.tables
        chosen = flags[:, 0] > 0
        point = [as_table(theta[chosen])], as_table(states[chosen])
        by_theta = as_tensor(self._map.vjp(call.settings, *point, as_table(cotangents[chosen])), theta)
        gradients = _spread(by_theta, chosen), torch.zeros_like(flags)
        return [gradients[i] for i in wanted]


def _spread(rows: Tensor, chosen: Tensor) -> Tensor:
    return rows.new_zeros(len(chosen), rows.shape[1]).index_put_((chosen,), rows)


class Verdict(Routine):
    """It has no outputs, and its one state is OPTIMAL where there is an optimum.

    If its first setting is 0, being feasible is enough. The rest are the inputs' rounding. The model itself
    is solved only if it may be unbounded.
    """

    operators = SOLVE

    def __init__(self, key: str, solver: Solver) -> None:
        super().__init__(key)
        self._form = solver.form
        self._solver = solver
        self._set_varies = set_varies(solver.form)

    def outline(self, settings: Sequence[float]) -> Outline:
        return Outline(0, 1, True)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        (theta,) = call.tables
        thetas = as_array(theta)
        costed = call.settings[0]
        rounding = tuple(call.settings[1:])
        if self._set_varies:
            status = _statuses(self._constraints, thetas, rounding).copy()
        else:
            status = np.full(len(thetas), self._shared_feasibility)
        if costed and (doubtful := (status == Status.OPTIMAL) & self._may_be_unbounded(thetas)).any():
            status[doubtful] = _statuses(self._solver, thetas[doubtful], rounding)
        return theta.new_empty(len(thetas), 0), as_tensor(status[:, None], theta)

    def _may_be_unbounded(self, thetas: Table) -> Flags:
        """Not if the set is bounded, nor if a limit stops each column on the side to which its cost falls."""
        form = self._form
        terms = self._form.terms
        bounds = self._form.bounds
        if self._bounded and not varies(bounds.limits):
            return np.zeros(len(thetas), dtype=bool)
        known = np.vstack([thetas.T, np.ones(len(thetas))])
        present = bounds.limits @ known > -FAR
        c = form.c @ known
        falls = np.stack([c > 0, c < 0])
        falls[1, terms.columns[np.isin(terms.curves, (Curve.NEG_LOG, Curve.POWER))]] = True
        limit, instance = np.nonzero(present)
        falls[(bounds.signs[limit] < 0).astype(int), bounds.columns[limit], instance] = False
        return falls.any(axis=(0, 1)) & ~(self._bounded & present.all(axis=0))

    @cached_property
    def _constraints(self) -> Solver:
        return Solver(constraints_of(self._form), 0)

    @cached_property
    def _shared_feasibility(self) -> float:
        return float(_statuses(self._constraints, np.zeros((1, self._solver.inputs)))[0])

    @cached_property
    def _bounded(self) -> bool:
        """Whether the set is, for all finite limits. Along any ray, a random cost or its negative falls."""
        if varies(self._form.A.values):
            return False
        cost = np.random.default_rng(0).normal(size=self._form.c.shape[0]) / self._solver.plan.column_units
        return not _statuses(Solver(recession_cone(self._form), 0), np.stack([cost, -cost])).any()

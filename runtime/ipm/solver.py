"""The HSD solver on NumPy arrays or CUDA tensors: a row of theta in, a row of results out."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dslc.program import Affine, Flags, Form, Indices, varies
from dslc.runtime.active_set.planning import Proposer, suits
from dslc.runtime.ipm import passes
from dslc.runtime.ipm.conic import INEXACT
from dslc.runtime.ipm.layout import Scalars
from dslc.runtime.ipm.objective import is_polyhedral
from dslc.runtime.ipm.planning import make_plan
from dslc.runtime.ipm.rounding import Rounding, shares
from dslc.runtime.ipm.surrogate import Guide
from dslc.runtime.ipm.termination import INFEASIBLE, NOT_CONVERGED, OPTIMAL, UNBOUNDED
from dslc.runtime.ipm.workspace import make_work
from dslc.runtime.linalg.nullspace import has_dependent_rows
from dslc.runtime.simd.batching import Kernel, Runner
from dslc.runtime.simd.memory import Numbers, Table
from dslc.runtime.simd.tables import new_table, put_rows, rows_where, take_rows, zero_table
from dslc.runtime.simd.vectors import Map

# The columns of a table of states, which begins with the fields of `Scalars`.
_COLUMNS = [field.name for field in fields(Scalars) if field.name != "everything"]
STATUS, ITERATIONS, OBJECTIVE = map(_COLUMNS.index, ("status", "iterations", "objective"))
SIZE, COST_SIZE = map(_COLUMNS.index, ("primal_scale", "dual_scale"))
MU, RISE, UNRESOLVED, EXTENDED = map(_COLUMNS.index, ("mu", "rise", "unresolved", "extended"))
SCALARS = len(_COLUMNS)
TYPICAL_ITERATIONS = 8
EXTENDED_EFFORT = 20  # how many times longer an instance takes in extended precision than a lane group
AFFORDABLE = 2e6  # the effort of an iteration at which extended precision takes about a second
DISTANT = 1e6  # times the size that the data suggest
TIE = 1e-7  # an objective that extended precision lowers by less than this share was tied
ROUNDING = 1e-15  # of an objective, as a share of its terms
CONIC_TIE = 1e-6  # curved cones stop at a larger gap


class Mode(NamedTuple):
    """Where the solver stops: at the optimum if all are 0, on the central path, or at an early iterate."""

    smoothing: float = 0.0
    cutoff: float = 0.0
    damping: float = 0.0
    gradient_smoothing: float = 0.0  # of the surrogate, for the costs in which an optimum jumps
    rounding: Rounding = ()

    @classmethod
    def of(cls, settings: Sequence[float]) -> "Mode":
        smoothing, cutoff, damping, gradient_smoothing, *rounding = settings
        return cls(smoothing, cutoff, damping, gradient_smoothing, tuple(rounding))

    def settings(self) -> tuple[float, ...]:
        """As a routine takes it."""
        return self.smoothing, self.cutoff, self.damping, self.gradient_smoothing, *self.rounding


class Solver:
    def __init__(self, form: Form, most_outputs: int, variables: Affine | None = None) -> None:
        """If `variables` maps the columns to all that a user sees, the other columns may tie."""
        self.form, self._arguments = form, (form, most_outputs, variables)
        shown = None if variables is None else abs(variables).sum(0)[:-1] > 0
        plan = self.plan = make_plan(form)
        n, m, bounds = len(plan.column_units), len(plan.row_units), len(plan.cones.signs)
        self.inputs = form.c.shape[1] - 1
        self.multipliers = slice(SCALARS + n, SCALARS + n + m + plan.cones.bounds)
        self._exact_columns = SCALARS + n + m + 2 * bounds
        self._centre_columns = slice(self._exact_columns + n + m, self._exact_columns + 2 * (n + m + bounds))
        self._smoothed_columns = self._centre_columns.stop if plan.varying_set else self._exact_columns + n
        self._centre: Numbers = np.zeros(0)
        self._shares: dict[Rounding, Numbers] = {(): np.zeros(0)}
        self._linear_data = plan.data.linear_part()

        counts = np.diff(plan.kkt.pattern.lower.starts).astype(float)
        lengths = np.diff(plan.column_starts)[plan.kkt.unknowns < 0].astype(float)
        entries = int(counts.sum()) + len(plan.rows) + len(plan.q_rows)
        self._effort = int((counts @ counts + lengths @ lengths) / 4) + 2 * entries + 8 * (n + bounds) + 100
        instance_bytes = 8 * (entries + 2 * len(plan.data.constant) + self.inputs + 20 * (n + m + bounds))
        workspace = partial(make_work, plan, inputs=self.inputs, outputs=max(most_outputs, n), shown=shown)
        self._runner = Runner(plan, workspace, instance_bytes)
        self._extended = Runner(plan, partial(workspace, extended=True), None)
        self._proposer = Proposer(form, self._exact_columns) if suits(form) else None
        self._stays_put = is_polyhedral(plan) and not plan.varying_set  # on its vertex
        self._reading = 30 * (len(plan.data.constant) + n + m)  # the effort of judging a point

    def __reduce__(self) -> tuple[type, tuple[Form, int, Affine | None]]:
        return Solver, self._arguments

    def __deepcopy__(self, memo: object) -> "Solver":
        return self  # no result depends on what it has cached

    def _proposer_for(self, thetas: Table, mode: Mode) -> Proposer | None:
        return None if mode.smoothing or mode.cutoff or not isinstance(thetas, np.ndarray) else self._proposer

    @cached_property
    def _has_dependent_rows(self) -> bool:
        return varies(self.form.b) and has_dependent_rows(self.form)

    def state_length(self, smoothed: bool) -> int:
        if smoothed:
            return self._smoothed_columns
        return self._proposer.end if self._proposer else self._exact_columns

    def forward(
        self, recovery: Map, thetas: Table, mode: Mode, keep: bool, mus: Table | None = None
    ) -> tuple[Table, Table]:
        """The outputs, NaN where an instance fails, and the states. Those are for `backward` if `keep`.

        A column of `mus` says where on the path each smoothed solve stops. It then has no `backward`.
        """
        return self._forward(recovery, thetas, mode, keep, mus, centre_only=False)

    def _forward(
        self, recovery: Map, thetas: Table, mode: Mode, keep: bool, mus: Table | None, centre_only: bool
    ) -> tuple[Table, Table]:
        batch, centre = len(thetas), self._centre_for(recovery, thetas, mode)
        columns = self.state_length(mode.smoothing > 0) if keep else SCALARS
        outputs, states = new_table(thetas, batch, len(recovery.constant)), zero_table(thetas, batch, columns)
        if mode.rounding not in self._shares:
            self._shares.setdefault(mode.rounding, shares(mode.rounding, self.inputs))
        dependent = bool(mode.rounding) and self._has_dependent_rows
        stop = (
            mode.smoothing or None,
            mode.cutoff or None,
            centre_only,
            self._shares[mode.rounding],
            dependent,
        )
        tables = thetas, new_table(thetas, batch, 0) if mus is None else mus, outputs, states
        effort, fixed = TYPICAL_ITERATIONS * self._effort, (recovery, centre, *stop)
        if proposer := self._proposer_for(thetas, mode):
            proposals = proposer.propose(thetas, states)
            judged = recovery, thetas, proposals, outputs, states
            if self._runner.run(passes.accept, batch, self._reading, *judged):
                rows = rows_where(states[:, STATUS] != OPTIMAL)
                states[rows, proposer.first :] = 0.0
                rest = tuple(table[rows] for table in tables)
                self._iterate(mode, effort, fixed, rest)
                outputs[rows], states[rows] = rest[-2:]
        else:
            self._iterate(mode, effort, fixed, tables)
        return outputs, states

    def _iterate(self, mode: Mode, effort: int, fixed: tuple[Any, ...], tables: tuple[Table, ...]) -> None:
        thetas, _, outputs, states = tables
        doubts = self._runner.run(passes.forward, len(thetas), effort, *fixed, *tables)
        if doubts and not mode.smoothing:  # along a ray that rounding bends, there would be a path
            self._retry_doubtful(effort, fixed, tables)
        elif mode.smoothing and len(self.plan.q_rows) > len(self.plan.q_diagonal):
            self._reject_rays(fixed[0], thetas, mode, outputs, states)

    def typical_mus(self, thetas: Table, rounding: Rounding) -> Table:
        """A column of the mu at which each instance's cost begins to pull it off the centre."""
        nothing = Map(np.zeros(1, np.int32), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
        return self._forward(
            nothing, thetas, Mode(1.0, rounding=rounding), keep=False, mus=None, centre_only=True
        )[1][:, MU, None]

    def _retry_doubtful(self, effort: int, fixed: tuple[Any, ...], tables: tuple[Table, ...]) -> None:
        """Solve in extended precision what float64 left open. The last tables are outputs and states."""
        *_, outputs, states = tables
        # More digits would meet conflicting rows far out, where only their rounding lets them cross.
        unresolved = (states[:, UNRESOLVED] > 0) & (states[:, STATUS] != INFEASIBLE)
        if self._effort > AFFORDABLE:  # an answer that met the tolerances is not worth minutes more
            unresolved &= states[:, UNRESOLVED] != INEXACT
        rows = rows_where((states[:, STATUS] == NOT_CONVERGED) | unresolved)
        if len(rows):
            *_, new_outputs, new_states = self._run_extended(passes.forward, effort, fixed, tables, rows)
            better = _reconcile(take_rows(states, rows), new_states, bool(self.plan.cones.curved))
            new_outputs[new_states[:, STATUS] != OPTIMAL] = np.nan
            put_rows(outputs, rows[better], new_outputs[better])
            put_rows(states, rows[better], new_states[better])

    def _reject_rays(self, recovery: Map, thetas: Table, mode: Mode, outputs: Table, states: Table) -> None:
        """A smoothed point that is far out may lie on a ray which only the rounding of Q bends."""
        rows = rows_where((abs(outputs) > DISTANT * states[:, SIZE, None]).any(1))
        if len(rows):
            exact = self.forward(recovery, take_rows(thetas, rows), Mode(rounding=mode.rounding), False)[1]
            rows = rows[exact[:, STATUS] == UNBOUNDED]
            failed = take_rows(states, rows)
            failed[:, STATUS] = UNBOUNDED
            put_rows(states, rows, failed)
            put_rows(outputs, rows, np.full((len(rows), outputs.shape[1]), np.nan))

    def backward(
        self,
        recovery: Map,
        thetas: Table,
        mode: Mode,
        states: Table,
        output_cotangents: Table,
        multiplier_cotangents: Table,
        data: Map | None = None,
    ) -> Table:
        """The gradient with respect to theta, through all the data or a part. It is 0 for a failure."""
        centre, gradients = self._centre_for(recovery, thetas, mode), new_table(thetas, *thetas.shape)
        if self._stays_put and not (mode.smoothing or mode.cutoff or multiplier_cotangents.shape[1]):
            gradients[:] = 0.0
            return gradients
        fixed = (
            data or self._linear_data,
            recovery,
            centre,
            mode.smoothing or None,
            mode.cutoff or None,
            mode.damping,
        )
        tables = thetas, states, output_cotangents, multiplier_cotangents, gradients
        proposer = self._proposer_for(thetas, mode)
        if not proposer or data or multiplier_cotangents.shape[1] or recovery.inputs > proposer.columns:
            return self._differentiate(passes.backward, fixed, tables)
        if proposer.differentiate(recovery, thetas, states, output_cotangents, gradients):
            rows = rows_where(states[:, proposer.first] == 0)
            gradients[rows] = self._differentiate(passes.backward, fixed, tuple(t[rows] for t in tables))
        return gradients

    def tangent(
        self,
        linear: Map,
        thetas: Table,
        mode: Mode,
        states: Table,
        directions: Table,
        data: Map | None = None,
    ) -> Table:
        """How the outputs, whose map has the part `linear`, move with theta. Not for an early iterate."""
        fixed = (
            data or self._linear_data,
            linear,
            self._centre_for(linear, thetas, mode),
            mode.smoothing or None,
        )
        tables = thetas, states, directions, new_table(thetas, len(thetas), len(linear.constant))
        return self._differentiate(passes.tangent, fixed, tables)

    def surrogate(
        self, guide: Guide, before: Map, after: Map, thetas: Table, mode: Mode, states: Table, vectors: Table
    ) -> Table:
        """Each vector through `before`, the surrogate derivative of x in c at the optimum, and `after`."""
        results = new_table(thetas, len(thetas), len(after.constant))
        arguments = guide, before, after, mode.gradient_smoothing, thetas, states, vectors, results
        self._runner.run(passes.surrogate, len(thetas), TYPICAL_ITERATIONS // 2 * self._effort, *arguments)
        return results

    def _differentiate(self, kernel: Kernel, fixed: tuple[Any, ...], tables: tuple[Table, ...]) -> Table:
        """Fill the last table, in the precision of each instance's solve. The second is the states."""
        effort, results = 2 * self._effort, tables[-1]
        self._runner.run(kernel, len(results), effort, *fixed, *tables)
        extended = tables[1][:, EXTENDED]
        if self.plan.cones.curved and results.shape[1]:  # a NaN asks for it too
            extended = (extended > 0) | (results[:, 0] != results[:, 0])
        if len(rows := rows_where(extended)):
            put_rows(results, rows, self._run_extended(kernel, effort, fixed, tables, rows)[-1])
        return results

    def _run_extended(
        self, kernel: Kernel, effort: int, fixed: tuple[Any, ...], tables: tuple[Table, ...], rows: Indices
    ) -> list[Table]:
        """Run some rows again in extended precision, on the CPU. Returns those rows of the tables."""
        parts = [take_rows(table, rows) for table in tables]
        self._extended.run(kernel, len(rows), EXTENDED_EFFORT * effort, *fixed, *parts)
        return parts

    def _centre_for(self, recovery: Map, thetas: Table, mode: Mode) -> Numbers:
        """A feasible set without parameters has one centre, which is kept. It does not depend on `thetas`."""
        if len(self._centre) or not mode.smoothing or self.plan.varying_set or not len(thetas):
            return self._centre
        some = np.array(thetas[:2].tolist())  # as many as select the batch's own version of the kernel
        outputs, states = np.empty((len(some), 0)), np.empty((len(some), self._centre_columns.stop))
        nothing, smoothing, cutoff, centre_only, dependent = np.zeros(0), 1.0, None, True, False
        stop = smoothing, cutoff, centre_only, nothing, dependent
        arguments = recovery, nothing, *stop, some, outputs, outputs, states
        self._runner.run(passes.forward, len(some), self._effort, *arguments)
        if states[0, STATUS] == OPTIMAL:
            self._centre = states[0, self._centre_columns].copy()
        return self._centre


@np.errstate(all="ignore")  # the states of a failure may be infinite
def _reconcile(first: Table, second: Table, conic: bool) -> Flags:
    """Given the states in float64 and in extended precision, tell where the second replaces the first.

    An optimum that the second cannot resolve is marked as a failure: it may lie along a ray that only
    rounding bends. If it is no better than one that the first found, they tie, and the first stands.
    """
    found = second[:, STATUS] == OPTIMAL
    before = first[:, OBJECTIVE]
    terms = abs(before) + first[:, SIZE] * first[:, COST_SIZE]
    tie = CONIC_TIE * terms if conic else TIE * (abs(before) + TIE) + ROUNDING * terms
    lower = second[:, OBJECTIVE] < before - tie
    resolved = found & ((second[:, UNRESOLVED] == 0) | ((first[:, UNRESOLVED] >= INEXACT) & ~lower))
    tied = (first[:, STATUS] == OPTIMAL) & ~(found & lower)
    second[found & ~resolved, STATUS] = NOT_CONVERGED
    second[:, ITERATIONS] += first[:, ITERATIONS]
    unproved = (first[:, STATUS] == UNBOUNDED) & (second[:, STATUS] == NOT_CONVERGED)
    return resolved | ~(tied | unproved)

"""Finding members that cannot all hold, although they can once any one of them is left out.

The simplex method's proof that a linear system has no point is such a set already (Gleeson and Ryan, 1990).
Where integers, cones or functions matter, a deletion filter goes on from that proof, or from the whole model.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from dslc.program import Flags, Floats, Form, Indices, Program
from dslc.program.parts import cone_rows, some_constraints
from dslc.program.recovery import stated_of
from dslc.runtime.integer.solver import IntegerSolver
from dslc.runtime.ipm.solver import STATUS
from dslc.runtime.model.causes.members import Members
from dslc.runtime.model.causes.simplex import Verdict, presolved_verdict, relaxed_verdict
from dslc.runtime.model.causes.suspects import suspects
from dslc.runtime.simd import jit
from dslc.runtime.simd.interrupts import checkpoint
from dslc.status import Status

TRIAL_SHARE = 0.25  # of the time left, for one integer search
FIRST_TRY = 0.5  # seconds for the simplex method, before the shortcuts for a large model are tried
SUSPECTS_TRY = 1.0  # seconds for it on each choice of suspects


def find_conflict(
    program: Program, theta: Floats, certificate: Callable[[], Floats | None], deadline: float
) -> tuple[list[str], bool]:
    """For an infeasible instance, the names of a conflict, and whether it is proved minimal."""
    search = _Search(program, theta, certificate, deadline)
    members, minimal = search.by_proofs()
    if not minimal:
        members, minimal = search.by_deletion(members)
    if not minimal and len(members) == search.members.count:
        return [], False
    return search.members.names(members, theta), minimal


class _Search:
    def __init__(
        self, program: Program, theta: Floats, certificate: Callable[[], Floats | None], deadline: float
    ) -> None:
        stated = stated_of(program)
        self.members = Members(program, stated)
        certificate = self._without_compiling()(certificate)
        self._suspects = suspects(program, stated, theta, certificate)  # lazy, and tried only once
        self._form = stated.form
        self._theta = theta
        self._deadline = deadline
        self._linear = np.ones(self._form.b.shape[0], bool)
        self._linear[cone_rows(self._form)] = False
        self._too_fine = False  # the conflict lies within the tolerance of HiGHS

    def by_proofs(self) -> tuple[Indices, bool]:
        """Narrow the model to the members of a proof, for as long as those are seen to conflict."""
        members = np.arange(self.members.count)
        verdict = self._relaxed(*self.members.parts(members))
        self._too_fine = verdict.whole and bool(self._linear.all())
        while verdict.proof is not None:
            fewer = self.members.holding(*verdict.proof)
            if np.isin(members, fewer).all():
                continuous = not some_constraints(self._form, *self.members.parts(members)).integer.any()
                return members, verdict.extreme and continuous and self.members.are_simple(members)
            if len(fewer) >= len(members):
                break
            verdict = self._relaxed(*self.members.parts(fewer))
            if verdict.status == Status.INFEASIBLE:
                members = fewer
        return members, False

    def by_deletion(self, members: Indices) -> tuple[Indices, bool]:
        """Leave out runs of members while the rest conflict. A run doubles if they do, and else halves."""
        minimal = True
        needed = 0  # how many of the first members must stay
        run = max(len(members) // 2, 1)
        while needed < len(members):
            if time.monotonic() > self._deadline:
                return members, False
            run = min(run, len(members) - needed)
            rest = np.delete(members, slice(needed, needed + run))
            status = self._status(rest)
            if status == Status.INFEASIBLE:
                members = rest
                run *= 2
            elif run > 1:
                run //= 2
            else:
                needed += 1
                minimal &= status == Status.OPTIMAL
        return members, minimal

    def _status(self, members: Indices) -> Status:
        if not len(members):
            return Status.OPTIMAL
        rows, bounds = self.members.parts(members)
        verdict = self._relaxed(rows, bounds)
        settled = verdict.whole and self._linear[rows].all() and not self._too_fine
        if settled or verdict.status == Status.INFEASIBLE:
            return verdict.status
        seconds = max(TRIAL_SHARE * (self._deadline - time.monotonic()), 1e-3)
        solver = IntegerSolver(some_constraints(self._form, rows, bounds))
        kernels = jit.kernels_loaded()
        with self._without_compiling():
            code = solver.solve(self._theta[None], seconds, 0.0)[1][0, STATUS]
        if (
            code == -Status.NOT_CONVERGED and jit.kernels_loaded() > kernels
        ):  # compiling took the trial's time
            return self._status(members)
        return Status.OPTIMAL if abs(code) == Status.FEASIBLE else Status(abs(int(code)))

    @contextmanager
    def _without_compiling(self) -> Iterator[None]:
        """A step that is the first to use a kernel does not count towards the limit."""
        start = time.monotonic()
        kernels = jit.kernels_loaded()
        yield
        if jit.kernels_loaded() > kernels:
            self._deadline += time.monotonic() - start

    def _relaxed(self, rows: Flags, bounds: Flags) -> Verdict:
        """Without cones and integrality. A proof is in the numbers of the whole form."""
        soon = min(self._deadline, time.monotonic() + FIRST_TRY)
        verdict = self._verdict(relaxed_verdict, rows, bounds, soon)
        if verdict.status != Status.NOT_CONVERGED or not soon <= time.monotonic() < self._deadline:
            return verdict
        for some_rows, some_bounds in self._suspects:
            soon = min(self._deadline, time.monotonic() + SUSPECTS_TRY)
            verdict = self._verdict(relaxed_verdict, rows & some_rows, bounds & some_bounds, soon)
            if verdict.proof is not None:
                return verdict
        verdict = self._verdict(presolved_verdict, rows, bounds, self._deadline)
        if verdict.proof is not None:
            return verdict
        return self._verdict(relaxed_verdict, rows, bounds, self._deadline)

    def _verdict(
        self, method: Callable[[Form, Floats, float], Verdict], rows: Flags, bounds: Flags, deadline: float
    ) -> Verdict:
        checkpoint()
        rows, bounds = rows & self._linear, bounds.copy()
        verdict = method(some_constraints(self._form, rows, bounds), self._theta, deadline)
        if verdict.proof is None:
            return verdict
        rows[np.flatnonzero(rows)], bounds[np.flatnonzero(bounds)] = verdict.proof
        return replace(verdict, proof=(rows, bounds))

"""The projection's iterations as a routine. See kernels/layout.py for the method and its symbols."""

from collections.abc import Sequence
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dslc.program import Form
from dslc.runtime.autograd import define
from dslc.runtime.batching import Runner
from dslc.runtime.kernels.jit import bind
from dslc.runtime.kernels.ldl import Factor
from dslc.runtime.kernels.memory import Table, Vector, vector
from dslc.runtime.planning import make_plan, make_work
from dslc.runtime.projectnet.kernels import passes
from dslc.runtime.projectnet.kernels.layout import COEFFICIENTS, Shape, Space, State
from dslc.runtime.routine import Call, Outline, Routine
from dslc.runtime.tensors import as_array

ITERATIONS, ERROR = 0, 1  # the columns of the routine's states
CURVATURES, METRICS, SCHEDULE = 2, 3, 4  # positions in `Inputs`
USUAL_STOP = 30  # iterations to reach a tolerance, as a guide to dividing the work


class Inputs(NamedTuple):
    """The routine's tables."""

    thetas: Table  # no columns if the set holds no parameter
    starts: Table  # w, e and a side by side
    curvatures: Table  # no columns stand for zeros
    metrics: Table  # if A is constant, one row that is the same in every call
    schedule: Table  # one row, which the kernels take with a row for each iteration
    tolerances: Table  # the error at which each instance stops, or no columns if none stops early

    @classmethod
    def of(cls, call: Call) -> "Inputs":
        inputs = cls(*map(as_array, call.tables))
        return inputs._replace(schedule=inputs.schedule.reshape(-1, COEFFICIENTS))


class Projector(Routine):
    """Its outputs are the last w, e and a. It keeps no iterates, since the backward pass runs them again.

    Its one setting is 1 if a tolerance is on the distance from a fixed point, and 0 if it is on the violation.
    """

    operators = define("project", len(Inputs._fields))

    def __init__(self, key: str, constraints: Form) -> None:
        super().__init__(key)
        plan = self.plan = make_plan(constraints)
        self.shared = (SCHEDULE,) if plan.varying_matrix else (METRICS, SCHEDULE)
        self._form, self._columns = constraints, len(plan.column_units)
        self._effort = 2 * (len(plan.pattern.unknowns) + len(plan.rows)) + 4 * self._columns + 1  # of an iteration
        self._factor: Factor | None = None
        self._largest: tuple[Runner | None, int, bool] = None, 0, False

    def __reduce__(self) -> tuple[type, tuple[str, Form]]:
        return Projector, (self.key, self._form)

    def outline(self, settings: Sequence[float]) -> Outline:
        return Outline(3 * self._columns, ERROR + 1, False)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        inputs = Inputs.of(call)
        ends, reports = np.empty_like(inputs.starts), np.empty((len(inputs.starts), ERROR + 1))
        iterations = min(len(inputs.schedule), USUAL_STOP) if inputs.tolerances.size else len(inputs.schedule)
        arguments = *inputs, bool(call.settings[0]), ends, reports
        self._runner(inputs).run(passes.forward, len(ends), iterations * self._effort, *arguments)
        return torch.from_numpy(ends), torch.from_numpy(reports)

    def backward(self, call: Call, states: Tensor, seeds: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        *inputs, _ = given = Inputs.of(call)
        reports, batch = as_array(states), len(seeds)
        widths = [table.shape[1] if i < CURVATURES or i in wanted else 0 for i, table in enumerate(call.tables)]
        gradients = [np.zeros((batch, width)) for width in widths]
        full = bool(self.plan.varying_matrix) or max(wanted) >= CURVATURES
        longest = int(reports[:, ITERATIONS].max(initial=1))
        runner = self._runner(given, 1 << isqrt(2 * longest - 1).bit_length(), full)
        arguments = *inputs, reports, as_array(seeds), full, *gradients[:-1]
        runner.run(passes.backward, batch, 3 * longest * self._effort, *arguments)
        return [torch.from_numpy(gradients[i]) for i in wanted]

    def _runner(self, inputs: Inputs, segment: int = 1, full: bool = False) -> Runner:
        """One with room for `segment / 2` segments of so many iterations. More room changes no result."""
        if self._factor is None and not self.plan.varying_matrix:
            work = make_work(self.plan, 1, 0)
            factor_once = bind(passes.factor_once, self.plan, work, inputs.metrics)
            factor_once(self.plan.address, work.address, inputs.metrics)
            self._factor = work.factor
        runner, room, has_states = self._largest
        if runner is None or segment > room or full > has_states:
            room, has_states = max(segment, room), full or has_states
            instance_bytes = 8 * (self._effort + (6 * room + 20) * self._columns)
            runner = Runner(self.plan, partial(self._make_space, room, has_states), instance_bytes)
            self._largest = runner, room, has_states
        return runner

    def _make_space(self, segment: int, full: bool, width: int) -> Space:
        n, m, unknowns = self._columns, len(self.plan.row_units), len(self.plan.pattern.order)
        system = make_work(self.plan, width, self._form.c.shape[1] - 1 if self.plan.varying_set else 0)

        def new(length: int) -> Vector:
            return vector(length, width)

        def views(count: int) -> list[Vector]:
            whole = new(count * n)
            return [whole, *np.split(whole, count)]

        return Space(
            width=width,
            system=system,
            factor=self._factor or system.factor,
            shape=Shape(*views(4)),
            state=State(*views(3)),
            result=State(*views(3)),
            residual=new(m),
            multipliers=new(unknowns),
            segment=segment,
            checkpoints=new(3 * n * (segment // 2)),
            unclipped=new(n * segment),
            states=new(3 * n * segment * full),
            state_gradient=State(*views(3)),
            shape_gradient=Shape(*views(4)),
            scratch=new(n),
            adjoint=new(unknowns),
        )

"""The projection's iterations as a routine. See kernels/layout.py for the method and its symbols."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dslc.program import NO_CONES, Form
from dslc.runtime.ipm.planning import make_plan
from dslc.runtime.ipm.workspace import make_work
from dslc.runtime.linalg.ldl import Factor
from dslc.runtime.linalg.patterns import starts_of
from dslc.runtime.simd import jit
from dslc.runtime.simd.batching import Runner
from dslc.runtime.simd.memory import Table, Vector, vector
from dslc.runtime.simd.tables import new_table
from dslc.runtime.torch.autograd import define
from dslc.runtime.torch.external import Call, Outline, Routine
from dslc.runtime.torch.projectnet.kernels import passes
from dslc.runtime.torch.projectnet.kernels.layout import (
    BITS,
    COEFFICIENTS,
    ITERATIONS,
    REPORTED,
    SecondOrder,
    Shape,
    Space,
    State,
)
from dslc.runtime.torch.tensors import as_array, as_table, as_tensor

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
        inputs = cls(*map(as_table, call.tables))
        return inputs._replace(schedule=inputs.schedule.reshape(-1, COEFFICIENTS))


class Projector(Routine):
    """Its outputs are the last w, e and a.

    For each iteration it keeps at most two bits for each column, and a number for each entry of a cone.
    """

    operators = define("project", len(Inputs._fields))

    def __init__(self, key: str, constraints: Form) -> None:
        super().__init__(key)
        plan = self.plan = make_plan(replace(constraints, cones=NO_CONES))  # no cone enters A D A'
        self.shared = (SCHEDULE,) if plan.varying_matrix else (METRICS, SCHEDULE)
        self._form, self._columns = constraints, len(plan.column_units)
        self._bits = 2 * -(-self._columns // BITS)
        self._words = self._bits + constraints.cones.entries
        entries = len(plan.kkt.pattern.lower.unknowns) + len(plan.rows)
        self._effort = 2 * entries + 4 * self._columns + 1  # of an iteration
        self._factor: Factor | None = None
        self._roomiest: tuple[Runner | None, int] = None, 0

    def __reduce__(self) -> tuple[type, tuple[str, Form]]:
        return Projector, (self.key, self._form)

    def outline(self, settings: Sequence[float]) -> Outline:
        (noted,) = settings  # the number of iterations if their sides are to be kept, or else 0
        return Outline(3 * self._columns, REPORTED + int(noted) * self._words, False)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        inputs, kept = Inputs.of(call), self.outline(call.settings).kept if keep else REPORTED
        ends, reports = (
            new_table(inputs.starts, *inputs.starts.shape),
            new_table(inputs.starts, len(inputs.starts), kept),
        )
        iterations = (
            min(len(inputs.schedule), USUAL_STOP) if inputs.tolerances.shape[1] else len(inputs.schedule)
        )
        arguments = *inputs, ends, reports
        self._runner(inputs, 0).run(passes.forward, len(ends), iterations * self._effort, *arguments)
        return as_tensor(ends, call.tables[0]), as_tensor(reports, call.tables[0])

    def backward(self, call: Call, states: Tensor, seeds: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        inputs, reports, batch = Inputs.of(call), as_table(states), len(seeds)
        widths = [
            table.shape[1] if i < CURVATURES or i in wanted else 0 for i, table in enumerate(call.tables)
        ]
        gradients = [new_table(reports, batch, width) for width in widths]
        gradients[SCHEDULE][:] = 0.0
        replay = reports.shape[1] == REPORTED or max(wanted) >= CURVATURES or bool(self.plan.varying_matrix)
        longest = max(int(reports[:, ITERATIONS].max()) if batch else 0, 1)
        runner = self._runner(inputs, 1 << isqrt(longest - 1).bit_length() if replay else 0)
        arguments = *inputs[:-1], reports, as_table(seeds), replay, *gradients[:-1]
        runner.run(passes.backward, batch, (4 if replay else 1) * longest * self._effort, *arguments)
        return [as_tensor(gradients[i], seeds) for i in wanted]

    def _runner(self, inputs: Inputs, segment: int) -> Runner:
        """One with room to replay so many segments of so many iterations. More room changes no result."""
        if self._factor is None and not self.plan.varying_matrix:
            work, metrics = (
                make_work(self.plan, 1, 0),
                as_array(torch.as_tensor(inputs.metrics, device="cpu")),
            )
            jit.call(passes.factor_once, self.plan, work, metrics)
            self._factor = work.system.factor
        runner, room = self._roomiest
        if runner is None or segment > room:
            instance_bytes = 8 * (self._effort + (6 * segment + 20) * self._columns)
            runner = Runner(self.plan, partial(self._make_space, segment), instance_bytes)
            self._roomiest = runner, segment
        return runner

    def _make_space(self, segment: int, width: int) -> Space:
        n, m, unknowns = self._columns, len(self.plan.row_units), len(self.plan.kkt.pattern.order)
        work = make_work(self.plan, width, self._form.c.shape[1] - 1 if self.plan.varying_set else 0)

        def new(length: int) -> Vector:
            return vector(length, width)

        def views(count: int) -> list[Vector]:
            whole = new(count * n)
            return [whole, *np.split(whole, count)]

        cones = self._form.cones
        sides = new(self._words)
        bits, z = np.split(sides, [self._bits])
        return Space(
            width=width,
            stop=work.stop,
            work=work,
            factor=self._factor or work.system.factor,
            shape=Shape(*views(4)),
            state=State(*views(3)),
            result=State(*views(3)),
            residual=new(m),
            multipliers=new(unknowns),
            damping=new(n),
            damped_step=new(1),
            scratch=new(n),
            sides=sides,
            bits=bits,
            cones=SecondOrder(starts_of(cones.sizes), z) if cones.entries else None,
            state_gradient=State(*views(3)),
            shape_gradient=Shape(*views(4)),
            anchor_gradient=new(n),
            adjoint=new(unknowns),
            segment=segment,
            checkpoints=new(3 * n * segment),
            past_states=new(3 * n * segment),
            past_sides=new(self._words * segment),
        )

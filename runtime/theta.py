"""From a batch of parameters to theta, checking them on the way."""

from math import prod

import numpy as np
import torch
from torch import Tensor

from dslc.program import Floats, Program
from dslc.runtime.checks import check_condition, check_parameter, reject
from dslc.runtime.graph import Graph
from dslc.runtime.inputs import Batch

# Arithmetic on parameters is done with HUGE in place of inf, which would make NaN of a zero gradient.
HUGE, INFINITE = 1e100, 1e60


def as_array(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


class Theta:
    def __init__(self, program: Program) -> None:
        self.graph = Graph(program.graph)
        self._program = program
        self._wanted = [*program.inputs, *(condition.node for condition in program.conditions)]
        self._computed = any(program.graph[node].operation != "parameter" for node in program.inputs)
        self._ends = np.cumsum([prod(program.graph[node].shape) for node in program.inputs], dtype=int)

        form = program.form
        self._may_be_infinite = np.ones(form.c.shape[1], dtype=bool)  # only a limit may be
        for part in (form.c, form.Q.values, form.terms.weights, form.terms.shifts, form.A.values, form.b):
            self._may_be_infinite[part.indices] = False

    def __call__(self, batch: Batch) -> Tensor:
        """A row of theta for each instance."""
        program, values = self._program, batch.values
        finite = [
            check_parameter(p, value.numpy(force=True), batch.shape)
            for p, value in zip(program.parameters, values)
        ]
        values = [value if fine else value.clamp(-HUGE, HUGE) for value, fine in zip(values, finite)]
        results = self.graph.evaluate(self._wanted, values)
        inputs, conditions = results[: len(program.inputs)], results[len(program.inputs) :]
        if self._computed or not all(finite):
            for node, end, value in zip(program.inputs, self._ends, inputs):
                self._check_finite(node, end, as_array(value), batch)
        for condition, value in zip(program.conditions, conditions):
            check_condition(condition, as_array(value), batch.shape)

        columns = [
            value if value.dim() == 2 else value.reshape(len(value), prod(value.shape[1:]))
            for value in inputs
        ]
        columns = [value if len(value) == batch.size else value.expand(batch.size, -1) for value in columns]
        if len(columns) == 1:
            return columns[0]
        return (
            torch.cat(columns, 1)
            if columns
            else torch.zeros(batch.size, 0, dtype=torch.float64, device=batch.device)
        )

    def _check_finite(self, node: int, end: int, values: Floats, batch: Batch) -> None:
        if (abs(values) < INFINITE).all():
            return
        allowed = self._may_be_infinite[end - prod(values.shape[1:]) : end].reshape(values.shape[1:])
        broken = np.isnan(values) | ((abs(values) >= INFINITE) & ~allowed)
        if broken.any():
            names = " and ".join(
                f"`{self._program.parameters[i].name}`" for i in sorted(self.graph.parameters_of(node))
            )
            plain = self._program.graph[node].operation == "parameter"
            rule = f"{names if plain else f'the expression in {names}'} must be finite, as only a limit may be infinite"
            reject(
                rule,
                np.where(abs(values) >= INFINITE, np.copysign(np.inf, values), values),
                broken,
                batch.shape,
            )

"""From a batch of parameters to theta, checking them on the way."""

from itertools import accumulate
from math import prod

import numpy as np
import torch
from torch import Tensor

from dslc.program import Program
from dslc.runtime.autograd import guard
from dslc.runtime.checks import Convexity, Declaration, Finiteness
from dslc.runtime.graph import Graph
from dslc.runtime.inputs import Batch

HUGE = 1e100  # stands for inf in arithmetic on parameters, where inf would make NaN of a zero gradient


class Theta:
    """`key` tells this program from any other. Only calls that are traced or transformed need it."""

    def __init__(self, program: Program, key: str = "") -> None:
        self._program, self._key = program, key
        self._wanted = [*program.inputs, *(condition.node for condition in program.conditions)]
        self.graph = Graph(program.graph).prepare(self._wanted)
        nodes = [program.graph[node] for node in program.inputs]
        self._computed = any(node.operation != "parameter" for node in nodes)

        form = program.form
        may_be_infinite = np.ones(form.c.shape[1], dtype=bool)  # only a limit may be
        for part in (form.c, form.Q.values, form.terms.weights, form.terms.shifts, form.A.values, form.b):
            may_be_infinite[part.indices] = False
        allowed = np.split(may_be_infinite, list(accumulate(prod(node.shape) for node in nodes)))

        self._declarations = [Declaration(f"{key}/parameter{i}", p) for i, p in enumerate(program.parameters)]
        self._finiteness = [
            Finiteness(f"{key}/input{i}", self._describe(position), allowed[i].reshape(nodes[i].shape))
            for i, position in enumerate(program.inputs)
        ]
        self._convexity = [Convexity(f"{key}/condition{i}", c) for i, c in enumerate(program.conditions)]

    def __reduce__(self) -> tuple[type, tuple[Program, str]]:
        return Theta, (self._program, self._key)

    def __call__(self, batch: Batch) -> Tensor:
        """A row of theta for each instance."""
        values, doubtful = [], self._computed
        for declaration, value in zip(self._declarations, batch.values):
            value, finite = guard(value, declaration, value, batch.shape)
            values.append(value if finite else value.clamp(-HUGE, HUGE))
            doubtful = doubtful or not finite
        results = self.graph.evaluate(self._wanted, values)

        columns = []
        for finiteness, value in zip(self._finiteness, results):
            value = guard(value, finiteness, value, batch.shape)[0] if doubtful else value
            value = value if value.dim() == 2 else value.reshape(value.shape[0], prod(value.shape[1:]))
            columns.append(value if value.shape[0] == batch.size else value.expand(batch.size, -1))
        if not columns:
            columns = [torch.zeros(batch.size, 0, dtype=torch.float64, device="cpu")]
        theta = columns[0] if len(columns) == 1 else torch.cat(columns, 1)
        for convexity, value in zip(self._convexity, results[len(self._finiteness) :]):
            theta = guard(theta, convexity, value, batch.shape)[0]
        return theta

    def _describe(self, node: int) -> str:
        parameters = self._program.parameters
        names = " and ".join(f"`{parameters[i].name}`" for i in sorted(self.graph.parameters_of(node)))
        return names if self._program.graph[node].operation == "parameter" else f"the expression in {names}"

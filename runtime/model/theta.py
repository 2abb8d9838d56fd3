"""From a batch of parameters to theta, checking them on the way."""

from itertools import accumulate
from math import prod

import numpy as np
import torch
from torch import Tensor

from dslc.program import Program
from dslc.runtime.ipm.rounding import SINGLE, Rounding, share_of
from dslc.runtime.model.checks import Convexity, Declaration, Finiteness
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.mending import Mender
from dslc.runtime.torch.autograd import guard

HUGE = 1e100  # stands for inf in arithmetic on parameters, where inf would make NaN of a zero gradient
_SHARES = {kind: share_of(torch.finfo(kind).eps) for kind in (torch.float32, torch.float16, torch.bfloat16)}


def _autocast_type(device: torch.device) -> torch.dtype:
    casting = device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if casting else torch.float32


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

        # The stretches of theta that move b or h, and the parameters that each comes from.
        ends = [0, *accumulate(prod(node.shape) for node in nodes)]
        limiting = np.append(form.b.indices, form.bounds.limits.indices)
        self._limiting = [
            (ends[i], ends[i + 1], sorted(self.graph.parameters_of(program.inputs[i])))
            for i in np.unique(np.searchsorted(ends, limiting[limiting < ends[-1]], "right") - 1).tolist()
        ]
        definite = [self.graph.parameters_of(c.node) for c in program.conditions if c.requirement == "psd"]
        self._menders = [
            Mender(p, {i} in definite and len(p.shape) == 2 and p.shape[0] == p.shape[1])
            for i, p in enumerate(program.parameters)
        ]

        self._declarations = [Declaration(f"{key}/parameter{i}", p) for i, p in enumerate(program.parameters)]
        self._finiteness = [
            Finiteness(f"{key}/input{i}", self._describe(position), allowed[i].reshape(nodes[i].shape))
            for i, position in enumerate(program.inputs)
        ]
        self._convexity = [Convexity(f"{key}/condition{i}", c) for i, c in enumerate(program.conditions)]

    def __reduce__(self) -> tuple[type, tuple[Program, str]]:
        return Theta, (self._program, self._key)

    def rounding(self, batch: Batch) -> Rounding:
        """Of the inputs that can make an instance infeasible."""
        rounding: Rounding = ()
        for start, end, parameters in self._limiting:
            share = max([_SHARES.get(batch.types[i], 0.0) for i in parameters])
            rounding += (start, end, share) if share else ()
        return rounding

    def __call__(self, batch: Batch) -> Tensor:
        """A row of theta for each instance."""
        values, doubtful = [], self._computed
        for declaration, mender, value, kind in zip(
            self._declarations, self._menders, batch.values, batch.types
        ):
            if mender.structure and kind == torch.float32:  # it may be a sum with a product from autocast
                kind = _autocast_type(batch.device)
            if _SHARES.get(kind, 0.0) > SINGLE:
                value = mender.on(value)(value, _SHARES[kind])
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

"""From a batch of parameters to theta, checking them on the way."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np

from dslc.program import Program
from dslc.program.reachability import parameters_of
from dslc.runtime.ipm.rounding import SINGLE, Rounding
from dslc.runtime.model.checks import Convexity, Declaration, Finiteness
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.half_precision import Repair
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.operations import rows

HUGE = 1e100  # stands for inf in arithmetic on parameters, where inf would turn a zero cotangent into NaN


class Theta:
    """`key` tells this program from any other. Only calls that torch traces or transforms need it."""

    def __init__(self, xp: Namespace, program: Program, key: str = "") -> None:
        self._xp = xp
        graph = program.graph
        self._graph = Graph(xp, graph, [*program.inputs, *(c.node for c in program.conditions)])
        self._has_arithmetic = any(graph[node].operation != "parameter" for node in program.inputs)

        starts = [0, *accumulate(prod(graph[node].shape) for node in program.inputs)]
        self._limit_inputs = _limit_inputs(program, starts)
        self._repairs = _repairs(xp, program)

        self._declarations = [
            xp.guard(Declaration(parameter), f"{key}/parameter{i}")
            for i, parameter in enumerate(program.parameters)
        ]
        self._finiteness = [
            xp.guard(check, f"{key}/input{i}") for i, check in enumerate(_finiteness(program, starts))
        ]
        self._convexity = [
            xp.guard(Convexity(condition), f"{key}/condition{i}")
            for i, condition in enumerate(program.conditions)
        ]

    def rounding(self, batch: Batch) -> Rounding:
        """The rounding errors of the inputs that can make an instance infeasible."""
        rounding: Rounding = ()
        for start, end, parameters in self._limit_inputs:
            error = max([batch.errors[i] for i in parameters])
            if error:
                rounding += (start, end, error)
        return rounding

    def __call__(self, batch: Batch) -> Array:
        """A row of theta for each instance."""
        xp = self._xp
        values = []
        may_be_infinite = self._has_arithmetic
        for guard, repair, value, error in zip(self._declarations, self._repairs, batch.values, batch.errors):
            if repair.structure and error == SINGLE:  # a float32 sum may hold a half-precision product
                error = max(error, xp.product_error(batch.device))
            if error > SINGLE:
                value = repair(value, error)
            value, finite = guard(value, value, batch.shape)
            if not finite:
                value = xp.clip(value, -HUGE, HUGE)
                may_be_infinite = True
            values.append(value)
        results = self._graph.evaluate(values)

        parts = results[: len(self._finiteness)]
        if may_be_infinite:
            parts = [guard(value, value, batch.shape)[0] for guard, value in zip(self._finiteness, parts)]
        theta = self.join(parts, batch.size)
        for guard, value in zip(self._convexity, results[len(self._finiteness) :]):
            theta = guard(theta, value, batch.shape)[0]
        return theta

    def join(self, values: Sequence[Array], size: int) -> Array:
        """Their entries side by side, in a row for each of so many instances."""
        xp, parts = self._xp, []
        for value in values:
            value = rows(value)
            parts.append(value if value.shape[0] == size else xp.broadcast_to(value, (size, value.shape[1])))
        if not parts:
            return xp.zeros((size, 0), dtype=xp.float64, device=xp.cpu)
        return parts[0] if len(parts) == 1 else xp.concat(parts, axis=1)


def _limit_inputs(program: Program, starts: list[int]) -> list[tuple[int, int, list[int]]]:
    """The start and end in theta of each input that moves b or a bound, and the parameters behind it."""
    entries = np.append(program.form.b.indices, program.form.bounds.limits.indices)
    inputs = np.unique(np.searchsorted(starts, entries[entries < starts[-1]], "right") - 1).tolist()
    return [(starts[i], starts[i + 1], parameters_of(program.graph, [program.inputs[i]])) for i in inputs]


def _repairs(xp: Namespace, program: Program) -> list[Repair]:
    """A square parameter counts as declared semidefinite if convexity needs that of it alone."""
    definite = [parameters_of(program.graph, [c.node]) for c in program.conditions if c.requirement == "psd"]
    return [
        Repair(xp, p, [i] in definite and len(p.shape) == 2 and p.shape[0] == p.shape[1])
        for i, p in enumerate(program.parameters)
    ]


def _finiteness(program: Program, starts: list[int]) -> list[Finiteness]:
    """A check for each input. An entry may be infinite only if it is nothing but a bound."""
    form = program.form
    allowed = np.ones(form.c.shape[1], dtype=bool)
    for part in (form.c, form.Q.values, form.terms.weights, form.terms.shifts, form.A.values, form.b):
        allowed[part.indices] = False
    return [
        Finiteness(_describe(program, node), allowed[start:end].reshape(program.graph[node].shape))
        for node, start, end in zip(program.inputs, starts, starts[1:])
    ]


def _describe(program: Program, node: int) -> str:
    names = " and ".join(f"`{program.parameters[i].name}`" for i in parameters_of(program.graph, [node]))
    return names if program.graph[node].operation == "parameter" else f"the expression in {names}"

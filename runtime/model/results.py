"""From flat rows of numbers to what the user sees: decisions, duals and the objective."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import nan, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Constraint, Node, Program, Variable
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.records import record_type
from dslc.runtime.model.solution import Solution
from dslc.status import Status


class Results:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.outputs = [program.variables[i] for i in program.outputs]
        ends = [0, *accumulate(prod(variable.shape) for variable in program.variables)]
        # Where the outputs lie among all the variables' entries.
        self.rows = np.concatenate(
            [np.arange(0), *(np.arange(ends[i], ends[i + 1]) for i in program.outputs)]
        )
        self._positions = torch.from_numpy(self.rows)

        self._decision = record_type("Decision", tuple(variable.name for variable in self.outputs))
        self._duals = record_type("Duals", tuple(constraint.name for constraint in program.constraints))
        self._graph = Graph(program.graph).prepare([program.objective])
        self._withheld = sorted(self._graph.variables_of(program.objective) - set(program.outputs))
        duals, known = program.dual.shape
        nodes = Node("parameter", (known,), options=(0,)), Node("linear", (duals,), (0,), data=program.dual)
        self._dual_map = Graph(nodes).prepare([1])

    def __reduce__(self) -> tuple[type, tuple[Program]]:
        return Results, (self._program,)

    def select(self, variables: Tensor) -> Tensor:
        """From rows of all the variables' entries to rows of the outputs'."""
        return variables.index_select(1, self._positions.to(variables.device))

    def name(self, values: Sequence[Any]) -> Any:
        """A value for each output, arranged as a call returns them."""
        return values[0] if self._program.bare else self._decision(*values)

    def decision(self, outputs: Sequence[Tensor], batch: Batch) -> Any:
        return self.name([batch.restore(value, item.shape) for value, item in zip(outputs, self.outputs)])

    def parts(self, decision: Any) -> Sequence[Any]:
        """The inverse of `name`, for a decision whose objective is wanted."""
        if self._withheld:
            name = self._program.variables[self._withheld[0]].name
            raise InputError(
                f"the objective needs `{name}`, which this layer does not return: add it to `variables`"
            )
        return self.unpack(decision)

    def optimum(self, given: Any) -> Sequence[Any]:
        """The `parts` of a decision or of a Solution. A stopped search has no optimum, and gives NaN."""
        if not isinstance(given, Solution):
            return self.parts(given)
        stopped = given.status == Status.FEASIBLE
        return [
            torch.where(stopped.reshape(stopped.shape + (1,) * len(item.shape)), nan, part)
            for part, item in zip(self.parts(given.values), self.outputs)
        ]

    def place(self, parts: Sequence[Tensor], may_fail: bool) -> tuple[list[Tensor | None], Tensor | None]:
        """A decision's parts among all the variables, and if any `may_fail`, the instances with a NaN."""
        known = dict(zip(self._program.outputs, parts))
        missing = [part.isnan()[..., None].flatten(1).any(1) for part in parts if may_fail]
        failed = reduce(torch.logical_or, missing) if missing else None
        return [known.get(i) for i in range(len(self._program.variables))], failed

    def unpack(self, decision: Any) -> Sequence[Any]:
        parts = decision if isinstance(decision, (tuple, list)) and not self._program.bare else [decision]
        if len(parts) != len(self.outputs):
            names = ", ".join(f"`{variable.name}`" for variable in self.outputs)
            raise InputError(f"a decision is a tuple of {names}, but got {len(parts)} value(s)")
        return parts

    def objective(
        self,
        parameters: Sequence[Tensor],
        variables: Sequence[Tensor | None],
        failed: Tensor | None,
        types: Sequence[torch.dtype] = (),
    ) -> Tensor:
        """A failed instance's NaN is kept out of the graph, or it would reach shared parameters.

        Given the outputs' `types`, a kink within their rounding has its least slope.
        """
        if failed is not None:
            variables = [
                x if x is None else torch.where(failed.view(-1, *[1] * (x.dim() - 1)), 1.0, x)
                for x in variables
            ]
        by_variable = dict(zip(self._program.outputs, types))
        (value,) = self._graph.evaluate([self._program.objective], parameters, variables, by_variable)
        value = value.reshape(value.shape[0])
        return value if failed is None else torch.where(failed, nan, value)

    def duals(self, multipliers: Tensor, theta: Tensor, failed: Tensor, batch: Batch) -> Any:
        constraints = self._program.constraints
        (flat,) = self._dual_map.evaluate(
            [1], [torch.cat([multipliers, theta, theta.new_ones(batch.size, 1)], 1)]
        )
        duals = split(torch.where(failed[:, None], nan, flat), constraints)
        return self._duals(
            *[
                batch.restore(dual if c.equality else dual.clamp(min=0), c.shape)
                for c, dual in zip(constraints, duals)
            ]
        )


def split(flat: Tensor, items: Sequence[Variable | Constraint]) -> list[Tensor]:
    """Cut each row into arrays of the items' shapes. They are copies, so each can be changed in place."""
    if not items:
        return []
    sizes = [prod(item.shape) for item in items]
    parts: Any = [flat] if len(items) == 1 else torch.split_with_sizes_copy(flat, sizes, 1)  # type: ignore[func-returns-value]
    return [
        part if len(item.shape) == 1 else part.reshape(flat.shape[0], *item.shape)
        for part, item in zip(parts, items)
    ]

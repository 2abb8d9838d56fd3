"""From flat rows of numbers to what the user sees: decisions, duals and the objective."""

import operator
from collections.abc import Sequence
from functools import reduce
from math import nan, prod
from typing import Any

from dslc.errors import InputError
from dslc.program import Constraint, Node, Program, Variable
from dslc.program.reachability import variables_of
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.operations import rows
from dslc.runtime.model.records import record_type
from dslc.runtime.model.solution import Solution
from dslc.status import Status


class Results:
    def __init__(self, xp: Namespace, program: Program) -> None:
        self._xp = xp
        self._program = program
        self.outputs = [program.variables[i] for i in program.outputs]
        self._output_entries = xp.constants(program.output_entries())
        self._decision = _record(xp, "Decision", self.outputs)
        self._duals = _record(xp, "Duals", program.constraints)

        self._objective = Graph(xp, program.graph, [program.objective])
        needed = variables_of(program.graph, [program.objective])
        self._withheld = [i for i in needed if i not in program.outputs]

        duals, known = program.dual.shape
        nodes = Node("parameter", (known,), options=(0,)), Node("linear", (duals,), (0,), data=program.dual)
        self._dual_map = Graph(xp, nodes, [1])

    def split(self, flat: Array, items: Sequence[Variable | Constraint]) -> list[Array]:
        """Cut each row into arrays of the items' shapes. They share no memory with each other."""
        if not items:
            return []
        parts = [flat] if len(items) == 1 else self._xp.split_columns(flat, [prod(i.shape) for i in items])
        return [
            part if len(item.shape) == 1 else part.reshape((flat.shape[0], *item.shape))
            for part, item in zip(parts, items)
        ]

    def variables(self, flat: Array) -> list[Array]:
        """Every variable, from rows of what `Program.primal` gives."""
        return self.split(self._as_written(flat), self._program.variables)

    def _as_written(self, flat: Array) -> Array:
        if not self._program.geometric:
            return flat
        failed = self._xp.isnan(flat)  # whose slope would turn a zero cotangent into NaN
        return self._xp.where(failed, nan, self._xp.exp(self._xp.where(failed, 0.0, flat)))

    def select(self, variables: Array) -> Array:
        """From rows of all the variables' entries to rows of the outputs'."""
        return self._xp.take(variables, *self._output_entries(variables), axis=1)

    def name(self, values: Sequence[Any]) -> Any:
        """A value for each output, arranged as a call returns them."""
        return values[0] if self._program.bare else self._decision(*values)

    def decision(self, flat: Array, batch: Batch) -> Any:
        """What a call returns, from rows of the outputs' entries."""
        parts = self.split(self._as_written(flat), self.outputs)
        return self.name([batch.restore(part, item.shape) for part, item in zip(parts, self.outputs)])

    def unpack(self, decision: Any) -> Sequence[Any]:
        """The inverse of `name`."""
        parts = decision if isinstance(decision, (tuple, list)) and not self._program.bare else [decision]
        if len(parts) != len(self.outputs):
            names = ", ".join(f"`{variable.name}`" for variable in self.outputs)
            raise InputError(f"a decision is a tuple of {names}, but got {len(parts)} value(s)")
        return parts

    def parts(self, decision: Any) -> Sequence[Any]:
        """`unpack`, for a decision whose objective is wanted."""
        if self._withheld:
            name = self._program.variables[self._withheld[0]].name
            raise InputError(
                f"the objective needs `{name}`, which this layer does not return: add it to `variables`"
            )
        return self.unpack(decision)

    def optimum(self, given: Any) -> Sequence[Any]:
        """The `parts` of a decision or of a Solution. A point that is no optimum gives NaN."""
        if not isinstance(given, Solution):
            return self.parts(given)
        stopped = given.status != Status.OPTIMAL
        return [
            self._xp.where(stopped.reshape(stopped.shape + (1,) * len(item.shape)), nan, part)
            for part, item in zip(self.parts(given.values), self.outputs)
        ]

    def place(self, parts: Sequence[Array], may_fail: bool) -> tuple[list[Array | None], Array | None]:
        """A decision's parts among all the variables, and if any `may_fail`, the instances with a NaN."""
        xp = self._xp
        known = dict(zip(self._program.outputs, parts))
        missing = [xp.any(xp.isnan(rows(part)), axis=1) for part in parts if may_fail]
        failed = reduce(operator.or_, missing) if missing else None
        return [known.get(i) for i in range(len(self._program.variables))], failed

    def objective(
        self,
        parameters: Sequence[Array],
        variables: Sequence[Array | None],
        failed: Array | None,
        errors: Sequence[float] = (),
    ) -> Array:
        """The objective, which is NaN for an instance that failed.

        Given the outputs' relative `errors`, a kink that lies within them has its least slope.
        """
        xp = self._xp
        if failed is not None:  # a NaN in the graph would reach the gradient of a shared parameter
            variables = [
                x if x is None else xp.where(failed.reshape(failed.shape[0], *[1] * (x.ndim - 1)), 1.0, x)
                for x in variables
            ]
        (value,) = self._objective.evaluate(parameters, variables, dict(zip(self._program.outputs, errors)))
        value = value.reshape(value.shape[0])
        return value if failed is None else xp.where(failed, nan, value)

    def duals(self, multipliers: Array, theta: Array, failed: Array, batch: Batch) -> Any:
        xp = self._xp
        constraints = self._program.constraints
        ones = xp.ones((batch.size, 1), dtype=theta.dtype, device=xp.device_of(theta))
        (flat,) = self._dual_map.evaluate([xp.concat([multipliers, theta, ones], axis=1)])
        duals = self.split(xp.where(failed[:, None], nan, flat), constraints)
        return self._duals(
            *[
                batch.restore(xp.clip(dual, 0.0, None) if c.inequality else dual, c.shape)
                for c, dual in zip(constraints, duals)
            ]
        )


def _record(xp: Namespace, title: str, items: Sequence[Variable | Constraint]) -> type:
    names = tuple(item.name for item in items)
    kind = record_type(title, names)
    xp.register_record(kind, names)
    return kind

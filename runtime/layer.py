"""What both targets share: calls, checks, failures, exact solves and saving."""

import os
from dataclasses import dataclass
from itertools import accumulate
from math import nan, prod
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc import storage
from dslc.errors import InputError, SolveError
from dslc.program import Floats, Program
from dslc.runtime.autograd import run_solver
from dslc.runtime.checks import describe_instance
from dslc.runtime.inputs import Batch, flatten, match
from dslc.runtime.integer import IntegerSolver
from dslc.runtime.kernels.vectors import Map
from dslc.runtime.records import record
from dslc.runtime.settings import Choice, Number
from dslc.runtime.solver import ITERATIONS, STATUS, Mode, Solver
from dslc.runtime.standard_form import StandardForm, standard_form
from dslc.runtime.theta import Theta, as_array
from dslc.status import Status

_ADVICE = {
    Status.INFEASIBLE: "no point meets the constraints",
    Status.UNBOUNDED: "the objective improves without limit, so a bound may be missing or a cost's sign wrong",
    Status.NOT_CONVERGED: "no answer could be verified; look for nearly conflicting constraints or extreme numbers",
}
NAMED_FAILURES = 8


@dataclass(frozen=True)
class Solution:
    """The exact result for each instance. Where `status` is not OPTIMAL, the numbers are NaN."""

    values: Any  # as a call returns them
    duals: Any  # a named tuple with one entry for each constraint, or None if the model has integers
    objective: Tensor
    status: Tensor
    iterations: Tensor


class Layer(torch.nn.Module):
    """A compiled model. Call it with the parameters' values, by position or by name, to get the decision."""

    target: ClassVar[str]
    settings: ClassVar[tuple[str, ...]] = ("on_failure", "time_limit", "gap")  # the options that `save` keeps

    on_failure = Choice("raise", "nan")
    time_limit = Number(optional=True, positive=True)
    gap = Number()

    def __init__(
        self,
        program: Program,
        on_failure: Literal["raise", "nan"] = "raise",
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None:
        super().__init__()
        self.program = program
        self.on_failure, self.time_limit, self.gap = on_failure, time_limit, gap

        ends = [0, *accumulate(prod(variable.shape) for variable in program.variables)]
        self._outputs = [program.variables[i] for i in program.outputs]
        self._output_rows = np.concatenate(
            [np.arange(0), *(np.arange(ends[i], ends[i + 1]) for i in program.outputs)]
        )
        self._to_variables, self._to_outputs = (
            Map.of(program.primal),
            Map.of(program.primal[self._output_rows]),
        )
        self._theta = Theta(program)
        self._solver = Solver(program.form, max(ends[-1], len(self._output_rows)))
        self._integers = IntegerSolver(program.form, self._solver) if program.form.integer.any() else None

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        batch = self._batch(args, kwargs)
        outputs, status = self._decide(batch, self._theta(batch))
        self._report(status, batch)
        return self._package(outputs, batch)

    def _decide(self, batch: Batch, theta: Tensor) -> tuple[Tensor, Floats]:
        """The target's outputs, joined in a row for each instance and NaN where it failed, and the statuses."""
        raise NotImplementedError

    def solve(self, /, *args: Any, **kwargs: Any) -> Solution:
        """Solve exactly, whatever the mode and the target. A failure is reported in the status, not raised."""
        program, batch = self.program, self._batch(args, kwargs)
        theta = self._theta(batch)
        if self._integers:
            flat, states = self._solve_integers(theta, program.primal)
            duals = None
        else:
            flat, multipliers, states = run_solver(self._solver, self._to_variables, Mode(), theta, True)
            assert multipliers is not None
            duals = self._duals(multipliers, theta, flat.new_tensor(states[:, STATUS]) != 0, batch)
        status, iterations = (
            torch.from_numpy(states[:, i]).to(batch.device, torch.int64) for i in (STATUS, ITERATIONS)
        )
        variables = _split(flat, program.variables)
        return Solution(
            values=self._record([variables[i] for i in program.outputs], batch),
            duals=duals,
            objective=batch.restore(self._objective(batch.values, list(variables), status != 0)),
            status=status.reshape(batch.shape),
            iterations=iterations.reshape(batch.shape),
        )

    def objective(self, decision: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        """The objective as the model states it, at a decision like the one a call returns."""
        program, count = self.program, len(self.program.parameters)
        for missing in self._theta.graph.variables_of(program.objective) - set(program.outputs):
            name = program.variables[missing].name
            raise InputError(
                f"the objective needs `{name}`, which this layer does not return: add it to `variables`"
            )
        parts = decision if isinstance(decision, tuple | list) and not program.bare else [decision]
        if len(parts) != len(self._outputs):
            names = ", ".join(f"`{variable.name}`" for variable in self._outputs)
            raise InputError(f"a decision is a tuple of {names}, but got {len(parts)} value(s)")
        batch = flatten(
            [*program.parameters, *self._outputs], [*match(program.parameters, args, kwargs), *parts]
        )
        given = dict(zip(program.outputs, batch.values[count:]))
        failed = None
        if self.on_failure == "nan" and given:
            failed = (
                sum(
                    value.isnan().reshape(len(value), prod(value.shape[1:])).sum(1)
                    for value in given.values()
                )
                > 0
            )
        variables = [given.get(i) for i in range(len(program.variables))]
        return batch.restore(self._objective(batch.values[:count], variables, failed).expand(batch.size))

    def standard_form(self, /, *args: Any, **kwargs: Any) -> StandardForm:
        """One instance as min c'w + w'Qw/2 subject to Aw = b and w >= 0."""
        batch = self._batch(args, kwargs)
        if batch.size != 1:
            raise InputError(f"standard_form takes one instance, but got a batch of shape {batch.shape}")
        to_outputs = self.program.primal[self._output_rows]

        def recover(x: Floats) -> Any:
            values = _split(torch.from_numpy(to_outputs @ np.append(x, 1.0))[None], self._outputs)
            return self._name([value[0].numpy() for value in values])

        return standard_form(self.program.form, as_array(self._theta(batch))[0], recover)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the layer, its settings and its weights to one safetensors file, for `dslc.load`."""
        options = {name: getattr(self, name) for name in self.settings}
        weights = {name: weight.numpy(force=True) for name, weight in self.state_dict().items()}
        storage.write(storage.Saved(self.program, self.target, options, self.training, weights), path)

    def extra_repr(self) -> str:
        program, form = self.program, self.program.form
        inputs, outputs = (
            ", ".join(f"{v.name}{list(v.shape)}" for v in side)
            for side in (program.parameters, self._outputs)
        )
        return f"({inputs}) -> ({outputs}), rows={form.b.shape[0]}, columns={form.c.shape[0]}, nonzeros={len(form.A.rows)}"

    def _batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        return flatten(self.program.parameters, match(self.program.parameters, args, kwargs))

    def _solve_integers(self, theta: Tensor, recovery: sparse.csr_array) -> tuple[Tensor, Floats]:
        assert self._integers
        x, states = self._integers.solve(as_array(theta), self.time_limit, self.gap)
        values = (recovery @ np.vstack([x.T, np.ones(len(x))])).T
        values = np.where(states[:, [STATUS]] == Status.OPTIMAL, values, nan)
        return torch.from_numpy(np.ascontiguousarray(values)).to(theta.device), states

    def _report(self, status: Floats, batch: Batch) -> None:
        if self.on_failure == "nan" or not status.any():
            return
        failed = {int(row): Status(int(status[row])) for row in np.flatnonzero(status)}
        lines = [
            f"{len(failed)} of {batch.size} instances have no solution"
            if batch.shape
            else "there is no solution"
        ]
        for kind, advice in _ADVICE.items():
            rows = [row for row in failed if failed[row] == kind]
            if rows:
                names = ", ".join(describe_instance(row, batch.shape) for row in rows[:NAMED_FAILURES])
                names += f" and {len(rows) - NAMED_FAILURES} more" if len(rows) > NAMED_FAILURES else ""
                lines.append(f"  {f'instance {names}: ' if batch.shape else ''}{kind.name} ({advice})")
        lines.append('With on_failure="nan", such instances give NaN and zero gradient instead.')
        failures = {
            tuple(int(i) for i in np.unravel_index(row, batch.shape)): kind for row, kind in failed.items()
        }
        raise SolveError("\n".join(lines), failures)

    def _objective(self, parameters: list[Tensor], variables: list[Tensor | None], failed: Any) -> Tensor:
        """The NaN of a failed instance is kept out of the graph, or it would reach shared parameters' gradients."""
        if failed is not None:
            variables = [
                x if x is None else torch.where(failed.view(-1, *[1] * (x.dim() - 1)), 1.0, x)
                for x in variables
            ]
        (value,) = self._theta.graph.evaluate([self.program.objective], parameters, variables)
        value = value.reshape(len(value))
        return value if failed is None else torch.where(failed, nan, value)

    def _duals(self, multipliers: Tensor, theta: Tensor, failed: Tensor, batch: Batch) -> Any:
        constraints, matrix = self.program.constraints, self.program.dual.tocoo()
        known = torch.cat([multipliers, theta, theta.new_ones(len(theta), 1)], 1)
        rows, columns = (torch.from_numpy(i).to(theta.device, torch.int64) for i in matrix.coords)
        terms = known.index_select(1, columns) * theta.new_tensor(matrix.data)
        flat = theta.new_zeros(len(theta), matrix.shape[0]).index_add(1, rows, terms)
        duals = _split(torch.where(failed[:, None], nan, flat), constraints)
        values = (
            batch.restore(dual if c.equality else dual.clamp(min=0), c.shape)
            for c, dual in zip(constraints, duals)
        )
        return record("Duals", tuple(constraint.name for constraint in constraints), values)

    def _package(self, flat: Tensor, batch: Batch) -> Any:
        return self._record([flat] if len(self._outputs) == 1 else _split(flat, self._outputs), batch)

    def _record(self, outputs: list[Tensor], batch: Batch) -> Any:
        return self._name(
            [batch.restore(output, variable.shape) for output, variable in zip(outputs, self._outputs)]
        )

    def _name(self, values: list[Any]) -> Any:
        return (
            values[0]
            if self.program.bare
            else record("Decision", tuple(v.name for v in self._outputs), values)
        )


def _split(flat: Tensor, items: Any) -> list[Tensor]:
    """Cut each row into arrays of the items' shapes."""
    parts = flat.split([prod(item.shape) for item in items], 1) if items else ()
    return [part.reshape(len(flat), *item.shape) for part, item in zip(parts, items)]

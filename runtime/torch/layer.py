"""What both targets share: calls, failures, exact solves and saving."""

import os
from math import nan
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Floats, Program, storage
from dslc.runtime.integer import GAP, IntegerSolver
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import ITERATIONS, STATUS, Mode, Solver
from dslc.runtime.model.failures import ALL_DECIDED, ALL_SOLVED, STOPS, has_no_point
from dslc.runtime.model.inputs import Batch, flatten, match
from dslc.runtime.model.results import Results, split
from dslc.runtime.model.settings import Choice, Number
from dslc.runtime.model.solution import Solution
from dslc.runtime.model.standard_form import StandardForm, standard_form
from dslc.runtime.model.theta import Theta
from dslc.runtime.simd.vectors import Map
from dslc.runtime.torch.autograd import guard, run
from dslc.runtime.torch.integral import Integral
from dslc.runtime.torch.solves import Continuous
from dslc.runtime.torch.tensors import as_array


class Layer(torch.nn.Module):
    """A compiled model. Call it with the parameters' values, by position or by name, to get the decision.

    The model's data is in no parameter or buffer, so `.half()` and `.to()` leave it alone.
    """

    target: ClassVar[str]
    # The options that `save` keeps.
    settings: ClassVar[tuple[str, ...]] = ("on_failure", "time_limit", "gap", "backend")

    on_failure = Choice("raise", "nan")
    time_limit = Number(optional=True, positive=True)
    gap = Number()
    backend = Choice("cpu", "cuda")  # whose kernels solve CUDA tensors

    def __init__(
        self,
        program: Program,
        on_failure: Literal["raise", "nan"] = "raise",
        time_limit: float | None = None,
        gap: float = 0.0,
        backend: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        super().__init__()
        self.program = program
        self.on_failure, self.time_limit, self.gap, self.backend = on_failure, time_limit, gap, backend

        form, key = program.form, storage.fingerprint(program)
        self._key, self._theta, self._results = key, Theta(program, key), Results(program)
        self._output_rows, self._outputs = self._results.rows, self._results.outputs
        shown = abs(program.primal).sum(0)[:-1] > 0
        self._solver = Solver(form, max(program.primal.shape[0], len(self._output_rows)), shown)
        self._integers = IntegerSolver(form, self._solver) if form.integer.any() else None
        to_variables, everything = Map.of(program.primal), tuple(range(len(program.variables)))
        self._to_outputs = (
            to_variables if program.outputs == everything else Map.of(program.primal[self._output_rows])
        )
        self._relaxed = Continuous(f"{key}/relaxed", self._solver, self._to_outputs)
        self._exact = (
            Integral(f"{key}/exact", self._integers, program.primal)
            if self._integers
            else Continuous(f"{key}/exact", self._solver, to_variables, duals=True)
        )
        self._entries = program.primal.shape[0]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        batch = self._batch(args, kwargs)
        outputs, status = self._decide(batch, self._theta(batch))
        return self._package(self._report_decision(status, batch, outputs), batch)

    def _decide(self, batch: Batch, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, joined in a row for each instance and NaN where it failed, and the statuses."""
        raise NotImplementedError

    def solve(self, /, *args: Any, **kwargs: Any) -> Solution:
        """Solve exactly, whatever the mode and the target. A failure shows only in the status."""
        batch, results = self._batch(args, kwargs), self._results
        theta = self._theta(batch)
        flat, states = self._solve_exactly(theta, self._theta.rounding(batch))
        codes = states[:, STATUS]
        failed = has_no_point(codes) if self._integers else codes != 0
        gap = states[:, GAP] if self._integers else torch.where(failed, nan, codes)
        variables = split(flat[:, : self._entries], self.program.variables)
        return Solution(
            values=results.decision([variables[i] for i in self.program.outputs], batch),
            duals=None if self._integers else results.duals(flat[:, self._entries :], theta, failed, batch),
            objective=batch.restore(results.objective(batch.values, variables, failed)),
            status=codes.abs().long().reshape(batch.shape).to(batch.device),
            iterations=states[:, ITERATIONS].long().reshape(batch.shape).to(batch.device),
            gap=batch.restore(gap),
            timed_out=(codes < 0).reshape(batch.shape).to(batch.device),
        )

    def objective(self, decision: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        """The objective as the model states it, at a decision like the one a call returns.

        At a kink such as that of `pos` or `abs`, the gradient is the subgradient of least magnitude.
        """
        program, count, parts = self.program, len(self.program.parameters), self._results.parts(decision)
        batch = flatten(
            [*program.parameters, *self._outputs], [*match(program.parameters, args, kwargs), *parts]
        )
        variables, failed = self._results.place(batch.values[count:], self.on_failure == "nan")
        value = self._results.objective(batch.values[:count], variables, failed, batch.types[count:])
        return batch.restore(value.expand(batch.size))

    def standard_form(self, /, *args: Any, **kwargs: Any) -> StandardForm:
        """One instance as min c'w + w'Qw/2 subject to Aw = b and w >= 0."""
        batch = self._batch(args, kwargs)
        if batch.size != 1:
            raise InputError(f"standard_form takes one instance, but got a batch of shape {batch.shape}")
        to_outputs = self.program.primal[self._output_rows]

        def recover(x: Floats) -> Any:
            values = split(torch.from_numpy(to_outputs @ [*x, 1.0])[None], self._outputs)
            return self._results.name([value[0].numpy() for value in values])

        return standard_form(self.program.form, as_array(self._theta(batch))[0], recover)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the layer, its settings and its weights to one safetensors file, for `dslc.load`."""
        weights = {  # NumPy has no bfloat16
            name: (weight.float() if weight.dtype == torch.bfloat16 else weight).numpy(force=True)
            for name, weight in self.state_dict().items()
        }
        storage.write(storage.Saved(self.program, self.target, self._options(), self.training, weights), path)

    def _options(self) -> dict[str, Any]:
        """The settings, as a file holds them."""
        return {name: getattr(self, name) for name in self.settings}

    def extra_repr(self) -> str:
        form = self.program.form
        inputs, outputs = (
            ", ".join(f"{v.name}{list(v.shape)}" for v in side)
            for side in (self.program.parameters, self._outputs)
        )
        sizes = {
            "rows": form.b.shape[0],
            "columns": form.c.shape[0],
            "nonzeros": len(form.A.rows),
            **({"integers": form.integer.sum()} if self._integers else {}),
        }
        return ", ".join([f"({inputs}) -> ({outputs})", *(f"{name}={size}" for name, size in sizes.items())])

    def _batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        parameters = self.program.parameters
        return flatten(parameters, match(parameters, args, kwargs), stay=self.backend == "cuda")

    def _solve_exactly(self, theta: Tensor, rounding: Rounding) -> tuple[Tensor, Tensor]:
        """Every variable, followed by the multipliers unless there are integers, and the states."""
        if self._integers:
            return run(self._exact, (self.time_limit or 0.0, self.gap, *rounding), theta.detach())
        return run(self._exact, Mode(rounding=rounding).settings(), theta)

    def _report(self, status: Tensor, batch: Batch, outputs: Tensor) -> Tensor:
        """The outputs, unless an instance has no optimum and `on_failure` says to raise."""
        return outputs if self.on_failure == "nan" else guard(outputs, ALL_SOLVED, status, batch.shape)[0]

    def _report_decision(self, status: Tensor, batch: Batch, outputs: Tensor) -> Tensor:
        """Likewise, but a stopped search's best point is a decision too, and only brings a warning."""
        if not self._integers:
            return self._report(status, batch, outputs)
        return guard(outputs, STOPS if self.on_failure == "nan" else ALL_DECIDED, status, batch.shape)[0]

    def _package(self, flat: Tensor, batch: Batch) -> Any:
        return self._results.decision(split(flat, self._outputs), batch)

"""The second stage of `regret(..., commit=...)` on tensors."""

from typing import Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from dslc.errors import SolveError
from dslc.runtime.model.checks import describe_instance
from dslc.runtime.model.compiled import CompiledModel
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.pipeline import Pipeline
from dslc.runtime.model.recourse import committed_entries, recourse_program
from dslc.runtime.torch.namespace import TORCH
from dslc.status import Status

_BUILT: WeakKeyDictionary[CompiledModel, dict[object, "Recourse"]] = WeakKeyDictionary()


class Recourse:
    """`pipeline` solves the second stage. It is None if nothing can respond, and nothing needs checking."""

    def __init__(
        self, model: CompiledModel, committed: tuple[int, ...], differing: tuple[int, ...] | None
    ) -> None:
        program = model.program
        self._names = ", ".join(f"`{program.variables[i].name}`" for i in committed)
        self._committed = committed_entries(program, committed)
        self.pipeline: Pipeline | None = None
        if second := recourse_program(program, self._committed, differing):
            self.pipeline = Pipeline(TORCH, CompiledModel(second[0]))
            self._inputs = second[1]

    @classmethod
    def of(cls, model: CompiledModel, committed: tuple[int, ...], differing: tuple[int, ...] | None) -> Self:
        """It is built once for each model."""
        built = _BUILT.setdefault(model, {})
        if (committed, differing) not in built:
            with torch.inference_mode(False):
                built[committed, differing] = cls(model, committed, differing)
        return built[committed, differing]  # type: ignore[return-value]

    def theta(self, true: Tensor, first: Tensor) -> Tensor:
        """From the true theta, and rows of every variable of the first stage."""
        return torch.cat([true, first[:, self._inputs]], 1)

    def merge(self, first: Tensor, second: Tensor) -> Tensor:
        """The committed variables as they were decided, free of the second solve's rounding, and the rest."""
        return torch.where(torch.as_tensor(self._committed, device=first.device), first, second)

    def require(self, second: Tensor, status: Tensor, batch: Batch, on_failure: str, theta: Tensor) -> Tensor:
        """As `Pipeline.require_optima`, but an infeasible instance is said to have no recourse."""
        assert self.pipeline is not None
        try:
            return self.pipeline.require_optima(second, status, batch, on_failure, theta)
        except SolveError as error:
            if rows := (status == Status.INFEASIBLE).nonzero()[:, 0].tolist():
                first = describe_instance(rows[0], batch.shape)
                where = f" in {len(rows)} of {batch.size} instances, such as {first}" if batch.shape else ""
                error.args = (
                    f"there is no recourse{where}: once {self._names} is fixed as the forecast decides, the "
                    "other variables cannot meet the constraints under the true values. Commit fewer "
                    "variables, or add one that makes up the difference at a cost, such as a shortage.",
                )
            raise

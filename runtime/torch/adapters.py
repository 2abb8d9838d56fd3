"""A compiled model's solves and checks, on tensors.

An ordinary call goes straight to the model. A traced or transformed one goes through the operators.
"""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Shape
from dslc.runtime.model.checks import Check
from dslc.runtime.model.compiled import NEED_TRUE_THETA, CompiledModel, Task
from dslc.runtime.torch.autograd import define, run
from dslc.runtime.torch.external import Call, Inspector, Outline, Routine
from dslc.runtime.torch.operators import check
from dslc.runtime.torch.tensors import as_table, as_tensor, is_plain

SOLVE = define("solve", 1)
SOLVE_FOR_LOSS = define("solve_for", 2)


class TensorSolve(Routine):
    """One task of a model. A second table, the true theta, must be detached."""

    def __init__(self, model: CompiledModel, task: Task) -> None:
        super().__init__(f"{model.key}/{task}")
        self.operators = SOLVE_FOR_LOSS if task in NEED_TRUE_THETA else SOLVE
        self._model = model
        self._task = task

    __call__ = run

    def outline(self, settings: Sequence[float]) -> Outline:
        return self._model.outline(self._task, settings)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        tables, settings = call
        outputs, states = self._model.solve(self._task, settings, [*map(as_table, tables)], keep)
        return as_tensor(outputs, tables[0]), as_tensor(states, tables[0])

    def backward(self, call: Call, states: Tensor, cotangents: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        tables, settings = call
        point = [*map(as_table, tables)], as_table(states)
        return [as_tensor(self._model.vjp(self._task, settings, *point, as_table(cotangents)), states)]

    def tangent(self, call: Call, states: Tensor, tangents: Tensor, wanted: Sequence[int]) -> Tensor:
        tables, settings = call
        point = [*map(as_table, tables)], as_table(states)
        return as_tensor(self._model.jvp(self._task, settings, *point, as_table(tangents)), states)


class TensorGuard(Inspector):
    def __init__(self, key: str, rule: Check) -> None:
        super().__init__(key)
        self._rule = rule

    def __call__(self, result: Tensor, values: Tensor, batch: Shape) -> tuple[Tensor, bool]:
        """`result`, once the values have passed the check, and whether they are known to be finite."""
        if is_plain(values):
            return result, self.inspect(values, batch)
        return result * check(self.key, values.detach(), batch), False

    def inspect(self, values: Tensor, batch: Shape) -> bool:
        """From a device, only the batch's extremes are fetched, if they can show that all is well."""
        if not values.is_cpu and self._rule.entrywise and len(values) > 2:
            with suppress(InputError):  # only the whole batch can name the instance
                return self._rule.inspect(torch.stack(values.aminmax(dim=0)).numpy(force=True), (2,))
        return self._rule.inspect(values.numpy(force=True), batch)

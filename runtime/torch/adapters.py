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
from dslc.runtime.model.solution_maps import SolutionMap
from dslc.runtime.torch.autograd import define, run
from dslc.runtime.torch.external import Call, Inspector, Outline, Routine
from dslc.runtime.torch.operators import Operators, check
from dslc.runtime.torch.tensors import as_table, as_tensor, is_plain

SOLVE = define("solve", 1)
SOLVE_FOR_LOSS = define("solve_for", 2)


class TensorSolve(Routine):
    """A solution map. If it is `for_loss` it has a second table, the true theta, which must be detached."""

    def __init__(self, key: str, solution_map: SolutionMap, for_loss: bool = False) -> None:
        super().__init__(key)
        self._map = solution_map
        self._for_loss = for_loss

    @property
    def operators(self) -> Operators:
        return SOLVE_FOR_LOSS if self._for_loss else SOLVE

    __call__ = run

    def outline(self, settings: Sequence[float]) -> Outline:
        return self._map.outline(settings)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        tables, settings = call
        outputs, states = self._map.solve(settings, [*map(as_table, tables)], keep)
        return as_tensor(outputs, tables[0]), as_tensor(states, tables[0])

    def backward(self, call: Call, states: Tensor, cotangents: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        tables, settings = call
        point = [*map(as_table, tables)], as_table(states)
        return [as_tensor(self._map.vjp(settings, *point, as_table(cotangents)), states)]

    def tangent(self, call: Call, states: Tensor, tangents: Tensor, wanted: Sequence[int]) -> Tensor:
        tables, settings = call
        point = [*map(as_table, tables)], as_table(states)
        return as_tensor(self._map.jvp(settings, *point, as_table(tangents)), states)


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

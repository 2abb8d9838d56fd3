"""The work that a layer does outside torch: routines, which compute, and inspectors, which raise.

An operator's arguments can only be tensors, numbers and text, so it finds these objects by a key.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from dslc.errors import Error
from dslc.program import Indices, Shape
from dslc.runtime.model.solution_maps import Outline, jvp_from_vjps

_LIVE: WeakValueDictionary[str, Any] = WeakValueDictionary()


class Keyed:
    """Objects with the same key do the same work, so a traced graph runs wherever its model is loaded."""

    def __init__(self, key: str) -> None:
        self.key = key
        first = _LIVE.setdefault(key, self)
        self._twin = None if first is self else first  # keeps the key in use for as long as this object lives

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_twin": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        Keyed.__init__(self, self.key)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @classmethod
    def find(cls, key: str) -> Self:
        try:
            return _LIVE[key]
        except KeyError:
            raise Error(
                "this graph calls a dslc layer that is not in memory: load it, and keep a reference to it"
            ) from None


class Inspector(Keyed):
    def inspect(self, values: Tensor, batch: Shape) -> bool:
        """Raise if the values, a row for each instance or one for all, are bad. Tells if all are finite."""
        raise NotImplementedError


class Call(NamedTuple):
    """What a routine is applied to."""

    tables: Sequence[Tensor]
    settings: Sequence[float]  # may change from call to call without a graph being traced again


class Routine(Keyed):
    """A differentiable function of float64 tables with a row for each instance. It returns new tensors."""

    operators: Any  # from `autograd.define`
    shared: tuple[int, ...] = ()  # the tables that have one row for all instances, which the first never has

    def outline(self, settings: Sequence[float]) -> Outline:
        raise NotImplementedError

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        """The outputs and the states. Unless `keep`, the states may lack what only a derivative needs."""
        raise NotImplementedError

    def backward(self, call: Call, states: Tensor, cotangents: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        """Each instance's cotangents times its Jacobian, for each wanted table, even a shared one."""
        raise NotImplementedError

    def tangent(self, call: Call, states: Tensor, tangents: Tensor, wanted: Sequence[int]) -> Tensor:
        """Each Jacobian times its row of tangents, in which the wanted tables are joined.

        This default takes a backward pass for each output.
        """

        def vjp(rows: Indices, cotangents: Tensor) -> Tensor:
            tables = [table if i in self.shared else table[rows] for i, table in enumerate(call.tables)]
            return torch.cat(self.backward(Call(tables, call.settings), states[rows], cotangents, wanted), 1)

        return jvp_from_vjps(vjp, tangents, self.outline(call.settings).outputs, states.shape[1])

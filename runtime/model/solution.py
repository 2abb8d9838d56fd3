"""What `layer.solve` returns."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from torch import Tensor
from torch.utils import _pytree as pytree

_BY_NAME_ONLY = ("gap", "timed_out")


class Solution(tuple[Any, Any, Tensor, Tensor, Tensor]):
    """The result for each instance. Unless `status` is OPTIMAL or FEASIBLE, the numbers are NaN.

    Like `os.stat_result`, it is a tuple of its first fields, and the others are reached only by name.
    """

    _fields: ClassVar = ("values", "duals", "objective", "status", "iterations")
    __match_args__ = ("values", "duals", "objective", "status", "iterations")

    values: Any  # as a call returns them
    duals: Any  # a named tuple with one entry for each constraint, or None if the model has integers
    objective: Tensor
    status: Tensor
    iterations: Tensor
    gap: Tensor  # the share of the objective by which another point may be better
    timed_out: Tensor  # whether `time_limit` stopped the search

    def __new__(
        cls,
        values: Any,
        duals: Any,
        objective: Any,
        status: Any,
        iterations: Any,
        gap: Any = None,
        timed_out: Any = None,
    ) -> Self:
        self = tuple.__new__(cls, (values, duals, objective, status, iterations))
        self.values, self.duals, self.objective = values, duals, objective
        self.status, self.iterations = status, iterations
        self.gap, self.timed_out = gap, timed_out
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"Solution({', '.join(f'{name}={value!r}' for name, value in self._named().items())})"

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, **changes: Any) -> "Solution":
        return Solution(**self._named() | changes)

    def _named(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._fields, *_BY_NAME_ONLY)}


def _flatten(solution: Solution) -> tuple[list[Any], list[str]]:
    """`vmap` takes no None among its results."""
    present = {name: value for name, value in solution._named().items() if value is not None}
    return list(present.values()), list(present)


def _flatten_with_keys(solution: Solution) -> tuple[list[tuple[Any, Any]], list[str]]:
    parts, names = _flatten(solution)
    return [(pytree.GetAttrKey(name), part) for name, part in zip(names, parts)], names


def _unflatten(parts: Iterable[Any], names: list[str]) -> Solution:
    return Solution(**dict.fromkeys(Solution._fields) | dict(zip(names, parts)))


# There is no `_make`, or torch would take the class for a named tuple and keep only its first fields.
pytree.register_pytree_node(
    Solution,
    _flatten,
    _unflatten,
    serialized_type_name="dslc.Solution",
    flatten_with_keys_fn=_flatten_with_keys,
)

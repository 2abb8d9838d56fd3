"""What `layer.solve` returns."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from dslc.runtime.model.namespace import Array

_BY_NAME_ONLY = ("gap", "timed_out")


class Solution(tuple[Any, Any, Array, Array, Array]):
    """The result for each instance. Unless `status` is OPTIMAL or FEASIBLE, the numbers are NaN.

    Like `os.stat_result`, it is a tuple of its first fields, and the others are reached only by name.
    It has no `_make`, or torch would take it for a named tuple and keep only those first fields.
    """

    _fields: ClassVar = ("values", "duals", "objective", "status", "iterations")
    __match_args__ = ("values", "duals", "objective", "status", "iterations")

    values: Any  # as a call returns them
    duals: Any  # a named tuple with one entry for each constraint, or None if the model has integers
    objective: Array
    status: Array
    iterations: Array
    gap: Array  # the share of the objective by which another point may be better
    timed_out: Array  # whether `time_limit` stopped the search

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
        self.values = values
        self.duals = duals
        self.objective = objective
        self.status = status
        self.iterations = iterations
        self.gap = gap
        self.timed_out = timed_out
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


def present_parts(solution: Solution) -> dict[str, Any]:
    """The fields that are not None, for a framework's transforms. `torch.vmap` takes no None as a result."""
    return {name: value for name, value in solution._named().items() if value is not None}


def from_parts(names: Iterable[str], parts: Iterable[Any]) -> Solution:
    """The inverse of `present_parts`."""
    return Solution(**dict.fromkeys(Solution._fields) | dict(zip(names, parts)))

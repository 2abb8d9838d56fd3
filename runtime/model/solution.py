"""What `layer.solve` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.typing import NDArray

from dslc.errors import InputError
from dslc.runtime.model.namespace import Array

if TYPE_CHECKING:
    import pandas as pd

_BY_NAME_ONLY = ("gap", "timed_out", "violation")


class Solution(tuple[Any, Any, Array, Array, Array]):
    """The result for each instance. Unless `status` is OPTIMAL or FEASIBLE, the numbers are NaN.

    With `on_failure="nearest"`, an INFEASIBLE instance has values, an objective and a violation too.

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
    violation: Array  # the sum of the amounts by which the values violate the constraints
    tabulate: Callable[..., dict[str, NDArray[Any]]] | None = None  # for `to_frame`. No transform carries it.

    def __new__(
        cls,
        values: Any,
        duals: Any,
        objective: Any,
        status: Any,
        iterations: Any,
        gap: Any = None,
        timed_out: Any = None,
        violation: Any = None,
    ) -> Self:
        self = tuple.__new__(cls, (values, duals, objective, status, iterations))
        self.values = values
        self.duals = duals
        self.objective = objective
        self.status = status
        self.iterations = iterations
        self.gap = gap
        self.timed_out = timed_out
        self.violation = violation
        return self

    def to_frame(self, instances: Sequence[Any] | None = None) -> pd.DataFrame:
        """A tidy table of `instance`, `kind`, `name`, `label`, `value`, `dual` and `slack`.

        Args:
            instances: A name for each instance, such as its date. By default they count from 0, in C order.
        """
        import pandas as pd

        return pd.DataFrame(self.to_columns(instances)).infer_objects()

    def to_columns(self, instances: Sequence[Any] | None = None) -> dict[str, NDArray[Any]]:
        """The columns of `to_frame`, as NumPy arrays."""
        if self.tabulate is None:
            raise InputError(
                "only the Solution that `layer.solve` returned has a table: this one has been copied, or has "
                "passed through a transform such as `jit` or `vmap`"
            )
        return self.tabulate(self, instances)

    def __getstate__(self) -> dict[str, Any]:
        return self._named()

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"Solution({', '.join(f'{name}={value!r}' for name, value in self._named().items())})"

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, **changes: Any) -> Solution:
        return Solution(**self._named() | changes)

    def _named(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._fields, *_BY_NAME_ONLY)}


def present_parts(solution: Solution) -> dict[str, Any]:
    """The fields that are not None, for a framework's transforms. `torch.vmap` takes no None as a result."""
    return {name: value for name, value in solution._named().items() if value is not None}


def from_parts(names: Iterable[str], parts: Iterable[Any]) -> Solution:
    """The inverse of `present_parts`."""
    return Solution(**dict.fromkeys(Solution._fields) | dict(zip(names, parts)))

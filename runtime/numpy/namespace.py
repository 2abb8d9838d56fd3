"""NumPy as a framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dslc.errors import InputError
from dslc.program import Floats, Indices, Parameter, Program, Shape, Variable
from dslc.runtime.ipm.rounding import share_of
from dslc.runtime.model.inputs import flatten
from dslc.runtime.model.namespace import Guard, Namespace, Solve
from dslc.runtime.model.theta import Theta

if TYPE_CHECKING:
    from dslc.runtime.model.checks import Check
    from dslc.runtime.model.compiled import CompiledModel, Task


def as_table(array: Any) -> Floats:
    """As the kernels take it. To them, an array that cannot be written to is of another type."""
    return np.require(array, np.float64, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])


class NumpyNamespace(Namespace):
    array_type = np.ndarray
    stack_name = "numpy.stack"

    def __reduce__(self) -> str:
        return "NUMPY"

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind not in "biufc":
            raise TypeError
        return array

    def from_number(self, number: float) -> Floats:
        return np.array(number)

    def to_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def widen(
        self,
        declared: Sequence[Parameter | Variable],
        arrays: Sequence[NDArray[Any]],
        deciding: Sequence[NDArray[Any]],
        stay: bool,
    ) -> tuple[list[Floats], list[float], Any, None]:
        widened = [_real(item.name, array) for item, array in zip(declared, arrays)]
        errors = [share_of(float(np.finfo(a.dtype).eps)) if a.dtype.kind == "f" else 0.0 for a in arrays]
        sizes = [array.itemsize for array in deciding or arrays if array.dtype.kind == "f"]
        return widened, errors, np.float32 if max(sizes, default=8) < 8 else np.float64, None

    def guard(self, check: Check, key: str) -> Guard:
        def guarded(result: Floats, values: Floats, batch: Shape) -> tuple[Floats, bool]:
            return result, check.inspect(values, batch)

        return guarded

    def solver(self, model: CompiledModel, task: Task) -> Solve:
        return lambda settings, *tables: model.solve(task, settings, list(map(as_table, tables)), keep=False)

    def split_columns(self, table: Floats, widths: list[int]) -> list[Floats]:
        return [part.copy() for part in np.split(table, np.cumsum(widths[:-1]), axis=1)]

    def sparse_product(
        self, table: Floats, targets: Indices, sources: Indices, values: Floats, width: int
    ) -> Floats:
        matrix = sparse.coo_array((values, (targets, sources)), (width, table.shape[1]))
        return np.ascontiguousarray((matrix @ table.T).reshape(width, len(table)).T)

    def cumulative_max(self, array: Floats) -> Floats:
        return np.maximum.accumulate(array, axis=-1)

    def logsumexp(self, array: Floats) -> Floats:
        return np.logaddexp.reduce(array, axis=-1)

    def normal_cdf(self, array: Floats) -> Floats:
        from scipy.special import ndtr  # slow to import, and seldom needed

        return ndtr(array)

    def inverse(self, matrices: Floats) -> Floats:
        return _nan_where_it_fails(np.linalg.inv, matrices)

    def cholesky(self, matrices: Floats) -> Floats:
        return _nan_where_it_fails(np.linalg.cholesky, matrices)


NUMPY = NumpyNamespace(np)

# For a function that evaluates a graph. That lets infinities and NaN arise, and checks report what matters.
quietly = np.errstate(all="ignore")


@quietly
def theta_of(program: Program, parameters: Sequence[Any]) -> Floats:
    """Theta for the checked parameters of one instance. No solver is built."""
    return Theta(NUMPY, program)(flatten(NUMPY, program.parameters, parameters))[0]


def _real(name: str, array: NDArray[Any]) -> Floats:
    if array.dtype.kind == "c":
        raise InputError(f"`{name}` must be real, not {array.dtype}")
    if array.dtype.kind not in "USmM":  # NumPy would read text and dates as numbers
        with suppress(TypeError, ValueError):
            return np.asarray(array, dtype=float)
    raise InputError(f"the array for `{name}` cannot be used: every entry must be a number")


def _nan_where_it_fails(function: Callable[[Floats], Any], matrices: Floats) -> Floats:
    """NumPy raises for the whole stack if one matrix fails."""
    with suppress(np.linalg.LinAlgError):
        return function(matrices)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError("the matrices are not square")
    results = np.full(matrices.shape, np.nan)
    for index in np.ndindex(matrices.shape[:-2]):
        with suppress(np.linalg.LinAlgError):
            results[index] = function(matrices[index])
    return results

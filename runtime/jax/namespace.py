"""JAX as a framework. Everything here runs inside `call_in_float64`."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from dslc.errors import InputError
from dslc.program import Parameter, Variable
from dslc.program.names import Dates
from dslc.runtime.ipm.rounding import share_of
from dslc.runtime.jax import adapters
from dslc.runtime.model.checks import Check
from dslc.runtime.model.compiled import CompiledModel, Task
from dslc.runtime.model.namespace import Constants, Guard, Namespace, Result, Solve
from dslc.runtime.model.solution import Solution, from_parts, present_parts


class JaxNamespace(Namespace):
    array_type = Array
    stack_name = "jax.numpy.stack"
    tracking_errors = (jax.errors.TracerArrayConversionError,)
    has_derivatives = True

    def __reduce__(self) -> str:
        return "JAX"

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return jnp.asarray(array)

    def from_number(self, number: float) -> Array:
        return jnp.asarray(number, jnp.float64)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def widen(
        self,
        declared: Sequence[Parameter | Variable],
        arrays: Sequence[Array],
        deciding: Sequence[Array],
        stay: bool,
    ) -> tuple[list[Array], list[float], Any, None]:
        for item, array in zip(declared, arrays):
            if jnp.iscomplexobj(array):
                raise InputError(f"`{item.name}` must be real, not {array.dtype}")
        errors = [share_of(float(jnp.finfo(a.dtype).eps)) if _is_float(a) else 0.0 for a in arrays]
        typed = [array for array in deciding if not array.weak_type]  # `jit` makes a number a weak array
        sizes = [array.dtype.itemsize for array in typed or arrays if _is_float(array)]
        dtype = jnp.float32 if max(sizes, default=8) < 8 else jnp.float64
        return [array.astype(jnp.float64) for array in arrays], errors, dtype, None

    def constants(self, *arrays: NDArray[Any]) -> Constants:
        return lambda like: tuple(map(jnp.asarray, arrays))

    def guard(self, check: Check, key: str) -> Guard:
        return partial(adapters.guard, check)

    def solver(self, model: CompiledModel, task: Task) -> Solve:
        return partial(adapters.solve, model, task)

    def if_differentiated(
        self, then: Callable[[Array], Result], otherwise: Callable[[Array], Result], array: Array
    ) -> Result:
        """A traced function does not know yet, so JAX is given both."""
        choice = jax.custom_jvp(otherwise)
        choice.defjvp(partial(jax.jvp, then))
        return choice(array)

    def stop_gradient(self, array: Array) -> Array:
        return jax.lax.stop_gradient(array)

    def split_columns(self, table: Array, widths: list[int]) -> list[Array]:
        return jnp.split(table, np.cumsum(widths[:-1]), axis=1)

    def sparse_product(
        self, table: Array, targets: Array, sources: Array, values: Array, width: int
    ) -> Array:
        terms = jnp.take(table, sources, axis=1) * values
        return jnp.zeros((len(table), width), terms.dtype).at[:, targets].add(terms)

    def cumulative_max(self, array: Array) -> Array:
        return jax.lax.cummax(array, array.ndim - 1)

    def logsumexp(self, array: Array) -> Array:
        return jax.nn.logsumexp(array, axis=-1)

    def normal_cdf(self, array: Array) -> Array:
        return jax.scipy.special.ndtr(array)

    def inverse(self, matrices: Array) -> Array:
        return jnp.linalg.inv(matrices)

    def cholesky(self, matrices: Array) -> Array:
        return jnp.linalg.cholesky(matrices)

    # At a kink, JAX's own versions of these choose another subgradient than torch's, or give NaN.

    def abs(self, array: Array) -> Array:
        return array * jnp.sign(array)

    def clip(self, array: Array, lowest: float | None, highest: float | None) -> Array:
        array = array if lowest is None else jnp.where(array < lowest, lowest, array)
        return array if highest is None else jnp.where(array > highest, highest, array)

    def norm(self, array: Array, p: float) -> Array:
        sizes = self.abs(array)
        if p == inf:
            return sizes.max(-1)
        zero = sizes == 0
        total = jnp.where(zero, 0.0 if p > 0 else inf, jnp.where(zero, 1.0, sizes) ** p).sum(-1)
        return jnp.where(total == 0, 0.0, jnp.where(total == 0, 1.0, total) ** (1 / p))


JAX = JaxNamespace(jnp)


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _flatten(solution: Solution) -> tuple[list[Any], tuple[str, ...]]:
    parts = present_parts(solution)
    return list(parts.values()), tuple(parts)


jax.tree_util.register_pytree_node(Solution, _flatten, from_parts)
jax.tree_util.register_static(Dates)

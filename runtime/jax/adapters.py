"""A compiled model's solves and checks, as JAX primitives. They are traced only inside `call_in_float64`.

Outside `jit` a primitive calls the model directly, so an error keeps its type. Under `jit` it is a callback.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from dslc.program import Floats, Shape
from dslc.runtime.jax.float64 import from_bits, to_bits
from dslc.runtime.model.checks import Check
from dslc.runtime.model.compiled import CompiledModel, Task
from dslc.runtime.model.solution_maps import Settings
from dslc.runtime.numpy.namespace import as_table, quietly


def solve(model: CompiledModel, task: Task, settings: Settings, theta: Array) -> tuple[Array, Array]:
    """The outputs, which are differentiable, and the states, which are not."""
    outputs, states = _SOLVE.bind(theta, model=model, task=task, settings=tuple(settings))
    return outputs, states


def guard(check: Check, result: Array, values: Array, batch: Shape) -> tuple[Array, bool]:
    """A compiler drops a check whose result is not used, so the check gives a 1 to multiply by."""
    (one,) = _CHECK.bind(jax.lax.stop_gradient(values), check=check, batch=batch)
    return result * one, False


def _define(
    name: str,
    function: Callable[..., Sequence[Floats]],
    shapes: Callable[..., Sequence[Shape]],
    shortcut: Callable[..., list[Array]] | None = None,
) -> Primitive:
    """For a function of NumPy tables. `shapes` takes the same arguments, without their numbers.

    `shortcut` takes the callback and then those arguments, and is compiled in its place.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def evaluate(*tables: Array, **params: Any) -> list[Array]:
        return [jnp.asarray(result) for result in function(*map(as_table, tables), **params)]

    # A callback may run in another thread, where JAX would round float64. So the numbers travel as bits.
    def on_host(*bits: Array, **params: Any) -> list[Any]:
        tables = [as_table(np.ascontiguousarray(words).view(np.float64)[..., 0]) for words in bits]
        return [as_table(result)[..., None].view(np.uint32) for result in function(*tables, **params)]

    def call_back(*tables: Array, **params: Any) -> list[Array]:
        results = [jax.ShapeDtypeStruct((*shape, 2), jnp.uint32) for shape in shapes(*tables, **params)]
        bits = jax.pure_callback(partial(on_host, **params), results, *map(to_bits, tables))
        return [from_bits(words, jnp.float64) for words in bits]

    def abstract(*tables: Any, **params: Any) -> list[ShapedArray]:
        return [ShapedArray(shape, np.dtype(np.float64)) for shape in shapes(*tables, **params)]

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(abstract)
    compiled = partial(shortcut, call_back) if shortcut else call_back
    mlir.register_lowering(primitive, mlir.lower_fun(compiled, multiple_results=True))
    return primitive


def _solve(thetas: Floats, *, model: CompiledModel, task: Task, settings: Settings) -> Sequence[Floats]:
    return model.solve(task, settings, [thetas])


def _solve_shapes(thetas: Any, *, model: CompiledModel, task: Task, settings: Settings) -> list[Shape]:
    outline = model.outline(task, settings)
    return [(thetas.shape[0], outline.outputs), (thetas.shape[0], outline.kept)]


def _derivative(
    vectors: Floats,
    thetas: Floats,
    states: Floats,
    *,
    model: CompiledModel,
    task: Task,
    settings: Settings,
    reverse: bool,
) -> list[Floats]:
    return [(model.vjp if reverse else model.jvp)(task, settings, [thetas], states, vectors)]


def _derivative_shapes(vectors: Any, thetas: Any, states: Any, *, reverse: bool, **call: Any) -> list[Shape]:
    return [thetas.shape] if reverse else _solve_shapes(thetas, **call)[:1]


@quietly
def _check(values: Floats, *, check: Check, batch: Shape) -> list[Floats]:
    check.inspect(values, batch)
    return [np.ones(())]


def _unless_safe(
    call_back: Callable[..., list[Array]], values: Array, check: Check, batch: Shape
) -> list[Array]:
    """A callback costs more than a small solve, so values that plainly pass do without."""
    inspect = partial(call_back, values, check=check, batch=batch)
    if check.safe is None:
        return inspect()
    lower, upper = check.safe
    return jax.lax.cond(((values >= lower) & (values <= upper)).all(), lambda: [jnp.ones(())], inspect)


_SOLVE = _define("dslc_solve", _solve, _solve_shapes)
_DERIVATIVE = _define("dslc_derivative", _derivative, _derivative_shapes)
_CHECK = _define("dslc_check", _check, lambda values, **params: [()], _unless_safe)


def _solve_jvp(primals: Sequence[Array], tangents: Sequence[Array], **call: Any) -> Any:
    outputs, states = _SOLVE.bind(*primals, **call)
    (changes,) = _DERIVATIVE.bind(*tangents, *primals, states, reverse=False, **call)
    return [outputs, states], [changes, ad.Zero(jax.typeof(states))]


def _derivative_transpose(
    cotangents: Sequence[Any], vectors: Any, thetas: Array, states: Array, *, reverse: bool, **call: Any
) -> list[Any]:
    if isinstance(cotangents[0], ad.Zero):
        return [ad.Zero(vectors.aval), None, None]
    return [*_DERIVATIVE.bind(*cotangents, thetas, states, reverse=not reverse, **call), None, None]


def _fold(primitive: Primitive, tables: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    """`vmap` makes the mapped axis part of the batch, so there is still one solve."""
    copies = next(table.shape[axis] for table, axis in zip(tables, axes) if axis is not None)
    stacks = [batching.bdim_at_front(table, axis, copies) for table, axis in zip(tables, axes)]
    rows = stacks[0].shape[1]
    results = primitive.bind(*(stack.reshape(copies * rows, stack.shape[2]) for stack in stacks), **params)
    return [result.reshape(copies, rows, result.shape[1]) for result in results], [0] * len(results)


def _check_each(tables: Sequence[Array], axes: Sequence[int], *, check: Check, batch: Shape) -> Any:
    """An error names the instance by its place along the mapped axis, and then in the batch."""
    values = jnp.moveaxis(tables[0], axes[0], 0)
    copies, rows, *shape = values.shape
    shared = rows == 1 and any(size != 1 for size in batch)
    batch = (copies,) if shared else (copies, *batch)
    return _CHECK.bind(values.reshape(copies * rows, *shape), check=check, batch=batch), [None]


ad.primitive_jvps[_SOLVE] = _solve_jvp
ad.primitive_transposes[_DERIVATIVE] = _derivative_transpose
batching.primitive_batchers[_SOLVE] = partial(_fold, _SOLVE)
batching.primitive_batchers[_DERIVATIVE] = partial(_fold, _DERIVATIVE)
batching.primitive_batchers[_CHECK] = _check_each

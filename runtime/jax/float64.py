"""Running a function in float64, whether or not the caller has set `jax_enable_x64`.

The context `jax.enable_x64` is not enough. JAX transposes, batches and compiles a function after it has
returned, and would then mix float32 into it. So the function is traced to a jaxpr and held by a primitive,
whose every rule enters that context again. No 64-bit array passes to the caller's side.

The derivative is split as `jax.linearize` splits it, so that a gradient takes only one solve:
`_LINEARISE` gives the value and the residuals, and `_LINEAR` maps those and the tangents to new tangents.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir


def call_in_float64(function: Callable[..., Any], *arrays: Array) -> Any:
    """`function(*arrays)`, with any 64-bit result narrowed if the caller's JAX has no such type."""
    narrowed = {jnp.dtype(kind): jax.dtypes.canonicalize_dtype(kind) for kind in ("float64", "int64")}

    def narrow(array: Array) -> Array:
        return jnp.asarray(array, narrowed.get(array.dtype, array.dtype))

    return _bind(_CALL, lambda *inputs: jax.tree.map(narrow, function(*inputs)), arrays)


def to_bits(array: Array) -> Array:
    """A 64-bit array as pairs of 32-bit words, which JAX never rounds. Any other is left as it is."""
    if array.dtype.itemsize < 8:
        return array
    if jnp.iscomplexobj(array):
        array = jnp.stack([array.real, array.imag], axis=-1)
    return jax.lax.bitcast_convert_type(array, jnp.uint32)


def from_bits(bits: Array, dtype: Any) -> Array:
    if jnp.dtype(dtype).itemsize < 8:
        return bits
    if not jnp.issubdtype(dtype, jnp.complexfloating):
        return jax.lax.bitcast_convert_type(bits, dtype)
    parts = jax.lax.bitcast_convert_type(bits, jnp.finfo(dtype).dtype)
    return jax.lax.complex(parts[..., 0], parts[..., 1])


def _bind(primitive: Primitive, function: Callable[..., Any], arrays: Sequence[Any], **params: Any) -> Any:
    """Apply a function of arrays, which returns any tree of them, as one primitive."""
    with jax.enable_x64(True):
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arrays)
    return jax.tree.unflatten(jax.tree.structure(shapes), primitive.bind(*arrays, jaxpr=jaxpr, **params))


def _define(name: str) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True

    def evaluate(*arrays: Array, jaxpr: ClosedJaxpr, **params: Any) -> list[Array]:
        with jax.enable_x64(True):
            return jaxpr_as_fun(jaxpr)(*arrays)

    def lower(context: Any, *values: Any, jaxpr: ClosedJaxpr, **params: Any) -> Any:
        with jax.enable_x64(True):
            return mlir.lower_fun(jaxpr_as_fun(jaxpr), multiple_results=True)(context, *values)

    def batch(arrays: Sequence[Array], axes: Sequence[int | None], jaxpr: ClosedJaxpr, **params: Any) -> Any:
        results = _bind(primitive, jax.vmap(jaxpr_as_fun(jaxpr), tuple(axes)), arrays, **params)
        return results, [0] * len(results)

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(lambda *avals, jaxpr, **params: jaxpr.out_avals)
    mlir.register_lowering(primitive, lower)
    batching.primitive_batchers[primitive] = batch
    return primitive


_CALL = _define("dslc_call")
_LINEARISE = _define("dslc_linearise")
_LINEAR = _define("dslc_linear")  # linear in all but its first `residuals` arguments


def _call_jvp(primals: Sequence[Array], tangents: Sequence[Any], jaxpr: ClosedJaxpr) -> Any:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    floats = [i for i, aval in enumerate(jaxpr.out_avals) if jnp.issubdtype(aval.dtype, jnp.floating)]
    traced: dict[str, Any] = {}  # what `linearise` learns of the residuals as it is traced

    def linearise(*inputs: Array) -> tuple[list[Array], list[Array]]:
        def of_moving(*moved: Array) -> tuple[list[Array], list[Array]]:
            outputs = jaxpr_as_fun(jaxpr)(*_replaced(inputs, moving, moved))
            return [outputs[i] for i in floats], outputs

        _, derivative, outputs = jax.linearize(of_moving, *[inputs[i] for i in moving], has_aux=True)
        leaves, traced["structure"] = jax.tree.flatten(derivative)
        residuals = [jnp.asarray(leaf) for leaf in leaves]
        traced["dtypes"] = [residual.dtype for residual in residuals]
        return outputs, [to_bits(residual) for residual in residuals]

    outputs, residuals = _bind(_LINEARISE, linearise, primals)

    def linear(*arrays: Array) -> list[Array]:
        leaves = [from_bits(bits, dtype) for bits, dtype in zip(arrays, traced["dtypes"])]
        return jax.tree.unflatten(traced["structure"], leaves)(*arrays[len(leaves) :])

    changes = _bind(_LINEAR, linear, [*residuals, *[tangents[i] for i in moving]], residuals=len(residuals))
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in jaxpr.out_avals]
    return outputs, _replaced(zeros, floats, changes)


def _refuse_second_derivative(*arguments: Any, **params: Any) -> NoReturn:
    raise NotImplementedError("dslc cannot take the second derivative of a layer in JAX")


def _linear_jvp(primals: Sequence[Array], tangents: Sequence[Any], jaxpr: ClosedJaxpr, residuals: int) -> Any:
    """The residuals are constant, since differentiating `_LINEARISE` would have raised."""
    moved = [*primals[:residuals], *map(ad.instantiate_zeros, tangents[residuals:])]
    return tuple(_LINEAR.bind(*arrays, jaxpr=jaxpr, residuals=residuals) for arrays in (primals, moved))


def _linear_transpose(cotangents: Sequence[Any], *arguments: Any, jaxpr: ClosedJaxpr, residuals: int) -> Any:
    def transposed(*arrays: Array) -> Any:
        def linear(*tangents: Array) -> list[Array]:
            return jaxpr_as_fun(jaxpr)(*arrays[:residuals], *tangents)

        return jax.linear_transpose(linear, *jaxpr.in_avals[residuals:])(list(arrays[residuals:]))

    arrays = [*arguments[:residuals], *map(ad.instantiate_zeros, cotangents)]
    results = [*[None] * residuals, *_bind(_LINEAR, transposed, arrays, residuals=residuals)]
    return [result if ad.is_undefined_primal(given) else None for result, given in zip(results, arguments)]


def _replaced(items: Sequence[Any], positions: Sequence[int], values: Sequence[Any]) -> list[Any]:
    new = dict(zip(positions, values))
    return [new.get(i, item) for i, item in enumerate(items)]


ad.primitive_jvps[_CALL] = _call_jvp
ad.primitive_jvps[_LINEARISE] = _refuse_second_derivative
ad.primitive_jvps[_LINEAR] = _linear_jvp
ad.primitive_transposes[_LINEAR] = _linear_transpose

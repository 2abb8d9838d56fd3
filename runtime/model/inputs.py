"""From a call's arguments to one flat batch of float64 arrays."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dslc.errors import InputError
from dslc.program import Parameter, Shape, Variable
from dslc.program.names import Dates
from dslc.runtime.model.namespace import Array, Namespace


class Batch(NamedTuple):
    """Each of `values` has one leading axis, of length `size` or, if it is shared, 1."""

    values: list[Array]
    errors: list[float]  # the relative error of each value, from the type that it came in
    shape: Shape
    size: int
    dtype: Any  # of the results
    device: Any  # of the results, or None for the CPU; the values may have moved to the CPU
    xp: Namespace
    dates: Dates | None = None

    def restore(self, flat: Array, shape: Shape = (), dtype: Any = None) -> Array:
        """A result with one row an instance, in the caller's batch shape, device and, by default, dtype."""
        wanted = (*self.shape, *shape)
        result = flat if flat.shape == wanted else flat.reshape(wanted)
        dtype = self.dtype if dtype is None else dtype
        if self.device is None and result.dtype == dtype:
            return result
        return self.xp.deliver(result, dtype, self.device)


def match(parameters: Sequence[Parameter], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """A value for each parameter, by position, by name or from its default."""
    if len(args) == len(parameters) and not kwargs:
        return list(args)
    names = [parameter.name for parameter in parameters]
    takes = f"the layer takes {', '.join(f'`{name}`' for name in names) or 'no parameters'}"
    if len(args) > len(parameters):
        raise InputError(f"got {len(args)} values, but {takes}")
    for name in kwargs:
        if names.count(name) != 1:
            raise InputError(
                f"{'several parameters are' if name in names else 'no parameter is'} called `{name}`: {takes}"
            )
        if names.index(name) < len(args):
            raise InputError(f"`{name}` was given twice, by position and by name")
    values = [
        *args,
        *(kwargs.get(parameter.name, parameter.default) for parameter in parameters[len(args) :]),
    ]
    for name, value in zip(names, values):
        if value is None:
            raise InputError(f"no value was given for `{name}`: {takes}")
    return values


def flatten(
    xp: Namespace, declared: Sequence[Parameter | Variable], values: Sequence[Any], stay: bool = True
) -> Batch:
    """Broadcast the values' leading dimensions against each other, and join them into one.

    The values move to the CPU unless they may `stay` on their device.
    """
    arrays: list[Array] = []
    deciding = []
    leading = []
    tables = dates = None
    for item, value in zip(declared, values):
        if isinstance(value, xp.array_type):
            deciding.append(value)
        else:
            if hasattr(value, "axes"):
                from dslc.data.calls import read_arguments  # which only a call on pandas objects needs

                if tables is None:
                    tables, dates = read_arguments(declared, values)
                value = tables[len(arrays)]
            value = _converted(xp, item, value)
        arrays.append(value)
        leading.append(_batch_shape(item, value))
    shape = leading[0] if len(leading) == 1 else _broadcast(declared, leading)
    arrays, errors, dtype, device = xp.widen(declared, arrays, deciding, stay)

    flat = []
    for item, array, own in zip(declared, arrays, leading):
        if own != shape and prod(own) != 1:
            array = xp.broadcast_to(array, (*shape, *item.shape))
            own = shape
        flat.append(array if len(own) == 1 else array.reshape((prod(own), *item.shape)))
    return Batch(flat, errors, shape, prod(shape), dtype, device, xp, dates)


def _converted(xp: Namespace, item: Parameter | Variable, value: Any) -> Array:
    if isinstance(value, (int, float)):
        return xp.from_number(float(value))
    try:
        array = np.array(value)
        # A table with columns of several types, or of nullable ones, comes from pandas as objects.
        return xp.from_numpy(array.astype(float) if array.dtype == object and array.ndim else array)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(_why_not_converted(xp, item.name, value, error)) from None


def _why_not_converted(xp: Namespace, name: str, value: Any, error: Exception) -> str:
    kind = type(value).__name__
    wanted = "a tensor" if xp.array_noun == "tensor" else "an array"
    if not (isinstance(value, list | tuple) or hasattr(value, "__array__")):
        choices = ", ".join(dict.fromkeys([wanted, "an array"]))
        return f"`{name}` must be {choices} or a number, not this {kind}"
    remedy = (
        f"join its {xp.array_noun}s with {xp.stack_name}"
        if isinstance(error, xp.tracking_errors)
        else "every entry must be a number, and every row as long as the others"
    )
    return f"the {kind} for `{name}` cannot become {wanted}: {remedy}"


def _batch_shape(item: Parameter | Variable, array: Array) -> Shape:
    shape = tuple(array.shape)
    split = len(shape) - len(item.shape)
    if split < 0 or shape[split:] != item.shape:
        raise InputError(
            f"`{item.name}` has shape {shape}, but must have {item.shape} after any batch dimensions"
        )
    return shape[:split]


def _broadcast(declared: Sequence[Parameter | Variable], leading: Sequence[Shape]) -> Shape:
    """NumPy's version cannot take a traced size, and torch's imports SymPy."""
    shape: list[int] = []
    for own in leading:
        shape = [1] * (len(own) - len(shape)) + shape
        for axis in range(-len(own), 0):
            if shape[axis] == 1:
                shape[axis] = own[axis]
            elif own[axis] != 1 and own[axis] != shape[axis]:
                found = ", ".join(f"`{item.name}` has {batch}" for item, batch in zip(declared, leading))
                raise InputError(f"the batch dimensions do not broadcast: {found}")
    return tuple(shape)

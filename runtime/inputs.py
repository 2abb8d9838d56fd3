"""From a call's arguments to one flat batch of float64 tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Parameter, Shape, Variable


@dataclass(frozen=True)
class Batch:
    """Each of `values` has one leading axis, of length `size` or, if it is shared, 1."""

    values: list[Tensor]
    shape: Shape
    dtype: torch.dtype  # of the results
    device: torch.device

    @property
    def size(self) -> int:
        return prod(self.shape)

    def restore(self, flat: Tensor, shape: Shape = ()) -> Tensor:
        """A result with one row an instance, in the caller's batch shape and dtype."""
        wanted = (*self.shape, *shape)
        return (flat if flat.shape == wanted else flat.reshape(wanted)).to(self.device, self.dtype)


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


def flatten(declared: Sequence[Parameter | Variable], values: Sequence[Any]) -> Batch:
    """Broadcast the values' leading dimensions against each other. Tensors decide the dtype and device."""
    tensors = [_as_tensor(item.name, value) for item, value in zip(declared, values)]
    given = [tensor for tensor, value in zip(tensors, values) if isinstance(value, Tensor)]
    dtypes = [tensor.dtype for tensor in given or tensors if tensor.is_floating_point()]
    dtype = (
        reduce(torch.promote_types, dtypes)
        if dtypes
        else torch.get_default_dtype()
        if given
        else torch.float64
    )
    device = _common_device(declared, tensors)

    leading = [_batch_shape(item, tensor) for item, tensor in zip(declared, tensors)]
    try:
        shape = leading[0] if len(set(leading)) == 1 else np.broadcast_shapes(*leading)
    except ValueError:
        found = ", ".join(f"`{item.name}` has {own}" for item, own in zip(declared, leading))
        raise InputError(f"the batch dimensions do not broadcast: {found}") from None

    flat = []
    for item, tensor, own in zip(declared, tensors, leading):
        tensor = tensor.to(device, torch.float64)
        if own != shape and prod(own) != 1:
            tensor, own = tensor.expand((*shape, *item.shape)), shape
        flat.append(tensor if len(own) == 1 else tensor.reshape((prod(own), *item.shape)))
    return Batch(flat, shape, dtype, device)


def _as_tensor(name: str, value: Any) -> Tensor:
    try:
        tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value, order="C"))
    except (RuntimeError, TypeError, ValueError):
        raise InputError(
            f"`{name}` must be a tensor, an array or a number, not this {type(value).__name__}"
        ) from None
    if tensor.is_complex():
        raise InputError(f"`{name}` must be real, not {tensor.dtype}")
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def _batch_shape(item: Parameter | Variable, tensor: Tensor) -> Shape:
    shape = tuple(tensor.shape)
    split = len(shape) - len(item.shape)
    if split < 0 or shape[split:] != item.shape:
        raise InputError(
            f"`{item.name}` has shape {shape}, but must have {item.shape} after any batch dimensions"
        )
    return shape[:split]


def _common_device(declared: Sequence[Parameter | Variable], tensors: Sequence[Tensor]) -> torch.device:
    """Values on the CPU follow the others to their device."""
    away = {tensor.device: item.name for item, tensor in zip(declared, tensors) if not tensor.is_cpu}
    if len(away) > 1:
        raise InputError(
            f"the inputs are on different devices: {', '.join(f'`{n}` on {d}' for d, n in away.items())}"
        )
    return next(iter(away), torch.device("cpu"))

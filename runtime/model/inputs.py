"""From a call's arguments to one flat batch of float64 tensors."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Label, Parameter, Shape, Variable

CPU = torch.device("cpu")


class Batch(NamedTuple):
    """Each of `values` has one leading axis, of length `size` or, if it is shared, 1."""

    values: list[Tensor]
    shape: Shape
    size: int
    dtype: torch.dtype  # of the results
    device: torch.device  # of the results; the values may have moved to the CPU
    types: list[torch.dtype]  # of the values, as they came

    def restore(self, flat: Tensor, shape: Shape = ()) -> Tensor:
        """A result with one row an instance, in the caller's batch shape, dtype and device."""
        wanted = (*self.shape, *shape)
        result = flat if flat.shape == wanted else flat.reshape(wanted)
        result = result if result.dtype == self.dtype else result.to(self.dtype)
        return result if result.device == self.device else result.to(self.device)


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


def flatten(declared: Sequence[Parameter | Variable], values: Sequence[Any], stay: bool = True) -> Batch:
    """Broadcast the values' leading dimensions against each other. Tensors decide the dtype and device.

    The values move to the CPU unless they may `stay` on their device and it has float64.
    """
    tensors, leading = [], []
    for item, value in zip(declared, values):
        tensors.append(_as_tensor(item.name, value if isinstance(value, Tensor) else _by_label(item, value)))
        leading.append(_batch_shape(item, tensors[-1]))
    shape = leading[0] if len(leading) == 1 else _broadcast(declared, leading)
    device = _common_device(declared, tensors)
    there = device is not CPU and (device.type == "meta" or (stay and device.type != "mps"))

    flat = []
    for item, tensor, own in zip(declared, tensors, leading):
        tensor = tensor.to(device) if there else tensor if tensor.is_cpu else tensor.cpu()
        tensor = tensor if tensor.dtype == torch.float64 else tensor.double()
        if own != shape and prod(own) != 1:
            tensor, own = tensor.expand((*shape, *item.shape)), shape
        flat.append(tensor if len(own) == 1 else tensor.reshape((prod(own), *item.shape)))
    return Batch(flat, shape, prod(shape), _common_dtype(values, tensors), device, [t.dtype for t in tensors])


def _by_label(item: Parameter | Variable, value: Any) -> Any:
    """Order a pandas object's last axes by the item's labels. An axis that only counts goes by position."""
    axes = getattr(value, "axes", ())
    for axis, labels in zip(range(len(axes) - 1, -1, -1), reversed(item.labels)):
        found = list(axes[axis])
        if labels is not None and (found != list(range(len(found))) or set(found) == set(labels)):
            value = value.take(_positions(item.name, labels, found), axis=axis)
    return value


def _positions(name: str, labels: Sequence[Label], found: list[Any]) -> list[int]:
    """Where each label is found. Text stands for the number that it spells, as a file's headings do."""
    known, spellings = set(labels), {str(label): label for label in labels}
    positions = {key if key in known else spellings.get(key, key): at for at, key in enumerate(found)}
    if missing := [label for label in labels if label not in positions]:
        shown = ", ".join([*map(repr, found[:4]), *["..."] * (len(found) > 4)])
        raise InputError(f"`{name}` lacks label {missing[0]!r}: that axis has {shown}")
    if unknown := [key for key in positions if key not in known]:
        raise InputError(f"`{name}` has the unknown label {unknown[0]!r}")
    if len(found) > len(labels):
        raise InputError(f"`{name}` has a label twice")
    return [positions[label] for label in labels]


def _as_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor) and isinstance(value, (int, float)):
        return torch.ones((), dtype=torch.float64, device=CPU) * float(value)
    tensor = value if isinstance(value, Tensor) else _converted(name, value)
    if tensor.dtype.is_complex:
        raise InputError(f"`{name}` must be real, not {tensor.dtype}")
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def _converted(name: str, value: Any) -> Tensor:
    """A table with columns of several types, or of nullable ones, comes from pandas as objects."""
    try:
        array = np.array(value)
        return torch.from_numpy(array.astype(float) if array.dtype == object and array.ndim else array)
    except (RuntimeError, TypeError, ValueError) as error:
        kind = type(value).__name__
        if not (isinstance(value, list | tuple) or hasattr(value, "__array__")):
            raise InputError(f"`{name}` must be a tensor, an array or a number, not this {kind}") from None
        remedy = (
            "join its tensors with torch.stack"
            if isinstance(error, RuntimeError)
            else "every entry must be a number, and every row as long as the others"
        )
        raise InputError(f"the {kind} for `{name}` cannot become a tensor: {remedy}") from None


def _batch_shape(item: Parameter | Variable, tensor: Tensor) -> Shape:
    shape = tuple(tensor.shape)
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


def _common_dtype(values: Sequence[Any], tensors: Sequence[Tensor]) -> torch.dtype:
    """At least float32. Half precision could round a decision past its limits, or off a whole number."""
    given = [value for value in values if isinstance(value, Tensor)]
    common = None
    for tensor in given or tensors:
        if tensor.dtype.is_floating_point:
            common = tensor.dtype if common is None else torch.promote_types(common, tensor.dtype)
    if common is None:
        common = torch.get_default_dtype() if given else torch.float64
    return common if common == torch.float64 else torch.float32


def _common_device(declared: Sequence[Parameter | Variable], tensors: Sequence[Tensor]) -> torch.device:
    """Values on the CPU follow the others to their device."""
    device, first = CPU, ""
    for item, tensor in zip(declared, tensors):
        if tensor.is_cpu or tensor.device == device:
            continue
        if first:
            raise InputError(
                "the inputs are on different devices: "
                f"`{first}` on {device}, `{item.name}` on {tensor.device}"
            )
        device, first = tensor.device, item.name
    return device

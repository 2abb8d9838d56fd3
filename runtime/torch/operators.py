"""Routines and checks as `torch.library` operators: their schemas, their kernels and their shapes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dslc.runtime.torch.external import Call, Inspector, Routine

LIBRARY = torch.library.Library("dslc", "DEF")


class Operators(NamedTuple):
    """Those of one kind of routine. Their arguments are those of `_forward` and `_derivative`."""

    forward: Any
    derivative: Any


def define_operators(name: str, count: int) -> Operators:
    """For routines of `count` tables. Autograd's own batching could not take them as a list."""
    call = ", ".join(["Tensor settings", *(f"Tensor table{i}" for i in range(count))])
    forward = f"{name}(str routine, int outputs, int kept, bool affine, {call}) -> (Tensor, Tensor)"
    derivative = (
        f"{name}_derivative(str routine, int outputs, int wanted, bool reverse, "
        f"Tensor vectors, Tensor states, {call}) -> Tensor"
    )
    return Operators(
        _define(forward, _forward, _forward_shapes), _define(derivative, _derivative, _derivative_shape)
    )


def positions(bits: int) -> list[int]:
    return [i for i in range(bits.bit_length()) if bits >> i & 1]


def _define(schema: str, kernel: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    """One kernel serves every device."""
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"dslc::{name}", shapes, lib=LIBRARY)
    return getattr(torch.ops.dslc, name).default


def _forward(
    routine: str, outputs: int, kept: int, affine: bool, settings: Tensor, *tables: Tensor
) -> tuple[Tensor, Tensor]:
    return Routine.find(routine).forward(Call(tables, settings.tolist()), True)


def _forward_shapes(
    routine: str, outputs: int, kept: int, affine: bool, settings: Tensor, first: Tensor, *others: Tensor
) -> tuple[Tensor, Tensor]:
    return first.new_empty(first.shape[0], outputs), first.new_empty(first.shape[0], kept)


def _derivative(
    routine: str, outputs: int, wanted: int, reverse: bool, vectors: Tensor, states: Tensor, *call: Tensor
) -> Tensor:
    """Each Jacobian, or if `reverse` its transpose, times its row of `vectors`.

    The Jacobian's columns are those of the tables whose bits are set in `wanted`.
    """
    found = Routine.find(routine)
    arguments = Call(call[1:], call[0].tolist()), states, vectors, positions(wanted)
    if not reverse:
        return found.tangent(*arguments)
    gradients = found.backward(*arguments)
    return gradients[0] if len(gradients) == 1 else torch.cat(gradients, 1)


def _derivative_shape(
    routine: str, outputs: int, wanted: int, reverse: bool, vectors: Tensor, states: Tensor, *call: Tensor
) -> Tensor:
    inputs = sum(call[1 + i].shape[1] for i in positions(wanted))
    return vectors.new_empty(vectors.shape[0], inputs if reverse else outputs)


def _check(rule: str, values: Tensor, batch: list[int]) -> Tensor:
    """Returns 1. A compiler drops an operator whose result is not used, so multiply by it."""
    Inspector.find(rule).inspect(values, tuple(batch))
    return values.new_ones(())


check = _define(
    "check(str rule, Tensor values, SymInt[] batch) -> Tensor",
    _check,
    lambda rule, values, batch: values.new_empty(()),
)


@torch.library.register_vmap(check, lib=LIBRARY)
def _check_each(info: Any, axes: Any, rule: str, values: Tensor, batch: list[int]) -> tuple[Tensor, None]:
    """An error names the instance by its place along the mapped axis, and then in the batch."""
    values = values.movedim(axes[1], 0)
    shared = values.shape[1] == 1 and any(size != 1 for size in batch)
    return check(rule, values.flatten(0, 1), [info.batch_size, *([] if shared else batch)]), None

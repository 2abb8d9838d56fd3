"""Calling routines so that autograd, `torch.func` and `torch.compile` all see through them.

An ordinary call goes straight to the routine, since the dispatcher would cost as much as a small solve.
Any other goes through the operators, whose derivatives and batching rules are defined here.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from dslc.runtime.torch.external import Call, Routine
from dslc.runtime.torch.operators import LIBRARY, Operators, define_operators, positions
from dslc.runtime.torch.tensors import is_plain


def define(name: str, tables: int) -> Operators:
    """The operators for a kind of routine that takes so many tables."""
    operators = define_operators(name, tables)
    # `register_autograd` serves neither `torch.func` nor forward mode. A Function serves both, if it is
    # entered before any transform has handled the call.
    for operator, function in zip(operators, (_Forward, _Derivative)):
        LIBRARY.impl(operator, partial(_enter_autograd, function), "Autograd")
        LIBRARY.impl(operator, function.apply, "FuncTorchDynamicLayerFrontMode")
    return operators


def run(routine: Routine, settings: Sequence[float], *tables: Tensor) -> tuple[Tensor, Tensor]:
    """The routine's outputs, which are differentiable, and its states, which are not."""
    tracked = False
    for table in tables:
        if not is_plain(table):
            return routine.operators.forward(
                routine.key, *routine.outline(settings), _pack(settings), *tables
            )
        tracked = tracked or table.requires_grad
    tracked = tracked and torch.is_grad_enabled()
    outputs, states = routine.forward(Call(tables, settings), tracked)
    return _Direct.apply((routine, settings, outputs, states), *tables) if tracked else outputs, states


def _enter_autograd(function: type[Function], *arguments: Any) -> Any:
    """Inside a compiled graph there is nothing to record, and `apply` would take longer than the rest."""
    recorded = torch.is_grad_enabled() or forward_ad._current_level >= 0
    return function.apply(*arguments) if recorded else function.forward(*arguments)


def _pack(settings: Sequence[float]) -> Tensor:
    """`torch.compile` keeps a float variable in a product, but would fix it in `torch.tensor`."""
    one = torch.ones(1, dtype=torch.float64, device="cpu")
    return torch.cat([one[:0], *[one * setting for setting in settings]])


class _Direct(Function):
    """Joins finished outputs to their tables. Autograd itself sums the gradient of a shared table."""

    @staticmethod
    def forward(ctx: Any, done: tuple[Routine, Sequence[float], Tensor, Tensor], *tables: Tensor) -> Tensor:
        ctx.routine, ctx.settings, outputs, states = done
        ctx.save_for_backward(states, *tables)
        return outputs

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor | None, ...]:
        routine = ctx.routine
        settings = ctx.settings
        states, *tables = ctx.saved_tensors
        needed = ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or not is_plain(cotangents):
            outputs, _, affine = routine.outline(settings)
            point = _point(affine, states, _pack(settings), *tables)
            return None, *_pull_back(routine, outputs, needed, cotangents, point)
        gradients: list[Tensor | None] = [None] * len(tables)
        wanted = [i for i, need in enumerate(needed) if need]
        for i, gradient in zip(wanted, routine.backward(Call(tables, settings), states, cotangents, wanted)):
            gradients[i] = gradient
        return None, *gradients


class _Forward(Function):
    @staticmethod
    def forward(key: str, *arguments: Any) -> tuple[Tensor, Tensor]:
        with torch._C._AutoDispatchBelowAutograd():
            return Routine.find(key).operators.forward(key, *arguments)

    @staticmethod
    def setup_context(ctx: Any, arguments: Any, results: Any) -> None:
        key, ctx.outputs, _, ctx.affine, *call = arguments
        ctx.routine = Routine.find(key)
        ctx.mark_non_differentiable(results[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(results[1], *call)
        ctx.save_for_forward(results[1], *call)

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if cotangents is None:
            return (None,) * len(ctx.needs_input_grad)
        point = _point(ctx.affine, *ctx.saved_tensors)
        return *[None] * 5, *_pull_back(ctx.routine, ctx.outputs, ctx.needs_input_grad[5:], cotangents, point)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, None]:
        point = _point(ctx.affine, *ctx.saved_tensors)
        given = {i: d.expand(point[0].shape[0], -1) for i, d in enumerate(tangents[5:]) if d is not None}
        wanted = sum(1 << i for i in given)
        parts = list(given.values())
        joined = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        return ctx.routine.operators.derivative(
            ctx.routine.key, ctx.outputs, wanted, False, joined, *point
        ), None

    @staticmethod
    def vmap(info: Any, axes: Any, key: str, *arguments: Any) -> tuple[Any, int]:
        return _map(Routine.find(key).operators.forward, (key, *arguments), 4, axes, info.batch_size), 0


class _Derivative(Function):
    """Linear in its vectors, and constant in its tables. Where that is untrue, `_point` guards the tables."""

    @staticmethod
    def forward(key: str, *arguments: Any) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            return Routine.find(key).operators.derivative(key, *arguments)

    @staticmethod
    def setup_context(ctx: Any, arguments: Any, result: Tensor) -> None:
        ctx.routine = Routine.find(arguments[0])
        ctx.jacobian = arguments[:3]
        ctx.reverse = arguments[3]
        ctx.save_for_backward(*arguments[5:])
        ctx.save_for_forward(*arguments[5:])

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor | None, ...]:
        point = ctx.saved_tensors
        by_vectors = None
        if ctx.needs_input_grad[4]:
            by_vectors = ctx.routine.operators.derivative(*ctx.jacobian, not ctx.reverse, cotangents, *point)
        return *[None] * 4, by_vectors, None, None, *map(torch.zeros_like, point[2:])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return ctx.routine.operators.derivative(*ctx.jacobian, ctx.reverse, tangents[4], *ctx.saved_tensors)

    @staticmethod
    def vmap(info: Any, axes: Any, key: str, *arguments: Any) -> tuple[Tensor, int]:
        return _map(Routine.find(key).operators.derivative, (key, *arguments), 6, axes, info.batch_size), 0


class _NoSecondDerivative(Function):
    """The identity, which refuses to be differentiated. Autograd comes here only for a second derivative."""

    generate_vmap_rule = True

    @staticmethod
    def forward(table: Tensor) -> Tensor:
        return table.view_as(table)

    @staticmethod
    def setup_context(ctx: Any, arguments: Any, result: Tensor) -> None:
        """There is nothing to keep."""

    @staticmethod
    def backward(ctx: Any, *vectors: Tensor) -> NoReturn:
        raise NotImplementedError(
            "dslc cannot take the second derivative of this layer. It can for exact solves of an LP or a QP "
            "whose parameters are only in the linear cost, the right-hand sides and the limits."
        )

    jvp = backward


def _point(affine: bool, states: Tensor, settings: Tensor, *tables: Tensor) -> list[Tensor]:
    """The last arguments of a derivative. Unless the routine is affine, its tables refuse a second one."""
    return [states, settings, *(tables if affine else map(_NoSecondDerivative.apply, tables))]


def _pull_back(
    routine: Routine, outputs: int, needed: Sequence[bool], cotangents: Tensor, point: Sequence[Tensor]
) -> list[Tensor | None]:
    """The gradient of each table that needs one."""
    wanted = sum(1 << i for i, need in enumerate(needed) if need)
    joined = routine.operators.derivative(routine.key, outputs, wanted, True, cotangents, *point)
    parts = iter(joined.split([point[2 + i].shape[1] for i in positions(wanted)], 1))
    return [next(parts) if need else None for need in needed]


def _map(operator: Any, arguments: Sequence[Any], settings: int, axes: Any, copies: int) -> Any:
    """Make the mapped axis part of the batch, or loop over it if a shared table varies along it.

    The arguments begin with the routine's key. The tables follow the one at position `settings`.
    """
    shared = [settings, *(settings + 1 + i for i in Routine.find(arguments[0]).shared)]
    if any(axes[i] is not None for i in shared):
        each = [
            operator(
                *(value if axis is None else value.select(axis, k) for value, axis in zip(arguments, axes))
            )
            for k in range(copies)
        ]
        return torch.stack(each) if isinstance(each[0], Tensor) else tuple(map(torch.stack, zip(*each)))
    folded = list(arguments)
    for i, (value, axis) in enumerate(zip(arguments, axes)):
        if isinstance(value, Tensor) and i not in shared:
            stacked = value.expand(copies, *value.shape) if axis is None else value.movedim(axis, 0)
            folded[i], leading = stacked.flatten(0, 1), stacked.shape[:2]
    results = operator(*folded)
    if isinstance(results, Tensor):
        return results.unflatten(0, leading)
    return tuple(result.unflatten(0, leading) for result in results)

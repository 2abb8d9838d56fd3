"""The HSD solver as a differentiable torch function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dslc.runtime.kernels.memory import Table
from dslc.runtime.kernels.vectors import Map
from dslc.runtime.solver import Mode, Solver
from dslc.runtime.theta import as_array


def run_solver(
    solver: Solver, recovery: Map, mode: Mode, theta: Tensor, duals: bool
) -> tuple[Tensor, Tensor | None, Table]:
    """The outputs, the multipliers if `duals` are wanted, and the solver's states."""
    thetas = as_array(theta)
    tracked = theta.requires_grad and torch.is_grad_enabled()
    outputs, states = solver.forward(recovery, thetas, mode, tracked or duals)
    results = [outputs, states[:, solver.multipliers].copy()] if duals else [outputs]
    if tracked:
        tensors = _Solved.apply(theta, (solver, recovery, mode, states), results)
    else:
        tensors = tuple(torch.from_numpy(result).to(theta.device) for result in results)
    return tensors[0], tensors[1] if duals else None, states


class _Solved(torch.autograd.Function):
    """Joins finished results to theta."""

    @staticmethod
    def forward(ctx: Any, theta: Tensor, solved: tuple[Any, ...], results: list[Table]) -> tuple[Tensor, ...]:
        ctx.solved = solved[:-1]
        ctx.save_for_backward(theta, torch.from_numpy(solved[-1]))
        ctx.set_materialize_grads(False)
        return tuple(torch.from_numpy(result).to(theta.device) for result in results)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, by_outputs: Tensor | None, by_multipliers: Tensor | None = None
    ) -> tuple[Any, ...]:
        theta, states = ctx.saved_tensors
        arguments = ctx.solved[1], as_array(theta), ctx.solved[2], states.numpy()
        nothing = np.empty((len(theta), 0))
        # Two passes, since at a vertex the outputs' part is known not to reach the cost.
        parts = []
        if by_outputs is not None:
            parts.append(ctx.solved[0].backward(*arguments, as_array(by_outputs), nothing))
        if by_multipliers is not None:
            parts.append(ctx.solved[0].backward(*arguments, nothing, as_array(by_multipliers)))
        return torch.from_numpy(sum(parts[1:], parts[0])).to(theta.device) if parts else None, None, None

"""The black-box layer of Vlastelica et al. (2020): exact decisions, and a gradient from one more solve."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable

from dslc.errors import ModelError
from dslc.program import Floats
from dslc.runtime.integer.solver import IntegerSolver
from dslc.runtime.ipm.relaxation import with_more_inputs
from dslc.runtime.ipm.solver import STATUS
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.settings import Number
from dslc.runtime.model.solution_maps import recover
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.pair import beyond_costs, require_costs
from dslc.runtime.torch.tensors import as_array, as_tensor


class BlackBox(torch.nn.Module):
    """Called like `layer`, it returns the exact decision in either mode, with integers kept.

    Its backward pass adds `strength` times the decision's gradient to the costs, solves again, and returns
    the change of decision over `strength`. So that product should be about as large as the costs.
    """

    strength = Number(positive=True)

    def __init__(self, layer: Layer, strength: float) -> None:
        super().__init__()
        program = layer.program
        require_costs(program, "BlackBox")
        self.layer = layer
        self.strength = strength
        self._fixed = beyond_costs(program)
        self._recovery = program.primal[program.output_entries()]
        self._costs = program.form.c[:, :-1]
        form, tilts = with_more_inputs(program.form, self._recovery.shape[0])
        costs = sparse.csr_array(form.c + self._recovery[:, :-1].T @ tilts)
        self._solver = IntegerSolver(replace(form, c=costs))

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        layer = self.layer
        batch = layer.pipeline.batch(args, kwargs, stay=layer.backend == "cuda")
        for i in self._fixed:
            if batch.values[i].requires_grad and torch.is_grad_enabled():
                name = layer.program.parameters[i].name
                raise ModelError(f"`{name}` is more than a linear cost, so BlackBox has no gradient for it")
        outputs = _Interpolated.apply(layer.pipeline.theta(batch), self, batch)
        return layer.pipeline.results.decision(outputs, batch)

    def _solve(self, thetas: Floats, tilts: Floats, batch: Batch) -> Floats:
        """The columns, NaN where an instance fails, once the outputs cost `tilts` more."""
        layer = self.layer
        rounding = layer.pipeline.theta.rounding(batch) if layer.model.has_integers else ()
        x, states = self._solver.solve(np.hstack([thetas, tilts]), layer.time_limit, layer.gap, rounding)
        status = torch.from_numpy(states[:, STATUS])
        layer.pipeline.require_decisions(status, status, batch, layer.on_failure)
        return x


class _Interpolated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, box: BlackBox, batch: Batch) -> Tensor:
        x = box._solve(as_array(theta), np.zeros((len(theta), box._recovery.shape[0])), batch)
        ctx.save_for_backward(theta)
        ctx.solved = box, box.strength, batch, x
        return as_tensor(recover(box._recovery, x), theta)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_outputs: Tensor) -> tuple[Tensor, None, None]:
        (theta,) = ctx.saved_tensors
        box, strength, batch, x = ctx.solved
        cotangents = np.where(np.isnan(x).any(axis=1, keepdims=True), 0.0, as_array(by_outputs))
        change = np.nan_to_num(box._solve(as_array(theta), strength * cotangents, batch) - x)
        return as_tensor(change @ box._costs / strength, theta), None, None

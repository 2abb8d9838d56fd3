"""`cvxpylayers.torch.CvxpyLayer`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import torch
from torch import Tensor

import dslc
from dslc.errors import ModelError


class _Dual(NamedTuple):
    """Where one of a constraint's `dual_variables` lies in the constraint's dual, which joins them all."""

    constraint: int
    axis: int  # counted from the end
    share: tuple[int, int, int]  # how many entries come before it, are its own, and there are in all
    shape: tuple[int, ...]

    def take(self, duals: Sequence[Tensor], batch: tuple[int, ...]) -> Tensor:
        dual = duals[self.constraint]
        before, own, total = self.share
        if own < total:
            length = dual.shape[self.axis]
            dual = dual.narrow(self.axis, length * before // total, length * own // total)
        return dual.reshape(batch + self.shape)


class CvxpyLayer(torch.nn.Module):
    """A CVXPY problem as a layer. In either mode it returns the optimum, with its exact derivative.

    Args:
        problem: A convex problem, which need not follow DPP.
        parameters: The inputs of a call, in order.
        variables: Its outputs: variables of the problem, or any of a constraint's `dual_variables`.
        gp: The problem is a geometric program.

    `solver`, `verbose`, `canon_backend`, `solver_args` and `warm_start` are accepted and have no effect.
    An instance without an optimum raises `dslc.SolveError`.
    """

    def __init__(
        self,
        problem: cp.Problem,
        parameters: Sequence[cp.Parameter],
        variables: Sequence[cp.Variable],
        solver: object = None,
        gp: bool = False,
        verbose: bool = False,
        canon_backend: str | None = None,
        solver_args: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(problem, cp.Problem):
            raise ModelError(f"expected a cvxpy.Problem, not {type(problem).__name__}")
        if not isinstance(parameters, list | tuple) or not isinstance(variables, list | tuple):
            raise ModelError("`parameters` and `variables` must each be a list or a tuple")
        if problem.is_mixed_integer():
            raise ModelError("an integer optimum has no exact derivative to give: use `dslc.compile`")
        duals = _duals_of(problem)
        keys = [getattr(variable, "id", None) for variable in variables]
        primal = {key: variable for key, variable in zip(keys, variables) if key not in duals}
        self._outputs = [duals[key] if key in duals else list(primal).index(key) for key in keys]
        self._has_duals = any(key in duals for key in keys)
        returned = list(primal.values()) or (problem.variables()[:1] if self._has_duals else [])
        self.layer = dslc.compile(problem, list(parameters), returned, gp=gp, smoothing=0.0)
        self._symmetric = {i for i, p in enumerate(self.layer.program.parameters) if p.structure}

    def forward(
        self, *params: Tensor, solver_args: Mapping[str, Any] | None = None, warm_start: bool = False
    ) -> tuple[Tensor, ...]:
        """A tensor for each of `variables`. Any of the parameters may have a batch dimension in front."""
        values = [_from_upper(value) if i in self._symmetric else value for i, value in enumerate(params)]
        if not self._has_duals:
            decision = self.layer(*values)
            return tuple(decision[output] for output in self._outputs)

        pipeline = self.layer.pipeline
        batch = pipeline.batch(values, {}, stay=False)
        solution = pipeline.solution(batch, None, 0.0)[0]
        status = solution.status.flatten().double()
        results = (
            output.take(solution.duals, batch.shape) if isinstance(output, _Dual) else solution.values[output]
            for output in self._outputs
        )
        on_failure = self.layer.on_failure
        return tuple(pipeline.require_optima(result, status, batch, on_failure) for result in results)


def _duals_of(problem: cp.Problem) -> dict[int, _Dual]:
    """By the id of each dual variable."""
    duals = {}
    for position, constraint in enumerate(problem.constraints):
        parts = constraint.dual_variables
        total = sum(part.size for part in parts)
        axis = _joining_axis(constraint)
        before = 0
        for part in parts:
            duals[part.id] = _Dual(position, axis, (before, part.size, total), part.shape)
            before += part.size
    return duals


def _joining_axis(constraint: cp.Constraint) -> int:
    """A cone with an `axis` joins its arguments along that, and any other stacks them along a new one."""
    dimensions = max(part.ndim for part in constraint.dual_variables)
    if not hasattr(constraint, "axis"):
        return -1 - dimensions
    return constraint.axis - 2 if dimensions == 2 else -1


def _from_upper(matrix: Any) -> Any:
    """Only the upper triangle of a symmetric parameter is read, so it has all the gradient."""
    if not isinstance(matrix, Tensor) or matrix.dim() < 2 or matrix.shape[-1] != matrix.shape[-2]:
        return matrix  # the layer says what is wrong
    return matrix.triu() + matrix.triu(1).mT

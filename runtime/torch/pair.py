"""Predicted and true parameters side by side, with the solves and the costs that the losses are made of."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dslc.errors import InputError, ModelError
from dslc.program import Program, conic_columns, is_linear, varies
from dslc.runtime.ipm.solver import RISE, STATUS, Mode
from dslc.runtime.model.compiled import Task
from dslc.runtime.model.inputs import flatten, match
from dslc.runtime.model.layer import BaseLayer
from dslc.runtime.model.operations import rows
from dslc.runtime.model.pipeline import Pipeline
from dslc.runtime.model.recourse import committed_variables
from dslc.runtime.model.surrogate import GRADIENT_SMOOTHING
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.recourse import Recourse
from dslc.runtime.torch.tensors import needs_gradient
from dslc.status import NEAREST, Status

# Kinked terms spread a decision over many columns and leave small reduced costs, beside which the usual
# smoothing is so sharp that few samples count.
KINKED_SMOOTHING = 7.0


def require_costs(program: Program, method: str) -> None:
    if not _has_costs(program):
        raise ModelError(
            f"{method} learns linear costs, and no parameter of this model is one: "
            "train on `layer.objective(layer(predicted), true)` instead"
        )


def _has_costs(program: Program) -> bool:
    """Whether a parameter is a linear cost of the variables, and not only of their logarithms."""
    return varies(program.form.c) and not program.geometric


def beyond_costs(program: Program) -> list[int]:
    """The parameters that shape more than the linear costs."""
    form = program.form
    parts = form.Q.values, form.terms.weights, form.terms.shifts, form.A.values, form.b, form.bounds.limits
    return program.parameters_in(*parts)


def _is_plain(program: Program) -> bool:
    """Whether the objective is theta times the model's one variable, which most predicted costs are."""
    form = program.form
    primal = program.primal[:, :-1]
    if program.geometric:
        return False
    if len(program.variables) != 1 or not is_linear(form) or form.c.shape[1] - 1 != primal.shape[0]:
        return False
    mismatch = form.c[:, :-1] - (-1 if program.maximise else 1) * primal.T
    return not (mismatch.count_nonzero() or form.c[:, [-1]].count_nonzero())


class _Point(NamedTuple):
    variables: Sequence[Tensor | None]
    failed: Tensor | None  # None if a failure would have raised


class _Prepared(NamedTuple):
    """What the losses work out once for each layer."""

    kinked: bool  # a column that the layer does not return, and that no cone holds, has a cost
    has_costs: bool
    beyond_costs: list[int]
    plain: bool  # the objective is theta times the one variable

    @classmethod
    def of(cls, program: Program) -> "_Prepared":
        returned = program.primal[program.output_entries()].indices
        smooth = np.append(returned, conic_columns(program.form))
        kinked = len(np.setdiff1d(program.form.c.nonzero()[0], smooth)) > 0
        return cls(kinked, _has_costs(program), beyond_costs(program), _is_plain(program))


_PREPARED: WeakKeyDictionary[Layer, _Prepared] = WeakKeyDictionary()


def _require_layer(layer: Any) -> None:
    if isinstance(layer, Layer):
        return
    if isinstance(layer, BaseLayer):
        raise InputError("the losses are PyTorch's, so they need a layer with framework='torch'")
    hint = ". Pass its `.layer`" if isinstance(getattr(layer, "layer", None), Layer) else ""
    raise InputError(f"a loss takes a compiled layer first, not this {type(layer).__name__}{hint}")


class Pair:
    """The predicted and the true parameters, and any known optimum, as one flat batch."""

    def __init__(
        self, layer: Layer, predicted: Any, true: Any, optimum: Any, commit: Any = None, nearest: bool = False
    ) -> None:
        _require_layer(layer)
        self._layer = layer
        self._committed = None if commit is None else committed_variables(layer.program, commit)
        self._nearest = commit is not None and (nearest or layer.on_failure == "nearest")
        self._pipeline = pipeline = layer.pipeline
        if layer not in _PREPARED:
            _PREPARED[layer] = _Prepared.of(layer.program)
        self._prepared = _PREPARED[layer]
        self.is_plain = self._prepared.plain and layer.on_failure != "nan"

        declared = layer.program.parameters
        items: list[Any] = [*declared, *declared]
        values = [*self._match(predicted), *self._match(true)]
        if optimum is not None:
            items += pipeline.results.outputs
            values += pipeline.results.optimum(optimum)
        batch = flatten(layer.xp, items, values, stay=layer.backend == "cuda")
        n = len(declared)
        self.predicted = batch.values[:n]
        self.true = batch.values[n : 2 * n]
        self._known = batch.values[2 * n :]
        self._batch = batch._replace(errors=list(map(max, batch.errors[:n], batch.errors[n : 2 * n])))
        self._rounding = pipeline.theta.rounding(self._batch)

    def _match(self, given: Any) -> list[Any]:
        declared = self._layer.program.parameters
        if isinstance(given, Mapping):
            return match(declared, (), given)
        several = isinstance(given, tuple) or (isinstance(given, list) and len(declared) > 1)
        return match(declared, given if several else (given,), {})

    def _differs(self, i: int) -> bool:
        return not torch.allclose(self.predicted[i], self.true[i], rtol=1e-6, atol=0.0, equal_nan=True)

    def require_equal(self, positions: Iterable[int], reason: str, unless: str = "") -> None:
        for i in positions:
            if self._differs(i):
                name = self._layer.program.parameters[i].name
                raise ModelError(f"`{name}` {reason}: it must be the same in `predicted` and `true`{unless}")

    def require_costs(self, loss: str) -> None:
        if not self._prepared.has_costs:
            require_costs(self._layer.program, loss)
        self.require_equal(
            self._prepared.beyond_costs, f"is more than a linear cost, which is all {loss} learns"
        )

    def theta(self, parameters: list[Tensor]) -> Tensor:
        return self._pipeline.theta(self._batch._replace(values=parameters))

    def solve(self, theta: Tensor, relax: bool = False) -> _Point:
        """The exact optimum."""
        return self._point(theta, *self._solve(self._pipeline, theta, relax))

    def _solve(
        self, pipeline: Pipeline, theta: Tensor, relax: bool, nearest: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Rows that start with every variable, and the states."""
        layer = self._layer
        if pipeline.model.has_integers and not relax:
            return pipeline.search(theta, self._rounding, layer.time_limit, layer.gap, nearest)
        task = Task.NEAREST_MULTIPLIERS if nearest else Task.VARIABLES
        return pipeline.solvers[task](Mode(rounding=self._rounding).settings(), theta)

    def cost_of_prediction(self, relax: bool = False) -> Tensor:
        """The true cost of the exact decision for `predicted`, with the gradient of its relaxation."""
        theta = self.theta(self.predicted)
        if not needs_gradient(theta):
            return self._exact_cost(theta, self.true, relax)
        if relax or not self._layer.model.has_integers:
            return self._relaxed_cost(theta, self.true)
        # A relaxed decision may lack a recourse where the integer one has one. It then gives no gradient.
        relaxed = self._relaxed_cost(theta, [value.detach() for value in self.true], lenient=True)
        change = torch.where(relaxed.isnan(), 0.0, relaxed - relaxed.detach())
        return self._exact_cost(theta.detach(), self.true, relax=False) + change

    def cost_of_call(self) -> Tensor:
        """The true cost of what the layer returns for `predicted`, which need not be the optimum."""
        results = self._pipeline.results
        decision = self._layer(*self.predicted)
        if self._committed is None:
            return self.cost(self.true, _Point(*results.place(results.parts(decision), may_fail=True)))
        program = self._layer.program
        returned = torch.cat([rows(part) for part in results.unpack(decision)], 1)
        flat = returned.new_zeros(len(returned), program.primal.shape[0])
        flat[:, program.output_entries()] = returned
        return self.cost(self.true, self._recourse(self.true, flat, returned.isnan().any(1), relax=False))

    def _exact_cost(self, theta: Tensor, true: list[Tensor], relax: bool, lenient: bool = False) -> Tensor:
        flat, states = self._solve(self._pipeline, theta, relax)
        return self.cost(true, self._outcome(theta, true, flat, states, relax, lenient))

    def _relaxed_cost(self, theta: Tensor, true: list[Tensor], lenient: bool = False) -> Tensor:
        smoothing = getattr(self._layer, "gradient_smoothing", GRADIENT_SMOOTHING)
        if not (smoothing and self._layer.model.regret_jumps()):
            return self._exact_cost(theta, true, True, lenient)
        smoothing *= KINKED_SMOOTHING if self._prepared.kinked else 1.0
        mode = Mode(rounding=self._rounding, gradient_smoothing=smoothing)
        flat, states = self._pipeline.solvers[Task.REGRET](mode.settings(), theta, self.theta(true).detach())
        return self.cost(true, self._outcome(theta, true, flat[:, :-1], states, True, lenient)) + flat[:, -1]

    def _outcome(
        self, theta: Tensor, true: list[Tensor], flat: Tensor, states: Tensor, relax: bool, lenient: bool
    ) -> _Point:
        """What the decisions `flat`, which were made for `theta`, come to once the truth is known."""
        if self._committed is None:
            return self._point(theta, flat, states)
        status = states[:, STATUS]
        violating = self._nearest and bool((status == Status.INFEASIBLE).any())
        if violating:
            nearest, ends = self._solve(self._pipeline, theta, relax, nearest=True)
            found = ends[:, STATUS] == NEAREST
            flat = torch.where(found[:, None], nearest[:, : flat.shape[1]], flat)
            status = torch.where(found, 0.0, status)
        flat = self._pipeline.require_optima(flat, status, self._batch, self._layer.on_failure, theta)
        return self._recourse(true, flat, status != 0, relax, lenient, violating)

    def _recourse(
        self,
        true: list[Tensor],
        flat: Tensor,
        failed: Tensor,
        relax: bool,
        lenient: bool = False,
        violating: bool = False,
    ) -> _Point:
        """The best point under `true` that shares its committed variables with `flat`."""
        assert self._committed is not None
        differing = None if violating else tuple(filter(self._differs, range(len(true))))
        recourse = Recourse.of(self._layer.model, self._committed, differing)
        flat = torch.where(failed[:, None], 0.0, flat)
        if recourse.pipeline is not None:
            theta = recourse.theta(self.theta(true), flat)
            solved, states = self._solve(recourse.pipeline, theta, relax)
            status = torch.where(failed, 0.0, states[:, STATUS])
            if not lenient:
                solved = recourse.require(solved, status, self._batch, self._layer.on_failure, theta)
            flat = recourse.merge(flat, solved)
            failed = failed | (status != 0)
        return _Point(self._pipeline.results.variables(torch.where(failed[:, None], 0.0, flat)), failed)

    def smooth(self, theta: Tensor, smoothing: float) -> tuple[_Point, Tensor, Tensor]:
        """The point of the path at the mu that the true costs set, that mu, and the barrier's rise there."""
        mode = Mode(smoothing, rounding=self._rounding)
        true = self.theta(self.true).detach()
        flat, states = self._pipeline.solvers[Task.AT_TRUE_MU](mode.settings(), theta, true)
        return self._point(theta, flat[:, :-1], states), flat[:, -1], states[:, RISE]

    def _point(self, theta: Tensor, flat: Tensor, states: Tensor) -> _Point:
        on_failure = self._layer.on_failure
        status = states[:, STATUS]
        flat = self._pipeline.require_optima(flat, status, self._batch, on_failure, theta)
        variables = self._pipeline.results.variables(flat)
        return _Point(variables, status != 0 if on_failure == "nan" else None)

    def optimum(self, relax: bool, detached: bool = False) -> _Point:
        if not self._known:
            theta = self.theta(self.true)
            return self.solve(theta.detach() if detached else theta, relax)
        known = [value.detach() if detached and value.requires_grad else value for value in self._known]
        return _Point(*self._pipeline.results.place(known, self._layer.on_failure == "nan"))

    def cost(self, parameters: list[Tensor], point: _Point) -> Tensor:
        value = self._pipeline.results.objective(parameters, point.variables, point.failed)
        return -value if self._layer.program.maximise else value

    def linear_gap(self, theta: Tensor, first: _Point, second: _Point) -> Tensor:
        """The first point's cost less the second's, if `is_plain`. A short graph counts on a small model."""
        (a,) = first.variables
        (b,) = second.variables
        assert a is not None and b is not None
        gap = b - a if self._layer.program.maximise else a - b
        return torch.linalg.vecdot(theta, gap if gap.dim() == 2 else gap.reshape(theta.shape))

    def result(self, values: Tensor) -> Tensor:
        if self._layer.on_failure == "nan":  # one solve may have failed, and the other must get no gradient
            values = torch.where(values.isnan(), torch.nan, values)
        return self._batch.restore(
            values if values.shape[0] == self._batch.size else values.expand(self._batch.size)
        )

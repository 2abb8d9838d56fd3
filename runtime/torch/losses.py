"""Regret, and two convex losses that stand in for it.

f(w, p) is the objective as a cost, so the negative of one that is maximised, and w(p) minimises it.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import log
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dslc.errors import InputError, ModelError
from dslc.program import Program, conic_columns, is_linear, varies
from dslc.runtime.ipm.solver import RISE, STATUS, Mode
from dslc.runtime.model.compiled import Task
from dslc.runtime.model.hsd import require_path
from dslc.runtime.model.inputs import flatten, match
from dslc.runtime.model.layer import BaseLayer
from dslc.runtime.model.settings import Number
from dslc.runtime.model.surrogate import GRADIENT_SMOOTHING
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.tensors import needs_gradient

FENCHEL_YOUNG_SMOOTHING = 0.3  # the default for an LP
# Kinked terms spread a decision over many columns and leave small reduced costs, beside which the usual
# smoothing is so sharp that few samples count.
KINKED_SMOOTHING = 7.0
NOISE = 1e-10  # an objective below this share of 1, or of parameters that are smaller, counts as 0
AT_A_VERTEX = log(1e6)  # the barrier is infinite there, and counts as if each slack had shrunk a millionfold


def regret(layer: Layer, predicted: Any, true: Any, *, optimum: Any = None, relative: bool = False) -> Tensor:
    """How much worse than the best the exact decision for `predicted` is under `true`, for each instance.

    A linear cost gets a smoothed gradient, whose mean is 0 where the prediction is the true costs' mean.

    Args:
        layer: Any compiled model. Its mode and its target do not matter, and integers are kept.
        predicted: A tensor, or for several parameters a tuple or a dict.
        true: Likewise. A parameter of a constraint must be the same in both.
        optimum: The decision for `true`, if `layer.solve` found it beforehand.
        relative: Divide by the size of the best objective.
    """
    pair = _Pair(layer, predicted, true, optimum)
    constraining = (i for i, parameter in enumerate(layer.program.parameters) if parameter.constrains)
    pair.require_equal(
        constraining, "is in a constraint, so a decision for one value may be infeasible for another"
    )
    best = pair.cost(pair.true, pair.optimum(relax=False))
    excess = pair.cost_of_prediction() - best
    if relative:
        theta = pair.theta(pair.true).detach()
        noise = NOISE * torch.nn.functional.pad(theta.abs(), (0, 1)).amax(1).clamp(max=1.0)
        vanishes = best.abs() <= noise  # a ratio would be one of rounding errors
        certain = torch.where(excess > noise, torch.inf, 0.0 * excess)
        excess = torch.where(
            vanishes, certain, excess / torch.where(vanishes | excess.isnan(), 1.0, best.abs())
        )
    return pair.result(excess)


def spo_plus(layer: Layer, predicted: Any, true: Any, *, optimum: Any = None, relax: bool = False) -> Tensor:
    """Elmachtoub and Grigas' bound on regret, which is convex in the costs. It takes one exact solve.

    With the costs c of `true` and d of `predicted`, it is the regret of w(c) under 2d - c.
    `relax` drops integrality from its solves, which is much faster. The rest is as for `regret`.
    """
    pair = _Pair(layer, predicted, true, optimum)
    pair.require_costs("spo_plus")
    tilted = pair.theta(pair.true).lerp(pair.theta(pair.predicted), 2.0)
    best = pair.optimum(relax, detached=True)
    rival = pair.solve(tilted.detach(), relax)
    if pair.is_plain:
        return pair.result(pair.linear_gap(tilted, best, rival))
    predicted_gap, true_gap = (pair.cost(p, best) - pair.cost(p, rival) for p in (pair.predicted, pair.true))
    return pair.result(2 * predicted_gap - true_gap)


def fenchel_young(
    layer: Layer, predicted: Any, true: Any = None, *, optimum: Any = None, smoothing: float | None = None
) -> Tensor:
    """A loss whose gradient in the costs is the true optimum less a smoothed decision for `predicted`.

    That decision is on the central path, at a barrier weight of `smoothing` times the size of the true
    costs. So the size of the predictions says how sure they are. `true` may be left out if `optimum` is
    given, to learn from decisions alone, and the predictions' own size then sets the weight. `smoothing`
    defaults to the layer's, or where that has none, to 0.3 for a linear model and 0 for any other.
    With cones it can only be 0.
    """
    if true is None and optimum is None:
        raise InputError("fenchel_young needs the `true` parameters, or their `optimum`")
    pair = _Pair(layer, predicted, predicted if true is None else true, optimum)
    form = layer.program.form
    pair.require_costs("fenchel_young")
    if smoothing is None:
        usual = getattr(layer, "smoothing", 0.0) or (FENCHEL_YOUNG_SMOOTHING if is_linear(form) else 0.0)
        smoothing = 0.0 if form.cones.entries else usual
    if smoothing := Number().named("smoothing").check(smoothing):
        require_path(layer.program, f"fenchel_young's `smoothing={smoothing:g}`")
    bounds = len(form.bounds.columns)
    best = pair.optimum(relax=False, detached=True)
    theta = pair.theta(pair.predicted).detach()
    if smoothing and bounds:
        rival, mu, rise = pair.smooth(theta, smoothing)
        barrier_gap = mu * (bounds * AT_A_VERTEX - rise)
    else:
        rival = pair.solve(theta, relax=True)
        barrier_gap = theta.new_zeros(())
    return pair.result(pair.cost(pair.predicted, best) - pair.cost(pair.predicted, rival) + barrier_gap)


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


class _Pair:
    """The predicted and the true parameters, and any known optimum, as one flat batch."""

    def __init__(self, layer: Layer, predicted: Any, true: Any, optimum: Any) -> None:
        _require_layer(layer)
        self._layer = layer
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

    def require_equal(self, positions: Iterable[int], reason: str) -> None:
        for i in positions:
            if not torch.allclose(self.predicted[i], self.true[i], rtol=1e-6, atol=0.0, equal_nan=True):
                name = self._layer.program.parameters[i].name
                raise ModelError(f"`{name}` {reason}: it must be the same in `predicted` and `true`")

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
        layer = self._layer
        if layer.model.has_integers and not relax:
            return self._point(
                theta, *self._pipeline.search(theta, self._rounding, layer.time_limit, layer.gap)
            )
        mode = Mode(rounding=self._rounding)
        return self._point(theta, *self._pipeline.solvers[Task.VARIABLES](mode.settings(), theta))

    def cost_of_prediction(self) -> Tensor:
        """The true cost of the exact decision for `predicted`, with the gradient of its relaxation."""
        theta = self.theta(self.predicted)
        if not needs_gradient(theta):
            return self.cost(self.true, self.solve(theta))
        if not self._layer.model.has_integers:
            return self._relaxed_cost(theta, self.true)
        relaxed = self._relaxed_cost(theta, [value.detach() for value in self.true])
        return self.cost(self.true, self.solve(theta)) + (relaxed - relaxed.detach())

    def _relaxed_cost(self, theta: Tensor, true: list[Tensor]) -> Tensor:
        smoothing = getattr(self._layer, "gradient_smoothing", GRADIENT_SMOOTHING)
        if not (smoothing and self._layer.model.regret_jumps()):
            return self.cost(true, self.solve(theta, relax=True))
        smoothing *= KINKED_SMOOTHING if self._prepared.kinked else 1.0
        mode = Mode(rounding=self._rounding, gradient_smoothing=smoothing)
        flat, states = self._pipeline.solvers[Task.REGRET](mode.settings(), theta, self.theta(true).detach())
        return self.cost(true, self._point(theta, flat[:, :-1], states)) + flat[:, -1]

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

"""The ProjectNet layer."""

from collections.abc import Callable
from math import nan
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from dslc.errors import InputError, ModelError
from dslc.program import Cone, Program, is_linear, set_varies, varies
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode, Solver
from dslc.runtime.ipm.termination import NOT_CONVERGED
from dslc.runtime.model.checks import Finiteness
from dslc.runtime.model.inputs import flatten, match
from dslc.runtime.model.settings import Choice, Count, Number
from dslc.runtime.model.solution_maps import Continuous
from dslc.runtime.simd.vectors import Map
from dslc.runtime.torch.adapters import TensorSolve
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.projectnet import fitting
from dslc.runtime.torch.projectnet.forms import nearest_decision
from dslc.runtime.torch.projectnet.geometry import auxiliary_columns
from dslc.runtime.torch.projectnet.linear import Linear
from dslc.runtime.torch.projectnet.network import Finished, Network
from dslc.runtime.torch.projectnet.rules import Schedule, make_rule, name_of
from dslc.runtime.torch.projectnet.scales import Scales
from dslc.runtime.torch.tensors import needs_gradient

DEFAULT_SMOOTHING = 0.3


class ProjectNetLayer(Layer):
    """A call takes learned steps, and projects after each. In `eval()` it then goes on until it is feasible.

    Args:
        steps: How many steps a call takes. It may be changed after fitting.
        projections: How many iterations each projection takes.
        rule: What gives a step its direction: "gradient", "linear", "two-layer", or a module that maps the
            gradient and the point, side by side in `2 * layer.columns` numbers, to `layer.columns` numbers.
        method: "admm", or "dykstra" for the slower projection that Cristian et al. use.
        smoothing: The weight of the squared decision, which `train()` adds to the objective. It has no unit.
            None stands for 0.3 in an LP whose cost holds a parameter, and for 0 in any other model. With
            None, `train()` relaxes integers only in a call that needs a gradient.
    """

    target = "projectnet"
    settings = ("steps", "projections", "rule", "method", "smoothing", *Layer.settings)

    on_failure = Choice("raise", "nan")
    steps = Count()
    projections = Count()
    smoothing = Number(optional=True)

    def __init__(
        self,
        program: Program,
        steps: int = 10,
        projections: int = 10,
        rule: str | nn.Module = "gradient",
        method: Literal["admm", "dykstra"] = "admm",
        smoothing: float | None = None,
        **options: Any,
    ) -> None:
        _require_projection(program)
        super().__init__(program, **options)
        self.steps = steps
        self.projections = projections
        self.columns = program.form.c.shape[0]
        self.smoothing = smoothing
        # An LP's optimum has no slope in its cost, so only that is smoothed.
        form = program.form
        has_flat_optimum = is_linear(form) and not form.cones.entries and varies(form.c)
        self._default_smoothing = DEFAULT_SMOOTHING if has_flat_optimum else 0.0
        self.rule = make_rule(rule, self.columns)
        self.schedule = Schedule()
        plain = Choice("admm", "dykstra").named("method").check(method) == "dykstra"
        self.network = Network(self.model.key, self.model.solver, plain, auxiliary_columns(program))

        # Each entry of a variable is a constant, or a multiple of one column. So the distance between
        # decisions is a weighted distance between points.
        recovery = program.primal[program.output_entries()]
        matrix = recovery[:, :-1]
        constant = recovery[:, [-1]]
        weights = np.asarray(matrix.power(2).sum(0), dtype=float)
        inverse = sparse.diags_array(1 / np.where(weights > 0, weights, 1.0)) @ matrix.T
        centres = sparse.hstack([inverse, -inverse @ constant], "csr")
        self._from_decision = Linear(centres)
        nearest, outputs = nearest_decision(form, weights, centres, recovery)
        projection = Continuous(Solver(nearest, recovery.shape[0], outputs), Map.of(outputs))
        self._project = TensorSolve(f"{self.model.key}/project", projection)
        self._to_decision = Linear(recovery)
        self._to_variables = Linear(program.primal)
        self._set_varies = set_varies(program.form)
        finite = Finiteness("the point", np.zeros(recovery.shape[0], dtype=bool))
        self._require_finite = self.xp.guard(finite, f"{self.model.key}/point")

    @property
    def method(self) -> str:
        return "dykstra" if self.network.plain else "admm"

    def project(self, point: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The feasible decision nearest to `point`, which is arranged like a decision. Integers are relaxed.

        It is exact, except that `method="dykstra"` stops after `projections` iterations in
        `train()`. If no constraint holds a parameter, the parameters may be left out.
        """
        pipeline = self.pipeline
        results = pipeline.results
        needed = self.program.parameters if args or kwargs or self._set_varies else ()
        given = [*match(needed, args, kwargs), *results.unpack(point)]
        batch = flatten(self.xp, [*needed, *results.outputs], given)
        values = batch.values[len(needed) :]
        batch = batch._replace(values=batch.values[: len(needed)])
        joined = pipeline.theta.join(values, batch.size).cpu()
        joined = self._require_finite(joined, joined, batch.shape)[0]
        inputs = self.model.solver.inputs
        theta = pipeline.theta(batch).cpu() if needed else joined.new_zeros(batch.size, inputs)
        rounding = pipeline.theta.rounding(batch) if needed else ()
        if self.training and self.network.plain:
            status = self.network.status(theta, costed=False, rounding=rounding)
            target = self._from_decision(joined)
            outputs = self._recover(self.network.dykstra(theta, target, self.projections), status)
        else:
            outputs, states = self._project(Mode(rounding=rounding).settings(), torch.cat([theta, joined], 1))
            status = states[:, STATUS]
        return results.decision(pipeline.require_optima(outputs, status, batch, self.on_failure), batch)

    @torch.inference_mode(False)
    def fit(
        self,
        /,
        *args: Any,
        updates: int = 200,
        batch_size: int = 16,
        rate: float = 0.01,
        seed: int = 0,
        progress: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Train on a batch of sample parameters, then freeze the weights. No sample needs to be solved.

        The loss is the objective once feasibility is restored, so an infeasible point gains nothing.

        Args:
            updates: How many times the weights are changed.
            batch_size: How many samples each change looks at.
            rate: Adam's learning rate for the weights of the rule.
            seed: Decides the order of the samples.
            progress: Whether to show a progress bar in a terminal.
        """
        updates = Count().named("updates").check(updates)
        batch_size = Count().named("batch_size").check(batch_size)
        Number(positive=True).named("rate").check(rate)
        batch = self._batch(args, kwargs)
        thetas = self.pipeline.theta(batch).detach().cpu()
        values = [value.detach().cpu().expand(batch.size, *value.shape[1:]) for value in batch.values]
        rounding = self.pipeline.theta.rounding(batch)
        statuses = self.network.status(thetas, costed=True, rounding=rounding)
        every = torch.arange(batch.size, device="cpu")
        samples = self.pipeline.require_optima(every, statuses, batch, self.on_failure)[statuses == 0]
        if not len(samples):
            raise InputError("there is nothing to fit to: give at least one sample that has a solution")

        def loss(chosen: Tensor) -> Tensor:
            (point, _, _), scales = self._approach(thetas[chosen], statuses[chosen], rounding)
            worth = (scales.size * scales.price)[:, 0]  # a typical change in the objective
            flat = self._to_variables(point).expand(len(chosen), -1)
            variables = self.pipeline.results.variables(flat)
            value = self.pipeline.results.objective([value[chosen] for value in values], variables, None)
            return ((-value if self.program.maximise else value) / worth).mean()

        fitting.fit(loss, samples, self.schedule, self.rule, updates, batch_size, rate, seed, progress)
        return self

    def iterations(self, /, *args: Any, **kwargs: Any) -> Tensor:
        """The iterations that each instance takes in `eval()`, with those that restore feasibility."""
        batch = self._batch(args, kwargs)
        theta = self.pipeline.theta(batch).detach().cpu()
        rounding = self.pipeline.theta.rounding(batch)
        status = self.network.status(theta, costed=True, rounding=rounding)
        restoring = self._approach(theta, status, rounding)[0].iterations
        return (self.steps * self.projections + restoring).long().reshape(batch.shape)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, steps={self.steps}, projections={self.projections}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Behind `.to()`. Weights become float32 for a device that refuses float64, as Apple's MPS does."""

        def convert(weight: Tensor) -> Tensor:
            try:
                return fn(weight)
            except TypeError:
                if weight.dtype != torch.float64:
                    raise
                return fn(weight.float())

        return super()._apply(convert, recurse)

    def _decide(self, theta: Tensor, rounding: Rounding) -> tuple[Tensor, Tensor]:
        if self.model.has_integers and not self._relaxes(theta):
            return self._integer_decision(theta, rounding)
        status = self.network.status(theta, costed=True, rounding=rounding)
        if self.on_failure == "nan":  # nothing that a failed instance computes may reach its parameters
            theta = torch.where(status[:, None] == 0, theta, theta.detach())
        point, status, _ = self._approach(theta, status, rounding, self.training)[0]
        status = torch.where((status != 0) | point.sum(1).isfinite(), status, NOT_CONVERGED)
        return self._recover(point, status), status

    def _relaxes(self, theta: Tensor) -> bool:
        """Whether this call drops integrality. Weights that are not frozen need a gradient too."""
        return self.training and (
            self.smoothing is not None or any(needs_gradient(x) for x in (theta, *self.parameters()))
        )

    def _approach(
        self, theta: Tensor, status: Tensor, rounding: Rounding, training: bool = False
    ) -> tuple[Finished, Scales]:
        """Take the steps, with smoothing if `training`, and otherwise go on until feasible."""
        network = self.network.on(theta)
        revised = self.schedule.revision.to(theta.device) > 0
        schedule = self.schedule(self.steps, self.projections, network.plain).to(theta.device)
        scales = network.scaling.measure(theta, rounding, screened=revised)
        smoothing = self._default_smoothing if self.smoothing is None else self.smoothing
        point = network.descend(theta, scales, self.rule, schedule, smoothing if training else 0.0)
        if training:
            return Finished(point, status, torch.zeros_like(status)), scales
        return network.restore(theta, scales, point, status, rounding, gently=revised), scales

    def _recover(self, point: Tensor, status: Tensor) -> Tensor:
        return torch.where(status[:, None] == 0, self._to_decision.on(point)(point), nan)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "rule": name_of(self.rule)}


def _require_projection(program: Program) -> None:
    if program.geometric:
        raise ModelError("ProjectNet does not take a geometric program: use target='hsd'")
    kinds = sorted(set(program.form.cones.kinds.tolist()) - {Cone.SECOND_ORDER, Cone.ROTATED})
    if kinds:
        raise ModelError(
            "ProjectNet projects onto linear constraints and second-order cones, and this model needs "
            f"{' and '.join(Cone(kind).label for kind in kinds)} cones: use target='hsd'"
        )

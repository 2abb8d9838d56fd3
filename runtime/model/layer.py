"""What the layers of every framework and target share: settings, the call, exact solves and saving."""

import os
from functools import partial
from typing import Any, ClassVar, Literal, Self

from numpy.typing import NDArray

from dslc.program import Program, storage
from dslc.program.schema import Saved
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS
from dslc.runtime.model.compiled import CompiledModel
from dslc.runtime.model.diagnosis import Diagnosis
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.pipeline import Pipeline, Workings
from dslc.runtime.model.settings import Choice, Number
from dslc.runtime.model.solution import Solution
from dslc.runtime.model.standard_form import StandardForm


class BaseLayer:
    """A compiled model with its settings. A framework supplies `xp`, and a target supplies `_decide`."""

    xp: ClassVar[Namespace]
    target: ClassVar[str]
    settings: ClassVar[tuple[str, ...]] = ("on_failure", "time_limit", "gap")  # the options that `save` keeps
    training: bool

    on_failure = Choice("raise", "nan", "nearest")
    time_limit = Number(optional=True, positive=True)
    gap = Number()

    def __init__(
        self,
        program: Program,
        on_failure: Literal["raise", "nan", "nearest"] = "raise",
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None:
        super().__init__()
        self.training = True
        self.on_failure = on_failure
        self.time_limit = time_limit
        self.gap = gap
        self.program = program
        self.model = CompiledModel(program)
        self.pipeline = Pipeline(self.xp, self.model)

    @classmethod
    def create(cls, program: Program, options: dict[str, Any], saved: Saved | None = None) -> Self:
        """A new layer, which takes its mode and any weights from `saved`."""
        layer = cls(program, **options)
        layer.training = saved is None or saved.training
        return layer

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """The decision for the parameters' values, which are given by position or by name."""
        pipeline = self.pipeline
        batch = self._batch(args, kwargs)
        theta = pipeline.theta(batch)
        outputs, status = self._decide(theta, pipeline.theta.rounding(batch))
        outputs = pipeline.require_decisions(outputs, status, batch, self.on_failure, theta)
        return pipeline.results.decision(outputs, batch)

    def solve(self, /, *args: Any, **kwargs: Any) -> Solution:
        """Solve exactly, whatever the mode and the target. A failure shows only in the status."""
        solution, workings = self._solve(args, kwargs)
        solution.tabulate = partial(self.pipeline.table, workings)
        return solution

    def diagnose(self, /, *args: Any, **kwargs: Any) -> Diagnosis:
        """For one instance, its status and the constraints that conflict or the variables that run away."""
        return self.pipeline.diagnosis(self._batch(args, kwargs), self.time_limit, self.gap)

    def objective(self, decision: Any, /, *args: Any, **kwargs: Any) -> Array:
        """The objective as the model states it, at a decision like the one a call returns.

        At a kink such as that of `pos` or `abs`, the gradient is the subgradient of least magnitude.
        """
        return self.pipeline.objective(decision, args, kwargs, self.on_failure)

    def standard_form(self, /, *args: Any, **kwargs: Any) -> StandardForm:
        """One instance as min c'w + w'Qw/2 subject to Aw = b and w >= 0."""
        return self.pipeline.standard_form(self._batch(args, kwargs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the layer, its settings and its weights to one safetensors file, for `dslc.load`."""
        storage.write(self.saved(), path)

    def saved(self) -> Saved:
        """What its file would hold."""
        return Saved(self.program, self.target, self._options(), self.training, self._weights())

    def extra_repr(self) -> str:
        form = self.program.form
        inputs, outputs = (
            ", ".join(f"{item.name}{list(item.shape)}" for item in side)
            for side in (self.program.parameters, self.pipeline.results.outputs)
        )
        sizes: dict[str, object] = {
            "rows": form.b.shape[0],
            "columns": form.c.shape[0],
            "nonzeros": len(form.A.rows),
        }
        if self.model.has_integers:
            sizes["integers"] = form.integer.sum()
        if form.cones.entries:
            kinds = form.cones.counts()
            sizes["cones"] = f"({', '.join(f'{count} {kind}' for kind, count in kinds.items())})"
        return ", ".join([f"({inputs}) -> ({outputs})", *(f"{name}={size}" for name, size in sizes.items())])

    def _batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        return self.pipeline.batch(args, kwargs, stay=False)

    def _solve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Solution, Workings]:
        nearest = self.on_failure == "nearest"
        return self.pipeline.solution(self._batch(args, kwargs), self.time_limit, self.gap, nearest)

    def _decide(self, theta: Array, rounding: Rounding) -> tuple[Array, Array]:
        """The outputs, joined in a row for each instance and NaN where it failed, and the statuses."""
        raise NotImplementedError

    def _integer_decision(self, theta: Array, rounding: Rounding) -> tuple[Array, Array]:
        theta, nearest = self.xp.stop_gradient(theta), self.on_failure == "nearest"
        variables, states = self.pipeline.search(theta, rounding, self.time_limit, self.gap, nearest)
        return self.pipeline.results.select(variables), states[:, STATUS]

    def _options(self) -> dict[str, Any]:
        """The settings, as a file holds them."""
        return {name: getattr(self, name) for name in self.settings}

    def _weights(self) -> dict[str, NDArray[Any]]:
        return {}

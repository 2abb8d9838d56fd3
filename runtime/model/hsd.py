"""The HSD target, for any framework: which solve a call takes, given the layer's settings and mode."""

from typing import Any, ClassVar

from dslc.errors import InputError
from dslc.program import Program
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode
from dslc.runtime.model.compiled import Task
from dslc.runtime.model.layer import BaseLayer
from dslc.runtime.model.namespace import Array
from dslc.runtime.model.settings import Number
from dslc.runtime.model.surrogate import GRADIENT_SMOOTHING

# What Mandi and Guns use.
PAPER_CUTOFF = 0.1
PAPER_DAMPING = 1e-3


def require_path(program: Program, option: str) -> None:
    """Refuse an option that stops on the central path, if the model has cones."""
    if program.form.cones.entries:
        raise InputError(
            f"{option} stops on the central path, which is not available for a model with cones: "
            "leave it out, to get the optimum"
        )


class _OnPath(Number):
    """A setting that selects the central path, unless its value is one of `exact`."""

    def __init__(self, exact: tuple[float | None, ...] = (None,), positive: bool = False) -> None:
        super().__init__(optional=True, positive=positive)
        self._exact = exact

    def __set__(self, layer: Any, value: Any) -> None:
        if self.check(value) not in self._exact:
            require_path(layer.program, f"`{self.name}={value}`")
        super().__set__(layer, value)


class BaseHSDLayer(BaseLayer):
    """A call returns the optimum. In training, a cost in which that jumps gets a smoothed gradient.

    Integers are relaxed only where training needs a gradient. The settings apply in training alone.

    Args:
        gradient_smoothing: How far that gradient looks. It has no unit, and 0 gives the exact derivative.
        smoothing: Returns a point this far along the central path instead, with its own derivative. 0 is the
            optimum with its exact derivative. Either always relaxes integers.
        cutoff: Selects Mandi and Guns' Algorithm 3, which stops once mu is below this.
        damping: Selects it too, and is added to the diagonal of its backward pass.

    A model with cones takes no `cutoff`, `damping` or positive `smoothing`.
    """

    target = "hsd"
    settings: ClassVar[tuple[str, ...]] = (
        "smoothing",
        "gradient_smoothing",
        "cutoff",
        "damping",
        *BaseLayer.settings,
    )

    smoothing = _OnPath(exact=(None, 0.0))
    gradient_smoothing = Number()
    cutoff = _OnPath(positive=True)
    damping = _OnPath()

    def __init__(
        self,
        program: Program,
        smoothing: float | None = None,
        cutoff: float | None = None,
        damping: float | None = None,
        gradient_smoothing: float = GRADIENT_SMOOTHING,
        **options: Any,
    ) -> None:
        super().__init__(program, **options)
        self.smoothing = smoothing
        self.gradient_smoothing = gradient_smoothing
        self.cutoff = cutoff
        self.damping = damping
        jumping = self.model.jumping_parameters() if self.xp.has_derivatives else []
        self._smoothed = [program.parameters[i].name for i in jumping]
        self._training_mode()  # refuses settings that conflict

    def extra_repr(self) -> str:
        if not (self._smooths_only_the_gradient() and self.xp.has_derivatives):
            return super().extra_repr()
        names = ", ".join(self._smoothed) if self.gradient_smoothing else ""
        return f"{super().extra_repr()}, smoothed=({names})"

    def _decide(self, theta: Array, rounding: Rounding) -> tuple[Array, Array]:
        if not self.model.has_integers:
            return self._relaxed_decision(theta, rounding)
        if not self.training:
            return self._integer_decision(theta, rounding)
        if not self._smooths_only_the_gradient():
            return self._relaxed_decision(theta, rounding)
        return self.xp.if_differentiated(
            lambda theta: self._relaxed_decision(theta, rounding),
            lambda theta: self._integer_decision(theta, rounding),
            theta,
        )

    def _relaxed_decision(self, theta: Array, rounding: Rounding) -> tuple[Array, Array]:
        mode = self._training_mode(rounding) if self.training else Mode(rounding=rounding)
        nearest = self.on_failure == "nearest"
        if self._smoothed and mode.gradient_smoothing > 0:
            task = Task.NEAREST_SURROGATE if nearest else Task.SURROGATE
        else:
            task = Task.NEAREST_DECISION if nearest else Task.DECISION
        outputs, states = self.pipeline.solvers[task](mode.settings(), theta)
        return outputs, self.xp.column(states, STATUS)

    def _smooths_only_the_gradient(self) -> bool:
        return self.smoothing is None and self.cutoff is None and self.damping is None

    def _training_mode(self, rounding: Rounding = ()) -> Mode:
        if self.cutoff is None and self.damping is None:
            if self.smoothing is None:
                return Mode(gradient_smoothing=self.gradient_smoothing, rounding=rounding)
            return Mode(smoothing=self.smoothing if self.model.has_path else 0.0, rounding=rounding)
        if self.smoothing:
            raise InputError(
                "`cutoff` and `damping` select another way to smooth, so `smoothing` must be 0 or None"
            )
        damping = PAPER_DAMPING if self.damping is None else self.damping
        return Mode(cutoff=self.cutoff or PAPER_CUTOFF, damping=damping, rounding=rounding)

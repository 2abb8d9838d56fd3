"""The HSD target: an interior-point solve at every call."""

from typing import Any

from torch import Tensor

from dslc.errors import InputError
from dslc.program import Program
from dslc.runtime.ipm.rounding import Rounding
from dslc.runtime.ipm.solver import STATUS, Mode
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.jumps import Jumps
from dslc.runtime.model.settings import Number
from dslc.runtime.torch.autograd import run
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.teaching import GRADIENT_SMOOTHING, Teaching
from dslc.runtime.torch.tensors import needs_gradient

PAPER_CUTOFF, PAPER_DAMPING = 0.1, 1e-3  # what Mandi and Guns use


class HSDLayer(Layer):
    """A call returns the optimum. In `train()`, a cost in which that jumps gets a smoothed gradient.

    Integers are relaxed only where `train()` needs a gradient. The settings apply in `train()` alone.

    Args:
        gradient_smoothing: How far that gradient looks. It has no unit, and 0 gives the exact derivative.
        smoothing: Returns a point this far along the central path instead, with its own derivative. 0 is the
            optimum with its exact derivative. Either always relaxes integers.
        cutoff: Selects Mandi and Guns' Algorithm 3, which stops once mu is below this.
        damping: Selects it too, and is added to the diagonal of its backward pass.
    """

    target = "hsd"
    settings = ("smoothing", "gradient_smoothing", "cutoff", "damping", *Layer.settings)

    smoothing = Number(optional=True)
    gradient_smoothing = Number()
    cutoff = Number(optional=True, positive=True)
    damping = Number(optional=True)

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
        self.smoothing, self.gradient_smoothing = smoothing, gradient_smoothing
        self.cutoff, self.damping = cutoff, damping
        self._has_path = len(program.form.bounds.columns) > 0
        jumps = Jumps.of(program, self._solver.plan, program.primal[self._output_rows])
        self._teaching = jumps and Teaching(f"{self._key}/teaching", self._solver, self._to_outputs, jumps)
        self._smoothed = [program.parameters[i].name for i in jumps.parameters] if jumps else []
        self._training_mode()

    def extra_repr(self) -> str:
        if not self._by_default():
            return super().extra_repr()
        names = ", ".join(self._smoothed) if self.gradient_smoothing else ""
        return f"{super().extra_repr()}, smoothed=({names})"

    def _by_default(self) -> bool:
        return self.smoothing is None and self.cutoff is None and self.damping is None

    def _training_mode(self, rounding: Rounding = ()) -> Mode:
        if self.cutoff is None and self.damping is None:
            if self.smoothing is None:
                return Mode(0.0, 0.0, 0.0, self.gradient_smoothing, rounding)
            return Mode(self.smoothing if self._has_path else 0.0, 0.0, 0.0, 0.0, rounding)
        if self.smoothing:
            raise InputError(
                "`cutoff` and `damping` select another way to smooth, so `smoothing` must be 0 or None"
            )
        damping = PAPER_DAMPING if self.damping is None else self.damping
        return Mode(0.0, self.cutoff or PAPER_CUTOFF, damping, 0.0, rounding)

    def _relaxes(self, theta: Tensor) -> bool:
        return self.training and (not self._by_default() or needs_gradient(theta))

    def _decide(self, batch: Batch, theta: Tensor) -> tuple[Tensor, Tensor]:
        rounding = self._theta.rounding(batch)
        if self._integers and not self._relaxes(theta):
            variables, states = self._solve_exactly(theta, rounding)
            outputs = self._results.select(variables)
        else:
            mode = self._training_mode(rounding) if self.training else Mode(rounding=rounding)
            routine = self._teaching if self._teaching and mode.gradient_smoothing > 0 else self._relaxed
            outputs, states = run(routine, mode.settings(), theta)
        return outputs, states.select(1, STATUS)

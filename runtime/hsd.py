"""The HSD target: an interior-point solve at every call."""

from typing import Any

from torch import Tensor

from dslc.errors import InputError
from dslc.program import Form, Program
from dslc.runtime.autograd import run
from dslc.runtime.inputs import Batch
from dslc.runtime.layer import Layer
from dslc.runtime.planning import is_linear, varies
from dslc.runtime.settings import Number
from dslc.runtime.solver import STATUS, Mode

DEFAULT_SMOOTHING = 0.3
PAPER_CUTOFF, PAPER_DAMPING = 0.1, 1e-3  # what Mandi and Guns use


def default_smoothing(form: Form) -> float:
    """An LP's optimum has no slope in its cost, so only that is smoothed."""
    return DEFAULT_SMOOTHING if is_linear(form) and varies(form.c) else 0.0


class HSDLayer(Layer):
    """In `eval()` a call returns the optimum. In `train()` it relaxes integers and follows these settings.

    Args:
        smoothing: How far from the optimum to stop on the central path. It has no unit, and 0 is exact.
            The default is 0.3 for an LP whose cost holds a parameter, and 0 for any other model.
        cutoff: Selects Mandi and Guns' Algorithm 3, which stops once mu is below this.
        damping: Selects it too, and is added to the diagonal of its backward pass.
    """

    target = "hsd"
    settings = ("smoothing", "cutoff", "damping", *Layer.settings)

    smoothing = Number()
    cutoff = Number(optional=True, positive=True)
    damping = Number(optional=True)

    def __init__(
        self,
        program: Program,
        smoothing: float | None = None,
        cutoff: float | None = None,
        damping: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(program, **options)
        self._has_path = len(program.form.bounds.columns) > 0
        default = default_smoothing(program.form) if cutoff is None and damping is None else 0.0
        self.smoothing, self.cutoff, self.damping = (
            default if smoothing is None else smoothing,
            cutoff,
            damping,
        )
        self._training_mode()

    def _training_mode(self, rounding: float = 0.0) -> Mode:
        if self.cutoff is None and self.damping is None:
            return Mode(self.smoothing if self._has_path else 0.0, 0.0, 0.0, rounding)
        if self.smoothing:
            raise InputError(
                "`cutoff` and `damping` select another way to smooth, so `smoothing` must be 0 with them"
            )
        damping = PAPER_DAMPING if self.damping is None else self.damping
        return Mode(0.0, self.cutoff or PAPER_CUTOFF, damping, rounding)

    def _decide(self, batch: Batch, theta: Tensor) -> tuple[Tensor, Tensor]:
        if self._integers and not self.training:
            variables, states = self._solve_exactly(theta, batch.rounding)
            outputs = self._results.select(variables)
        else:
            mode = self._training_mode(batch.rounding) if self.training else Mode(rounding=batch.rounding)
            outputs, states = run(self._relaxed, mode, theta)
        return outputs, states.select(1, STATUS)

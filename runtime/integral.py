"""The integer search as a routine: a row of theta in, and every variable out."""

from collections.abc import Sequence
from math import nan

import numpy as np
from scipy import sparse
from torch import Tensor

from dslc.program import Floats
from dslc.runtime.integer import IntegerSolver
from dslc.runtime.routine import Call, Outline, Routine
from dslc.runtime.solver import ITERATIONS, STATUS
from dslc.runtime.solves import SOLVE
from dslc.runtime.tensors import as_array, as_tensor
from dslc.status import Status


class Integral(Routine):
    """It has no derivative. The settings are the time limit, or 0 for none, the gap and the rounding."""

    operators = SOLVE

    def __init__(self, key: str, integers: IntegerSolver, recovery: sparse.csr_array) -> None:
        super().__init__(key)
        self._integers, self._recovery, self._values = integers, recovery, recovery.shape[0]

    def outline(self, settings: Sequence[float]) -> Outline:
        return Outline(self._values, ITERATIONS + 1, False)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        (theta,), settings = call
        thetas = _as_typed(as_array(theta)) if settings[2] else as_array(theta)
        x, states = self._integers.solve(thetas, settings[0] or None, settings[1])
        values = (self._recovery @ np.vstack([x.T, np.ones(len(x))])).T
        values = np.where(states[:, [STATUS]] == Status.OPTIMAL, values, nan)
        return as_tensor(values.copy(), theta), as_tensor(states[:, : ITERATIONS + 1].copy(), theta)


def _as_typed(thetas: Floats) -> Floats:
    """Read float32's 0.69999999 as 0.7, or a limit that a whole number just meets would shut it out."""
    single = thetas.astype(np.float32)
    widened = (single == thetas) & (thetas != np.round(thetas))
    result = thetas.copy()
    result[widened] = single[widened].astype(str).astype(float)
    return result

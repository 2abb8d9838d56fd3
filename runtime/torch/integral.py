"""The integer search as a routine: a row of theta in, and every variable out."""

from collections.abc import Sequence
from math import nan

import numpy as np
from scipy import sparse
from torch import Tensor

from dslc.program import Floats
from dslc.program.instance import with_one
from dslc.runtime.integer.solver import GAP, IntegerSolver
from dslc.runtime.torch.routine import Call, Outline, Routine
from dslc.runtime.torch.solves import SOLVE
from dslc.runtime.torch.tensors import as_array, as_tensor


class Integral(Routine):
    """It has no derivative. The settings are the time limit, or 0 for none, the gap and the rounding."""

    operators = SOLVE

    def __init__(self, key: str, integers: IntegerSolver, recovery: sparse.csr_array) -> None:
        super().__init__(key)
        self._integers, self._recovery, self._values = integers, recovery, recovery.shape[0]

    def outline(self, settings: Sequence[float]) -> Outline:
        return Outline(self._values, GAP + 1, False)

    def forward(self, call: Call, keep: bool) -> tuple[Tensor, Tensor]:
        (theta,), (time_limit, gap, *rounding) = call
        x, states = self._integers.solve(as_array(theta), time_limit or None, gap, tuple(rounding))
        return as_tensor(recover(self._recovery, x), theta), as_tensor(states, theta)


def recover(recovery: sparse.csr_array, x: Floats) -> Floats:
    """The variables for each row of x. Where there is no point they are all NaN, even the constant ones."""
    values = np.ascontiguousarray((recovery @ with_one(x)).T)
    values[np.isnan(x).any(axis=1)] = nan
    return values

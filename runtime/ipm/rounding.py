"""How far inputs may be off because they came in less than float64. Each is forgiven its own error only."""

from typing import TypeAlias

import numpy as np

from dslc.program import Floats

# For each stretch of theta that may be off, in a row: where it starts, where it ends, and by what share.
# It is flat, as the settings of an operator must be.
Rounding: TypeAlias = tuple[float, ...]

SINGLE = 4 * float(np.finfo(np.float32).eps)  # what a few operations in float32 leave


def share_of(epsilon: float) -> float:
    """For a type with this epsilon. Half precision is worked out in float32, and then rounded once."""
    return 0.0 if epsilon < SINGLE / 4 else SINGLE if epsilon < SINGLE else SINGLE + epsilon / 2


def shares(rounding: Rounding, inputs: int) -> Floats:
    """One for each entry of theta."""
    result = np.zeros(inputs)
    for start, end, share in np.reshape(rounding, (-1, 3)):
        result[int(start) : int(end)] = share
    return result


def largest_share(rounding: Rounding) -> float:
    return max((0.0, *rounding[2::3]))

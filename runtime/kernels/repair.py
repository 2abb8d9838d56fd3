"""Undoing what rounding the inputs did to a feasible set.

Shares that should sum to 1 miss it by 1e-7 in float32, and then a balanced model has no feasible point.
Such an instance is solved again with b and h moved by no more than their rounding.
"""

from dslc.runtime.kernels.jit import kernel
from dslc.runtime.kernels.kkt import factor_system, solve_system
from dslc.runtime.kernels.lanes import Mask, larger, smaller, where
from dslc.runtime.kernels.layout import NO_LIMIT, Plan, Work
from dslc.runtime.kernels.scaling import measure_size
from dslc.runtime.kernels.vectors import copy, fill

PASSES = 2  # one leaves about 1e-4 of the mismatch
GIVE = 1e-12  # how readily b moves, beside x: it moves only where no x would do


@kernel
def forgive_rounding(p: Plan, w: Work, chosen: Mask, rounding: float) -> None:
    """Loosen each limit by the share `rounding`, and move b by at most that towards the range of A."""
    b, h, scalars = w.data.b, w.data.h, w.scalars
    size = scalars.size[0] = measure_size(p, w, False)
    scalars.price[0], scalars.row_caution[0] = 1.0 / size, GIVE
    fill(w.point.x, 0.0)
    for j in range(len(w.diagonal)):
        w.diagonal[j] = 1.0 / (size * size * w.column_units[j] * w.column_units[j])
    for i in range(len(b)):
        w.row_damping[i] = GIVE * b[i] * b[i]
    factor_system(p, w, False)
    fill(w.right.x, 0.0)
    for _ in range(PASSES):
        copy(b, w.right.y)
        solve_system(p, w, w.right, w.step.x, w.step.y)
        for i in range(len(b)):
            allowed = rounding / PASSES * abs(b[i])
            move = smaller(larger(w.row_damping[i] * w.step.y[i], -allowed), allowed)
            b[i] = where(chosen, b[i] - move, b[i])
    for k in range(len(h)):
        h[k] = where(chosen & (abs(h[k]) < NO_LIMIT), h[k] - rounding * abs(h[k]), h[k])
    fill(w.row_damping, 0.0)
    scalars.row_caution[0] = 1.0

"""Undoing what rounding the inputs did to a feasible set.

Shares that should sum to 1 miss it by 1e-7 in float32, and then a balanced model has no feasible point.
Such an instance is solved again with b and h moved by no more than their inputs' rounding accounts for.
"""

from dslc.program import NO_LIMIT
from dslc.runtime.ipm.layout import WITHOUT_COST, Plan, Work
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, larger, smaller, where
from dslc.runtime.simd.memory import Numbers, real
from dslc.runtime.simd.vectors import copy, fill

PASSES = 3  # each leaves about 1e-5 of the mismatch
GIVE = 1e-10  # how readily b moves, beside x: it moves only where no x would do
BYSTANDER = 1e-6  # a row with less than this share of a certificate takes no part in the conflict
TINY = 1e-300


@kernel
def _measure_errors(p: Plan, w: Work, chosen: Mask, shares: Numbers) -> None:
    """Set `w.derivative.data` to the data's errors, and `w.scratch.y` to b."""
    errors = w.derivative.data
    copy(w.data.b, w.scratch.y)
    for i in range(len(p.data.constant)):
        total = real(w.state, 0.0)
        for e in range(p.data.starts[i], p.data.starts[i + 1]):
            total += shares[p.data.columns[e]] * abs(p.data.values[e] * w.theta[p.data.columns[e]])
        errors.everything[i] = where(chosen & (total < NO_LIMIT), total, 0.0)


@kernel
def balance_totals(p: Plan, w: Work, shares: Numbers) -> None:
    """Where rows are dependent nearly every instance needs this, so it does not wait for a failure.

    `shares` is the relative error of each entry of theta.
    """
    _measure_errors(p, w, real(w.state, 0.0) == 0.0, shares)
    _balance_rows(p, w)


@kernel
def forgive_rounding(p: Plan, w: Work, chosen: Mask, shares: Numbers) -> None:
    """Loosen the limits, and move b against the certificate of a conflict in `w.best.y`."""
    data, errors = w.data, w.derivative.data
    _measure_errors(p, w, chosen, shares)
    for k in range(len(data.h)):
        data.h[k] -= errors.h[k]

    strongest = real(w.state, TINY)
    for i in range(len(data.b)):
        strongest = larger(strongest, abs(w.best.y[i]) * errors.b[i])
    for i in range(len(data.b)):
        move = where(w.best.y[i] > 0.0, errors.b[i], -errors.b[i])
        data.b[i] -= where(abs(w.best.y[i]) * errors.b[i] > BYSTANDER * strongest, move, 0.0)
    _balance_rows(p, w)


@kernel
def _balance_rows(p: Plan, w: Work) -> None:
    """Move b onto the range of A, in proportion to its errors and within them of `w.scratch.y`."""
    b, errors, given, scalars = w.data.b, w.derivative.data.b, w.scratch.y, w.scalars
    largest = real(b, TINY)
    for i in range(len(b)):
        largest = larger(largest, errors[i] / w.units.rows[i])
    for i in range(len(b)):
        w.system.row_damping[i] = GIVE * w.units.rows[i] * (errors[i] / largest)
    for j in range(len(w.system.diagonal)):
        w.system.diagonal[j] = 1.0 / (w.units.columns[j] * w.units.columns[j])
    scalars.primal_scale[0] = scalars.dual_scale[0] = 1.0
    w.system.row_regularisation[0] = GIVE
    fill(w.point.x, 0.0)
    fill(w.system.G, 0.0)
    fill(w.system.sizes.excess, 0.0)
    kkt.factor(p.kkt, w.system, WITHOUT_COST)
    fill(w.system.right.x, 0.0)
    for _ in range(PASSES):
        copy(b, w.system.right.y)
        kkt.solve_regularised(p.kkt, w.system, w.system.right, w.directions.step.x, w.directions.step.y)
        for i in range(len(b)):
            moved = b[i] - w.system.row_damping[i] * w.directions.step.y[i]
            b[i] = smaller(larger(given[i] - errors[i], moved), given[i] + errors[i])
    fill(w.system.row_damping, 0.0)
    w.system.row_regularisation[0] = 1.0

"""The units of rows and columns, and the typical sizes of x and of the gradient in those units."""

from dslc.runtime.ipm.layout import FAR, Plan, Units, Work
from dslc.runtime.ipm.objective import SQUARE, has_cones
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    nearest_whole,
    nowhere,
    rough_exp,
    rough_log,
    smaller,
    some,
    where,
)
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, fill

BALANCING_PASSES = 4
ORDINARY = 4.4  # a unit within a factor of about 20 of 1
NEGLIGIBLE = 1e-12  # a value below this share of the largest may be its rounding
WIDE = 1e-4  # regularisation could drown a gradient below this share of the typical one


@inline
def tally(total: Real, count: Real, value: Real) -> tuple[Real, Real]:
    """Add a value to a geometric mean, unless it is 0. One stiff penalty or big M hardly moves that mean."""
    present = abs(value) > 0.0
    return total + where(present, rough_log(abs(value)), 0.0), count + where(present, 1.0, 0.0)


@inline
def mean(total: Real, count: Real) -> Real:
    """The geometric mean of what was tallied, or 1 if nothing was."""
    return rough_exp(total / larger(count, 1.0))


@kernel
def equilibrate(
    p: Plan, A: Vector, column_units: Vector, row_units: Vector, totals: Vector, counts: Vector
) -> None:
    """Choose units in which the entries of each row and column of A have a geometric mean near 1."""
    fill(column_units, 1.0)
    own, unsettled = len(column_units) - p.slacks, column_units[0] > 0.0
    for _ in range(BALANCING_PASSES):
        fill(totals, 0.0)
        fill(counts, 0.0)
        for j in range(own):
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                i = p.rows[e]
                totals[i], counts[i] = tally(totals[i], counts[i], A[e] * column_units[j])
        entries = 0.0 * column_units[0]
        for i in range(len(totals)):
            row_units[i] = where(unsettled, mean(totals[i], counts[i]), row_units[i])
            totals[i] = 1.0 / row_units[i]
            entries += counts[i]
        for j in range(len(column_units)):
            total = count = 0.0 * column_units[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total, count = tally(total, count, A[e] * totals[p.rows[e]])
            column_units[j] = where(unsettled, 1.0 / mean(total, count), column_units[j])
        unsettled = entries < own * len(totals)  # one pass settles a matrix without zeros
        if not some(unsettled):
            break


@kernel
def _steady(units: Vector, steady: Vector) -> None:
    """1 for an ordinary unit, else the nearest power of 8. Being piecewise constant, it has no slope."""
    for i in range(len(units)):
        exponent = rough_log(units[i])
        rounded = 3.0 * nearest_whole(exponent / 3.0)
        steady[i] = rough_exp(where(abs(exponent) < ORDINARY, 0.0, rounded))


@inline
def equilibrate_instance(p: Plan, w: Work) -> None:
    _equilibrate_own(p, w, w.own_units)


@kernel
def _equilibrate_own(p: Plan, w: Work, units: Units | None) -> None:
    """Units that all instances share were chosen along with the plan."""
    if units is None:
        return
    if p.varying_matrix:
        equilibrate(p, w.data.A, units.columns, units.rows, w.scratch.y, w.scratch.samples)
        _steady(units.columns, units.steady_columns)
        _steady(units.rows, units.steady_rows)
    elif has_cones(p):  # groups.py will change them
        copy(p.column_units, units.columns)
        copy(p.column_units, units.steady_columns)
        copy(p.row_units, units.rows)
        copy(p.row_units, units.steady_rows)


@kernel
def typical(values: Vector, count: int) -> Real:
    """The geometric mean of the first values, less those small enough to be the largest's rounding."""
    largest = total = present = real(values, 0.0)
    for i in range(count):
        largest = larger(largest, abs(values[i]))
    for i in range(count):
        total, present = tally(total, present, where(abs(values[i]) > NEGLIGIBLE * largest, values[i], 0.0))
    return mean(total, present)


@kernel
def measure_primal_scale(p: Plan, w: Work, costed: bool) -> Real:
    """How large x is likely to be, going by the right-hand sides, the limits and the centres of squares."""
    if has_cones(p) and len(w.estimates.sizes):  # the units have it in them
        return real(w.state, 1.0)
    values, count = w.scratch.samples, len(w.units.rows)
    for i in range(count):
        values[i] = w.data.b[i] / w.units.rows[i]
    for k in range(p.cones.bounds):
        j = p.cones.columns[k]
        values[count] = where(w.amended.limits[k] > -FAR, w.amended.limits[k], 0.0) / w.units.columns[j]
        count += 1
    for k in range(len(p.term_columns)):
        if costed and p.curves[k] == SQUARE:
            values[count] = w.data.shifts[k] / w.units.columns[p.term_columns[k]]
            count += 1
    return typical(values, count)


@inline
def _slope_of(w: Work, j: int) -> Real:
    """How large a column's gradient is within the typical size of the current point."""
    unit = w.units.columns[j]
    bend = (w.local.curvature[j] - w.amended.pins[j]) * (w.scalars.primal_scale[0] * unit)
    return (abs(w.local.gradient[j]) + bend) * unit


@kernel
def measure_dual_scale(w: Work) -> Real:
    for j in range(len(w.local.gradient)):
        w.scratch.samples[j] = _slope_of(w, j)
    return typical(w.scratch.samples, len(w.local.gradient))


@kernel
def has_wide_costs(w: Work) -> Mask:
    """Whether some column's gradient is so far below the typical one that regularisation could drown it."""
    least = w.scalars.dual_scale[0]
    for j in range(len(w.local.gradient)):
        slope = _slope_of(w, j)
        least = where(slope > 0.0, smaller(least, slope), least)
    return least < WIDE * w.scalars.dual_scale[0]


@kernel
def review_dual_scale(p: Plan, w: Work, chosen: Mask) -> None:
    """Measure the dual scale again, without the columns that a large cost of their own holds on a bound."""
    dual_scale, largest = w.scalars.dual_scale[0], real(w.state, 0.0)
    for j in range(len(w.local.gradient)):
        held, own = nowhere(chosen), _slope_of(w, j)
        for k in range(p.cones.starts[j], p.cones.starts[j + 1]):
            held |= w.point.z[k] > 0.5 * abs(w.local.gradient[j])
        w.scratch.samples[j] = where(held & (own > WIDE * dual_scale), 0.0, own)
        largest = larger(largest, w.scratch.samples[j])
    lower = chosen & (largest > 0.0) & (largest < WIDE * dual_scale)
    w.scalars.dual_scale[0] = where(lower, typical(w.scratch.samples, len(w.local.gradient)), dual_scale)

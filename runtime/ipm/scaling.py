"""The units of rows and columns, and the typical sizes of x and of the gradient in those units."""

from typing import Any

from dslc.runtime.ipm.layout import FAR, Plan, Work
from dslc.runtime.ipm.objective import SQUARE
from dslc.runtime.simd.jit import inline, kernel, specialised
from dslc.runtime.simd.lanes import Mask, Real, larger, nearest_whole, rough_exp, rough_log, smaller, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import fill

BALANCING_PASSES = 4
ORDINARY = 4.4  # a unit within a factor of about 20 of 1
NEGLIGIBLE = 1e-12
WIDE = 1e-4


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
    for _ in range(BALANCING_PASSES):
        fill(totals, 0.0)
        fill(counts, 0.0)
        for j in range(len(column_units) - p.slacks):
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                i = p.rows[e]
                totals[i], counts[i] = tally(totals[i], counts[i], A[e] * column_units[j])
        for i in range(len(totals)):
            row_units[i] = mean(totals[i], counts[i])
        for j in range(len(column_units)):
            total = count = 0.0 * column_units[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total, count = tally(total, count, A[e] / row_units[p.rows[e]])
            column_units[j] = 1.0 / mean(total, count)


@kernel
def _steady(units: Vector, steady: Vector) -> None:
    """1 for an ordinary unit, else the nearest power of 8. That has no derivative for a gradient to miss."""
    for i in range(len(units)):
        exponent = rough_log(units[i])
        rounded = 3.0 * nearest_whole(exponent / 3.0)
        steady[i] = rough_exp(where(abs(exponent) < ORDINARY, 0.0, rounded))


def equilibrate_instance(p: Plan, w: Work) -> None:
    """Units that all instances share were chosen along with the plan."""
    if p.varying_matrix:
        equilibrate(p, w.data.A, w.column_units, w.row_units, w.error.y, w.correction.y)
        _steady(w.column_units, w.steady_column_units)
        _steady(w.row_units, w.steady_row_units)


def _unless_shared(p: Any, w: Any) -> Any:
    shared = w.members["row_units"] != w.members["theta"]  # lanes cannot be stored in plain numbers
    return (lambda p, w: None) if shared else equilibrate_instance


specialised(equilibrate_instance, _unless_shared)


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
def measure_size(p: Plan, w: Work, costed: bool) -> Real:
    """How large x is likely to be, going by the right-hand sides, the limits and the centres of squares."""
    values, count = w.samples, len(w.row_units)
    for i in range(count):
        values[i] = w.data.b[i] / w.row_units[i]
    for j in range(len(w.column_units)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            values[count] = where(w.limits[k] > -FAR, w.limits[k], 0.0) / w.column_units[j]
            count += 1
    for k in range(len(p.term_columns)):
        if costed and p.curves[k] == SQUARE:
            values[count] = w.data.shifts[k] / w.column_units[p.term_columns[k]]
            count += 1
    return typical(values, count)


@inline
def _price_of(w: Work, j: int) -> Real:
    """How large a column's gradient is within the typical size of the current point."""
    unit = w.column_units[j]
    bend = (w.curvature[j] - w.pins[j]) * (w.scalars.size[0] * unit)
    return (abs(w.gradient[j]) + bend) * unit


@kernel
def measure_price(w: Work) -> Real:
    for j in range(len(w.gradient)):
        w.samples[j] = _price_of(w, j)
    return typical(w.samples, len(w.gradient))


@kernel
def has_wide_prices(w: Work) -> Mask:
    """Whether some column's price is so far below the typical one that regularisation could drown it."""
    least = w.scalars.price[0]
    for j in range(len(w.gradient)):
        price = _price_of(w, j)
        least = where(price > 0.0, smaller(least, price), least)
    return least < WIDE * w.scalars.price[0]


@kernel
def review_price(p: Plan, w: Work, chosen: Mask) -> None:
    """Measure the price again, without the columns that a large cost of their own holds on a bound."""
    price, largest = w.scalars.price[0], real(w.theta, 0.0)
    for j in range(len(w.gradient)):
        held, own = chosen & ~chosen, _price_of(w, j)
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            held |= w.point.z[k] > 0.5 * abs(w.gradient[j])
        w.samples[j] = where(held & (own > WIDE * price), 0.0, own)
        largest = larger(largest, w.samples[j])
    lower = chosen & (largest > 0.0) & (largest < WIDE * price)
    w.scalars.price[0] = where(lower, typical(w.samples, len(w.gradient)), price)

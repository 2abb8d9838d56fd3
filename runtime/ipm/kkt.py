"""The Newton system, (H + B'(z/s)B) dx - A'dy = right.x and A dx = right.y.

A column that is sparse and meets Q only on the diagonal is eliminated by hand, which for most LPs leaves
the normal equations. The other columns are kept, and what is factored is

    [ A_e D_e^-1 A_e'   A_k  ] [ dy   ]
    [ A_k'             -D_k  ] [ dx_k ].
"""

from dslc.runtime.ipm.layout import Pair, Plan, Work
from dslc.runtime.ipm.objective import add_q_product
from dslc.runtime.linalg.ldl import factorise, substitute
from dslc.runtime.simd.jit import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, copy_where, fill

# A column's diagonal, or a row's pivot beside a kept column, is raised to this share of its natural size.
# Less would lose the neighbouring entries to rounding, and more would take long to refine away.
REGULARISATION = 1e-10
EXPOSED = 100.0  # such a row may be eliminated before its columns, and then needs this many times more
ROUNDING = 1e-15  # a pivot that has cancelled to this share of its diagonal is noise
TRUSTED = 1e-8  # a trial solve that is further off has the columns' floors multiplied by each of these
OTHER_FLOORS = (1e3, 1e-3)
REFINED = 1e-13
MAX_REFINEMENTS = 8
FINER = 1e-12  # multiplies REGULARISATION, ROUNDING and REFINED in extended precision


@inline
def fineness(w: Work) -> float:
    return FINER if w.extended else 1.0


@kernel
def factor_system(p: Plan, w: Work, costed: bool) -> Mask:
    """Factor the system at `w.diagonal`, with `w.row_damping` on the rows. Tells if it was regularised."""
    factor, size, price = w.factor, w.scalars.size[0], w.scalars.price[0]
    least = REGULARISATION * fineness(w) * w.scalars.column_caution[0]
    per_price = 1.0 / price
    per_least_price = per_price / least
    fill(factor.lower, 0.0)
    raised, slot = False, 0
    for j in range(len(p.unknowns)):
        unit, unknown = w.column_units[j], p.unknowns[j]
        if unknown < 0:  # the cap grows with x, so that it does not hold back a ray
            cap = unit * (fineness(w) * abs(w.point.x[j]) + size * unit) * per_least_price
            inverse = w.inverse[j] = smaller(1.0 / w.diagonal[j], cap)
            raised |= inverse == cap
        else:
            floor = factor.floor[unknown] = least * price / (size * unit * unit)
            w.inverse[j], factor.diagonal[unknown] = 1.0 / larger(w.diagonal[j], floor), -w.diagonal[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                factor.lower[p.a_slots[slot]] = w.data.A[e]
                slot += 1
    if costed:
        for e in range(len(p.q_slots)):
            if p.q_slots[e] >= 0:
                factor.lower[p.q_slots[e]] = -w.data.Q[e]
    least_pivot = REGULARISATION * fineness(w) * w.scalars.row_caution[0] * size / price
    for i in range(len(w.row_units)):
        # The floor falls as y grows, so that y can come back from where a mask of 1e38 has thrown it.
        thrown = 1.0 + least * abs(w.point.y[i]) * w.row_units[i] * per_price
        share = real(w.theta, EXPOSED) if p.exposed_rows[i] else ROUNDING / thrown
        factor.diagonal[i] = w.row_damping[i]
        factor.floor[i] = share * w.row_units[i] * w.row_units[i] * least_pivot
    rounding = ROUNDING * fineness(w) * larger(w.scalars.row_caution[0], 1.0)
    return raised | factorise(p.pattern, factor, w.data.A, w.inverse, rounding)


@kernel
def factor_for_derivatives(p: Plan, w: Work, active: Mask) -> Mask:
    """Factor at a solution, where no later step makes up for an error. Tells if it was regularised.

    A singular Q leaves pivots at their floor, which can cost more digits than refinement wins back, or hide
    a distant bound. A trial solve shows that, and then other floors are used if they do better.
    """
    regularised = active & factor_system(p, w, True)
    if len(w.reduced) == len(w.row_units) or not some(regularised):
        return regularised
    error, chosen = _trial_error(p, w, regularised), real(w.theta, 1.0)
    for caution in OTHER_FLOORS:
        doubtful = regularised & (error > TRUSTED)
        if some(doubtful):
            w.scalars.column_caution[0] = caution
            factor_system(p, w, True)
            trial = _trial_error(p, w, doubtful)
            better = doubtful & (trial < 0.1 * error)
            error, chosen = where(better, trial, error), where(better, caution, chosen)
            w.scalars.column_caution[0] = chosen
            factor_system(p, w, True)
    w.scalars.column_caution[0] = 1.0
    return regularised


@kernel
def _trial_error(p: Plan, w: Work, wanted: Mask) -> Real:
    for j in range(len(w.right.x)):
        w.right.x[j] = (1.0 + 0.618 * (j % 7)) * w.scalars.price[0] / w.column_units[j]
    fill(w.right.y, 0.0)
    solve_system(p, w, w.right, w.step.x, w.step.y)
    refine(p, w, True, wanted, w.step.x, w.step.y)
    return _measure_error(p, w, True, w.step.x, w.step.y)


@kernel
def solve_system(p: Plan, w: Work, right: Pair, dx: Vector, dy: Vector) -> None:
    A, reduced = w.data.A, w.reduced
    copy(right.y, reduced)
    for j in range(len(dx)):
        if p.unknowns[j] < 0:
            scaled = w.inverse[j] * right.x[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                reduced[p.rows[e]] -= A[e] * scaled
        else:
            reduced[p.unknowns[j]] = -right.x[j]
    substitute(p.pattern, w.factor, reduced)
    for i in range(len(dy)):
        dy[i] = reduced[i]
    for j in range(len(dx)):
        if p.unknowns[j] < 0:
            total = right.x[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total += A[e] * reduced[p.rows[e]]
            dx[j] = w.inverse[j] * total
        else:
            dx[j] = reduced[p.unknowns[j]]


@kernel
def refine(p: Plan, w: Work, costed: bool, wanted: Mask, dx: Vector, dy: Vector) -> None:
    """Improve a solution for `w.right` towards that of the unregularised system, for as long as it helps."""
    goal = REFINED * fineness(w) * _magnitude(w, w.right)
    error = _measure_error(p, w, costed, dx, dy)
    trial = w.correction
    for _ in range(MAX_REFINEMENTS):
        wanted &= error > goal
        if not some(wanted):
            break
        solve_system(p, w, w.error, trial.x, trial.y)
        for j in range(len(dx)):
            trial.x[j] += dx[j]
        for i in range(len(dy)):
            trial.y[i] += dy[i]
        remaining = _measure_error(p, w, costed, trial.x, trial.y)
        copy_where(wanted & (remaining < error), trial.x, dx)
        copy_where(wanted & (remaining < error), trial.y, dy)
        wanted &= remaining < 0.5 * error
        error = remaining


@kernel
def _measure_error(p: Plan, w: Work, costed: bool, dx: Vector, dy: Vector) -> Real:
    error, A = w.error, w.data.A
    copy(w.right.y, error.y)
    for j in range(len(dx)):
        total = w.right.x[j] - w.diagonal[j] * dx[j]
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            total += A[e] * dy[p.rows[e]]
            error.y[p.rows[e]] -= A[e] * dx[j]
        error.x[j] = total
    if costed:
        add_q_product(p, w.data.Q, dx, real(dx, -1.0), False, error.x)
    return _magnitude(w, error)


@kernel
def _magnitude(w: Work, side: Pair) -> Real:
    """The largest entry, without unit. A stiff column's counts by how far it would move x."""
    per_size, per_price = 1.0 / w.scalars.size[0], 1.0 / w.scalars.price[0]
    largest = 0.0
    for j in range(len(side.x)):
        unit = w.column_units[j]
        largest = larger(
            largest, abs(side.x[j]) * smaller(unit * per_price, w.inverse[j] * (per_size / unit))
        )
    poison = 0.0
    for i in range(len(side.y)):
        largest = larger(largest, abs(side.y[i]) * (per_size / w.row_units[i]))
        poison += 0.0 * side.y[i]
    return where(poison == 0.0, largest, poison)

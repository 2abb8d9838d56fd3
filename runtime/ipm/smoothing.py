"""The point of the central path where s * z = mu.

mu falls until the barrier has risen from the centre by the level, dimension * (DEPTH / smoothing)^2, but no
lower than smoothing * norm / sqrt(number of bounds). That keeps a gradient where few bounds feel the cost.

`norm` is the dual Dikin norm of the gradient at the centre of the feasible set: how far the objective
can move inside the barrier's unit ellipsoid there. It scales with the cost and ignores what the rows fix.

The centre minimises the barrier plus the damping |x|^2 / (2 R^2), where R is the root mean square of b and
h. That hardly moves the analytic centre of a bounded set, and gives an unbounded set one too. Bounds that
the constraints hold tight leave no interior, so their columns are pinned and the bounds set aside.
"""

import math

from dslc.program import NO_LIMIT
from dslc.runtime.ipm.hsd import solve_exactly
from dslc.runtime.ipm.kkt import factor_system, refine, solve_system
from dslc.runtime.ipm.layout import FAR, STIFF, Plan, Work
from dslc.runtime.ipm.level import measure_rise
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import evaluate, is_curved
from dslc.runtime.ipm.path import follow_path
from dslc.runtime.ipm.scaling import measure_size
from dslc.runtime.ipm.start import start_near_rows
from dslc.runtime.ipm.termination import NOT_CONVERGED, OPTIMAL
from dslc.runtime.simd.jit import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, dot, fill

DEPTH = 0.14  # at this smoothing the level is 1 for each dimension
RANGE = 30.0  # mu is at most this times smoothing * norm / sqrt(dimension). A ball would need about 5.
# At these multiples of norm / sqrt(number of bounds), the centre, or a step from it, is near the path.
FIRST_MU, STRIDE_MU = 3.0, 1.5
STRIDE = 0.7  # that step goes at most this share of the way to the boundary
FLAT = 1e-9  # a norm below this share of the gradient's own is rounding: the rows fix the objective
VANISHED = 1e3  # a pivot within this factor of its floor belongs to a dependent row
PINNED = 1e-2  # at a solution for no cost, a bound whose s / z is below this is tight on the whole set
HAIR = 1e-30  # keeps a pinned column inside the domain of a logarithm


@inline
def shaping_limit(w: Work, k: int) -> Real:
    """A limit as it counts towards R."""
    return where(w.data.h[k] > -FAR, w.data.h[k], 0.0)


@kernel
def centre_damping(p: Plan, w: Work) -> Real:
    """1 / R^2."""
    total = real(w.theta, 0.0)
    for i in range(len(w.steady_row_units)):
        entry = w.data.b[i] * (1.0 / w.steady_row_units[i])
        total += entry * entry
    for j in range(len(w.steady_column_units)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            entry = shaping_limit(w, k) * (1.0 / w.steady_column_units[j])
            total += entry * entry
    return where(total > 0.0, p.data_count / total, 1.0)


@kernel
def damped_product(p: Plan, w: Work, a: Vector, b: Vector) -> Real:
    total = real(a, 0.0)
    for j in range(len(a) - p.slacks):
        total += a[j] * b[j] * (1.0 / (w.steady_column_units[j] * w.steady_column_units[j]))
    return total


@kernel
def find_centre(p: Plan, w: Work, active: Mask) -> Real:
    """Set `w.centre` and the pins. Returns the status."""
    status, one = real(w.theta, OPTIMAL), real(w.theta, 1.0)
    for attempt in range(2):
        start_near_rows(p, w, False)
        w.scalars.damping[0] = centre_damping(p, w)
        w.scalars.mu[0] = one
        active &= ~follow_path(p, w, False, active, one, one, attempt == 0)
        if attempt > 0 or not some(active):
            break
        status = where(active, solve_exactly(p, w, False, active), status)
        active &= status == OPTIMAL
        _pin_tight_bounds(p, w, active)
    copy(w.best.everything, w.centre.everything)
    return where(active, NOT_CONVERGED, status)


@kernel
def _pin_tight_bounds(p: Plan, w: Work, active: Mask) -> None:
    for j in range(len(w.pins)):
        natural = w.column_units[j] * w.column_units[j] * w.scalars.size[0] / w.scalars.price[0]
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            tight = active & (w.best.s[k] < PINNED * natural * w.best.z[k])
            w.point.x[j] = where(tight, p.signs[k] * (w.limits[k] + HAIR), w.point.x[j])
            w.pins[j] = where(tight, STIFF, w.pins[j])
            w.limits[k] = where(tight, -NO_LIMIT, w.limits[k])


@inline
def is_pinned(w: Work, k: int) -> Mask:
    """Whether the current point has set a finite bound aside."""
    return (w.point.s[k] > 0.5 * NO_LIMIT) & (w.data.h[k] > -0.25 * NO_LIMIT)


@kernel
def restore_pins(p: Plan, w: Work) -> None:
    for j in range(len(w.pins)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            pinned = is_pinned(w, k)
            w.pins[j] = where(pinned, STIFF, w.pins[j])
            w.limits[k] = where(pinned, -NO_LIMIT, w.limits[k])


@kernel
def factor_at_centre(p: Plan, w: Work) -> Mask:
    """Move to the centre and factor the barrier's Hessian there. Tells if it was regularised."""
    copy(w.centre.everything, w.point.everything)
    restore_pins(p, w)
    w.scalars.size[0] = measure_size(p, w, False)
    w.scalars.price[0] = 1.0 / w.scalars.size[0]
    w.scalars.damping[0] = centre_damping(p, w)
    evaluate(p, w, False)
    linearise(p, w)
    return factor_system(p, w, False)


@kernel
def solve_smoothly(p: Plan, w: Work, active: Mask, smoothing: float, given_mu: Real) -> Real:
    """From `w.centre`, solve into `w.best` and return the status. A positive `given_mu` is used as it is."""
    scalars, point = w.scalars, w.point
    regularised = factor_at_centre(p, w)
    size, damping = scalars.size[0], scalars.damping[0]
    scalars.damping[0] = 0.0
    dimension = smaller(_measure_norm(p, w, active & regularised), len(point.s))
    typical = scalars.norm[0] / math.sqrt(max(len(point.s), 1))
    if smoothing == math.inf:  # the centre and this mu are all that is wanted
        scalars.mu[0] = where(dot(w.gradient, w.gradient) > 0.0, typical, 0.0)
        return real(w.theta, OPTIMAL)
    least = where(given_mu > 0.0, given_mu, smoothing * typical)
    level = scalars.level[0] = where(given_mu > 0.0, 0.0, dimension * (DEPTH / smoothing) ** 2)
    most = where(
        level > 0.0, larger(least, RANGE * smoothing * scalars.norm[0] / math.sqrt(dimension)), least
    )
    guess = scalars.norm[0] / math.sqrt(2.0 * level)  # near the centre the rise is (norm / mu)^2 / 2
    scalars.mu[0] = larger(least, smaller(most, guess))

    status, damped = real(w.theta, OPTIMAL), real(w.theta, 0.0)
    for attempt in range(2):
        stride = attempt == 0 and not is_curved(p)
        _leave_centre(p, w, larger(scalars.mu[0], (STRIDE_MU if stride else FIRST_MU) * typical), stride)
        scalars.size[0], scalars.price[0], scalars.damping[0] = size, typical / size, damped
        active &= ~follow_path(p, w, True, active, least, most, attempt == 0)
        if attempt > 0 or not some(active):
            break
        # There is no path if the problem is unbounded, or if a ray costs nothing. Damping cures the latter.
        status = where(active, _status_without_pins(p, w, active), status)
        active &= status == OPTIMAL
        damped, most = where(active, least * damping, 0.0), where(active, least, most)
        scalars.mu[0] = where(active, least, scalars.mu[0])
    scalars.level[0] = where((least < scalars.mu[0]) & (scalars.mu[0] < most), level, 0.0)
    if some(given_mu > 0.0):
        copy(w.best.everything, point.everything)
        scalars.rise[0] = measure_rise(w) + 0.5 * damped / least * damped_product(p, w, point.x, point.x)
    return where(active, NOT_CONVERGED, status)


@kernel
def _leave_centre(p: Plan, w: Work, mu: Real, stride: bool) -> None:
    """Start for mu from the centre. With `stride`, take the Newton step there, for which `slope` serves."""
    point, centre, slope, blocking = w.point, w.centre, w.slope, mu
    for i in range(len(point.y)):
        point.y[i] = mu * centre.y[i] - slope.y[i]
    for j in range(len(point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            fall = w.target[k] = (p.signs[k] if stride else 0.0) * slope.x[j] * centre.z[k]
            blocking = larger(blocking, fall * (1.0 / STRIDE))
            point.z[k] = centre.z[k] * where(fall > 0.0, mu + fall, mu * (mu / (mu - fall)))
    length = (1.0 if stride else 0.0) / blocking
    for j in range(len(point.x)):
        point.x[j] = centre.x[j] - length * slope.x[j]
    for k in range(len(point.s)):
        point.s[k] = centre.s[k] * (1.0 - length * w.target[k])


@kernel
def _status_without_pins(p: Plan, w: Work, active: Mask) -> Real:
    release_pins(w)
    status = solve_exactly(p, w, True, active)
    copy(w.centre.everything, w.point.everything)
    restore_pins(p, w)
    return status


@kernel
def release_pins(w: Work) -> None:
    fill(w.pins, 0.0)
    for k in range(len(w.limits)):
        w.limits[k] = smaller(larger(w.data.h[k], -NO_LIMIT), NO_LIMIT)


@kernel
def _measure_norm(p: Plan, w: Work, careful: Mask) -> Real:
    """Set `norm`, and `slope` to the Newton direction for the gradient. norm^2 has the gradient 2 slope.x.

    Returns the dimension of the feasible set, or 0 where a level would leave no gradient.
    """
    slope = w.slope
    evaluate(p, w, True)
    copy(w.gradient, w.right.x)
    fill(w.right.y, 0.0)
    solve_system(p, w, w.right, slope.x, slope.y)
    if some(careful):
        refine(p, w, False, careful, slope.x, slope.y)
    within = whole = real(w.theta, 0.0)
    for j in range(len(slope.x)):
        within += slope.x[j] * slope.x[j] * w.diagonal[j]
        whole += where(w.pins[j] > 0.0, 0.0, w.gradient[j] * w.gradient[j] * w.inverse[j])
    flat = (within <= FLAT * FLAT * whole) | (whole == 0.0)
    # On a segment the norm would leave only the cost's sign, and no gradient. So it too ignores the rows.
    dimension = _dimension(p, w)
    rowless = flat | (dimension == 1.0)
    if some(rowless):
        for j in range(len(slope.x)):
            slope.x[j] = where(rowless, where(flat, 0.0, w.gradient[j] * w.inverse[j]), slope.x[j])
        for i in range(len(slope.y)):
            slope.y[i] = where(rowless, 0.0, slope.y[i])
    w.scalars.norm[0] = math.sqrt(where(rowless, where(whole > 0.0, whole, 1.0), within))
    return where(rowless, 0.0, larger(dimension, 0.0))


@kernel
def _dimension(p: Plan, w: Work) -> Real:
    """Of the feasible set: the columns that can move, less the rows whose pivots have not vanished."""
    count = real(w.theta, 0.0)
    for j in range(len(w.pins)):
        count += where(w.pins[j] > 0.0, 0.0, 1.0)
    for i in range(len(w.row_units)):
        count -= where(_has_vanished(w, i), 0.0, 1.0)
    # A row whose slack can move is independent, however thin the set has made its pivot.
    for j in range(len(w.pins) - p.slacks, len(w.pins)):
        count -= where((w.pins[j] == 0.0) & _has_vanished(w, p.rows[p.column_starts[j]]), 1.0, 0.0)
    return count


@inline
def _has_vanished(w: Work, i: int) -> Mask:
    return VANISHED * w.factor.floor[i] * abs(w.factor.inverses[i]) >= 1.0

"""The point of the central path that `smoothing=` asks for.

mu falls until the barrier has risen from the centre by the level, dimension * (DEPTH / smoothing)^2, but no
lower than smoothing * norm / sqrt(number of bounds). That keeps a gradient where few bounds feel the cost.

`norm` is the dual Dikin norm of the gradient at the centre of the feasible set: how far the objective
can move inside the barrier's unit ellipsoid there. It scales with the cost and ignores what the rows fix.
"""

import math

from dslc.runtime.ipm.centre import damped_product, factor_at_centre, release_pins, restore_pins
from dslc.runtime.ipm.exact import solve_exactly
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.level import measure_rise
from dslc.runtime.ipm.objective import evaluate, is_curved
from dslc.runtime.ipm.path import follow_path
from dslc.runtime.ipm.termination import NOT_CONVERGED, OPTIMAL
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    smaller,
    some,
    where,
)
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy, dot, fill

DEPTH = 0.14  # at this smoothing the level is 1 for each dimension
RANGE = 30.0  # mu is at most this times smoothing * norm / sqrt(dimension). A ball would need about 5.
# At these multiples of the typical mu, the centre, or a step from it, is near the path.
FIRST_MU, STRIDE_MU = 3.0, 1.5
STRIDE = 0.7  # that step goes at most this share of the way to the boundary
FLAT = 1e-9  # a norm below this share of the gradient's own is rounding: the rows fix the objective


@kernel
def measure_at_centre(p: Plan, w: Work, active: Mask) -> tuple[Real, Real]:
    """Set the scalars `norm` and `mu`, the latter to the typical one, or to 0 if there is no cost.

    Returns the centre's damping, and the dimension for the level.
    """
    regularised = factor_at_centre(p, w)
    damping = w.scalars.damping[0]
    w.scalars.damping[0] = 0.0
    dimension = smaller(_measure_norm(p, w, active & regularised), len(w.point.s))
    w.scalars.mu[0] = where(dot(w.local.gradient, w.local.gradient) > 0.0, _typical_mu(w), 0.0)
    return damping, dimension


@inline
def _typical_mu(w: Work) -> Real:
    """That at which the cost begins to pull the point off the centre."""
    return w.scalars.norm[0] / math.sqrt(max(len(w.point.s), 1))


@kernel
def solve_smoothly(p: Plan, w: Work, active: Mask, smoothing: float, given_mu: Real) -> Real:
    """From the centre, solve into `w.best` and return the status. A positive `given_mu` is used as it is."""
    scalars, point = w.scalars, w.point
    damping, dimension = measure_at_centre(p, w, active)
    size, norm, typical = scalars.primal_scale[0], scalars.norm[0], _typical_mu(w)
    least = where(given_mu > 0.0, given_mu, smoothing * typical)
    level = scalars.level[0] = where(given_mu > 0.0, 0.0, dimension * (DEPTH / smoothing) ** 2)
    most = where(level > 0.0, larger(least, RANGE * smoothing * norm / math.sqrt(dimension)), least)
    guess = norm / math.sqrt(2.0 * level)  # near the centre the rise is (norm / mu)^2 / 2
    scalars.mu[0] = larger(least, smaller(most, guess))

    status, damped = real(w.state, OPTIMAL), real(w.state, 0.0)
    for attempt in range(2):
        stride = attempt == 0 and not is_curved(p)
        _leave_centre(p, w, larger(scalars.mu[0], (STRIDE_MU if stride else FIRST_MU) * typical), stride)
        scalars.primal_scale[0], scalars.dual_scale[0] = size, typical / size
        scalars.damping[0] = damped
        active &= ~follow_path(p, w, WITH_COST, active, least, most, cautious=attempt > 0)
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
    point, centre, slope, falls = w.point, w.path.centre, w.path.slope, w.scratch.samples
    for i in range(len(point.y)):
        point.y[i] = mu * centre.y[i] - slope.y[i]
    blocking = mu
    for k in range(p.cones.bounds):
        fall = falls[k] = (p.cones.signs[k] if stride else 0.0) * slope.x[p.cones.columns[k]] * centre.z[k]
        blocking = larger(blocking, fall * (1.0 / STRIDE))
        point.z[k] = centre.z[k] * where(fall > 0.0, mu + fall, mu * (mu / (mu - fall)))
    length = (1.0 if stride else 0.0) / blocking
    for j in range(len(point.x)):
        point.x[j] = centre.x[j] - length * slope.x[j]
    for k in range(len(point.s)):
        point.s[k] = centre.s[k] * (1.0 - length * falls[k])


@kernel
def _status_without_pins(p: Plan, w: Work, active: Mask) -> Real:
    release_pins(w)
    status = solve_exactly(p, w, WITH_COST, active)
    copy(w.path.centre.everything, w.point.everything)
    restore_pins(p, w)
    return status


@kernel
def _measure_norm(p: Plan, w: Work, refined: Mask) -> Real:
    """Set `norm`, and `slope` to the Newton direction for the gradient. norm^2 has the gradient 2 slope.x.

    Returns the dimension of the feasible set, or 0 where a level would leave no gradient.
    """
    slope, system, gradient = w.path.slope, w.system, w.local.gradient
    evaluate(p, w, WITH_COST)
    copy(gradient, system.right.x)
    fill(system.right.y, 0.0)
    kkt.solve(p.kkt, system, refined, slope.x, slope.y)
    within = whole = real(w.state, 0.0)  # the squared norm, and what it would be without the rows
    for j in range(len(slope.x)):
        within += slope.x[j] * slope.x[j] * system.diagonal[j]
        whole += where(w.amended.pins[j] > 0.0, 0.0, gradient[j] * gradient[j] * system.inverse[j])
    flat = (within <= FLAT * FLAT * whole) | (whole == 0.0)
    # On a segment the norm would leave only the cost's sign, and no gradient. So it too ignores the rows.
    dimension = _dimension(p, w)
    rowless = flat | (dimension == 1.0)
    if some(rowless):
        for j in range(len(slope.x)):
            slope.x[j] = where(rowless, where(flat, 0.0, gradient[j] * system.inverse[j]), slope.x[j])
        for i in range(len(slope.y)):
            slope.y[i] = where(rowless, 0.0, slope.y[i])
    w.scalars.norm[0] = math.sqrt(where(rowless, where(whole > 0.0, whole, 1.0), within))
    return where(rowless, 0.0, larger(dimension, 0.0))


@kernel
def _dimension(p: Plan, w: Work) -> Real:
    """Of the feasible set: the columns that can move, less the rank of the rows."""
    pins, count = w.amended.pins, real(w.state, 0.0)
    for j in range(len(pins)):
        count += where(pins[j] > 0.0, 0.0, 1.0)
    for i in range(len(w.point.y)):
        count -= where(kkt.is_dependent(w.system, i), 0.0, 1.0)
    # A row whose slack can move is independent, however thin the set has made its pivot.
    for j in range(len(pins) - p.slacks, len(pins)):
        count -= where((pins[j] == 0.0) & kkt.is_dependent(w.system, p.rows[p.column_starts[j]]), 1.0, 0.0)
    return count

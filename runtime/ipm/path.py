"""Newton's method, with tau frozen, for the point of the central path where s * z = mu."""

import math

from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.level import steer
from dslc.runtime.ipm.newton import advance, find_direction, linearise
from dslc.runtime.ipm.objective import curve_blocking, evaluate, is_curved
from dslc.runtime.ipm.termination import ACCEPTABLE, dual_error, primal_error
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    nowhere,
    smaller,
    some,
    where,
)
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where

BOLD_ITERATIONS, CAUTIOUS_ITERATIONS = 40, 300
SHRINK = 0.1  # a step aims at no less than this share of the mean of s * z
STEP_FRACTION = 0.95
SETTLED = 1e-3  # a corrected step this small, relative to s and z, leaves an error of about its cube
NO_INTERIOR = 1e-7  # if every step is blocked until this share of a residual is left, there is no path


@kernel
def follow_path(
    p: Plan, w: Work, costed: bool, active: Mask, least: Real, most: Real, cautious: bool
) -> Mask:
    """Iterate from the current point. Tells which instances arrived, and copies those to `w.best`.

    Unless `least` and `most` are equal, the scalar `mu` is steered between them towards its `level`.
    A run that is not `cautious` takes bolder steps, and gives up as soon as the point seems not to exist.
    """
    step, curved = w.directions.step, costed and is_curved(p)
    arrived = settled = near = nowhere(active)
    left = one = real(w.state, 1.0)
    for iteration in range(CAUTIOUS_ITERATIONS if cautious else BOLD_ITERATIONS):
        if curved or iteration == 0 or some(w.scalars.damping[0] > 0.0):
            evaluate(p, w, costed)
        gap = linearise(p, w)
        if some(settled):
            settled &= (primal_error(p, w) < 0.1 * ACCEPTABLE) & (dual_error(p, w, costed)[0] < ACCEPTABLE)
            arrived |= settled
            active &= ~settled
        if w.stop[0] or not some(active):
            break

        w.scalars.iterations[0] += where(active, 1.0, 0.0)
        refined = active & kkt.factor(p.kkt, w.system, costed)
        lowest = SHRINK * gap / max(len(w.point.s), 1)
        mu = larger(w.scalars.mu[0], lowest)
        deviation = _aim_at(w, mu)
        primal, dual = find_direction(p, w, refined, one, one, step)
        steered = active & near & (least < most)
        if some(steered):
            new_mu, new_primal, new_dual = steer(p, w, steered, refined, mu, larger(least, lowest), most)
            mu = where(steered, new_mu, mu)
            primal, dual = where(steered, new_primal, primal), where(steered, new_dual, dual)
            w.scalars.mu[0] = where(steered, mu, w.scalars.mu[0])
            deviation = _aim_at(w, mu)
        move = larger(larger(primal, dual), deviation / mu)

        # The second-order term misleads where the step is cut short.
        if cautious:
            _add_second_order(w, mu, where(move < 0.5, one, 0.0))
        else:
            _add_second_order(w, mu, 1.0 / (larger(0.4 * primal, 1.0) * larger(0.4 * dual, 1.0)))
        primal, dual = find_direction(p, w, refined, one, one, step)
        if curved:
            primal = dual = larger(larger(primal, dual), curve_blocking(p, w))
            move = larger(move, _bend(p, w, mu))
        primal, dual = 1.0 / larger(primal / STEP_FRACTION, 1.0), 1.0 / larger(dual / STEP_FRACTION, 1.0)
        advance(w, active, primal, dual)

        settled = active & (move < SETTLED) & (steered | (least == most))
        near = smaller(primal, dual) == 1.0  # after a short step the rise is a poor guide
        active &= (move < math.inf) & (gap < math.inf)
        if not cautious:
            # Without a cost only the primal side can lack an interior, and from the centre only the dual.
            length = dual if costed else primal
            left *= where(mu > lowest, 1.0 - length, 1.0)
            active &= ((left == 0.0) | (left > NO_INTERIOR)) & (length > NO_INTERIOR)
    copy_where(arrived, w.point.everything, w.best.everything)
    return arrived


@kernel
def _aim_at(w: Work, mu: Real) -> Real:
    """Set the target for s * z = mu. Returns how far the furthest product is from that."""
    target, largest = w.directions.target, real(w.state, 0.0)
    for k in range(len(target)):
        deviation = mu - w.point.s[k] * w.point.z[k]
        target[k] = deviation / w.point.z[k]
        largest = larger(largest, abs(deviation))
    return largest


@kernel
def _add_second_order(w: Work, mu: Real, weight: Real) -> None:
    """Mehrotra's term, but no more of it than leaves each product aiming at half of mu."""
    target, step = w.directions.target, w.directions.step
    for k in range(len(target)):
        target[k] -= smaller(weight * step.s[k] * step.z[k], 0.5 * mu) / w.point.z[k]


@kernel
def _bend(p: Plan, w: Work, mu: Real) -> Real:
    """The step's size in the curves' metric. It is not corrected for them, so it counts for more."""
    dx, largest = w.directions.step.x, real(w.state, 0.0)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        largest = larger(largest, (w.local.curvature[j] - w.amended.pins[j]) * dx[j] * dx[j])
    return math.sqrt(largest / (mu * SETTLED))

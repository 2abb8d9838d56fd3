"""Newton's method, with tau frozen, for the point of the central path where s * z = mu."""

import math

from dslc.runtime.ipm.kkt import factor_system
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.level import steer
from dslc.runtime.ipm.newton import advance, find_direction, linearise
from dslc.runtime.ipm.objective import evaluate, is_curved, trusted_step
from dslc.runtime.ipm.termination import ACCEPTABLE, dual_error, primal_error
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where

HASTY_ITERATIONS, PATIENT_ITERATIONS = 40, 300
SHRINK = 0.1  # a step aims at no less than this share of the mean of s * z
STEP_FRACTION = 0.95
SETTLED = 1e-3  # a corrected step this small, relative to s and z, leaves an error of about its cube
NO_INTERIOR = 1e-7  # if every step is blocked until this share of a residual is left, there is no path


@kernel
def follow_path(p: Plan, w: Work, costed: bool, active: Mask, least: Real, most: Real, hasty: bool) -> Mask:
    """Iterate from the current point. Tells which instances arrived, and copies those to `w.best`.

    Unless `least` and `most` are equal, the scalar `mu` is steered between them towards its `level`.
    A `hasty` run takes bolder steps, and gives up as soon as the point seems not to exist.
    """
    curved = costed and is_curved(p)
    arrived = settled = near = active & ~active
    left = one = real(w.theta, 1.0)
    for iteration in range(HASTY_ITERATIONS if hasty else PATIENT_ITERATIONS):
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
        careful, lowest = active & factor_system(p, w, costed), SHRINK * gap / max(len(w.point.s), 1)
        aim, steered = larger(w.scalars.mu[0], lowest), active & near & (least < most)
        _aim_at(w, aim)
        primal, dual = find_direction(p, w, costed, careful, one, one, w.step)
        if some(steered):
            found = steer(p, w, steered, careful, aim, larger(least, lowest), most)
            aim = where(steered, found[0], aim)
            primal, dual = where(steered, found[1], primal), where(steered, found[2], dual)
            w.scalars.mu[0] = where(steered, aim, w.scalars.mu[0])
        move = larger(larger(primal, dual), _aim_at(w, aim) / aim)

        # The second-order term misleads where the step is cut short, and must leave the aim positive.
        bold = 1.0 / (larger(0.4 * primal, 1.0) * larger(0.4 * dual, 1.0))
        trust = bold if hasty else where(move < 0.5, one, 0.0)
        for k in range(len(w.target)):
            w.target[k] -= smaller(trust * w.step.s[k] * w.step.z[k], 0.5 * aim)
        primal, dual = find_direction(p, w, costed, careful, one, one, w.step)
        if curved:
            primal = dual = larger(larger(primal, dual), trusted_step(p, w))
            move = larger(move, _bend(p, w, aim))
        primal, dual = 1.0 / larger(primal / STEP_FRACTION, 1.0), 1.0 / larger(dual / STEP_FRACTION, 1.0)
        advance(w, active, primal, dual)
        settled = active & (move < SETTLED) & (steered | (least == most))
        near = smaller(primal, dual) == 1.0  # after a short step the rise is a poor guide
        active &= (move < math.inf) & (gap < math.inf)
        if hasty:
            # Without a cost only the primal side can lack an interior, and from the centre only the dual.
            length = dual if costed else primal
            left *= where(aim > lowest, 1.0 - length, 1.0)
            active &= ((left == 0.0) | (left > NO_INTERIOR)) & (length > NO_INTERIOR)
    copy_where(arrived, w.point.everything, w.best.everything)
    return arrived


@kernel
def _aim_at(w: Work, aim: Real) -> Real:
    """Set the target for s * z = aim, and return its largest entry."""
    largest = 0.0 * aim
    for k in range(len(w.target)):
        w.target[k] = aim - w.point.s[k] * w.point.z[k]
        largest = larger(largest, abs(w.target[k]))
    return largest


@kernel
def _bend(p: Plan, w: Work, mu: Real) -> Real:
    """The step's size in the curves' metric. It is not corrected for them, so it counts for more."""
    largest = 0.0 * mu
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        largest = larger(largest, (w.curvature[j] - w.pins[j]) * w.step.x[j] * w.step.x[j])
    return math.sqrt(largest / (mu * SETTLED))

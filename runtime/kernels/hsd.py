"""Mehrotra's predictor-corrector on the homogeneous self-dual embedding.

The embedding is Ax = b tau, tau g(x / tau) = A'y + B'z and kappa = b'y + h'z - x'g. Its equations are
homogeneous, so the iterate is divided by tau after every step, and a direction is written as

    dtau * (the iterate) + (a direction that leaves tau alone).

The second part is an ordinary Newton direction for the share eta + dtau of the residuals, with 2 dtau s z
taken off its target. Large b, c and h then never cancel in the equation for dtau. A problem without an
optimum shows as an iterate that grows into a certificate.
"""

from dslc.runtime.kernels.jit import inline, kernel
from dslc.runtime.kernels.kkt import factor_system
from dslc.runtime.kernels.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.kernels.layout import Plan, Work
from dslc.runtime.kernels.memory import real
from dslc.runtime.kernels.newton import advance, find_direction, linearise
from dslc.runtime.kernels.objective import evaluate, is_curved, trusted_step, value
from dslc.runtime.kernels.start import start_embedding
from dslc.runtime.kernels.termination import (
    INFEASIBLE,
    NOT_CONVERGED,
    OPTIMAL,
    UNBOUNDED,
    dual_error,
    infeasibility_proof,
    objective_scale,
    primal_error,
    residual_cost,
    unboundedness_proof,
)
from dslc.runtime.kernels.vectors import copy_where, dot, fill

MAX_ITERATIONS = 200
PATIENCE = 12  # iterations without progress before giving up
EXHAUSTED = 1e-26  # once mu has fallen to this share of its first value, falling further is no progress
TOLERANCE = 1e-8  # on the relative residuals
ACCEPTABLE = 2e-7  # what the best iterate must meet if progress stops before that
SHARPNESS = 1e-3  # s'z has no rounding floor, so it is taken this much further, to settle near ties
PROVEN = 1e10  # the strength of a certificate
PLAUSIBLE = 1e7  # what the best one must reach if progress stops before that
STEP_FRACTION = 0.99
CAUTIONS = (1.0, 1e2, 1e-3)  # an instance that stalls starts again with its regularisation times the next


@kernel
def solve_exactly(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    """Solve into `w.best` and return the status. Unless `costed`, find a point inside the feasible set."""
    scalars = w.scalars
    status = _solve_with_retries(p, w, costed, active)
    # A ray means nothing if there is no point to follow it from, and a cost can hide that there is none.
    doubtful = active & (status >= UNBOUNDED)
    if costed and some(doubtful):
        size, price = scalars.size[0], scalars.price[0]
        feasibility = _solve_with_retries(p, w, False, doubtful)
        status = where(doubtful & (feasibility > OPTIMAL), feasibility, status)
        scalars.size[0], scalars.price[0] = size, price
    return status


@kernel
def _solve_with_retries(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    status = real(w.theta, NOT_CONVERGED)
    w.scalars.damping[0] = 0.0
    for attempt in range(len(CAUTIONS)):
        start_embedding(p, w, costed)
        w.scalars.caution[0] = CAUTIONS[attempt]
        status = where(active, solve_embedding(p, w, costed, active, active & (attempt > 0), 0.0), status)
        w.scalars.caution[0] = 1.0
        active &= status == NOT_CONVERGED
        if not some(active):
            break
    return status


@kernel
def solve_embedding(p: Plan, w: Work, costed: bool, active: Mask, careful: Mask, cutoff: float) -> Real:
    """Iterate from the current point and return the status. The result is in `w.best`.

    A positive `cutoff` stops at the first iterate whose mu is below it, as in Mandi and Guns' Algorithm 3.
    """
    scalars, curved = w.scalars, costed and is_curved(p)
    zero = 0.0 * scalars.size[0]
    status, tau, idle = zero + NOT_CONVERGED, zero + 1.0, zero
    best_error = least_mu = least_true_mu = zero + 1e300
    best_proof = last_mu = zero
    for iteration in range(MAX_ITERATIONS):
        if curved or iteration == 0:
            evaluate(p, w, costed)
        gap = linearise(p, w)
        mu = (gap + scalars.kappa[0]) / (len(w.point.s) + 1)
        idle += 1.0

        if cutoff > 0.0:
            copy_where(active, w.point.everything, w.best.everything)
            status = where(active & (mu * tau * tau < cutoff), OPTIMAL, status)
            active &= mu * tau * tau >= cutoff
        objective = value(p, w) if costed else zero
        scale = objective_scale(w, objective)
        close = active & (gap < ACCEPTABLE * scale)
        if some(close):
            residuals = larger(larger(primal_error(p, w), dual_error(p, w)), residual_cost(w) / scale)
            error = larger(residuals, gap / scale)
            sharp = (residuals < TOLERANCE) & (gap < SHARPNESS * TOLERANCE * scale)
            improved = close & (sharp | (error < best_error) | (error < TOLERANCE))
            copy_where(improved, w.point.everything, w.best.everything)
            scalars.objective[0] = where(improved, objective + w.data.offset[0], scalars.objective[0])
            idle = where(improved & (error < 0.5 * best_error), 0.0, idle)
            best_error = where(improved, error, best_error)
            status = where(improved & (error < ACCEPTABLE), OPTIMAL, status)
            careful |= close & (residuals > larger(TOLERANCE, 100.0 * gap / scale))
            active &= ~(close & sharp)

        growing = active & (mu > least_mu) & (best_error > ACCEPTABLE)
        if some(growing):
            infeasible = infeasibility_proof(p, w)
            proof = larger(infeasible, unboundedness_proof(p, w) if costed else zero)
            stronger = growing & (proof > best_proof)
            status = where(
                stronger & (proof > PLAUSIBLE), where(infeasible < proof, UNBOUNDED, INFEASIBLE), status
            )
            idle = where(stronger & (proof > 2.0 * best_proof), 0.0, idle)
            best_proof = where(stronger, proof, best_proof)
            active &= best_proof < PROVEN
        if iteration == 0:
            last_mu = EXHAUSTED * mu
        idle = where((mu * tau * tau < 0.9 * least_true_mu) & (least_true_mu > last_mu) & ~close, 0.0, idle)
        least_mu, least_true_mu = smaller(least_mu, mu), smaller(least_true_mu, mu * tau * tau)
        active &= (idle < where(best_error < ACCEPTABLE, 3.0, PATIENCE)) & (mu > 0.0)
        if not some(active):
            break

        scalars.iterations[0] += where(active, 1.0, 0.0)
        tau *= _predict_and_correct(p, w, costed, active, careful & active, gap, gap / scale)
    return status


@kernel
def _predict_and_correct(
    p: Plan, w: Work, costed: bool, active: Mask, careful: Mask, gap: Real, left: Real
) -> Real:
    """Take one step, and return the factor by which it changes tau."""
    point, step, probe, kappa = w.point, w.step, w.spare, w.scalars.kappa[0]
    one, total = 0.0 * gap + 1.0, gap + kappa
    factor_system(p, w, costed, 0.0)

    # By symmetry, this one solve gives dtau for any target: see `_change_in_tau`.
    fill(w.target, 0.0)
    find_direction(p, w, costed, careful, -one, one, probe)
    coupling = (
        dot(w.dual_residual, probe.x) + dot(w.primal_residual, probe.y) - dot(w.bound_residual, probe.z)
    )
    response = dot(probe.s, point.z)
    stiffness = larger(total - coupling - 2.0 * response, kappa)

    dtau = (coupling + response) / stiffness
    for k in range(len(point.s)):
        w.target[k] = -(1.0 + 2.0 * dtau) * point.s[k] * point.z[k]
    primal, dual = find_direction(p, w, costed, careful, 1.0 + dtau, 1.0 + dtau, step)
    reach = 1.0 / larger(larger(larger(primal, dual), larger(1.0 + 2.0 * dtau, 0.0)) - dtau, 1.0)

    sigma = (1.0 - reach) * (1.0 - reach) * (1.0 - reach)
    aim, trust = sigma * total / (len(point.s) + 1), where(reach < p.tune[4], reach * reach, 1.0)
    kappa_target = aim - kappa + trust * dtau * (1.0 + dtau) * kappa
    pull = kappa_target + (1.0 - sigma) * (total + coupling)
    for k in range(len(point.s)):
        s, z = point.s[k], point.z[k]
        target = w.target[k] = aim - s * z - trust * (step.s[k] + dtau * s) * (step.z[k] + dtau * z)
        pull += target * (1.0 - probe.s[k] / s)
    dtau = pull / stiffness
    for k in range(len(point.s)):
        w.target[k] -= 2.0 * dtau * point.s[k] * point.z[k]
    share, dkappa = 1.0 - sigma + dtau, kappa_target - 2.0 * dtau * kappa
    primal, dual = find_direction(p, w, costed, careful, share, share, step)

    improving = active
    for _ in range(int(p.tune[11])):
        blocking = larger(primal, dual)
        short = improving & (blocking - dtau > 1.0 / p.tune[10])
        if not some(short):
            break
        _recentre(w, _length(1.0 / smaller(1.5 / (blocking - dtau) + p.tune[12], 1.0) + dtau, dtau, one))
        new_primal, new_dual = find_direction(p, w, costed, careful & short, share, share, probe)
        longer = short & (larger(new_primal, new_dual) < 0.99 * blocking)
        copy_where(longer, probe.everything, step.everything)
        primal, dual = where(longer, new_primal, primal), where(longer, new_dual, dual)
        improving = longer

    primal = larger(primal, -dkappa / kappa)
    dual = larger(dual, -dkappa / kappa)
    if (costed and is_curved(p)) or p.tune[5] > 0:
        primal = dual = larger(larger(primal, dual), trusted_step(p, w))
    fraction = 1.0 - larger(smaller(1.0 - STEP_FRACTION, left), 1e-5)
    primal_length, dual_length = _length(primal, dtau, fraction), _length(dual, dtau, fraction)
    advance(w, active, primal_length, dual_length)
    length = where(dtau < 0.0, larger(primal_length, dual_length), smaller(primal_length, dual_length))
    w.scalars.kappa[0] = where(active, kappa + length * dkappa, kappa)
    return 1.0 / (1.0 - length * dtau)


@kernel
def _recentre(w: Work, length: Real) -> None:
    """Gondzio's corrector: aim the products that a step of this length would leave far from their mean back at it."""
    point, step = w.point, w.step
    total = 0.0 * length
    for k in range(len(point.s)):
        total += larger((point.s[k] + length * step.s[k]) * (point.z[k] + length * step.z[k]), 0.0)
    low = 0.1 * total / len(point.s)
    for k in range(len(point.s)):
        product = (point.s[k] + length * step.s[k]) * (point.z[k] + length * step.z[k])
        w.target[k] += larger(smaller(larger(product, low), 100.0 * low) - product, -100.0 * low) / length


@inline
def _length(blocking: Real, dtau: Real, fraction: Real) -> Real:
    """The step, at most 1 and `fraction` of the way to the boundary, as it is after dividing by the new tau."""
    return 1.0 / (larger((blocking - dtau) / fraction, 1.0) + dtau)

"""The exact solver: steps on the homogeneous self-dual embedding, until the iterate is verified as optimal
or has grown into a certificate that there is no optimum."""

from dslc.runtime.ipm.embedding import STEP_FRACTION, take_step
from dslc.runtime.ipm.entries import FIRM, LENIENCE, indecision, is_resolved, measure_softness
from dslc.runtime.ipm.foot import add_ridges, remove_ridges
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import evaluate, is_curved
from dslc.runtime.ipm.scaling import has_wide_prices, review_price
from dslc.runtime.ipm.start import start_embedding, start_plainly
from dslc.runtime.ipm.termination import (
    ACCEPTABLE,
    NOT_CONVERGED,
    OPTIMAL,
    PLAUSIBLE,
    PROVEN,
    SHARP,
    TOLERANCE,
    UNBOUNDED,
    certificate,
    objective_scale,
    residual_error,
)
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where, dot

MAX_ITERATIONS = 200
PATIENCE, FINAL_PATIENCE = 12.0, 3.0  # iterations without progress, before and after an acceptable point
EXHAUSTED = 1e-26  # once mu has fallen to this share of its first value, falling further is no progress
LATE = 1e-6  # by this share of a typical product x * g, mu has shown which bounds the large costs hold
CONVINCING = 1e12  # a weaker ray could be a gentle curve, so extended precision looks at it again
RUNAWAY = 1e3  # once mu has grown by this much, solves are refined so that a certificate comes out clean
# An instance that stalls starts again with the regularisation of its columns and rows times the next pair.
# The last resolves a set that is only about 1e-7 thick.
CAUTIONS = ((1.0, 1.0), (1e2, 1e2), (1e-3, 1e-3), (1e5, 1.0))
LAST_STEP_FRACTION = 0.99999
WARY_STEP_FRACTION = 0.9  # after a step that was blocked
STEADY, BLOCKED = 0.3, 0.5  # tau is frozen, saving a solve, from a change this small until a step this short


@kernel
def solve_exactly(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    """Solve into `w.best` and return the status. Unless `costed`, find a point inside the feasible set."""
    status = _solve_with_retries(p, w, costed, active)
    footed = active & ((status == NOT_CONVERGED) | ((status == OPTIMAL) & (w.scalars.unresolved[0] > 0.0)))
    if costed and len(p.term_columns) and some(footed):
        copy_where(status == OPTIMAL, w.best.everything, w.point.everything)
        footed = add_ridges(p, w, footed)
        if some(footed):
            landed = remove_ridges(p, w, _solve_again(p, w, True, footed) == OPTIMAL)
            status = where(footed, where(landed, OPTIMAL, NOT_CONVERGED), status)
    # A ray means nothing if there is no point to follow it from, and a cost can hide that there is none.
    doubtful = active & (status >= UNBOUNDED)
    if costed and some(doubtful):
        feasibility = _solve_again(p, w, False, doubtful)
        status = where(doubtful & (feasibility > OPTIMAL), feasibility, status)
    return status


@kernel
def _solve_again(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    size, price = w.scalars.size[0], w.scalars.price[0]
    status = _solve_with_retries(p, w, costed, active)
    w.scalars.size[0], w.scalars.price[0] = size, price
    return status


@kernel
def _solve_with_retries(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    status = real(w.theta, NOT_CONVERGED)
    w.scalars.damping[0] = 0.0
    for attempt in range(len(CAUTIONS)):
        price = w.scalars.price[0]
        start_embedding(p, w, costed)
        if attempt > 0:  # those that are done keep the price that they ended with
            w.scalars.price[0] = where(active, w.scalars.price[0], price)
        w.scalars.unresolved[0] = where(active & costed, 0.0, w.scalars.unresolved[0])
        w.scalars.column_caution[0], w.scalars.row_caution[0] = CAUTIONS[attempt]
        status = where(active, _iterate(p, w, costed, active, attempt > 0), status)
        w.scalars.column_caution[0] = w.scalars.row_caution[0] = 1.0
        active &= status == NOT_CONVERGED
        if w.stop[0] or not some(active):
            break
    return status


@kernel
def _iterate(p: Plan, w: Work, costed: bool, active: Mask, wary: bool) -> Real:
    """A `wary` run refines every solve, keeps further from the boundary and never freezes tau."""
    scalars, zero = w.scalars, real(w.theta, 0.0)
    status, tau, careful, free = zero + NOT_CONVERGED, zero + 1.0, active & wary, active
    wide = active
    best_error = least_mu = least_true_mu = zero + 1e200
    best_proof = first_mu = idle = curved = length = zero
    softness = zero + FIRM
    for iteration in range(MAX_ITERATIONS):
        if iteration == 0 or (costed and is_curved(p)):
            curved = evaluate(p, w, costed)
        gap, objective = linearise(p, w), dot(w.data.c, w.point.x) + curved if costed else zero
        mu, scale = (gap + scalars.kappa[0]) / (len(w.point.s) + 1), objective_scale(w, costed, objective)
        idle += 1.0
        wide = active & has_wide_prices(w) & costed if iteration == 0 else wide
        late = wide & active & (mu < LATE * scalars.price[0] * scalars.size[0])
        if some(late):
            review_price(p, w, late)

        factored = iteration > 0 or not len(w.probe)  # if the softness is wanted, it needs a factor
        close = active & (gap < ACCEPTABLE * scale) & factored
        settled = close
        if some(close):
            residuals, undecided, known = residual_error(p, w, costed, scale), zero, softness
            settled = close & (residuals < ACCEPTABLE)
            if costed and some(settled):
                undecided = where(settled, indecision(p, w), 0.0)
                softness = larger(softness, measure_softness(p, w, settled))
            # The barrier hides a softness until mu is small, and the best point so far was judged without it.
            best_error *= softness / known
            resolved = is_resolved(p, w, softness)
            gain = where(resolved, softness * (1.0 / FIRM), 1.0)
            residuals, undecided = gain * residuals, gain * undecided
            error = larger(larger(residuals, LENIENCE * undecided), gap / scale)
            better = close & ((error < best_error) | (error < TOLERANCE))
            copy_where(better, w.point.everything, w.best.everything)
            scalars.objective[0] = where(better, objective + w.data.offset[0], scalars.objective[0])
            scalars.unresolved[0] = where(better & costed, where(resolved, 0.0, 1.0), scalars.unresolved[0])
            idle = where(better & (error < 0.5 * best_error), 0.0, idle)
            best_error = where(better, error, best_error)
            careful |= close & (residuals > larger(TOLERANCE, 100.0 * gap / scale))
            steady = ~resolved | (softness < 2.0 * known)
            active &= ~(close & steady & (larger(residuals, undecided) < TOLERANCE) & (gap < SHARP * scale))

        diverging = active & ((mu > least_mu) | close) & (best_error > ACCEPTABLE)
        if some(diverging):
            proof, verdict = certificate(p, w, costed)
            stronger = diverging & (proof > best_proof)
            status = where(stronger & (proof > PLAUSIBLE), verdict, status)
            idle = where(stronger & (proof > 2.0 * best_proof), 0.0, idle)
            copy_where(stronger, w.point.y, w.best.y)
            best_proof = where(stronger, proof, best_proof)
            careful |= diverging & (mu > RUNAWAY * least_mu)

        true_mu, first_mu = mu * tau * tau, mu if iteration == 0 else first_mu
        last_mu = EXHAUSTED * smaller(first_mu, scalars.price[0] * scalars.size[0] / LATE)
        # A falling mu is progress far from an optimum, and where only small entries are still undecided.
        hopeful = ((least_true_mu > last_mu) & ~close) | (settled & (best_error > ACCEPTABLE))
        idle = where((true_mu < 0.9 * least_true_mu) & hopeful, 0.0, idle)
        least_mu, least_true_mu = smaller(least_mu, mu), smaller(least_true_mu, true_mu)
        patience = where(best_error < ACCEPTABLE, FINAL_PATIENCE, PATIENCE)
        active &= (best_proof < PROVEN) & (idle < patience) & (mu > 0.0)
        if w.stop[0] or not some(active):
            break

        scalars.iterations[0] += where(active, 1.0, 0.0)
        fraction = smaller(larger(1.0 - 0.1 * gap / scale, STEP_FRACTION), LAST_STEP_FRACTION)
        fraction = where((length < 0.99 * WARY_STEP_FRACTION) & wary, WARY_STEP_FRACTION, fraction)
        change, length = take_step(
            p, w, costed, active, careful & active, free & active, gap, fraction, False
        )
        tau *= change
        free = (length < BLOCKED) | (abs(change - 1.0) > STEADY) | wary
    bent_ray = (status == UNBOUNDED) & (scalars.unresolved[0] > 0.0)  # it ends only by the data's rounding
    status = where((best_error < ACCEPTABLE) & ~bent_ray, OPTIMAL, status)
    doubtful = (status == UNBOUNDED) & (best_proof < CONVINCING) & (len(w.probe) > 0)
    scalars.unresolved[0] = where(doubtful, 1.0, scalars.unresolved[0])
    return status


@kernel
def stop_early(p: Plan, w: Work, active: Mask, cutoff: float) -> Real:
    """Mandi and Guns' Algorithm 3: `w.best` is the first iterate whose mu is below the cut-off."""
    start_plainly(p, w)
    tau = real(w.theta, 1.0)
    for iteration in range(MAX_ITERATIONS):
        evaluate(p, w, True)
        gap = linearise(p, w)
        copy_where(active, w.point.everything, w.best.everything)
        active &= ~((gap + w.scalars.kappa[0]) * tau * tau < cutoff * (len(w.point.s) + 1)) | (iteration == 0)
        if not some(active):
            break
        fraction = real(w.theta, STEP_FRACTION)
        tau *= take_step(p, w, True, active, active & ~active, active, gap, fraction, True)[0]
    return where(active, NOT_CONVERGED, OPTIMAL)

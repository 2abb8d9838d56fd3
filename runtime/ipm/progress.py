"""Watching the iteration: the best point and certificate so far, when to end, and how boldly to go on."""

import math

from dslc.runtime.cones import product as cones
from dslc.runtime.ipm import conic
from dslc.runtime.ipm.entries import FIRM, LENIENCE, indecision, is_resolved, measure_softness
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import measure_residuals
from dslc.runtime.ipm.objective import evaluate, has_cones, is_curved
from dslc.runtime.ipm.scaling import has_wide_costs, review_dual_scale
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
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where, dot, fill

PATIENCE, FINAL_PATIENCE = 12.0, 3.0  # iterations without progress, before and after an acceptable point
EXHAUSTED = 1e-26  # once mu has fallen to this share of its first value, falling further is no progress
LATE = 1e-6  # by this share of a typical product x * g, mu has shown which bounds the large costs hold
CONVINCING = 1e12  # a weaker ray could be a gentle curve, so extended precision looks at it again
HUGE_MULTIPLIER = 1e11  # times the typical cost
KEENER = 1e3  # a probe can underrate the softness, so extended precision asks this much more of each bound
RUNAWAY = 1e3  # once mu has grown by this much, solves are refined so that a certificate comes out clean
# Shares of the way to the boundary: as a rule, at the very end, and in a cautious run after a blocked step.
STEP_FRACTION, LAST_STEP_FRACTION, CAUTIOUS_STEP_FRACTION = 0.99, 0.99999, 0.9


@kernel
def begin(w: Work, cautious: bool) -> None:
    progress = w.progress
    fill(progress.everything, 0.0)
    progress.status[0] = NOT_CONVERGED
    progress.tau[0] = progress.tau_is_free[0] = 1.0
    progress.best_error[0] = progress.least_mu[0] = progress.least_true_mu[0] = 1e200
    progress.softness[0] = FIRM
    progress.refining[0] = 1.0 if cautious else 0.0


@kernel
def measure(p: Plan, w: Work, costed: bool, iteration: int) -> None:
    """Work out the objective, the residuals and mu at the current point."""
    progress = w.progress
    if iteration == 0 or (costed and is_curved(p)):  # a linear objective has one gradient
        progress.nonlinear[0] = evaluate(p, w, costed)
    progress.gap[0] = measure_residuals(p, w)
    conic.drop_rounding(w, p.cones.curved)
    progress.mu[0] = (progress.gap[0] + w.scalars.kappa[0]) / (p.cones.degree + 1)
    if costed:
        progress.objective[0] = dot(w.data.c, w.point.x) + progress.nonlinear[0]
    progress.objective_scale[0] = objective_scale(w, costed, progress.objective[0])
    if iteration == 0:
        progress.first_mu[0] = progress.mu[0]
        progress.wide_costs[0] = where(has_wide_costs(w) & costed, 1.0, 0.0)


@kernel
def judge(p: Plan, w: Work, costed: bool, active: Mask, iteration: int) -> Mask:
    """Keep the point if it is the best so far. Tells which instances go on, and counts their iteration."""
    progress, scalars, mu = w.progress, w.scalars, w.progress.mu[0]
    progress.idle[0] += 1.0
    late = (
        active
        & (progress.wide_costs[0] > 0.0)
        & (mu < LATE * scalars.dual_scale[0] * scalars.primal_scale[0])
    )
    if some(late):
        review_dual_scale(p, w, late)

    can_measure_softness = iteration > 0 or not len(w.soft_columns)  # that takes the last step's factor
    close = active & (progress.gap[0] < ACCEPTABLE * progress.objective_scale[0]) & can_measure_softness
    feasible = nowhere(active)
    if some(close):
        feasible, optimal = _judge_as_optimum(p, w, costed, close)
        active &= ~optimal
        progress.finished[0] = where(optimal, 1.0, progress.finished[0])
    diverging = active & ((mu > progress.least_mu[0]) | close) & (progress.best_error[0] > ACCEPTABLE)
    if some(diverging):
        _judge_as_certificate(p, w, costed, diverging)

    conic.choose_floor(w, p.cones.curved)
    _note_fall_of_mu(p, w, close, feasible)
    final_patience = conic.CENTRING_PATIENCE if has_cones(p) else FINAL_PATIENCE
    patience = where(progress.best_error[0] < ACCEPTABLE, final_patience, PATIENCE)
    active &= (progress.best_proof[0] < PROVEN) & (progress.idle[0] < patience) & (mu > 0.0)
    scalars.iterations[0] += where(active, 1.0, 0.0)
    return active


@kernel
def _judge_as_optimum(p: Plan, w: Work, costed: bool, close: Mask) -> tuple[Mask, Mask]:
    """For points whose gap is `close` to 0. Tells where the residuals are small too, and where all is met."""
    progress, scalars = w.progress, w.scalars
    gap = progress.gap[0] / progress.objective_scale[0]
    residuals = residual_error(p, w, costed, progress.objective_scale[0])
    feasible = close & (residuals < ACCEPTABLE)
    undecided = open_cones = eccentricity = real(w.state, 0.0)
    softness = known_softness = progress.softness[0]
    if costed and some(feasible):
        sizes = w.units.columns, scalars.primal_scale[0], scalars.dual_scale[0]
        open_cones, eccentricity = cones.judge(p.cones, w.point, w.scaling, *sizes)
        open_cones, eccentricity = where(feasible, open_cones, 0.0), where(feasible, eccentricity, 0.0)
        undecided = where(feasible, indecision(p, w), 0.0)
        softness = progress.softness[0] = larger(softness, measure_softness(p, w, feasible))

    # A softer problem needs smaller residuals. The best point so far was judged without this softness,
    # which the barrier hides until mu is small.
    best_error = progress.best_error[0] * (softness / known_softness)
    resolved = is_resolved(p, w, softness)
    gain = where(resolved, softness * (1.0 / FIRM), 1.0)
    residuals, undecided = gain * residuals, larger(gain * undecided, open_cones)
    error = larger(larger(residuals, LENIENCE * undecided), gap * (0.1 if has_cones(p) else 1.0))
    error += LENIENCE * open_cones + conic.OFF_PATH * math.sqrt(smaller(eccentricity, 1.0))
    trusted = resolved & (eccentricity < conic.ECCENTRIC) & (open_cones < ACCEPTABLE)
    doubt = where(trusted, 0.0, 1.0)
    if has_cones(p) and not w.system.extended:
        doubt = where(resolved & ~(residuals < conic.STUCK), conic.INEXACT + doubt, doubt)

    better = close & ((error < best_error) | (error < TOLERANCE))
    copy_where(better, w.point.everything, w.best.everything)
    scalars.objective[0] = where(better, progress.objective[0] + w.data.offset[0], scalars.objective[0])
    scalars.unresolved[0] = where(better & costed, doubt, scalars.unresolved[0])
    progress.idle[0] = where(better & (error < 0.5 * best_error), 0.0, progress.idle[0])
    progress.best_error[0] = where(better, error, best_error)

    lagging = close & (residuals > larger(TOLERANCE, 100.0 * gap))
    progress.refining[0] = where(lagging, 1.0, progress.refining[0])
    conic.hold_residuals(w, p.cones.curved, close & (residuals < conic.fineness(w) * TOLERANCE))
    steady = ~resolved | (softness < 2.0 * known_softness)
    sharp = (gap < (conic.fineness(w) * conic.GAP if has_cones(p) else SHARP)) & (
        eccentricity < conic.CENTRED
    )
    undecided *= KEENER if w.system.extended and not has_cones(p) else 1.0
    met = close & steady & (larger(residuals, undecided) < TOLERANCE) & sharp
    if has_cones(p):  # refined solves may yet remove the residuals, and spare extended precision
        stuck = sharp & ~(residuals < conic.STUCK)
        progress.refining[0] = where(close & stuck, 1.0, progress.refining[0])
        met &= ~stuck
    return feasible, met


@kernel
def _judge_as_certificate(p: Plan, w: Work, costed: bool, diverging: Mask) -> None:
    progress = w.progress
    proof, status = certificate(p, w, costed)
    stronger = diverging & (proof > progress.best_proof[0])
    progress.status[0] = where(stronger & (proof > PLAUSIBLE), status, progress.status[0])
    progress.idle[0] = where(stronger & (proof > 2.0 * progress.best_proof[0]), 0.0, progress.idle[0])
    progress.best_proof[0] = where(stronger, proof, progress.best_proof[0])
    copy_where(stronger, w.point.y, w.best.y)
    runaway = diverging & (progress.mu[0] > RUNAWAY * progress.least_mu[0])
    progress.refining[0] = where(runaway, 1.0, progress.refining[0])


@inline
def _note_fall_of_mu(p: Plan, w: Work, close: Mask, feasible: Mask) -> None:
    """A falling mu is progress far from an optimum, and where only small entries are still undecided."""
    progress, scalars = w.progress, w.scalars
    true_mu = progress.mu[0] * progress.tau[0] * progress.tau[0]
    floor = EXHAUSTED * smaller(progress.first_mu[0], scalars.dual_scale[0] * scalars.primal_scale[0] / LATE)
    wanted = 0.1 * TOLERANCE * conic.fineness(w) if has_cones(p) or w.system.extended else ACCEPTABLE
    wanted = where(progress.least_true_mu[0] > EXHAUSTED * floor, wanted, ACCEPTABLE)  # or z would underflow
    counts = ((progress.least_true_mu[0] > floor) & ~close) | (feasible & (progress.best_error[0] > wanted))
    progress.idle[0] = where(counts & (true_mu < 0.9 * progress.least_true_mu[0]), 0.0, progress.idle[0])
    progress.least_mu[0] = smaller(progress.least_mu[0], progress.mu[0])
    progress.least_true_mu[0] = smaller(progress.least_true_mu[0], true_mu)


@inline
def where_to_refine(w: Work) -> Mask:
    return w.progress.refining[0] > 0.0


@inline
def where_tau_is_free(w: Work, active: Mask, cautious: bool) -> Mask:
    return active & ((w.progress.tau_is_free[0] > 0.0) | cautious) & (w.progress.floor[0] == 0.0)


@inline
def step_fraction(p: Plan, w: Work, reach: Real, cautious: bool) -> Real:
    """Nearer 1 only as the gap closes and the predictor's `reach` nears 1, or centrality would be lost."""
    progress = w.progress
    left = larger(progress.gap[0] / progress.objective_scale[0], 1.0 - reach)
    fraction = smaller(larger(1.0 - 0.1 * left, STEP_FRACTION), LAST_STEP_FRACTION)
    if has_cones(p):
        least, most = conic.CONIC_FRACTIONS
        fraction = least + (most - least) * reach
    return where(
        (progress.length[0] < 0.99 * CAUTIOUS_STEP_FRACTION) & cautious, CAUTIOUS_STEP_FRACTION, fraction
    )


@kernel
def verdict(p: Plan, w: Work, costed: bool) -> Real:
    """The status: OPTIMAL if some point was acceptable, or else what the strongest certificate says."""
    progress, unresolved = w.progress, w.scalars.unresolved
    status = conic.proven_status(w, p.cones.curved)
    # Only the data's rounding ends such a ray: that of Q far out, or that of the rows with huge multipliers.
    bent_ray = unresolved[0] > 0.0
    for i in range(len(w.best.y) if w.system.extended else 0):
        bent_ray |= abs(w.best.y[i]) * w.units.rows[i] > HUGE_MULTIPLIER * w.scalars.dual_scale[0]
    bent_ray &= status == UNBOUNDED
    status = where((progress.best_error[0] < ACCEPTABLE) & ~bent_ray, OPTIMAL, status)
    doubtful = (status == UNBOUNDED) & (progress.best_proof[0] < CONVINCING) & (len(w.soft_columns) > 0)
    if len(w.soft_columns) and not (has_cones(p) or w.system.extended):
        # It may have stalled by sliding along a soft direction, which the barrier hid from its best point.
        doubtful |= (status == OPTIMAL) & (progress.finished[0] == 0.0) & costed
    unresolved[0] = where(doubtful, 1.0, unresolved[0])
    return status

"""The directions and the step of `hsd.iterate`.

The embedding's equations are homogeneous and the iterate has tau = 1, so a direction is written as

    dtau * (the iterate) + (a direction that leaves tau alone).

The first part only rescales. The second, `w.directions.step`, is an ordinary Newton direction for the share
1 - sigma + dtau of the residuals, with 2 dtau s taken off its target. Large b, c and h then never cancel
in the equation for kappa, which becomes

    stiffness * dtau = target'(z + probe.z) + (kappa's target) + (1 - sigma) * (s'z + kappa + coupling).

`probe` is the direction for the dual residual less the primal ones, with no target. As the Newton system is
symmetric, that one solve gives dtau for any target.
"""

from typing import NamedTuple

from dslc.runtime.cones import product as cones
from dslc.runtime.ipm import conic
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import advance, find_direction, solve_direction
from dslc.runtime.ipm.objective import curve_blocking, has_cones, is_curved
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import add_where, copy_where, dot, fill, multiply

TINY_STEP = 0.1  # a predictor shorter than this says little about the second-order term
SHORT_STEP = 0.5  # a step shorter than this is worth centrality correctors, and frees tau
CORRECTORS = 2
STEADY = 0.3  # otherwise tau is frozen, which saves a solve, once it changes by less than this share


class TauEquation(NamedTuple):
    free: Mask  # elsewhere the corrector has dtau = 0
    total: Real  # s'z + kappa
    coupling: Real  # the residuals times the probe
    response: Real  # z'probe.s
    stiffness: Real


class Predictor(NamedTuple):
    dtau: Real
    reach: Real  # the longest step along it, up to 1, that stays in K


class Direction(NamedTuple):
    """What goes with `w.directions.step`. A blocking is one over the longest step that stays in K."""

    dtau: Real
    dkappa: Real
    share: Real  # of the residuals that it removes
    primal_blocking: Real
    dual_blocking: Real


@kernel
def eliminate_tau(p: Plan, w: Work, free: Mask, refined: Mask) -> TauEquation:
    """Solve for the probe, and return the coefficients of the equation for dtau."""
    local, probe, kappa = w.local, w.directions.probe, w.scalars.kappa[0]
    total = w.progress.gap[0] + kappa
    coupling = response = real(w.state, 0.0)
    if some(free):
        fill(w.directions.target, 0.0)
        share = where(free, 1.0, response)
        solve_direction(p, w, refined & free, -share, share, probe)
        coupling = dot(local.dual, probe.x) + dot(local.primal, probe.y) - dot(local.slack, probe.z)
        response = dot(probe.s, w.point.z)
    return TauEquation(free, total, coupling, response, larger(total - coupling - 2.0 * response, kappa))


@kernel
def predict(p: Plan, w: Work, tau: TauEquation, refined: Mask) -> Predictor:
    """The affine direction: sigma is 0 and the target is -s, for which the equation for dtau simplifies."""
    dtau = (tau.coupling + tau.response) / tau.stiffness
    multiply(-(1.0 + 2.0 * dtau), w.point.s, w.directions.target)
    conic.aim_at_floors(p, w, p.cones.curved)
    primal, dual = find_direction(p, w, refined, 1.0 + dtau, 1.0 + dtau, w.directions.step)
    kappa_blocking = 1.0 + 2.0 * dtau
    return Predictor(dtau, 1.0 / larger(larger(larger(primal, dual), kappa_blocking) - dtau, 1.0))


@kernel
def correct(
    p: Plan, w: Work, tau: TauEquation, predictor: Predictor, sigma: Real, refined: Mask
) -> Direction:
    """Mehrotra's combined direction, which replaces the predictor in `w.directions.step`."""
    point, kappa = w.point, w.scalars.kappa[0]
    step, target = w.directions.step, w.directions.target
    weight = where(predictor.reach < TINY_STEP, predictor.reach * predictor.reach, 1.0)
    sigma, weight = conic.temper(w, p.cones.curved, sigma, weight)
    mu = sigma * tau.total / (p.cones.degree + 1)
    cones.aim(p.cones, point, w.scaling, mu, w.progress.floor[0], step, predictor.dtau, weight, target)
    kappa_target = mu - kappa + weight * predictor.dtau * (1.0 + predictor.dtau) * kappa

    dtau = real(w.state, 0.0)
    if some(tau.free):
        right = kappa_target + (1.0 - sigma) * (tau.total + tau.coupling)
        for k in range(len(target)):
            right += target[k] * (point.z[k] + w.directions.probe.z[k])
        dtau = where(tau.free, right / tau.stiffness, 0.0)
        add_where(tau.free, -2.0 * dtau, point.s, target)
    share = 1.0 - sigma + dtau
    primal, dual = find_direction(p, w, refined, share, share, step)
    return Direction(dtau, kappa_target - 2.0 * dtau * kappa, share, primal, dual)


@kernel
def improve_centrality(p: Plan, w: Work, direction: Direction, active: Mask, refined: Mask) -> Direction:
    """Add Gondzio's correctors for as long as they lengthen a short step."""
    dtau, dkappa, share, primal, dual = direction
    step, trial = w.directions.step, w.directions.trial
    for _ in range(0 if has_cones(p) else CORRECTORS):  # they know only bounds, and save no steps here
        blocking = larger(primal, dual)
        active &= blocking - dtau > 1.0 / SHORT_STEP
        if not some(active):
            break
        hoped = 1.5 / (blocking - dtau) + 0.2  # a somewhat longer step than is possible now
        cones.recentre(p.cones, w.point, w.scaling, step, 1.0 / (1.0 / hoped + dtau), w.directions.target)
        new_primal, new_dual = find_direction(p, w, refined & active, share, share, trial)
        active &= larger(new_primal, new_dual) < 0.99 * blocking
        copy_where(active, trial.everything, step.everything)
        primal, dual = where(active, new_primal, primal), where(active, new_dual, dual)
    return Direction(dtau, dkappa, share, primal, dual)


@kernel
def take_step(p: Plan, w: Work, costed: bool, direction: Direction, active: Mask, fraction: Real) -> None:
    """Go `fraction` of the way to the boundary, or at most the whole step, and divide by the new tau."""
    if costed and is_curved(p):  # a curve puts x in the dual residual, so both sides must move alike
        direction = with_one_length(p, w, direction)
    dtau, dkappa, kappa = direction.dtau, direction.dkappa, w.scalars.kappa[0]
    primal = _length(larger(direction.primal_blocking, -dkappa / kappa), dtau, fraction)
    dual = _length(larger(direction.dual_blocking, -dkappa / kappa), dtau, fraction)
    advance(w, active, primal, dual)

    length = where(dtau < 0.0, larger(primal, dual), smaller(primal, dual))  # the side with the smaller tau
    w.scalars.kappa[0] = where(active, kappa + length * dkappa, kappa)
    new_tau = 1.0 / (1.0 - length * dtau)
    w.progress.tau[0] *= new_tau
    w.progress.length[0] = smaller(primal, dual)
    unsteady = (smaller(primal, dual) < SHORT_STEP) | (abs(new_tau - 1.0) > STEADY)
    w.progress.tau_is_free[0] = where(unsteady, 1.0, 0.0)


@kernel
def with_one_length(p: Plan, w: Work, direction: Direction) -> Direction:
    """The same direction, in which whatever blocks one side or a curve blocks both."""
    dtau, dkappa, share, primal, dual = direction
    blocking = larger(larger(primal, dual), curve_blocking(p, w))
    return Direction(dtau, dkappa, share, blocking, blocking)


@inline
def _length(blocking: Real, dtau: Real, fraction: Real) -> Real:
    """The step of at most 1 that goes `fraction` of the way to the boundary, divided by the new tau."""
    return 1.0 / (larger((blocking - dtau) / fraction, 1.0) + dtau)

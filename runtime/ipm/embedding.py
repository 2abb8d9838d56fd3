"""One predictor-corrector step on the homogeneous self-dual embedding.

The embedding is Ax = b tau, tau g(x / tau) = A'y + B'z and kappa = b'y + h'z - x'g. Its equations are
homogeneous, so the iterate is divided by tau after every step, and a direction is written as

    dtau * (the iterate) + (a direction that leaves tau alone).

The second part is an ordinary Newton direction for the share eta + dtau of the residuals, with 2 dtau s z
taken off its target. Large b, c and h then never cancel in the equation for dtau, which becomes

    stiffness * dtau = sum(target * (1 - probe.s / s)) + (kappa's target) + eta * (s'z + kappa + coupling).

`probe` is one more solve, which by the system's symmetry serves for any target.
"""

from dslc.runtime.ipm.kkt import factor_system
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import advance, find_direction
from dslc.runtime.ipm.objective import is_curved, trusted_step
from dslc.runtime.simd.jit import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.vectors import copy_where, dot, fill

TINY_STEP = 0.1  # a predictor shorter than this says little about the second-order term
SHORT_STEP = 0.5  # a step shorter than this is worth centrality correctors
CORRECTORS = 2
STEP_FRACTION = 0.99  # of the way to the boundary, until the end is near


@kernel
def take_step(
    p: Plan,
    w: Work,
    costed: bool,
    active: Mask,
    careful: Mask,
    free: Mask,
    gap: Real,
    fraction: Real,
    plain: bool,
) -> tuple[Real, Real]:
    """Go at most `fraction` of the way to the boundary. Tau moves only where it is `free`.

    A `plain` step is Mehrotra's: no centrality correctors, and one length for both sides.
    Returns the factor by which tau changed, and the step's length.
    """
    point, step, probe, kappa = w.point, w.step, w.spare, w.scalars.kappa[0]
    total = gap + kappa
    regularised = factor_system(p, w, costed)
    if len(w.reduced) > len(point.y):  # beside kept columns, that can cost every digit
        careful |= active & regularised

    coupling = response = 0.0 * gap
    probing = some(free)
    if probing:
        fill(w.target, 0.0)
        share = where(free, 1.0, response)
        find_direction(p, w, costed, careful & free, -share, share, probe)
        coupling = dot(w.dual_residual, probe.x) + dot(w.primal_residual, probe.y)
        coupling -= dot(w.bound_residual, probe.z)
        response = dot(probe.s, point.z)
    stiffness = larger(total - coupling - 2.0 * response, kappa)

    # The predictor aims at s * z = 0 with no residuals.
    dtau = (coupling + response) / stiffness
    for k in range(len(point.s)):
        w.target[k] = -(1.0 + 2.0 * dtau) * point.s[k] * point.z[k]
    primal, dual = find_direction(p, w, costed, careful, 1.0 + dtau, 1.0 + dtau, step)
    reach = 1.0 / larger(larger(larger(primal, dual), 1.0 + 2.0 * dtau) - dtau, 1.0)

    # The corrector aims at sigma * mu, less the predictor's second-order term.
    sigma = (1.0 - reach) * (1.0 - reach) * (1.0 - reach)
    aim, trust = sigma * total / (len(point.s) + 1), where(reach < TINY_STEP, reach * reach, 1.0)
    kappa_target = aim - kappa + trust * dtau * (1.0 + dtau) * kappa
    pull = kappa_target + (1.0 - sigma) * (total + coupling)
    for k in range(len(point.s)):
        s, z = point.s[k], point.z[k]
        target = w.target[k] = aim - s * z - trust * (step.s[k] + dtau * s) * (step.z[k] + dtau * z)
        if probing:
            pull += target * (1.0 - probe.s[k] / s)
    dtau = where(free, pull / stiffness, 0.0)
    if probing:
        for k in range(len(point.s)):
            w.target[k] -= 2.0 * dtau * point.s[k] * point.z[k]
    primal, dual = _centred_direction(p, w, costed, active & (not plain), careful, 1.0 - sigma + dtau, dtau)

    dkappa = kappa_target - 2.0 * dtau * kappa
    primal, dual = larger(primal, -dkappa / kappa), larger(dual, -dkappa / kappa)
    if plain or (costed and is_curved(p)):  # a curve puts x in the dual residual, so both must move alike
        primal = dual = larger(larger(primal, dual), trusted_step(p, w))
    if not plain:  # to go right up to a bound that blocks would lose centrality, and can lead to a cycle
        fraction = smaller(fraction, larger(1.0 - 0.1 * (1.0 - reach), STEP_FRACTION))
    primal, dual = _length(primal, dtau, fraction), _length(dual, dtau, fraction)
    advance(w, active, primal, dual)
    length = where(dtau < 0.0, larger(primal, dual), smaller(primal, dual))  # the side with the smaller tau
    w.scalars.kappa[0] = where(active, kappa + length * dkappa, kappa)
    return 1.0 / (1.0 - length * dtau), smaller(primal, dual)


@kernel
def _centred_direction(
    p: Plan, w: Work, costed: bool, active: Mask, careful: Mask, share: Real, dtau: Real
) -> tuple[Real, Real]:
    """`find_direction`, with Gondzio's correctors for as long as they lengthen a short step."""
    primal, dual = find_direction(p, w, costed, careful, share, share, w.step)
    for _ in range(CORRECTORS):
        blocking = larger(primal, dual)
        active &= blocking - dtau > 1.0 / SHORT_STEP
        if not some(active):
            break
        hoped = 1.5 / (blocking - dtau) + 0.2
        _recentre(w, 1.0 / (1.0 / hoped + dtau))
        new_primal, new_dual = find_direction(p, w, costed, careful & active, share, share, w.spare)
        active &= larger(new_primal, new_dual) < 0.99 * blocking
        copy_where(active, w.spare.everything, w.step.everything)
        primal, dual = where(active, new_primal, primal), where(active, new_dual, dual)
    return primal, dual


@kernel
def _recentre(w: Work, length: Real) -> None:
    """Aim to keep within a factor of 10 of their mean the products that a step of this length would leave."""
    point, step = w.point, w.step
    total = 0.0 * length
    for k in range(len(point.s)):
        total += larger((point.s[k] + length * step.s[k]) * (point.z[k] + length * step.z[k]), 0.0)
    low, high = 0.1 * total / len(point.s), 10.0 * total / len(point.s)
    for k in range(len(point.s)):
        product = (point.s[k] + length * step.s[k]) * (point.z[k] + length * step.z[k])
        w.target[k] += larger(smaller(larger(product, low), high) - product, -high) / length


@inline
def _length(blocking: Real, dtau: Real, fraction: Real) -> Real:
    """The step of at most 1 that goes `fraction` of the way to the boundary, divided by the new tau."""
    return 1.0 / (larger((blocking - dtau) / fraction, 1.0) + dtau)

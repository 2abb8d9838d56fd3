"""What the iteration does differently with curved cones. A model without any compiles none of it.

Where s and z both touch a curved boundary, s'z is a difference, so mu cannot fall as far as for bounds.
And off the central path, x is wrong by sqrt(mu) along that boundary, and the scaling has the wrong curvature
for a derivative. So each cone lands on a floor of mu, and the last steps centre it there.
"""

from dslc.runtime.cones import product as cones
from dslc.runtime.cones.layout import Curved
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.termination import NOT_CONVERGED, PROVEN, TOLERANCE
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where, total

FLOOR = 1e-9  # a cone's least s'z, as a share of the terms that cancel in it, unless the gap needs less
LANDING = 1e-5  # from this gap on, steps aim no lower than the floors
CENTRED = 1e-8  # the eccentricity that ends a solve. The derivative's error is about its root.
ECCENTRIC = 1e-6  # a solve that ends beyond this is repeated in extended precision
OFF_PATH = 1e-7  # times the root of the eccentricity, it counts towards a point's error
CENTRING_PATIENCE = 6.0  # iterations without progress after an acceptable point
BLOCKED = 0.5  # after a shorter step, the next one centres more and trusts the predictor less
CONIC_FRACTIONS = (
    0.9,
    0.995,
)  # of the way to the boundary, for a predictor that is blocked and one that is not
# Regularisation caps a certificate's strength, and a curve can mimic one until the iterate is as large as
# its exponential. So the proof is that mu goes on growing, by this factor, with a certificate this strong.
DIVERGED, SUGGESTIVE = 1e20, 1e6


@kernel
def follow_sizes(p: Plan, w: Work, curved: Curved | None) -> None:
    """The cones' G goes as s / z. So the regularisation must too, as x or y grows into a certificate."""
    if curved is None:
        return
    x = y = real(w.state, 0.0)
    for j in range(len(w.point.x)):
        x += abs(w.point.x[j]) / w.units.columns[j]
    for i in range(len(w.point.y)):
        y += abs(w.point.y[i]) * w.units.rows[i]
    w.system.sizes.excess[0] = larger(x / (len(w.point.x) * w.scalars.primal_scale[0]) - 1.0, 0.0)
    w.system.sizes.excess[1] = larger(y / (len(w.point.y) * w.scalars.dual_scale[0]) - 1.0, 0.0)


@kernel
def watch(w: Work, curved: Curved | None, diverging: Mask) -> None:
    """Choose the floor for the next step, and take a long divergence for a proof."""
    if curved is None:
        return
    progress, mu, scale = w.progress, w.progress.mu[0], w.progress.objective_scale[0]
    floor = smaller(0.5 * TOLERANCE * scale / total(w.scaling.terms), FLOOR)
    progress.floor[0] = where(progress.gap[0] < LANDING * scale, floor, 0.0)
    diverged = diverging & (progress.best_proof[0] > SUGGESTIVE) & (mu > DIVERGED * progress.least_mu[0])
    progress.best_proof[0] = where(diverged, PROVEN, progress.best_proof[0])
    progress.idle[0] = where(diverging & (mu > 10.0 * progress.most_mu[0]), 0.0, progress.idle[0])
    progress.most_mu[0] = larger(progress.most_mu[0], mu)


@kernel
def proven_status(w: Work, curved: Curved | None) -> Real:
    """What the certificates say. With curved cones, a merely plausible one says nothing."""
    if curved is None:
        return w.progress.status[0]
    return where(w.progress.best_proof[0] >= PROVEN, w.progress.status[0], NOT_CONVERGED)


@kernel
def aim_at_floors(p: Plan, w: Work, curved: Curved | None) -> None:
    """Change the predictor's target from mu = 0 to the floors."""
    if curved is None:
        return
    floor, zero, target = w.progress.floor[0], real(w.state, 0.0), w.directions.trial.s
    if some(floor > 0.0):
        cones.aim(p.cones, w.point, w.scaling, zero, floor, w.point, zero, zero, target)
        copy_where(floor > 0.0, target, w.directions.target)


@kernel
def temper(w: Work, curved: Curved | None, sigma: Real, weight: Real) -> tuple[Real, Real]:
    """The corrector's sigma and the weight of its second-order term, given how the last step went."""
    if curved is None:
        return sigma, weight
    length = w.progress.length[0]
    blocked = (length > 0.0) & (length < BLOCKED)
    return where(blocked, larger(sigma, 0.5 * (1.0 - length)), sigma), where(
        blocked, smaller(weight, length), weight
    )

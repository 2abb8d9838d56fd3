"""What the iteration does differently with curved cones. A model without any compiles none of it.

Where s and z both touch a curved boundary, s'z is a difference, so mu cannot fall as far as for bounds.
And off the central path, x is wrong by sqrt(mu) along that boundary, and the scaling has the wrong curvature
for a derivative. So each cone lands on a floor of mu, and the last steps centre it there.
"""

from dslc.runtime.cones import product as cones
from dslc.runtime.cones.layout import Curved
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.termination import NOT_CONVERGED, PROVEN
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where, multiply, total

FLOOR = 1e-9  # a cone's least s'z, as a share of the terms that cancel in it, unless the gap needs less
GAP = 1e-7  # the relative gap that ends a solve. The floors take up half of it at most.
LANDING = 1e-5  # from this gap on, steps aim no lower than the floors
FINER = 1e-3  # times those in extended precision. A derivative starts from float64, which allows no less.
CENTRED = 1e-8  # the eccentricity that ends a solve. The derivative's error is about its root.
ECCENTRIC = 1e-6  # a solve that ends beyond this is repeated in extended precision
STUCK = 3e-9  # so is one with larger residuals, which centring would remove unless the rows nearly cancel
ROUNDED = 4e-15  # a residual of a cone's row that is this share of its entry is float64's rounding
INEXACT = 2.0  # is added to `unresolved` in that case, where extended precision can only do better
OFF_PATH = 1e-7  # times the root of the eccentricity, it counts towards a point's error
CENTRING_PATIENCE = 6.0  # iterations without progress after an acceptable point
BLOCKED = 0.5  # after a shorter step, the next one centres more and trusts the predictor less
CONIC_FRACTIONS = 0.9, 0.995  # of the way to the boundary, for a blocked predictor and a free one
VERIFIED = 1e-5  # a derivative's solve with a larger relative residual is tried again
LIGHTER = 1e-2  # with this share of the regularisation, and then in extended precision


@inline
def fineness(w: Work) -> float:
    return FINER if w.system.extended else 1.0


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
def choose_floor(w: Work, curved: Curved | None) -> None:
    if curved is None:
        return
    progress, scale = w.progress, w.progress.objective_scale[0]
    floor = fineness(w) * smaller(0.5 * GAP * scale / total(w.scaling.terms), FLOOR)
    progress.floor[0] = where(progress.gap[0] < fineness(w) * LANDING * scale, floor, 0.0)


@kernel
def hold_residuals(w: Work, curved: Curved | None, small: Mask) -> None:
    """In extended precision, let the centring steps leave residuals that are `small` as they are.

    A set without an interior has no central path. Its residuals give it one, as they do on the way down.
    """
    if curved is None:
        return
    if w.system.extended:
        kept = where(small & (w.progress.floor[0] > 0.0), 0.0, 1.0)
        multiply(kept, w.local.primal, w.local.primal)
        multiply(kept, w.local.slack, w.local.slack)
        multiply(kept, w.local.dual, w.local.dual)


@kernel
def drop_rounding(w: Work, curved: Curved | None) -> None:
    """The cones' constants are float64, so extended precision cannot meet their rows to more digits."""
    if curved is None:
        return
    for i in range(len(curved.coupling.rows) if w.system.extended else 0):
        row = curved.coupling.rows[i]
        rounding = ROUNDED * abs(w.point.s[curved.first + i])
        w.local.primal[row] = where(abs(w.local.primal[row]) < rounding, 0.0, w.local.primal[row])


@kernel
def proven_status(w: Work, curved: Curved | None) -> Real:
    """What the certificates say. A merely plausible one says nothing, as a curve can mimic it."""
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


@kernel
def verify_derivative(p: Plan, w: Work, curved: Curved | None, active: Mask) -> None:
    """If the solve for a derivative is off, try less regularisation. If it still is, set `unresolved`."""
    if curved is None:
        return
    system, step, trial = w.system, w.directions.step, w.directions.trial
    error = kkt.relative_error(p.kkt, system, step.x, step.y)
    doubtful = active & ~(error < VERIFIED) & (not system.extended)
    if some(doubtful):
        system.column_regularisation[0] = system.row_regularisation[0] = LIGHTER
        kkt.factor(p.kkt, system, WITH_COST)
        kkt.solve(p.kkt, system, doubtful, trial.x, trial.y)
        system.column_regularisation[0] = system.row_regularisation[0] = 1.0
        copy_where(doubtful, trial.x, step.x)
        copy_where(doubtful, trial.y, step.y)
        doubtful &= ~(kkt.relative_error(p.kkt, system, step.x, step.y) < VERIFIED)
    w.scalars.unresolved[0] = where(doubtful, 1.0, 0.0)

"""An optimum at the foot of a high power t^p, where it has neither slope nor curvature.

Newton's method nears it slowly, and the objective is soon too small to tell points apart. So such terms get a
ridge t^2, and the instance is solved again. If they then end at t = 0, the ridges have changed nothing.
"""

from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import POWER, curve, evaluate
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, nowhere, where
from dslc.runtime.simd.vectors import fill

UNSETTLED = 1e-3  # a term is at its foot if the residual and the gap make up this share of its slope
LANDED = 1e-7  # a t below this share of its size is 0


@kernel
def add_ridges(p: Plan, w: Work, chosen: Mask) -> Mask:
    """Tells where the current point has a term at its foot."""
    evaluate(p, w, WITH_COST)
    gap, stiffness, found = (
        linearise(p, w),
        w.scalars.dual_scale[0] / w.scalars.primal_scale[0],
        nowhere(chosen),
    )
    for k in range(len(p.term_columns)):
        if p.curves[k] == POWER and p.powers[k] > 2.0:
            j, weight = p.term_columns[k], w.data.weights[k]
            t, unit = w.point.x[j], w.units.columns[j]
            slope = weight * curve(POWER, p.powers[k], t)[1]
            footed = chosen & (weight > 0.0) & (UNSETTLED * slope * t < abs(w.local.dual[j] * t) + gap)
            w.amended.ridges[k] = where(footed, stiffness / (unit * unit), 0.0)
            found |= footed
    return found


@kernel
def remove_ridges(p: Plan, w: Work, chosen: Mask) -> Mask:
    """Tells where `w.best` is the optimum without them too."""
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        chosen &= (w.amended.ridges[k] == 0.0) | (
            w.best.x[j] < LANDED * w.scalars.primal_scale[0] * w.units.columns[j]
        )
    fill(w.amended.ridges, 0.0)
    return chosen

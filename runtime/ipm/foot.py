"""An optimum at the foot of a high power t^p, where it has neither slope nor curvature.

Newton's method nears it slowly, and the objective is soon too small to tell points apart. So such terms get a
ridge t^2, and the instance is solved again. If they then end at t = 0, the ridges have changed nothing.
"""

from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import POWER, curve, evaluate
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, where
from dslc.runtime.simd.vectors import fill

UNSETTLED = 1e-3  # a term is at its foot if the residual and the gap make up this share of its slope
LANDED = 1e-7  # a t below this share of its size is 0


@kernel
def add_ridges(p: Plan, w: Work, chosen: Mask) -> Mask:
    """Tells where the current point has a term at its foot."""
    evaluate(p, w, True)
    gap, stiffness, found = linearise(p, w), w.scalars.price[0] / w.scalars.size[0], chosen & ~chosen
    for k in range(len(p.term_columns)):
        if p.curves[k] == POWER and p.powers[k] > 2.0:
            j, weight = p.term_columns[k], w.data.weights[k]
            t, unit = w.point.x[j], w.column_units[j]
            slope = weight * curve(POWER, p.powers[k], t)[1]
            footed = chosen & (weight > 0.0) & (UNSETTLED * slope * t < abs(w.dual_residual[j] * t) + gap)
            w.ridges[k] = where(footed, stiffness / (unit * unit), 0.0)
            found |= footed
    return found


@kernel
def remove_ridges(p: Plan, w: Work, chosen: Mask) -> Mask:
    """Tells where `w.best` is the optimum without them too."""
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        chosen &= (w.ridges[k] == 0.0) | (w.best.x[j] < LANDED * w.scalars.size[0] * w.column_units[j])
    fill(w.ridges, 0.0)
    return chosen

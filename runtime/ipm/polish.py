"""Moving an optimum of curved cones onto the central path.

Off the path, x is wrong by about sqrt(mu) along a curved boundary, and the scaling has the wrong curvature
there, which the derivative takes for the cone's own. On the path both are right to about mu.
"""

from dslc.runtime.cones import product as cones
from dslc.runtime.cones.layout import Curved
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import advance, linearise, solve_direction
from dslc.runtime.ipm.objective import curve_blocking, evaluate
from dslc.runtime.ipm.termination import ACCEPTABLE, objective_scale, residual_error
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, larger, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy, copy_where

MAX_STEPS = 10
CENTRED = 1e-8  # on the eccentricity, which is the square of the derivative's error
STEP_FRACTION = 0.9


@kernel
def polish(p: Plan, w: Work, curved: Curved | None, active: Mask) -> None:
    """Take Newton steps from `w.best` at its own mu, and keep the most central point that is still optimal."""
    if curved is None:
        return
    point, step, target = w.point, w.directions.step, w.directions.target
    zero, one = real(w.state, 0.0), real(w.state, 1.0)
    scale = objective_scale(w, WITH_COST, w.scalars.objective[0] - w.data.offset[0])
    copy(w.best.everything, point.everything)
    least, mu = zero + 1e200, zero
    for iteration in range(MAX_STEPS):
        evaluate(p, w, WITH_COST)
        gap = linearise(p, w)
        eccentricity = w.scaling.eccentricity[0]
        better = active & (eccentricity < least) & (residual_error(p, w, WITH_COST, scale) < ACCEPTABLE)
        copy_where(better, point.everything, w.best.everything)
        stalled = (least < 1e-4) & ~(eccentricity < 0.1 * least)
        least = where(better, eccentricity, least)
        active &= (least > CENTRED) & ~stalled & (gap > 0.0)
        if w.stop[0] or not some(active):
            break

        w.scalars.iterations[0] += where(active, 1.0, 0.0)
        mu = gap / p.cones.degree if iteration == 0 else mu
        kkt.factor(p.kkt, w.system, WITH_COST)
        copy(point.everything, step.everything)  # with the shift -1, there is no second-order term
        cones.aim(p.cones, point, w.scaling, mu, step, -one, zero, target)
        solve_direction(p, w, active, one, one, step)
        cones.aim(p.cones, point, w.scaling, mu, step, zero, where(eccentricity < 0.5, one, zero), target)
        primal, dual = solve_direction(p, w, active, one, one, step)
        blocking = cones.blocking(p.cones, point, w.scaling, step, zero + STEP_FRACTION, primal, dual)[0]
        length = STEP_FRACTION / larger(blocking, curve_blocking(p, w))
        advance(w, active, length, length)
    w.scalars.eccentricity[0] = least

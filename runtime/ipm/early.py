"""Mandi and Guns' Algorithm 3, which stops the iteration early. Its derivative is in adjoint.py."""

from dslc.runtime.cones import product as cones
from dslc.runtime.cones.orthant import box
from dslc.runtime.ipm.embedding import correct, eliminate_tau, predict, take_step, with_one_length
from dslc.runtime.ipm.hsd import MAX_ITERATIONS
from dslc.runtime.ipm.layout import FAR, WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import factor_newton_system, linearise
from dslc.runtime.ipm.objective import evaluate
from dslc.runtime.ipm.progress import STEP_FRACTION
from dslc.runtime.ipm.termination import NOT_CONVERGED, OPTIMAL
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, nowhere, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where, cube, fill


@kernel
def stop_early(p: Plan, w: Work, active: Mask, cutoff: float) -> Real:
    """`w.best` is the first iterate whose mu is below the cut-off. The steps are Mehrotra's own."""
    _start_at_ones(p, w)
    for iteration in range(MAX_ITERATIONS):
        evaluate(p, w, WITH_COST)
        gap = w.progress.gap[0] = linearise(p, w)
        copy_where(active, w.point.everything, w.best.everything)
        tau = w.progress.tau[0]
        mu = (gap + w.scalars.kappa[0]) * tau * tau / (cones.degree(p.cones) + 1)
        active &= ~(mu < cutoff) | (iteration == 0)
        if not some(active):
            break
        refined = factor_newton_system(p, w, WITH_COST, active, nowhere(active))
        tau_equation = eliminate_tau(p, w, active, refined)
        predictor = predict(p, w, tau_equation, refined)
        direction = correct(p, w, tau_equation, predictor, cube(1.0 - predictor.reach), refined)
        take_step(p, w, WITH_COST, with_one_length(p, w, direction), active, real(w.state, STEP_FRACTION))
    return where(active, NOT_CONVERGED, OPTIMAL)


@kernel
def _start_at_ones(p: Plan, w: Work) -> None:
    """Every variable of the standard form and its multiplier is 1."""
    point, limits = w.point, w.amended.limits
    for j in range(len(point.x)):
        lower, upper = box(p.cones, limits, j)
        point.x[j] = where(lower > -FAR, lower + 1.0, where(upper < FAR, upper - 1.0, 0.0))
    for k in range(len(point.s)):
        point.s[k] = where(limits[k] > -FAR, 1.0, -limits[k])
        point.z[k] = 1.0 / point.s[k]
    fill(point.y, 0.0)
    w.scalars.kappa[0] = w.progress.tau[0] = 1.0

"""Judging a point that another method found, by the tests that an iterate must pass."""

from dslc.runtime.ipm.entries import indecision
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.newton import measure_residuals
from dslc.runtime.ipm.objective import evaluate
from dslc.runtime.ipm.scaling import measure_dual_scale, measure_primal_scale
from dslc.runtime.ipm.termination import SHARP, TOLERANCE, objective_scale, residual_error
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, larger, smaller, where
from dslc.runtime.simd.memory import Vector
from dslc.runtime.simd.vectors import copy, dot

INSIDE = 1e-17  # a derivative needs s and z above 0, so each is at least this share of its size
STRICT = 1e-2 * TOLERANCE  # there is no factor to measure the softness with, so ask for more


@kernel
def is_optimal(p: Plan, w: Work, proposal: Vector) -> Mask:
    """The proposal is x, y and z, and then its count of steps or a negative number. It becomes `w.best`."""
    point, scalars = w.point, w.scalars
    for i in range(len(proposal) - 1):
        point.everything[i] = proposal[i]
    scalars.iterations[0] = proposal[len(proposal) - 1]
    size = scalars.primal_scale[0] = measure_primal_scale(p, w, WITH_COST)
    objective = evaluate(p, w, WITH_COST) + dot(w.data.c, point.x)
    scalars.objective[0], scalars.dual_scale[0] = objective + w.data.offset[0], measure_dual_scale(w)
    for k in range(len(point.s)):
        j = p.cones.columns[k]
        reach, s = size * w.units.columns[j], p.cones.signs[k] * point.x[j] - w.amended.limits[k]
        point.s[k] = larger(where(point.z[k] > 0.0, 0.0, s), INSIDE * reach)
        least = INSIDE * scalars.dual_scale[0] / w.units.columns[j] * smaller(reach / point.s[k], 1.0)
        point.z[k] = larger(point.z[k], least)
    copy(point.everything, w.best.everything)

    gap, scale = measure_residuals(p, w), objective_scale(w, WITH_COST, objective)
    met = (residual_error(p, w, WITH_COST, scale) < STRICT) & (indecision(p, w) < TOLERANCE)
    return met & (gap < SHARP * scale) & (scalars.iterations[0] >= 0.0)

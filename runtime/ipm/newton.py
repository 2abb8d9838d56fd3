"""The parts of a primal-dual Newton step."""

from dslc.runtime.ipm.kkt import refine, solve_system
from dslc.runtime.ipm.layout import Plan, Point, Work
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, some
from dslc.runtime.simd.vectors import add_where, copy


@kernel
def linearise(p: Plan, w: Work) -> Real:
    """Set the residuals and the Newton system's diagonal at the current point. Returns s'z."""
    point, A = w.point, w.data.A
    copy(w.data.b, w.primal_residual)
    gap = 0.0 * w.scalars.size[0]
    for j in range(len(point.x)):
        x, dual, diagonal = point.x[j], w.gradient[j], w.curvature[j]
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            dual -= A[e] * point.y[p.rows[e]]
            w.primal_residual[p.rows[e]] -= A[e] * x
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            s, z = point.s[k], point.z[k]
            dual -= p.signs[k] * z
            diagonal += z / s
            gap += s * z
            w.bound_residual[k] = (p.signs[k] * x - w.limits[k]) - s
        w.dual_residual[j], w.diagonal[j] = dual, diagonal
    return gap


@kernel
def find_direction(
    p: Plan, w: Work, costed: bool, careful: Mask, primal_share: Real, dual_share: Real, step: Point
) -> tuple[Real, Real]:
    """The direction that removes the given shares of the residuals and changes s * z by `w.target`.

    Returns one over the longest steps that keep s and z non-negative, or 0 where nothing blocks.
    """
    point, right = w.point, w.right
    for i in range(len(point.y)):
        right.y[i] = primal_share * w.primal_residual[i]
    for j in range(len(point.x)):
        total = -dual_share * w.dual_residual[j]
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            total += p.signs[k] * (w.target[k] - point.z[k] * primal_share * w.bound_residual[k]) / point.s[k]
        right.x[j] = total
    solve_system(p, w, right, step.x, step.y)
    if some(careful):
        refine(p, w, costed, careful, step.x, step.y)

    primal_blocking = dual_blocking = 0.0 * primal_share
    for j in range(len(point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            s, z = point.s[k], point.z[k]
            per_product = 1.0 / (s * z)
            ds = step.s[k] = p.signs[k] * step.x[j] + primal_share * w.bound_residual[k]
            dz = step.z[k] = (w.target[k] - z * ds) * (z * per_product)
            primal_blocking = larger(primal_blocking, -ds * (z * per_product))
            dual_blocking = larger(dual_blocking, -dz * (s * per_product))
    return primal_blocking, dual_blocking


@kernel
def advance(w: Work, moving: Mask, primal_length: Real, dual_length: Real) -> None:
    add_where(moving, primal_length, w.step.x, w.point.x)
    add_where(moving, primal_length, w.step.s, w.point.s)
    add_where(moving, dual_length, w.step.y, w.point.y)
    add_where(moving, dual_length, w.step.z, w.point.z)

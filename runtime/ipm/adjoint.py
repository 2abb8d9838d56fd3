"""Gradients with respect to an instance's data, by differentiating its optimality conditions.

The seeds are the loss's gradients with respect to x, y and z, held in `w.spare`. One solve with the
Newton system turns them into the adjoint u, held in `w.step`.
"""

from dslc.runtime.ipm.kkt import factor_for_derivatives, factor_system, refine, solve_system
from dslc.runtime.ipm.layout import STIFF, Plan, Work
from dslc.runtime.ipm.level import along_path
from dslc.runtime.ipm.newton import find_direction, linearise
from dslc.runtime.ipm.objective import add_q_product, curve, evaluate, is_curved
from dslc.runtime.ipm.smoothing import (
    centre_damping,
    damped_product,
    factor_at_centre,
    is_pinned,
    restore_pins,
    shaping_limit,
)
from dslc.runtime.simd.jit import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, some, where
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import dot, fill

RIGID = 1.0 - 1e-12  # a bound with this share of its column's stiffness holds it alone


@kernel
def differentiate_optimum(p: Plan, w: Work, active: Mask, vertex: bool) -> None:
    """At a `vertex`, x stays put when the cost changes, so u.x is 0 whatever rounding and ties make of it."""
    evaluate(p, w, True)
    linearise(p, w)
    factor_for_derivatives(p, w, active)
    _solve_adjoint(p, w, True, active)
    _add_limits(p, w)
    if vertex:
        fill(w.step.x, 0.0)
    else:
        _sharpen_limits(p, w)
    _add_rows(p, w)
    _add_objective(p, w, w.step.x, real(w.theta, -1.0))


@kernel
def differentiate_smoothed(p: Plan, w: Work, active: Mask) -> None:
    """Through the point on the path, then through mu, the level or the norm, the centre and the damping."""
    scalars, point, slope = w.scalars, w.point, w.slope
    restore_pins(p, w)
    evaluate(p, w, True)
    linearise(p, w)
    careful, levelled = factor_for_derivatives(p, w, active), active & (scalars.level[0] > 0.0)
    by_rise = real(w.theta, 0.0)
    if some(levelled):  # mu makes up for any change in the rise, and then `by_log_mu` comes to 0
        give = along_path(p, w, careful, scalars.mu[0], w.step)
        by_rise = where(levelled, dot(w.spare.x, w.step.x) / give, 0.0)
        _seed_barrier(w, by_rise)
    _solve_adjoint(p, w, True, careful)
    _add_objective(p, w, w.step.x, real(w.theta, -1.0))
    by_log_damping = -scalars.damping[0] * damped_product(p, w, w.step.x, point.x)
    by_log_mu = by_log_damping  # this damping is mu / R^2
    for j in range(len(point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            by_log_mu += p.signs[k] * w.step.x[j] * point.z[k]
    by_squared_norm = 0.5 * by_log_mu / (scalars.norm[0] * scalars.norm[0])

    if not (p.varying_set or is_curved(p)):
        _add_objective(p, w, slope.x, 2.0 * by_squared_norm)
        return
    _add_limits(p, w)
    _add_rows(p, w)
    careful = active & factor_at_centre(p, w)
    _add_objective(p, w, slope.x, 2.0 * by_squared_norm)

    # norm^2 = max over v with Av = 0 of 2 g'v - v'(z^2 + damping)v, and slope.x is the v that attains it.
    seeds = w.spare
    fill(seeds.everything, 0.0)
    add_hessian_product(p, w, slope.x, 2.0 * by_squared_norm, seeds.x)
    for j in range(len(point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            seeds.z[k] = -2.0 * by_squared_norm * slope.x[j] * slope.x[j] * point.z[k]
        if p.varying_matrix:
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                w.data_gradient.A[e] += 2.0 * by_squared_norm * slope.y[p.rows[e]] * slope.x[j]
    _seed_barrier(w, -by_rise)
    _solve_adjoint(p, w, False, careful)
    _add_limits(p, w)
    _add_rows(p, w)
    moved = damped_product(p, w, w.step.x, point.x) + by_squared_norm * damped_product(p, w, slope.x, slope.x)
    _add_radius(p, w, by_log_damping - scalars.damping[0] * moved)


@kernel
def _seed_barrier(w: Work, factor: Real) -> None:
    """On the path the barrier is the sum of log z, less a term in mu."""
    for k in range(len(w.point.z)):
        w.spare.z[k] += where(is_pinned(w, k), 0.0, factor / w.point.z[k])


@kernel
def differentiate_iterate(p: Plan, w: Work, damping: float) -> None:
    """Mandi and Guns' Equation 8 at an early iterate, transposed, with `damping` added to its M."""
    point, seeds, tangent = w.point, w.spare, w.step
    one = real(w.theta, 1.0)
    never = one < 0.0
    evaluate(p, w, True)
    total = linearise(p, w) + w.scalars.kappa[0]
    fill(w.row_damping, damping)
    factor_system(p, w, True)
    fill(w.row_damping, 0.0)

    # The column of tau is the iterate plus `tangent`, as in hsd.py. Its row then adds to the seeds.
    for i in range(len(point.y)):
        w.primal_residual[i] -= damping * point.y[i]
    for k in range(len(point.s)):
        w.target[k] = -2.0 * point.s[k] * point.z[k]
    find_direction(p, w, True, never, one, one, tangent)
    for i in range(len(point.y)):
        w.primal_residual[i] += 2.0 * damping * point.y[i]
    stiffness = total + damping * dot(point.y, point.y) + dot(w.primal_residual, tangent.y)
    stiffness -= dot(w.dual_residual, tangent.x) + dot(w.bound_residual, tangent.z)
    by_tau = dot(seeds.x, tangent.x) / stiffness  # x / tau does not move along the iterate
    for j in range(len(point.x)):
        seeds.x[j] += by_tau * w.dual_residual[j]
    for i in range(len(point.y)):
        seeds.y[i] -= by_tau * w.primal_residual[i]
    for k in range(len(point.z)):
        seeds.z[k] += by_tau * w.bound_residual[k]

    _solve_adjoint(p, w, True, never)
    _add_limits(p, w)
    _add_rows(p, w)
    _add_objective(p, w, w.step.x, -one)


@kernel
def _solve_adjoint(p: Plan, w: Work, costed: bool, careful: Mask) -> None:
    point, seeds = w.point, w.spare
    for j in range(len(point.x)):
        total = seeds.x[j]
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            total -= p.signs[k] * seeds.z[k] * point.z[k] / point.s[k]
        w.right.x[j] = total
    for i in range(len(point.y)):
        w.right.y[i] = -seeds.y[i]
    solve_system(p, w, w.right, w.step.x, w.step.y)
    if some(careful):
        refine(p, w, costed, careful, w.step.x, w.step.y)


@inline
def limit_stiffness(p: Plan, w: Work, j: int, k: int) -> Real:
    """How hard the limit k pulls its column j. The pinned bounds of a column share what the pin carries."""
    pinned = real(w.theta, 0.0)
    for other in range(p.bound_starts[j], p.bound_starts[j + 1]):
        pinned += where(is_pinned(w, other), 1.0, 0.0)
    return where(is_pinned(w, k), STIFF / larger(pinned, 1.0), w.point.z[k] / w.point.s[k])


@kernel
def _add_limits(p: Plan, w: Work) -> None:
    for j in range(len(w.step.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            w.data_gradient.h[k] += limit_stiffness(p, w, j, k) * (p.signs[k] * w.step.x[j] + w.spare.z[k])


@kernel
def _sharpen_limits(p: Plan, w: Work) -> None:
    """With a seed for an active bound's z, `_add_limits` cancels. Stationarity gives the lost digits back."""
    point, missing = w.point, w.error.x
    for j in range(len(missing)):
        missing[j] = w.spare.x[j]
    add_hessian_product(p, w, w.step.x, real(w.theta, -1.0), missing)
    for j in range(len(missing)):
        total = missing[j]
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            total += w.data.A[e] * w.step.y[p.rows[e]]
        natural = w.scalars.price[0] / (w.scalars.size[0] * w.column_units[j] * w.column_units[j])
        per_stiffness, by_limit = 1.0 / (w.diagonal[j] + natural), w.data_gradient.h
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            # At a rigid bound it left only noise, which may be too large to take off again.
            by_limit[k] = where(point.z[k] * per_stiffness > RIGID * point.s[k], 0.0, by_limit[k])
            total -= p.signs[k] * by_limit[k]
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            by_limit[k] += p.signs[k] * point.z[k] / point.s[k] * per_stiffness * total


@kernel
def _add_rows(p: Plan, w: Work) -> None:
    point, adjoint = w.point, w.step
    for i in range(len(point.y)):
        w.data_gradient.b[i] -= adjoint.y[i]
    if p.varying_matrix:
        for j in range(len(point.x)):
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                i = p.rows[e]
                w.data_gradient.A[e] += point.y[i] * adjoint.x[j] + adjoint.y[i] * point.x[j]


@kernel
def _add_objective(p: Plan, w: Work, v: Vector, factor: Real) -> None:
    """Add the gradient of factor * v'g, with g taken at the current point."""
    x, data, gradient = w.point.x, w.data, w.data_gradient
    for j in range(len(x)):
        gradient.c[j] += factor * v[j]
    for e in range(len(p.q_rows)):
        i, j = p.q_rows[e], p.q_columns[e]
        gradient.Q[e] += (0.5 if i == j else 1.0) * factor * (v[i] * x[j] + v[j] * x[i])
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        _, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
        gradient.weights[k] += factor * v[j] * first
        gradient.shifts[k] += factor * v[j] * data.weights[k] * second


@kernel
def add_hessian_product(p: Plan, w: Work, v: Vector, factor: Real, target: Vector) -> None:
    """target += factor * Hv."""
    add_q_product(p, w.data.Q, v, factor, True, target)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        second = curve(p.curves[k], p.powers[k], w.point.x[j] + w.data.shifts[k])[2]
        target[j] += factor * w.data.weights[k] * second * v[j]


@kernel
def _add_radius(p: Plan, w: Work, by_log_damping: Real) -> None:
    factor = -2.0 * by_log_damping * centre_damping(p, w) / max(p.data_count, 1)
    for i in range(len(w.steady_row_units)):
        w.data_gradient.b[i] += factor * w.data.b[i] / (w.steady_row_units[i] * w.steady_row_units[i])
    for j in range(len(w.steady_column_units)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            w.data_gradient.h[k] += (
                factor * shaping_limit(w, k) / (w.steady_column_units[j] * w.steady_column_units[j])
            )

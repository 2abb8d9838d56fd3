"""Reverse mode: gradients with respect to an instance's data, by differentiating its optimality conditions.

`w.derivative.cotangent` holds the loss's gradients with respect to x, y and z. One solve with the Newton
system turns them into the adjoint u, held in `w.directions.step`. The results add to `w.derivative.data`.
A name such as `by_rise` is the loss's derivative with respect to that quantity.
"""

from dslc.runtime.ipm.centre import (
    centre_damping,
    damped_product,
    factor_at_centre,
    is_pinned,
    restore_pins,
    weighted_limit,
    weighted_side,
)
from dslc.runtime.ipm.conic import verify_derivative
from dslc.runtime.ipm.layout import STIFF, WITH_COST, Plan, Work
from dslc.runtime.ipm.level import along_path
from dslc.runtime.ipm.newton import factor_for_derivatives, find_direction, linearise
from dslc.runtime.ipm.objective import add_hessian_product, curve, evaluate, is_curved
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    nowhere,
    some,
    where,
)
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import add_where, copy, dot, fill, multiply

RIGID = 1.0 - 1e-12  # a bound with this share of its column's stiffness holds it alone


@kernel
def differentiate_optimum(p: Plan, w: Work, active: Mask, vertex: bool) -> None:
    """At a `vertex`, x stays put when the cost changes, so u.x is 0 whatever rounding and ties make of it."""
    adjoint = w.directions.step
    evaluate(p, w, WITH_COST)
    linearise(p, w)
    factor_for_derivatives(p, w, active)
    _solve_adjoint(p, w, active)
    verify_derivative(p, w, p.cones.curved, active)
    _add_limits(p, w)
    if vertex:
        fill(adjoint.x, 0.0)
    else:
        _sharpen_limits(p, w)
    _add_rows(p, w)
    _add_objective(p, w, adjoint.x, real(w.state, -1.0))


@kernel
def differentiate_smoothed(p: Plan, w: Work, active: Mask) -> None:
    """Through the point on the path, then through mu, the level or the norm, the centre and the damping."""
    scalars, point, slope = w.scalars, w.point, w.path.slope
    cotangent, adjoint = w.derivative.cotangent, w.directions.step
    restore_pins(p, w)
    evaluate(p, w, WITH_COST)
    linearise(p, w)
    refined = factor_for_derivatives(p, w, active)
    levelled, by_rise = active & (scalars.level[0] > 0.0), real(w.state, 0.0)
    if some(levelled):  # mu makes up for any change in the rise, and then `by_log_mu` comes to 0
        fall = along_path(p, w, refined, scalars.mu[0], w.directions.probe)
        by_rise = where(levelled, dot(cotangent.x, w.directions.probe.x) / fall, 0.0)
        _add_barrier_cotangent(w, by_rise)
    _solve_adjoint(p, w, refined)
    _add_objective(p, w, adjoint.x, real(w.state, -1.0))
    by_log_damping = -scalars.damping[0] * damped_product(p, w, adjoint.x, point.x)
    by_log_mu = by_log_damping  # this damping is mu / R^2
    for k in range(p.cones.bounds):
        by_log_mu += p.cones.signs[k] * adjoint.x[p.cones.columns[k]] * point.z[k]
    by_squared_norm = 0.5 * by_log_mu / (scalars.norm[0] * scalars.norm[0])

    if not (p.varying_set or is_curved(p)):  # then nothing moves the centre, or the gradient there
        _add_objective(p, w, slope.x, 2.0 * by_squared_norm)
        return
    _add_limits(p, w)
    _add_rows(p, w)
    refined = active & factor_at_centre(p, w)
    _add_objective(p, w, slope.x, 2.0 * by_squared_norm)

    # norm^2 = max over v with Av = 0 of 2 g'v - v'(z^2 + damping)v, and slope.x is the v that attains it.
    fill(cotangent.everything, 0.0)
    add_hessian_product(p, w, slope.x, 2.0 * by_squared_norm, cotangent.x)
    for k in range(p.cones.bounds):
        v = slope.x[p.cones.columns[k]]
        cotangent.z[k] = -2.0 * by_squared_norm * v * v * point.z[k]
    _add_outer_product(p, w, 2.0 * by_squared_norm, slope.y, slope.x)
    _add_barrier_cotangent(w, -by_rise)
    _solve_adjoint(p, w, refined)
    _add_limits(p, w)
    _add_rows(p, w)
    moved = damped_product(p, w, adjoint.x, point.x) + by_squared_norm * damped_product(
        p, w, slope.x, slope.x
    )
    _add_radius(p, w, by_log_damping - scalars.damping[0] * moved)


@kernel
def _add_barrier_cotangent(w: Work, factor: Real) -> None:
    """On the path the barrier is the sum of log z, less a term in mu."""
    for k in range(len(w.point.z)):
        w.derivative.cotangent.z[k] += where(is_pinned(w, k), 0.0, factor / w.point.z[k])


@kernel
def differentiate_iterate(p: Plan, w: Work, active: Mask, damping: float) -> None:
    """Mandi and Guns' Equation 8 at an early iterate, transposed, with `damping` added to its M."""
    point, local, cotangent, by_tau = w.point, w.local, w.derivative.cotangent, w.directions.probe
    one = real(w.state, 1.0)
    evaluate(p, w, WITH_COST)
    total = linearise(p, w) + w.scalars.kappa[0]
    fill(w.system.row_damping, damping)
    kkt.factor(p.kkt, w.system, WITH_COST)
    fill(w.system.row_damping, 0.0)

    # The column of tau is the iterate plus `by_tau`, as in embedding.py. Its row then adds to the cotangent.
    add_where(active, -damping * one, point.y, local.primal)
    multiply(-2.0 * one, point.s, w.directions.target)
    find_direction(p, w, nowhere(active), one, one, by_tau)
    add_where(active, 2.0 * damping * one, point.y, local.primal)
    stiffness = total + damping * dot(point.y, point.y) + dot(local.primal, by_tau.y)
    stiffness -= dot(local.dual, by_tau.x) + dot(local.slack, by_tau.z)
    weight = dot(cotangent.x, by_tau.x) / stiffness  # x / tau does not move along the iterate
    add_where(active, weight, local.dual, cotangent.x)
    add_where(active, -weight, local.primal, cotangent.y)
    add_where(active, weight, local.slack, cotangent.z)

    _solve_adjoint(p, w, nowhere(active))
    _add_limits(p, w)
    _add_rows(p, w)
    _add_objective(p, w, w.directions.step.x, -one)


@kernel
def _solve_adjoint(p: Plan, w: Work, refined: Mask) -> None:
    cotangent, right, adjoint = w.derivative.cotangent, w.system.right, w.directions.step
    copy(cotangent.x, right.x)
    for k in range(p.cones.bounds):
        right.x[p.cones.columns[k]] -= p.cones.signs[k] * cotangent.z[k] * w.point.z[k] * w.scaling.inverse[k]
    multiply(real(w.state, -1.0), cotangent.y, right.y)
    kkt.solve(p.kkt, w.system, refined, adjoint.x, adjoint.y)


@inline
def limit_stiffness(p: Plan, w: Work, k: int) -> Real:
    """How hard the limit k pulls its column. The pinned bounds of a column share what the pin carries."""
    j, pinned = p.cones.columns[k], real(w.state, 0.0)
    for other in range(p.cones.starts[j], p.cones.starts[j + 1]):
        pinned += where(is_pinned(w, other), 1.0, 0.0)
    return where(is_pinned(w, k), STIFF / larger(pinned, 1.0), w.point.z[k] * w.scaling.inverse[k])


@kernel
def _add_limits(p: Plan, w: Work) -> None:
    for k in range(p.cones.bounds):
        move = p.cones.signs[k] * w.directions.step.x[p.cones.columns[k]] + w.derivative.cotangent.z[k]
        w.derivative.data.h[k] += limit_stiffness(p, w, k) * move


@kernel
def _sharpen_limits(p: Plan, w: Work) -> None:
    """With a cotangent for an active bound's z, `_add_limits` cancels. Stationarity gives the digits back."""
    point, adjoint, missing, by_limit = w.point, w.directions.step, w.scratch.x, w.derivative.data.h
    copy(w.derivative.cotangent.x, missing)
    add_hessian_product(p, w, adjoint.x, real(w.state, -1.0), missing)
    for j in range(len(missing)):
        total, unit = missing[j], w.units.columns[j]
        for e in range(p.column_starts[j], p.column_starts[j + 1]):
            total += w.data.A[e] * adjoint.y[p.rows[e]]
        natural = w.scalars.dual_scale[0] / (w.scalars.primal_scale[0] * unit * unit)
        per_stiffness = 1.0 / (w.system.diagonal[j] + natural)
        bounds = range(p.cones.starts[j], p.cones.starts[j + 1])
        for k in bounds:
            # At a rigid bound it left only noise, which may be too large to take off again.
            by_limit[k] = where(point.z[k] * per_stiffness > RIGID * point.s[k], 0.0, by_limit[k])
            total -= p.cones.signs[k] * by_limit[k]
        for k in bounds:
            by_limit[k] += p.cones.signs[k] * point.z[k] * w.scaling.inverse[k] * per_stiffness * total


@kernel
def _add_rows(p: Plan, w: Work) -> None:
    adjoint, one = w.directions.step, real(w.state, 1.0)
    for i in range(len(adjoint.y)):
        w.derivative.data.b[i] -= adjoint.y[i]
    _add_outer_product(p, w, one, w.point.y, adjoint.x)
    _add_outer_product(p, w, one, adjoint.y, w.point.x)


@kernel
def _add_outer_product(p: Plan, w: Work, factor: Real, y: Vector, x: Vector) -> None:
    """Add the gradient of factor * y'Ax."""
    if p.varying_matrix:
        for j in range(len(x)):
            scaled = factor * x[j]
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                w.derivative.data.A[e] += y[p.rows[e]] * scaled


@kernel
def _add_objective(p: Plan, w: Work, v: Vector, factor: Real) -> None:
    """Add the gradient of factor * v'g, with g taken at the current point."""
    x, data, gradient = w.point.x, w.data, w.derivative.data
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
def _add_radius(p: Plan, w: Work, by_log_damping: Real) -> None:
    gradient = w.derivative.data
    factor = -2.0 * by_log_damping * centre_damping(p, w) / max(p.data_count, 1)
    for i in range(len(gradient.b)):
        gradient.b[i] += factor * weighted_side(w, i)
    for k in range(len(gradient.h)):
        gradient.h[k] += factor * weighted_limit(p, w, k)

"""Forward mode: how the solution moves along a direction of the data. It is the transpose of adjoint.py.

The direction is held in `w.data_gradient`, and the answer in `w.step`.
"""

from dslc.runtime.ipm.adjoint import add_hessian_product, limit_stiffness
from dslc.runtime.ipm.kkt import factor_for_derivatives, refine, solve_system
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.level import along_path
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import add_q_product, curve, evaluate, is_curved
from dslc.runtime.ipm.smoothing import (
    centre_damping,
    damped_product,
    factor_at_centre,
    restore_pins,
    shaping_limit,
)
from dslc.runtime.simd.jit import kernel
from dslc.runtime.simd.lanes import Mask, Real, some
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import add_where, copy, dot, fill


@kernel
def move_optimum(p: Plan, w: Work, active: Mask) -> None:
    zero = real(w.theta, 0.0)
    evaluate(p, w, True)
    linearise(p, w)
    factor_for_derivatives(p, w, active)
    fill(w.right.x, 0.0)
    if is_curved(p):  # a vertex stays put when the cost changes
        _gradient_change(p, w, w.right.x)
    _move(p, w, True, active, zero, zero)


@kernel
def move_smoothed(p: Plan, w: Work, active: Mask) -> None:
    """Through the centre, the norm and mu to the point, which then slides along the path to its level."""
    scalars, point, slope, step, zero = w.scalars, w.point, w.slope, w.step, real(w.theta, 0.0)
    squared_norm = log_damping = at_centre = zero
    if p.varying_set or is_curved(p):
        size, price, damping = scalars.size[0], scalars.price[0], scalars.damping[0]
        careful = active & factor_at_centre(p, w)
        log_damping = _radius_change(p, w)
        fill(w.right.x, 0.0)
        _move(p, w, False, careful, zero, log_damping)
        at_centre = _barrier_change(p, w)
        squared_norm = _norm_change(p, w) - scalars.damping[0] * log_damping * damped_product(
            p, w, slope.x, slope.x
        )
        scalars.size[0], scalars.price[0], scalars.damping[0] = size, price, damping
    _gradient_change(p, w, step.x)
    log_mu = (0.5 * squared_norm + dot(slope.x, step.x)) / (scalars.norm[0] * scalars.norm[0])

    copy(w.best.everything, point.everything)
    restore_pins(p, w)
    evaluate(p, w, True)
    linearise(p, w)
    careful = factor_for_derivatives(p, w, active)
    _gradient_change(p, w, w.right.x)
    _move(p, w, True, careful, log_mu, log_mu + log_damping)
    levelled = active & (scalars.level[0] > 0.0)
    if some(levelled):
        give = along_path(p, w, careful, scalars.mu[0], w.spare)
        add_where(levelled, (_barrier_change(p, w) - at_centre) / give, w.spare.x, step.x)


@kernel
def _barrier_change(p: Plan, w: Work) -> Real:
    """As x moves by `w.step` and the limits by theirs."""
    total = real(w.theta, 0.0)
    for j in range(len(w.point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            total += (w.data_gradient.h[k] - p.signs[k] * w.step.x[j]) / w.point.s[k]
    return total


@kernel
def _move(p: Plan, w: Work, costed: bool, careful: Mask, log_mu: Real, log_damping: Real) -> None:
    """Solve the optimality conditions' derivative. `w.right.x` comes holding the change in g."""
    point, change, right = w.point, w.data_gradient, w.right
    copy(change.b, right.y)
    for j in range(len(point.x)):
        total = -right.x[j]
        if j < len(point.x) - p.slacks:
            total -= (
                log_damping
                * w.scalars.damping[0]
                * point.x[j]
                / (w.steady_column_units[j] * w.steady_column_units[j])
            )
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            total += p.signs[k] * (limit_stiffness(p, w, j, k) * change.h[k] + log_mu * point.z[k])
        if p.varying_matrix:
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total += change.A[e] * point.y[p.rows[e]]
                right.y[p.rows[e]] -= change.A[e] * point.x[j]
        right.x[j] = total
    solve_system(p, w, right, w.step.x, w.step.y)
    if some(careful):
        refine(p, w, costed, careful, w.step.x, w.step.y)


@kernel
def _gradient_change(p: Plan, w: Work, target: Vector) -> None:
    """How g changes while the current point stays."""
    x, data, change = w.point.x, w.data, w.data_gradient
    copy(change.c, target)
    add_q_product(p, change.Q, x, real(x, 1.0), True, target)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        _, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
        target[j] += change.weights[k] * first + change.shifts[k] * data.weights[k] * second


@kernel
def _norm_change(p: Plan, w: Work) -> Real:
    """Of norm^2, through A and the centre's move."""
    point, slope, step, change, bent = w.point, w.slope, w.step, w.data_gradient, w.spare.x
    fill(bent, 0.0)
    add_hessian_product(p, w, slope.x, real(w.theta, 1.0), bent)
    total = dot(bent, step.x)
    for j in range(len(point.x)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            dz = point.z[k] / point.s[k] * (change.h[k] - p.signs[k] * step.x[j])
            total -= slope.x[j] * slope.x[j] * point.z[k] * dz
        if p.varying_matrix:
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total += slope.y[p.rows[e]] * change.A[e] * slope.x[j]
    return 2.0 * total


@kernel
def _radius_change(p: Plan, w: Work) -> Real:
    """Of the logarithm of 1 / R^2."""
    total, change = real(w.theta, 0.0), w.data_gradient
    for i in range(len(w.steady_row_units)):
        total += change.b[i] * w.data.b[i] / (w.steady_row_units[i] * w.steady_row_units[i])
    for j in range(len(w.steady_column_units)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            total += change.h[k] * shaping_limit(w, k) / (w.steady_column_units[j] * w.steady_column_units[j])
    return -2.0 * total * centre_damping(p, w) / max(p.data_count, 1)

"""Forward mode: how the solution moves along a direction of the data. It is the transpose of adjoint.py.

The direction is held in `w.derivative.data`, and the answer in `w.directions.step`. A name such as `log_mu`
is the change in that quantity.
"""

from dslc.runtime.ipm.adjoint import limit_stiffness
from dslc.runtime.ipm.centre import (
    centre_damping,
    damped_product,
    factor_at_centre,
    radius_product,
    restore_pins,
)
from dslc.runtime.ipm.conic import verify_derivative
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.level import along_path
from dslc.runtime.ipm.newton import factor_for_derivatives, linearise
from dslc.runtime.ipm.objective import (
    add_hessian_product,
    curve,
    damping_weight,
    evaluate,
    is_curved,
    is_polyhedral,
)
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    some,
)
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import add_where, copy, dot, fill, multiply


@kernel
def move_optimum(p: Plan, w: Work, active: Mask) -> None:
    zero = real(w.state, 0.0)
    evaluate(p, w, WITH_COST)
    linearise(p, w)
    factor_for_derivatives(p, w, active)
    fill(w.system.right.x, 0.0)
    if not is_polyhedral(p):
        _gradient_change(p, w, w.system.right.x)
    _move(p, w, active, zero, zero)
    verify_derivative(p, w, p.cones.curved, active)


@kernel
def move_smoothed(p: Plan, w: Work, active: Mask) -> None:
    """Through the centre, the norm and mu to the point, which then slides along the path to its level."""
    scalars, slope, change = w.scalars, w.path.slope, w.derivative.data
    squared_norm = log_damping = at_centre = zero = real(w.state, 0.0)
    if p.varying_set or is_curved(p):
        kept = scalars.primal_scale[0], scalars.dual_scale[0], scalars.damping[0]
        refined = active & factor_at_centre(p, w)
        log_damping = (
            -2.0 * radius_product(p, w, change.b, change.h) * centre_damping(p, w) / max(p.data_count, 1)
        )
        fill(w.system.right.x, 0.0)
        _move(p, w, refined, zero, log_damping)
        at_centre = _barrier_change(p, w)
        by_damping = scalars.damping[0] * log_damping * damped_product(p, w, slope.x, slope.x)
        squared_norm = _norm_change(p, w) - by_damping
        scalars.primal_scale[0], scalars.dual_scale[0], scalars.damping[0] = kept
    _gradient_change(p, w, w.scratch.x)
    log_mu = (0.5 * squared_norm + dot(slope.x, w.scratch.x)) / (scalars.norm[0] * scalars.norm[0])

    copy(w.best.everything, w.point.everything)
    restore_pins(p, w)
    evaluate(p, w, WITH_COST)
    linearise(p, w)
    refined = factor_for_derivatives(p, w, active)
    _gradient_change(p, w, w.system.right.x)
    _move(p, w, refined, log_mu, log_mu + log_damping)
    levelled = active & (scalars.level[0] > 0.0)
    if some(levelled):
        along = w.directions.probe
        fall = along_path(p, w, refined, scalars.mu[0], along)
        add_where(levelled, (_barrier_change(p, w) - at_centre) / fall, along.x, w.directions.step.x)


@kernel
def _barrier_change(p: Plan, w: Work) -> Real:
    total = real(w.state, 0.0)
    for k in range(p.cones.bounds):
        total -= _slack_change(p, w, k) * w.scaling.inverse[k]
    return total


@inline
def _slack_change(p: Plan, w: Work, k: int) -> Real:
    return p.cones.signs[k] * w.directions.step.x[p.cones.columns[k]] - w.derivative.data.h[k]


@kernel
def _move(p: Plan, w: Work, refined: Mask, log_mu: Real, log_damping: Real) -> None:
    """Solve the optimality conditions' derivative. `w.system.right.x` comes holding the change in g."""
    point, change, right, step = w.point, w.derivative.data, w.system.right, w.directions.step
    multiply(real(w.state, -1.0), right.x, right.x)
    copy(change.b, right.y)
    for j in range(len(point.x) - p.slacks):
        right.x[j] -= log_damping * w.scalars.damping[0] * point.x[j] * damping_weight(w, j)
    for k in range(p.cones.bounds):
        dz = limit_stiffness(p, w, k) * change.h[k] + log_mu * point.z[k]
        right.x[p.cones.columns[k]] += p.cones.signs[k] * dz
    if p.varying_matrix:
        for j in range(len(point.x)):
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                right.x[j] += change.A[e] * point.y[p.rows[e]]
                right.y[p.rows[e]] -= change.A[e] * point.x[j]
    kkt.solve(p.kkt, w.system, refined, step.x, step.y)


@kernel
def _gradient_change(p: Plan, w: Work, target: Vector) -> None:
    """How g changes while the current point stays."""
    x, data, change = w.point.x, w.data, w.derivative.data
    copy(change.c, target)
    kkt.add_q_product(p.kkt, change.Q, x, real(x, 1.0), target, with_diagonal=True)
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        _, first, second = curve(p.curves[k], p.powers[k], x[j] + data.shifts[k])
        target[j] += change.weights[k] * first + change.shifts[k] * data.weights[k] * second


@kernel
def _norm_change(p: Plan, w: Work) -> Real:
    """Of norm^2, through A and the centre's move."""
    point, slope, bent = w.point, w.path.slope, w.scratch.x
    fill(bent, 0.0)
    add_hessian_product(p, w, slope.x, real(w.state, 1.0), bent)
    total = dot(bent, w.directions.step.x)
    for k in range(p.cones.bounds):
        v, dz = slope.x[p.cones.columns[k]], -point.z[k] * w.scaling.inverse[k] * _slack_change(p, w, k)
        total -= v * v * point.z[k] * dz
    if p.varying_matrix:
        for j in range(len(point.x)):
            for e in range(p.column_starts[j], p.column_starts[j + 1]):
                total += slope.y[p.rows[e]] * w.derivative.data.A[e] * slope.x[j]
    return 2.0 * total

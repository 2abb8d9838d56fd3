"""One iteration of the projection, and its adjoint."""

from dslc.runtime.ipm.layout import Plan
from dslc.runtime.linalg.ldl import substitute
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, smaller, some, where
from dslc.runtime.simd.memory import Table, Vector, real
from dslc.runtime.simd.vectors import fill
from dslc.runtime.torch.projectnet.kernels import second_order
from dslc.runtime.torch.projectnet.kernels.layout import (
    BITS,
    COEFFICIENTS,
    GAIN,
    INERTIA,
    RENEWAL,
    STEP,
    Space,
)

TOP_BIT = 2.0 ** (BITS - 1)
ROUNDING = 1e-15  # a row cannot be met more closely than this share of its terms


@inline
def gather(p: Plan, A: Vector, j: int, y: Vector) -> Real:
    """Column j of A times y."""
    total = real(y, 0.0)
    for k in range(p.column_starts[j], p.column_starts[j + 1]):
        total += A[k] * y[p.rows[k]]
    return total


@inline
def scatter(p: Plan, A: Vector, j: int, amount: Real, y: Vector) -> None:
    """Add a multiple of column j of A to y."""
    for k in range(p.column_starts[j], p.column_starts[j + 1]):
        y[p.rows[k]] += A[k] * amount


@kernel
def measure_residual(p: Plan, s: Space) -> None:
    for i in range(len(s.residual)):
        s.residual[i] = -s.work.data.b[i]
    for j in range(len(s.state.w)):
        scatter(p, s.work.data.A, j, s.state.w[j], s.residual)


@kernel
def find_multipliers(p: Plan, s: Space) -> None:
    """This uses up the residual, and leaves -b in its place."""
    for i in range(len(s.residual)):
        s.multipliers[i], s.residual[i] = s.residual[i], -s.work.data.b[i]
    for i in range(len(s.residual), len(s.multipliers)):
        s.multipliers[i] = 0.0
    substitute(p.kkt.pattern, s.factor, s.multipliers)


@kernel
def update_damping(s: Space, step: float) -> None:
    """Division is slow, and the step seldom changes."""
    if some(s.damped_step[0] == step):
        return
    s.damped_step[0] = step
    for j in range(len(s.damping)):
        s.damping[j] = 1.0 / (1.0 + step * s.shape.h[j])


@kernel
def iterate(p: Plan, s: Space, schedule: Table, k: int, curved: bool) -> None:
    """Take iteration k, note its `sides`, and bring the residual up to date."""
    step, inertia, gain = schedule[k, STEP], schedule[k, INERTIA], schedule[k, GAIN]
    renewal, A, shape = schedule[k, RENEWAL], s.work.data.A, s.shape
    w, e, a = s.state.w, s.state.e, s.state.a
    if curved:
        update_damping(s, step)
    find_multipliers(p, s)
    for word in range(len(s.bits) // 2):
        below = above = real(w, 0.0)
        bit = TOP_BIT
        for j in range(word * BITS, min((word + 1) * BITS, len(w))):
            r = shape.D[j] * gather(p, A, j, s.multipliers)
            if renewal != 0.0:
                a[j] += renewal * (w[j] - a[j])
            e[j] = reduced = e[j] + gain * r
            z = a[j] + inertia * (w[j] - r - a[j]) - step * reduced
            if curved:
                z *= s.damping[j]
            lower, upper = shape.lower[j], shape.upper[j]
            below, above = where(z < lower, below + bit, below), where(z > upper, above + bit, above)
            bit *= 0.5
            w[j] = clipped = smaller(larger(z, lower), upper)
            scatter(p, A, j, clipped, s.residual)
        s.bits[2 * word], s.bits[2 * word + 1] = below, above
    second_order.project(s.cones, p, w, s.residual)


@kernel
def violation(p: Plan, s: Space) -> Real:
    """The most by which a row is broken. An inequality holds if its value is within its slack's limits."""
    w, excess = s.state.w, s.adjoint
    for i in range(len(s.residual)):
        excess[i] = abs(s.residual[i])
    for j in range(len(w) - p.slacks, len(w)):
        i = p.rows[p.column_starts[j]]
        value = s.residual[i] + w[j]
        excess[i] = larger(s.shape.lower[j] - value, value - s.shape.upper[j])
    second_order.measure_excess(s.cones, p, w, s.residual, excess)
    for j in range(len(w) - p.slacks):
        for k in range(p.column_starts[j], p.column_starts[j + 1]):
            excess[p.rows[k]] -= ROUNDING * abs(s.work.data.A[k] * w[j])
    worst = real(w, 0.0)
    for i in range(len(s.residual)):
        worst = larger(worst, excess[i]) + 0.0 * s.residual[i]  # which passes a NaN on
    return worst


@kernel
def pull_back_iteration(p: Plan, s: Space, schedule: Table, k: int, curved: bool, full: bool) -> None:
    """Take `state_gradient` from after iteration k to before it, and add to those of b and the limits.

    That needs only the iteration's `sides`. If `full`, what `pull_back_constants` needs is noted.
    """
    step, inertia, gain = schedule[k, STEP], schedule[k, INERTIA], schedule[k, GAIN]
    renewal, A, shape = schedule[k, RENEWAL], s.work.data.A, s.shape
    by, by_shape = s.state_gradient, s.shape_gradient
    if curved:
        update_damping(s, step)
    fill(s.adjoint, 0.0)
    second_order.pull_back(s.cones, by.w)
    for word in range(len(s.bits) // 2):
        below, above, bit = s.bits[2 * word], s.bits[2 * word + 1], TOP_BIT
        for j in range(word * BITS, min((word + 1) * BITS, len(by.w))):
            is_below, is_above = below >= bit, above >= bit
            below, above = where(is_below, below - bit, below), where(is_above, above - bit, above)
            bit *= 0.5
            if p.varying_set:
                by_shape.lower[j] += where(is_below, by.w[j], 0.0)
                by_shape.upper[j] += where(is_above, by.w[j], 0.0)
            by_sum = where(is_below | is_above, 0.0, by.w[j])  # of z's numerator
            if curved:
                by_sum *= s.damping[j]
            by_a, by_e = by.a[j] + (1.0 - inertia) * by_sum, by.e[j] - step * by_sum
            by.w[j], by.e[j], by.a[j] = inertia * by_sum + renewal * by_a, by_e, (1.0 - renewal) * by_a
            scatter(p, A, j, shape.D[j] * (gain * by_e - inertia * by_sum), s.adjoint)
            if full:
                s.scratch[j], s.anchor_gradient[j] = by_sum, by_a
    substitute(p.kkt.pattern, s.factor, s.adjoint)
    for j in range(len(by.w)):
        by.w[j] += gather(p, A, j, s.adjoint)
    for i in range(len(s.residual)):
        s.work.derivative.data.b[i] -= s.adjoint[i]


@kernel
def pull_back_constants(p: Plan, s: Space, schedule: Table, k: int, by_schedule: Vector) -> None:
    """Then add to the gradients of the schedule, h, D and A. `state` must be the one before it."""
    step, inertia, gain = schedule[k, STEP], schedule[k, INERTIA], schedule[k, GAIN]
    renewal, A, shape = schedule[k, RENEWAL], s.work.data.A, s.shape
    by_step = by_inertia = by_gain = by_renewal = real(s.scratch, 0.0)
    find_multipliers(p, s)
    for j in range(len(s.scratch)):
        w, pull, by_sum = s.state.w[j], gather(p, A, j, s.multipliers), s.scratch[j]
        r, a = shape.D[j] * pull, s.state.a[j] + renewal * (w - s.state.a[j])
        e = s.state.e[j] + gain * r
        z = (a + inertia * (w - r - a) - step * e) / (1.0 + step * shape.h[j])
        by_step -= by_sum * (e + shape.h[j] * z)
        by_inertia += by_sum * (w - r - a)
        by_gain += s.state_gradient.e[j] * r
        by_renewal += s.anchor_gradient[j] * (w - s.state.a[j])
        s.shape_gradient.h[j] -= by_sum * step * z
        if p.varying_matrix:
            rest = gain * s.state_gradient.e[j] - inertia * by_sum - gather(p, A, j, s.adjoint)
            s.shape_gradient.D[j] += rest * pull
            for entry in range(p.column_starts[j], p.column_starts[j + 1]):
                i = p.rows[entry]
                s.work.derivative.data.A[entry] += s.multipliers[i] * shape.D[j] * rest + s.adjoint[i] * (
                    w - r
                )
    if len(by_schedule):
        by_schedule[COEFFICIENTS * k + STEP], by_schedule[COEFFICIENTS * k + INERTIA] = by_step, by_inertia
        by_schedule[COEFFICIENTS * k + GAIN], by_schedule[COEFFICIENTS * k + RENEWAL] = by_gain, by_renewal

"""One iteration of the projection, and its adjoint."""

from dslc.runtime.kernels.jit import inline, kernel
from dslc.runtime.kernels.lanes import Real, larger, smaller, where
from dslc.runtime.kernels.layout import Plan
from dslc.runtime.kernels.ldl import substitute
from dslc.runtime.kernels.memory import Table, Vector, real
from dslc.runtime.kernels.vectors import fill
from dslc.runtime.projectnet.kernels.layout import COEFFICIENTS, GAIN, INERTIA, RENEWAL, STEP, Space

ROUNDING = 1e-15  # a row cannot be met more closely than this share of its terms
JITTER = 1e-13  # and the iterates never stop moving by this share of the largest entry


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
        s.residual[i] = -s.system.data.b[i]
    for j in range(len(s.state.w)):
        scatter(p, s.system.data.A, j, s.state.w[j], s.residual)


@kernel
def find_multipliers(p: Plan, s: Space) -> None:
    """This uses up the residual, and leaves -b in its place."""
    for i in range(len(s.residual)):
        s.multipliers[i], s.residual[i] = s.residual[i], -s.system.data.b[i]
    for i in range(len(s.residual), len(s.multipliers)):
        s.multipliers[i] = 0.0
    substitute(p.pattern, s.factor, s.multipliers)


@kernel
def iterate(p: Plan, s: Space, schedule: Table, k: int, curved: bool, slot: int) -> None:
    """Take iteration k, note z in a slot of `unclipped`, and bring the residual up to date."""
    step, inertia, gain = schedule[k, STEP], schedule[k, INERTIA], schedule[k, GAIN]
    renewal, A, shape = schedule[k, RENEWAL], s.system.data.A, s.shape
    w, e, a = s.state.w, s.state.e, s.state.a
    find_multipliers(p, s)
    for j in range(len(w)):
        r = shape.D[j] * gather(p, A, j, s.multipliers)
        if renewal != 0.0:
            a[j] += renewal * (w[j] - a[j])
        e[j] += gain * r
        z = a[j] + inertia * (w[j] - r - a[j]) - step * e[j]
        if curved:
            z /= 1.0 + step * shape.h[j]
        s.unclipped[slot * len(w) + j] = z
        w[j] = clipped = smaller(larger(z, shape.lower[j]), shape.upper[j])
        scatter(p, A, j, clipped, s.residual)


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
    for j in range(len(w) - p.slacks):
        for k in range(p.column_starts[j], p.column_starts[j + 1]):
            excess[p.rows[k]] -= ROUNDING * abs(s.system.data.A[k] * w[j])
    worst = real(w, 0.0)
    for i in range(len(s.residual)):
        worst = larger(worst, excess[i]) + 0.0 * s.residual[i]  # which passes a NaN on
    return worst


@kernel
def unrest(s: Space) -> Real:
    """The largest residual, or change from the point in `scratch`. It is positive except at a fixed point."""
    worst = largest = real(s.residual, 0.0)
    for i in range(len(s.residual)):
        worst = larger(worst, abs(s.residual[i]))
    for j in range(len(s.scratch)):
        worst, largest = larger(worst, abs(s.state.w[j] - s.scratch[j])), larger(largest, abs(s.scratch[j]))
    return worst - JITTER * largest


@kernel
def pull_back_iteration(
    p: Plan, s: Space, schedule: Table, k: int, curved: bool, slot: int, by_schedule: Vector, full: bool
) -> None:
    """Take `state_gradient` from after iteration k to before it, and add to those of b and the limits.

    That needs only which side of its limits each z was on. If `full`, `state` and `multipliers` are those
    of the iteration, and the gradients of the schedule, h, D and A are added to as well.
    """
    step, inertia, gain = schedule[k, STEP], schedule[k, INERTIA], schedule[k, GAIN]
    renewal, A, shape = schedule[k, RENEWAL], s.system.data.A, s.shape
    by, by_shape, n = s.state_gradient, s.shape_gradient, len(s.state.w)
    by_step = by_inertia = by_gain = by_renewal = real(by.w, 0.0)
    fill(s.adjoint, 0.0)
    for j in range(n):
        z = s.unclipped[slot * n + j]
        below, above = z < shape.lower[j], z > shape.upper[j]
        if p.varying_set:
            by_shape.lower[j] += where(below, by.w[j], 0.0)
            by_shape.upper[j] += where(above, by.w[j], 0.0)
        by_z = where(below | above, 0.0, by.w[j])
        by_sum = by_z / (1.0 + step * shape.h[j]) if curved else by_z
        by_a = by.a[j] + (1.0 - inertia) * by_sum
        by.e[j] -= step * by_sum
        by.w[j], by.a[j] = inertia * by_sum + renewal * by_a, (1.0 - renewal) * by_a
        by_r = gain * by.e[j] - inertia * by_sum
        scatter(p, A, j, shape.D[j] * by_r, s.adjoint)
        if full:
            s.scratch[j] = by_r
            w, r = s.state.w[j], shape.D[j] * gather(p, A, j, s.multipliers)
            a = s.state.a[j] + renewal * (w - s.state.a[j])
            by_step -= by_sum * (s.state.e[j] + gain * r + shape.h[j] * z)
            by_inertia += by_sum * (w - r - a)
            by_gain += by.e[j] * r
            by_renewal += by_a * (w - s.state.a[j])
            by_shape.h[j] -= by_sum * step * z
    substitute(p.pattern, s.factor, s.adjoint)
    for j in range(n):
        by.w[j] += gather(p, A, j, s.adjoint)
    for i in range(len(s.residual)):
        s.system.data_gradient.b[i] -= s.adjoint[i]
    if full and p.varying_matrix:
        _pull_back_matrix(p, s)
    if len(by_schedule):
        by_schedule[COEFFICIENTS * k + STEP], by_schedule[COEFFICIENTS * k + INERTIA] = by_step, by_inertia
        by_schedule[COEFFICIENTS * k + GAIN], by_schedule[COEFFICIENTS * k + RENEWAL] = by_gain, by_renewal


@kernel
def _pull_back_matrix(p: Plan, s: Space) -> None:
    """`scratch` holds the gradient with respect to r."""
    A, by_A, D = s.system.data.A, s.system.data_gradient.A, s.shape.D
    for j in range(len(D)):
        pull, rest = gather(p, A, j, s.multipliers), s.scratch[j] - gather(p, A, j, s.adjoint)
        s.shape_gradient.D[j] += rest * pull
        for k in range(p.column_starts[j], p.column_starts[j + 1]):
            i = p.rows[k]
            by_A[k] += s.multipliers[i] * D[j] * rest + s.adjoint[i] * (s.state.w[j] - D[j] * pull)

"""The forward and backward passes of the projection over the rows `first` to `last` of a batch.

`curvatures` holds h, and has no columns if that is 0. `metrics` holds D, with one row if A is constant.
"""

from dslc.program import NO_LIMIT
from dslc.runtime.cones.orthant import box
from dslc.runtime.ipm.layout import WITHOUT_COST, Plan, Work
from dslc.runtime.ipm.scaling import equilibrate_instance
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Real, some, where
from dslc.runtime.simd.memory import Table, Vector, real, rows
from dslc.runtime.simd.vectors import add_where, apply, copy, copy_where, fill, pull_back
from dslc.runtime.torch.projectnet.kernels.iteration import (
    iterate,
    measure_residual,
    pull_back_constants,
    pull_back_iteration,
    violation,
)
from dslc.runtime.torch.projectnet.kernels.layout import ERROR, ITERATIONS, REPORTED, Space

REGULARISATION = 1e3  # lifts the pivot of a redundant row clear of its rounding noise


@kernel
def factor_metric(p: Plan, w: Work, D: Vector) -> None:
    """Factor A D A'."""
    equilibrate_instance(p, w)
    fill(w.point.x, NO_LIMIT)  # so that no entry of D is regularised, as the iterations use D itself
    w.scalars.primal_scale[0] = w.scalars.dual_scale[0] = 1.0
    w.system.column_regularisation[0] = w.system.row_regularisation[0] = REGULARISATION
    for j in range(len(D)):
        w.system.diagonal[j] = 1.0 / D[j]
    kkt.factor(p.kkt, w.system, WITHOUT_COST)


def factor_once(p: Plan, w: Work, metrics: Table) -> None:
    factor_metric(p, w, rows(metrics, 0, w.theta))


def forward(
    p: Plan,
    s: Space,
    first: int,
    last: int,
    thetas: Table,
    starts: Table,
    curvatures: Table,
    metrics: Table,
    schedule: Table,
    tolerances: Table,
    ends: Table,
    reports: Table,
) -> None:
    """If `tolerances` has a column, an instance stops once its violation is within it.

    `reports` takes the sides if they fit.
    """
    like, curved = s.residual, curvatures.shape[1] > 0
    for row in range(first, last, s.width):
        _load(p, s, row, thetas, starts, curvatures, metrics)
        tolerance = rows(tolerances, row, like)[0] if tolerances.shape[1] else real(like, -1.0)
        count = error = real(like, 0.0)
        report = rows(reports, row, like)
        for k in range(len(schedule)):
            iterate(p, s, schedule, k, curved)
            if len(report) > REPORTED:
                _put(s.sides, report, REPORTED + k * len(s.sides))
            if tolerances.shape[1] or k + 1 == len(schedule):
                now = violation(p, s)
                stops = (count == 0.0) & ((now <= tolerance) | (k + 1 == len(schedule)))
                if some(stops):
                    copy_where(stops, s.state.everything, s.result.everything)
                    count, error = where(stops, k + 1.0, count), where(stops, now, error)
                if s.stop[0] or not some(count == 0.0):
                    break
        copy(s.result.everything, rows(ends, row, like))
        report[ITERATIONS], report[ERROR] = count, error


def backward(
    p: Plan,
    s: Space,
    first: int,
    last: int,
    thetas: Table,
    starts: Table,
    curvatures: Table,
    metrics: Table,
    schedule: Table,
    reports: Table,
    seeds: Table,
    replay: bool,
    by_thetas: Table,
    by_starts: Table,
    by_curvatures: Table,
    by_metrics: Table,
    by_schedules: Table,
) -> None:
    """Each of the last three tables has no columns if it is not wanted. The last must start as zeros.

    Unless the iterations are to be replayed, none is wanted, A is constant, and `reports` holds the sides.
    """
    like, curved = s.residual, curvatures.shape[1] > 0
    for row in range(first, last, s.width):
        _load(p, s, row, thetas, starts, curvatures, metrics)
        report = rows(reports, row, like)
        fill(s.shape_gradient.everything, 0.0)
        fill(s.work.derivative.data.everything, 0.0)
        if replay:
            copy(rows(seeds, row, like), s.result.everything)
            _replay(p, s, schedule, curved, report[ITERATIONS], rows(by_schedules, row, like))
        else:
            copy(rows(seeds, row, like), s.state_gradient.everything)
            for k in range(len(schedule) - 1, -1, -1):
                _take(report, REPORTED + k * len(s.sides), s.sides)
                pull_back_iteration(p, s, schedule, k, curved, False)
        _pull_back_limits(p, s)
        pull_back(p.data, s.work.derivative.data.everything, s.work.theta)
        _take(s.work.theta, 0, rows(by_thetas, row, like))
        _take(s.state_gradient.everything, 0, rows(by_starts, row, like))
        _take(s.shape_gradient.h, 0, rows(by_curvatures, row, like))
        _take(s.shape_gradient.D, 0, rows(by_metrics, row, like))


@kernel
def _replay(p: Plan, s: Space, schedule: Table, curved: bool, count: Real, by_schedule: Vector) -> None:
    """Pull the seeds in `result` back through each instance's `count` of iterations."""
    state, length = s.state.everything, 1
    while some(count > length):
        length += 1
    final = (length - 1) // s.segment
    for k in range(final * s.segment):
        if k % s.segment == 0:
            _put(state, s.checkpoints, k // s.segment * len(state))
        iterate(p, s, schedule, k, curved)

    fill(s.state_gradient.everything, 0.0)
    for segment in range(final, -1, -1):
        start, stop = segment * s.segment, min((segment + 1) * s.segment, length)
        if segment < final:
            _take(s.checkpoints, segment * len(state), state)
            measure_residual(p, s)
        for k in range(start, stop):
            _put(state, s.past_states, (k - start) * len(state))
            iterate(p, s, schedule, k, curved)
            _put(s.sides, s.past_sides, (k - start) * len(s.sides))
        for k in range(stop - 1, start - 1, -1):
            if some(count == k + 1.0):
                add_where(count == k + 1.0, 1.0, s.result.everything, s.state_gradient.everything)
            _take(s.past_states, (k - start) * len(state), state)
            _take(s.past_sides, (k - start) * len(s.sides), s.sides)
            measure_residual(p, s)
            pull_back_iteration(p, s, schedule, k, curved, True)
            pull_back_constants(p, s, schedule, k, by_schedule)


@kernel
def _load(
    p: Plan, s: Space, row: int, thetas: Table, starts: Table, curvatures: Table, metrics: Table
) -> None:
    like, shape, data = s.residual, s.shape, s.work.data
    copy(rows(thetas, row, like), s.work.theta)
    apply(p.data, s.work.theta, data.everything)
    s.damped_step[0] = -1.0
    fill(shape.h, 0.0)
    copy(rows(curvatures, row, like), shape.h)
    copy(rows(metrics, row if p.varying_matrix else 0, like), shape.D)
    if p.varying_matrix:
        factor_metric(p, s.work, shape.D)
    for j in range(len(shape.D)):
        shape.lower[j], shape.upper[j] = box(p.cones, data.h, j)
    copy(rows(starts, row, like), s.state.everything)
    measure_residual(p, s)


@kernel
def _pull_back_limits(p: Plan, s: Space) -> None:
    """A side of the box passes its gradient to the first of the limits that set it."""
    for k in range(p.cones.bounds):
        j = p.cones.columns[k]
        side = s.shape.lower if p.cones.signs[k] > 0.0 else s.shape.upper
        by_side = s.shape_gradient.lower if p.cones.signs[k] > 0.0 else s.shape_gradient.upper
        passed = where(p.cones.signs[k] * s.work.data.h[k] == side[j], by_side[j], 0.0)
        s.work.derivative.data.h[k] = p.cones.signs[k] * passed
        by_side[j] -= passed


@kernel
def _put(source: Vector, tape: Vector, place: int) -> None:
    for i in range(len(source)):
        tape[place + i] = source[i]


@kernel
def _take(tape: Vector, place: int, target: Vector) -> None:
    for i in range(len(target)):
        target[i] = tape[place + i]

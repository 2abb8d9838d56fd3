"""The forward and backward passes of the projection over the rows `first` to `last` of a batch.

`curvatures` holds h, and has no columns if that is 0. `metrics` holds D, with one row if A is constant.
"""

from dslc.runtime.kernels.jit import kernel
from dslc.runtime.kernels.kkt import factor_system
from dslc.runtime.kernels.lanes import larger, smaller, some, where
from dslc.runtime.kernels.layout import NO_LIMIT, Plan, Work
from dslc.runtime.kernels.memory import Table, Vector, real, rows
from dslc.runtime.kernels.scaling import equilibrate_instance
from dslc.runtime.kernels.vectors import add_where, apply, copy, copy_where, fill, pull_back
from dslc.runtime.projectnet.kernels.iteration import (
    find_multipliers,
    iterate,
    measure_residual,
    pull_back_iteration,
    unrest,
    violation,
)
from dslc.runtime.projectnet.kernels.layout import Space

CAUTION = 1e3  # lifts the pivot of a redundant row clear of its rounding noise


@kernel
def factor_metric(p: Plan, w: Work, D: Vector) -> None:
    """Factor A D A'."""
    equilibrate_instance(p, w)
    fill(w.point.x, NO_LIMIT)  # so that no entry of D is regularised, as the iterations use D itself
    w.scalars.size[0] = w.scalars.price[0] = 1.0
    w.scalars.caution[0] = CAUTION
    for j in range(len(D)):
        w.diagonal[j] = 1.0 / D[j]
    factor_system(p, w, False, 0.0)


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
    settle: bool,
    ends: Table,
    reports: Table,
) -> None:
    """If `tolerances` has a column, an instance stops once its error is within it.

    The error is the violation or, to `settle`, what is left to move. It and the iterations go to `reports`.
    """
    like, curved = s.residual, curvatures.shape[1] > 0
    for row in range(first, last, s.width):
        _load(p, s, row, thetas, starts, curvatures, metrics)
        tolerance = rows(tolerances, row, like)[0] if tolerances.shape[1] else real(like, -1.0)
        count = error = real(like, 0.0)
        for k in range(len(schedule)):
            if settle:
                copy(s.state.w, s.scratch)
            iterate(p, s, schedule, k, curved, 0)
            if tolerances.shape[1] or k + 1 == len(schedule):
                now = unrest(s) if settle else real(like, 0.0)
                if not settle or some(now <= tolerance):
                    now = larger(violation(p, s), now)
                stops = (count == 0.0) & ((now <= tolerance) | (k + 1 == len(schedule)))
                if some(stops):
                    copy_where(stops, s.state.everything, s.result.everything)
                    count, error = where(stops, k + 1.0, count), where(stops, now, error)
                if not some(count == 0.0):
                    break
        copy(s.result.everything, rows(ends, row, like))
        report = rows(reports, row, like)
        report[0], report[1] = count, error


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
    full: bool,
    by_thetas: Table,
    by_starts: Table,
    by_curvatures: Table,
    by_metrics: Table,
    by_schedules: Table,
) -> None:
    """Each of the last three tables has no columns if it is not wanted. The last must start as zeros.

    Unless `full`, none is wanted and A is constant.
    """
    like, curved, state = s.residual, curvatures.shape[1] > 0, s.state.everything
    for row in range(first, last, s.width):
        _load(p, s, row, thetas, starts, curvatures, metrics)
        count, length = rows(reports, row, like)[0], 1
        while some(count > length):
            length += 1
        final = (length - 1) // s.segment
        for k in range(final * s.segment):
            if k % s.segment == 0:
                _put(state, s.checkpoints, k // s.segment)
            iterate(p, s, schedule, k, curved, 0)

        copy(rows(seeds, row, like), s.result.everything)
        fill(s.state_gradient.everything, 0.0)
        fill(s.shape_gradient.everything, 0.0)
        fill(s.system.data_gradient.everything, 0.0)
        for segment in range(final, -1, -1):
            start = segment * s.segment
            stop = min(start + s.segment, length)
            if segment < final:
                _resume(p, s, s.checkpoints, segment)
            for k in range(start, stop):
                if full:
                    _put(state, s.states, k - start)
                iterate(p, s, schedule, k, curved, k - start)
            for k in range(stop - 1, start - 1, -1):
                if some(count == k + 1.0):
                    add_where(count == k + 1.0, 1.0, s.result.everything, s.state_gradient.everything)
                if full:
                    _resume(p, s, s.states, k - start)
                    find_multipliers(p, s)
                pull_back_iteration(p, s, schedule, k, curved, k - start, rows(by_schedules, row, like), full)

        _pull_back_limits(p, s)
        pull_back(p.data, s.system.data_gradient.everything, s.system.theta)
        _store(s.system.theta, rows(by_thetas, row, like))
        _store(s.state_gradient.everything, rows(by_starts, row, like))
        _store(s.shape_gradient.h, rows(by_curvatures, row, like))
        _store(s.shape_gradient.D, rows(by_metrics, row, like))


@kernel
def _load(p: Plan, s: Space, row: int, thetas: Table, starts: Table, curvatures: Table, metrics: Table) -> None:
    like, shape, data = s.residual, s.shape, s.system.data
    copy(rows(thetas, row, like), s.system.theta)
    apply(p.data, s.system.theta, data.everything)
    fill(shape.h, 0.0)
    copy(rows(curvatures, row, like), shape.h)
    copy(rows(metrics, row if p.varying_matrix else 0, like), shape.D)
    if p.varying_matrix:
        factor_metric(p, s.system, shape.D)
    for j in range(len(shape.D)):
        shape.lower[j], shape.upper[j] = -NO_LIMIT, NO_LIMIT
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            if p.signs[k] > 0.0:
                shape.lower[j] = larger(shape.lower[j], data.h[k])
            else:
                shape.upper[j] = smaller(shape.upper[j], -data.h[k])
    copy(rows(starts, row, like), s.state.everything)
    measure_residual(p, s)


@kernel
def _pull_back_limits(p: Plan, s: Space) -> None:
    """A side of the box passes its gradient to the first of the limits that set it."""
    for j in range(len(s.shape.D)):
        for k in range(p.bound_starts[j], p.bound_starts[j + 1]):
            side = s.shape.lower if p.signs[k] > 0.0 else s.shape.upper
            by_side = s.shape_gradient.lower if p.signs[k] > 0.0 else s.shape_gradient.upper
            passed = where(p.signs[k] * s.system.data.h[k] == side[j], by_side[j], 0.0)
            s.system.data_gradient.h[k] = p.signs[k] * passed
            by_side[j] -= passed


@kernel
def _put(source: Vector, tape: Vector, slot: int) -> None:
    for i in range(len(source)):
        tape[slot * len(source) + i] = source[i]


@kernel
def _resume(p: Plan, s: Space, tape: Vector, slot: int) -> None:
    state = s.state.everything
    for i in range(len(state)):
        state[i] = tape[slot * len(state) + i]
    measure_residual(p, s)


@kernel
def _store(source: Vector, row: Vector) -> None:
    for i in range(len(row)):
        row[i] = source[i]

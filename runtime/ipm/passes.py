"""The passes of the HSD layer over the rows `first` to `last` of a batch.

`states` takes as much of `Work.state` as it has columns for, which is how the backward pass finds its point.
An exact solve leaves the columns after that point to the active-set method.
A `smoothing` or `cutoff` that is None spares numba compiling the code for it.
"""

import math

from dslc.program import NO_LIMIT
from dslc.runtime.ipm.adjoint import differentiate_iterate, differentiate_optimum, differentiate_smoothed
from dslc.runtime.ipm.centre import find_centre, release_pins
from dslc.runtime.ipm.early import stop_early
from dslc.runtime.ipm.entries import clip, finish_entries
from dslc.runtime.ipm.exact import solve_exactly
from dslc.runtime.ipm.groups import resize_groups, size_groups
from dslc.runtime.ipm.layout import WITH_COST, Plan, Work
from dslc.runtime.ipm.objective import is_curved, is_polyhedral
from dslc.runtime.ipm.proposals import is_optimal
from dslc.runtime.ipm.repair import balance_totals, forgive_rounding
from dslc.runtime.ipm.scaling import equilibrate_instance
from dslc.runtime.ipm.smoothing import measure_at_centre, solve_smoothly
from dslc.runtime.ipm.surrogate import Guide, apply_surrogate
from dslc.runtime.ipm.tangent import move_optimum, move_smoothed
from dslc.runtime.ipm.termination import INFEASIBLE, NOT_CONVERGED, OPTIMAL
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, some, where
from dslc.runtime.simd.memory import Numbers, Table, Vector, real, rows
from dslc.runtime.simd.vectors import Map, apply, copy, copy_where, fill, pull_back


@kernel
def load(p: Plan, w: Work, theta: Vector) -> None:
    """Compute an instance's data from its row of the batch."""
    copy(theta, w.theta)
    apply(p.data, w.theta, w.data.everything)
    release_pins(w)
    fill(w.scalars.everything, 0.0)
    equilibrate_instance(p, w)
    size_groups(p, w, p.groups)
    w.system.column_regularisation[0] = w.system.row_regularisation[0] = 1.0


def forward(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    recovery: Map,
    centre: Numbers,
    smoothing: float | None,
    cutoff: float | None,
    centre_only: bool,
    shares: Numbers,
    dependent: bool,
    thetas: Table,
    mus: Table,
    outputs: Table,
    states: Table,
) -> int:
    """Returns 0 if every instance has an optimum that is resolved.

    `centre` is the feasible set's, if all instances share it and it is known. Otherwise it is empty.

    `shares` is the rounding of each entry of theta, or empty if none that matters was rounded.
    `dependent` says that there is some, and that the rows are dependent.
    If `mus` has a column, a smoothed solve stops there. With `centre_only`, it stays at the centre.
    """
    doubts = 0
    for row in range(first, last, w.width):
        load(p, w, rows(thetas, row, w.theta))
        fill(w.best.y, 0.0)
        if dependent:
            balance_totals(p, w, shares)
        mu = rows(mus, row, w.theta)[0] if mus.shape[1] else real(w.state, 0.0)
        status = _solve(p, w, centre, smoothing, centre_only, mu)
        doubtful = (status == INFEASIBLE) | (status == NOT_CONVERGED)
        if len(shares) and some(doubtful):
            copy(w.data.b, w.scratch.y)
            apply(p.data, w.theta, w.data.everything)  # what the balance moved counts towards the errors
            copy_where(~doubtful, w.scratch.y, w.data.b)
            forgive_rounding(p, w, doubtful, shares)
            release_pins(w)
            w.scalars.iterations[0] = 0.0
            status = _solve(p, w, centre, smoothing, centre_only, mu)  # other lanes repeat their result
            apply(p.data, w.theta, w.data.everything)
        active = status == OPTIMAL
        if cutoff is not None:  # an early iterate cannot tell whether there is an optimum, so that came first
            status = where(active, stop_early(p, w, active, cutoff), status)
        else:
            if smoothing is None:
                finish_entries(p, w)
            clip(p, w)
        _report(w, status, recovery, rows(outputs, row, w.theta), rows(states, row, w.theta), smoothing)
        doubts += some(~(status == OPTIMAL) | (w.scalars.unresolved[0] > 0.0))
    return doubts


def accept(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    recovery: Map,
    thetas: Table,
    proposals: Table,
    outputs: Table,
    states: Table,
) -> int:
    """Like an exact `forward`, but it only judges the points that it is given."""
    doubts = 0
    for row in range(first, last, w.width):
        load(p, w, rows(thetas, row, w.theta))
        status = where(is_optimal(p, w, rows(proposals, row, w.theta)), OPTIMAL, NOT_CONVERGED)
        finish_entries(p, w)
        clip(p, w)
        _report(w, status, recovery, rows(outputs, row, w.theta), rows(states, row, w.theta), None)
        doubts += some(status == NOT_CONVERGED)
    return doubts


def backward(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    data: Map,
    recovery: Map,
    centre: Numbers,
    smoothing: float | None,
    cutoff: float | None,
    damping: float,
    thetas: Table,
    states: Table,
    output_cotangents: Table,
    multiplier_cotangents: Table,
    gradients: Table,
) -> None:
    """`data` is the plan's, or a part of it.

    Either table of cotangents may have no columns. `multiplier_cotangents` is for y and then z.
    """
    for row in range(first, last, w.width):
        if is_curved(p):
            copy(centre, w.path.centre.everything)
        active = _resume(p, w, rows(thetas, row, w.theta), rows(states, row, w.theta))
        fill(w.derivative.cotangent.everything, 0.0)
        if output_cotangents.shape[1]:
            copy(rows(output_cotangents, row, w.theta), w.scratch.outputs)
            pull_back(recovery, w.scratch.outputs, w.derivative.cotangent.x)
        cotangent = rows(multiplier_cotangents, row, w.theta)
        for i in range(len(cotangent)):
            w.derivative.cotangent.everything[len(w.derivative.cotangent.x) + i] = cotangent[i]

        fill(w.derivative.data.everything, 0.0)
        if cutoff is not None:
            differentiate_iterate(p, w, active, damping)
        elif smoothing is not None:
            differentiate_smoothed(p, w, active)
        else:
            differentiate_optimum(p, w, active, vertex=is_polyhedral(p) and not len(cotangent))
        pull_back(data, w.derivative.data.everything, w.theta)
        _store_derivative(w, w.theta, active, rows(gradients, row, w.theta))


def tangent(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    linear_data: Map,
    linear_recovery: Map,
    centre: Numbers,
    smoothing: float | None,
    thetas: Table,
    states: Table,
    directions: Table,
    changes: Table,
) -> None:
    """The two maps are the plan's and the outputs', without their constants."""
    for row in range(first, last, w.width):
        if is_curved(p):
            copy(centre, w.path.centre.everything)
        active = _resume(p, w, rows(thetas, row, w.theta), rows(states, row, w.theta))
        copy(rows(directions, row, w.theta), w.theta)
        apply(linear_data, w.theta, w.derivative.data.everything)
        if smoothing is not None:
            move_smoothed(p, w, active)
        else:
            move_optimum(p, w, active)
        apply(linear_recovery, w.directions.step.x, w.scratch.outputs)
        _store_derivative(w, w.scratch.outputs, active, rows(changes, row, w.theta))


def surrogate(
    p: Plan,
    w: Work,
    first: int,
    last: int,
    guide: Guide,
    before: Map,
    after: Map,
    smoothing: float,
    thetas: Table,
    states: Table,
    vectors: Table,
    results: Table,
) -> None:
    """The surrogate is symmetric, so the maps `before` and `after` it select reverse or forward mode."""
    for row in range(first, last, w.width):
        active = _resume(p, w, rows(thetas, row, w.theta), rows(states, row, w.theta))
        apply(before, rows(vectors, row, w.theta), w.derivative.cotangent.x)
        apply_surrogate(p, w, guide, active, smoothing)
        apply(after, w.directions.trial.x, rows(results, row, w.theta))


@kernel
def _resume(p: Plan, w: Work, theta: Vector, state: Vector) -> Mask:
    """Return to where the forward pass ended. Tells whether it found an optimum."""
    load(p, w, theta)
    for i in range(min(len(state), len(w.state))):
        w.state[i] = state[i]
    w.scalars.unresolved[0] = 0.0
    copy(w.best.everything, w.point.everything)
    active = w.scalars.status[0] == OPTIMAL
    resize_groups(p, w, p.groups, active)
    return active


@kernel
def _solve(p: Plan, w: Work, centre: Numbers, smoothing: float | None, centre_only: bool, mu: Real) -> Real:
    status = real(w.state, OPTIMAL)
    for k in range(len(w.amended.limits)):
        status = where(w.amended.limits[k] < NO_LIMIT, status, INFEASIBLE)
    active = status == OPTIMAL
    if smoothing is None:
        return where(active, solve_exactly(p, w, WITH_COST, active), status)
    if len(centre):
        copy(centre, w.path.centre.everything)
    else:
        status = where(active, find_centre(p, w, active), status)
    active = status == OPTIMAL
    if centre_only:
        measure_at_centre(p, w, active)
        return status
    return where(active, solve_smoothly(p, w, active, smoothing, mu), status)


@kernel
def _store(source: Vector, valid: Mask, otherwise: Real, row: Vector) -> None:
    for i in range(len(row)):
        row[i] = where(valid, source[i], otherwise)


@kernel
def _store_derivative(w: Work, source: Vector, active: Mask, row: Vector) -> None:
    """It is 0 for an instance that failed, and NaN where it needs extended precision."""
    unresolved = active & (w.scalars.unresolved[0] > 0.0)
    _store(source, active & ~unresolved, where(unresolved, math.nan, 0.0), row)


@kernel
def _report(
    w: Work, status: Real, recovery: Map, outputs: Vector, state: Vector, smoothing: float | None
) -> None:
    w.scalars.status[0] = status
    w.scalars.extended[0] = w.system.extended
    apply(recovery, w.best.x, w.scratch.outputs)
    _store(w.scratch.outputs, status == OPTIMAL, real(w.state, math.nan), outputs)
    exact = len(w.scalars.everything) + len(w.best.everything)
    for i in range(min(len(state), exact) if smoothing is None else len(state)):
        state[i] = w.state[i]

"""Which forms the active-set method suits, and how their numbers reach it."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from dslc.program import Curve, Form, Indices, varies
from dslc.program.parts import slack_rows
from dslc.runtime.active_set.adjoint import differentiate, memory_needed
from dslc.runtime.active_set.layout import Plan, Work, padded, record_length
from dslc.runtime.active_set.method import propose
from dslc.runtime.simd.batching import Runner
from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Table, index, split, vector
from dslc.runtime.simd.vectors import Map

SPARSEST = 8  # the dense matrices may have so many times the form's entries
MOST_COLUMNS = 1000  # beyond this, its many steps cost more than the interior-point method's few


def suits(form: Form) -> bool:
    """A dense QP with a parameter in a matrix, in which every column but the slacks has curvature."""
    A, Q, terms, n = form.A, form.Q, form.terms, form.c.shape[0] - form.slacks
    if form.cones.entries or (terms.curves != Curve.SQUARE).any() or not 0 < n <= MOST_COLUMNS:
        return False
    curved = np.union1d(terms.columns, Q.rows[Q.rows == Q.columns])
    stack = n * (n + _constraints(form))
    return (
        (varies(A.values) or varies(Q.values))
        and np.array_equal(curved, np.arange(n))
        and not form.c[n:].nnz
        and len(np.unique(form.bounds.columns[form.bounds.columns >= n])) == form.slacks
        and stack <= SPARSEST * (len(A.rows) + len(Q.rows) + n)
    )


class Proposer:
    """It keeps what its backward pass needs in the columns `first` to `end` of a table of states."""

    def __init__(self, form: Form, first: int) -> None:
        self._form = form
        n = self.columns = form.c.shape[0] - form.slacks  # it cannot differentiate a later one, a slack
        count = _constraints(form)
        self._effort = 200 + n * (n + count) * (4 + min(n, count) // 3)
        self._reading = 100 + 3 * n * (n + count)
        self._length = form.c.shape[0] + form.b.shape[0] + len(form.bounds.columns) + 1
        self.first, self.end = first, first + memory_needed(n, count, len(form.terms.columns), _coupled(form))

    @cached_property
    def _runner(self) -> Runner:
        plan = make_plan(self._form)
        return Runner(plan, partial(make_work, plan), None)

    def propose(self, thetas: Table, states: Table) -> Table:
        points = np.empty((len(thetas), self._length))
        self._runner.run(propose, len(thetas), self._effort, self.first, thetas, points, states)
        return points

    def differentiate(self, recovery: Map, states: Table, cotangents: Table, gradients: Table) -> int:
        """Fill the gradients of the instances that it solved. Returns how many others there are."""
        tables = states, cotangents, gradients
        return self._runner.run(differentiate, len(states), self._reading, recovery, self.first, *tables)


def _constraints(form: Form) -> int:
    return form.b.shape[0] - form.slacks + len(form.bounds.columns)


def _coupled(form: Form) -> bool:
    return bool((form.Q.rows != form.Q.columns).any())


def _picking(
    targets: Indices, sources: Indices, weights: np.ndarray | float, *shape: int
) -> sparse.csr_array:
    return sparse.csr_array((np.broadcast_to(weights, len(targets)), (targets, sources)), shape)


def make_plan(form: Form) -> Plan:
    A, Q, bounds = form.A, form.Q, form.bounds
    total, m = form.c.shape[0], form.b.shape[0]
    n, own = total - form.slacks, len(A.rows) - form.slacks
    row_of = slack_rows(form)
    equalities = np.setdiff1d(np.arange(m), row_of)
    count, top = _constraints(form), padded(n)
    size = n * (top + padded(count))

    def place(rows: Indices, columns: Indices) -> Indices:
        return (rows // WIDTH * n + columns) * WIDTH + rows % WIDTH

    # A row of C is a row of A, or minus one, unless it is the bound of a column of x.
    numbers, on_slack = len(equalities) + np.arange(len(bounds.columns)), bounds.columns >= n
    slack_numbers = numbers[on_slack]
    of_rows = _picking(np.arange(len(equalities)), equalities, 1.0, count, m)
    of_rows += _picking(slack_numbers, row_of[bounds.columns[on_slack]], bounds.signs[on_slack], count, m)
    spread = of_rows.tocsc()[:, A.rows[:own]].tocoo()
    units = place(top + numbers[~on_slack], bounds.columns[~on_slack])
    stack = (
        _picking(place(Q.columns, Q.rows), np.arange(len(Q.rows)), 1.0, size, len(Q.rows)) @ Q.values
        + _picking(place(top + spread.row, A.columns[spread.col]), spread.col, spread.data, size, own)
        @ A.values[:own]
        + _picking(
            units, np.full(len(units), form.c.shape[1] - 1), bounds.signs[~on_slack], size, form.c.shape[1]
        )
    )
    parts = [stack, form.c[:n], form.b[equalities], bounds.limits, form.terms.weights, form.terms.shifts]
    data = Map.of(sparse.vstack(parts, format="csr"))

    slacks, first = np.unique(bounds.columns[on_slack], return_index=True)
    from_values = _picking(slacks, slack_numbers[first], bounds.signs[on_slack][first], total, padded(count))
    z = _picking(np.arange(len(numbers)), numbers, 1.0, len(numbers), count)
    x = sparse.hstack([from_values, sparse.eye_array(total, n)])
    return Plan(
        columns=n,
        constraints=count,
        equalities=len(equalities),
        top=top,
        record=record_length(n, count),
        coupled=_coupled(form),
        data=data,
        targets=index(np.arange(len(data.constant)).repeat(np.diff(data.starts))),
        squared=index(form.terms.columns),
        point=Map.linear(sparse.block_diag([x, sparse.vstack([of_rows.T, z])])),
    )


def make_work(plan: Plan, width: int) -> Work:
    """`width` is 1: the lanes hold strips here, and not instances."""
    n, count, terms = plan.columns, plan.constraints, len(plan.squared)
    rows, most = padded(count), min(n, count) + 1
    data, found = vector(n * (plan.top + rows + 1) + count + 2 * terms, 1), vector(rows + n + count, 1)
    _, stack, g, limits, weights_and_shifts = split(data, n * (plan.top + rows), n, count)
    _, values, x, multipliers = split(found, rows, n)
    return Work(
        stop=index([0]),
        data=data,
        stack=stack,
        g=g,
        limits=limits,
        terms=weights_and_shifts,
        found=found,
        values=values,
        x=x,
        multipliers=multipliers,
        diagonal=np.zeros(n),
        v=vector(plan.top, 1),
        active=index(np.zeros(most)),
        records=vector(most * plan.record, 1),
        lengths=vector(rows, 1),
        unmet=vector(rows, 1),
        normal=vector(plan.top, 1),
        along=np.zeros(most),
        shares=vector(padded(most), 1),
        rest=vector(plan.top, 1),
    )

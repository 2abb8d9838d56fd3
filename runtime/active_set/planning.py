"""Which forms the active-set method suits, and how their numbers reach it."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from dslc.program import Curve, Form, Indices, constant_part, varies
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
    """A dense QP with a parameter in a matrix, in which the pattern lets x have curvature every way."""
    A, Q, terms, own = form.A, form.Q, form.terms, form.c.shape[0] - form.slacks
    if (
        form.cones.entries
        or (terms.curves != Curve.SQUARE).any()
        or not (varies(A.values) or varies(Q.values))
    ):
        return False
    residuals = _residual_rows(form)
    n = own - len(residuals)
    flat = np.setdiff1d(np.arange(n), np.append(terms.columns, Q.rows[Q.rows == Q.columns]))
    return bool(
        0 < n <= MOST_COLUMNS
        and len(flat) <= len(residuals)
        and np.isin(flat, A.columns[np.isin(A.rows, residuals)]).all()
        and not form.c[own:].nnz
        and max(terms.columns.max(initial=0), Q.columns.max(initial=0)) < own
        and len(np.unique(form.bounds.columns[form.bounds.columns >= own])) == form.slacks
        and n * (n + _constraints(form)) <= SPARSEST * (len(A.rows) + len(Q.rows) + n)
    )


def _residual_rows(form: Form) -> Indices:
    """The rows of the last columns before the slacks that each stand for one, and are only squared."""
    A, terms, total = form.A, form.terms, form.c.shape[0]
    fits = (np.bincount(A.columns, minlength=total) == 1) & (np.bincount(terms.columns, minlength=total) == 1)
    fits[np.diff(form.c.indptr) > 0] = fits[terms.columns[np.diff(terms.shifts.indptr) > 0]] = False
    fits[form.bounds.columns] = fits[form.Q.rows] = fits[form.Q.columns] = False
    fits[A.columns[(constant_part(A.values) != -1.0) | (np.diff(A.values.indptr) != 1)]] = False
    last = fits | (slack_rows(form) >= 0)
    fits[A.columns[np.bincount(A.rows, last[A.columns], form.b.shape[0])[A.rows] > 1]] = False
    own = total - form.slacks
    first = np.flatnonzero(~fits[:own]).max(initial=-1) + 1
    return A.rows[(A.columns >= first) & (A.columns < own)]


class Proposer:
    """It keeps what its backward pass needs in the columns `first` to `end` of a table of states."""

    def __init__(self, form: Form, first: int) -> None:
        self._form = form
        residuals = len(_residual_rows(form))
        n = self.columns = form.c.shape[0] - form.slacks - residuals  # it cannot differentiate a later one
        count = _constraints(form) - residuals
        self._reading = 100 + 3 * n * (n + count + residuals)
        self._effort = 200 + n * (n + count) * (4 + min(n, count) // 3) + n * residuals * (4 + n // 4)
        self._length = form.c.shape[0] + form.b.shape[0] + len(form.bounds.columns) + 1
        self.first, self.end = first, first + memory_needed(n, count, _coupled(form, residuals))

    @cached_property
    def _runner(self) -> Runner:
        plan = make_plan(self._form)
        return Runner(plan, partial(make_work, plan), None)

    def propose(self, thetas: Table, states: Table) -> Table:
        points = np.empty((len(thetas), self._length))
        self._runner.run(propose, len(thetas), self._effort, self.first, thetas, points, states)
        return points

    def differentiate(
        self, recovery: Map, thetas: Table, states: Table, cotangents: Table, gradients: Table
    ) -> int:
        """Fill the gradients of the instances that it solved. Returns how many others there are."""
        tables = thetas, states, cotangents, gradients
        return self._runner.run(differentiate, len(states), self._reading, recovery, self.first, *tables)


def _constraints(form: Form) -> int:
    """With the residuals' rows."""
    return form.b.shape[0] - form.slacks + len(form.bounds.columns)


def _coupled(form: Form, residuals: int) -> bool:
    return residuals > 0 or bool((form.Q.rows != form.Q.columns).any())


def _picking(
    targets: Indices, sources: Indices, weights: np.ndarray | float, *shape: int
) -> sparse.csr_array:
    return sparse.csr_array((np.broadcast_to(weights, len(targets)), (targets, sources)), shape)


def make_plan(form: Form) -> Plan:
    A, Q, bounds, terms = form.A, form.Q, form.bounds, form.terms
    total, m = form.c.shape[0], form.b.shape[0]
    row_of, residuals = slack_rows(form), _residual_rows(form)
    k = len(residuals)
    n, own = total - form.slacks - k, len(A.rows) - form.slacks - k
    equalities = np.setdiff1d(np.arange(m), np.append(row_of, residuals))
    count, top = _constraints(form) - k, padded(n)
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
    of_residuals = _picking(np.arange(k), residuals, 1.0, k, m)
    inside = of_residuals.tocsc()[:, A.rows[:own]].tocoo()
    R = _picking(inside.row * top + A.columns[inside.col], inside.col, 1.0, k * top, own) @ A.values[:own]
    squared, by_column = np.flatnonzero(terms.columns < n), terms.columns.argsort()
    weights = terms.weights[np.append(by_column[len(squared) :], squared)]
    squares = weights, -form.b[residuals], terms.shifts[squared], R
    data = Map.of(
        sparse.vstack([stack, form.c[:n], form.b[equalities], bounds.limits, *squares], format="csr")
    )

    slacks, first = np.unique(bounds.columns[on_slack], return_index=True)
    from_values = _picking(slacks, slack_numbers[first], bounds.signs[on_slack][first], total, padded(count))
    z = _picking(np.arange(len(numbers)), numbers, 1.0, len(numbers), count)
    x = sparse.hstack([from_values, sparse.eye_array(total, n + k)])
    y_and_z = sparse.block_array([[-of_residuals.T, of_rows.T], [None, z]])
    return Plan(
        columns=n,
        constraints=count,
        equalities=len(equalities),
        residuals=k,
        top=top,
        record=record_length(n, count),
        coupled=_coupled(form, k),
        data=data,
        targets=index(np.arange(len(data.constant)).repeat(np.diff(data.starts))),
        squared=index(terms.columns[squared]),
        point=Map.linear(sparse.block_diag([x, y_and_z])),
    )


def make_work(plan: Plan, width: int) -> Work:
    """`width` is 1: the lanes hold strips here, and not instances."""
    n, count, k = plan.columns, plan.constraints, plan.residuals
    rows, most, terms = padded(count), min(n, count) + 1, k + len(plan.squared)
    lengths = n * (plan.top + rows), n, count, terms, terms
    data, stack, g, limits, weights, shifts, R = split(vector(sum(lengths) + k * plan.top, 1), *lengths)
    found, values, x, residuals, slopes, multipliers = split(
        vector(rows + n + 2 * k + count, 1), rows, n, k, k
    )
    return Work(
        stop=index([0]),
        data=data,
        stack=stack,
        g=g,
        limits=limits,
        weights=weights,
        shifts=shifts,
        R=R,
        found=found,
        values=values,
        x=x,
        residuals=residuals,
        slopes=slopes,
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

"""From a `Form` to the `Plan` that the kernels take, which all instances share."""

import numpy as np
from scipy import sparse

from dslc.program import Affine, Flags, Form
from dslc.runtime.kernels.jit import call
from dslc.runtime.kernels.layout import Plan
from dslc.runtime.kernels.memory import Index, index
from dslc.runtime.kernels.scaling import equilibrate
from dslc.runtime.kernels.vectors import Map, constant_part
from dslc.runtime.ordering import Columns, analyse, starts_of

SHORT_COLUMN = 40  # a column with no more entries than this is never dense


def varies(affine: Affine) -> bool:
    """Whether the numbers depend on a parameter."""
    return bool((affine.indices < affine.shape[1] - 1).any())


def set_varies(form: Form) -> bool:
    """Whether the feasible set depends on a parameter."""
    return varies(form.A.values) or varies(form.b) or varies(form.bounds.limits)


def is_linear(form: Form) -> bool:
    return not len(form.Q.rows) and not len(form.terms.columns)


def make_plan(form: Form) -> Plan:
    columns, rows = form.c.shape[0], form.b.shape[0]
    A, Q, terms, bounds = form.A, form.Q, form.terms, form.bounds
    column_starts = starts_of(np.bincount(A.columns, minlength=columns))

    coupled = np.zeros(columns, dtype=bool)
    off_diagonal = Q.rows != Q.columns
    coupled[Q.rows[off_diagonal]] = coupled[Q.columns[off_diagonal]] = True
    kept = coupled | _dense_columns(np.diff(column_starts), rows)
    unknowns = np.where(kept, rows + np.cumsum(kept) - 1, -1)

    # The Newton system's unknowns are the rows, then the kept columns.
    size, in_kept = rows + np.count_nonzero(kept), kept[A.columns]
    q_a, q_b = unknowns[Q.rows[off_diagonal]], unknowns[Q.columns[off_diagonal]]
    M = np.column_stack([np.append(A.rows[in_kept], q_a), np.append(unknowns[A.columns[in_kept]], q_b)])
    # A row is a small pivot until its kept columns are gone, and a zero one if it has no others.
    exposed = np.bincount(A.rows[in_kept], minlength=rows)
    bare = exposed == np.bincount(A.rows, minlength=rows)
    late = [np.concatenate([chosen, ~coupled[kept]]) for chosen in (np.ones(rows, dtype=bool), bare)]
    analysis = analyse(
        size, M, Columns(column_starts, index(A.rows)), ~kept, rows, late if coupled.any() else []
    )
    a_rows, varying = A.rows[analysis.entries], varies(A.values)
    # In the order of the fields of `Data`.
    data = [form.offset, form.c, Q.values, terms.weights, terms.shifts, form.b, bounds.limits]
    q_slots = np.full(len(Q.rows), -1, dtype=np.int32)
    q_slots[off_diagonal] = analysis.slots(q_a, q_b)

    plan = Plan(
        column_starts=column_starts,
        rows=index(a_rows),
        bound_starts=starts_of(np.bincount(bounds.columns, minlength=columns)),
        signs=np.ascontiguousarray(bounds.signs, dtype=float),
        q_starts=starts_of(np.bincount(Q.columns)),
        q_rows=index(Q.rows),
        q_columns=index(Q.columns),
        q_diagonal=index(np.flatnonzero(~off_diagonal)),
        term_columns=index(terms.columns),
        curves=index(terms.curves),
        powers=np.ascontiguousarray(terms.powers, dtype=float),
        slacks=form.slacks,
        varying_matrix=varying,
        varying_set=set_varies(form),
        data_count=sum(int(np.count_nonzero(np.diff(part.indptr))) for part in (form.b, bounds.limits)),
        data=Map.of(sparse.vstack([*data, A.values[analysis.entries]] if varying else data, format="csr")),
        matrix=np.zeros(0) if varying else constant_part(A.values)[analysis.entries],
        column_units=np.ones(columns),
        row_units=np.ones(rows),
        unknowns=index(unknowns),
        exposed_rows=index(exposed > 0),
        a_slots=analysis.slots(a_rows[in_kept], unknowns[A.columns[in_kept]]),
        q_slots=q_slots,
        pattern=analysis.pattern,
    )
    if (abs(plan.matrix) != 1).any():  # or else the units are right, or each instance has its own
        call(equilibrate, plan, plan.matrix, plan.column_units, plan.row_units, *np.empty((2, rows)))
    return plan


def _dense_columns(lengths: Index, rows: int) -> Flags:
    """The few long columns that would fill the normal equations, if taking them out leaves less to do."""
    if lengths.max(initial=0) <= SHORT_COLUMN:
        return np.zeros(len(lengths), dtype=bool)
    descending = np.sort(lengths)[::-1].astype(float)
    # With the k longest kept, the next one's clique and the k form a dense block.
    k = np.arange(np.count_nonzero(lengths > SHORT_COLUMN) + 1)
    clique = np.append(descending, 0.0)[k]
    work = (clique + k) ** 3 / 3 + np.minimum(k, rows) ** 2 * rows
    best = int(np.argmin(work))
    return lengths > clique[best] if work[best] < work[0] / 4 else np.zeros(len(lengths), dtype=bool)

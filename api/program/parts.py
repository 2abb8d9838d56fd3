"""A form with a part left out."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import NO_CONES, Bounds, Cones, Flags, Form, Indices, Matrix, Terms


def constraints_of(form: Form) -> Form:
    """The same constraints with no objective."""
    n, width = form.c.shape
    none = np.zeros(0, np.int64)
    empty = sparse.csr_array((0, width))
    return replace(
        form,
        offset=sparse.csr_array((1, width)),
        c=sparse.csr_array((n, width)),
        Q=Matrix(none, none, empty),
        terms=Terms(none, none, np.zeros(0), empty, empty),
    )


def cone_rows(form: Form) -> Indices:
    """The row of each entry of the cones."""
    return form.A.rows[len(form.A.rows) - form.cones.entries :]


def cone_heads(form: Form) -> Indices:
    """The first column of each cone."""
    return form.c.shape[0] - form.cones.entries + form.cones.starts


def slack_rows(form: Form) -> Indices:
    """For each column, the row whose slack it is, or -1."""
    others = np.full(form.c.shape[0] - form.slacks, -1)
    return np.concatenate([others, form.A.rows[len(form.A.rows) - form.slacks :]])


def some_constraints(form: Form, rows: Flags, bounds: Flags) -> Form:
    """These rows and bounds, the columns that they hold, and no objective. A cone's rows go together."""
    columns = np.zeros(form.c.shape[0], bool)
    columns[form.A.columns[rows[form.A.rows]]] = True
    columns[form.bounds.columns[bounds]] = True
    return restricted(constraints_of(form), rows, bounds, columns)


def restricted(form: Form, rows: Flags, bounds: Flags, columns: Flags) -> Form:
    """These rows and bounds, and the objective in these columns, which must include all that they hold."""
    A, Q, cones = form.A, form.Q, form.cones
    entries = np.flatnonzero(rows[A.rows])
    squares = np.flatnonzero(columns[Q.rows] & columns[Q.columns])
    terms = some_terms(form.terms, columns)
    limits = np.flatnonzero(bounds)
    new_row = rows.cumsum() - 1
    new_column = columns.cumsum() - 1
    kept = rows[cone_rows(form)[cones.sizes.cumsum() - 1]]
    return replace(
        form,
        c=form.c[np.flatnonzero(columns)],
        Q=Matrix(new_column[Q.rows[squares]], new_column[Q.columns[squares]], Q.values[squares]),
        terms=replace(terms, columns=new_column[terms.columns]),
        A=Matrix(new_row[A.rows[entries]], new_column[A.columns[entries]], A.values[entries]),
        b=form.b[np.flatnonzero(rows)],
        bounds=Bounds(
            new_column[form.bounds.columns[limits]], form.bounds.signs[limits], form.bounds.limits[limits]
        ),
        integer=form.integer[columns],
        slacks=int(columns[len(columns) - form.slacks :].sum()),
        cones=Cones(cones.kinds[kept], cones.sizes[kept], cones.powers[kept]),
    )


def some_terms(terms: Terms, columns: Flags) -> Terms:
    """The terms in these columns."""
    at = np.flatnonzero(columns[terms.columns])
    return Terms(terms.columns[at], terms.curves[at], terms.powers[at], terms.weights[at], terms.shifts[at])


def without_cones(form: Form) -> Form:
    """The form without the cones' rows and slacks."""
    if not form.cones.entries:
        return form
    A = form.A
    n = form.c.shape[0] - form.cones.entries
    rows = np.setdiff1d(np.arange(form.b.shape[0]), cone_rows(form))
    kept = np.flatnonzero(np.isin(A.rows, rows))
    return replace(
        form,
        c=form.c[:n],
        A=Matrix(np.searchsorted(rows, A.rows[kept]), A.columns[kept], A.values[kept]),
        b=form.b[rows],
        integer=form.integer[:n],
        slacks=form.slacks - form.cones.entries,
        cones=NO_CONES,
    )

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


def slack_rows(form: Form) -> Indices:
    """For each column, the row whose slack it is, or -1."""
    others = np.full(form.c.shape[0] - form.slacks, -1)
    return np.concatenate([others, form.A.rows[len(form.A.rows) - form.slacks :]])


def some_constraints(form: Form, rows: Flags, bounds: Flags) -> Form:
    """These rows and bounds, the columns that they hold, and no objective. A cone's rows go together."""
    A, cones = form.A, form.cones
    entries = np.flatnonzero(rows[A.rows])
    limits = np.flatnonzero(bounds)
    columns = np.zeros(form.c.shape[0], bool)
    columns[A.columns[entries]] = True
    columns[form.bounds.columns[limits]] = True
    new_row = rows.cumsum() - 1
    new_column = columns.cumsum() - 1
    kept = rows[cone_rows(form)[cones.sizes.cumsum() - 1]]
    part = replace(
        form,
        c=form.c[np.flatnonzero(columns)],
        A=Matrix(new_row[A.rows[entries]], new_column[A.columns[entries]], A.values[entries]),
        b=form.b[np.flatnonzero(rows)],
        bounds=Bounds(
            new_column[form.bounds.columns[limits]], form.bounds.signs[limits], form.bounds.limits[limits]
        ),
        integer=form.integer[columns],
        slacks=int(columns[len(columns) - form.slacks :].sum()),
        cones=Cones(cones.kinds[kept], cones.sizes[kept], cones.powers[kept]),
    )
    return constraints_of(part)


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

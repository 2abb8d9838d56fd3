"""A form with a part left out."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import NO_CONES, Form, Indices, Matrix, Terms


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

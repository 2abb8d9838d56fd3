"""A form on its way through the passes, and the way back from it to the user's model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from dslc.compiler.origins import Origins
from dslc.program import Affine, Bounds, Flags, Floats, Form, Indices, Matrix


@dataclass(frozen=True)
class Step:
    """What a pass returns: a smaller form, and the way back to the form that it was given."""

    form: Form
    rows: Indices  # the old position of each new row
    columns: Indices
    bounds: Indices
    fixed: Floats  # the value of each old column that was fixed, and otherwise 0
    dual: csr_array  # the old [y, z, theta, 1] from the new


@dataclass(frozen=True)
class Stage:
    """`primal` and `dual` are as in `Program`, and `clipped` marks the duals of inequalities."""

    form: Form
    primal: csr_array
    dual: csr_array
    clipped: Flags
    rows: Origins
    columns: Origins
    bounds: Origins

    def sizes(self) -> tuple[int, int, int]:
        return len(self.rows), len(self.columns), len(self.bounds)

    def removed_by(self, step: Step) -> tuple[Origins, Origins, Origins]:
        return (
            self.rows.without(step.rows),
            self.columns.without(step.columns),
            self.bounds.without(step.bounds),
        )

    def after(self, step: Step) -> Stage:
        constant = csr_array((self.primal @ np.append(step.fixed, 1.0))[:, None])
        return Stage(
            step.form,
            hstack([self.primal[:, step.columns], constant], "csr"),
            self.dual @ step.dual,
            self.clipped,
            self.rows.take(step.rows),
            self.columns.take(step.columns),
            self.bounds.take(step.bounds),
        )


def restrict(
    form: Form,
    rows: Indices | None = None,
    columns: Indices | None = None,
    bounds: Indices | None = None,
    fixed: Floats | None = None,
    dual: csr_array | None = None,
) -> Step:
    """Remove some rows, columns and bounds. A column takes its bounds along, and must not be curved.

    The multipliers of what goes are 0, and `dual`, if given, then corrects the old [y, z, theta, 1].
    """
    m, n, k = form.b.shape[0], form.c.shape[0], len(form.bounds.columns)
    has_row, has_column, has_bound = np.ones(m, bool), np.ones(n, bool), np.ones(k, bool)
    for flags, gone in ((has_row, rows), (has_column, columns), (has_bound, bounds)):
        if gone is not None:
            flags[gone] = False
    new_row, new_column = has_row.cumsum() - 1, has_column.cumsum() - 1
    rows, columns = np.flatnonzero(has_row), np.flatnonzero(has_column)
    bounds = np.flatnonzero(has_bound & has_column[form.bounds.columns])
    bounds = bounds[form.bounds.columns[bounds].argsort(kind="stable")]
    A, Q, old = form.A, form.Q, form.bounds
    entries = np.flatnonzero(has_row[A.rows] & has_column[A.columns])
    smaller = Form(
        offset=form.offset,
        c=form.c[columns],
        Q=Matrix(new_column[Q.rows], new_column[Q.columns], Q.values),
        terms=replace(form.terms, columns=new_column[form.terms.columns]),
        A=Matrix(new_row[A.rows[entries]], new_column[A.columns[entries]], A.values[entries]),
        b=form.b[rows],
        bounds=Bounds(new_column[old.columns[bounds]], old.signs[bounds], old.limits[bounds]),
        integer=form.integer[columns],
        slacks=int(has_column[n - form.slacks :].sum()),
    )
    size = m + k + form.c.shape[1]
    kept = np.r_[rows, m + bounds, m + k : size]
    selection = csc_array((np.ones(len(kept)), kept, np.arange(len(kept) + 1)), (size, len(kept))).tocsr()
    way_back = selection if dual is None else selection + dual @ selection
    return Step(smaller, rows, columns, bounds, np.zeros(n) if fixed is None else fixed, way_back)


def constants(affine: Affine) -> tuple[Flags, Floats]:
    """Which numbers hold no parameter, and the constant part of each."""
    row = np.arange(affine.shape[0]).repeat(np.diff(affine.indptr))
    last = affine.indices == affine.shape[1] - 1
    constant = np.bincount(row[~last], minlength=affine.shape[0]) == 0
    return constant, np.bincount(row[last], affine.data[last], affine.shape[0]).astype(float)

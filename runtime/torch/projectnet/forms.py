"""Forms that are derived from a model's, for the projection and for questions that take an exact solve."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Affine, Cone, Curve, Flags, Floats, Form, Indices, Matrix, Terms, constant_part
from dslc.program.parts import cone_heads, cone_rows, constraints_of, restricted, slack_rows
from dslc.runtime.ipm.relaxation import with_more_inputs


def unrotated(form: Form) -> Form:
    """With (u + v, u - v) / sqrt(2) for the legs of each rotated cone, which makes it a plain one."""
    A, cones = form.A, form.cones
    turned = cones.kinds == Cone.ROTATED
    if not turned.any():
        return form
    firsts = cones.starts[turned]
    u, v = cone_rows(form)[firsts], cone_rows(form)[firsts + 1]
    m, own = form.b.shape[0], len(A.rows) - cones.entries
    turn = sparse.eye_array(m, format="lil")
    turn[u, u] = turn[u, v] = turn[v, u] = np.sqrt(0.5)
    turn[v, v] = -np.sqrt(0.5)
    of_rows = turn.tocsc()
    spread = of_rows[:, A.rows[:own]].tocoo()  # each entry of A goes to one row, or to two
    keys, places = np.unique(A.columns[spread.col] * m + spread.row, return_inverse=True)
    values = sparse.csr_array((spread.data, (places, spread.col)), (len(keys), own)) @ A.values[:own]
    rows, columns = np.append(keys % m, A.rows[own:]), np.append(keys // m, A.columns[own:])
    return replace(
        form,
        A=Matrix(rows, columns, sparse.vstack([values, A.values[own:]], "csr")),
        b=sparse.csr_array(of_rows @ form.b),
        cones=replace(cones, kinds=np.where(turned, Cone.SECOND_ORDER, cones.kinds)),
    )


def nearest_point(form: Form) -> Form:
    """min sum of weights (x + shifts)^2, less the slacks. The weights and shifts follow theta."""
    count = form.c.shape[0] - form.slacks
    wide, added = with_more_inputs(form, 2 * count)
    return _with_squares(wide, np.arange(count), added[:count], added[count:])


def nearest_decision(form: Form, weights: Floats, centres: Affine, recovery: Affine) -> tuple[Form, Affine]:
    """min sum of weights (x - centres)^2, and `recovery` for the columns that this form still has.

    `centres` maps a point to them, and that point follows theta.
    """
    size, columns = centres.shape[1] - 1, np.flatnonzero(weights)
    wide, point = with_more_inputs(form, size)
    one = sparse.eye_array(1, point.shape[1], k=point.shape[1] - 1)
    nearest = _with_squares(
        wide,
        columns,
        weights=sparse.csr_array(sparse.csr_array(weights[columns, None]) @ one),
        shifts=sparse.csr_array(-centres[columns] @ sparse.vstack([point, one])),
    )
    while True:  # one epigraph may be all that holds another
        rows, kept = _without_epigraphs(nearest, weights == 0)
        if kept.all():
            return nearest, recovery
        nearest = restricted(nearest, rows, kept[nearest.bounds.columns], kept)
        weights, recovery = weights[kept], recovery[:, np.flatnonzero(np.append(kept, True))]


def _with_squares(form: Form, columns: Indices, weights: Affine, shifts: Affine) -> Form:
    """The objective becomes the sum of weights (x + shifts)^2 over these columns."""
    curves, powers = np.full(len(columns), Curve.SQUARE), np.zeros(len(columns))
    return replace(constraints_of(form), terms=Terms(columns, curves, powers, weights=weights, shifts=shifts))


def _without_epigraphs(form: Form, costless: Flags) -> tuple[Flags, Flags]:
    """The rows and columns that are left without those columns that can run off, and so meet their rows."""
    A, n, own = form.A, form.c.shape[0], form.c.shape[0] - form.slacks
    stopped = np.zeros((2, n), bool)  # on the way down, and on the way up
    stopped[(form.bounds.signs < 0).astype(int), form.bounds.columns] = True
    stopped[:, n - form.cones.entries :] = True
    stopped[1, cone_heads(form)[form.cones.kinds == Cone.SECOND_ORDER]] = False
    row_stopped, row_of = np.ones((2, form.b.shape[0]), bool), slack_rows(form)
    row_stopped[:, row_of[own:]] = stopped[:, own:]
    falling = (constant_part(A.values) < 0).astype(int)
    unsigned = np.diff(A.values[:, :-1].indptr) > 0
    for way in range(2):
        stopped[way, A.columns[unsigned | row_stopped[way ^ falling, A.rows]]] = True
    gone = costless & ~stopped.all(0) & (np.arange(n) < own)
    rows = ~np.isin(np.arange(form.b.shape[0]), A.rows[gone[A.columns]])
    rows[cone_rows(form)] = rows[row_of[cone_heads(form)]].repeat(form.cones.sizes)
    return rows, np.append(~gone[:own], rows[row_of[own:]])


def recession_cone(form: Form) -> Form:
    """min c'x over the directions in which the set has no end, for a constant A. Theta is c."""
    n = form.c.shape[0]
    costed = np.arange(n - form.cones.entries)

    def constants(values: np.ndarray) -> Affine:
        return sparse.hstack([sparse.csr_array((len(values), n)), sparse.csr_array(values[:, None])], "csr")

    cone = replace(
        form,
        c=sparse.csr_array((np.ones(len(costed)), (costed, costed)), (n, n + 1)),
        A=replace(form.A, values=constants(constant_part(form.A.values))),
        b=constants(np.zeros(form.b.shape[0])),
        bounds=replace(form.bounds, limits=constants(np.zeros(len(form.bounds.signs)))),
    )
    return replace(constraints_of(cone), c=cone.c)

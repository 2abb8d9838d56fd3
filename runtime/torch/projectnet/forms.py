"""Forms that are derived from a model's, for the projection and for questions that take an exact solve."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Affine, Cone, Curve, Form, Matrix, Terms, constant_part
from dslc.program.parts import cone_rows, constraints_of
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
    curves = np.full(count, Curve.SQUARE)
    powers = np.zeros(count)
    squares = Terms(np.arange(count), curves, powers, weights=added[:count], shifts=added[count:])
    return replace(constraints_of(wide), terms=squares)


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

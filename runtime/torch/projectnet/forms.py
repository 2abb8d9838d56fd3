"""Forms that are derived from a model's, for the questions that take an exact solve."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Affine, Curve, Form, Terms, constant_part
from dslc.program.parts import constraints_of
from dslc.runtime.ipm.relaxation import with_more_inputs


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

"""The numbers of one instance, as other solvers take them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from dslc.program import NO_LIMIT, Cones, Floats, Form


@dataclass(frozen=True)
class Instance:
    """min offset + c'x + x'Qx/2 subject to Ax = b and lower <= x <= upper.

    The last columns of x lie in `cones`. Every term must be a square.
    """

    offset: float
    c: Floats
    Q: sparse.csc_array
    A: sparse.csc_array
    b: Floats
    lower: Floats
    upper: Floats
    cones: Cones

    @classmethod
    def of(cls, form: Form, theta: Floats) -> Self:
        known = with_one(theta)
        terms = form.terms
        columns, rows = form.c.shape[0], form.b.shape[0]
        weights, shifts = terms.weights @ known, terms.shifts @ known
        triangle = sparse.csc_array(
            (form.Q.values @ known, (form.Q.rows, form.Q.columns)), shape=(columns, columns)
        )
        squares = sparse.csc_array((2 * weights, (terms.columns, terms.columns)), shape=(columns, columns))
        return cls(
            float((form.offset @ known)[0] + weights @ shifts**2),
            form.c @ known + np.bincount(terms.columns, 2 * weights * shifts, columns),
            sparse.csc_array(triangle + sparse.triu(triangle, 1).T + squares),
            sparse.csc_array((form.A.values @ known, (form.A.rows, form.A.columns)), shape=(rows, columns)),
            form.b @ known,
            *box(form, theta),
            form.cones,
        )


def with_one(theta: Floats) -> Floats:
    """What an affine map multiplies: theta and then 1, or a column of that for each row of a table."""
    return np.concatenate([theta.T, np.ones((1, *theta.shape[:-1]))])


def box(form: Form, theta: Floats) -> tuple[Floats, Floats]:
    """The tightest lower and upper limit of each column, for a theta or for each row of a table of them."""
    bounds = form.bounds
    limits = bounds.limits @ with_one(theta)
    sides = np.full((2, form.c.shape[0], *theta.shape[:-1]), -np.inf)
    side = (bounds.signs < 0).astype(int)
    limits[limits <= -NO_LIMIT] = -np.inf
    sides[side, bounds.columns] = limits
    shared = np.bincount(2 * bounds.columns + side)[2 * bounds.columns + side] > 1  # `at` is slow
    np.maximum.at(sides, (side[shared], bounds.columns[shared]), limits[shared])
    return sides[0].T, -sides[1].T

"""Solving a form for all its columns, and giving it inputs that its model does not have."""

import numpy as np
from scipy import sparse

from dslc.program import Affine, Floats, Form, map_affines
from dslc.runtime.ipm.solver import Mode, Solver
from dslc.runtime.simd.vectors import Map


class Relaxation:
    """The optimum of a form without its integrality, and the solver's state, for each row of theta."""

    def __init__(self, form: Form, solver: Solver | None = None) -> None:
        self._solver, self._columns = solver or Solver(form, form.c.shape[0]), every_column(form)

    def __call__(self, thetas: Floats) -> tuple[Floats, Floats]:
        return self._solver.forward(self._columns, thetas, Mode(), False)


def every_column(form: Form) -> Map:
    """The outputs that are a form's x itself."""
    size = form.c.shape[0]
    return Map.of(sparse.eye_array(size, size + 1, format="csr"))


def with_more_inputs(form: Form, count: int) -> tuple[Form, Affine]:
    """The form for a theta that ends in `count` further numbers, and the map that picks those out."""
    inputs = form.c.shape[1] - 1

    def widen(affine: Affine) -> Affine:
        indices = np.where(affine.indices < inputs, affine.indices, inputs + count)
        return sparse.csr_array(
            (affine.data, indices, affine.indptr), shape=(affine.shape[0], inputs + count + 1)
        )

    return map_affines(form, widen), sparse.eye_array(count, inputs + count + 1, k=inputs, format="csr")

"""The cones of an integer model. A `Region` holds only the linear rows, so it is a relaxation of the set.

The cones' entries are s = Ax - b. At each node the fixed integers move from A into b, so that no big M can
multiply the solver's tolerance on them.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Cone, Flags, Floats, Form, Matrix
from dslc.program.instance import with_one
from dslc.program.parts import cone_rows
from dslc.runtime.integer.region import EPSILON
from dslc.runtime.ipm.relaxation import with_more_inputs

ROUNDING = 16 * EPSILON  # of a cone's entries, as a share of the size of their terms


class ConeRows:
    def __init__(self, form: Form) -> None:
        cones = self._cones = form.cones
        A = form.A
        size = len(form.integer) - form.slacks
        rows = cone_rows(form)
        places = np.full(form.b.shape[0], -1)
        places[rows] = np.arange(len(rows))
        own = np.flatnonzero((places[A.rows] >= 0) & (A.columns < size))
        self._A = Matrix(places[A.rows[own]], A.columns[own], A.values[own])
        self._b = form.b[rows]
        self._on_integer = form.integer[self._A.columns]
        self.columns = np.isin(np.arange(size), self._A.columns)  # which ones the cones hold

        self._starts = cones.starts
        self._per_row = sparse.csr_array(
            (np.ones(len(own)), (self._A.rows, np.arange(len(own)))), (len(rows), len(own))
        )
        self._inside = np.concatenate(
            [Cone(kind).interior_point(n) for kind, n in zip(cones.kinds, cones.sizes)]
        )

    def added_to(self, form: Form) -> Form:
        """A form that has no cones, with these. Its theta then ends in a row of `inputs`."""
        count = self._cones.entries
        entries = len(self._A.rows)
        form, numbers = with_more_inputs(form, entries + count)
        n, width = form.c.shape
        m = form.b.shape[0]
        slacks = np.arange(count)
        minus_one = sparse.csr_array((-np.ones(count), (slacks, np.full(count, width - 1))), (count, width))
        rows = np.concatenate([form.A.rows, m + self._A.rows, m + slacks])
        columns = np.concatenate([form.A.columns, self._A.columns, n + slacks])
        values = sparse.vstack([form.A.values, numbers[:entries], minus_one], "csr")
        order = np.lexsort((rows, columns))
        return replace(
            form,
            c=sparse.vstack([form.c, sparse.csr_array((count, width))], "csr"),
            A=Matrix(rows[order], columns[order], values[order]),
            b=sparse.vstack([form.b, numbers[entries:]], "csr"),
            integer=np.append(form.integer, np.zeros(count, dtype=bool)),
            slacks=form.slacks + count,
            cones=self._cones,
        )

    def inputs(self, theta: Floats, boxes: Floats) -> tuple[Floats, Flags]:
        """A's values and then b for each box, and whether its fixed integers alone break a cone.

        A cone that has nothing left to choose is judged here, exactly. The solver gets an interior point.
        """
        known = with_one(theta)
        values = self._A.values @ known
        b = self._b @ known
        lower = boxes[:, 0, self._A.columns]
        fixed = self._on_integer & (lower == boxes[:, 1, self._A.columns])
        terms = values * np.where(fixed, lower, 0.0)
        free = np.where(fixed, 0.0, values)
        s = self._by_row(terms) - b
        constant = np.add.reduceat(self._by_row(abs(free)), self._starts, axis=1) == 0
        margins = ROUNDING * np.maximum.reduceat(self._by_row(abs(terms)) + abs(b), self._starts, axis=1)

        cones = self._cones
        broken = np.zeros(len(boxes), dtype=bool)
        for box, k in zip(*constant.nonzero()):
            span = slice(self._starts[k], self._starts[k] + cones.sizes[k])
            point = s[box, span] + margins[box, k] * self._inside[span]
            broken[box] |= not _contains(cones.kinds[k], cones.powers[k], point)
            s[box, span] = self._inside[span]
        return np.hstack([free, -s]), broken

    def _by_row(self, entries: Floats) -> Floats:
        return (self._per_row @ entries.T).T


def _contains(kind: int, power: float, s: Floats) -> bool:
    if kind == Cone.SECOND_ORDER:
        return bool(np.linalg.norm(s[1:]) <= s[0])
    if kind == Cone.ROTATED:
        return bool(s[:2].min() >= 0 and s[2:] @ s[2:] <= 2 * s[0] * s[1])
    if kind == Cone.SEMIDEFINITE:
        order = math.isqrt(2 * len(s))
        i, j = np.tril_indices(order)
        lower = np.zeros((order, order))
        lower[i, j] = np.where(i == j, s, s / math.sqrt(2))
        return bool(np.linalg.eigvalsh(lower)[0] >= 0)
    x, y, z = s.tolist()
    if kind == Cone.POWER:
        return min(x, y) >= 0 and abs(z) <= x**power * y ** (1 - power)
    return x <= y * math.log(z / y) if min(y, z) > 0 else y == 0 and x <= 0 <= z

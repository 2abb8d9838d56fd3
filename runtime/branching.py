"""Branch and bound for integer models with a curved objective. The nodes are solved in batches."""

import heapq
import math
import time
from dataclasses import replace
from itertools import count

import numpy as np
from scipy import sparse

from dslc.program import Affine, Bounds, Floats, Form
from dslc.runtime.kernels.vectors import Map
from dslc.runtime.solver import OBJECTIVE, STATUS, Mode, Solver
from dslc.status import Status

INTEGRAL = 1e-8  # any further from a whole number, and rounding could break a big-M row
LEAST_GAP = 1e-9  # the relaxations are no more accurate than this
PARENTS = 16  # nodes branched on at a time
MAX_NODES = 1_000_000


class BranchAndBound:
    def __init__(self, form: Form) -> None:
        self._columns = np.flatnonzero(form.integer)
        size = form.c.shape[0]
        self._solver = Solver(_with_branching_bounds(form), size)
        self._identity = Map.of(sparse.eye_array(size, size + 1, format="csr"))

    def solve(self, theta: Floats, time_limit: float | None, gap: float) -> tuple[Status, Floats]:
        """Best bound first. A node is its limits on the integer columns: x >= limits[0] and -x >= limits[1]."""
        deadline, serial = time.monotonic() + (time_limit or math.inf), count()
        best, cutoff = np.full(len(self._identity.constant), np.nan), math.inf
        queue: list[tuple[float, int, Floats, int, float]] = []
        nodes = [np.full((2, len(self._columns)), -np.inf)]
        while nodes:
            thetas = np.array([np.concatenate([theta, *limits]) for limits in nodes])
            points, states = self._solver.forward(self._identity, thetas, Mode(), False)
            for limits, x, (status, bound) in zip(nodes, points, states[:, [STATUS, OBJECTIVE]]):
                if status not in (
                    Status.OPTIMAL,
                    Status.INFEASIBLE,
                ):  # even a ray proves nothing about integers
                    return Status.NOT_CONVERGED, np.full_like(best, np.nan)
                if status == Status.OPTIMAL and bound < cutoff:
                    values = x[self._columns]
                    distance = abs(values - np.round(values))
                    j = int(distance.argmax())
                    if distance[j] <= INTEGRAL:
                        best, cutoff = x, bound - max(gap, LEAST_GAP) * abs(bound)
                    else:
                        heapq.heappush(queue, (bound, next(serial), limits, j, values[j]))
            nodes = []
            while queue and queue[0][0] < cutoff and len(nodes) < 2 * PARENTS:
                _, number, limits, j, value = heapq.heappop(queue)
                if number > MAX_NODES or time.monotonic() > deadline:
                    return Status.NOT_CONVERGED, np.full_like(best, np.nan)
                nodes += [limits.copy(), limits.copy()]
                nodes[-2][0, j], nodes[-1][1, j] = math.ceil(value), -math.floor(value)
        return Status.OPTIMAL if cutoff < math.inf else Status.INFEASIBLE, best


def _with_branching_bounds(form: Form) -> Form:
    """The form with a further lower and upper limit on each integer column, which are appended to theta."""
    columns, inputs = np.flatnonzero(form.integer), form.c.shape[1] - 1
    extra = 2 * len(columns)

    def widen(affine: Affine) -> Affine:
        indices = np.where(affine.indices < inputs, affine.indices, inputs + extra)
        return sparse.csr_array(
            (affine.data, indices, affine.indptr), shape=(affine.shape[0], inputs + extra + 1)
        )

    bounded = np.concatenate([form.bounds.columns, columns, columns])
    signs = np.concatenate([form.bounds.signs, np.repeat([1.0, -1.0], len(columns))])
    limits = sparse.vstack(
        [widen(form.bounds.limits), sparse.eye_array(extra, inputs + extra + 1, k=inputs)], "csr"
    )
    order = np.argsort(bounded, kind="stable")
    return replace(
        form,
        offset=widen(form.offset),
        c=widen(form.c),
        Q=replace(form.Q, values=widen(form.Q.values)),
        terms=replace(form.terms, weights=widen(form.terms.weights), shifts=widen(form.terms.shifts)),
        A=replace(form.A, values=widen(form.A.values)),
        b=widen(form.b),
        bounds=Bounds(bounded[order], signs[order], limits[order]),
    )

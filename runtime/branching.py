"""Branch and bound over any solver of relaxations."""

import heapq
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np
from scipy import sparse

from dslc.program import Flags, Floats, Form
from dslc.status import Status

INTEGRAL = 1e-7  # how far rounding may move a column
FEASIBLE = 1e-7  # how far it may leave a row broken, relative to the size of the row's terms

Result: TypeAlias = tuple[Status, Floats | None]
# A node is its limits on the integer columns, node[0] <= x <= node[1]. Each gives a status, a bound and x.
Relax: TypeAlias = Callable[[list[Floats]], Iterable[tuple[Status, float, Floats]]]


@dataclass(frozen=True)
class Limits:
    """When a search ends: at a time of `time.monotonic`, or once it is within a relative gap."""

    deadline: float
    gap: float

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()

    def no_finer_than(self, accuracy: float) -> "Limits":
        """Bounds that differ by less than their accuracy are ties, and to search among those has no end."""
        return Limits(self.deadline, max(self.gap, accuracy))


class Rounding:
    """Tells which points are integer. Being near is not enough: a big-M row opens by M times the distance."""

    def __init__(self, form: Form) -> None:
        A, bounds, first_slack = form.A, form.bounds, len(form.integer) - form.slacks
        self.columns, self._form = np.flatnonzero(form.integer), form
        entries, slack_rows = np.flatnonzero(A.columns < first_slack), A.rows[A.columns >= first_slack]
        self._sum_rows = sparse.csr_array(
            (np.ones(len(entries)), (A.rows[entries], entries)), shape=(form.b.shape[0], len(A.rows))
        )
        # Every row as `signs * value >= limits`, where an equality counts twice.
        equal, limited = np.setdiff1d(np.arange(form.b.shape[0]), slack_rows), bounds.columns >= first_slack
        self._rows = np.concatenate([equal, equal, slack_rows[bounds.columns[limited] - first_slack]])
        self._signs = np.concatenate([np.repeat([1.0, -1.0], len(equal)), bounds.signs[limited]])[:, None]
        self._limits = sparse.vstack([form.b[equal], -form.b[equal], bounds.limits[limited]], "csr")

    def __call__(self, x: Floats) -> Floats:
        return np.where(self._form.integer, np.round(x) + 0.0, x)  # adding 0 turns -0 into 0

    def is_harmless(self, x: Floats, thetas: Floats) -> Flags:
        """For each row of `x` and of `thetas`, whether rounding hardly moves it and leaves it feasible."""
        whole, A = self(x), self._form.A
        harmless = np.asarray((abs(whole - x) <= INTEGRAL).all(axis=1))
        known = np.vstack([thetas[harmless].T, np.ones(harmless.sum())])
        terms = (A.values @ known) * whole[harmless].T[A.columns]
        value, size = (self._sum_rows @ terms)[self._rows], (self._sum_rows @ abs(terms))[self._rows]
        shortfall = self._limits @ known - self._signs * value
        harmless[harmless.copy()] = (shortfall <= FEASIBLE * np.maximum(size, 1.0)).all(axis=0)
        return harmless


def branch_and_bound(
    relax: Relax, rounding: Rounding, theta: Floats, root: Floats, limits: Limits, width: int, most_nodes: int
) -> Result:
    """Best bound first, and among equal bounds the deepest, so that it dives while the bound holds.

    It relaxes up to `width` nodes at a time.
    """
    serial, best, cutoff = count(0, -1), None, math.inf
    queue = [(-math.inf, next(serial), root)]
    while queue and queue[0][0] < cutoff:
        taken: list[tuple[float, int, Floats]] = []
        while queue and queue[0][0] < cutoff and len(taken) < width:
            taken.append(heapq.heappop(queue))
        most_nodes -= len(taken)
        if most_nodes < 0 or limits.seconds <= 0:
            return Status.NOT_CONVERGED, None
        for (inherited, _, node), (status, bound, x) in zip(taken, relax([node for *_, node in taken])):
            if status not in (Status.OPTIMAL, Status.INFEASIBLE):
                return status if node is root else Status.NOT_CONVERGED, None
            if status == Status.INFEASIBLE or bound >= cutoff:
                continue
            values = np.clip(x[rounding.columns], *node)
            distance = abs(values - np.round(values))
            if distance.max() <= INTEGRAL and rounding.is_harmless(x[None], theta[None])[0]:
                best, cutoff = x, bound - limits.gap * abs(bound)
                continue
            children = _split(node, values, distance)
            if not children:
                return Status.NOT_CONVERGED, None
            level = inherited if bound - inherited <= 0.1 * limits.gap * abs(bound) else bound
            for child in children:
                heapq.heappush(queue, (level, next(serial), child))
    return Status.INFEASIBLE if best is None else Status.OPTIMAL, best


def _split(node: Floats, values: Floats, distance: Floats) -> list[Floats]:
    """Split on the most fractional column. The upper child is last, so it is tried first."""
    j = int(distance.argmax())
    if distance[j] == 0:  # the relaxation leans on a limit that it breaks within its tolerance
        return []
    below, above = node.copy(), node.copy()
    below[1, j], above[0, j] = math.floor(values[j]), math.ceil(values[j])
    return [child for child in (below, above) if child[0, j] <= child[1, j]]

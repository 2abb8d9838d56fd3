"""Integer models with a curved objective, which HiGHS does not take. Their nodes are solved in batches."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Bounds, Curve, Floats, Form
from dslc.runtime.branching import Limits, Result, Rounding, branch_and_bound
from dslc.runtime.relaxation import Relaxation, with_more_inputs
from dslc.runtime.solver import OBJECTIVE, STATUS
from dslc.status import Status

NODES_AT_A_TIME, MOST_NODES = 32, 1_000_000
ACCURACY = 1e-9  # of the kernel's objective


class CurvedSearch:
    def __init__(self, form: Form, rounding: Rounding) -> None:
        bare = replace(form, offset=sparse.csr_array(form.offset.shape))
        self._rounding, self._relaxation = rounding, Relaxation(_with_branching_bounds(bare))
        self._offset = form.offset
        # A curve that is infinite at 0 needs at least 1, and a node that allowed only 0 would not converge.
        terms = form.terms
        steep = (terms.curves == Curve.NEG_LOG) | ((terms.curves == Curve.POWER) & (terms.powers < 0))
        lower = np.where(np.isin(rounding.columns, terms.columns[steep]), 1.0, -np.inf)
        self._root = np.array([lower, np.full_like(lower, np.inf)])

    def solve(self, theta: Floats, limits: Limits) -> Result:
        # A constant counts towards a gap that the user allows, but must not blunt an exact search.
        offset = (self._offset @ np.append(theta, 1.0))[0] if limits.gap else 0.0

        def relax(nodes: list[Floats]) -> list[tuple[Status, float, Floats]]:
            points, states = self._relaxation(np.array([np.concatenate([theta, n[0], -n[1]]) for n in nodes]))
            return [
                (Status(int(state[STATUS])), state[OBJECTIVE] + offset, x) for state, x in zip(states, points)
            ]

        limits = limits.no_finer_than(ACCURACY)
        return branch_and_bound(relax, self._rounding, theta, self._root, limits, NODES_AT_A_TIME, MOST_NODES)


def _with_branching_bounds(form: Form) -> Form:
    """The form with a further lower and upper limit on each integer column, which are appended to theta."""
    columns = np.flatnonzero(form.integer)
    form, extra = with_more_inputs(form, 2 * len(columns))
    bounded = np.concatenate([form.bounds.columns, columns, columns])
    signs = np.concatenate([form.bounds.signs, np.repeat([1.0, -1.0], len(columns))])
    limits, order = sparse.vstack([form.bounds.limits, extra], "csr"), np.argsort(bounded, kind="stable")
    return replace(form, bounds=Bounds(bounded[order], signs[order], limits[order]))

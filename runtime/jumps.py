"""Which inputs can make the optimum jump, and the maps through which those get the surrogate gradient."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dslc.program import Flags, Floats, Form
from dslc.runtime.kernels.layout import Plan
from dslc.runtime.kernels.surrogate import Guide
from dslc.runtime.kernels.vectors import Map
from dslc.runtime.nullspace import SEED, equalities, null_vector
from dslc.runtime.planning import is_linear

ACROSS = 1e-5  # a cost with less than this share of its terms along a direction only crosses it


@dataclass(frozen=True)
class Jumps:
    """The way from some inputs through the costs to some outputs. All the maps are linear."""

    guide: Guide
    to_costs: Map  # from theta
    to_outputs: Map  # from x
    from_outputs: Map  # the transposes of those two
    from_costs: Map
    other_data: Map  # theta to the data, by every other way
    alone: bool  # no other way moves x

    @classmethod
    def of(cls, form: Form, plan: Plan, outputs: sparse.csr_array) -> Self | None:
        """For the outputs `outputs @ [x, 1]`, unless no input can make them jump."""
        jumping = jumping_inputs(form, outputs)
        if not jumping.any():
            return None
        costs, linear = form.c[:, :-1] @ sparse.diags_array(1.0 * jumping), outputs[:, :-1]
        data, own = plan.data, form.c.shape[0] - form.slacks
        # The data begin with the offset, which moves nothing, and the costs.
        first, last = data.starts[1], data.starts[1 + form.c.shape[0]]
        kept = np.arange(len(data.values)) >= first
        kept[first:last] = ~jumping[data.columns[first:last]]

        # A slack stands for a whole row, and with one column's weight the row would seem tight to every cost.
        weights, lengths = np.ones(form.c.shape[0]), np.bincount(form.A.rows)
        weights[own:] = np.sqrt(np.maximum(lengths[form.A.rows[form.A.columns >= own]] - 1, 1))
        guide = Guide(weights, costs @ np.random.default_rng(SEED).normal(size=len(jumping)))
        return cls(
            guide,
            to_costs=Map.linear(costs),
            to_outputs=Map.linear(linear),
            from_outputs=Map.linear(linear.T),
            from_costs=Map.linear(costs.T),
            other_data=replace(data.linear_part(), values=data.values * kept),
            alone=not kept.any(),
        )


def jumping_inputs(form: Form, outputs: sparse.csr_array) -> Flags:
    """The entries of theta that move the cost along a direction which has no curvature and moves an output.

    Directions count together if constraints join them, as they do a kink's height and its argument.
    """
    costs = sparse.coo_array(form.c[:, :-1])
    if not costs.nnz or not len(form.bounds.columns):  # without a bound, such a cost has no optimum
        return np.zeros(costs.shape[1], dtype=bool)
    if is_linear(form):
        return np.bincount(costs.col, minlength=costs.shape[1]) > 0
    direction = _flat_direction(form)
    flat = direction != 0
    group = _groups(form, flat)
    seen = np.isin(group, group[flat & (abs(outputs[:, :-1]).sum(0) > 0)])
    along = np.where(flat & seen, direction, 0.0)
    return np.asarray(abs(along @ costs) > ACROSS * (abs(along) @ abs(costs)))


def _flat_direction(form: Form) -> Floats:
    """A random direction with no curvature that the equalities allow, for parameters in general position."""
    (n, width), Q = form.c.shape, form.Q
    known = np.append(np.random.default_rng(SEED + 1).uniform(1, 2, width - 1), 1.0)
    free, direction = np.setdiff1d(np.arange(n - form.slacks), form.terms.columns), np.zeros(n)
    if len(free):
        upper = sparse.csr_array((Q.values @ known, (Q.rows, Q.columns)), (n, n))
        direction[free] = null_vector(equalities(form, form.A.values @ known)[:, free], upper[free][:, free])
    return direction


def _groups(form: Form, chosen: Flags) -> np.ndarray:
    """A label for each column. Chosen ones share it if a chain of rows or entries of Q joins them."""
    A, Q, n = form.A, form.Q, len(chosen)
    ends = np.array([np.append(A.columns, Q.columns), np.append(n + A.rows, Q.rows)])
    nodes = np.append(chosen, np.ones(form.b.shape[0], dtype=bool))
    ends = ends[:, nodes[ends].all(0)]
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][:n]

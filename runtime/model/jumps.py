"""Which inputs can make the optimum jump, and the maps through which those get the surrogate gradient."""

from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np
from scipy import sparse

from dslc.program import Flags, Floats, Form, Program, conic_columns, is_linear
from dslc.program.instance import with_one
from dslc.runtime.ipm.layout import Plan
from dslc.runtime.ipm.surrogate import Guide
from dslc.runtime.linalg.nullspace import SEED, equalities, null_vector
from dslc.runtime.simd.vectors import Map

ACROSS = 1e-5  # a cost is orthogonal to a direction if its terms along it cancel to within this share
# Operations whose entries each keep one sign: always, and if those of their arguments do.
ONE_SIGNED = ("constant", "abs", "exp", "softplus", "norm")
SIGN_KEEPING = ("reshape", "gather", "neg", "mul", "reciprocal", "power")


@dataclass(frozen=True)
class Jumps:
    """The way from some inputs through the costs to some outputs. All the maps are linear."""

    parameters: list[int]  # the positions of those that the inputs come from
    guide: Guide
    to_costs: Map  # from theta
    to_outputs: Map  # from x
    from_outputs: Map  # the transposes of those two
    from_costs: Map
    other_data: Map  # theta to the data, by every other way
    has_exact_part: bool  # some other way moves x

    @classmethod
    def of(cls, program: Program, plan: Plan, outputs: sparse.csr_array) -> Self | None:
        """For the outputs `outputs @ [x, 1]`, unless no input can make them jump."""
        form = program.form
        jumping = jumping_inputs(program, outputs)
        if not jumping.any():
            return None
        costs = form.c[:, :-1] @ sparse.diags_array(1.0 * jumping)
        linear = outputs[:, :-1]

        data = plan.data
        # The data begin with the offset, which moves nothing, and the costs.
        first = data.starts[1]
        last = data.starts[1 + form.c.shape[0]]
        kept = np.arange(len(data.values)) >= first
        kept[first:last] = ~jumping[data.columns[first:last]]

        # A slack stands for a whole row, so its barrier weighs as the square root of the row's length.
        # With the weight of one column, any cost would push the row to its limit.
        own = form.c.shape[0] - form.slacks
        lengths = np.bincount(form.A.rows)
        weights = np.ones(form.c.shape[0])
        weights[own:] = np.sqrt(np.maximum(lengths[form.A.rows[form.A.columns >= own]] - 1, 1))
        guide = Guide(weights, costs @ np.random.default_rng(SEED).normal(size=len(jumping)))
        return cls(
            program.parameters_in(sparse.csr_array(jumping[None])),
            guide,
            to_costs=Map.linear(costs),
            to_outputs=Map.linear(linear),
            from_outputs=Map.linear(linear.T),
            from_costs=Map.linear(costs.T),
            other_data=replace(data.linear_part(), values=data.values * kept),
            has_exact_part=bool(kept.any()),
        )


def jumping_inputs(program: Program, outputs: sparse.csr_array) -> Flags:
    """The entries of theta that move the cost along a direction which has no curvature and moves an output.

    Directions count together if constraints join them, as they do a kink's height and its argument.
    An entry that keeps its sign and is a group's only cost just scales it, which leaves its optimum in place.
    """
    form = program.form
    costs = sparse.coo_array(form.c[:, :-1])
    if not costs.nnz or not _has_flat_faces(program):
        return np.zeros(costs.shape[1], dtype=bool)
    if is_linear(form):
        return np.bincount(costs.col, minlength=costs.shape[1]) > 0
    direction = _flat_direction(form)
    flat = direction != 0
    group = _groups(form, flat)
    seen = np.isin(group, group[flat & (abs(outputs[:, :-1]).sum(0) > 0)])
    columns = np.flatnonzero(flat & seen)
    along = sparse.csr_array((direction[columns], (group[columns], columns)), (group.max() + 1, len(flat)))
    # Each pair is a group and an entry of [theta, 1] that has a cost along it.
    groups, entries = (abs(along @ form.c) > ACROSS * (abs(along) @ abs(form.c))).nonzero()
    scaling = (np.bincount(groups)[groups] == 1) & np.append(_signed_inputs(program), True)[entries]
    return np.bincount(entries[~scaling], minlength=form.c.shape[1])[:-1] > 0


def _has_flat_faces(program: Program) -> bool:
    """Whether some bound does more than cap the height of a curved cone, as that in `norm(x) <= 1` does."""
    form, A = program.form, program.form.A
    heights = np.setdiff1d(conic_columns(form), program.primal.indices)
    capping = np.isin(A.rows, A.rows[np.isin(A.columns, heights)]) & (
        A.columns >= form.c.shape[0] - form.slacks
    )
    return len(np.setdiff1d(form.bounds.columns, np.append(heights, A.columns[capping]))) > 0


def _signed_inputs(program: Program) -> Flags:
    """The entries of theta that are known never to change sign."""
    graph = program.graph
    signed: list[bool] = []
    weights = {_multiple_of(program, c.node) for c in program.conditions if c.requirement == "nonneg"}
    for position, node in enumerate(graph):
        if node.operation == "parameter":
            declared = program.parameters[int(node.options[0])]
            limits = (declared.lower, 1), (declared.upper, -1)
            known = any(limit is not None and (sign * limit >= 0).all() for limit, sign in limits)
        elif node.operation == "power" and float(node.options[0]) % 2 != 1:
            known = True
        else:
            known = node.operation in SIGN_KEEPING and all(signed[k] for k in node.arguments)
        signed.append(known or node.operation in ONE_SIGNED or position in weights)
    return np.repeat([signed[k] for k in program.inputs], [prod(graph[k].shape) for k in program.inputs])


def _multiple_of(program: Program, position: int) -> int | None:
    """The node of one number, if there is one, of which each entry of this node is a multiple."""
    while (node := program.graph[position]).operation in ("reshape", "gather", "linear"):
        if prod(node.shape) == 1 and position in program.inputs:
            break
        (position,) = node.arguments
    return position if prod(node.shape) == 1 else None


def _flat_direction(form: Form) -> Floats:
    """A random direction with no curvature that the equalities allow, for parameters in general position."""
    n, width = form.c.shape
    Q = form.Q
    known = with_one(np.random.default_rng(SEED + 1).uniform(1, 2, width - 1))
    free = np.setdiff1d(np.arange(n - form.slacks), form.terms.columns)
    direction = np.zeros(n)
    if len(free):
        upper = sparse.csr_array((Q.values @ known, (Q.rows, Q.columns)), (n, n))
        direction[free] = null_vector(equalities(form, form.A.values @ known)[:, free], upper[free][:, free])
    return direction


def _groups(form: Form, chosen: Flags) -> np.ndarray:
    """A label for each column. Chosen ones share it if a chain of rows or entries of Q joins them."""
    from scipy.sparse.csgraph import connected_components  # slow to import, and an LP does without

    A = form.A
    Q = form.Q
    n = len(chosen)
    ends = np.array([np.append(A.columns, Q.columns), np.append(n + A.rows, Q.rows)])
    nodes = np.append(chosen, np.ones(form.b.shape[0], dtype=bool))
    ends = ends[:, nodes[ends].all(0)]
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][:n]

"""The second stage of a decision: the model in which some variables are fixed, and the rest can respond.

Each column of a committed variable becomes free, and a new row holds it at a new input. So the derivative in
that input is an ordinary one in b.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from dslc.errors import InputError
from dslc.program import Flags, Floats, Form, Indices, Matrix, Node, Program, Stated
from dslc.program.names import starts_of
from dslc.program.parts import cone_heads, restricted, some_terms
from dslc.program.reachability import parameters_of
from dslc.program.recovery import stated_of
from dslc.runtime.ipm.relaxation import with_more_inputs

IN_A_CONSTRAINT = "is in a constraint, so a decision for one value may be infeasible for another"
NAME_THE_COMMITTED = "name the variables that are decided before it is known, with commit=[...]"


def committed_variables(program: Program, commit: Any) -> tuple[int, ...]:
    """The positions of the variables that `commit` gives, by name or as CVXPY's objects."""
    names = [variable.name for variable in program.variables]
    choices = f"the model has {', '.join(f'`{name}`' for name in names)}"
    positions = set()
    for item in commit if isinstance(commit, list | tuple | set | frozenset) else [commit]:
        name = item.name() if callable(getattr(item, "name", None)) else item
        if not isinstance(name, str) or names.count(name) != 1:
            raise InputError(f"`commit` has {name!r}, which is not the name of one variable: {choices}")
        positions.add(names.index(name))
    if not positions:
        raise InputError(f"`commit` must name at least one variable: {choices}")
    return tuple(sorted(positions))


def committed_entries(program: Program, committed: Iterable[int]) -> Flags:
    """Which of all the variables' entries are committed."""
    chosen = np.isin(np.arange(len(program.variables)), list(committed))
    return chosen.repeat(np.diff(starts_of(program.variables)))


def recourse_program(
    program: Program, committed: Flags, differing: Iterable[int] | None
) -> tuple[Program, Indices] | None:
    """The second stage, and the entries of the variables with which its theta ends. None if nothing is left.

    The first stage met its constraints, so those which hold only committed variables are left out, unless
    they hold one of the `differing` parameters. One that binds would leave no interior. None keeps them all.
    """
    stated = stated_of(program)
    linear = stated.primal[:, :-1].tocoo()  # an entry is a constant, or moves with one column
    held = np.flatnonzero(committed[linear.row])
    held = held[np.unique(linear.col[held], return_index=True)[1]]
    entries, fixed = linear.row[held].astype(np.int64), linear.col[held].astype(np.int64)

    is_fixed = np.isin(np.arange(linear.shape[1]), fixed)
    responds = np.isin(np.arange(linear.shape[1]), linear.col) & ~is_fixed
    rows, bounds, columns = _needed(stated.form, is_fixed, responds, _changes(program, differing))
    if not (rows.any() or bounds.any() or responds.any()):
        return None

    form = replace(
        stated.form, terms=some_terms(stated.form.terms, ~is_fixed), integer=stated.form.integer & ~is_fixed
    )
    form = _fixing(
        restricted(form, rows, bounds, columns),
        (columns.cumsum() - 1)[fixed],
        linear.data[held],
        stated.primal[:, [-1]].toarray()[entries, 0],
    )
    primal = stated.primal[:, np.flatnonzero(np.append(columns, True))]
    row_owners, bound_owners = np.split(stated.owners, [len(rows)])
    owners = np.concatenate([row_owners[rows], program.dual.shape[0] + entries, bound_owners[bounds]])
    graph = (*program.graph, Node("constant", (len(fixed),), data=np.zeros(len(fixed))))  # for the new inputs
    second = replace(
        program,
        graph=graph,
        inputs=(*program.inputs, len(graph) - 1),
        form=form,
        primal=primal,
        stated=Stated(form, primal, owners, stated.functions, stated.bound_duals),
    )
    return second, entries


def _changes(program: Program, differing: Iterable[int] | None) -> Floats | None:
    """1 for each entry of [theta, 1] that depends on one of the parameters, and else 0."""
    if differing is None:
        return None
    changed = set(differing)
    moved = [not changed.isdisjoint(parameters_of(program.graph, [node])) for node in program.inputs]
    return np.repeat([*moved, 0.0], [*(prod(program.graph[node].shape) for node in program.inputs), 1])


def _needed(
    form: Form, is_fixed: Flags, responds: Flags, changes: Floats | None
) -> tuple[Flags, Flags, Flags]:
    """The rows, bounds and columns that are joined to a column which responds, or to data that change."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    A, Q, bounds = form.A, form.Q, form.bounds
    n, m = len(is_fixed), form.b.shape[0]
    if changes is None:
        return np.ones(m, bool), np.ones(len(bounds.columns), bool), np.ones(n, bool)

    # The nodes are the columns and then the rows. A fixed column joins nothing.
    in_cones = np.arange(n - form.cones.entries, n)
    heads = cone_heads(form).repeat(form.cones.sizes)
    ends = np.array([np.r_[A.columns, Q.columns, in_cones], np.r_[n + A.rows, Q.rows, heads]])
    ends = ends[:, ~np.append(is_fixed, np.zeros(m, bool))[ends].any(0)]
    edges = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n + m, n + m))
    group = connected_components(edges, directed=False)[1]

    changed_bounds = abs(bounds.limits) @ changes > 0
    sources = np.r_[
        np.flatnonzero(responds),
        bounds.columns[changed_bounds & ~is_fixed[bounds.columns]],
        n + A.rows[abs(A.values) @ changes > 0],
        n + np.flatnonzero(abs(form.b) @ changes > 0),
    ]
    columns, rows = np.split(np.isin(group, group[sources]), [n])
    return rows, columns[bounds.columns] | changed_bounds, columns | is_fixed


def _fixing(form: Form, columns: Indices, factors: Floats, constants: Floats) -> Form:
    """The form with the rows `factors * x[columns] + constants = ` new inputs."""
    form, inputs = with_more_inputs(form, len(columns))
    width = inputs.shape[1]
    one = sparse.eye_array(1, width, k=width - 1, format="csr")
    rows = np.append(form.A.rows, form.b.shape[0] + np.arange(len(columns)))
    columns = np.append(form.A.columns, columns)
    values = sparse.vstack([form.A.values, sparse.csr_array(factors[:, None]) @ one], "csr")
    order = np.lexsort((rows, columns))
    b = sparse.vstack([form.b, inputs - sparse.csr_array(constants[:, None]) @ one], "csr")
    return replace(form, A=Matrix(rows[order], columns[order], values[order]), b=b)

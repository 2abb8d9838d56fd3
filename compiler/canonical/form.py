"""Write a model as a first `Stage`, in which every inequality has a slack column and one bound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical.convexity import Pressure
from dslc.compiler.canonical.draft import FEW_TERMS, Draft
from dslc.compiler.canonical.expand import Expander
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.origins import Origins, Provenance, Source, blame
from dslc.compiler.problem import Leaf, Problem, Relation
from dslc.compiler.stage import Curves, Stage, marked
from dslc.program import Constraint, Flags, Indices, Variable


def canonicalise(problem: Problem) -> tuple[Stage, Theta, Provenance]:
    """Atoms become rows, and inequalities get slacks."""
    draft = Draft(problem.graph)
    expander = Expander(problem.graph, draft)
    integer = []
    for unknown in problem.unknowns:
        with blame(unknown.culprit):
            integer.append(_declare(expander, unknown.declaration, unknown.leaf))
    values = Biaffine.join([expander.expand(unknown.leaf.node) for unknown in problem.unknowns])

    for relation in problem.relations:
        with draft.working_on(relation.culprit, relation.right):
            _impose(expander, relation)

    objective = problem.objective
    with draft.working_on(objective.culprit, objective.node):
        draft.minimise(expander.expand(objective.node) * (-1.0 if objective.maximise else 1.0))
    draft.define_atoms()
    expander.vectors.clear()  # which lowers the peak of memory in `_assemble`
    constraints = [relation.declaration for relation in problem.relations]
    stage, origins = _assemble(draft, values, _joined(integer), constraints)
    return stage, draft.theta, origins


def _declare(expander: Expander, variable: Variable, leaf: Leaf) -> Indices:
    """Give a variable its columns and limits, and return the columns that are integer."""
    draft, entry = expander.draft, expander.graph.positions(variable.shape)
    present = np.flatnonzero(leaf.pattern)
    source = Source("variable", variable.name.__str__, variable.shape, variable.labels)
    if leaf.structure:
        own, which = np.unique(np.minimum(entry, entry.mT).ravel()[present], return_inverse=True)
        columns = draft.columns(draft.source(source), own).take(which)
    else:
        columns = draft.columns(draft.source(source), present)
    expander.vectors[leaf.node] = columns.sum_into(present, entry.size)
    attribute = draft.source(replace(source, kind="attribute"))
    for side, limits in ((1.0, leaf.lower), (-1.0, leaf.upper)):
        for limit in limits:
            draft.constrain(
                (expander.expand(limit).take(present) - columns) * side, False, attribute, present
            )
    return columns.column[leaf.integer.ravel()[present]]


def _impose(expander: Expander, relation: Relation) -> None:
    """Add a constraint's rows. `max(a, b) <= r` needs no column: it is `a <= r` and `b <= r`."""
    g, draft, constraint = expander.graph, expander.draft, relation.declaration
    source = draft.source(Source("constraint", constraint.name.__str__, constraint.shape, constraint.labels))
    left, right = relation.left, relation.right
    entries = np.arange(g.size(left))
    if constraint.equality:
        rows = expander.expand(left) - expander.expand(right)
    else:
        if g.nodes[right].operation == "neg" and not expander.is_maximum(left):
            left, right = g.neg(right), g.neg(left)
        expander.expand(left)
        pieces, entries = expander.pieces(left, entries)
        rows = pieces - draft.compact(expander.expand(right), entries, FEW_TERMS).take(entries)
    draft.use(rows, Pressure.BOTH if constraint.equality else Pressure.DOWN)
    draft.constrain(rows, constraint.equality, source, entries)


def _joined(parts: Sequence[Indices]) -> Indices:
    return np.concatenate([np.zeros(0, np.int64), *parts])


def _assemble(
    draft: Draft, values: Biaffine, integer: Indices, constraints: Sequence[Constraint]
) -> tuple[Stage, Provenance]:
    rows = Biaffine.join([block.vector for block in draft.rows])
    sizes = [block.vector.size for block in draft.rows]
    equality = np.array([block.equality for block in draft.rows], bool).repeat(sizes)
    source = np.array([block.source for block in draft.rows], np.int64).repeat(sizes)
    row_origins = Origins(draft.sources, source, _joined([block.entries for block in draft.rows]))
    inequalities = np.flatnonzero(~equality)
    own = draft.roles.size  # the columns that are not slacks
    k = len(inequalities)
    m, n = rows.size, own + k
    slacks = own + np.arange(k)
    slack = np.full(m, -1)
    slack[inequalities] = slacks

    shift = rows.shift()
    cost = Biaffine.sum(draft.costs)
    hessian = Biaffine.sum([Biaffine.simple(0), *draft.hessians])
    curves = _curves(draft.curves)
    # A placeholder that is in no row, cost or variable is left out of the form.
    held = marked(n + 1, values.column, rows.column, cost.column, slacks)[:-1]
    curved = marked(n, hessian.entry, hessian.column, curves.columns)
    lengths = [math.prod(constraint.shape) for constraint in constraints]
    stage = Stage(
        offset=cost.shift(),
        c=cost.coefficients(n),
        Q=hessian,
        curves=curves,
        curved=curved,
        integer=marked(n, integer),
        A=rows.where(rows.column != ONE),
        slack=slack,
        b=-shift.where(equality[shift.entry]),
        # a'x + h <= 0 is a'x - s = 0 with -s >= h.
        bounded=slacks,
        signs=-np.ones(k),
        limits=shift.take(inequalities),
        has_row=np.ones(m, bool),
        has_column=held | curved,
        has_bound=np.ones(k, bool),
        fixed=np.zeros(n),
        primal=values,
        dual=_dual_map(row_origins, equality, lengths),
        clipped=np.array([not constraint.equality for constraint in constraints], bool).repeat(lengths),
    )
    bound_origins, columns = row_origins.take(inequalities), np.arange(own)
    column_origins = Origins(draft.sources, draft.source_of[columns], draft.entry_of[columns])
    return stage, (row_origins, column_origins + bound_origins, bound_origins)


def _curves(parts: Sequence[Curves]) -> Curves:
    return Curves(
        _joined([part.columns for part in parts]),
        _joined([part.curves for part in parts]),
        np.concatenate([np.zeros(0), *(part.powers for part in parts)]),
        Biaffine.join([part.weights for part in parts]),
        Biaffine.join([part.shifts for part in parts]),
    )


def _dual_map(rows: Origins, equality: Flags, lengths: list[int]) -> Biaffine:
    """The dual of an equality is -y, and that of an inequality the sum of its pieces' z."""
    is_constraint = np.array([source.kind == "constraint" for source in rows.sources], bool)
    starts = np.zeros(len(rows.sources), np.int64)
    starts[is_constraint] = np.cumsum([0, *lengths])[:-1]
    multiplier = np.where(equality, np.arange(len(rows)), len(rows) + (~equality).cumsum() - 1)
    each = Biaffine.simple(len(rows), multiplier, value=(1.0 - 2 * equality) * is_constraint[rows.source])
    return each.sum_into(starts[rows.source] + rows.entry, sum(lengths))

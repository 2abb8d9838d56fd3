"""Write a model as a first `Stage`, in which every inequality has a slack column and one bound."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical.draft import Draft, Rows
from dslc.compiler.canonical.expand import Expander
from dslc.compiler.canonical.squares import define_squares
from dslc.compiler.canonical.statements import declare, impose
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.origins import Kind, Origins, Provenance, Source, blame
from dslc.compiler.problem import Membership, Problem
from dslc.compiler.stage import Curves, Stage, marked
from dslc.program import NO_CONES, Cones, Constraint, Flags, Indices, Variable


def canonicalise(problem: Problem) -> tuple[Stage, Theta, Provenance]:
    """Atoms become rows, and inequalities get slacks."""
    draft = Draft(problem.graph)
    expander = Expander(problem.graph, problem.rules, draft, {})
    integer = []
    for unknown in problem.unknowns:
        with blame(unknown.culprit):
            integer.append(declare(expander, unknown.leaf, _source("variable", unknown.declaration)))
    values = Biaffine.join([expander.expand(unknown.leaf.node) for unknown in problem.unknowns])

    for relation in problem.relations:
        statement = relation.statement
        node = statement.node if isinstance(statement, Membership) else statement.right
        with draft.working_on(relation.culprit, node):
            impose(expander, statement, draft.source(_source("constraint", relation.declaration)))

    objective = problem.objective
    with draft.working_on(objective.culprit, objective.node):
        draft.minimise(expander.expand(objective.node) * (-1.0 if objective.maximise else 1.0))
    draft.define_atoms()
    with blame(objective.culprit):
        define_squares(draft)
    expander.vectors.clear()  # which lowers the peak of memory in `_assemble`
    constraints = [relation.declaration for relation in problem.relations]
    stage, origins = _assemble(draft, values, _joined(integer), constraints)
    return stage, draft.theta, origins


def _source(kind: Kind, declaration: Variable | Constraint) -> Source:
    return Source(kind, declaration.name.__str__, declaration.shape, declaration.labels)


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
    conic = np.array([block.cones is not None for block in draft.rows], bool).repeat(sizes)
    inequalities = np.flatnonzero(~equality)
    slacked = np.concatenate([inequalities, np.flatnonzero(conic)])
    own = draft.roles.size  # the columns that are not slacks
    k = len(inequalities)
    m, n = rows.size, own + len(slacked)
    slacks = own + np.arange(len(slacked))
    slack = np.full(m, -1)
    slack[slacked] = slacks

    shift = rows.shift()
    cost = Biaffine.sum(draft.costs)
    hessian = Biaffine.sum([Biaffine.simple(0), *draft.hessians])
    curves = _curves(draft.curves)
    # A placeholder that is in no row, cost or variable is left out of the form.
    held = marked(n + 1, values.column, rows.column, cost.column, slacks)[:-1]
    curved = marked(n, hessian.entry, hessian.column, curves.columns)
    lengths = [math.prod(constraint.shape) for constraint in constraints]
    A = rows.where(rows.column != ONE)
    bound_duals = _bound_duals(A, row_origins, inequalities)
    clipped = np.array([constraint.inequality for constraint in constraints], bool).repeat(lengths)
    stage = Stage(
        offset=cost.shift(),
        c=cost.coefficients(n),
        Q=hessian,
        curves=curves,
        curved=curved,
        integer=marked(n, integer),
        A=A,
        slack=slack,
        conic=conic,
        cones=_cones([block.cones for block in draft.rows if block.cones]),
        b=-shift.where(equality[shift.entry]),
        # a'x + h <= 0 is a'x - s = 0 with -s >= h.
        bounded=slacks[:k],
        signs=-np.ones(k),
        limits=shift.take(inequalities),
        has_row=np.ones(m, bool),
        has_column=held | curved,
        has_bound=np.ones(k, bool),
        fixed=np.zeros(n),
        primal=values,
        dual=Biaffine.join([_dual_map(draft.rows, row_origins, equality, conic, lengths), bound_duals]),
        constraints=len(clipped),
        clipped=np.append(clipped, np.ones(bound_duals.size, bool)),
    )
    bound_origins, columns = row_origins.take(inequalities), np.arange(own)
    column_origins = Origins(draft.sources, draft.source_of[columns], draft.entry_of[columns])
    return stage, (row_origins, column_origins + row_origins.take(slacked), bound_origins)


def _curves(parts: Sequence[Curves]) -> Curves:
    return Curves(
        _joined([part.columns for part in parts]),
        _joined([part.curves for part in parts]),
        np.concatenate([np.zeros(0), *(part.powers for part in parts)]),
        Biaffine.join([part.weights for part in parts]),
        Biaffine.join([part.shifts for part in parts]),
    )


def _cones(parts: Sequence[Cones]) -> Cones:
    parts = [NO_CONES, *parts]
    return Cones(
        _joined([part.kinds for part in parts]),
        _joined([part.sizes for part in parts]),
        np.concatenate([part.powers for part in parts]),
    )


def _bound_duals(A: Biaffine, rows: Origins, inequalities: Indices) -> Biaffine:
    """The z of the lower and of the upper limit that each entry of a variable is declared with."""
    bounds = np.flatnonzero(rows.are("attribute")[inequalities])
    at = inequalities[bounds]
    upper = A.count(A.value > 0)[at] > 0
    sides = 2 * rows.joined("attribute")[at] + upper
    return Biaffine.simple(len(at), len(rows) + bounds).sum_into(sides, 2 * rows.total("attribute"))


def _dual_map(
    blocks: Sequence[Rows], rows: Origins, equality: Flags, conic: Flags, lengths: list[int]
) -> Biaffine:
    """An equality's dual is -y, an inequality's the sum of its pieces' z, and a cone's its `duals` of y."""
    is_constraint = np.array([source.kind == "constraint" for source in rows.sources], bool)
    starts = np.zeros(len(rows.sources), np.int64)
    starts[is_constraint] = np.cumsum([0, *lengths])[:-1]
    multiplier = np.where(equality, np.arange(len(rows)), len(rows) + (~equality).cumsum() - 1)
    each = Biaffine.simple(
        len(rows), multiplier, value=(1.0 - 2 * equality) * (is_constraint[rows.source] & ~conic)
    )
    parts = [each.sum_into(starts[rows.source] + rows.entry, sum(lengths))]
    for block, first in zip(blocks, np.cumsum([0, *(block.vector.size for block in blocks)])):
        if (duals := block.duals) and is_constraint[block.source]:
            entries = starts[block.source] + duals.column
            parts.append(Biaffine.of(sum(lengths), entries, first + duals.entry, duals.slot, duals.value))
    return Biaffine.sum(parts)

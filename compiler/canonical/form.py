"""Write a model as a first `Stage`, in which every inequality has a slack column and one bound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical.draft import FEW_TERMS, Draft
from dslc.compiler.canonical.expand import Expander
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.frontend.model import Model
from dslc.compiler.frontend.reader import Leaf, Reader, Relation
from dslc.compiler.origins import Origins, Provenance, Source, blame
from dslc.compiler.stage import Curves, Stage, marked
from dslc.program import Constraint, Flags, Indices, Variable


@dataclass(frozen=True)
class Canonical:
    """What a `Program` and its trace need beside the stages."""

    origins: Provenance
    theta: Theta
    objective: int
    variables: tuple[Variable, ...]
    constraints: tuple[Constraint, ...]


def canonicalise(model: Model, reader: Reader, variables: Sequence[cp.Variable]) -> tuple[Stage, Canonical]:
    """Atoms become rows, and inequalities get slacks."""
    draft = Draft(reader.graph)
    expander = Expander(reader.graph, draft)
    declared = [Variable(v.name(), v.shape, model.labels.get(v.id, ())) for v in variables]
    integer = []
    for variable, declaration in zip(variables, declared):
        with blame(variable):
            integer.append(_declare(expander, declaration, reader.leaf(variable)))
    values = Biaffine.join([expander.expand(reader.leaf(variable).node) for variable in variables])

    constraints = []
    for position, constraint in enumerate(model.problem.constraints):
        with blame(constraint):
            draft.work_on(constraint)
            relation = reader.relation(constraint)
            name = model.constraint_names.get(constraint.id) or constraint.label or f"constraint{position}"
            labels = model.labels.get(constraint.id, ())
            constraints.append(Constraint(name, constraint.shape, relation.equality, labels))
            _impose(
                expander, relation, draft.source(Source("constraint", name.__str__, constraint.shape, labels))
            )

    goal = model.problem.objective
    draft.work_on(goal)
    with blame(goal):
        objective = reader.graph.reshape(reader.read(goal.expr), ())
        draft.minimise(expander.expand(objective) * (-1.0 if isinstance(goal, cp.Maximize) else 1.0))
    draft.define_atoms()
    expander.vectors.clear()  # a lower peak of memory is also faster
    stage, origins = _assemble(draft, values, _joined(integer), constraints)
    return stage, Canonical(origins, draft.theta, objective, tuple(declared), tuple(constraints))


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


def _impose(expander: Expander, relation: Relation, source: int) -> None:
    """Add a constraint's rows. A maximum that is limited from above needs no column: its pieces are."""
    g, left, right = expander.graph, relation.left, relation.right
    entries = np.arange(g.size(left))
    if relation.equality:
        rows = expander.expand(left) - expander.expand(right)
    else:
        if g.nodes[right].operation == "neg" and not expander.is_maximum(left):
            left, right = g.neg(right), g.neg(left)
        expander.expand(left)
        pieces, entries = expander.pieces(left, entries)
        rows = pieces - expander.draft.compact(expander.expand(right), entries, FEW_TERMS).take(entries)
    expander.draft.demand(rows, 0 if relation.equality else 1)
    expander.draft.constrain(rows, relation.equality, source, entries)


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
    m, own, k = rows.size, draft.roles.size, len(inequalities)
    n, slacks = own + k, own + np.arange(k)
    slack = np.full(m, -1)
    slack[inequalities] = slacks

    cost, shift = Biaffine.sum(draft.costs), rows.shift()
    hessian, curves = Biaffine.sum([Biaffine.simple(0), *draft.hessians]), _curves(draft.curves)
    # Placeholders that nothing holds any longer get no column.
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

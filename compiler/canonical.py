"""Write a model as a first `Form`, in which every inequality has a slack column and one bound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.draft import FEW_TERMS, Draft
from dslc.compiler.expand import Expander
from dslc.compiler.model import Model
from dslc.compiler.origins import Origins, Source
from dslc.compiler.reader import Leaf, Reader, Relation, blame
from dslc.compiler.stage import Stage
from dslc.compiler.theta import Theta
from dslc.program import Bounds, Constraint, Flags, Form, Indices, Terms, Variable


@dataclass(frozen=True)
class Canonical:
    """The first stage, and what a `Program` needs beside its form."""

    stage: Stage
    theta: Theta
    objective: int
    variables: tuple[Variable, ...]
    constraints: tuple[Constraint, ...]


def canonicalise(model: Model, reader: Reader, variables: Sequence[cp.Variable]) -> Canonical:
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
    stage = _assemble(draft, values, _joined(integer), constraints)
    return Canonical(stage, draft.theta, objective, tuple(declared), tuple(constraints))


def _declare(expander: Expander, variable: Variable, leaf: Leaf) -> Indices:
    """Give a variable its columns and limits, and return the columns that are integer."""
    draft, entry = expander.draft, expander.graph.positions(variable.shape)
    twin = np.minimum(entry, entry.swapaxes(-1, -2)) if leaf.structure else entry
    present = np.flatnonzero(leaf.pattern)
    own, which = np.unique(twin.ravel()[present], return_inverse=True)
    source = Source("variable", variable.name.__str__, variable.shape, variable.labels)
    columns = draft.columns(draft.source(source), own).take(which)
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


def _assemble(draft: Draft, values: Biaffine, integer: Indices, constraints: Sequence[Constraint]) -> Stage:
    slots, width = draft.theta.size, draft.roles.size
    rows = Biaffine.join([block.vector for block in draft.rows])
    sizes = [block.vector.size for block in draft.rows]
    equality = np.array([block.equality for block in draft.rows], bool).repeat(sizes)
    source = np.array([block.source for block in draft.rows], np.int64).repeat(sizes)
    row_origins = Origins(draft.sources, source, _joined([block.entries for block in draft.rows]))
    cost = Biaffine.sum(draft.costs)
    hessian = Biaffine.sum([Biaffine.simple(0), *draft.hessians])
    curved = _joined([part.columns for part in draft.curves])

    # Placeholders that nothing holds any longer get no column.
    held = np.zeros(width + 1, bool)
    held[np.r_[values.column, rows.column, cost.column, hessian.entry, hessian.column, curved]] = True
    kept, new = np.flatnonzero(held[:-1]), held.cumsum() - 1
    inequalities = np.flatnonzero(~equality)
    slacks = Biaffine.simple(len(inequalities), len(kept) + np.arange(len(inequalities)))
    m, n, k = rows.size, len(kept) + slacks.size, slacks.size

    linear = rows.where(rows.column != ONE)
    entries = replace(linear, column=new[linear.column]) - slacks.sum_into(inequalities, m)
    counts = [len(part.columns) for part in draft.curves]
    form = Form(
        offset=cost.shift().affine(slots),
        c=cost.coefficients(width).take(kept).sum_into(np.arange(len(kept)), n).affine(slots),
        Q=replace(hessian, entry=new[hessian.entry], column=new[hessian.column]).matrix(slots),
        terms=Terms(
            new[curved],
            np.array([part.curve for part in draft.curves], np.int64).repeat(counts),
            np.array([part.power for part in draft.curves], float).repeat(counts),
            Biaffine.join([part.weights for part in draft.curves]).affine(slots),
            Biaffine.join([part.shifts for part in draft.curves]).affine(slots),
        ),
        A=entries.matrix(slots),
        b=(-rows.shift() * equality).affine(slots),
        # a'x + h <= 0 is a'x - s = 0 with -s >= h.
        bounds=Bounds(slacks.column, -np.ones(k), rows.shift().take(inequalities).affine(slots)),
        integer=np.isin(np.arange(n), new[integer]),
        slacks=k,
    )

    bound_origins = row_origins.take(inequalities)
    lengths = [int(np.prod(constraint.shape)) for constraint in constraints]
    return Stage(
        form,
        primal=csr_array((values.value, (values.entry, new[values.column])), (values.size, n + 1)),
        dual=_dual_map(row_origins, equality, lengths, m + k + slots + 1),
        clipped=np.array([not constraint.equality for constraint in constraints], bool).repeat(lengths),
        rows=row_origins,
        columns=Origins(draft.sources, draft.source_of[kept], draft.entry_of[kept]) + bound_origins,
        bounds=bound_origins,
    )


def _dual_map(rows: Origins, equality: Flags, lengths: list[int], width: int) -> csr_array:
    """The dual of an equality is -y, and that of an inequality the sum of its pieces' z."""
    is_constraint = np.array([source.kind == "constraint" for source in rows.sources], bool)
    starts = np.zeros(len(rows.sources), np.int64)
    starts[is_constraint] = np.cumsum([0, *lengths])[:-1]
    at = np.flatnonzero(is_constraint[rows.source])
    multiplier = np.where(equality, np.arange(len(rows)), len(rows) + (~equality).cumsum() - 1)
    places = starts[rows.source[at]] + rows.entry[at], multiplier[at]
    return csr_array((np.where(equality[at], -1.0, 1.0), places), (sum(lengths), width))

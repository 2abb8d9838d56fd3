"""Add variables and constraints to a draft: the user's, and those that define an atom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical import cones
from dslc.compiler.canonical.convexity import Pressure
from dslc.compiler.canonical.draft import FEW_TERMS, Draft
from dslc.compiler.canonical.squares import define_squares
from dslc.compiler.nodes import Builder
from dslc.compiler.origins import Source
from dslc.compiler.problem import Definition, Leaf, Membership, Rulebook, Statement
from dslc.compiler.stage import marked
from dslc.program import Indices

# Mirrored coefficients that differ by less than this share of the largest were meant to be equal.
SYMMETRY = 1e-10


class Expanding(Protocol):
    """What statements need of the `Expander`. It needs them in turn, for the atoms that they define."""

    graph: Builder
    rules: Rulebook
    draft: Draft
    variables: dict[int, Biaffine]

    def fresh(self) -> Expanding: ...

    def expand(self, root: int) -> Biaffine: ...

    def pieces(self, position: int, entries: Indices) -> tuple[Biaffine, Indices]: ...

    def is_maximum(self, position: int) -> bool: ...


def declare(expander: Expanding, leaf: Leaf, source: Source) -> Indices:
    """Give a variable its columns and limits, and return the columns that are integer."""
    g, draft = expander.graph, expander.draft
    entry, present = g.positions(g.shape(leaf.node)), np.flatnonzero(leaf.pattern)
    if leaf.structure:
        own, which = np.unique(np.minimum(entry, entry.mT).ravel()[present], return_inverse=True)
        columns = draft.columns(draft.source(source), own).take(which)
    else:
        columns = draft.columns(draft.source(source), present)
    expander.variables[leaf.node] = values = columns.sum_into(present, entry.size)
    attribute = draft.source(replace(source, kind="attribute") if source.kind == "variable" else source)
    for side, limits in ((1.0, leaf.lower), (-1.0, leaf.upper)):
        for limit in limits:
            draft.constrain(
                (expander.expand(limit).take(present) - columns) * side, False, attribute, present
            )
    if leaf.structure in ("psd", "nsd"):
        membership = Membership("semidefinite", leaf.node, g.lines(entry.shape, (-2, -1)))
        cones.impose(draft, membership, values if leaf.structure == "psd" else -values, attribute)
    return columns.column[leaf.integer.ravel()[present]]


def impose(expander: Expanding, statement: Statement, source: int) -> None:
    """Add a constraint's rows. `max(a, b) <= r` needs no column: it is `a <= r` and `b <= r`."""
    g, draft = expander.graph, expander.draft
    if isinstance(statement, Membership):
        values = expander.expand(statement.node)
        draft.use(values, Pressure.BOTH)
        cones.impose(draft, statement, values, source)
        return
    left, right = statement.left, statement.right
    entries = np.arange(g.size(left))
    if statement.equality:
        rows = expander.expand(left) - expander.expand(right)
    else:
        if g.nodes[right].operation == "neg" and not expander.is_maximum(left):
            left, right = g.neg(right), g.neg(left)
        expander.expand(left)
        pieces, entries = expander.pieces(left, entries)
        rows = pieces - draft.compact(expander.expand(right), entries, FEW_TERMS).take(entries)
    draft.use(rows, Pressure.BOTH if statement.equality else Pressure.DOWN)
    draft.constrain(rows, statement.equality, source, entries)


def define(
    expander: Expanding,
    definition: Definition,
    arguments: Sequence[Biaffine],
    result: Biaffine,
    source: int,
    pressure: Pressure = Pressure.BOTH,
) -> None:
    """Add an atom's definition, with its value equal to `result`. The arguments have been through `use`.

    Only a value that holds other atoms needs a `pressure`.
    """
    inner, g, draft = expander.fresh(), expander.graph, expander.draft
    name = draft.sources[source].name

    def source_for(node: int) -> Source:
        return Source("atom", name, g.shape(node))

    for node, argument in zip(definition.inputs, arguments):
        # A rule may repeat an argument with both signs, so the judge must see plain columns there.
        curved = argument.count(draft.roles[argument.column] > 0) > 0
        inner.variables[node] = draft.name_entries(argument, curved, source)
    own = definition.value
    while g.nodes[own].operation == "reshape":
        (own,) = g.nodes[own].arguments
    is_result = False
    for leaf in definition.unknowns:
        if leaf.node == own and not (leaf.lower or leaf.upper or leaf.structure):
            inner.variables[own], is_result = result, True
        else:
            declare(inner, leaf, source_for(leaf.node))
    draft.settle(result)
    for statement in definition.statements:
        node = statement.node if isinstance(statement, Membership) else statement.left
        impose(inner, statement, draft.source(source_for(node)))
    if not is_result:
        value = inner.expand(definition.value)
        draft.use(value, pressure)
        draft.constrain(value - result, True, draft.source(source_for(own)), np.arange(value.size))


def define_perspective(
    expander: Expanding,
    definition: Definition,
    scale: Biaffine,
    result: Biaffine,
    source: int,
    pressure: Pressure,
) -> None:
    """s f(x / s) has the rows of f(x), with each constant times s."""
    draft = expander.draft
    with draft.apart():
        first = len(draft.rows)
        define(expander, definition, (), result, source, pressure)
        draft.define_atoms()
        define_squares(draft, first)
    (column,) = scale.column
    for k, block in enumerate(draft.rows[first:], first):
        columns = np.where(block.vector.column == ONE, column, block.vector.column)
        draft.rows[k] = replace(block, vector=replace(block.vector, column=columns).merged())


def symmetric(draft: Draft, matrix: Biaffine, positions: Indices, source: int) -> Biaffine:
    """The symmetric part of a matrix, which is constrained to be symmetric if its variables can prevent that.

    Rounding cannot be told from intent in the parameters, so mirrored terms with parameters count as equal.
    """
    mirror = positions.mT.ravel()
    linear = matrix.where(matrix.column != ONE)
    plain, weighted = linear.where(linear.slot == ONE), linear.where(linear.slot != ONE)
    gaps = plain - plain.take(mirror)
    gaps = gaps.where(abs(gaps.value) > SYMMETRY * abs(plain.value).max(initial=0.0))
    pattern = replace(weighted, slot=np.full_like(weighted.slot, ONE), value=abs(weighted.value)).merged()
    pattern = replace(pattern, value=np.ones(len(pattern.value)))
    unequal = marked(matrix.size, gaps.entry, (pattern - pattern.take(mirror)).entry)
    at = np.flatnonzero(unequal & (positions.ravel() < mirror))
    if len(at):
        source = draft.source(replace(draft.sources[source], shape=positions.shape))
        draft.constrain(matrix.take(at) - matrix.take(mirror[at]), True, source, at)
    return (matrix + matrix.take(mirror)) * 0.5

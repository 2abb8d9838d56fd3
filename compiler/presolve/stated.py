"""What a program keeps of the model from before presolve, to explain a failure and to give slacks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.origins import Provenance
from dslc.compiler.presolve.package import survivors
from dslc.compiler.presolve.reductions import bound_columns
from dslc.compiler.problem import Comparison, Problem
from dslc.compiler.stage import Stage, marked
from dslc.program import Indices
from dslc.program.reachability import ancestors

NAMED_FUNCTIONS = 20  # printing an expression is slow, so any further ones share a name


def as_stated(first: Stage, origins: Provenance) -> Stage:
    """The first stage, with the variables' own limits as bounds. Every constraint keeps its rows."""
    stage = replace(first, dual=Biaffine.simple(0))
    return bound_columns(stage, ~origins[0].are("constraint")) or stage


def ownership(stage: Stage, origins: Provenance) -> tuple[Indices, tuple[str, ...]]:
    """`Stated.owners` and `Stated.functions`."""
    rows, _, bounds = survivors(stage)
    found = origins[0].take(rows) + origins[2].take(bounds)
    constraints, variables = found.total("constraint"), found.total("attribute")
    owners = np.where(
        found.are("constraint"), found.joined("constraint"), constraints + found.joined("attribute")
    )
    of_atoms = found.are("atom")
    atoms, which = np.unique(found.source[of_atoms], return_inverse=True)
    owners[of_atoms] = constraints + variables + np.minimum(which, NAMED_FUNCTIONS)
    names = [found.sources[atom].name() for atom in atoms[:NAMED_FUNCTIONS]]
    return owners, (*names, "a function")


def slack_nodes(problem: Problem, first: Stage, origins: Provenance) -> dict[int, int]:
    """By the position of each inequality that holds a function, a node of its right side less its left.

    Its rows cannot give that, since the column that stands for a function need not be at its value.
    """
    graph, rows = problem.graph, origins[0]
    auxiliary = ~marked(first.c.size + 1, first.primal.column, np.array([ONE]))
    holding = marked(len(rows.sources), rows.source[first.A.entry[auxiliary[first.A.column]]])
    known = {unknown.leaf.node for unknown in problem.unknowns}
    nodes = {}
    for k in np.flatnonzero(holding[[source.kind == "constraint" for source in rows.sources]]).tolist():
        statement = problem.relations[k].statement
        if isinstance(statement, Comparison) and not statement.equality:
            reached = ancestors(graph.nodes, [statement.left, statement.right])
            if all(node in known for node in reached if graph.nodes[node].operation == "variable"):
                nodes[k] = graph.minus(statement.right, statement.left)
    return nodes

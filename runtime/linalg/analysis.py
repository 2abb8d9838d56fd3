"""The pattern of the factor for a chosen elimination, as the numeric factorisation reads it."""

from dataclasses import dataclass

import numpy as np

from dslc.program import Indices
from dslc.runtime.linalg import symbolic
from dslc.runtime.linalg.elimination import Elimination
from dslc.runtime.linalg.ldl import KINDS, Pattern, Sources
from dslc.runtime.linalg.ordering import Tree
from dslc.runtime.linalg.patterns import Columns, starts_of, transposed
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.memory import Index


@dataclass(frozen=True)
class Analysis:
    pattern: Pattern
    entries: Indices  # the order in which the factorisation needs the entries of A
    L: Columns
    positions: Index  # of each unknown in the order of elimination

    def slots(self, edges: Index) -> Index:
        """Where the factor keeps the entries that join these pairs of unknowns."""
        slots = np.empty(edges.shape[1], np.int32)
        if len(slots):
            call(symbolic.find_entries, *self.L, *self.positions.take(edges), slots)
        return slots


def analyse(elimination: Elimination) -> Analysis:
    reduced, graph, tree = elimination.reduced, elimination.graph, elimination.tree
    A, size = reduced.A, graph.size
    L = Columns(starts_of(tree.counts), np.empty(tree.entries, np.int32))
    spare = np.empty_like(tree.parent), L.starts[:-1].copy()
    call(symbolic.list_entries, *graph, tree.order, tree.positions, tree.parent, *spare, L.rows)
    moved = tree.positions.take(A.rows)
    entries = np.argsort(A.owners() * np.int64(size) + moved, kind="stable")
    panels = np.empty(size + 1, np.int32)
    panels = panels[: call(symbolic.find_panels, tree.parent, tree.counts, panels) + 1]
    lower = _sources(tree, panels, L, np.arange(size, dtype=np.int32))
    product = _sources(tree, panels, Columns(A.starts, moved[entries]), reduced.eliminated)
    return Analysis(Pattern(tree.order, panels, lower, product, reduced.rows), entries, L, tree.positions)


def _sources(tree: Tree, panels: Index, matrix: Columns, used: Index) -> Sources:
    size = len(tree.order)
    by_row, entries = transposed(size, matrix, used)
    updates, spare = np.empty(KINDS * size + 1, np.int32), np.full((6, len(matrix.starts)), -1, np.int32)
    count = call(symbolic.list_updates, *matrix, tree.counts, panels, *by_row, entries, updates, spare)
    return Sources(matrix.starts, tree.order.take(matrix.rows), updates, by_row.rows[:count], entries[:count])

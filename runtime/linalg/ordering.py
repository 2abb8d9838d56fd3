"""An order of elimination that keeps the factor of a symmetric matrix sparse, from the matrix's graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dslc.program import Flags
from dslc.runtime.linalg import degree, symbolic
from dslc.runtime.linalg.patterns import Budget, Columns, OverBudget, graph_of, sum_of_squares
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.memory import Index, index

MAX_ENTRIES = 200_000_000  # of the factor
STRIDE = 1_000_000  # entries of the graph that are read between two looks at the budget
LONG = 64  # a node with more neighbours than this is slow to update once for each of them
REBUILDING = 16  # a new graph takes as long as reading the old one this many times


@dataclass(frozen=True)
class Tree:
    """The elimination tree of an order."""

    order: Index
    positions: Index  # of each unknown in that order
    parent: Index
    counts: Index  # of the entries in each column of the factor

    @classmethod
    def of(cls, graph: Columns, order: Index, budget: Budget) -> Self:
        size = graph.size
        positions, parent, seen, counts = np.zeros((4, size), dtype=np.int32)
        positions[order] = np.arange(size)
        limit = budget.most_entries(size)
        done = call(symbolic.count_entries, *graph, order, positions, limit, parent, seen, counts)
        tree = cls(order, positions, parent, counts)
        if done < size or not budget.allows(tree.entries, tree.work):
            # Rows past the limit are taken to be as long as the last one that was counted.
            raise OverBudget(tree.entries + (size - done - 1) * int(np.count_nonzero(seen[:done] == done)))
        return tree

    @cached_property
    def entries(self) -> int:
        return int(self.counts.sum(dtype=np.int64))

    @cached_property
    def work(self) -> float:
        return sum_of_squares(self.counts)


def minimum_degree(graph: Columns, budget: Budget) -> Index:
    """Raises `OverBudget` as soon as the factor is sure to pass the budget.

    Each pivot reads its neighbours' lists, which would take quadratic time where those are long. So dense
    nodes are set aside to come last, and small nodes between long ones go first, many at a time.
    """
    degrees = graph.lengths()
    dense = degrees > max(10 * np.sqrt(graph.size), 16)
    stages = np.where(dense, degrees, 0)  # a node comes after all those of a lower stage
    if dense.any():
        owners = graph.owners()
        graph = graph.where(~(dense[owners] | dense[graph.rows]) | (owners == graph.rows))
    while (early := _between_long_nodes(graph)).any():
        stages -= early | (stages < 0)
        graph = _after_eliminating(graph, early, budget)
    order = _one_pivot_at_a_time(graph, budget)
    return order[np.argsort(stages[order], kind="stable")]


def _between_long_nodes(graph: Columns) -> Flags:
    """Small nodes, no two of them neighbours, if they would take longer one by one than a new graph does."""
    degrees, none = graph.lengths(), np.zeros(graph.size, dtype=bool)
    if degrees.max(initial=0) <= LONG:
        return none
    # Eliminating a node alone reads the lists of all its neighbours.
    reading = np.add.reduceat(degrees[graph.rows], graph.starts[:-1], dtype=float)
    ranks = degrees * np.int64(graph.size) + np.arange(graph.size)
    least = np.minimum.reduceat(ranks[graph.rows], graph.starts[:-1]) == ranks
    small = least & (reading > np.maximum(LONG, 2.0 * degrees) * degrees)
    if reading[small].sum() <= REBUILDING * len(graph.rows):
        return none
    # One that is unusually large may be better left until its neighbours are gone.
    return small & (degrees <= 2 * degrees[small].mean())


def _after_eliminating(graph: Columns, gone: Flags, budget: Budget) -> Columns:
    """Each of these nodes leaves a clique, and has no neighbours itself."""
    left = graph.where(~gone[graph.rows])
    owners = left.owners()
    lower = ~gone[owners] & (owners < left.rows)
    edges = np.array([owners[lower], left.rows[lower]])
    return graph_of(graph.size, edges, left, index(np.flatnonzero(gone)), budget)


def _one_pivot_at_a_time(graph: Columns, budget: Budget) -> Index:
    size = graph.size
    stride = min(STRIDE, 1 + size**2)
    quotient = degree.Quotient.of(*graph)
    done, entries, work = 0, 0.0, 0.0
    while done < size:
        quotient = quotient.with_room(stride + size)
        counts = quotient.counts[done : call(degree.eliminate, quotient, stride)]
        done += len(counts)
        entries += counts.sum(dtype=float)
        work += sum_of_squares(counts)
        clique = float(counts[-1])
        if not budget.allows(entries, work, clique):
            raise OverBudget(entries + clique * (size - done - clique / 2))
    return quotient.order

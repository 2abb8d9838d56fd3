"""Patterns of sparse matrices, and the graph of a symmetric one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dslc.program import Flags, Indices
from dslc.runtime.linalg import symbolic
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.memory import Index, index

FEW_PRODUCTS = 32  # in PP' for each entry of P, which take no longer than a search for equal columns


class OverBudget(Exception):
    """A factor costs more than its budget allows. `entries` estimates its size."""

    def __init__(self, entries: float) -> None:
        self.entries = entries


@dataclass(frozen=True)
class Budget:
    """The most that a factor may cost. Its work is the sum of the squares of its columns' lengths."""

    entries: float
    work: float = math.inf

    def most_entries(self, size: int) -> int:
        """For so many unknowns. Columns of equal length would hold the most for their work."""
        return int(min(self.entries, math.sqrt(max(self.work, 0.0) * size)))

    def allows(self, entries: float, work: float, clique: float = 0.0) -> bool:
        """Whether there is room for so much, and for a dense block of `clique` unknowns besides."""
        rest = max(clique - 1.0, 0.0)
        return entries + rest**2 / 2 <= self.entries and work + rest**3 / 3 <= self.work


class Columns(NamedTuple):
    """The pattern of a sparse matrix. In a graph, each node has a column with itself and its neighbours."""

    starts: Index
    rows: Index

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def lengths(self) -> Index:
        return self.starts[1:] - self.starts[:-1]

    def owners(self) -> Index:
        """The column of each entry."""
        return np.arange(self.size, dtype=np.int32).repeat(self.lengths())

    def where(self, chosen: Flags) -> "Columns":
        """With the chosen entries only."""
        return Columns(starts_of(chosen)[self.starts], self.rows[chosen])


def starts_of(counts: Index | Indices | Flags) -> Index:
    starts = np.zeros(len(counts) + 1, np.int32)
    counts.cumsum(out=starts[1:])
    return starts


def sum_of_squares(lengths: Index) -> float:
    return float(np.square(lengths, dtype=float).sum())


def transposed(size: int, matrix: Columns, used: Index) -> tuple[Columns, Index]:
    """Some columns by row, and where each entry came from."""
    starts = np.zeros(size + 2, np.int32)
    columns, entries = np.empty((2, len(matrix.rows)), np.int32)
    call(symbolic.transpose, *matrix, used, starts, columns, entries)
    return Columns(starts[:-1], columns[: starts[-1]]), entries[: starts[-1]]


def graph_of(size: int, edges: Index, P: Columns, used: Index, budget: Budget) -> Columns:
    """The graph with these edges, whose ends are in two rows, and with a clique for each used column of P."""
    lengths = P.lengths()[used]
    products = sum_of_squares(lengths)
    if not budget.allows(0.0, 0.0, float(lengths.max(initial=0))):
        raise OverBudget(min(products, size**2) / 2)
    if products > FEW_PRODUCTS * len(P.rows):
        used = _distinct(size, P, used)  # so a dense P takes linear time
    # An edge joins two nodes just as a column of two would.
    pairs = np.arange(edges.shape[1], dtype=np.int32)
    cliques = Columns(np.append(P.starts, len(P.rows) + 2 * pairs + 2), np.append(P.rows, index(edges.T)))
    by_node = transposed(size, cliques, np.append(used, P.size + pairs))[0]
    room = size + int(min(edges.size + products, size**2, 2 * budget.most_entries(size)))
    starts = np.zeros(size + 1, np.int32)
    rows = np.empty(room + size, np.int32)
    done = call(symbolic.connect, *cliques, *by_node, room, np.full(size, -1, np.int32), starts[1:], rows)
    if done < size:
        raise OverBudget(room / 2 * size / (done + 1))
    return Columns(starts, rows[: starts[-1]])


def _distinct(size: int, P: Columns, used: Index) -> Index:
    """One of each set of used columns that have the same rows."""
    tags = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
    sums = np.cumsum(np.append(np.uint64(0), tags[P.rows]))
    return used[np.unique(np.diff(sums[P.starts])[used], return_index=True)[1]]

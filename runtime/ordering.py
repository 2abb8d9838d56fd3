"""Ordering a sparse symmetric matrix and finding the pattern of its factor, once for all instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from dslc.errors import ModelError
from dslc.program import Flags, Indices
from dslc.runtime.kernels import symbolic
from dslc.runtime.kernels.jit import call
from dslc.runtime.kernels.ldl import KINDS, Pattern, Sources
from dslc.runtime.kernels.memory import Index, index

MAX_ENTRIES = 200_000_000  # of the factor
STABILITY_PRICE = 1.3  # how many times the entries a stabler order may have
BYTES_PER_ENTRY = 70  # at the peak, while the pattern is worked out
FEW_PRODUCTS = 32  # in PP' for each entry of P, which take no longer than a search for equal columns


def refuse_if_huge(entries: float) -> None:
    if entries > MAX_ENTRIES:
        raise ModelError(
            f"the model is too large: its factorisation needs about {entries:.2g} entries, or "
            f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB, and the limit is {MAX_ENTRIES:.2g} entries. "
            "Look for variables or constraints that tie distant parts of the model together."
        )


class Columns(NamedTuple):
    """The pattern of a sparse matrix."""

    starts: Index
    rows: Index

    def owners(self) -> Indices:
        """The column of each entry."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))


@dataclass(frozen=True)
class Analysis:
    pattern: Pattern
    entries: Indices  # the order in which the factorisation needs the entries of P
    L: Columns
    positions: Index  # of each unknown in the order of elimination

    def slots(self, a: Indices, b: Indices) -> Index:
        """Where the factor keeps the entries that join the unknowns a and b."""
        if not len(a):
            return index(a)
        ends, size = self.positions[np.array([a, b])], np.int64(len(self.positions))
        return index(np.searchsorted(self.L.owners() * size + self.L.rows, ends.min(0) * size + ends.max(0)))


def analyse(size: int, M: Indices, P: Columns, used: Flags, positive: int, late: Sequence[Flags]) -> Analysis:
    """Plan the factor of M + M' + P W P', where W is zero except at the `used` columns.

    `M` has the row and the column of each entry, in two columns. Each of `late` marks unknowns that are
    better pivots after the rest. The first cheap one is heeded.
    """
    columns = index(np.flatnonzero(used))
    graph = _graph(size, M, P, columns)
    tree = _Tree.of(graph, _minimum_degree(graph), MAX_ENTRIES)
    refuse_if_huge(tree.entries)
    allowed = min(int(STABILITY_PRICE * tree.entries) + size, MAX_ENTRIES)
    for delayed in late:
        stabler = _Tree.of(graph, tree.order[np.argsort(delayed[tree.order], kind="stable")], allowed)
        if stabler.entries <= allowed:
            tree = stabler
            break

    L = Columns(starts_of(tree.counts), np.empty(int(tree.entries), np.int32))
    spare = np.empty_like(tree.parent), L.starts[:-1].copy()
    call(symbolic.list_entries, *graph, tree.order, tree.positions, tree.parent, *spare, L.rows)
    moved = tree.positions.take(P.rows)
    entries = np.argsort(P.owners() * size + moved, kind="stable")
    panels = np.empty(size + 1, np.int32)
    panels = panels[: call(symbolic.find_panels, tree.parent, tree.counts, panels) + 1]
    lower = _sources(tree, panels, L, np.arange(size, dtype=np.int32))
    product = _sources(tree, panels, Columns(P.starts, moved[entries]), columns)
    return Analysis(Pattern(tree.order, panels, lower, product, positive), entries, L, tree.positions)


def starts_of(counts: Index | Indices) -> Index:
    starts = np.zeros(len(counts) + 1, np.int32)
    counts.cumsum(out=starts[1:])
    return starts


def _transposed(size: int, matrix: Columns, used: Index) -> tuple[Columns, Index]:
    """Some columns by row, and where each entry came from."""
    starts, (columns, entries) = np.zeros(size + 2, np.int32), np.empty((2, len(matrix.rows)), np.int32)
    call(symbolic.transpose, *matrix, used, starts, columns, entries)
    return Columns(starts[:-1], columns[: starts[-1]]), entries[: starts[-1]]


def _graph(size: int, M: Indices, P: Columns, used: Index) -> Columns:
    """The pattern of I + M + M' + PP'. An entry of M joins two unknowns just as a column of two would."""
    lengths = np.diff(P.starts).astype(float)
    if lengths[used] @ lengths[used] > FEW_PRODUCTS * len(P.rows):
        # Columns with the same rows count once, so a dense P takes linear time.
        tags = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
        sums = np.cumsum(np.append(np.uint64(0), tags[P.rows]))
        used = used[np.unique(np.diff(sums[P.starts])[used], return_index=True)[1]]
    products = min(lengths[used] @ lengths[used], float(size) ** 2)
    refuse_if_huge(products / 2)
    pairs = np.arange(len(M), dtype=np.int32)
    cliques = Columns(np.append(P.starts, len(P.rows) + 2 * pairs + 2), index(np.append(P.rows, index(M))))
    by_row = _transposed(size, cliques, np.append(used, len(lengths) + pairs))[0]
    starts, rows = np.zeros(size + 1, np.int32), np.empty(size + M.size + int(products), np.int32)
    call(symbolic.connect, *cliques, *by_row, np.full(size, -1, np.int32), starts[1:], rows)
    # Transposing a symmetric pattern sorts it.
    return _transposed(size, Columns(starts, rows[: starts[-1]]), np.arange(size, dtype=np.int32))[0]


def _minimum_degree(graph: Columns) -> Index:
    """SuperLU's multiple minimum degree order. Dense rows would make it slow, and come last anyway."""
    degrees = np.diff(graph.starts)
    dense = degrees > max(10 * np.sqrt(len(degrees)), 16)
    light, heavy = np.flatnonzero(~dense), np.flatnonzero(dense)
    if len(light):
        # An incomplete factorisation that drops everything is the cheapest way to get at the order.
        matrix = sparse.csc_array((1.0 * (graph.rows == graph.owners()), graph.rows, graph.starts))
        matrix = matrix[:, light][light] if len(heavy) else matrix
        options = {"SymmetricMode": True, "Equil": False, "RowPerm": "NOROWPERM"}
        factor = spilu(
            matrix, 1.0, 1.0, "basic", "MMD_AT_PLUS_A", 0.0, relax=1, panel_size=1, options=options
        )
        light[factor.perm_c] = light.copy()
    return index(np.concatenate([light, heavy[np.argsort(degrees[heavy], kind="stable")]]))


@dataclass(frozen=True)
class _Tree:
    """The elimination tree of an order. If the factor passes the limit, `entries` is an estimate."""

    order: Index
    positions: Index  # of each unknown in that order
    parent: Index
    counts: Index
    entries: float

    @classmethod
    def of(cls, graph: Columns, order: Index, limit: int) -> "_Tree":
        positions, parent, seen, counts = np.zeros((4, len(order)), dtype=np.int32)
        positions[order] = np.arange(len(order))
        done = call(symbolic.count_entries, *graph, order, positions, limit, parent, seen, counts)
        # Rows past the limit are taken to be as long as the last one that was counted.
        rest = (len(order) - done - 1) * np.count_nonzero(seen[:done] == done) if done < len(order) else 0
        return cls(order, positions, parent, counts, float(counts.sum(dtype=np.int64) + rest))


def _sources(tree: _Tree, panels: Index, matrix: Columns, used: Index) -> Sources:
    size = len(tree.order)
    by_row, entries = _transposed(size, matrix, used)
    updates, spare = np.empty(KINDS * size + 1, np.int32), np.full((6, len(matrix.starts)), -1, np.int32)
    count = call(symbolic.list_updates, *matrix, tree.counts, panels, *by_row, entries, updates, spare)
    return Sources(matrix.starts, tree.order.take(matrix.rows), updates, by_row.rows[:count], entries[:count])

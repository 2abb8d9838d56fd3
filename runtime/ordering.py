"""Ordering a sparse symmetric matrix and finding the pattern of its factor, once for all instances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from dslc.errors import ModelError
from dslc.program import Flags, Indices
from dslc.runtime.kernels import symbolic
from dslc.runtime.kernels.jit import bind
from dslc.runtime.kernels.ldl import Pattern, Sources
from dslc.runtime.kernels.memory import Index, index

MAX_ENTRIES = 200_000_000  # of the factor
STABILITY_PRICE = 1.3  # how many times the entries a stabler order may have
BYTES_PER_ENTRY = 70  # at the peak, while the pattern is worked out


def refuse_if_huge(entries: float) -> None:
    if entries > MAX_ENTRIES:
        raise ModelError(
            f"the model is too large: its factorisation needs about {entries:.2g} entries, or "
            f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB, and the limit is {MAX_ENTRIES:.2g} entries. "
            "Look for variables or constraints that tie distant parts of the model together."
        )


@dataclass(frozen=True)
class Analysis:
    pattern: Pattern
    positions: Indices  # of each unknown in the order of elimination
    keys: Indices  # column * size + row for each entry of L, which is increasing
    entries: Indices  # the order in which the factorisation needs the entries of P

    def slots(self, a: Indices, b: Indices) -> Index:
        """Where the factor keeps the entries that join the unknowns a and b."""
        a, b = self.positions[a], self.positions[b]
        return index(np.searchsorted(self.keys, np.minimum(a, b) * len(self.positions) + np.maximum(a, b)))


def analyse(
    M: sparse.sparray, P: sparse.csc_array, used: Flags, positive: int, late: Sequence[Flags]
) -> Analysis:
    """Plan the factor of M + M' + P W P', where W is zero except at the `used` columns.

    Each of `late` marks unknowns that are better pivots after the rest. The first cheap one is heeded.
    """
    graph = sparse.csr_array(M + M.T + _product_pattern(P[:, np.flatnonzero(used)]))
    size = graph.shape[0]
    tree = _Tree.of(graph, _minimum_degree(graph), MAX_ENTRIES)
    refuse_if_huge(tree.entries)
    allowed = min(int(STABILITY_PRICE * tree.entries) + size, MAX_ENTRIES)
    for delayed in late:
        stabler = _Tree.of(graph, tree.order[np.argsort(delayed[tree.order], kind="stable")], allowed)
        if stabler.entries <= allowed:
            return _lay_out(stabler, P, used, positive)
    return _lay_out(tree, P, used, positive)


def _product_pattern(P: sparse.csc_array) -> sparse.sparray:
    """That of PP'. Columns with the same rows count once, so a dense P takes linear time."""
    tags = np.random.default_rng(0).integers(2**64, size=P.shape[0], dtype=np.uint64)
    sums = np.cumsum(np.append(np.uint64(0), tags[P.indices]))
    distinct = P[:, np.unique(np.diff(sums[P.indptr]), return_index=True)[1]]
    refuse_if_huge(min((np.diff(distinct.indptr).astype(float) ** 2).sum(), float(P.shape[0]) ** 2) / 2)
    return distinct @ distinct.T


def _minimum_degree(graph: sparse.csr_array) -> Indices:
    """SuperLU's multiple minimum degree order. Dense rows would make it slow, and come last anyway."""
    degrees = np.diff(graph.indptr)
    dense = degrees > max(10 * np.sqrt(len(degrees)), 16)
    light = np.flatnonzero(~dense)
    if len(light):
        # An incomplete factorisation that drops everything is the cheapest way to get at the order.
        matrix = sparse.csc_array(graph[light][:, light] * 1e-9 + sparse.eye_array(len(light)))
        options = {"SymmetricMode": True, "Equil": False, "RowPerm": "NOROWPERM"}
        factor = spilu(
            matrix, 1.0, 1.0, "basic", "MMD_AT_PLUS_A", 0.0, relax=1, panel_size=1, options=options
        )
        light = light[np.argsort(factor.perm_c)]
    return np.concatenate([light, np.flatnonzero(dense)[np.argsort(degrees[dense], kind="stable")]])


@dataclass(frozen=True)
class _Tree:
    """The elimination tree of an order. If the factor passes the limit, `entries` is an estimate."""

    order: Indices
    starts: Index
    neighbours: Index
    parent: Index
    counts: Index
    entries: float

    @classmethod
    def of(cls, graph: sparse.csr_array, order: Indices, limit: int) -> "_Tree":
        lower = sparse.tril(graph[order][:, order], -1, format="csr")
        starts, neighbours = index(lower.indptr), index(lower.indices)
        parent, seen, counts = np.zeros((3, len(order)), dtype=np.int32)
        arguments = starts, neighbours, limit, parent, seen, counts
        done = bind(symbolic.count_entries, *arguments)(*arguments)
        # Rows past the limit are taken to be as long as the last one that was counted.
        rest = (len(order) - done - 1) * np.count_nonzero(seen[:done] == done) if done < len(order) else 0
        return cls(order, starts, neighbours, parent, counts, float(counts.sum(dtype=np.int64) + rest))


def _lay_out(tree: _Tree, P: sparse.csc_array, used: Flags, positive: int) -> Analysis:
    size, positions = len(tree.order), np.argsort(tree.order)
    starts = index(np.concatenate([[0], np.cumsum(tree.counts)]))
    rows = np.zeros(starts[-1], dtype=np.int32)
    listing = tree.starts, tree.neighbours, tree.parent, np.zeros_like(tree.parent), starts[:-1].copy(), rows
    bind(symbolic.list_entries, *listing)(*listing)

    moved = sparse.csc_array(
        (np.arange(P.nnz), positions[P.indices], P.indptr), shape=P.shape
    ).sorted_indices()
    lower = _sources(tree, starts, rows, np.ones(size, dtype=bool))
    product = _sources(tree, index(moved.indptr), index(moved.indices), used)
    keys = np.repeat(np.arange(size), tree.counts) * size + rows
    return Analysis(Pattern(index(tree.order), lower, product, positive), positions, keys, moved.data)


def _sources(tree: _Tree, starts: Index, rows: Index, used: Flags) -> Sources:
    size, chosen = len(tree.order), np.flatnonzero(used)
    by_columns = sparse.csc_array(
        (np.arange(len(rows), dtype=np.int32), rows, starts), shape=(size, len(used))
    )
    by_rows = by_columns[:, chosen].tocsr()
    row_starts, columns, entries = index(by_rows.indptr), index(chosen[by_rows.indices]), index(by_rows.data)
    bundled = np.zeros_like(entries)
    marking = starts, rows, tree.counts, row_starts, columns, entries, bundled
    bind(symbolic.mark_bundles, *marking)(*marking)
    owners = np.repeat(np.arange(size), np.diff(row_starts))
    bundles_first = np.argsort(2 * owners - bundled, kind="stable")
    single_starts = index(row_starts[:-1] + np.bincount(owners, bundled, size))
    unknowns = index(tree.order[rows])
    return Sources(
        starts, unknowns, row_starts, single_starts, columns[bundles_first], entries[bundles_first]
    )

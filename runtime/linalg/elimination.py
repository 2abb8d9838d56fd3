"""Which columns stay in the Newton system, and the order in which its unknowns are eliminated.

Eliminating the columns first leaves a system as large as the rows, and the other way round. A model with
many rows and few columns needs the second. The choice goes by the work of the factor.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dslc.errors import ModelError
from dslc.program import Cone, Flags, Floats, Form, Indices
from dslc.runtime.linalg import ordering
from dslc.runtime.linalg.blocks import Blocks
from dslc.runtime.linalg.ordering import Tree, minimum_degree
from dslc.runtime.linalg.patterns import Budget, Columns, OverBudget, graph_of, starts_of, sum_of_squares
from dslc.runtime.simd.memory import Index, index

SHORT_COLUMN = 40  # a column with no more entries than this is never dense
TALL = 3  # with this many rows for each column, the rows are likely to go first
STABILITY_PRICE = 1.3  # how many times the entries a stabler order may have
BYTES_PER_ENTRY = 70  # at the peak, while the pattern is worked out
# What the rest of an iteration costs for each column and for each entry of A or L, as work of the factor.
COLUMN_WORK, ENTRY_WORK = 300.0, 20.0
REFINING = 2.0  # a row that goes before its columns is regularised, and refining that away costs this much


@dataclass(frozen=True)
class Reduced:
    """The pattern of what is factored. Its unknowns are the rows, the kept columns, and those of G."""

    form: Form
    A: Columns
    kept: Flags
    blocks: Blocks

    @property
    def rows(self) -> int:
        return self.form.b.shape[0]

    @cached_property
    def unknowns(self) -> Index:
        """Each column's, or -1 if it is eliminated by hand."""
        return index(np.where(self.kept, self.rows + np.cumsum(self.kept) - 1, -1))

    @cached_property
    def eliminated(self) -> Index:
        return index(np.flatnonzero(~self.kept[: len(self.kept) - self.form.cones.entries]))

    def exposure(self) -> Index:
        """How many kept columns each row meets."""
        A = self.form.A
        return index(np.bincount(A.rows[self.kept[A.columns]], minlength=self.rows))

    def q_edges(self) -> Index:
        """The two unknowns that each entry off the diagonal of Q joins, in two rows."""
        Q = self.form.Q
        chosen = Q.rows != Q.columns
        return self.unknowns[np.array([Q.rows[chosen], Q.columns[chosen]])]

    def a_edges(self, rows: Index) -> Index:
        """Likewise for the kept columns of A, whose entries have these rows."""
        columns = self.form.A.columns
        chosen = self.kept[columns]
        return np.array([rows[chosen], self.unknowns[columns[chosen]]])

    @cached_property
    def first_extra(self) -> int:
        return self.rows + int(self.kept.sum())

    def graph(self, budget: Budget) -> Columns:
        g_edges = self.blocks.places(self.first_extra)
        g_edges = g_edges[:, g_edges[0] != g_edges[1]]
        edges = np.concatenate([self.a_edges(self.A.rows), self.q_edges(), g_edges], axis=1)
        return graph_of(self.first_extra + 2 * self.blocks.extras, edges, self.A, self.eliminated, budget)

    @cached_property
    def fixed_work(self) -> float:
        """That of an iteration, but for the factor's own."""
        products = sum_of_squares(self.A.lengths()[~self.kept])
        return products + COLUMN_WORK * len(self.kept) + ENTRY_WORK * len(self.A.rows)


@dataclass(frozen=True)
class Elimination:
    reduced: Reduced
    graph: Columns
    tree: Tree

    @cached_property
    def work(self) -> float:
        return self.reduced.fixed_work + self.tree.work + ENTRY_WORK * self.tree.entries


class _Side(NamedTuple):
    reduced: Reduced
    eliminate: Callable[[Reduced, Budget], Elimination]
    penalty: float  # multiplies its work


def choose_elimination(form: Form) -> Elimination:
    """A side is given up as soon as it is sure to cost more than the one before it."""
    coupled = coupled_columns(form.Q.rows, form.Q.columns, form.c.shape[0])
    best, least, estimates = None, np.inf, []
    for reduced, eliminate, penalty in _sides(form, coupled):
        budget = Budget(ordering.MAX_ENTRIES, least / penalty - reduced.fixed_work)
        if budget.work < 0:
            continue
        try:
            found = eliminate(reduced, budget)
        except OverBudget as error:
            estimates.append(error.entries)
            continue
        if penalty * found.work < least:
            best, least = found, penalty * found.work
    if best is None:
        raise _too_large(min(estimates))
    return _stabilised(best, coupled)


def _sides(form: Form, coupled: Flags) -> list[_Side]:
    """Columns first, or whatever minimum degree puts first. The likelier of the two leads."""
    lengths, rows = np.bincount(form.A.columns, minlength=len(coupled)), form.b.shape[0]
    A = Columns(starts_of(lengths), index(form.A.rows))
    blocks = Blocks.of(form)
    if blocks.count > ordering.MAX_ENTRIES:
        raise _too_large(blocks.count)
    few = coupled | _dense_columns(lengths, rows)
    most = coupled | (lengths > 2)  # eliminating a shorter column adds fewer edges than it removes
    normal = _Side(Reduced(form, A, few, blocks), _ordered, 1.0)
    if rows <= SHORT_COLUMN or (most == few).all():
        return [normal]
    free = _Side(Reduced(form, A, most, blocks), _ordered_freely, 1.0 if form.cones.entries else REFINING)
    sides = [free, normal] if rows > TALL * np.count_nonzero(most) else [normal, free]
    if (form.cones.kinds == Cone.SEMIDEFINITE).any():
        sides.append(_Side(free.reduced, _ordered_by_blocks, STABILITY_PRICE))
    return sides


def _ordered(reduced: Reduced, budget: Budget) -> Elimination:
    graph = reduced.graph(budget)
    return Elimination(reduced, graph, Tree.of(graph, minimum_degree(graph, budget), budget))


def _ordered_by_blocks(reduced: Reduced, budget: Budget) -> Elimination:
    """The cones' rows first. Minimum degree would start with the columns, and so join their dense blocks."""
    graph = reduced.graph(budget)
    order = minimum_degree(graph, Budget(ordering.MAX_ENTRIES))
    order = order[np.argsort(~np.isin(order, reduced.blocks.rows), kind="stable")]
    return Elimination(reduced, graph, Tree.of(graph, order, budget))


def _ordered_freely(reduced: Reduced, budget: Budget) -> Elimination:
    """Let the order decide: a column that it puts before all its rows is eliminated by hand after all."""
    found = _ordered(reduced, budget)
    rows, columns = reduced.a_edges(reduced.A.rows)
    positions = found.tree.positions
    stays = np.arange(len(positions)) < reduced.rows
    stays[columns[positions[rows] < positions[columns]]] = True
    stays[reduced.q_edges()] = True
    stays[reduced.first_extra :] = True
    if stays.all():
        return found
    kept = reduced.kept.copy()
    kept[kept] = stays[reduced.rows : reduced.first_extra]
    smaller = replace(reduced, kept=kept)
    graph = smaller.graph(budget)
    return Elimination(smaller, graph, Tree.of(graph, index(np.argsort(positions[stays])), budget))


def _stabilised(found: Elimination, coupled: Flags) -> Elimination:
    """The first order with stabler pivots that is nearly as sparse, if there is one."""
    graph, tree = found.graph, found.tree
    budget = Budget(min(STABILITY_PRICE * tree.entries + graph.size, ordering.MAX_ENTRIES))
    for ranks in _stabler_ranks(found.reduced, tree.positions, coupled):
        with suppress(OverBudget):
            order = tree.order[np.argsort(ranks[tree.order], kind="stable")]
            return replace(found, tree=Tree.of(graph, order, budget))
    return found


def _stabler_ranks(reduced: Reduced, positions: Index, coupled: Flags) -> Iterator[Flags | Floats]:
    """A row is a small pivot until its kept columns are gone, and a zero one if it is bare of others."""
    if not reduced.kept.any():
        return
    bare = reduced.exposure() == np.bincount(reduced.A.rows, minlength=reduced.rows)
    if coupled.any():
        for late in (np.ones_like(bare), bare):
            yield np.concatenate([late, ~coupled[reduced.kept], np.ones(2 * reduced.blocks.extras, bool)])
    if bare.any() and (reduced.kept & ~coupled).any():  # each of those just after its last column
        edges = reduced.a_edges(reduced.A.rows)
        rows, columns = edges[:, bare[edges[0]]]
        ranks = positions.astype(float)
        np.maximum.at(ranks, rows, positions[columns] + 0.5)
        yield ranks


def coupled_columns(q_rows: Indices | Index, q_columns: Indices | Index, count: int) -> Flags:
    """Those that meet another in Q, and so cannot be eliminated by hand."""
    coupled, off_diagonal = np.zeros(count, dtype=bool), q_rows != q_columns
    coupled[q_rows[off_diagonal]] = coupled[q_columns[off_diagonal]] = True
    return coupled


def _dense_columns(lengths: Indices, rows: int) -> Flags:
    """The few long columns that would fill the normal equations, if taking them out leaves less to do."""
    if lengths.max(initial=0) <= SHORT_COLUMN:
        return np.zeros(len(lengths), dtype=bool)
    descending = np.sort(lengths)[::-1].astype(float)
    # With the k longest kept, the next one's clique and the k form a dense block.
    k = np.arange(np.count_nonzero(lengths > SHORT_COLUMN) + 1)
    clique = np.append(descending, 0.0)[k]
    work = (clique + k) ** 3 / 3 + np.minimum(k, rows) ** 2 * rows
    best = int(np.argmin(work))
    return lengths > clique[best] if work[best] < work[0] / 4 else np.zeros(len(lengths), dtype=bool)


def refuse_if_huge(matrix: sparse.csr_array) -> None:
    """For a symmetric matrix with a full diagonal, whose factor will be part of the Newton system's."""
    try:
        minimum_degree(Columns(index(matrix.indptr), index(matrix.indices)), Budget(ordering.MAX_ENTRIES))
    except OverBudget as error:
        raise _too_large(error.entries) from None


def _too_large(entries: float) -> ModelError:
    entries = max(entries, ordering.MAX_ENTRIES)
    return ModelError(
        f"the model is too large: its factorisation needs about {entries:.2g} entries, or "
        f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB, and the limit is {ordering.MAX_ENTRIES:.2g} entries. "
        "Look for variables or constraints that tie distant parts of the model together."
    )

"""Find equality rows that follow from the others.

In a network the only possible combinations can be read off. Otherwise a small pivot in the LDL' factorisation
of AA' suggests that a row is a combination of earlier ones. Either way, the row goes only once that
combination has been computed and checked. Keeping a row is always correct.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dslc.compiler.biaffine import Biaffine, add_up, groups, ranges
from dslc.compiler.definite import factored
from dslc.compiler.stage import NONE, Stage, marked
from dslc.program import Flags, Floats, Indices

# Added to AA', whose diagonal is 1. A dependent row's pivot is this times the combination's squared norm.
REGULARISATION = 1e-13
SMALL_PIVOT = 1e-6
# A combination must cancel in every column of [A, b] to this share of its terms.
CANCELLATION = 1e-12
REFINEMENTS = 3
# Limits that keep the pass to a second or two: products in AA', in its factor, and in all the checks.
GRAM_WORK, FACTOR_WORK, CHECK_WORK = 2e7, 4e9, 3e7
PEELING_ROUNDS = 300  # of `_without_singletons`: for a longer chain of rows, factoring is quicker
HEAVY = 0.99  # a row may go if its weight in a combination is at least this share of the greatest


def drop_dependent_rows(stage: Stage) -> Stage | None:
    """An equality goes if it is a combination of others, for every value of the parameters."""
    chosen = (stage.slack < 0) & stage.constant & (stage.counts > 0)
    if np.count_nonzero(chosen) < 2:
        return None
    A = _without_singletons(stage.A.where(chosen[stage.A.entry]))
    if not len(A.entry):
        return None
    present = marked(A.size, A.entry)
    rows = np.flatnonzero(present)
    A, b = replace(A, size=len(rows), entry=(present.cumsum() - 1)[A.entry]), stage.b.take(rows)
    # Columns get a largest entry of 1, and then rows a length of 1.
    largest = np.zeros(stage.c.size)
    np.maximum.at(largest, A.column, abs(A.value))
    A = replace(A, value=A.value / largest[A.column])
    lengths = np.sqrt(np.bincount(A.entry, A.value**2))
    A, b = (replace(part, value=part.value / lengths[part.entry]) for part in (A, b))
    try:
        dependent = _in_network(A, b) if np.bincount(A.column).max() <= 2 else _by_factoring(A, b)
    except RuntimeError:  # a pivot was exactly zero
        return None
    return stage.without(rows=rows[dependent]) if len(dependent) else None


def _without_singletons(A: Biaffine) -> Biaffine:
    """Repeatedly leave out the rows that have a column to themselves, which no combination can hold."""
    # Where a column has one row left, the sum of its rows' numbers says which.
    counts, sums = np.bincount(A.column), np.bincount(A.column, A.entry)
    lengths, left = np.bincount(A.entry, minlength=A.size), np.ones(A.size, bool)
    starts, lone = lengths.cumsum() - lengths, np.flatnonzero(counts == 1)
    for _ in range(PEELING_ROUNDS):
        if not len(lone):
            break
        rows = np.flatnonzero(marked(A.size, sums[lone].astype(np.int64)))
        left[rows] = False
        terms = ranges(starts[rows], lengths[rows])
        columns = A.column[terms]
        np.subtract.at(counts, columns, 1)
        np.subtract.at(sums, columns, A.entry[terms].astype(float))
        lone = columns[counts[columns] == 1]
    return A.where(left[A.entry])


def _in_network(A: Biaffine, b: Biaffine) -> Indices:
    """No column has more than two entries, so each connected part has at most one combination."""
    one, terms = np.zeros(A.column.max() + 1, np.int64), np.arange(len(A.entry))
    one[A.column] = terms
    second = np.flatnonzero(one[A.column] != terms)
    first = one[A.column[second]]
    part, weights = _spanning_forest(
        A.size, A.entry[first], A.entry[second], -A.value[first] / A.value[second]
    )

    failed = ~_cancels(A.column, A.value * weights[A.entry])
    unequal = ~_cancels(groups(part[b.entry], b.slot)[1], b.value * weights[b.entry])
    cancelling = ~marked(A.size, part[A.entry[failed]], part[b.entry[unequal]])[part]
    # Dropping a row of greatest weight is the most stable. The middle one of those tends to cause least fill.
    most = np.zeros(A.size)
    np.maximum.at(most, part, abs(weights))
    heaviest = np.flatnonzero(cancelling & (abs(weights) >= HEAVY * most[part]))
    counts = np.bincount(groups(part[heaviest])[1])
    return heaviest[part[heaviest].argsort(kind="stable")][counts.cumsum() - 1 - counts // 2]


def _spanning_forest(size: int, i: Indices, j: Indices, ratios: Floats) -> tuple[Indices, Floats]:
    """Each node's connected part, and weights with w[j] = ratio * w[i] along a spanning forest."""
    root, weights = np.arange(size), np.ones(size)
    while len(apart := np.flatnonzero(root[i] != root[j])):
        i, j, ratios = i[apart], j[apart], ratios[apart]
        # Each tree joins the lowest that it touches, so their number halves in every two rounds.
        low, high, lowest = np.minimum(root[i], root[j]), np.maximum(root[i], root[j]), root.copy()
        np.minimum.at(lowest, high, low)
        joins = np.flatnonzero(lowest[high] == low)
        between = (ratios * weights[i] / weights[j])[joins]
        weights[high[joins]] = np.where(root[j[joins]] == high[joins], between, 1 / between)
        root = lowest
        while ((above := root[root]) != root).any():
            root, weights = above, weights * weights[root]
    return root, weights


def _cancels(group: Indices, values: Floats) -> Flags:
    """For each value, whether those of its group add up to zero."""
    sums, sizes = add_up(group, values)
    return (abs(sums) < CANCELLATION * sizes)[group]


def _by_factoring(rows: Biaffine, b: Biaffine) -> Indices:
    """The rows with a small pivot in AA' that prove to be combinations of the others."""
    if (np.bincount(rows.column).astype(float) ** 2).sum() > GRAM_WORK:
        return NONE
    A = sp.csr_array((rows.value, rows.column, rows.entry.searchsorted(np.arange(rows.size + 1))))
    gram = A @ A.T
    gram.setdiag(1 + REGULARISATION)
    if rows.size**3 / 3 > FACTOR_WORK and _envelope_work(gram) > FACTOR_WORK:
        return NONE
    factor, pivots, order = factored(gram).factors()
    suspects = np.sort(order[pivots < SMALL_PIVOT])
    if not len(suspects):
        return NONE
    basis = np.delete(np.arange(rows.size), suspects)
    solver = factored(gram[basis][:, basis])
    slots = groups(b.slot)[1]
    right = sp.csr_array((b.value, (b.entry, slots)), (b.size, slots.max(initial=0) + 1))
    whole = sp.hstack([A, right], "csr").T
    spanning, transposed, sizes = A[basis], A.T, abs(whole)

    def follows(row: int) -> bool:
        weights = np.zeros(rows.size)
        weights[row] = 1
        for _ in range(REFINEMENTS):
            weights[basis] -= solver.solve(spanning @ (transposed @ weights))
        weights[abs(weights) < CANCELLATION] = 0
        return bool((abs(whole @ weights) <= CANCELLATION * (sizes @ abs(weights))).all())

    suspects = suspects[: max(1, int(CHECK_WORK / (factor.nnz + whole.nnz + A.shape[1] + 2000)))]
    return suspects[[follows(row) for row in suspects]]


def _envelope_work(gram: sp.csr_array) -> float:
    """The work of a banded factorisation, which is cheap to know and seldom less than the real work."""
    position = np.argsort(reverse_cuthill_mckee(sp.csr_matrix(gram), symmetric_mode=True))
    earliest = np.minimum.reduceat(position[gram.indices], gram.indptr[:-1])
    heights = np.bincount(earliest, minlength=len(position)).cumsum() - np.arange(len(position))
    return float((heights.astype(float) ** 2).sum())

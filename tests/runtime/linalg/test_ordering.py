"""The minimum degree order, judged by dense Cholesky factors and by SuperLU's order."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

from dslc.runtime.linalg import degree, ordering
from dslc.runtime.linalg.ordering import Tree, minimum_degree
from dslc.runtime.linalg.patterns import Budget, Columns, OverBudget
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.memory import index

UNLIMITED = Budget(1e9)


def joining(size, a, b):
    """A definite matrix with these edges. Its signs keep any entry of its factor from cancelling."""
    edges = sparse.csc_array((np.ones(len(a)), (a, b)), (size, size))
    edges = edges + edges.T
    return sparse.csc_array(sparse.diags_array(edges.sum(0) + 0.01) - edges)


def graph(matrix):
    return Columns(index(matrix.indptr), index(matrix.indices))


def counts(matrix, order):
    return np.count_nonzero(np.linalg.cholesky(matrix[order][:, order].toarray()), axis=0) - 1


def ordered(matrix):
    order = minimum_degree(graph(matrix), UNLIMITED)
    assert sorted(order) == list(range(matrix.shape[0]))
    return order


def lattice(*shape):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    ends = [[np.delete(nodes, end, axis).ravel() for axis in range(len(shape))] for end in (0, -1)]
    return joining(nodes.size, *map(np.concatenate, ends))


def scattered(size, edges, seed=0):
    return joining(size, *np.random.default_rng(seed).integers(size, size=(2, edges)))


def tall_band(rows, columns):
    """Each row meets three successive columns."""
    first = np.random.default_rng(0).integers(columns - 2, size=(rows, 1))
    return joining(rows + columns, np.arange(rows).repeat(3), (rows + first + np.arange(3)).ravel())


@pytest.mark.parametrize("seed", range(30))
def test_the_counts_are_those_of_the_cholesky_factor(seed):
    size, edges = np.random.default_rng(seed).integers(1, (80, 400))
    matrix = scattered(size, edges, seed)
    quotient = degree.Quotient.of(*graph(matrix)).with_room(size**2)
    assert call(degree.eliminate, quotient, 10**9) == size
    expected = counts(matrix, quotient.order).tolist()
    assert quotient.counts.tolist() == expected
    assert Tree.of(graph(matrix), quotient.order, UNLIMITED).counts.tolist() == expected


def test_a_tree_has_no_fill():
    children = np.arange(1, 300)
    matrix = joining(300, children, np.random.default_rng(0).integers(children))
    assert counts(matrix, ordered(matrix)).sum() == 299


def test_one_side_of_a_complete_bipartite_graph_goes_first():
    a, b = np.indices((30, 30)).reshape(2, -1)
    matrix = joining(60, a, 30 + b)
    assert counts(matrix, ordered(matrix)).sum() == 30 * 30 + 30 * 29 // 2


@pytest.mark.parametrize(
    "matrix",
    [lattice(40, 40), lattice(11, 11, 11), scattered(1000, 3000), tall_band(3000, 40), tall_band(3000, 8)],
    ids=["grid", "cube", "random", "long nodes", "dense nodes"],
)
def test_the_factor_is_about_as_sparse_as_superlus(matrix):
    theirs = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).L.nnz
    ours = splu(matrix[order := ordered(matrix)][:, order], "NATURAL", diag_pivot_thresh=0).L.nnz
    assert ours <= 1.05 * theirs


def test_a_few_wide_rows_do_not_fill_a_band():
    band = sparse.coo_array(sparse.triu(tall_band(8000, 80), 1))
    wide = np.full(40, 8080), 8000 + np.arange(0, 80, 2)
    matrix = joining(8081, np.append(band.row, wide[0]), np.append(band.col, wide[1]))
    assert Tree.of(graph(matrix), ordered(matrix), UNLIMITED).entries <= 3 * 8000 + 3 * 80


def test_the_order_does_not_depend_on_where_the_kernel_pauses(monkeypatch):
    matrix = scattered(400, 1200)
    whole = ordered(matrix)
    monkeypatch.setattr(ordering, "STRIDE", 1)
    assert ordered(matrix).tolist() == whole.tolist()


@pytest.mark.parametrize("matrix", [lattice(15, 15), scattered(300, 900), tall_band(1500, 20)])
def test_a_budget_that_just_suffices_is_not_refused(matrix, monkeypatch):
    monkeypatch.setattr(ordering, "STRIDE", 1)
    lengths = counts(matrix, ordered(matrix))
    entries, work = lengths.sum(), lengths @ lengths
    order = minimum_degree(graph(matrix), Budget(entries, work))
    Tree.of(graph(matrix), order, Budget(entries, work))
    for tighter in (Budget(entries - 1, work), Budget(entries, work - 1)):
        with pytest.raises(OverBudget):
            Tree.of(graph(matrix), order, tighter)


def test_the_ordering_stops_early_and_estimates_the_whole_factor(monkeypatch):
    monkeypatch.setattr(ordering, "STRIDE", 1000)
    matrix = scattered(1500, 6000)
    entries = counts(matrix, ordered(matrix)).sum()
    with pytest.raises(OverBudget) as refusal:
        minimum_degree(graph(matrix), Budget(entries / 3))
    assert 0.5 * entries < refusal.value.entries < 1.5 * entries

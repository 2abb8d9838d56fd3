"""Each operation gives its defined value in every framework, and the same derivative in torch and JAX."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from scipy import special

from dslc.program import Node
from dslc.runtime.model.graph import Graph
from dslc.runtime.model.operations import OPERATIONS
from dslc.runtime.numpy.namespace import NUMPY, quietly
from dslc.runtime.torch.namespace import TORCH

X, Y = np.array([0.3, 0.9, 0.1]), np.array([0.5, 0.2, 0.7])
SIGNED = np.array([-1.5, 0.0, 2.0])  # the 0 is on the kinks
M = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, 0.3], [0.1, 0.3, 3.0]])
SKEW = M + np.array([[0, 4, 0], [-4, 0, 0], [0, 0, 0]])
SPARSE = scipy.sparse.csr_array(np.triu(M))

# The operation, its arguments, the value, and the node's options or data.
CASES = [
    ("constant", [], X, {"data": X}),
    ("reshape", [M], M.ravel(), {}),
    ("defined", [X], X, {"options": (0,)}),
    ("gather", [X], X[[2, 2, 0]], {"data": np.array([2, 2, 0])}),
    ("concat", [X, M], np.append(X, M), {}),
    ("linear", [X], np.triu(M) @ X, {"data": SPARSE}),
    ("add", [X, Y, X], 2 * X + Y, {}),
    ("neg", [X], -X, {}),
    ("mul", [X, Y], X * Y, {}),
    ("matmul", [M, SKEW], M @ SKEW, {}),
    ("reciprocal", [X], 1 / X, {}),
    ("abs", [SIGNED], [1.5, 0, 2], {}),
    ("maximum", [SIGNED, 0 * X], [0, 0, 2], {}),
    ("and", [X, Y], [0.3, 0.2, 0.1], {}),
    *[
        (name, [X], getattr(np, name)(X), {})
        for name in ("exp", "log", "log1p", "sin", "cos", "tan", "atan", "sinh", "tanh", "asinh", "atanh")
    ],
    ("log", [abs(SIGNED)], [np.log(1.5), -np.inf, np.log(2)], {}),
    ("atan2", [X, Y], np.arctan(X / Y), {}),
    ("softplus", [SIGNED], np.log(1 + np.exp(SIGNED)), {}),
    ("xlogx", [abs(SIGNED)], special.xlogy(abs(SIGNED), abs(SIGNED)), {}),
    ("rel_entr", [abs(SIGNED), Y], special.rel_entr(abs(SIGNED), Y), {}),
    ("vanishing", [np.array([1e-12, 1e-12, 0.5]), np.array([0.0, 1.0, 0.0])], [0, 1e-12, 0.5], {}),
    ("power", [SIGNED], SIGNED * SIGNED, {"options": (2.0,)}),
    ("power", [abs(SIGNED)], np.sqrt(abs(SIGNED)), {"options": (0.5,)}),
    ("power", [-0.0 * X], [np.inf] * 3, {"options": (-1.0,)}),
    ("pow", [X, Y], np.exp(Y * np.log(X)), {}),
    ("huber", [SIGNED, Y], 2 * special.huber(Y, SIGNED), {}),
    ("ceil", [SIGNED + 1e-6], [-1, 0, 2], {}),
    ("floor", [SIGNED - 1e-6], [-2, 0, 2], {}),
    ("sign", [SIGNED], [-1, -1, 1], {}),
    ("normcdf", [SIGNED], (1 + special.erf(SIGNED / 2**0.5)) / 2, {}),
    ("sum", [X], 1.3, {}),
    ("prod", [SIGNED], 0.0, {}),
    ("max", [X], 0.9, {}),
    ("logsumexp", [X], np.log(np.exp(X).sum()), {}),
    *[
        ("norm", [vector], scipy.linalg.norm(vector, p), {"options": (p,)})
        for p in (1, 2, 3.5, np.inf)
        for vector in (SIGNED, 0 * X)
    ],
    ("norm", [X], 1 / (1 / X).sum(), {"options": (-1.0,)}),
    ("sum_largest", [X], 0.9 + 0.15, {"options": (1.5,)}),
    ("dotsort", [X, Y[:2]], 0.9 * 0.5 + 0.3 * 0.2, {}),
    ("length", [SIGNED[::-1] * [1, 1, 0]], 1.0, {}),
    ("cumsum", [X], [0.3, 1.2, 1.3], {}),
    ("cumprod", [X], [0.3, 0.27, 0.027], {}),
    ("cummax", [X], [0.3, 0.9, 0.9], {}),
    ("quad_form", [X, M], X @ M @ X, {}),
    ("quad_form", [X], X @ np.triu(M) @ X, {"data": SPARSE}),
    ("inverse", [SKEW], scipy.linalg.inv(SKEW), {}),
    ("eigenvalues", [M], scipy.linalg.eigvalsh(M), {}),
    ("eigenvalue_moduli", [np.triu(M)], [2, 1, 3], {}),
    ("singular_values", [SKEW], scipy.linalg.svdvals(SKEW), {}),
    ("matrix_log", [M], scipy.linalg.logm(M), {}),
    ("matrix_root", [M], scipy.linalg.sqrtm(M), {}),
    ("cholesky", [M], scipy.linalg.cholesky(M, lower=True), {}),
]
each_case = pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])


def graph_of(xp, case):
    operation, arguments, value, fields = case
    leaves = [Node("parameter", argument.shape, options=(i,)) for i, argument in enumerate(arguments)]
    node = Node(operation, np.shape(value), tuple(range(len(leaves))), **fields)
    return Graph(xp, [*leaves, node], [len(leaves)])


def evaluate(xp, case, *arrays):
    return graph_of(xp, case).evaluate([array[None] for array in arrays])[0][0]


def test_every_operation_has_a_case():
    assert {case[0] for case in CASES} == OPERATIONS.keys()


@each_case
def test_the_value_in_numpy_and_torch(case):
    assert_allclose(quietly(evaluate)(NUMPY, case, *case[1]), case[2], atol=1e-13)
    assert_allclose(evaluate(TORCH, case, *map(torch.tensor, case[1])), case[2], atol=1e-13)


def test_torch_traces_every_operation_for_any_batch_size():
    graphs = [graph_of(TORCH, case) for case in CASES]
    batches = [[torch.tensor(np.stack([array] * 5)) for array in case[1]] for case in CASES]

    @torch.compile(fullgraph=True, dynamic=True, backend="eager")
    def evaluate_all(batches):
        return [graph.evaluate(batch)[0][-1] for graph, batch in zip(graphs, batches)]

    for case, value in zip(CASES, evaluate_all(batches), strict=True):
        assert_allclose(value, case[2], atol=1e-13, err_msg=case[0])


@each_case
def test_the_value_and_the_gradient_in_jax(case):
    jax = pytest.importorskip("jax")
    from dslc.runtime.jax.namespace import JAX

    weights = np.random.default_rng(0).normal(size=np.shape(case[2]))

    @jax.jit
    def value_and_gradients(*arrays):
        value, pull_back = jax.vjp(partial(evaluate, JAX, case), *arrays)
        return value, pull_back(weights)

    with jax.enable_x64(True):
        value, gradients = value_and_gradients(*case[1])
    assert_allclose(value, case[2], atol=1e-13)
    if case[1]:
        pull_back = torch.func.vjp(partial(evaluate, TORCH, case), *map(torch.tensor, case[1]))[1]
        for ours, theirs in zip(gradients, pull_back(torch.tensor(weights)), strict=True):
            assert_allclose(ours, theirs, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("operation", ["inverse", "cholesky"])
def test_a_singular_matrix_spoils_only_its_own_instance_in_numpy(operation):
    results = OPERATIONS[operation](NUMPY, np.stack([0 * M, 4 * np.eye(3)]))
    assert np.isnan(results[0]).all()
    assert_allclose(results[1], np.eye(3) * (0.25 if operation == "inverse" else 2))

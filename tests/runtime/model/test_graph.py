"""The graph: batches, gradients, transforms and damage."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dslc.errors import InputError
from dslc.program import Node
from dslc.runtime.model.graph import Graph, validate
from dslc.runtime.numpy.namespace import NUMPY
from dslc.runtime.torch.namespace import TORCH
from tests.compiler.reference import compiled

x, y, p = cp.Variable(3), cp.Variable(), cp.Parameter((2, 3))
S = sp.csr_array(np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 1]]))
LOSS = cp.sum(cp.hstack([cp.exp(p) @ (S @ x), x[::-1]])) + cp.quad_form(x, S) - cp.sum(cp.entr(x))
PROGRAM = compiled(cp.Minimize(LOSS + cp.sum(cp.huber(x - p[0])) + cp.sum_largest(x, 2)), [y >= 0])


def objective(graph, parameter, point):
    return graph.evaluate([parameter], [point, None])[0]


def sample(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 0.1


def test_a_batch_of_one_broadcasts_against_a_larger_one():
    graph, parameter, points = Graph(TORCH, PROGRAM.graph, [PROGRAM.objective]), sample(1, 2, 3), sample(4, 3)
    alone = torch.cat([objective(graph, parameter, point[None]) for point in points])
    torch.testing.assert_close(objective(graph, parameter, points), alone)
    assert objective(graph, parameter, points[:0]).shape == (0,)


def test_gradients_are_right_for_a_graph_made_in_inference_mode():
    inputs = sample(2, 2, 3), sample(1, 3)
    with torch.inference_mode():
        graph = Graph(TORCH, PROGRAM.graph, [PROGRAM.objective])
        objective(graph, *inputs)
    torch.autograd.gradcheck(lambda *inputs: objective(graph, *inputs), [t.requires_grad_() for t in inputs])


def test_it_works_under_function_transforms():
    graph, parameters, point = Graph(TORCH, PROGRAM.graph, [PROGRAM.objective]), sample(4, 2, 3), sample(1, 3)
    slopes = torch.vmap(torch.func.grad(lambda one: objective(graph, one[None], point)[0]))(parameters)
    total = objective(graph, parameters.requires_grad_(), point).sum()
    torch.testing.assert_close(torch.autograd.grad(total, parameters)[0], slopes)


def test_a_plain_parameter_passes_through_untouched():
    program, value = compiled(cp.Minimize(cp.sum(p @ x))), sample(2, 2, 3)
    assert Graph(TORCH, program.graph, program.inputs).evaluate([value])[0] is value


@pytest.mark.parametrize(
    ("operation", "damage"),
    [
        ("exp", {"operation": "unknown"}),
        ("exp", {"arguments": (10_000,)}),
        ("exp", {"arguments": (0, 0, 0)}),
        ("exp", {"shape": (7,)}),
        ("gather", {"data": None}),
        ("gather", {"data": np.array([0, 1, 99])}),
        ("linear", {"data": sp.csr_array((3, 4))}),
        ("parameter", {"options": (5,)}),
        ("parameter", {"shape": (3, 2)}),
    ],
)
def test_a_damaged_graph_is_refused(operation, damage):
    nodes = [replace(node, **damage) if node.operation == operation else node for node in PROGRAM.graph]
    with pytest.raises(InputError, match="malformed"):
        validate(NUMPY, nodes, [(2, 3)], [(3,), ()])


@pytest.mark.parametrize("batch", [0, 1, 200])
@pytest.mark.parametrize("tracked", [False, True])
def test_a_sparse_product_is_the_dense_one_at_any_size(batch, tracked):
    matrix, table = sp.random_array((300, 40), density=0.04, rng=0, format="csr"), sample(batch, 40)
    nodes = Node("parameter", (40,), options=(0,)), Node("linear", (300,), (0,), data=matrix)
    (found,) = Graph(TORCH, nodes, [1]).evaluate([table.requires_grad_(tracked)])
    assert found.requires_grad == tracked
    torch.testing.assert_close(found, table @ torch.tensor(matrix.toarray()).T)
    assert np.allclose(Graph(NUMPY, nodes, [1]).evaluate([table.detach().numpy()])[0], found.detach())

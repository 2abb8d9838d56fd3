"""Build a graph of `Node`s, sharing equal ones and tracking what is known of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import xlogy

from dslc.compiler.signs import EITHER, NEGATIVE, POSITIVE, node_sign
from dslc.program import Floats, Indices, Node, Shape

T = TypeVar("T")

# What a node depends on, as a set of two bits.
PARAMETERS, VARIABLES = 1, 2

# Constant folding, for the operations that an atom's rule may apply to constant arguments.
FOLDS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "mul": np.multiply,
    "log": np.log,
    "xlogx": lambda x: xlogy(x, x),
    "inverse": np.linalg.inv,
    "power": np.power,
    "reshape": lambda x, *_: x,
}
# Larger data are not compared when looking for an equal node.
SHARED_SIZE = 10_000


def dense(value: Any) -> Floats:
    return np.asarray(value.toarray() if sp.issparse(value) else value, dtype=float)


def postorder(
    root: T, children: Callable[[T], Iterable[T]], done: Container[int], key: Callable[[T], int]
) -> Iterator[T]:
    """Children before parents, without recursion. The caller adds each item's key to `done`."""
    stack = [(root, False)]
    while stack:
        item, ready = stack.pop()
        if key(item) in done:
            continue
        if ready:
            yield item
        else:
            stack.append((item, True))
            stack += [(child, False) for child in children(item)][::-1]


class Builder:
    """A growing graph. Methods take and return positions in `nodes`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.holds: list[int] = []  # for each node, whether it depends on PARAMETERS and on VARIABLES
        self.signs: list[int] = []
        self.texts: list[Callable[[], str]] = []  # the user's expression that each node is a part of
        self.text: Callable[[], str] = str  # the expression that new nodes will be a part of
        self.definite: dict[int, int] = {}  # 1 or -1 for a matrix declared PSD or NSD
        self._known: dict[object, int] = {}
        self._positions: dict[Shape, Indices] = {}

    def shape(self, node: int) -> Shape:
        return self.nodes[node].shape

    def size(self, node: int) -> int:
        return math.prod(self.nodes[node].shape)

    def value(self, node: int) -> Any:
        """A constant's dense or sparse array, and None for any other node."""
        return self.nodes[node].data if self.nodes[node].operation == "constant" else None

    def positions(self, shape: Shape) -> Indices:
        """Each entry's position in C order. Cached, so that indexing a long vector stays cheap."""
        if shape not in self._positions:
            self._positions[shape] = np.arange(math.prod(shape)).reshape(shape)
        return self._positions[shape]

    def add(
        self,
        operation: str,
        shape: Shape,
        arguments: Sequence[int] = (),
        options: tuple[int | float | str, ...] = (),
        data: Any = None,
        sign: int | None = None,
    ) -> int:
        if operation in FOLDS and all(self.value(k) is not None for k in arguments):
            values = (dense(self.value(k)) for k in arguments)
            return self.constant(FOLDS[operation](*values, *options).reshape(shape))
        node = Node(operation, tuple(map(int, shape)), tuple(arguments), options, data)
        small = isinstance(data, np.ndarray) and data.size <= SHARED_SIZE
        key = operation, node.shape, node.arguments, options, data.tobytes() if small else id(data)
        if key not in self._known:
            self._known[key] = len(self.nodes)
            leaf = {"parameter": PARAMETERS, "variable": VARIABLES}.get(operation, 0)
            self.holds.append(reduce(or_, (self.holds[k] for k in arguments), leaf))
            self.signs.append(node_sign(node, [self.signs[k] for k in arguments]) if sign is None else sign)
            self.texts.append(self.text)
            self.nodes.append(node)
        return self._known[key]

    def constant(self, value: Any) -> int:
        sparse = sp.issparse(value) and value.ndim == 2
        data = sp.csr_array(value, dtype=float, copy=True) if sparse else dense(value).copy(order="C")
        return self.add("constant", data.shape, data=data)

    def reshape(self, node: int, shape: Shape) -> int:
        if self.nodes[node].operation == "reshape" and not self.nodes[node].options:
            (node,) = self.nodes[node].arguments
        return node if self.shape(node) == shape else self.add("reshape", shape, [node])

    def flat(self, node: int) -> int:
        return self.reshape(node, (self.size(node),))

    def gather(self, node: int, indices: ArrayLike) -> int:
        """The entries at flat positions `indices`, in the shape of `indices`."""
        at = np.array(indices, dtype=np.int64, order="C")
        if at.size == self.size(node) and (at.ravel() == np.arange(at.size)).all():
            return self.reshape(node, at.shape)
        if self.value(node) is not None:
            return self.constant(dense(self.value(node)).ravel()[at])
        return self.add("gather", at.shape, [node], data=at.ravel())

    def broadcast(self, node: int, shape: Shape) -> int:
        if self.size(node) == math.prod(shape):
            return self.reshape(node, shape)
        own = () if self.size(node) == 1 else self.shape(node)  # CVXPY's scalars may have axes
        return self.gather(node, np.broadcast_to(self.positions(own), shape))

    def transpose(self, node: int) -> int:
        return self.gather(node, self.positions(self.shape(node)).swapaxes(-1, -2))

    def concat(self, nodes: Sequence[int]) -> int:
        """The nodes, flattened and joined."""
        size = sum(map(self.size, nodes))
        return self.flat(nodes[0]) if len(nodes) == 1 else self.add("concat", (size,), nodes)

    def linear(self, matrix: sp.sparray, node: int, shape: Shape) -> int:
        """A constant sparse matrix times the flattened node."""
        return self.add("linear", shape, [node], data=matrix.tocsr())

    def sum_into(self, node: int, targets: Indices, shape: Shape) -> int:
        """Add each entry of the node to the entry `targets` of the result."""
        entries = np.ones(targets.size), (targets.ravel(), np.arange(targets.size))
        return self.linear(sp.coo_array(entries, (math.prod(shape), targets.size)), node, shape)

    def each(self, operation: str, *nodes: int, options: tuple[float, ...] = ()) -> int:
        """An elementwise operation, with broadcasting."""
        shapes = {self.shape(node) for node in nodes}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        return self.add(operation, shape, [self.broadcast(node, shape) for node in nodes], options)

    def neg(self, node: int) -> int:
        if self.nodes[node].operation == "neg":
            return self.nodes[node].arguments[0]
        return self.each("neg", node)

    def minus(self, left: int, right: int) -> int:
        return self.each("add", left, self.neg(right))

    def divide(self, left: int, right: int) -> int:
        return self.each("mul", left, self.each("reciprocal", right))

    def power(self, node: int, exponent: float) -> int:
        return self.each("power", node, options=(exponent,))

    def symmetric(self, node: int) -> int:
        return self.each("mul", self.each("add", node, self.transpose(node)), self.constant(0.5))

    def lines(self, shape: Shape, axis: int | tuple[int, ...] | None, order: Any = "C") -> Indices:
        """Positions as a matrix with one row for each line along `axis`."""
        axes = tuple(range(len(shape))) if axis is None or not shape else tuple(np.atleast_1d(axis))
        kept = len(shape) - len(axes)
        moved = np.moveaxis(self.positions(shape), axes, range(kept, len(shape)))
        length = math.prod(moved.shape[kept:])
        joined = moved.reshape((*moved.shape[:kept], length), order=order)
        return joined.reshape(math.prod(moved.shape[:kept]), length)

    def reduce(self, operation: str, node: int, axis: Any = None, options: tuple[float, ...] = ()) -> int:
        """A reduction along `axis`, flattened."""
        lines = self.lines(self.shape(node), axis)
        return self.add(operation, lines.shape[:1], [self.gather(node, lines)], options)

    def scan(self, operation: str, node: int, axis: int | None) -> int:
        """A cumulative operation along `axis`, flattened."""
        lines = self.lines(self.shape(node), axis)
        return self.gather(self.each(operation, self.gather(node, lines)), np.argsort(lines.ravel()))

    def matmul(self, left: int, right: int) -> int:
        """NumPy's product. The node's arguments are matrices, or stacks of the same shape."""
        first, second = self.shape(left), self.shape(right)
        if not first or not second:
            return self.each("mul", left, right)
        stack = np.broadcast_shapes(first[:-2], second[:-2])
        rows, columns = first[-2:-1], second[-1:] if len(second) > 1 else ()
        m, k, n = math.prod(rows), first[-1], math.prod(columns)
        shape = (*stack, *rows, *columns)
        if not stack and sp.issparse(matrix := self.value(left)):
            return self.linear(sp.kron(matrix, sp.eye_array(n), "csr") if n != 1 else matrix, right, shape)
        if not stack and sp.issparse(matrix := self.value(right)):
            return self.linear(sp.kron(sp.eye_array(m), matrix.T, "csr"), left, shape)
        factors = self.broadcast(left, (*stack, m, k)), self.reshape(right, (*second[:-2], k, n))
        product = self.add("matmul", (*stack, m, n), [factors[0], self.broadcast(factors[1], (*stack, k, n))])
        return self.reshape(product, shape)

    def quad_form(self, vector: int, matrix: int) -> int:
        """x'Px. A sparse P stays sparse, as the node's data."""
        arguments, data = [self.flat(vector), matrix], None
        if sp.issparse(self.value(matrix)):
            arguments, data = arguments[:1], self.value(matrix)
        return self.add("quad_form", (), arguments, data=data, sign=self._form_sign(vector, matrix))

    def _form_sign(self, vector: int, matrix: int) -> int:
        """A form in variables compiles only if its constant matrix is semidefinite, so the trace tells."""
        definite = self.definite.get(matrix, 0)
        if not definite and self.value(matrix) is not None and self.holds[vector] & VARIABLES:
            definite = np.sign(self.value(matrix).trace())
        return {1: POSITIVE, -1: NEGATIVE}.get(definite, EITHER)

    def substitute(self, root: int, replacements: dict[int, int]) -> int:
        """A node like `root`, with some of the nodes under it replaced."""
        new = dict(replacements)
        for old in postorder(root, lambda k: self.nodes[k].arguments, new, int):
            node = self.nodes[old]
            arguments = tuple(new[k] for k in node.arguments)
            same = arguments == node.arguments
            new[old] = (
                old if same else self.add(node.operation, node.shape, arguments, node.options, node.data)
            )
        return new[root]

    def extract(self, roots: Sequence[int]) -> tuple[tuple[Node, ...], dict[int, int]]:
        """The graph that the roots need, and each node's position in it."""
        position: dict[int, int] = {}
        nodes: list[Node] = []
        for root in roots:
            for old in postorder(root, lambda k: self.nodes[k].arguments, position, int):
                node = self.nodes[old]
                position[old] = len(nodes)
                nodes.append(replace(node, arguments=tuple(position[k] for k in node.arguments)))
        return tuple(nodes), position

"""Evaluating a program's graph. Every array has one leading batch axis, of size 1 or B."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dslc.errors import InputError
from dslc.program import Node, Shape
from dslc.program.reachability import ancestors, descendants
from dslc.runtime.model.kinks import KINKS, error_of, with_error
from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.operations import OPERATIONS, STEEP_CURVES, weighted

DENSE = 0.05  # a matrix with this share of nonzeros multiplies faster as a dense one
LEAVES = ("parameter", "variable")


class Graph:
    """Evaluates the `wanted` nodes on the arrays of one framework."""

    def __init__(self, xp: Namespace, nodes: Sequence[Node], wanted: Sequence[int]) -> None:
        self._xp = xp
        self._nodes = tuple(nodes)
        self._wanted = tuple(wanted)
        self._order = ancestors(nodes, wanted)
        # Theta is most often the parameters as they are, and a small model's call would notice the loop.
        only_parameters = all(nodes[position].operation == "parameter" for position in wanted)
        self._chosen = [int(nodes[position].options[0]) for position in wanted] if only_parameters else None
        self._of_variables = descendants(nodes, lambda node: node.operation == "variable")
        self._steep = descendants(nodes, _is_steep)  # these may be infinite, or have an infinite slope
        kinks = [position for position in self._order if nodes[position].operation in KINKS]
        self._before_kinks = self._of_variables.intersection(ancestors(nodes, kinks))

        # A dense product would multiply infinities by its zeros, and parameters may be infinite. It would
        # also round a parameter differently in batches of different sizes.
        may_be_dense = self._of_variables - self._steep
        self._data = {
            position: xp.constants(*_data_of(nodes[position], position in may_be_dense))
            for position in self._order
            if nodes[position].data is not None
        }

    def evaluate(
        self,
        parameters: Sequence[Array],
        variables: Sequence[Array | None] = (),
        relative_errors: Mapping[int, float] | None = None,
    ) -> list[Array]:
        """The wanted nodes' values. A variable that none of them depends on may be None.

        Given each variable's relative error, a kink that lies within the error has its least slope.
        """
        if self._chosen is not None:
            return [parameters[index] for index in self._chosen]
        xp = self._xp
        given = parameters or [array for array in variables if array is not None]
        like = given[0] if given else None  # the constants follow it to its device
        values: dict[int, Array] = {}
        errors: dict[int, Array] = {}
        for position in self._order:
            node = self._nodes[position]
            if node.operation == "parameter":
                values[position] = parameters[int(node.options[0])]
                continue
            if node.operation == "variable":
                index = int(node.options[0])
                if variables[index] is None:
                    raise InputError(f"the value of variable {index} is needed")
                values[position] = variables[index]
                if relative_errors and position in self._before_kinks:
                    errors[position] = error_of(xp, variables[index], relative_errors[index])
                continue

            data = self._data[position](like) if position in self._data else ()
            arguments = [*[values[k] for k in node.arguments], *data, *node.options]
            if position in self._steep:
                value = self._evaluate_steep(node, arguments)
            else:
                value = OPERATIONS[node.operation](xp, *arguments)
            if relative_errors and position in self._before_kinks:
                known = [errors.get(k) for k in node.arguments]
                value, error = with_error(xp, node.operation, value, arguments, known)
                errors[position] = error.reshape(error.shape[0], *node.shape)
            values[position] = value if value.shape[1:] == node.shape else _shaped(value, node.shape)
        return [values[position] for position in self._wanted]

    def _evaluate_steep(self, node: Node, arguments: list[Any]) -> Array:
        if node.operation in ("mul", "matmul"):
            # The weight is the factor that cannot be infinite, or failing that the one without variables.
            left, right = arguments
            ranks = [(k in self._steep, k in self._of_variables) for k in node.arguments]
            return weighted(self._xp, node.operation, left, right, ranks.index(max(ranks)))
        return (STEEP_CURVES if _is_steep(node) else OPERATIONS)[node.operation](self._xp, *arguments)


def _shaped(value: Array, shape: Shape) -> Array:
    return value.reshape((value.shape[0], *shape))


def _is_steep(node: Node) -> bool:
    return node.operation in STEEP_CURVES and (node.operation != "power" or float(node.options[0]) < 1)


def _data_of(node: Node, may_be_dense: bool) -> tuple[NDArray[Any], ...]:
    """The node's data, as its operation takes it."""
    if node.data is None:
        return ()
    if not isinstance(node.data, csr_array):
        flat = node.data.ravel()
        return (flat[None] if node.operation == "constant" else flat,)
    if node.operation == "constant":
        return (node.data.toarray()[None],)
    if node.operation == "linear" and may_be_dense and node.data.nnz > DENSE * math.prod(node.data.shape):
        return (node.data.T.toarray().astype(float),)
    entries = node.data.tocoo(copy=True)
    entries.eliminate_zeros()
    rows, columns = (index.astype(np.int64) for index in entries.coords)
    return rows, columns, entries.data, np.zeros((0, entries.shape[0]))


def validate(
    xp: Namespace, nodes: Sequence[Node], parameters: Sequence[Shape], variables: Sequence[Shape]
) -> None:
    """Raise InputError unless the nodes are well formed, and the leaves have the shapes given."""
    for position, node in enumerate(nodes):
        try:
            sound = _is_sound(xp, nodes, position, parameters if node.operation == "parameter" else variables)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RuntimeError):
            sound = False
        if not sound:
            raise InputError(f"node {position} of the graph, {node.operation!r}, is malformed")


def _is_sound(xp: Namespace, nodes: Sequence[Node], position: int, leaves: Sequence[Shape]) -> bool:
    node = nodes[position]
    if min(node.shape, default=0) < 0 or not all(0 <= k < position for k in node.arguments):
        return False
    if node.operation in LEAVES:
        (index,) = node.options
        return isinstance(index, int) and index >= 0 and leaves[index] == node.shape
    size = math.prod(node.shape)
    shapes = [nodes[k].shape for k in node.arguments]
    if isinstance(node.data, csr_array):
        node.data.check_format(full_check=True)
    if node.operation == "constant":
        return node.data is not None and node.data.dtype == np.float64 and math.prod(node.data.shape) == size
    if node.data is not None:
        (width,) = map(math.prod, shapes)
        if isinstance(node.data, csr_array):
            fits = node.data.shape[1] == width and node.data.shape[0] in (size, width)
        else:
            fits = bool(((node.data >= 0) & (node.data < width)).all())
        if not fits:
            return False
    # An empty batch shows the shape of the result and costs nothing.
    arguments = [xp.zeros((0, *shape), dtype=xp.float64, device=xp.cpu) for shape in shapes]
    data = xp.constants(*_data_of(node, False))(None)
    result = OPERATIONS[node.operation](xp, *arguments, *data, *node.options)
    return result.dtype == xp.float64 and math.prod(result.shape[1:]) == size

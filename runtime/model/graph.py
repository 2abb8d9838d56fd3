"""Evaluate a program's graph in torch. Every tensor has one leading batch axis, of size 1 or B."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Node, Shape
from dslc.runtime.model.kinks import KINKS, error_of, flattened
from dslc.runtime.torch.constants import Constants

# A decision that is feasible in float32 may lie this far outside the domain t >= 0.
DOMAIN_SLACK = 1e-6
# CVXPY rounds to this many decimals before `ceil` and `floor`, and counts what is smaller as zero.
DECIMALS = 4
DENSE = 0.05  # a matrix with this share of nonzeros multiplies faster as a dense one

STEEP = 1e100  # stands for an infinite slope, which would make NaN of a zero gradient

LEAVES = ("parameter", "variable")
# Given bounds on their arguments' errors, and the sizes of any factors, these give a bound on their own.
PRODUCTS = ("mul", "matmul", "dotsort")
SUMS = ("reshape", "gather", "concat", "linear", "add", "sum", "cumsum", "cummax", "sum_largest")
BOUNDING = (*PRODUCTS, *SUMS, *KINKS, "neg")


def _flat(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


def _concat(*parts: Tensor) -> Tensor:
    batch = next((part.shape[0] for part in parts if part.shape[0] != 1), 1)
    return torch.cat([_flat(part).expand(batch, -1) for part in parts], 1)


def _linear(x: Tensor, *matrix: Tensor) -> Tensor:
    """The matrix is dense and transposed, or a list of entries."""
    if len(matrix) == 1:
        return _flat(x) @ matrix[0]
    rows, columns, values, zeros = matrix
    return zeros.expand(x.shape[0], -1).index_add(1, rows, _flat(x).index_select(1, columns) * values)


def _quad_form(x: Tensor, *matrix: Tensor) -> Tensor:
    """The matrix is a second argument, or the node's sparse data."""
    product = (matrix[0] @ x[..., None])[..., 0] if len(matrix) == 1 else _linear(x, *matrix)
    return (x * product).sum(-1)


def _onto_domain(x: Tensor) -> Tensor:
    return torch.where((x < 0) & (x > -DOMAIN_SLACK), 0.0, x)


def _power(x: Tensor, p: float) -> Tensor:
    return (x if p == int(p) else _onto_domain(x)) ** p


def _rel_entr(x: Tensor, y: Tensor | float = 1.0) -> Tensor:
    """x log(x / y), with the value 0 and a finite gradient at x = 0."""
    x = _onto_domain(x)
    return x * (torch.where(x == 0, 1.0, x).log() - torch.where(x == 0, 1.0, y).log())


def _huber(x: Tensor, threshold: Tensor) -> Tensor:
    clipped = torch.minimum(x.abs(), threshold)
    return clipped * (2 * x.abs() - clipped)


def _sum_largest(x: Tensor, k: float) -> Tensor:
    share = (k - torch.arange(x.shape[-1], dtype=x.dtype, device=x.device)).clamp(0, 1)
    return x.sort(descending=True).values @ share


def _dotsort(x: Tensor, weights: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(weights, (0, x.shape[-1] - weights.shape[-1]))
    return (x.sort().values * padded.sort().values).sum(-1)


def _length(x: Tensor) -> Tensor:
    position = torch.arange(1, x.shape[-1] + 1, dtype=x.dtype, device=x.device)
    return ((x.abs() > 10.0**-DECIMALS) * position).amax(-1)


def _of_finite(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """The same function of a matrix, but giving NaN for one that is not finite, where LAPACK would raise."""

    def guarded(matrix: Tensor) -> Tensor:
        finite = matrix.isfinite().flatten(-2).all(-1)
        result = function(torch.where(finite[..., None, None], matrix, 1.0))
        return torch.where(finite[(..., *[None] * (result.dim() - finite.dim()))], result, math.nan)

    return guarded


def _cholesky(matrix: Tensor) -> Tensor:
    factor, failure = torch.linalg.cholesky_ex(matrix)
    return torch.where(failure[..., None, None] == 0, factor, math.nan)


def _max(x: Tensor) -> Tensor:
    return x.amax(-1) if x.shape[-1] else x.sum(-1) - math.inf


def _spectral(function: Callable[[Tensor], Tensor], matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * function(values)[..., None, :] @ vectors.mT


# Each takes the node's arguments, then its data, then its options. The result is reshaped to the node's
# shape. Elementwise arguments have that shape already, and reductions work along the last axis.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "constant": lambda value: value,
    "reshape": lambda x, *_: x,
    "gather": lambda x, indices: _flat(x).index_select(1, indices),
    "concat": _concat,
    "linear": _linear,
    "add": lambda *terms: reduce(torch.add, terms),
    "neg": torch.neg,
    "mul": torch.mul,
    "matmul": torch.matmul,
    "reciprocal": torch.reciprocal,
    "abs": torch.abs,
    "maximum": lambda *terms: reduce(torch.maximum, terms),
    "and": lambda *terms: reduce(torch.minimum, terms),
    "exp": torch.exp,
    "log": torch.log,
    "log1p": torch.log1p,
    "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    "xlogx": _rel_entr,
    "rel_entr": _rel_entr,
    "power": _power,
    "pow": torch.pow,
    "huber": _huber,
    "ceil": lambda x: x.round(decimals=DECIMALS).ceil(),
    "floor": lambda x: x.round(decimals=DECIMALS).floor(),
    "sign": lambda x: (x > 0).to(x.dtype) * 2 - 1,
    "normcdf": torch.special.ndtr,
    **{name: getattr(torch, name) for name in ("sin", "cos", "tan", "atan", "atan2")},
    **{name: getattr(torch, name) for name in ("sinh", "tanh", "asinh", "atanh")},
    "sum": lambda x: x.sum(-1),
    "prod": lambda x: x.prod(-1),
    "max": _max,
    "logsumexp": lambda x: x.logsumexp(-1),
    "norm": lambda x, p: torch.linalg.vector_norm(x, p, -1),
    "sum_largest": _sum_largest,
    "dotsort": _dotsort,
    "length": _length,
    "cumsum": lambda x: x.cumsum(-1),
    "cumprod": lambda x: x.cumprod(-1),
    "cummax": lambda x: x.cummax(-1).values,
    "quad_form": _quad_form,
    "inverse": lambda matrix: torch.linalg.inv_ex(matrix).inverse,
    "eigenvalues": _of_finite(torch.linalg.eigvalsh),
    "eigenvalue_moduli": _of_finite(lambda matrix: torch.linalg.eigvals(matrix).abs()),
    "singular_values": _of_finite(torch.linalg.svdvals),
    "matrix_log": _of_finite(lambda matrix: _spectral(torch.log, matrix)),
    "cholesky": _cholesky,
}


# A term with the weight 0 counts for nothing, even where it or its slope is infinite. The functions below
# replace those above for the nodes that this concerns.


def _steep_at(edge: Tensor, curve: Callable[[Tensor], Tensor], x: Tensor, direction: float) -> Tensor:
    """The curve, with a finite slope where `edge` marks an infinite one."""
    fixed = x.detach()
    on_edge = curve(fixed) + (x - fixed) * (direction * STEEP)
    return torch.where(edge, on_edge, curve(torch.where(edge, 1.0, x)))


def _steep_log(x: Tensor) -> Tensor:
    x = _onto_domain(x)
    return _steep_at(x == 0, torch.log, x, 1.0)


def _steep_power(x: Tensor, p: float) -> Tensor:
    x = x if p == int(p) else _onto_domain(x)
    return _steep_at(x == 0, lambda t: (t + 0.0) ** p, x, math.copysign(1.0, p))  # -0.0 + 0.0 is 0.0


def _weighted(product: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor, side: int) -> Tensor:
    """A product in which zero times infinity is zero. The factor on `side`, 0 or 1, may be infinite."""
    terms, weights = (right, left) if side else (left, right)

    def times(weights: Tensor, terms: Tensor) -> Tensor:
        return product(weights, terms) if side else product(terms, weights)

    signs = weights.detach().sign(), torch.where(terms.isinf(), terms.detach().sign(), 0.0)
    infinite = torch.where(times(signs[0].abs(), signs[1].abs()) > 0, times(*signs) * math.inf, 0.0)
    return times(weights, torch.where(terms.isinf(), 0.0, terms)) + infinite


STEEP_CURVES: dict[str, Callable[..., Tensor]] = {
    "exp": lambda x: _steep_at(x > math.log(np.finfo(float).max), torch.exp, x, 1.0),
    "log": _steep_log,
    "log1p": lambda x: torch.where(x > -0.5, x.clamp(min=-0.5).log1p(), _steep_log(1 + x)),
    "power": _steep_power,
    "rel_entr": lambda x, y: _rel_entr(x) - _weighted(torch.mul, _onto_domain(x), _steep_log(y), 1),
}


def _is_steep(node: Node) -> bool:
    return node.operation in STEEP_CURVES and (node.operation != "power" or float(node.options[0]) < 1)


def _with_error(
    node: Node, value: Tensor, arguments: list[Any], known: Sequence[Tensor | None]
) -> tuple[Tensor, Tensor]:
    """The value, flattened at a kink, and its error. `known` has None for an argument without variables."""
    operation, inputs, rest = node.operation, arguments[: len(known)], arguments[len(known) :]
    if operation not in BOUNDING:
        return value, error_of(value, value.dtype)
    fixed = torch.abs if operation in PRODUCTS else torch.zeros_like
    errors = [fixed(x.detach()) if error is None else error for x, error in zip(inputs, known)]
    if operation in KINKS:
        value = flattened(operation, value, inputs, errors)
    rest = [data.abs() for data in rest] if operation == "linear" else rest
    return value, OPERATIONS[operation](*errors, *rest).abs()


def _tensors(node: Node, may_be_dense: bool) -> tuple[Tensor, ...]:
    """The node's data, as its operation takes it."""
    if node.data is None:
        return ()
    if not isinstance(node.data, csr_array):
        flat = torch.tensor(node.data.ravel(), device="cpu")
        return (flat[None] if node.operation == "constant" else flat,)
    if node.operation == "constant":
        return (torch.tensor(node.data.toarray()[None], device="cpu"),)
    if node.operation == "linear" and may_be_dense and node.data.nnz > DENSE * math.prod(node.data.shape):
        return (torch.tensor(node.data.T.toarray(), dtype=torch.float64, device="cpu"),)
    entries = node.data.tocoo(copy=True)
    entries.eliminate_zeros()
    rows, columns = (index.astype(np.int64) for index in entries.coords)
    arrays = rows, columns, entries.data, np.zeros((1, entries.shape[0]))
    return tuple(torch.tensor(array, device="cpu") for array in arrays)


class _Data(Constants):
    def __init__(self, node: Node, may_be_dense: bool) -> None:
        self.tensors = _tensors(node, may_be_dense)


class Graph:
    """The nodes of `Program.graph`, with their constants cached on each device that has used them."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = tuple(nodes)
        self._plans: dict[tuple[int, ...], list[int]] = {}
        self._data: dict[int, _Data] = {}
        self._of_variables: set[int] = set()  # the nodes that depend on one
        self._steep: set[int] = set()  # those that may be infinite, or have an infinite slope
        for position, node in enumerate(self.nodes):
            if node.operation == "variable" or not self._of_variables.isdisjoint(node.arguments):
                self._of_variables.add(position)
            if _is_steep(node) or not self._steep.isdisjoint(node.arguments):
                self._steep.add(position)
        self._kinked: set[int] = set()  # the kinks in the variables, and the nodes on the way to them
        for position in sorted(self._of_variables, reverse=True):
            if self.nodes[position].operation in KINKS or position in self._kinked:
                self._kinked |= self._of_variables & {position, *self.nodes[position].arguments}

    def __reduce__(self) -> tuple[type[Graph], tuple[tuple[Node, ...]]]:
        return Graph, (self.nodes,)

    def prepare(self, wanted: Sequence[int]) -> Graph:
        """Do now what `evaluate` would do on first use, which `torch.compile` could not trace."""
        for position in self._plan(tuple(wanted)):
            self._constants(position, None)
        return self

    def evaluate(
        self,
        wanted: Sequence[int],
        parameters: Sequence[Tensor],
        variables: Sequence[Tensor | None] = (),
        types: Mapping[int, torch.dtype] | None = None,
    ) -> list[Tensor]:
        """The wanted nodes' values. A variable that none of them depends on may be None.

        Given the `types` that the variables came with, a kink within their rounding has its least slope.
        """
        given = [tensor for tensor in (*parameters, *variables) if tensor is not None]
        values: dict[int, Tensor] = {}
        errors: dict[int, Tensor] = {}
        for position in self._plan(tuple(wanted)):
            node = self.nodes[position]
            if node.operation in LEAVES:
                leaf = (parameters if node.operation == "parameter" else variables)[int(node.options[0])]
                if leaf is None:
                    raise InputError(f"the value of variable {node.options[0]} is needed")
                values[position] = leaf
                if types and position in self._kinked:
                    errors[position] = error_of(leaf, types[int(node.options[0])])
                continue
            data = self._constants(position, given[0] if given else None)
            arguments = [*[values[k] for k in node.arguments], *data, *node.options]
            if position in self._steep:
                value = self._evaluate_steep(node, arguments)
            else:
                value = OPERATIONS[node.operation](*arguments)
            if types and position in self._kinked:
                value, error = _with_error(node, value, arguments, [errors.get(k) for k in node.arguments])
                errors[position] = error.reshape(error.shape[0], *node.shape)
            values[position] = value.reshape(value.shape[0], *node.shape)
        return [values[position] for position in wanted]

    def _evaluate_steep(self, node: Node, arguments: list[Any]) -> Tensor:
        if node.operation in ("mul", "matmul"):
            left, right = arguments
            ranks = [(k in self._steep, k in self._of_variables) for k in node.arguments]
            return _weighted(OPERATIONS[node.operation], left, right, ranks.index(max(ranks)))
        return (STEEP_CURVES if _is_steep(node) else OPERATIONS)[node.operation](*arguments)

    def variables_of(self, node: int) -> set[int]:
        """The positions of the variables that a node depends on."""
        return self._leaves_of(node, "variable")

    def parameters_of(self, node: int) -> set[int]:
        """The positions of the parameters that a node depends on."""
        return self._leaves_of(node, "parameter")

    def validate(
        self, parameters: Sequence[Shape] | None = None, variables: Sequence[Shape] | None = None
    ) -> None:
        """Raise InputError unless the nodes are well formed, and the leaves have the shapes given."""
        for position, node in enumerate(self.nodes):
            try:
                sound = self._is_sound(position, parameters if node.operation == "parameter" else variables)
            except (TypeError, ValueError, LookupError, AttributeError, RuntimeError):
                sound = False
            if not sound:
                raise InputError(f"node {position} of the graph, {node.operation!r}, is malformed")

    def _is_sound(self, position: int, leaves: Sequence[Shape] | None) -> bool:
        node = self.nodes[position]
        if min(node.shape, default=0) < 0 or not all(0 <= k < position for k in node.arguments):
            return False
        if node.operation in LEAVES:
            (index,) = node.options
            return isinstance(index, int) and index >= 0 and (leaves is None or leaves[index] == node.shape)
        size, shapes = math.prod(node.shape), [self.nodes[k].shape for k in node.arguments]
        if isinstance(node.data, csr_array):
            node.data.check_format(full_check=True)
        if node.operation == "constant":
            return (
                node.data is not None and node.data.dtype == np.float64 and math.prod(node.data.shape) == size
            )
        if node.data is not None:
            (width,) = map(math.prod, shapes)
            if isinstance(node.data, csr_array):
                fits = node.data.shape[1] == width and node.data.shape[0] in (size, width)
            else:
                fits = bool(((node.data >= 0) & (node.data < width)).all())
            if not fits:
                return False
        # An empty batch shows the shape of the result and costs nothing.
        arguments = [torch.zeros((0, *shape), dtype=torch.float64, device="cpu") for shape in shapes]
        result = OPERATIONS[node.operation](*arguments, *_tensors(node, False), *node.options)
        return result.dtype == torch.float64 and math.prod(result.shape[1:]) == size

    def _leaves_of(self, node: int, operation: str) -> set[int]:
        needed = (self.nodes[position] for position in self._plan((node,)))
        return {int(leaf.options[0]) for leaf in needed if leaf.operation == operation}

    def _plan(self, wanted: tuple[int, ...]) -> list[int]:
        """The nodes that the wanted ones need, in order."""
        if wanted not in self._plans:
            needed = set(wanted)
            for position in range(len(self.nodes) - 1, -1, -1):
                if position in needed:
                    needed.update(self.nodes[position].arguments)
            self._plans[wanted] = sorted(needed)
        return self._plans[wanted]

    def _constants(self, position: int, like: Tensor | None) -> tuple[Tensor, ...]:
        """The node's data on the device of `like`."""
        if position not in self._data:
            # A dense product would multiply infinities by its zeros, and parameters may be infinite. They
            # must not be rounded differently in different batches either.
            may_be_dense = position in self._of_variables and position not in self._steep
            with torch.inference_mode(False):  # or its tensors could never take part in training
                self._data[position] = _Data(self.nodes[position], may_be_dense)
        data = self._data[position]
        return (data if like is None or not data.tensors else data.on(like)).tensors

"""Read CVXPY's expression trees into a graph. No other file knows how CVXPY stores a problem."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, Literal

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero

from dslc.compiler.nodes import EITHER, NEGATIVE, POSITIVE, VARIABLES, Builder, dense, postorder
from dslc.errors import ModelError
from dslc.program import Flags, Shape

# Atoms by class name. These only move entries, so running them on positions shows where each goes.
MOVES = {
    *("index", "special_index", "transpose", "reshape", "Promote", "broadcast_to", "diag_mat", "upper_tri"),
    *("Hstack", "Vstack", "Concatenate", "diag_vec"),
}
ELEMENTWISE = {
    "AddExpression": "add",
    "logistic": "softplus",
    "And": "and",
    "HuberAtom": "huber",
    **{name: name for name in ("abs", "maximum", "exp", "log", "log1p", "rel_entr", "ceil", "floor", "sign")},
    **{name: name for name in ("normcdf", "sin", "cos", "tan", "atan", "atan2")},
    **{name: name for name in ("sinh", "tanh", "asinh", "atanh")},
}
REDUCTIONS = {"Sum": "sum", "max": "max", "Prod": "prod", "log_sum_exp": "logsumexp"}
# Their `numeric` is right for sparse arguments.
KEEP_SPARSE = {"NegExpression", "MulExpression", "multiply"}
# The attribute in which an atom keeps an expression that is not among its `args`.
HIDDEN_ARGUMENTS = {"Power": "p", "HuberAtom": "M", "HuberPerspectiveAtom": "M", "gmatmul": "A"}
SPELLINGS = (
    (r"Approx\(|Atom\(", "("),
    (r", None, False", ""),
    (r"Promote\(([^(),]*), \([\d, ]*\)\)", r"\1"),
    (r"quad_over_lin\(((?:[^()]|\([^()]*\))*), 1\.0\)", r"sum_squares(\1)"),
    (r"\b(Power|Pnorm|Huber|Sum)\(", lambda match: match[0].lower()),
    (r"QuadForm", "quad_form"),
    (r"\+ -", "- "),
)


@dataclass(frozen=True)
class Leaf:
    """A variable's or parameter's node and attributes. Arrays have its shape, and limits are nodes."""

    node: int
    lower: list[int]
    upper: list[int]
    integer: Flags
    pattern: Flags  # the entries that may be other than zero
    structure: Literal["symmetric", "psd", "nsd"] | None


@dataclass(frozen=True)
class Relation:
    """`left == right` or `left <= right`, between nodes of one shape."""

    left: int
    right: int
    equality: bool


@contextmanager
def blame(culprit: object) -> Iterator[None]:
    """Name the culprit in any ModelError raised within."""
    try:
        yield
    except ModelError as error:
        error.culprit = culprit
        raise


def describe(item: Any) -> str:
    """An expression or constraint in one short line."""
    try:
        text = textwrap.shorten(str(item)[:2000], 2000)
    except RecursionError:
        return f"{type(item).__name__}(...)"
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return text if len(text) <= 100 else f"{text[:70]} ... {text[-25:]}"


@cache
def _kind(cls: type) -> str:
    """The name of CVXPY's own class, whichever way it is to be approximated for cone solvers."""
    return cls.__name__.removesuffix("Approx") if cls.__module__.startswith("cvxpy.") else ""


def _arguments(item: Any) -> list[Any]:
    hidden = HIDDEN_ARGUMENTS.get(_kind(item.__class__))
    return [*item.args, getattr(item, hidden)] if hidden else item.args if isinstance(item, Atom) else []


def _is_diagonal(matrix: Any) -> bool:
    return _kind(matrix.__class__) == "diag_vec" and not matrix.k


def _applied(matrix: Any, other: Any, transposed: bool) -> Any:
    """The product of a matrix or its transpose with `other`, without forming the matrix.

    It is None unless the matrix is made of sparse constants and diagonals by sums, products and scaling.
    """
    kind, parts = _kind(matrix.__class__), matrix.args
    if matrix.ndim != 2 or other is None:
        return None
    if isinstance(matrix, cp.Constant) and sp.issparse(matrix.value):
        return (matrix.T if transposed else matrix) @ other
    if _is_diagonal(matrix):
        return cp.multiply(cp.reshape(parts[0], (-1, 1)[: other.ndim], order="C"), other)
    if kind == "transpose" and matrix.axes is None:
        return _applied(parts[0], other, not transposed)
    if kind == "MulExpression":
        first, second = parts if transposed else parts[::-1]
        return _applied(second, _applied(first, other, transposed), transposed)
    if kind in ("AddExpression", "NegExpression") and all(part.shape == matrix.shape for part in parts):
        terms = [_applied(part, other, transposed) for part in parts]
        return None if any(term is None for term in terms) else matrix.copy(terms)
    for inner, scalar in {"multiply": [parts, parts[::-1]], "DivExpression": [parts]}.get(kind, ()):
        if _kind(scalar.__class__) == "Promote" and (term := _applied(inner, other, transposed)) is not None:
            return term * scalar.args[0] if kind == "multiply" else term / scalar.args[0]
    return None


def _kept_sparse(item: Any) -> Any:
    """An equal expression that avoids a dense matrix, such as `A @ x + p * (B @ x)`, or else None."""
    kind = _kind(item.__class__)
    if kind == "QuadForm" and _is_diagonal(item.args[1]):
        return cp.vec(item.args[1].args[0], "C") @ cp.square(cp.vec(item.args[0], "C"))
    if kind != "MulExpression":
        return None
    for transposed, (matrix, other) in enumerate((item.args, item.args[::-1])):
        plain = not matrix.args or (_kind(matrix.__class__) == "transpose" and not matrix.args[0].args)
        if plain or matrix.ndim != 2 or other.ndim not in (1, 2):
            continue
        with suppress(RecursionError):  # a matrix that is built up so deeply is formed after all
            product = _applied(matrix, other.T if transposed else other, bool(transposed))
            if product is not None and other.variables() and not matrix.variables():
                return product.T if transposed else product
    return None


def leaves(roots: Iterable[Any]) -> tuple[list[cp.Parameter], list[cp.Variable]]:
    """The parameters and variables of expressions, objectives or constraints, in order of creation."""

    def children(item: Any) -> list[Any]:
        if isinstance(item, cp.Parameter | cp.Variable):
            return [limit for limit in item.bounds or () if isinstance(limit, cp.Expression)]
        return _arguments(item) if isinstance(item, cp.Expression) else item.args

    seen: dict[int, Any] = {}
    for root in roots:
        for item in postorder(root, children, seen, id):
            seen[id(item)] = item
    found = {item.id: item for item in seen.values() if isinstance(item, cp.Parameter | cp.Variable)}
    ordered = [found[key] for key in sorted(found)]
    return [p for p in ordered if isinstance(p, cp.Parameter)], [
        v for v in ordered if isinstance(v, cp.Variable)
    ]


def stored_value(parameter: cp.Parameter) -> Any:
    """The value of a parameter that is not an input of the layer."""
    value = parameter.value if parameter.sparse_idx is None else parameter.value_sparse
    if value is None:
        raise ModelError(
            f"the parameter `{parameter.name()}` has no value: list it in `parameters` to make it an "
            "input of the layer, or set its `value` to make it a constant",
            parameter,
        )
    return value


def _mask(leaf: Any, attribute: str) -> Flags:
    """The entries that `boolean` or `integer` applies to."""
    chosen = leaf.attributes[attribute]
    mask = np.full(leaf.shape or (1,), chosen is True)
    if not isinstance(chosen, bool) and len(chosen):
        mask[leaf._discrete_numpy_index(chosen)] = True
    return mask.reshape(leaf.shape)


def _pattern(leaf: Any) -> Flags:
    if leaf.attributes["diag"]:
        return np.broadcast_to(np.eye(leaf.shape[-1], dtype=bool), leaf.shape)
    pattern = np.full(leaf.shape, leaf.sparse_idx is None)
    if leaf.sparse_idx is not None:
        pattern[tuple(leaf.sparse_idx)] = True
    return pattern


class Reader:
    """Translates expressions. Parameters other than those given are constants."""

    def __init__(self, parameters: Sequence[cp.Parameter], variables: Sequence[cp.Variable]) -> None:
        self.graph = Builder()
        self._positions: Mapping[int, int] = {
            leaf.id: position for group in (parameters, variables) for position, leaf in enumerate(group)
        }
        self._leaves: dict[int, Leaf] = {}
        self._nodes: dict[int, int] = {}
        self._rewritten: dict[int, Any] = {}
        self._alive: list[Any] = []  # so that no `id` is used twice

    def relation(self, constraint: cp.Constraint) -> Relation:
        if not isinstance(constraint, Equality | Inequality | Zero | NonPos | NonNeg):
            raise ModelError(
                f"`{describe(constraint)}` is a {type(constraint).__name__} constraint, and constraints must "
                "be linear: use ==, <= or >= on linear or piecewise-linear expressions"
            )
        sides = [self.read(side) for side in constraint.args]
        if len(sides) == 1:
            sides.insert(0 if isinstance(constraint, NonNeg) else 1, self.graph.constant(0.0))
        left, right = (self.graph.broadcast(side, constraint.shape) for side in sides)
        return Relation(left, right, isinstance(constraint, Equality | Zero))

    def read(self, expression: cp.Expression) -> int:
        for item in postorder(expression, self._needs, self._nodes, id):
            self.graph.text = partial(describe, item)
            self._nodes[id(item)] = self.graph.reshape(self._translate(item), item.shape)
            self._alive.append(item)
        return self._nodes[id(expression)]

    def _needs(self, item: Any) -> list[Any]:
        if id(item) not in self._rewritten and (rewritten := _kept_sparse(item)) is not None:
            self._rewritten[id(item)] = rewritten
        return [self._rewritten[id(item)]] if id(item) in self._rewritten else _arguments(item)

    def leaf(self, leaf: cp.Parameter | cp.Variable) -> Leaf:
        if leaf.id not in self._leaves:
            self._leaves[leaf.id] = self._declare(leaf)
        return self._leaves[leaf.id]

    def _declare(self, leaf: Any) -> Leaf:
        g, attributes, is_variable = self.graph, leaf.attributes, isinstance(leaf, cp.Variable)
        if leaf.is_complex():
            raise ModelError(f"`{leaf.name()}` is complex: declare its real and imaginary parts separately")
        definite = 1 if attributes["PSD"] else -1 if attributes["NSD"] else 0
        if definite and is_variable:
            raise ModelError(
                f"`{leaf.name()}` is a semidefinite variable, and constraints must be linear: "
                "declare it `symmetric`, or use a solver for semidefinite programs"
            )
        boolean = _mask(leaf, "boolean")
        lower, upper = self._limits(leaf, boolean, 0), self._limits(leaf, boolean, 1)
        sign = EITHER
        sign &= POSITIVE if any(not g.signs[limit] & NEGATIVE for limit in lower) else EITHER
        sign &= NEGATIVE if any(not g.signs[limit] & POSITIVE for limit in upper) else EITHER
        g.text = leaf.name
        operation = "variable" if is_variable else "parameter"
        node = g.add(operation, leaf.shape, options=(self._positions[leaf.id],), sign=sign)
        structure: Any = {1: "psd", -1: "nsd"}.get(definite, "symmetric" if attributes["symmetric"] else None)
        if definite:
            g.definite[node] = definite
        return Leaf(node, lower, upper, boolean | _mask(leaf, "integer"), _pattern(leaf), structure)

    def _limits(self, leaf: Any, boolean: Flags, side: int) -> list[int]:
        """The lower (side 0) or upper (side 1) limits that a leaf's attributes set."""
        none = (-np.inf, np.inf)[side]
        limits: list[Any] = [np.where(boolean, float(side), none)] if boolean.any() else []
        if any(leaf.attributes[name] for name in (("nonneg", "pos"), ("nonpos", "neg"))[side]):
            limits.append(0.0)
        if leaf.bounds is not None:
            limits.append(leaf.bounds[side])
        nodes = [self.read(x) if isinstance(x, cp.Expression) else self._constant(x, leaf) for x in limits]
        return [self.graph.broadcast(node, leaf.shape) for node in nodes]

    def _constant(self, value: Any, item: Any) -> int:
        numbers = sp.coo_array(value).data if sp.issparse(value) else value
        if np.iscomplexobj(numbers):
            raise ModelError(f"`{describe(item)}` is complex: write its real and imaginary parts separately")
        if np.isnan(np.asarray(numbers, dtype=float)).any():
            raise ModelError(f"`{describe(item)}` holds a NaN: replace it with a number")
        return self.graph.constant(value)

    def _translate(self, item: Any) -> int:
        g = self.graph
        if isinstance(item, cp.Constant):
            return self._constant(item.value, item)
        if isinstance(item, cp.Variable):
            return self.leaf(item).node
        if isinstance(item, cp.Parameter):
            return self._parameter(item)
        if id(item) in self._rewritten:
            return self._nodes[id(self._rewritten[id(item)])]
        kind, arguments = _kind(item.__class__), [self._nodes[id(x)] for x in _arguments(item)]
        if kind in ("psd_wrap", "nsd_wrap"):
            g.definite[arguments[0]] = 1 if kind == "psd_wrap" else -1
            return arguments[0]
        try:
            if isinstance(item, Atom) and all(g.value(k) is not None for k in arguments):
                return self._fold(item, kind, arguments)
            return self._move(item, kind, arguments) if kind in MOVES else self._atom(item, kind, *arguments)
        except np.linalg.LinAlgError:
            raise ModelError(f"`{describe(item)}` needs a matrix that is not singular") from None

    def _fold(self, atom: Any, kind: str, arguments: list[int]) -> int:
        values = [self.graph.value(k) for k in arguments[: len(atom.args)]]
        if kind == "transpose" and atom.axes is None and sp.issparse(values[0]):
            return self._constant(values[0].T, atom)
        try:
            value = atom.numeric(values if kind in KEEP_SPARSE else [dense(x).copy() for x in values])
        except (ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
            raise ModelError(f"`{describe(atom)}` cannot be evaluated: {error}") from None
        return self._constant(value, atom)

    def _parameter(self, parameter: cp.Parameter) -> int:
        g = self.graph
        if parameter.id in self._positions:
            leaf = self.leaf(parameter)
            return leaf.node if leaf.pattern.all() else g.each("mul", leaf.node, g.constant(leaf.pattern))
        return self._constant(stored_value(parameter), parameter)

    def _move(self, atom: Any, kind: str, arguments: list[int]) -> int:
        g = self.graph
        if kind == "diag_vec":
            padded = g.concat([g.constant(0.0), *arguments])
            return g.gather(padded, atom.numeric([g.positions(g.shape(arguments[0])) + 1]))
        if len(arguments) == 1:
            return g.gather(arguments[0], atom.numeric([g.positions(g.shape(arguments[0]))]))
        starts = np.cumsum([0, *map(g.size, arguments)])
        positions = [g.positions(g.shape(k)) + start for k, start in zip(arguments, starts)]
        return g.gather(g.concat(arguments), atom.numeric(positions))

    def _atom(self, atom: Any, kind: str, *arguments: int) -> int:
        g = self.graph
        if kind in ELEMENTWISE:
            return g.each(ELEMENTWISE[kind], *arguments)
        if kind in REDUCTIONS:
            return g.reduce(REDUCTIONS[kind], arguments[0], atom.axis)
        for family in (self._algebra, self._elementwise, self._along_axis, self._of_matrix):
            if arguments and (node := family(atom, kind, arguments[0], arguments[-1], arguments)) is not None:
                return node
        raise ModelError(
            f"`{describe(atom)}` is not supported: write it with linear, piecewise-linear or quadratic atoms"
        )

    def _algebra(self, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
        g = self.graph
        match kind:
            case "NegExpression":
                return g.neg(x)
            case "multiply":
                return g.power(x, 2.0) if x == y else g.each("mul", x, y)
            case "DivExpression":
                return g.divide(x, y)
            case "MulExpression":
                return self._product(atom, x, y)
            case "QuadForm":
                return g.quad_form(x, y)
            case "kron":
                left = np.kron(g.positions(g.shape(x)), np.ones(g.shape(y), int))
                right = np.kron(np.ones(g.shape(x), int), g.positions(g.shape(y)))
                return g.each("mul", g.gather(x, left), g.gather(y, right))
            case "conv" | "convolve":
                left, right = np.indices((g.size(x), g.size(y)))
                products = g.each("mul", g.gather(x, left), g.gather(y, right))
                return g.sum_into(products, left + right, atom.shape)
            case "Trace":
                return g.reduce("sum", self._diagonal(x), -1)
            case "nonneg_wrap" | "nonpos_wrap":
                sign = POSITIVE if kind == "nonneg_wrap" else NEGATIVE
                return g.add("reshape", atom.shape, [x], (kind,), sign=sign)
            case "real" | "conj" | "symmetric_wrap" | "hermitian_wrap" | "skew_symmetric_wrap":
                return x
            case "imag":
                return g.constant(np.zeros(atom.shape))
        return None

    def _product(self, atom: Any, x: int, y: int) -> int:
        """A matrix product, or the quadratic form that it spells: v'v, (v'P)v or v'(Pv)."""
        g = self.graph
        if atom.size == 1 and g.holds[x] & g.holds[y] & VARIABLES:
            if g.flat(x) == g.flat(y):
                return g.reduce("sum", g.power(x, 2.0))
            for product, vector, side in ((atom.args[0], y, 0), (atom.args[1], x, 1)):
                if _kind(product.__class__) == "MulExpression":
                    inner, matrix = (self.read(product.args[k]) for k in (side, 1 - side))
                    if g.flat(inner) == g.flat(vector) and g.shape(matrix) == (g.size(vector),) * 2:
                        return g.quad_form(vector, matrix)
        return g.matmul(x, y)

    def _elementwise(self, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
        g = self.graph
        negation = partial(g.minus, g.constant(1.0))
        match kind:
            case "minimum":
                return g.neg(g.each("maximum", *map(g.neg, arguments)))
            case "Power":
                return g.each("pow", x, y) if g.value(y) is None else self._power(x, float(g.value(y)))
            case "entr":
                return g.neg(g.each("xlogx", x))
            case "kl_div":
                return g.each("add", g.each("rel_entr", x, y), g.neg(x), y)
            case "xexp":
                return g.each("mul", x, g.each("exp", x))
            case "HuberPerspectiveAtom":
                return g.each("mul", arguments[1], g.each("huber", g.divide(x, arguments[1]), y))
            case "Not" | "one_minus_pos":
                return negation(x)
            case "Or":
                return negation(g.each("and", *map(negation, arguments)))
            case "Xor":
                return reduce(lambda a, b: g.each("add", a, b, *[g.neg(g.each("and", a, b))] * 2), arguments)
        return None

    def _power(self, base: int, exponent: float) -> int:
        g = self.graph
        if exponent in (0, 1):
            return base if exponent else g.constant(np.ones(g.shape(base)))
        # The square of a 2-norm, scaled or not, is a sum of squares.
        node = g.nodes[base]
        if exponent == 2 and node.operation == "norm" and node.options == (2,):
            return g.reduce("sum", g.power(node.arguments[0], 2.0), -1)
        if exponent == 2 and self._is_scaled_norm(base):
            squares = [g.reshape(self._power(k, 2.0), g.shape(k)) for k in node.arguments]
            return g.add(node.operation, node.shape, squares)
        return g.power(base, exponent)

    def _is_scaled_norm(self, position: int, depth: int = 4) -> bool:
        node = self.graph.nodes[position]
        if node.operation in ("reshape", "mul") and depth:
            return any(self._is_scaled_norm(k, depth - 1) for k in node.arguments)
        return node.operation == "norm"

    def _along_axis(self, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
        g = self.graph
        match kind:
            case "min":
                return g.neg(g.reshape(g.reduce("max", g.neg(x), atom.axis), atom.shape))
            case "norm1" | "norm_inf":
                return g.reduce("sum" if kind == "norm1" else "max", g.each("abs", x), atom.axis)
            case "Pnorm":
                return g.reduce("norm", x, atom.axis, (float(atom.p),))
            case "sum_largest":
                return g.reduce("sum_largest", x, atom.axis, (self._count(atom),))
            case "quad_over_lin":
                squares = g.reshape(self._power(x, 2.0), g.shape(x))
                return g.divide(g.reduce("sum", squares, atom.axis), g.reshape(y, ()))
            case "cumsum" | "cummax" | "cumprod":
                return g.scan(kind, x, atom.axis)
            case "dotsort":
                return g.add("dotsort", (), [g.flat(x), g.flat(y)])
            case "length":
                return g.reduce("length", x)
            case "GeoMean":
                kept = g.gather(x, g.lines(g.shape(x), atom.axis, "F")[:, atom._keep])
                return g.reduce("prod", g.each("pow", kept, g.constant(np.array(atom.w, float))), -1)
            case "dist_ratio":
                return g.divide(*(g.reduce("norm", g.minus(x, k), None, (2.0,)) for k in arguments[1:]))
        return None

    def _count(self, atom: Any) -> float:
        if isinstance(atom.k, cp.Expression):
            raise ModelError(f"the count in `{describe(atom)}` must be a number, not an expression")
        return float(atom.k)

    def _of_matrix(self, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
        g = self.graph

        def spectrum(matrix: int, operation: str = "eigenvalues") -> int:
            shape: Shape = (*g.shape(matrix)[:-2], min(g.shape(matrix)[-2:]))
            return g.add(operation, shape, [g.symmetric(matrix) if operation == "eigenvalues" else matrix])

        def entropy(matrix: int) -> int:
            return g.neg(g.reduce("sum", g.each("xlogx", spectrum(matrix))))

        match kind:
            case "MatrixFrac":
                inverse, columns = g.each("inverse", y), g.lines(g.shape(x), 0)
                return g.each("add", *(g.quad_form(g.gather(x, column), inverse) for column in columns))
            case "lambda_max":
                return g.reduce("max", spectrum(x), -1)
            case "lambda_sum_largest":
                return g.reduce("sum_largest", spectrum(x), -1, (self._count(atom),))
            case "gen_lambda_max":
                root = g.each("inverse", g.each("cholesky", g.symmetric(y)))
                return g.reduce("max", spectrum(g.matmul(g.matmul(root, x), g.transpose(root))))
            case "condition_number":
                return g.divide(g.reduce("max", spectrum(x)), g.gather(spectrum(x), 0))
            case "log_det" | "tr_inv":
                return g.reduce("sum", g.each("log" if kind == "log_det" else "reciprocal", spectrum(x)))
            case "sigma_max" | "normNuc":
                return g.reduce("max" if kind == "sigma_max" else "sum", spectrum(x, "singular_values"))
            case "pf_eigenvalue":
                return g.reduce("max", spectrum(x, "eigenvalue_moduli"))
            case "eye_minus_inv":
                return g.each("inverse", g.minus(g.constant(np.eye(atom.shape[0])), x))
            case "gmatmul":
                return g.each("exp", g.matmul(y, g.each("log", x)))
            case "von_neumann_entr":
                return entropy(x)
            case "quantum_rel_entr":
                cross = g.reduce("sum", g.each("mul", x, g.each("matrix_log", g.symmetric(y))))
                return g.neg(g.each("add", entropy(x), cross))
        return None

    def _diagonal(self, matrix: int) -> int:
        return self.graph.gather(matrix, self.graph.positions(self.graph.shape(matrix)).diagonal(0, -2, -1))

"""Read CVXPY's leaves, expressions and constraints into a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone

from dslc.compiler.frontend.atoms import translate
from dslc.compiler.frontend.cones import CONES, check_order, membership
from dslc.compiler.frontend.products import kept_sparse, operands_of
from dslc.compiler.frontend.rules import Rules
from dslc.compiler.frontend.sparse import sparse_value
from dslc.compiler.frontend.trees import describe, kind_of, stored_value
from dslc.compiler.nodes import VARIABLES, Builder, dense, postorder
from dslc.compiler.problem import Comparison, Leaf, Statement
from dslc.compiler.signs import EITHER, NEGATIVE, POSITIVE
from dslc.errors import ModelError
from dslc.program import Flags

# These are written in operations whose signs say less than is known of the whole.
NEVER_NEGATIVE = {"kl_div", "quad_over_lin", "MatrixFrac", "HuberPerspectiveAtom"}


def _mask(leaf: Any, attribute: str) -> Flags:
    """The entries that `boolean` or `integer` applies to."""
    chosen = leaf.attributes[attribute]
    if chosen is None or (isinstance(chosen, int | np.generic | np.ndarray) and not np.ndim(chosen)):
        return np.full(leaf.shape, bool(chosen))
    mask = np.zeros(leaf.shape or (1,), bool)
    try:
        if len(chosen):
            mask[leaf._discrete_numpy_index(chosen)] = True
    except (IndexError, TypeError, ValueError):
        raise ModelError(
            f"`{attribute}` of `{leaf.name()}` must be True, False or a list of index tuples that fit its "
            f"shape {leaf.shape}"
        ) from None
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

    def __init__(
        self,
        parameters: Sequence[cp.Parameter],
        variables: Sequence[cp.Variable],
        aliases: Sequence[cp.Variable] = (),
    ) -> None:
        """Each of `aliases` is read as the variable in its position."""
        self.graph = Builder()
        self.rules = Rules(self)
        self.variables = list(variables)  # which gains those that are met inside atoms
        self._inputs = parameters
        self._positions = {
            leaf.id: position
            for group in (parameters, variables, aliases)
            for position, leaf in enumerate(group)
        }
        self._leaves: dict[int, Leaf] = {}
        self._nodes: dict[int, int] = {}
        self._rewritten: dict[int, Any] = {}
        self._alive: list[Any] = []  # results are cached by `id`, which Python reuses once an object is freed

    def statement(self, constraint: Any, name: Callable[[], str] | None = None) -> Statement:
        """`name` is that of the atom whose rule made the constraint."""
        if isinstance(constraint, CONES):
            return membership(self.graph, constraint, self.read, name or partial(describe, constraint))
        if rule := ApproxCone2Cone.CANON_METHODS.get(type(constraint)):
            # A quadrature of the relative entropy's cone has no dual, so it compares no entries.
            first, others = rule(constraint, constraint.args)
            nothing = self.graph.gather(self.read(cp.transforms.indicator([first, *others])), [])
            return Comparison(nothing, nothing, True)
        if not isinstance(constraint, Equality | Inequality | Zero | NonPos | NonNeg):
            raise ModelError(
                f"`{describe(constraint)}` is a {type(constraint).__name__} constraint, which is not convex: "
                "use boolean variables to choose between its cases"
            )
        sides = [self.read(side) for side in constraint.args]
        if len(sides) == 1:
            sides.insert(0 if isinstance(constraint, NonNeg) else 1, self.graph.constant(0.0))
        left, right = (self.graph.broadcast(side, constraint.shape) for side in sides)
        return Comparison(left, right, isinstance(constraint, Equality | Zero))

    def read(self, expression: cp.Expression) -> int:
        for item in postorder(expression, self._needs, self._nodes, id):
            self.graph.text = partial(describe, item)
            self._nodes[id(item)] = self.graph.reshape(self._translate(item), item.shape)
            self._alive.append(item)
        return self._nodes[id(expression)]

    def _needs(self, item: Any) -> list[Any]:
        if id(item) not in self._rewritten and (rewritten := kept_sparse(item)) is not None:
            self._rewritten[id(item)] = rewritten
        return [self._rewritten[id(item)]] if id(item) in self._rewritten else operands_of(item)

    def leaf(self, leaf: cp.Parameter | cp.Variable) -> Leaf:
        if leaf.id not in self._positions:
            self._positions[leaf.id] = len(self.variables)
            self.variables.append(leaf)
        if leaf.id not in self._leaves:
            self._leaves[leaf.id] = self._declare(leaf)
        return self._leaves[leaf.id]

    def _declare(self, leaf: Any) -> Leaf:
        g, attributes, is_variable = self.graph, leaf.attributes, isinstance(leaf, cp.Variable)
        if leaf.is_complex():
            raise ModelError(f"`{leaf.name()}` is complex: declare its real and imaginary parts separately")
        definite = 1 if attributes["PSD"] else -1 if attributes["NSD"] else 0
        if definite and is_variable:
            check_order(leaf.shape[-1], leaf.name)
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
        if sp.issparse(value) and value.format not in ("csr", "csc"):
            value = value.tocoo()
        numbers = value.data if sp.issparse(value) else value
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
        kind, arguments = kind_of(item.__class__), [self._nodes[id(x)] for x in operands_of(item)]
        if (node := self.rules.composite(item, kind)) is not None:
            return node
        if kind in ("psd_wrap", "nsd_wrap"):
            g.definite[arguments[0]] = 1 if kind == "psd_wrap" else -1
            return arguments[0]
        try:
            if hasattr(item, "numeric") and all(g.value(k) is not None for k in arguments):
                return self._fold(item, kind, arguments)
            if kind == "MulExpression" and (form := self._quadratic(item, *arguments)) is not None:
                return form
            node = translate(g, item, kind, arguments)
        except np.linalg.LinAlgError:
            raise ModelError(f"`{describe(item)}` needs a matrix that is not singular") from None
        if kind in NEVER_NEGATIVE and g.holds[node] & VARIABLES:
            g.signs[node] &= POSITIVE
        return self.rules.with_rule(item, kind, arguments, node) if arguments else node

    def _fold(self, atom: Any, kind: str, arguments: list[int]) -> int:
        values = [self.graph.value(k) for k in arguments[: len(atom.args)]]
        try:
            value = sparse_value(atom, kind, values)
            value = atom.numeric([dense(x).copy() for x in values]) if value is None else value
        except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError) as error:
            raise ModelError(f"`{describe(atom)}` cannot be evaluated: {error}") from None
        node = self._constant(value, atom)
        if self.graph.size(node) != atom.size:
            raise ModelError(f"`{describe(atom)}` cannot be evaluated: check the shapes of its arguments")
        return node

    def _parameter(self, parameter: cp.Parameter) -> int:
        g = self.graph
        if parameter.id in self._positions:
            leaf = self.leaf(parameter)
            return leaf.node if leaf.pattern.all() else g.each("mul", leaf.node, g.constant(leaf.pattern))
        return self._constant(stored_value(parameter, self._inputs), parameter)

    def _quadratic(self, product: Any, x: int, y: int) -> int | None:
        """The quadratic form that a matrix product spells, if it is v'v, (v'P)v or v'(Pv)."""
        g = self.graph
        if product.size != 1 or not g.holds[x] & g.holds[y] & VARIABLES:
            return None
        if g.flat(x) == g.flat(y):
            return g.reduce("sum", g.power(x, 2.0))
        for factor, vector, side in ((product.args[0], y, 0), (product.args[1], x, 1)):
            if kind_of(factor.__class__) == "MulExpression":
                inner, matrix = (self.read(factor.args[k]) for k in (side, 1 - side))
                if g.flat(inner) == g.flat(vector) and g.shape(matrix) == (g.size(vector),) * 2:
                    return g.quad_form(vector, matrix)
        return None

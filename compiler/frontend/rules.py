"""CVXPY's own rules, which define an atom by cones.

A rule is applied to plain variables that stand in for the atom's arguments. So it never meets a parameter,
and it does not matter whether the model is DPP.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.quad_form import decomp_quad
from cvxpy.constraints import RSOC, NonNeg, Zero
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
from cvxpy.utilities.solver_context import SolverInfo

from dslc.compiler.frontend.atoms import away_from_apex
from dslc.compiler.frontend.cones import CONES, check_order
from dslc.compiler.frontend.trees import describe
from dslc.compiler.nodes import VARIABLES, Builder
from dslc.compiler.problem import Argument, Definition, Leaf, Rule, Statement
from dslc.compiler.signs import EITHER, NEGATIVE, POSITIVE
from dslc.errors import ModelError
from dslc.program import Floats, Shape

CONTEXT = SolverInfo("dslc", frozenset([Zero, NonNeg, *CONES]))
SEMIDEFINITE = {
    *("log_det", "tr_inv", "sigma_max", "normNuc", "lambda_max", "lambda_sum_largest"),
    *("von_neumann_entr", "quantum_rel_entr"),
}
# The atoms that the graph can evaluate but not lower, once this argument holds variables. None is any.
DEFINED = {
    **dict.fromkeys(["GeoMean", "xexp", *SEMIDEFINITE]),
    **dict.fromkeys(["quad_over_lin", "MatrixFrac", "HuberPerspectiveAtom"], 1),
}
# The arguments that an atom's domain makes symmetric.
SYMMETRIC = {
    **dict.fromkeys(["lambda_max", "lambda_sum_largest", "von_neumann_entr"], (0,)),
    "MatrixFrac": (1,),
    "quantum_rel_entr": (0, 1),
}
# The graph's operations that have a rule. Each takes its arguments, and then its options.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "exp": cp.exp,
    "softplus": cp.logistic,
    "log": cp.log,
    "entr": cp.entr,
    "rel_entr": cp.rel_entr,
    "power": partial(cp.power, approx=False),
    "logsumexp": partial(cp.log_sum_exp, axis=1),
    "norm": lambda x, p: cp.pnorm(x, p, axis=1 if p == 2 else None, approx=False),
}


class Reading(Protocol):
    """What the rules need of the `Reader`, which needs them in turn."""

    graph: Builder
    variables: list[cp.Variable]

    def read(self, expression: cp.Expression) -> int: ...

    def leaf(self, leaf: cp.Variable) -> Leaf: ...

    def statement(self, constraint: Any, name: Callable[[], str] | None = None) -> Statement: ...


class Rules:
    """Applies CVXPY's rules, and reads what they give into the reader's graph."""

    def __init__(self, reader: Reading) -> None:
        self.nodes: dict[int, Rule] = {}
        self._reader = reader
        self._operations: dict[object, Definition] = {}

    def operation(self, name: str, shapes: tuple[Shape, ...], *options: float) -> Definition:
        """The definition of one of `OPERATIONS`, for arguments of these shapes."""
        key = name, shapes, options
        if key not in self._operations:
            inputs = [cp.Variable(shape) for shape in shapes]
            self._operations[key] = self._definition(OPERATIONS[name](*inputs, *options), inputs)
        return self._operations[key]

    @staticmethod
    def root(matrix: Floats | sp.csr_array) -> sp.csr_array:
        """A matrix R with R'R equal to this one, which is symmetric and semidefinite up to rounding."""
        with warnings.catch_warnings(action="ignore"):  # of the negative part that rounding leaves
            scale, positive, _ = decomp_quad(sp.csc_array(matrix) if sp.issparse(matrix) else matrix)
        if not positive.size:
            return sp.csr_array((0, matrix.shape[0]))
        return sp.csr_array(positive.T * np.sqrt(scale))

    def with_rule(self, atom: Any, kind: str, arguments: Sequence[int], value: int) -> int:
        """An atom's node: the `value` that it was translated to, with a rule if it needs one."""
        g, own = self._reader.graph, arguments[: len(atom.args)]
        if kind not in DEFINED:
            return value
        which = DEFINED[kind]
        if not any(g.holds[k] & VARIABLES for k in (own if which is None else [own[which]])):
            return value
        if atom.is_atom_convex() and atom.is_atom_concave():  # a geometric mean of one entry
            return self._reader.read(CANON_METHODS[type(atom)](atom, atom.args, CONTEXT)[0])
        if kind in SEMIDEFINITE:  # the rule itself is slow for a large matrix
            check_order(max(g.shape(own[0])[-2:]), g.text)
        uses = tuple(
            Argument(node, _monotonicity(atom, k), k in SYMMETRIC.get(kind, ())) for k, node in enumerate(own)
        )

        def define() -> Definition:
            inputs = [cp.Variable(g.shape(use.node), symmetric=use.symmetric) for use in uses]
            return self._definition(atom.copy(inputs), inputs)

        return self._defined(atom, value, Rule(1 if atom.is_atom_convex() else -1, uses, define))

    def composite(self, item: Any, kind: str) -> int | None:
        """The node of an expression that holds a model of its own, or None for any other.

        Its inner variables become the model's, since its value cannot be known without them.
        """
        match kind:
            case "indicator":
                return self._optimum(item, 1, cp.Constant(0.0), item.args)
            case "PartialProblem":
                goal, constraints = item.args[0].objective, item.args[0].constraints
                return self._optimum(item, -1 if isinstance(goal, cp.Maximize) else 1, goal.expr, constraints)
            case "SuppFuncAtom":
                try:
                    value, constraints = CANON_METHODS[type(item)](item.copy(), item.args, CONTEXT)
                except (cp.SolverError, cp.DCPError, ValueError) as error:
                    raise ModelError(f"the set of `{describe(item)}` must be convex: {error}") from None
                return self._optimum(item, 1, value, constraints)
            case "PerspectiveAtom":
                return self._perspective(item)
        return None

    def _optimum(self, item: Any, curvature: int, value: Any, constraints: Sequence[Any]) -> int:
        reader = self._reader
        definition = Definition((), (), tuple(map(reader.statement, constraints)), reader.read(value))
        return self._defined(item, definition.value, Rule(curvature, (), lambda: definition))

    def _perspective(self, atom: Any) -> int:
        """s f(x / s). CVXPY's rule would freeze the parameters of f, so the compiler scales f's rows."""
        reader, (scale, *arguments) = self._reader, atom.args
        if not all(isinstance(argument, cp.Variable) for argument in atom.args):
            raise ModelError(f"the arguments of `{describe(atom)}` must be variables")
        pairs = list(zip(map(id, atom.f.variables()), arguments))
        g, inner = reader.graph, reader.read(atom.f.tree_copy(dict(pairs)))
        s = g.reshape(reader.read(scale), ())
        divided = {x: g.divide(*away_from_apex(g, x, s)) for x in map(reader.read, arguments)}
        value = g.each("mul", away_from_apex(g, s, s)[1], g.substitute(inner, divided))
        curvature = -1 if atom.f.is_concave() and not atom.f.is_convex() else 1
        rule = Rule(curvature, (), lambda: Definition((), (), (), inner), scale=reader.read(scale))
        return self._defined(atom, value, rule)

    def _defined(self, item: Any, value: int, rule: Rule) -> int:
        g = self._reader.graph
        g.text = partial(describe, item)
        sign = (
            EITHER & (POSITIVE if item.is_nonneg() else EITHER) & (NEGATIVE if item.is_nonpos() else EITHER)
        )
        node = g.add("defined", item.shape, [value], (len(self.nodes),), sign=sign)
        g.holds[node] |= VARIABLES  # an indicator's value has none
        self.nodes[node] = rule
        return node

    def _definition(self, atom: Any, inputs: Sequence[cp.Variable]) -> Definition:
        reader = self._reader
        text, nodes = reader.graph.text, tuple(map(reader.read, inputs))
        known = len(reader.variables)
        # Of an atom that CVXPY can approximate by second-order cones, the base class has the exact rule.
        exact = next(cls for cls in type(atom).__mro__ if not cls.__name__.endswith("Approx"))
        value, constraints = CANON_METHODS[exact](atom, list(inputs), CONTEXT)
        if exact is cp.quad_over_lin:  # its cone has y + t and y - t, which would round the smaller away
            t, doubled = value.flatten("F"), constraints[0].args[1][1:]
            constraints = [RSOC(inputs[1].flatten("F") + np.zeros(t.size), t, doubled / np.sqrt(2))]
        statements = tuple(reader.statement(constraint, text) for constraint in constraints)
        node = reader.read(value)
        reader.graph.text = text
        return Definition(nodes, tuple(map(reader.leaf, reader.variables[known:])), statements, node)


def _monotonicity(atom: Any, argument: int) -> int:
    return 1 if atom.is_incr(argument) else -1 if atom.is_decr(argument) else 0

"""A geometric program as a convex one: each expression's logarithm, in the variables' logarithms."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality
from cvxpy.reductions.dgp2dcp.canonicalizers import CANON_METHODS

from dslc.compiler.frontend.building import named
from dslc.compiler.frontend.trees import describe, kind_of
from dslc.compiler.nodes import postorder
from dslc.compiler.origins import blame
from dslc.errors import ModelError

REMEDY = "declare every variable and parameter with `pos=True`, and follow the rules of CVXPY's `is_dgp`"


class Logarithms:
    """Applies CVXPY's rules. An expression without variables just has its logarithm taken at each call."""

    def __init__(self) -> None:
        self._logarithms: dict[int, Any] = {}  # by the `id` of an expression that the problem keeps alive
        self._implied: list[cp.Constraint] = []

    def variable(self, variable: cp.Variable) -> cp.Variable:
        if id(variable) not in self._logarithms:
            with blame(variable):
                self._logarithms[id(variable)] = self._variable(variable)
        return self._logarithms[id(variable)]

    def constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        if not (isinstance(constraint, Equality | Inequality) and constraint.is_dgp()):
            raise ModelError(f"`{describe(constraint)}` cannot be in a geometric program: {REMEDY}")
        return type(constraint)(*map(self._of, constraint.args))

    def objective(self, goal: cp.Minimize | cp.Maximize) -> cp.Expression:
        """It carries the constraints that the rules have added, so it must be the last to be asked for."""
        if not goal.expr.variables():  # as in `Minimize(0)`
            logarithm = cp.Constant(0.0)
        elif goal.is_dgp():
            logarithm = self._of(goal.expr)
        else:
            raise ModelError(f"`{describe(goal)}` cannot be the objective of a geometric program: {REMEDY}")
        if not self._implied:
            return logarithm
        implied = cp.transforms.indicator(self._implied)
        return logarithm - implied if isinstance(goal, cp.Maximize) else logarithm + implied

    def _variable(self, variable: cp.Variable) -> cp.Variable:
        others = [
            name for name, value in variable.attributes.items() if value is not None and value is not False
        ]
        if not variable.is_pos() or set(others) - {"pos", "bounds", "symmetric"}:
            raise ModelError(
                f"`{variable.name()}` cannot be in a geometric program: declare it with `pos=True`, and with "
                "no other attribute but `bounds`"
            )
        bounds = variable.bounds and [self._limit(limit) for limit in variable.bounds]
        symmetric = variable.attributes["symmetric"]
        return cp.Variable(variable.shape, name=variable.name(), bounds=bounds, symmetric=symmetric)

    @staticmethod
    def _limit(limit: Any) -> Any:
        return cp.log(cp.pos(limit)) if isinstance(limit, cp.Expression) else np.log(np.maximum(limit, 0.0))

    def _of(self, root: cp.Expression) -> cp.Expression:
        done = self._logarithms
        for item in postorder(root, lambda item: item.args if item.variables() else (), done, id):
            if isinstance(item, cp.Variable):
                self.variable(item)
            elif item.variables():
                done[id(item)] = self._atom(item, [done[id(argument)] for argument in item.args])
            else:
                done[id(item)] = named(cp.log(item), f"log({describe(item)})")
        return done[id(root)]

    def _atom(self, atom: Any, arguments: list[Any]) -> cp.Expression:
        """Sums and maxima are written here: CVXPY's rules go entry by entry, or add needless rows."""
        x, y = arguments[0], arguments[-1]
        match kind_of(atom.__class__):
            case "AddExpression":
                return cp.log_sum_exp(cp.stack([cp.broadcast_to(a, atom.shape) for a in arguments]), axis=0)
            case "Sum" | "norm1":
                return cp.log_sum_exp(x, atom.axis, atom.keepdims)
            case "MulExpression" if x.ndim in (1, 2) and y.ndim in (1, 2):
                inner = y.shape[0]
                terms = cp.reshape(x, (-1, inner, 1), "C") + cp.reshape(y, (1, inner, -1), "C")
                return cp.reshape(cp.log_sum_exp(terms, axis=1), atom.shape, "C")
            case "norm_inf":
                return cp.max(x, atom.axis, atom.keepdims)
            case kind if kind in ("max", "min", "maximum", "minimum") or type(atom) not in CANON_METHODS:
                return atom.copy(arguments)
        logarithm, constraints = CANON_METHODS[type(atom)](atom, arguments)
        self._implied += constraints
        return logarithm

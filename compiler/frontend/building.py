"""For code that builds CVXPY expressions: the steps that CVXPY's public interface does not offer."""

import cvxpy as cp
from cvxpy.atoms.affine.wraps import symmetric_wrap

from dslc.program import Shape


def named(expression: cp.Expression, text: str) -> cp.Expression:
    """Make the expression print as `text`, which the compiler's messages will then quote."""
    expression.name = text.__str__
    return expression


def assumed_symmetric(matrix: cp.Expression) -> cp.Expression:
    return symmetric_wrap(matrix)


def shaped(expression: cp.Expression, shape: Shape) -> cp.Expression:
    """The expression reshaped in C order, without stacking one reshape on another."""
    while isinstance(expression, cp.reshape) and expression.order == "C":
        expression = expression.args[0]
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")

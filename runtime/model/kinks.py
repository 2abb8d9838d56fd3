"""The subgradient of least magnitude, for a decision that is within its rounding error of a kink.

An optimum often lies on a kink. A slope from its steep side, such as a penalty's, would drown the rest.
So a bound on each entry's error is carried from the variables to the kinks. The bound is positive for an
entry that depends on a variable, and 0 for any other.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

from dslc.runtime.model.namespace import Array, Namespace
from dslc.runtime.model.operations import OPERATIONS, rows

KINKS = ("abs", "maximum", "max")
# Applied to bounds on their arguments' errors, these operations give a bound on their own error.
# A product needs the magnitude of a factor that has no variables, and a sum needs nothing of such a term.
PRODUCTS = ("mul", "matmul", "dotsort")
SUMS = ("reshape", "defined", "gather", "concat", "linear", "add", "sum", "cumsum", "cummax", "sum_largest")
BOUNDING = (*PRODUCTS, *SUMS, *KINKS, "neg")

SOLVED = 1e-8  # a solve may miss by this share of an entry, and of the largest one or of 1, whichever is less
NOISE = 1e-14  # what a solve leaves of a variable that should be all 0


def error_of(xp: Namespace, variable: Array, relative_error: float) -> Array:
    """The error of a solve, plus the relative error of the type that the variable came in."""
    size = xp.abs(xp.stop_gradient(variable))
    table = rows(size)
    if not table.shape[1]:
        return size
    largest = xp.clip(xp.max(table, axis=1), None, 1.0).reshape(size.shape[0], *[1] * (size.ndim - 1))
    return relative_error * size + SOLVED * (size + largest) + NOISE


def with_error(
    xp: Namespace, operation: str, value: Array, arguments: list[Any], known: Sequence[Array | None]
) -> tuple[Array, Array]:
    """A node's value, flattened at a kink, and its error.

    `known` has the error of each array among the arguments, or None for one without variables.
    """
    if operation not in BOUNDING:
        return value, error_of(xp, value, 0.0)
    inputs, rest = arguments[: len(known)], arguments[len(known) :]
    without_variables = xp.abs if operation in PRODUCTS else xp.zeros_like
    errors = [
        without_variables(xp.stop_gradient(x)) if error is None else error for x, error in zip(inputs, known)
    ]
    if operation in KINKS:
        value = _flattened(xp, operation, value, inputs, errors)
    if operation == "linear":
        rest = [abs(data) for data in rest]
    return value, xp.abs(OPERATIONS[operation](xp, *errors, *rest))


def _flattened(
    xp: Namespace, operation: str, value: Array, arguments: Sequence[Array], errors: Sequence[Array]
) -> Array:
    """The same value. Where a constant is among the largest pieces, it has that constant's gradient."""
    if operation == "abs":
        return xp.where(value <= errors[0], xp.stop_gradient(value), value)
    pieces, error = (
        xp.stack(xp.broadcast_arrays(*parts), axis=-1) if operation == "maximum" else parts[0]
        for parts in (arguments, errors)
    )
    if not pieces.shape[-1]:
        return value
    constant = xp.max(xp.where(error == 0, pieces, -inf), axis=-1)
    on_constant = xp.isfinite(constant) & (xp.max(pieces - error, axis=-1) <= constant)
    return xp.where(on_constant, xp.stop_gradient(value) + (constant - xp.stop_gradient(constant)), value)

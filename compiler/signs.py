"""Sign analysis: whether the entries of a node may be above zero, and whether they may be below."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dslc.program import Floats, Indices, Node

Signs = TypeVar("Signs", int, NDArray[np.int64])

# A sign is a set of two bits, so 0 means exactly zero, and the sign of a sum is the union of its terms'.
POSITIVE, NEGATIVE, EITHER = 1, 2, 3

PRODUCTS = {"constant", "linear", "mul", "matmul", "reciprocal", "dotsort"}
SIGN_KEEPING = {
    "reshape",
    "gather",
    "concat",
    "add",
    "sum",
    "cumsum",
    "cummax",
    "max",
    "sum_largest",
    "log1p",
}
NEVER_NEGATIVE = {"abs", "exp", "softplus", "huber", "norm", "and", "normcdf", "singular_values"}


def sign_of(values: Floats) -> Indices:
    return np.where(values > 0, POSITIVE, np.where(values < 0, NEGATIVE, 0))


def flipped(sign: Signs) -> Signs:
    return (sign & POSITIVE) << 1 | sign >> 1


def sign_product(a: Signs, b: Signs) -> Signs:
    return (a & POSITIVE) * b | (a >> 1) * flipped(b)  # type: ignore[return-value]


def node_sign(node: Node, signs: Sequence[int]) -> int:
    """The sign that holds for all of a node's entries, given the signs of its arguments."""
    if node.operation in ("constant", "linear"):
        numbers = node.data.data if isinstance(node.data, sp.csr_array) else np.asarray(node.data)
        signs = [*signs, POSITIVE * bool((numbers > 0).any()) + NEGATIVE * bool((numbers < 0).any())]
    if node.operation in PRODUCTS:
        return reduce(sign_product, signs)
    if node.operation in SIGN_KEEPING:
        return reduce(or_, signs)
    if node.operation == "neg":
        return flipped(signs[0])
    if node.operation == "maximum":
        return reduce(or_, signs) & (EITHER if all(sign & NEGATIVE for sign in signs) else POSITIVE)
    if node.operation == "logsumexp":
        return signs[0] | POSITIVE
    if node.operation == "power":
        return signs[0] if float(node.options[0]) % 2 == 1 else POSITIVE
    return POSITIVE if node.operation in NEVER_NEGATIVE else EITHER

"""Regroup CVXPY's matrix products, so that a sparse matrix with parameters in it is never formed."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import cvxpy as cp
import scipy.sparse as sp

from dslc.compiler.trees import kind_of


def _is_diagonal(matrix: Any) -> bool:
    return kind_of(matrix.__class__) == "diag_vec" and not matrix.k


def _applied(matrix: Any, other: Any, transposed: bool) -> Any:
    """The product of a matrix or its transpose with `other`, without forming the matrix.

    It is None unless the matrix is made of sparse constants and diagonals by sums, products and scaling.
    """
    kind, parts = kind_of(matrix.__class__), matrix.args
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
        if (
            kind_of(scalar.__class__) == "Promote"
            and (term := _applied(inner, other, transposed)) is not None
        ):
            return term * scalar.args[0] if kind == "multiply" else term / scalar.args[0]
    return None


def kept_sparse(item: Any) -> Any:
    """An equal expression that avoids a dense matrix, such as `A @ x + p * (B @ x)`, or else None."""
    kind = kind_of(item.__class__)
    if kind == "QuadForm" and _is_diagonal(item.args[1]):
        return cp.vec(item.args[1].args[0], "C") @ cp.square(cp.vec(item.args[0], "C"))
    if kind != "MulExpression":
        return None
    for transposed, (matrix, other) in enumerate((item.args, item.args[::-1])):
        plain = not matrix.args or (kind_of(matrix.__class__) == "transpose" and not matrix.args[0].args)
        if plain or matrix.ndim != 2 or other.ndim not in (1, 2):
            continue
        with suppress(RecursionError):  # a matrix that is built up so deeply is formed after all
            product = _applied(matrix, other.T if transposed else other, bool(transposed))
            if product is not None and other.variables() and not matrix.variables():
                return product.T if transposed else product
    return None

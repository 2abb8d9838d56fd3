"""Regroup CVXPY's products, so that no dense matrix is formed for a sparse one with parameters in it."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from dslc.compiler.frontend.trees import arguments_of, kind_of

SCALINGS = {"multiply": cp.multiply, "DivExpression": operator.truediv}


def _unbroadcast(item: Any) -> Any:
    """The number, row or column that CVXPY has broadcast to a matrix, or else the item itself."""
    kind, parts = kind_of(item.__class__), item.args
    if kind in ("Promote", "broadcast_to") and parts[0].ndim <= item.ndim == 2:
        return parts[0]
    if kind == "MulExpression" and all(part.ndim == 2 for part in parts) and parts[0].shape[1] == 1:
        for ones, repeated in (parts, parts[::-1]):
            if isinstance(ones, cp.Constant) and not sp.issparse(ones.value) and (ones.value == 1).all():
                return repeated
    return item


def operands_of(item: Any) -> list[Any]:
    """An atom's arguments. A factor that scales a matrix is not broadcast, as the matrix may be sparse."""
    arguments = arguments_of(item)
    if kind_of(item.__class__) not in SCALINGS:
        return arguments
    narrow = list(map(_unbroadcast, arguments))
    return narrow if any(x.shape == item.shape for x in narrow) else arguments


def _is_diagonal(matrix: Any) -> bool:
    return kind_of(matrix.__class__) == "diag_vec" and not matrix.k


def _along(vector: Any, other: Any) -> Any:
    """A vector's entries, shaped to scale the rows of `other`."""
    return cp.reshape(vector, (-1, 1)[: other.ndim], order="C")


def _applied(matrix: Any, other: Any, transposed: bool) -> Any:
    """`matrix @ other` or `matrix.T @ other`, or None if the matrix has no sparse parts."""
    if matrix.ndim != 2 or other is None:
        return None
    if (product := _regrouped(matrix, other, transposed)) is not None:
        return product
    if matrix.parameters() or matrix.variables() or not any(sp.issparse(x.value) for x in matrix.constants()):
        return None
    return (other.T @ matrix).T if transposed else matrix @ other


def _regrouped(matrix: Any, other: Any, transposed: bool) -> Any:
    """`_applied`, part by part, for a diagonal, transposed, summed, multiplied, stacked or scaled matrix."""
    kind, parts = kind_of(matrix.__class__), matrix.args
    if _is_diagonal(matrix):
        return cp.multiply(_along(parts[0], other), other)
    if kind == "transpose" and matrix.axes is None:
        return _applied(parts[0], other, not transposed)
    if kind == "MulExpression":
        first, second = parts if transposed else parts[::-1]
        return _applied(second, _applied(first, other, transposed), transposed)
    if kind in ("AddExpression", "NegExpression") and all(part.shape == matrix.shape for part in parts):
        terms = [_applied(part, other, transposed) for part in parts]
        return None if any(term is None for term in terms) else matrix.copy(terms)
    if kind in ("Vstack", "Hstack") and all(part.ndim == 2 and part.size for part in parts):
        return _stacked(parts, other, transposed, (kind == "Hstack") != transposed)
    if kind in SCALINGS:
        return _scaled(kind, parts, other, transposed)
    return None


def _stacked(blocks: list[Any], other: Any, transposed: bool, side_by_side: bool) -> Any:
    """Blocks side by side each meet a slice of `other`, and add up. Blocks one above the other meet all."""
    ends = np.cumsum([0, *(block.shape[not transposed] for block in blocks)]).tolist()
    terms = [
        _applied(block, other[start:end] if side_by_side else other, transposed)
        for block, start, end in zip(blocks, ends, ends[1:])
    ]
    if any(term is None for term in terms):
        return None
    return sum(terms[1:], terms[0]) if side_by_side else cp.concatenate(terms)


def _scaled(kind: str, parts: list[Any], other: Any, transposed: bool) -> Any:
    """What scales a matrix's columns scales `other` instead, and what scales its rows scales the product."""
    scale = SCALINGS[kind]
    for inner, wide in (parts, parts[::-1]) if kind == "multiply" else (parts,):
        if (factor := _unbroadcast(wide)).shape == wide.shape:
            continue
        if factor.size > 1 and (factor.shape[-1] == 1) == transposed:
            return _applied(inner, scale(other, _along(factor, other)), transposed)
        if (product := _applied(inner, other, transposed)) is not None:
            return scale(product, factor if factor.ndim == 0 else _along(factor, product))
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
            product = _regrouped(matrix, other.T if transposed else other, bool(transposed))
            if product is not None and other.variables() and not matrix.variables():
                return product.T if transposed else product
    return None

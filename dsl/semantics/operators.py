"""Arithmetic and comparison of arrays, and the algebra of sets."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from dslc import limits
from dslc.data.domain import Domain
from dslc.dsl.semantics.affine import Affine, Vector, apply, decides, merge, multiply, to_cvxpy
from dslc.dsl.semantics.arrays import Array, align, matmul
from dslc.mistakes import SourceError, Span

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def arithmetic(symbol: str, left: Array, right: Array, span: Span) -> Array:
    left, right = left.numeric(), right.numeric()
    if symbol == "@":
        return defined(matmul(left, right, span))
    left, right = align(left, right)
    a, b = left.entries, right.entries
    entries: Vector
    match symbol:
        case "+" | "-":
            entries = a + (b if symbol == "+" else -b)
        case "*":
            entries = multiply(a, b, span)
        case "/" if isinstance(a, Affine) or isinstance(b, Affine):
            entries = _quotient(a, b, span)
        case "**":
            entries = power(a, right.known("an exponent"), span)
        case "/" | "//" | "%":
            role = f"an operand of `{symbol}`"
            function = {"/": np.divide, "//": np.floor_divide, "%": np.mod}[symbol]
            entries = function(left.known(role), _nonzero(right.known(role)))
        case _:
            raise SourceError(f"`{symbol}` joins sets", "between conditions, write `and` or `or`")
    return defined(replace(left, entries=entries))


def defined(array: Array) -> Array:
    entries = array.entries
    if np.isnan(entries.constant if isinstance(entries, Affine) else entries).any():
        raise SourceError("the result of this is not a number", "check the data that goes into it")
    return array


def _nonzero(divisor: np.ndarray) -> np.ndarray:
    if not divisor.all():
        raise SourceError("this divides by zero", "check the data, or leave that case out with `if`")
    return divisor


def _quotient(dividend: Vector, divisor: Vector, span: Span) -> Vector:
    if not isinstance(divisor, Affine):
        return multiply(dividend, 1 / _nonzero(divisor), span)
    if divisor.decides and (decides(dividend) or not _never_negative(divisor)):
        remedy = "in a constraint, multiply both sides by it"
        remedy += "" if decides(dividend) else "; in the objective, declare bounds that keep it `>= 0`"
        raise SourceError("dividing by a variable is not linear", remedy)
    reciprocal = _raised(divisor, -1.0, span) if divisor.decides else apply(lambda d: 1 / d, [divisor], span)
    return multiply(dividend, reciprocal, span)


def _never_negative(vector: Affine) -> bool:
    """Whether the declared bounds keep every entry at 0 or above."""
    expression = to_cvxpy(vector)
    return bool(expression.is_nonneg() or (expression.get_bounds()[0] >= 0).all())


def power(base: Vector, exponents: np.ndarray, span: Span) -> Vector:
    if not isinstance(base, Affine):
        return np.power(base, exponents)
    if not len(base):
        return base
    distinct = np.unique(exponents)
    if len(distinct) > limits.EXPONENTS or abs(distinct).max() > limits.EXPONENTS:
        most = f"{limits.EXPONENTS:,}"
        raise SourceError(f"a variable or parameter takes at most {most} exponents, of at most that size")
    parts = [np.flatnonzero(exponents == exponent) for exponent in distinct]
    return merge([(at, _raised(base[at], float(exponents[at[0]]), span)) for at in parts], len(base))


def _raised(base: Affine, exponent: float, span: Span) -> Vector:
    if exponent in (0, 1, 2):
        return np.ones(len(base)) if exponent == 0 else base if exponent == 1 else multiply(base, base, span)
    if base.decides and exponent.is_integer() and not _never_negative(base):
        if exponent < 0 or exponent % 2:
            remedy = "declare bounds that keep its base `>= 0`"
            raise SourceError(f"the power {exponent:g} is not convex below 0", remedy)
        # CVXPY takes most even powers to imply that the base is not negative.
        return apply(lambda b: cp.power(cp.abs(b), exponent), [base], span)
    return apply(lambda b: cp.power(b, exponent), [base], span)


def compare(symbol: str, left: Array, right: Array) -> Array:
    left, right = align(left, right)
    a, b = left.known("a condition"), right.known("a condition")
    try:
        return replace(left, entries=RELATIONS[symbol](a, b))
    except TypeError:
        raise SourceError("text and numbers have no order", "check the labels in the data") from None


def set_algebra(symbol: str, left: Domain, right: Domain) -> Domain:
    if symbol == "*":
        return Domain.product([left, right])
    if symbol not in ("|", "&", "-"):
        raise SourceError(f"`{symbol}` does not apply to sets", "they take `|`, `&`, `-` and `*`")
    if not (left.size and right.size):
        return right if symbol == ("&" if left.size else "|") else left
    if left.arity != right.arity:
        raise SourceError(f"one set has labels of {left.arity} parts, and the other of {right.arity}")
    if symbol == "|":
        return Domain.of([np.concatenate(pair) for pair in zip(left.columns, right.columns)]).distinct()
    return left.take((right.find(left.columns) >= 0) == (symbol == "&"))

"""Write each of CVXPY's atoms in the graph's operations.

The rules are in four families. Each takes the atom's first argument x and its last y, and returns None for an
atom that is not its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import cvxpy as cp
import numpy as np

from dslc.compiler.frontend.trees import describe
from dslc.compiler.nodes import VARIABLES, Builder
from dslc.compiler.signs import NEGATIVE, POSITIVE
from dslc.errors import ModelError
from dslc.program import Shape

TINY_SCALE = 1e-30  # a perspective at s = 0 is evaluated here instead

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
NORMS = {"norm_inf", "Pnorm", "sigma_max", "length"}  # which are 0 for an argument without entries


def translate(g: Builder, atom: Any, kind: str, arguments: list[int]) -> int:
    """The node of an atom, given those of its arguments."""
    if kind in MOVES:
        return _move(g, atom, kind, arguments)
    if kind in ELEMENTWISE:
        return g.each(ELEMENTWISE[kind], *arguments)
    if kind in NORMS and not g.size(arguments[0]):
        return g.constant(np.zeros(atom.shape))
    if kind in REDUCTIONS:
        return g.reduce(REDUCTIONS[kind], arguments[0], atom.axis)
    for family in (_algebra, _elementwise, _along_axis, _of_matrix):
        if arguments and (node := family(g, atom, kind, arguments[0], arguments[-1], arguments)) is not None:
            return node
    raise ModelError(f"`{describe(atom)}` is not supported: write it with CVXPY's own convex atoms")


def _move(g: Builder, atom: Any, kind: str, arguments: list[int]) -> int:
    if kind == "diag_vec":
        padded = g.concat([g.constant(0.0), *arguments])
        return g.gather(padded, atom.numeric([g.positions(g.shape(arguments[0])) + 1]))
    if len(arguments) == 1:
        return g.gather(arguments[0], atom.numeric([g.positions(g.shape(arguments[0]))]))
    starts = np.cumsum([0, *map(g.size, arguments)])
    positions = [g.positions(g.shape(k)) + start for k, start in zip(arguments, starts)]
    return g.gather(g.concat(arguments), atom.numeric(positions))


def _algebra(g: Builder, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
    match kind:
        case "NegExpression":
            return g.neg(x)
        case "multiply":
            return g.power(x, 2.0) if x == y else g.each("mul", x, y)
        case "DivExpression":
            return g.divide(x, y)
        case "MulExpression":
            return g.matmul(x, y)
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
            return g.reduce("sum", _diagonal(g, x), -1)
        case "nonneg_wrap" | "nonpos_wrap":
            sign = POSITIVE if kind == "nonneg_wrap" else NEGATIVE
            return g.add("reshape", atom.shape, [x], (kind,), sign=sign)
        case "real" | "conj" | "symmetric_wrap" | "hermitian_wrap" | "skew_symmetric_wrap":
            return x
        case "imag":
            return g.constant(np.zeros(atom.shape))
    return None


def _elementwise(g: Builder, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
    negation = partial(g.minus, g.constant(1.0))
    match kind:
        case "minimum":
            return g.neg(g.each("maximum", *map(g.neg, arguments)))
        case "Power":
            return g.each("pow", x, y) if g.value(y) is None else _power_atom(g, atom, x, float(g.value(y)))
        case "entr":
            return g.neg(g.each("xlogx", x))
        case "kl_div":
            return g.each("add", g.each("rel_entr", x, y), g.neg(x), y)
        case "xexp":
            return g.each("mul", x, g.each("exp", x))
        case "HuberPerspectiveAtom":
            x, scale = away_from_apex(g, x, arguments[1])
            return g.each("mul", scale, g.each("huber", g.divide(x, scale), y))
        case "Not" | "one_minus_pos":
            return negation(x)
        case "Or":
            return negation(g.each("and", *map(negation, arguments)))
        case "Xor":
            return reduce(lambda a, b: g.each("add", a, b, *[g.neg(g.each("and", a, b))] * 2), arguments)
    return None


def away_from_apex(g: Builder, x: int, scale: int) -> tuple[int, int]:
    """The x and s with which s f(x / s) gives its limit where a variable s is 0."""
    if not g.holds[scale] & VARIABLES:
        return x, scale
    return g.each("vanishing", x, scale), g.each("maximum", scale, g.constant(TINY_SCALE))


def _power_atom(g: Builder, atom: Any, base: int, exponent: float) -> int:
    """CVXPY's domain for a power of variables depends on how it is to be approximated."""
    if g.holds[base] & VARIABLES:
        if not isinstance(atom, cp.PowerApprox):
            base = g.each("abs", base) if exponent > 2 and exponent % 2 == 0 else base
        elif math.isclose(exponent, np.rint(exponent)):  # or a rounding error would change the domain
            exponent = float(np.rint(exponent))
    return _power(g, base, exponent)


def _power(g: Builder, base: int, exponent: float) -> int:
    if exponent in (0, 1):
        return base if exponent else g.constant(np.ones(g.shape(base)))
    # The square of a 2-norm, scaled or not, is a sum of squares.
    node = g.nodes[base]
    if exponent == 2 and node.operation == "norm" and node.options == (2,):
        return g.reduce("sum", g.power(node.arguments[0], 2.0), -1)
    if exponent == 2 and _is_scaled_norm(g, base):
        squares = [g.reshape(_power(g, k, 2.0), g.shape(k)) for k in node.arguments]
        return g.add(node.operation, node.shape, squares)
    return g.power(base, exponent)


def _is_scaled_norm(g: Builder, position: int, depth: int = 4) -> bool:
    node = g.nodes[position]
    if node.operation in ("reshape", "mul") and depth:
        return any(_is_scaled_norm(g, k, depth - 1) for k in node.arguments)
    return node.operation == "norm" and node.options == (2,)


def _along_axis(g: Builder, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
    match kind:
        case "min":
            return g.neg(g.reshape(g.reduce("max", g.neg(x), atom.axis), atom.shape))
        case "norm1" | "norm_inf":
            return g.reduce("sum" if kind == "norm1" else "max", g.each("abs", x), atom.axis)
        case "Pnorm":
            return g.reduce("norm", x, atom.axis, (float(atom.p),))
        case "sum_largest":
            return g.reduce("sum_largest", x, atom.axis, (_count(atom),))
        case "quad_over_lin":
            x, scale = away_from_apex(g, x, g.reshape(y, ()))
            squares = g.reshape(_power(g, x, 2.0), g.shape(x))
            return g.divide(g.reduce("sum", squares, atom.axis), scale)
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


def _count(atom: Any) -> float:
    if isinstance(atom.k, cp.Expression):
        raise ModelError(f"the count in `{describe(atom)}` must be a number, not an expression")
    return float(atom.k)


def _of_matrix(g: Builder, atom: Any, kind: str, x: int, y: int, arguments: Sequence[int]) -> int | None:
    def spectrum(matrix: int, operation: str = "eigenvalues") -> int:
        if len(g.shape(matrix)) < 2:
            raise ModelError(f"`{describe(atom)}` takes a matrix, not the shape {g.shape(matrix)}")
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
            return g.reduce("sum_largest", spectrum(x), -1, (_count(atom),))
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
        case "quantum_rel_entr" if len(g.shape(y)) > 1:
            cross = g.reduce("sum", g.each("mul", x, g.each("matrix_log", g.symmetric(y))))
            return g.neg(g.each("add", entropy(x), cross))
    return None


def _diagonal(g: Builder, matrix: int) -> int:
    return g.gather(matrix, g.positions(g.shape(matrix)).diagonal(0, -2, -1))

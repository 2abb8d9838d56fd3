"""The operations of a program's graph, for any framework. Every array has one leading batch axis, 1 or B."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from dslc.runtime.model.namespace import Array, Namespace

# A decision that is feasible in float32 may lie this far outside the domain t >= 0.
DOMAIN_SLACK = 1e-6
# CVXPY rounds to this many decimals before `ceil` and `floor`, and counts what is smaller as zero.
DECIMALS = 4
STEEP = 1e100  # stands for an infinite slope, which would turn a zero cotangent into NaN
# A root has no derivative at a singular matrix. So an eigenvalue that is 0 but for rounding is raised, and
# a gradient's error grows as one over the root of its new value. Both are shares of the largest eigenvalue.
ZERO_EIGENVALUE = 1e-14
RAISED_EIGENVALUE = 1e-9
LARGEST_EXPONENT = math.log(np.finfo(float).max)

Operation: TypeAlias = Callable[..., Array]


def rows(x: Array) -> Array:
    """A row for each instance."""
    return x if x.ndim == 2 else x.reshape(x.shape[0], math.prod(x.shape[1:]))


def _unary(name: str) -> Operation:
    return lambda xp, x: getattr(xp, name)(x)


def _concat(xp: Namespace, *parts: Array) -> Array:
    batch = next((part.shape[0] for part in parts if part.shape[0] != 1), 1)
    tables = [rows(part) for part in parts]
    tables = [t if t.shape[0] == batch else xp.broadcast_to(t, (batch, t.shape[1])) for t in tables]
    return xp.concat(tables, axis=1)


def _linear(xp: Namespace, x: Array, *matrix: Array) -> Array:
    """The matrix is dense and transposed, or its entries followed by an empty table as wide as the result."""
    if len(matrix) == 1:
        return rows(x) @ matrix[0]
    targets, sources, values, empty = matrix
    return xp.sparse_product(rows(x), targets, sources, values, empty.shape[1])


def _quad_form(xp: Namespace, x: Array, *matrix: Array) -> Array:
    """The matrix is a second argument, or the node's sparse data."""
    product = (matrix[0] @ x[..., None])[..., 0] if len(matrix) == 1 else _linear(xp, x, *matrix)
    return xp.sum(x * product, axis=-1)


def _onto_domain(xp: Namespace, x: Array) -> Array:
    return xp.where((x < 0) & (x > -DOMAIN_SLACK), 0.0, x)


def _base(xp: Namespace, x: Array, p: float) -> Array:
    """Only a fractional power has a domain."""
    return x if p == int(p) else _onto_domain(xp, x)


def _vanishing(xp: Namespace, x: Array, scale: Array) -> Array:
    """The argument of a perspective. Where the scale is 0, an x that is 0 but for rounding becomes 0."""
    return xp.where((_onto_domain(xp, scale) == 0) & (xp.abs(x) < DOMAIN_SLACK), 0.0, x)


def _xlogx(xp: Namespace, x: Array) -> Array:
    """With the value 0 and a finite gradient at x = 0."""
    x = _onto_domain(xp, x)
    return x * xp.log(xp.where(x == 0, 1.0, x))


def _rel_entr(xp: Namespace, x: Array, y: Array) -> Array:
    """x log(x / y), with the value 0 and a finite gradient at x = 0."""
    x = _vanishing(xp, _onto_domain(xp, x), y)
    return x * (xp.log(xp.where(x == 0, 1.0, x)) - xp.log(xp.where(x == 0, 1.0, y)))


def _huber(xp: Namespace, x: Array, threshold: Array) -> Array:
    clipped = xp.minimum(xp.abs(x), threshold)
    return clipped * (2 * xp.abs(x) - clipped)


def _rounded(xp: Namespace, x: Array) -> Array:
    return xp.round(x * 10.0**DECIMALS) / 10.0**DECIMALS


def _positions(xp: Namespace, x: Array) -> Array:
    """0, 1, 2 and so on along the last axis."""
    return xp.arange(0, x.shape[-1], dtype=x.dtype, device=xp.device_of(x))


def _sum_largest(xp: Namespace, x: Array, k: float) -> Array:
    """A fractional k takes a share of the next entry."""
    shares = xp.clip(k - _positions(xp, x), 0.0, 1.0)
    return -xp.sort(-x) @ shares


def _dotsort(xp: Namespace, x: Array, weights: Array) -> Array:
    missing = (*weights.shape[:-1], x.shape[-1] - weights.shape[-1])
    padded = xp.concat([weights, xp.zeros(missing, dtype=x.dtype, device=xp.device_of(x))], axis=-1)
    return xp.sum(xp.sort(x) * xp.sort(padded), axis=-1)


def _length(xp: Namespace, x: Array) -> Array:
    return xp.max(xp.where(xp.abs(x) > 10.0**-DECIMALS, _positions(xp, x) + 1, 0.0), axis=-1)


def _max(xp: Namespace, x: Array) -> Array:
    return xp.max(x, axis=-1) if x.shape[-1] else xp.sum(x, axis=-1) - math.inf


def _matrix_log(xp: Namespace, matrix: Array) -> Array:
    values, vectors = xp.linalg.eigh(matrix)
    return vectors * xp.log(values)[..., None, :] @ vectors.mT


def _matrix_root(xp: Namespace, matrix: Array) -> Array:
    """The symmetric root R of a semidefinite matrix P, whose first derivative solves R dR + dR R = dP.

    The derivative of `eigh` itself is infinite where eigenvalues repeat.
    """
    fixed = xp.stop_gradient(matrix)
    values, vectors = xp.linalg.eigh(fixed)
    largest = xp.where(values[..., -1:] > 0, values[..., -1:], 1.0)
    roots = xp.where(values > ZERO_EIGENVALUE * largest, values, RAISED_EIGENVALUE * largest) ** 0.5
    change = vectors.mT @ (matrix - fixed) @ vectors / (roots[..., None] + roots[..., None, :])
    return (vectors * roots[..., None, :] + vectors @ change) @ vectors.mT


def _of_finite(function: Operation) -> Operation:
    """The same function of a matrix, but giving NaN for one that is not finite, where LAPACK would raise."""

    def guarded(xp: Namespace, matrix: Array) -> Array:
        finite = xp.all(xp.all(xp.isfinite(matrix), axis=-1), axis=-1)
        result = function(xp, xp.where(finite[..., None, None], matrix, 1.0))
        return xp.where(finite[(..., *[None] * (result.ndim - finite.ndim))], result, math.nan)

    return guarded


# Each takes the namespace, the node's arguments, its data and its options. The result is reshaped to the
# node's shape. Elementwise arguments have that shape already, and reductions work along the last axis.
OPERATIONS: dict[str, Operation] = {
    "constant": lambda xp, value: value,
    "reshape": lambda xp, x, *_: x,
    "defined": lambda xp, x, *_: x,  # an atom that cones define, and that its argument evaluates
    "gather": lambda xp, x, indices: xp.take(rows(x), indices, axis=1),
    "concat": _concat,
    "linear": _linear,
    "add": lambda xp, *terms: reduce(operator.add, terms),
    "neg": lambda xp, x: -x,
    "mul": lambda xp, x, y: x * y,
    "matmul": lambda xp, x, y: x @ y,
    "maximum": lambda xp, *terms: reduce(xp.maximum, terms),
    "and": lambda xp, *terms: reduce(xp.minimum, terms),
    **{name: _unary(name) for name in ("reciprocal", "abs", "exp", "log", "log1p")},
    **{name: _unary(name) for name in ("sin", "cos", "tan", "atan", "sinh", "tanh", "asinh", "atanh")},
    "atan2": lambda xp, y, x: xp.atan2(y, x),
    "softplus": lambda xp, x: xp.logaddexp(x, xp.zeros_like(x)),
    "xlogx": _xlogx,
    "rel_entr": _rel_entr,
    "vanishing": _vanishing,
    "power": lambda xp, x, p: _base(xp, x, p) ** p,
    "pow": lambda xp, x, y: x**y,
    "huber": _huber,
    "ceil": lambda xp, x: xp.ceil(_rounded(xp, x)),
    "floor": lambda xp, x: xp.floor(_rounded(xp, x)),
    "sign": lambda xp, x: xp.astype(x > 0, x.dtype) * 2 - 1,
    "normcdf": _unary("normal_cdf"),
    "sum": lambda xp, x: xp.sum(x, axis=-1),
    "prod": lambda xp, x: xp.prod(x, axis=-1),
    "max": _max,
    "logsumexp": _unary("logsumexp"),
    "norm": lambda xp, x, p: xp.norm(x, p),
    "sum_largest": _sum_largest,
    "dotsort": _dotsort,
    "length": _length,
    "cumsum": lambda xp, x: xp.cumulative_sum(x, axis=-1),
    "cumprod": lambda xp, x: xp.cumulative_prod(x, axis=-1),
    "cummax": _unary("cumulative_max"),
    "quad_form": _quad_form,
    "inverse": _unary("inverse"),
    "eigenvalues": _of_finite(lambda xp, matrix: xp.linalg.eigvalsh(matrix)),
    "eigenvalue_moduli": _of_finite(lambda xp, matrix: abs(xp.linalg.eigvals(matrix))),
    "singular_values": _of_finite(lambda xp, matrix: xp.linalg.svdvals(matrix)),
    "matrix_log": _of_finite(_matrix_log),
    "matrix_root": _of_finite(_matrix_root),
    "cholesky": _unary("cholesky"),
}


# A term with the weight 0 counts for nothing, even where the term or its slope is infinite. The functions
# below replace those above for the nodes that can be infinite or have an infinite slope.


def _steep_at(
    xp: Namespace, edge: Array, curve: Callable[[Array], Array], x: Array, direction: float
) -> Array:
    """The curve, with a huge finite slope in this direction where `edge` marks an infinite one."""
    fixed = xp.stop_gradient(x)
    on_edge = curve(fixed) + (x - fixed) * (direction * STEEP)
    return xp.where(edge, on_edge, curve(xp.where(edge, 1.0, x)))


def _steep_log(xp: Namespace, x: Array) -> Array:
    x = _onto_domain(xp, x)
    return _steep_at(xp, x == 0, xp.log, x, 1.0)


def _steep_log1p(xp: Namespace, x: Array) -> Array:
    return xp.where(x > -0.5, xp.log1p(xp.clip(x, -0.5, None)), _steep_log(xp, 1 + x))


def _steep_power(xp: Namespace, x: Array, p: float) -> Array:
    x = _base(xp, x, p)
    # A negative power of -0.0 would be -inf.
    return _steep_at(xp, x == 0, lambda t: xp.where(t == 0, 0.0, t) ** p, x, math.copysign(1.0, p))


def _steep_rel_entr(xp: Namespace, x: Array, y: Array) -> Array:
    x = _vanishing(xp, x, y)
    return _xlogx(xp, x) - weighted(xp, "mul", _onto_domain(xp, x), _steep_log(xp, y), 1)


def weighted(xp: Namespace, product: str, left: Array, right: Array, side: int) -> Array:
    """A product in which zero times infinity is zero. The factor on `side`, 0 or 1, may be infinite."""
    terms, weights = (right, left) if side else (left, right)

    def times(weights: Array, terms: Array) -> Array:
        return OPERATIONS[product](xp, *((weights, terms) if side else (terms, weights)))

    weight_signs = xp.sign(xp.stop_gradient(weights))
    infinite_signs = xp.where(xp.isinf(terms), xp.sign(xp.stop_gradient(terms)), 0.0)
    has_infinite_term = times(xp.abs(weight_signs), xp.abs(infinite_signs)) > 0
    infinite_part = xp.where(has_infinite_term, times(weight_signs, infinite_signs) * math.inf, 0.0)
    return times(weights, xp.where(xp.isinf(terms), 0.0, terms)) + infinite_part


STEEP_CURVES: dict[str, Operation] = {
    "exp": lambda xp, x: _steep_at(xp, x > LARGEST_EXPONENT, xp.exp, x, 1.0),
    "log": _steep_log,
    "log1p": _steep_log1p,
    "power": _steep_power,
    "rel_entr": _steep_rel_entr,
}

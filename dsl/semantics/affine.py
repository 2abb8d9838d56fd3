"""Vectors of unknowns, as sparse matrices applied to a few CVXPY expressions.

Indexing, summing and scaling only change the matrices. So a model holds one CVXPY expression for each
declaration, function or product in its text, however large its sets are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dslc import limits
from dslc.compiler.biaffine import ROUNDING
from dslc.compiler.frontend.building import named, shaped
from dslc.mistakes import SourceError, Span
from dslc.program import Floats, Indices


@dataclass(frozen=True, eq=False)
class Atom:
    """A flat CVXPY expression: a declaration, or a function of `arguments` that was written at `span`."""

    expression: cp.Expression
    span: Span
    decides: bool  # it depends on a variable
    arguments: tuple[Affine, ...] = ()
    product: bool = False  # it is its two arguments, multiplied entry by entry
    depth: int = 0  # levels of atoms inside it, for `limits.COMPOSITION`
    operations: int = 0  # uses of atoms inside it, for `limits.OPERATIONS`
    run: int = 0  # if not 0, it is its argument, summed cumulatively in runs of this length

    @property
    def square(self) -> bool:
        return self.product and self.arguments[0] is self.arguments[1]


@dataclass(frozen=True, eq=False)
class Affine:
    """The vector `constant` plus the sum of `matrix @ atom`. Indexing and arithmetic are an array's."""

    terms: Mapping[Atom, sp.csr_array]
    constant: Floats

    __array_ufunc__ = None  # so that `array + affine` comes here

    @staticmethod
    def of(atom: Atom) -> Affine:
        size = atom.expression.size
        return Affine({atom: sp.eye_array(size, format="csr")}, np.zeros(size))

    @property
    def decides(self) -> bool:
        return any(atom.decides for atom in self.terms)

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, at: Indices) -> Affine:
        if len(at) == len(self) and (at == np.arange(len(at))).all():
            return self
        limits.check_entries(sum(_row_sizes(m, at).sum() for m in self.terms.values()), "coefficients")
        return Affine({atom: m[at] for atom, m in self.terms.items()}, self.constant[at])

    def __add__(self, other: Vector) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.terms, self.constant + other)
        terms = dict(self.terms)
        for atom, matrix in other.terms.items():
            terms[atom] = _added(terms[atom], matrix) if atom in terms else matrix
        limits.check_entries(sum(m.nnz for m in terms.values()), "coefficients")
        return Affine(terms, self.constant + other.constant)

    __radd__ = __add__

    def __neg__(self) -> Affine:
        return Affine({atom: -m for atom, m in self.terms.items()}, -self.constant)

    def only(self, keep: Callable[[Atom], bool]) -> Affine:
        """The terms of the chosen atoms, without the constant."""
        return Affine({atom: m for atom, m in self.terms.items() if keep(atom)}, np.zeros(len(self)))


Vector: TypeAlias = NDArray[Any] | Affine


def _added(first: sp.csr_array, second: sp.csr_array) -> sp.csr_array:
    """The sum, without the rounding left by a cancellation, which a large variable would magnify."""
    both = first + second
    return both - both.multiply(abs(both) < ROUNDING * abs(first))


def _row_sizes(matrix: sp.csr_array, rows: Indices) -> Indices:
    return (matrix.indptr[rows + 1] - matrix.indptr[rows]).astype(np.int64)


def decides(vector: Vector) -> bool:
    return isinstance(vector, Affine) and vector.decides


def combine(vector: Vector, sources: Indices, targets: Indices, size: int, weights: Any = 1.0) -> Vector:
    """A vector of `size` zeros, with `weights * vector[sources]` added at `targets`."""
    weights = np.broadcast_to(weights, len(sources)).astype(float)
    operator = sp.csr_array((weights, (targets, sources)), shape=(size, len(vector)))
    operator.eliminate_zeros()
    if not isinstance(vector, Affine):
        return operator @ vector.astype(float)
    if not np.isfinite(weights).all():
        raise SourceError("a coefficient here is infinite", "`inf` can only be a limit")
    most = sum(min(_row_sizes(m, operator.indices).sum(), size * m.shape[1]) for m in vector.terms.values())
    limits.check_entries(most, "coefficients")
    return Affine({atom: operator @ m for atom, m in vector.terms.items()}, operator @ vector.constant)


def total(vector: Vector, groups: Indices, size: int) -> Vector:
    """The sum of each group, where entry k belongs to `groups[k]`."""
    return combine(vector, np.arange(len(vector)), groups, size)


def merge(parts: Sequence[tuple[Indices, Vector]], size: int) -> Vector:
    """A vector whose entries at each part's positions are that part's."""
    arrays = [vector for _, vector in parts if not isinstance(vector, Affine)]
    if len(arrays) < len(parts):
        return reduce(lambda a, b: a + b, (total(vector, at, size) for at, vector in parts))
    merged = np.empty(size, np.result_type(*{array.dtype for array in arrays}))
    for (at, _), array in zip(parts, arrays):
        merged[at] = array
    return merged


def multiply(left: Vector, right: Vector, span: Span) -> Vector:
    """The product, entry by entry."""
    if isinstance(left, Affine) and isinstance(right, Affine):
        function = (lambda a, _: cp.square(a)) if left is right else cp.multiply
        return apply(function, [left, right], span, product=True)
    if not isinstance(left, Affine):
        left, right = right, left
    if not isinstance(left, Affine):
        return np.multiply(left, np.asarray(right), dtype=float)
    everywhere = np.arange(len(left))
    return combine(left, everywhere, everywhere, len(left), right)


def apply(
    function: Callable[..., cp.Expression],
    vectors: Sequence[Vector],
    span: Span,
    product: bool = False,
    run: int = 0,
) -> Vector:
    """A CVXPY function of flat vectors, as a new atom."""
    if not len(vectors[0]):
        return np.zeros(0)
    arguments = tuple(v for v in vectors if isinstance(v, Affine))
    inner = {atom for argument in arguments for atom in argument.terms}
    depth = 1 + max((atom.depth for atom in inner), default=0)
    operations = 1 + sum(atom.operations for argument in arguments for atom in argument.terms)
    if depth > limits.COMPOSITION or operations > limits.OPERATIONS:
        most = f"{limits.COMPOSITION} levels or {limits.OPERATIONS:,} uses"
        cause = f"functions and products are nested beyond {most}"
        raise SourceError(cause, "give an inner result a variable and a constraint of its own")
    expression = named(function(*map(to_cvxpy, vectors)), span.text)
    return Affine.of(
        Atom(flat(expression), span, any(map(decides, vectors)), arguments, product, depth, operations, run)
    )


def flat(expression: cp.Expression) -> cp.Expression:
    return shaped(expression, (expression.size,))


def to_cvxpy(vector: Vector) -> cp.Expression:
    """The vector as a flat CVXPY expression."""
    if not isinstance(vector, Affine):
        return cp.Constant(vector.astype(float))
    parts = [term(atom, matrix) for atom, matrix in vector.terms.items() if matrix.nnz]
    if vector.constant.any() or not parts:
        parts.append(cp.Constant(vector.constant))
    return sum(parts[1:], parts[0])


def term(atom: Atom, matrix: sp.csr_array) -> cp.Expression:
    """`matrix @ atom`, in the form that one would write by hand where there is one."""
    rows, columns = matrix.shape
    if not np.isfinite(matrix.data).all():
        raise SourceError("a coefficient here is too large to hold", "rescale the model")
    if matrix.nnz == columns and (matrix.data == matrix.data[0]).all():
        expression = None
        if (
            rows == columns
            and (matrix.indices == np.arange(rows)).all()
            and (np.diff(matrix.indptr) == 1).all()
        ):
            expression = atom.expression
        elif rows == 1 and atom.product and sum(map(decides, atom.arguments)) == 1:
            expression = flat(to_cvxpy(atom.arguments[0]) @ to_cvxpy(atom.arguments[1]))
        if expression is not None:
            scale = float(matrix.data[0])
            return expression if scale == 1 else -expression if scale == -1 else scale * expression
    return cp.Constant(matrix) @ atom.expression

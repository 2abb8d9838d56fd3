"""Products of variables, such as price times sales, rewritten as quadratic forms.

SymPy expands each product once, as a formula whose symbols stand for whole vectors. The monomials of
degree 2 then add up to one matrix Q, so that the compiler's test of definiteness sees their sum. Each entry
of a constraint has a block of Q to itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
import sympy
from scipy.sparse.csgraph import connected_components

from dslc import limits
from dslc.compiler.definite import definiteness
from dslc.compiler.frontend.building import assumed_symmetric, named
from dslc.data.domain import join, runs
from dslc.dsl.semantics.affine import Affine, Atom, Vector, combine, decides, flat, multiply, to_cvxpy, total
from dslc.mistakes import SourceError, Span
from dslc.program import Flags, Floats, Indices

ROUNDING = 1e-13  # a coefficient below this share of the terms that add up to it has cancelled


def is_quadratic(atom: Atom) -> bool:
    """Whether the atom is a product of variables that is built from sums and products alone."""
    return _degree(atom) > 1 and _is_polynomial(atom)


def _degree(atom: Atom) -> int:
    if not (atom.product and atom.decides):
        return int(atom.decides)
    return sum(max(map(_degree, argument.terms), default=0) for argument in atom.arguments)


def _is_polynomial(atom: Atom) -> bool:
    if atom.product and atom.decides:
        return all(_is_polynomial(inner) for argument in atom.arguments for inner in argument.terms)
    return not atom.decides or atom.expression.is_affine()


@dataclass(frozen=True)
class _Piece:
    """A formula over vectors of one length. Its entry k adds to entry `owners[k]` of some other vector."""

    owners: Indices
    formula: sympy.Expr
    vectors: dict[sympy.Symbol, Vector]

    @staticmethod
    def sum_of(owners: Indices, *vectors: Vector) -> _Piece:
        symbols = {sympy.Dummy(): vector for vector in vectors}
        return _Piece(owners, sympy.Add(*symbols), symbols)

    def times(self, other: _Piece, mine: Indices, theirs: Indices, owners: Indices) -> _Piece:
        fresh = {symbol: sympy.Dummy() for symbol in other.vectors}
        vectors = {symbol: vector[mine] for symbol, vector in self.vectors.items()}
        vectors |= {fresh[symbol]: vector[theirs] for symbol, vector in other.vectors.items()}
        return _Piece(owners, self.formula * other.formula.xreplace(fresh), vectors)


def _pieces(vector: Affine) -> Iterator[_Piece]:
    linear = vector.only(lambda atom: atom.decides and not atom.product)
    known = vector.only(lambda atom: not atom.decides)
    parts: list[Vector] = [linear] if linear.terms else []
    if known.terms or vector.constant.any():
        parts.append(known + vector.constant if known.terms else vector.constant)
    if parts:
        yield _Piece.sum_of(np.arange(len(vector)), *parts)
    for atom, matrix in vector.terms.items():
        if atom.decides and atom.product and matrix.nnz:
            entries = matrix.tocoo()
            weights = _Piece.sum_of(entries.row, entries.data)
            for piece in _product_pieces(atom):
                mine, theirs = join([entries.col], [piece.owners])
                yield weights.times(piece, mine, theirs, entries.row[mine])


def _product_pieces(atom: Atom) -> Iterator[_Piece]:
    rights = list(_pieces(atom.arguments[1]))
    for left in _pieces(atom.arguments[0]):
        for right in rights:
            mine, theirs = join([left.owners], [right.owners])
            yield left.times(right, mine, theirs, left.owners[mine])


def _monomials(piece: _Piece, span: Span) -> Iterator[tuple[Vector, list[Affine]]]:
    """Each monomial's coefficients, which may hold parameters, and its factors with variables."""
    symbols = list(piece.vectors)
    for powers, number in sympy.Poly(piece.formula, *symbols).terms():
        factors = [piece.vectors[symbol] for symbol, power in zip(symbols, powers) for _ in range(power)]
        start: Vector = np.full(len(piece.owners), float(number))
        coefficients = reduce(
            lambda a, b: multiply(a, b, span), (f for f in factors if not decides(f)), start
        )
        yield coefficients, [f for f in factors if isinstance(f, Affine) and f.decides]


def expand(vector: Affine, verdict: str, span: Span) -> tuple[cp.Expression, Affine]:
    """Split each entry into a convex quadratic form and the rest, or raise an error with the `verdict`."""
    products = vector.only(is_quadratic)
    for atom in products.terms:
        if _degree(atom) > 2:
            raise SourceError(f"this is a polynomial of degree {_degree(atom)}", "the limit is 2", atom.span)
    # Treating cumulative sums as unknowns of their own keeps Q sparse, but can make a convex Q look
    # indefinite. Only then are they written out.
    form, rest = _split(products, span)
    if form is None:
        form, rest = _split(_unfolded(products), span)
    if form is None:
        cause = f"{verdict}, since its products of variables curve the wrong way in some direction"
        remedy = "check the signs in it and in its data; a product like `x * y` needs squares to outweigh it"
        raise SourceError(
            cause, remedy, next(iter(products.terms)).span if len(products.terms) == 1 else span
        )
    return form, vector.only(lambda atom: atom not in products.terms) + vector.constant + rest


def _unfolded(vector: Affine) -> Affine:
    """The vector with its cumulative sums of variables written out."""
    result = vector.only(lambda atom: not (atom.decides and (atom.product or atom.run))) + vector.constant
    for atom, matrix in vector.terms.items():
        if atom in result.terms:
            continue
        first, *others = map(_unfolded, atom.arguments)
        if atom.product:
            inner = multiply(first, others[0], atom.span)
        else:
            later, back = runs(np.arange(len(first)) % atom.run + 1)
            inner = combine(first, later - back, later, len(first))
        entries = matrix.tocoo()
        result += combine(inner, entries.col, entries.row, len(vector), entries.data)
    return result


def _split(products: Affine, span: Span) -> tuple[cp.Expression | None, Vector]:
    """The terms of degree 2, or None if they are not convex, and the others."""
    rest: Vector = np.zeros(len(products))
    squares = []
    for piece in _pieces(products):
        for coefficients, factors in _monomials(piece, span) if len(piece.owners) else ():
            if len(factors) == 2:
                squares.append((piece.owners, coefficients, factors[0], factors[1]))
            else:
                entries = multiply(coefficients, factors[0], span) if factors else coefficients
                rest = rest + total(entries, piece.owners, len(products))
    return _by_blocks(*_collect(squares), len(products)) if squares else cp.Constant(0.0), rest


def _collect(
    squares: list[tuple[Indices, Vector, Affine, Affine]],
) -> tuple[Affine, Indices, Indices, Indices, Vector]:
    """Each owner's sum of `coefficients * left * right` as its part of z'Qz.

    Returns z, the owner of each of its entries, and the rows, columns and values of Q.
    """
    atoms = list(
        dict.fromkeys(atom for _, _, *factors in squares for factor in factors for atom in factor.terms)
    )
    sizes = [atom.expression.size for atom in atoms]
    width = sum(sizes)

    def terms(owners: Indices, factor: Affine) -> tuple[Indices, Indices, Floats]:
        """Each term's entry, a key for its owner and its unknown, and its value."""
        blocks = [
            factor.terms.get(atom, sp.csr_array((len(factor), size))) for atom, size in zip(atoms, sizes)
        ]
        found = sp.hstack(blocks, format="coo")
        return found.row, owners[found.row].astype(np.int64) * width + found.col, found.data

    sides = [[terms(owners, factor) for factor in factors] for owners, _, *factors in squares]
    unknowns = np.unique(np.concatenate([key for pair in sides for _, key, _ in pair]))
    n = len(unknowns)

    parts, gross = [], sp.csr_array((n, n))
    for (_, coefficients, _, _), pair in zip(squares, sides):
        left, right = (
            sp.csr_array((data, (entry, unknowns.searchsorted(key))), (len(coefficients), n))
            for entry, key, data in pair
        )
        parts.append(_entries(coefficients, left, right))
        gross += abs(left).T @ sp.diags_array(abs(_constant_part(coefficients)[0])) @ abs(right)
    keys = np.unique(np.concatenate([key for i, j, _ in parts for key in (i * n + j, j * n + i)]))
    values: Vector = np.zeros(len(keys))
    for i, j, entries in parts:
        for key in (i * n + j, j * n + i):
            values = values + combine(
                entries, np.arange(len(key)), np.searchsorted(keys, key), len(keys), 0.5
            )
    offsets = np.cumsum([0, *sizes])
    z = Affine(
        {a: sp.eye_array(width, size, k=-o, format="csr") for a, size, o in zip(atoms, sizes, offsets)},
        np.zeros(width),
    )
    rows, columns = np.divmod(keys, n)
    constant, varying = _constant_part(values)
    noise = ROUNDING * (gross + gross.T)[rows, columns] if len(keys) else 0.0
    kept = np.flatnonzero(varying | (abs(constant) > noise))
    return z[unknowns % width], unknowns // width, rows[kept], columns[kept], values[kept]


def _constant_part(values: Vector) -> tuple[Floats, Flags]:
    """The constant part of each coefficient, and whether it also depends on parameters."""
    varying = np.zeros(len(values), bool)
    if not isinstance(values, Affine):
        return values, varying
    for matrix in values.terms.values():
        varying |= np.diff(matrix.indptr) > 0
    return values.constant, varying


def _entries(
    coefficients: Vector, left: sp.csr_array, right: sp.csr_array
) -> tuple[Indices, Indices, Vector]:
    """The rows, columns and values of left' diag(coefficients) right."""
    if isinstance(coefficients, Affine):
        a, b = left.tocoo(), right.tocoo()
        i, j = join([a.row], [b.row])
        values = combine(coefficients, a.row[i], np.arange(len(i)), len(i), a.data[i] * b.data[j])
        return a.col[i].astype(np.int64), b.col[j].astype(np.int64), values
    pairs = np.diff(left.indptr).astype(float) @ np.diff(right.indptr)
    limits.check_entries(
        min(pairs, len(np.unique(left.indices)) * len(np.unique(right.indices))), "coefficients"
    )
    product = (left.T @ sp.diags_array(coefficients) @ right).tocoo()
    return product.row.astype(np.int64), product.col.astype(np.int64), product.data


def _by_blocks(
    z: Affine, owners: Indices, rows: Indices, columns: Indices, values: Vector, count: int
) -> cp.Expression | None:
    """Each owner's part of z'Qz: weighted squares, a sparse constant form, and a dense one for each block
    with parameters.

    There is none if the constant blocks are not convex. The others are checked at each call.
    """
    constant, varying = _constant_part(values)
    graph = sp.coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(z), len(z)))
    blocks = connected_components(graph, directed=False)[1][rows]
    alone = np.bincount(blocks)[blocks] == 1
    parametric = np.isin(blocks, blocks[varying])
    fixed = sp.csr_array(
        (constant[~parametric], (rows[~parametric], columns[~parametric])), shape=graph.shape
    )
    if definiteness(fixed) != 1 or (fixed.diagonal() < 0).any():
        return None
    squares, forms, targets = [], [], []
    for chosen in (np.flatnonzero(alone & varying), np.flatnonzero(alone & ~varying)):
        if len(chosen):
            squares.append((to_cvxpy(values[chosen]), cp.square(to_cvxpy(z[rows[chosen]]))))
            targets.append(owners[rows[chosen]])
    coupled = np.flatnonzero(~alone)
    keys = np.where(parametric, count + blocks, owners[rows])[coupled]
    order = keys.argsort(kind="stable")
    for at in np.split(coupled[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        members = np.unique(rows[at])
        i, j, k = np.searchsorted(members, rows[at]), np.searchsorted(members, columns[at]), len(members)
        if parametric[at[0]]:
            limits.check_entries(k * k, "coefficients")
            matrix = cp.reshape(to_cvxpy(total(values[at], i * k + j, k * k)), (k, k), order="C")
            form = assumed_symmetric(named(matrix, _matrix_name(values[at])))
        else:
            form = cp.Constant(sp.csc_array((constant[at], (i, j)), shape=(k, k)))
        forms.append(cp.quad_form(to_cvxpy(z[members]), form))
        targets.append(owners[members[:1]])
    if count == 1 or not targets:  # plain sums are quicker to evaluate
        return sum([*(weights @ entries for weights, entries in squares), *forms], cp.Constant(0.0))
    places = np.concatenate(targets)
    sums = sp.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (count, len(places)))
    return cp.Constant(sums) @ cp.hstack([*(cp.multiply(*pair) for pair in squares), *map(flat, forms)])


def _matrix_name(values: Vector) -> str:
    """The name of a matrix of coefficients, for the error of a call in which it is not semidefinite."""
    atoms = [atom for atom, m in values.terms.items() if m.nnz] if isinstance(values, Affine) else []
    names = dict.fromkeys(parameter.name() for atom in atoms for parameter in atom.expression.parameters())
    return f"the quadratic form in {', '.join(names)}"

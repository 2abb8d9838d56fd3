"""Numeric LDL' factorisation of a sparse quasi-definite matrix, M + P W P', whose pattern is known.

W is diagonal. The product is never formed: P's columns update the factor just as L's own earlier columns do.
"""

from dataclasses import dataclass

from dslc.runtime.kernels.jit import inline, kernel
from dslc.runtime.kernels.lanes import Mask, Real, larger
from dslc.runtime.kernels.memory import Block, Index, Vector

BUNDLE = 4  # columns with the same rows left update a later one together, which saves loads and stores


@dataclass(frozen=True)
class Sources(Block):
    """The columns of P or of L, with their entries in the order of elimination.

    Those that update column j of L are listed from `update_starts[j]` on: first whole bundles, then from
    `single_starts[j]` on the others.
    """

    starts: Index
    unknowns: Index  # the row of each entry
    update_starts: Index
    single_starts: Index
    columns: Index
    entries: Index  # where each listed column meets the row that it updates


@dataclass(frozen=True)
class Pattern(Block):
    """Column j of L eliminates the unknown `order[j]`. `lower` is without the diagonal."""

    order: Index
    lower: Sources
    product: Sources
    positive: int  # unknowns below this have positive pivots, and the others negative ones


@dataclass(frozen=True)
class Factor(Block):
    """Holds M, and after `factorise` the factor. All but `lower` and `pivots` go by unknown."""

    lower: Vector
    diagonal: Vector
    floor: Vector  # the least size of each pivot
    pivots: Vector  # negated
    inverses: Vector
    column: Vector


@kernel
def factorise(pattern: Pattern, factor: Factor, P: Vector, W: Vector, rounding: Real) -> Mask:
    """Left-looking LDL'. Tells whether a pivot had to be raised to its floor.

    A floor is at least the share `rounding` of its diagonal entry.
    """
    lower, column, unknowns, starts = (
        factor.lower,
        factor.column,
        pattern.lower.unknowns,
        pattern.lower.starts,
    )
    raised = False
    for j in range(len(pattern.order)):
        unknown = pattern.order[j]
        for e in range(starts[j], starts[j + 1]):
            column[unknowns[e]] = lower[e]
        column[unknown] = factor.diagonal[unknown]
        _update(pattern.product, j, P, W, column)
        floor = factor.floor[unknown] = larger(factor.floor[unknown], rounding * abs(column[unknown]))
        _update(pattern.lower, j, lower, factor.pivots, column)

        sign = 1.0 if unknown < pattern.positive else -1.0
        raised |= sign * column[unknown] < floor
        pivot = sign * larger(floor, abs(column[unknown]))
        inverse = 1.0 / pivot
        factor.pivots[j], factor.inverses[unknown] = -pivot, inverse
        for e in range(starts[j], starts[j + 1]):
            lower[e] = column[unknowns[e]] * inverse
    return raised


@inline
def _update(sources: Sources, j: int, values: Vector, weights: Vector, column: Vector) -> None:
    """Add column j of the sources' weighted outer products, from the diagonal down."""
    columns, entries, unknowns = sources.columns, sources.entries, sources.unknowns
    for u in range(sources.update_starts[j], sources.single_starts[j], BUNDLE):
        a, b, c, d = entries[u], entries[u + 1], entries[u + 2], entries[u + 3]
        fa, fb = values[a] * weights[columns[u]], values[b] * weights[columns[u + 1]]
        fc, fd = values[c] * weights[columns[u + 2]], values[d] * weights[columns[u + 3]]
        for i in range(sources.starts[columns[u] + 1] - a):
            pair = fa * values[a + i] + fb * values[b + i]
            column[unknowns[a + i]] += pair + (fc * values[c + i] + fd * values[d + i])
    for u in range(sources.single_starts[j], sources.update_starts[j + 1]):
        multiple = values[entries[u]] * weights[columns[u]]
        for e in range(entries[u], sources.starts[columns[u] + 1]):
            column[unknowns[e]] += multiple * values[e]


@kernel
def substitute(pattern: Pattern, factor: Factor, v: Vector) -> None:
    """Overwrite v with the solution of LDL' u = v."""
    lower, unknowns, starts = factor.lower, pattern.lower.unknowns, pattern.lower.starts
    for j in range(len(pattern.order)):
        value = v[pattern.order[j]]
        for e in range(starts[j], starts[j + 1]):
            v[unknowns[e]] -= lower[e] * value
    for j in range(len(pattern.order) - 1, -1, -1):
        unknown = pattern.order[j]
        value = v[unknown] * factor.inverses[unknown]
        for e in range(starts[j + 1] - 1, starts[j] - 1, -1):  # the entry just computed comes last
            value -= lower[e] * v[unknowns[e]]
        v[unknown] = value

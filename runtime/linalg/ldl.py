"""Numeric LDL' factorisation of a sparse quasi-definite matrix, M + P W P', whose pattern is known.

W is diagonal. The product is never formed: P's columns update the factor just as L's own earlier columns do.
"""

from dataclasses import dataclass
from typing import TypeAlias

from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger
from dslc.runtime.simd.memory import Block, Index, Vector

# Columns with the same rows left update a later one as a bundle, and a panel of successive ones as a block.
# Each saves loads and stores. The loops are written out for this size.
BUNDLE = 4
BLOCKS, BUNDLES, SINGLES, KINDS = range(4)
Four: TypeAlias = tuple[Real, Real, Real, Real]


@dataclass(frozen=True)
class Sources(Block):
    """The columns of P or of L, with their entries in the order of elimination.

    Those that update column j of L are listed by kind, each from `updates[KINDS * j + kind]` on. Only the
    first column of a panel lists its blocks.
    """

    starts: Index
    unknowns: Index  # the row of each entry
    updates: Index
    columns: Index
    entries: Index  # where each listed column meets the row that it updates


@dataclass(frozen=True)
class Pattern(Block):
    """Column j of L eliminates the unknown `order[j]`. `lower` is without the diagonal."""

    order: Index
    panels: Index  # the first column of each, and then the end. A panel has 1 or BUNDLE columns.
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
    panel: Vector  # room for BUNDLE whole columns


@kernel
def factorise(pattern: Pattern, factor: Factor, P: Vector, W: Vector, rounding: Real) -> Mask:
    """Left-looking LDL'. Tells whether a pivot had to be raised to its floor.

    A floor is at least the share `rounding` of its diagonal entry.
    """
    raised, size = False, len(pattern.order)
    for number in range(len(pattern.panels) - 1):
        first = pattern.panels[number]
        if pattern.panels[number + 1] == first + 1:
            _start_column(pattern, factor, first, 0, P, W)
            _raise_floor(pattern, factor, first, 0, rounding)
            raised |= _finish_column(pattern, factor, first, 0)
            continue
        for i in range(BUNDLE):
            _start_column(pattern, factor, first + i, i * size, P, W)
        _update_panel(pattern.product, first, P, W, factor.panel, size)
        for i in range(BUNDLE):
            _raise_floor(pattern, factor, first + i, i * size, rounding)
        _update_panel(pattern.lower, first, factor.lower, factor.pivots, factor.panel, size)
        for i in range(BUNDLE):
            raised |= _finish_column(pattern, factor, first + i, i * size)
    return raised


@inline
def _start_column(pattern: Pattern, factor: Factor, j: int, top: int, P: Vector, W: Vector) -> None:
    """Spread column j out from `top` of the panel, by unknown."""
    panel, lower, unknown = factor.panel, pattern.lower, pattern.order[j]
    for e in range(lower.starts[j], lower.starts[j + 1]):
        panel[top + lower.unknowns[e]] = factor.lower[e]
    panel[top + unknown] = factor.diagonal[unknown]
    _update_column(pattern.product, j, P, W, panel, top)


@inline
def _raise_floor(pattern: Pattern, factor: Factor, j: int, top: int, rounding: Real) -> None:
    unknown = pattern.order[j]
    factor.floor[unknown] = larger(factor.floor[unknown], rounding * abs(factor.panel[top + unknown]))


@inline
def _finish_column(pattern: Pattern, factor: Factor, j: int, top: int) -> Mask:
    panel, lower, unknown = factor.panel, pattern.lower, pattern.order[j]
    _update_column(lower, j, factor.lower, factor.pivots, panel, top)
    sign, entry = 1.0 if unknown < pattern.positive else -1.0, panel[top + unknown]
    pivot = sign * larger(factor.floor[unknown], abs(entry))
    inverse = 1.0 / pivot
    factor.pivots[j], factor.inverses[unknown] = -pivot, inverse
    for e in range(lower.starts[j], lower.starts[j + 1]):
        factor.lower[e] = panel[top + lower.unknowns[e]] * inverse
    return sign * entry < factor.floor[unknown]


@inline
def _update_column(
    sources: Sources, j: int, values: Vector, weights: Vector, panel: Vector, top: int
) -> None:
    """Add column j of the sources' weighted outer products, from the diagonal down."""
    updates, columns, entries, unknowns = sources.updates, sources.columns, sources.entries, sources.unknowns
    for u in range(updates[KINDS * j + BUNDLES], updates[KINDS * j + SINGLES], BUNDLE):
        multiples = _multiples(sources, u, 0, values, weights)
        at = entries[u], entries[u + 1], entries[u + 2], entries[u + 3]
        for i in range(sources.starts[columns[u] + 1] - at[0]):
            panel[top + unknowns[at[0] + i]] += _dot(multiples, _row(values, at, i))
    for u in range(updates[KINDS * j + SINGLES], updates[KINDS * (j + 1)]):
        multiple = values[entries[u]] * weights[columns[u]]
        for e in range(entries[u], sources.starts[columns[u] + 1]):
            panel[top + unknowns[e]] += multiple * values[e]


@kernel
def _update_panel(
    sources: Sources, j: int, values: Vector, weights: Vector, panel: Vector, size: int
) -> None:
    """Likewise for the blocks of the panel that starts at j. What lands above a diagonal is never read."""
    entries = sources.entries
    for u in range(sources.updates[KINDS * j + BLOCKS], sources.updates[KINDS * j + BUNDLES], BUNDLE):
        a, b = _multiples(sources, u, 0, values, weights), _multiples(sources, u, 1, values, weights)
        c, d = _multiples(sources, u, 2, values, weights), _multiples(sources, u, 3, values, weights)
        at = entries[u], entries[u + 1], entries[u + 2], entries[u + 3]
        for i in range(sources.starts[sources.columns[u] + 1] - at[0]):
            row, r = _row(values, at, i), sources.unknowns[at[0] + i]
            pa, pb, pc, pd = _row(panel, (0, size, 2 * size, 3 * size), r)
            panel[r], panel[size + r] = pa + _dot(a, row), pb + _dot(b, row)
            panel[2 * size + r], panel[3 * size + r] = pc + _dot(c, row), pd + _dot(d, row)


@inline
def _row(values: Vector, at: tuple[int, int, int, int], i: int) -> Four:
    return values[at[0] + i], values[at[1] + i], values[at[2] + i], values[at[3] + i]


@inline
def _multiples(sources: Sources, u: int, i: int, values: Vector, weights: Vector) -> Four:
    """Row i of the bundle that is listed from u on, times its weights."""
    columns, entries = sources.columns, sources.entries
    return (
        values[entries[u] + i] * weights[columns[u]],
        values[entries[u + 1] + i] * weights[columns[u + 1]],
        values[entries[u + 2] + i] * weights[columns[u + 2]],
        values[entries[u + 3] + i] * weights[columns[u + 3]],
    )


@inline
def _dot(a: Four, b: Four) -> Real:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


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

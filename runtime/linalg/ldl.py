"""Numeric LDL' factorisation of a sparse quasi-definite matrix, M + P W P', whose pattern is known.

W is diagonal. The product is never formed: P's columns update the factor just as L's own earlier columns do.
"""

from dataclasses import dataclass
from typing import TypeAlias

from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import WIDTH, Mask, Real, add_product, larger
from dslc.runtime.simd.memory import Block, Index, Vector, set_strip, strip, strip_length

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
    first_negative: int  # the unknowns from this one up to the next have negative pivots
    end_negative: int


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
        _update_panel(pattern, factor, pattern.product, first, P, W)
        for i in range(BUNDLE):
            _raise_floor(pattern, factor, first + i, i * size, rounding)
        _update_panel(pattern, factor, pattern.lower, first, factor.lower, factor.pivots)
        for i in range(BUNDLE):
            raised |= _finish_column(pattern, factor, first + i, i * size)
    return raised


@inline
def _start_column(pattern: Pattern, factor: Factor, j: int, top: int, P: Vector, W: Vector) -> None:
    """The updates of column j are summed from `top` of the panel on, by unknown."""
    panel, lower, unknown = factor.panel, pattern.lower, pattern.order[j]
    for e in range(lower.starts[j], lower.starts[j + 1]):
        panel[top + lower.unknowns[e]] = 0.0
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
    sign = -1.0 if pattern.first_negative <= unknown < pattern.end_negative else 1.0
    entry = panel[top + unknown]
    pivot = sign * larger(factor.floor[unknown], abs(entry))
    inverse = 1.0 / pivot
    factor.pivots[j], factor.inverses[unknown] = -pivot, inverse
    for e in range(lower.starts[j], lower.starts[j + 1]):
        factor.lower[e] = (factor.lower[e] + panel[top + lower.unknowns[e]]) * inverse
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
            r = top + unknowns[at[0] + i]
            panel[r] = _add_dot(panel[r], multiples, _row(values, at, i))
    for u in range(updates[KINDS * j + SINGLES], updates[KINDS * (j + 1)]):
        multiple = values[entries[u]] * weights[columns[u]]
        for e in range(entries[u], sources.starts[columns[u] + 1]):
            panel[top + unknowns[e]] += multiple * values[e]


@kernel
def _update_panel(
    pattern: Pattern, factor: Factor, sources: Sources, j: int, values: Vector, weights: Vector
) -> None:
    """Likewise for the blocks of the panel that starts at j. What lands above a diagonal is never read.

    A block with all the panel's rows needs no index, and its last strips go straight to the columns of L.
    """
    entries, panel, lower, size = sources.entries, factor.panel, factor.lower, len(pattern.order)
    starts = pattern.lower.starts
    ends = starts[j + 1], starts[j + 2], starts[j + 3], starts[j + 4]
    height = 1 + ends[0] - starts[j]
    for u in range(sources.updates[KINDS * j + BLOCKS], sources.updates[KINDS * j + BUNDLES], BUNDLE):
        a, b = _multiples(sources, u, 0, values, weights), _multiples(sources, u, 1, values, weights)
        c, d = _multiples(sources, u, 2, values, weights), _multiples(sources, u, 3, values, weights)
        at = entries[u], entries[u + 1], entries[u + 2], entries[u + 3]
        length = sources.starts[sources.columns[u] + 1] - at[0]
        direct = (length - BUNDLE) // WIDTH * WIDTH if length == height else 0
        for i in range(length - direct):
            row, r = _row(values, at, i), sources.unknowns[at[0] + i]
            pa, pb, pc, pd = _row(panel, (0, size, 2 * size, 3 * size), r)
            panel[r], panel[size + r] = _add_dot(pa, a, row), _add_dot(pb, b, row)
            panel[2 * size + r], panel[3 * size + r] = _add_dot(pc, c, row), _add_dot(pd, d, row)
        for i in range(-direct, 0, strip_length(lower)):
            below, held = _strips(values, at, length + i, lower), _strips(lower, ends, i, lower)
            set_strip(lower, ends[0] + i, _add_dot(held[0], a, below))
            set_strip(lower, ends[1] + i, _add_dot(held[1], b, below))
            set_strip(lower, ends[2] + i, _add_dot(held[2], c, below))
            set_strip(lower, ends[3] + i, _add_dot(held[3], d, below))


@inline
def _row(values: Vector, at: tuple[int, int, int, int], i: int) -> Four:
    return values[at[0] + i], values[at[1] + i], values[at[2] + i], values[at[3] + i]


@inline
def _strips(values: Vector, at: tuple[int, int, int, int], i: int, like: Vector) -> Four:
    first, second = strip(values, at[0] + i, like), strip(values, at[1] + i, like)
    return first, second, strip(values, at[2] + i, like), strip(values, at[3] + i, like)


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
def _add_dot(total: Real, a: Four, b: Four) -> Real:
    """The total comes last, so that the next update of it need not wait for the products."""
    return total + add_product(add_product(add_product(a[0] * b[0], a[1], b[1]), a[2], b[2]), a[3], b[3])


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

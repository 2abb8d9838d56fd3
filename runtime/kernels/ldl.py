"""Numeric LDL' factorisation of a sparse quasi-definite matrix whose pattern is known."""

from dataclasses import dataclass

from dslc.runtime.kernels.jit import kernel
from dslc.runtime.kernels.lanes import Mask, larger
from dslc.runtime.kernels.memory import Block, Index, Vector

BUNDLE = 4  # columns with the same rows left update a later one together, which saves loads and stores


@dataclass(frozen=True)
class Pattern(Block):
    """Column j of L eliminates the unknown `order[j]`. Its entries below the diagonal begin at `starts[j]`.

    The earlier columns that update column j are listed from `update_starts[j]` on: first whole bundles,
    then from `single_starts[j]` on the others.
    """

    order: Index
    starts: Index
    unknowns: Index  # the row of each entry, as an unknown
    update_starts: Index
    single_starts: Index
    update_columns: Index
    update_entries: Index  # where each such column meets row j
    positive: int  # unknowns below this have positive pivots, and the others negative ones


@dataclass(frozen=True)
class Factor(Block):
    """Holds the matrix, and after `factorise` its factor. All but `lower` and `pivots` go by unknown."""

    lower: Vector
    diagonal: Vector
    floor: Vector  # the least size of each pivot
    pivots: Vector
    inverses: Vector
    column: Vector


@kernel
def factorise(pattern: Pattern, factor: Factor) -> Mask:
    """Left-looking LDL'. Tells whether a pivot had to be raised to its floor."""
    lower, column, unknowns, starts = factor.lower, factor.column, pattern.unknowns, pattern.starts
    raised = False
    for j in range(len(pattern.order)):
        unknown = pattern.order[j]
        for e in range(starts[j], starts[j + 1]):
            column[unknowns[e]] = lower[e]
        column[unknown] = factor.diagonal[unknown]

        sources, entries = pattern.update_columns, pattern.update_entries
        for u in range(pattern.update_starts[j], pattern.single_starts[j], BUNDLE):
            a, b, c, d = entries[u], entries[u + 1], entries[u + 2], entries[u + 3]
            fa, fb = lower[a] * factor.pivots[sources[u]], lower[b] * factor.pivots[sources[u + 1]]
            fc, fd = lower[c] * factor.pivots[sources[u + 2]], lower[d] * factor.pivots[sources[u + 3]]
            for i in range(starts[sources[u] + 1] - a):
                pair = fa * lower[a + i] + fb * lower[b + i]
                column[unknowns[a + i]] -= pair + (fc * lower[c + i] + fd * lower[d + i])
        for u in range(pattern.single_starts[j], pattern.update_starts[j + 1]):
            multiple = lower[entries[u]] * factor.pivots[sources[u]]
            for e in range(entries[u], starts[sources[u] + 1]):
                column[unknowns[e]] -= multiple * lower[e]

        sign = 1.0 if unknown < pattern.positive else -1.0
        raised |= sign * column[unknown] < factor.floor[unknown]
        pivot = sign * larger(factor.floor[unknown], abs(column[unknown]))
        inverse = 1.0 / pivot
        factor.pivots[j], factor.inverses[unknown] = pivot, inverse
        for e in range(starts[j], starts[j + 1]):
            lower[e] = column[unknowns[e]] * inverse
    return raised


@kernel
def substitute(pattern: Pattern, factor: Factor, v: Vector) -> None:
    """Overwrite v with the solution of LDL' u = v."""
    lower, unknowns, starts = factor.lower, pattern.unknowns, pattern.starts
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

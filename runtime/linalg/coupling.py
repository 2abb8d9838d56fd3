"""G, the symmetric matrix by which cones couple rows of the Newton system. It has a block for each cone.

A dense block's numbers are its upper triangle, by columns. A low-rank block is d I + uu' - vv', and its
numbers are d for each row, then u, then v. In the factor u and v have an unknown each, so it stays sparse.
"""

from dataclasses import dataclass

from dslc.runtime.linalg.ldl import Factor
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Real
from dslc.runtime.simd.memory import Block, Index, Vector, real

# Near a cone's boundary, rounding leaves its block indefinite. This share more on the diagonal mends that.
PADDING = 1e-13


@dataclass(frozen=True)
class Coupling(Block):
    rows: Index  # those of each block in turn
    starts: Index  # where each block's rows begin there
    offsets: Index  # and its numbers in G
    low_rank: Index  # 1 for each block that is
    slots: Index  # for each number its place in Factor.lower, or -1 - row on the diagonal
    extras: int  # how many blocks are low-rank. The last unknowns are those of their u, and then of their v.


@kernel
def assemble(coupling: Coupling | None, G: Vector, factor: Factor, weight: Real) -> None:
    """`weight` multiplies the padding."""
    if coupling is None:
        return
    for e in range(len(G)):
        slot = coupling.slots[e]
        if slot >= 0:
            factor.lower[slot] = G[e]
        else:
            factor.diagonal[-1 - slot] += G[e] + (PADDING * weight) * G[e]
    first = len(factor.diagonal) - 2 * coupling.extras
    for unknown in range(first, len(factor.diagonal)):
        factor.diagonal[unknown] = -1.0 if unknown < first + coupling.extras else 1.0
        factor.floor[unknown] = PADDING * weight


@kernel
def add_product(coupling: Coupling | None, G: Vector, factor: Real, y: Vector, target: Vector) -> None:
    """target += factor * Gy, where both go by row."""
    if coupling is None:
        return
    rows = coupling.rows
    for block in range(len(coupling.low_rank)):
        first, end, e = coupling.starts[block], coupling.starts[block + 1], coupling.offsets[block]
        if coupling.low_rank[block]:
            d, u, v = e - first, e + end - 2 * first, e + 2 * end - 3 * first
            along_u = along_v = real(y, 0.0)
            for k in range(first, end):
                along_u += G[u + k] * y[rows[k]]
                along_v += G[v + k] * y[rows[k]]
            for k in range(first, end):
                target[rows[k]] += factor * (G[d + k] * y[rows[k]] + G[u + k] * along_u - G[v + k] * along_v)
            continue
        for k in range(first, end):
            scaled, total = factor * y[rows[k]], real(y, 0.0)
            for i in range(first, k):
                total += G[e] * y[rows[i]]
                target[rows[i]] += G[e] * scaled
                e += 1
            target[rows[k]] += factor * total + G[e] * scaled
            e += 1

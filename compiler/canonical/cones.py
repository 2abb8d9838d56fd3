"""Write a `Membership` as rows in the solver's cones."""

from __future__ import annotations

import math

import numpy as np

from dslc.compiler.biaffine import Biaffine
from dslc.compiler.canonical.draft import Draft, Rows
from dslc.compiler.problem import Membership
from dslc.program import Cone, Cones, Floats, Indices

ROOT_TWO = math.sqrt(2)


def impose(draft: Draft, membership: Membership, values: Biaffine, source: int) -> None:
    """Add the rows for a membership whose array has these values.

    Each row is a constant combination of the values. The transposed combinations of the rows'
    multipliers are then the dual of the array.
    """
    lines, weights, size = membership.lines, membership.weights, values.size
    if not lines.size:
        return
    if lines.shape[1] == 1:
        draft.constrain(-values.take(lines[:, 0]), False, source, lines[:, 0])
        return
    if weights is not None:
        lines, weights, inner = _in_pairs(lines, weights, size)
        values = Biaffine.join([values, draft.columns(source, np.zeros(inner, np.int64))])
    cone, rows, entries = _combinations(membership.cone, lines, weights)
    count = len(lines)
    powers = weights[:, 0] if weights is not None and cone == Cone.POWER else np.zeros(count)
    cones = Cones(np.full(count, cone, np.int64), np.full(count, rows.size // count, np.int64), powers)
    duals = rows.where(rows.column < size)
    draft.add_rows(Rows(rows.substitute(values), True, source, entries % size, cones, duals))


def _combinations(kind: str, lines: Indices, weights: Floats | None) -> tuple[Cone, Biaffine, Indices]:
    """The solver's cone, its entries in terms of the values, and the value that names each entry."""
    if kind == "semidefinite":
        order = math.isqrt(lines.shape[1])
        j, i = np.tril_indices(order)
        upper, lower = lines[:, i * order + j], lines[:, j * order + i]
        scale = np.where(i == j, 0.5, 1 / ROOT_TWO)
        return Cone.SEMIDEFINITE, _scaled(upper, scale) + _scaled(lower, scale), upper.ravel()
    if weights is not None and (weights == 0.5).all():
        return Cone.ROTATED, _scaled(lines, np.r_[1.0, 1.0, ROOT_TWO]), lines.ravel()
    if weights is not None and lines.shape[1] == 2:  # |z| <= w
        return Cone.SECOND_ORDER, _scaled(lines, 1.0), lines.ravel()
    return Cone[kind.upper().replace("-", "_")], _scaled(lines, 1.0), lines.ravel()


def _scaled(lines: Indices, scale: float | Floats) -> Biaffine:
    return Biaffine.simple(lines.size, lines.ravel(), value=np.broadcast_to(scale, lines.shape).ravel())


def _in_pairs(lines: Indices, weights: Floats, size: int) -> tuple[Indices, Floats, int]:
    """Power cones of any size as balanced trees of cones of size 3, and how many new values join them.

    The new values are numbered from `size`.
    """
    factors, result, count = lines[:, :-1], lines[:, -1:], len(lines)
    if factors.shape[1] == 1:
        return lines, weights, 0
    triples, shares, end = [], [], size
    while (width := factors.shape[1]) > 1:
        paired = width // 2 * 2
        left, right = slice(0, paired, 2), slice(1, paired, 2)
        if width == 2:
            means = result
        else:
            means = end + np.arange(count * paired // 2).reshape(count, -1)
            end += means.size
        total = weights[:, left] + weights[:, right]
        triples.append(np.stack([factors[:, left], factors[:, right], means], -1).reshape(-1, 3))
        shares.append(np.stack([weights[:, left] / total, weights[:, right] / total], -1).reshape(-1, 2))
        factors, weights = np.hstack([factors[:, paired:], means]), np.hstack([weights[:, paired:], total])
    return np.concatenate(triples), np.concatenate(shares), end - size

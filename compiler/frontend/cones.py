"""Read CVXPY's cone constraints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from cvxpy.constraints import PSD, RSOC, SOC, ExpCone, PowCone3D, PowConeND

from dslc.compiler.frontend.trees import describe
from dslc.compiler.nodes import Builder, dense
from dslc.compiler.problem import Membership
from dslc.errors import ModelError
from dslc.program import Floats

CONES = SOC, RSOC, ExpCone, PowCone3D, PowConeND, PSD
# The solver factors a dense matrix with a row for each entry of a block, so its work is order ** 6.
LARGEST_ORDER = 80


def check_order(order: int, name: Callable[[], str]) -> None:
    if order > LARGEST_ORDER:
        raise ModelError(
            f"`{name()}` needs a semidefinite block of order {order} or more, and the limit is "
            f"{LARGEST_ORDER}: split the matrix into smaller blocks, or use a solver for large ones"
        )


def membership(
    g: Builder, constraint: Any, read: Callable[[Any], int], name: Callable[[], str]
) -> Membership:
    """The constraint's arguments are joined in order into one array, which has the shape of its dual."""
    if isinstance(constraint, PSD):
        check_order(constraint.args[0].shape[-1], name)
        matrix = read(constraint.args[0])
        return Membership("semidefinite", matrix, g.lines(g.shape(matrix), (-2, -1)))
    parts = [read(argument) for argument in constraint.args]
    if isinstance(constraint, ExpCone | PowCone3D):
        node = g.reshape(g.concat(parts), (3, *g.shape(parts[0])))
        lines = g.lines(g.shape(node), 0)
        if isinstance(constraint, ExpCone):
            return Membership("exponential", node, lines)
        alpha = _exponents(g, constraint, read).ravel()
        return Membership("power", node, lines, np.column_stack([alpha, 1 - alpha]))

    long = parts[0] if isinstance(constraint, PowConeND) else parts[-1]
    if len(g.shape(long)) > 2:
        raise ModelError(f"`{describe(constraint)}` takes a vector or a matrix: reshape its argument")
    count = constraint.num_cones()
    axis = constraint.axis if len(g.shape(long)) == 2 else 0
    node = _joined(g, parts, count, axis)
    node = node if len(g.shape(long)) == 2 else g.flat(node)
    lines = g.lines(g.shape(node), axis)
    if isinstance(constraint, PowConeND):
        alpha = _exponents(g, constraint, read)
        return Membership("power", node, lines, alpha.ravel()[g.lines(alpha.shape, axis)])
    return Membership("rotated" if isinstance(constraint, RSOC) else "second-order", node, lines)


def _joined(g: Builder, parts: list[int], count: int, axis: int) -> int:
    """A matrix in which each of `count` lines along `axis` has its share of every part."""
    starts = np.cumsum([0, *map(g.size, parts)])
    blocks = []
    for part, start in zip(parts, starts):
        length = g.size(part) // count if count else 1
        blocks.append(start + g.positions((count, length) if axis else (length, count)))
    return g.gather(g.concat(parts), np.concatenate(blocks, axis))


def _exponents(g: Builder, constraint: Any, read: Callable[[Any], int]) -> Floats:
    if (alpha := g.value(read(constraint.alpha))) is None:
        raise ModelError(
            f"the exponents of `{describe(constraint)}` must be numbers, not inputs of the layer"
        )
    return dense(alpha)

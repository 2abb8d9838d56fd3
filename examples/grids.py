"""Paths across a square grid, as flows."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

RIGHT_AND_DOWN = [(0, 1), (1, 0)]
EIGHT_NEIGHBOURS = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]


def corner_to_corner(
    side: int, moves: list[tuple[int, int]]
) -> tuple[cp.Variable, sp.sparray, list[cp.Constraint]]:
    """A unit flow across a square grid, the matrix that sums it into each cell, and its constraints."""
    cells = [(r, c) for r in range(side) for c in range(side)]
    edges = [
        (r * side + c, (r + dr) * side + c + dc)
        for r, c in cells
        for dr, dc in moves
        if 0 <= r + dr < side and 0 <= c + dc < side
    ]
    leaves, enters = (sp.eye_array(len(cells), format="csc")[:, ends] for ends in np.array(edges).T)
    supply = np.zeros(len(cells))
    supply[[0, -1]] = 1, -1
    flow = cp.Variable(len(edges), name="flow")
    return flow, enters, [(leaves - enters) @ flow == supply, flow >= 0]

"""Paths across a square grid, as flows."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

RIGHT_AND_DOWN = [(0, 1), (1, 0)]
EIGHT_NEIGHBOURS = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]


def grid_edges(side: int, moves: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The cells that each edge leaves and enters, sorted by the first. Cells are numbered row by row."""
    return [
        (r * side + c, (r + dr) * side + c + dc)
        for r in range(side)
        for c in range(side)
        for dr, dc in moves
        if 0 <= r + dr < side and 0 <= c + dc < side
    ]


def corner_to_corner(
    side: int, moves: list[tuple[int, int]]
) -> tuple[cp.Variable, sp.sparray, list[cp.Constraint]]:
    """A unit flow across a square grid, the matrix that sums it into each cell, and its constraints."""
    edges = grid_edges(side, moves)
    leaves, enters = (sp.eye_array(side * side, format="csc")[:, ends] for ends in np.array(edges).T)
    supply = np.zeros(side * side)
    supply[[0, -1]] = 1, -1
    flow = cp.Variable(len(edges), name="flow")
    return flow, enters, [(leaves - enters) @ flow == supply, flow >= 0]

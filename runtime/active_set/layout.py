"""The QP as the method sees it: min x'Hx / 2 + g'x subject to Cx >= d, with = in the first rows.

x leaves out the form's slacks. C has a row for each equality, and then one for each bound. With H = LL' and
v = L'x, it asks for the v nearest to -L^-1 g that meets the constraints, whose normals are C L^-T.
"""

from dataclasses import dataclass

from dslc.runtime.simd.memory import Block, Index, Numbers, Vector
from dslc.runtime.simd.vectors import Map


@dataclass(frozen=True)
class Plan(Block):
    columns: int
    constraints: int
    equalities: int
    top: int  # where C begins in the stack, which is a whole number of slabs
    coupled: int  # whether H has entries off its diagonal
    data: Map  # theta to `Work.data`
    targets: Index  # the row of each of its entries
    squared: Index  # the column of each term weight * (x + shift)^2
    point: Map  # `Work.found` to the form's x, y and z


@dataclass(frozen=True)
class Work(Block):
    """The stack is H over C. It is cut into slabs of WIDTH rows, each stored by columns as SIMD lanes."""

    stop: Index
    data: Numbers  # the next five in a row
    stack: Numbers
    g: Numbers
    limits: Numbers
    weights: Numbers
    shifts: Numbers
    slabs: Vector  # the stack again, as lanes

    found: Numbers  # the next three in a row
    values: Numbers  # Cx
    x: Numbers
    multipliers: Numbers
    value_slabs: Vector

    row: Numbers  # of L
    diagonal: Numbers  # one over L's
    v: Numbers  # L'x
    active: Index  # the constraints that hold with equality
    normals: Numbers  # theirs in turn, and then that of the one which is being added
    triangle: Numbers  # R by columns, with R'R the products of those normals
    lengths: Numbers  # one over each normal's
    shares: Numbers  # of the active normals in the new one
    rest: Numbers  # and what they leave of it

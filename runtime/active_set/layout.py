"""The QP as the method sees it: min x'Hx / 2 + g'x subject to Cx >= d, with = in the first rows.

x leaves out the form's slacks and its residuals, which are columns that only hold Rx + shift to be squared.
C has a row for each other equality, and then one for each bound. With H = LL' and v = L'x, the method asks
for the v nearest to -L^-1 g that meets the constraints, whose normals are C L^-T.
"""

from dataclasses import dataclass

from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Block, Index, Numbers
from dslc.runtime.simd.vectors import Map


def padded(length: int) -> int:
    return -(-length // WIDTH) * WIDTH


def record_length(columns: int, constraints: int) -> int:
    return padded(columns) + padded(min(columns, constraints))


@dataclass(frozen=True)
class Plan(Block):
    columns: int
    constraints: int
    equalities: int
    residuals: int
    top: int  # the columns, padded to whole strips. C begins at this row of the stack.
    record: int  # the length of each in `Work.records`
    coupled: int  # whether H has entries off its diagonal
    data: Map  # theta to `Work.data`
    targets: Index  # the row of each of its entries
    squared: Index  # the column of each term weight * (x + shift)^2
    point: Map  # `Work.found` to the form's x, y and z


@dataclass(frozen=True)
class Work(Block):
    """The stack is H over C. It is cut into slabs of WIDTH rows, in which each column is a strip.

    With N for the active normals, NS = U has orthonormal columns, and S is upper triangular.
    A record is a column of U and then one of S. Vectors are padded with zeros to whole strips.
    """

    stop: Index
    data: Numbers  # the next six in a row
    stack: Numbers
    g: Numbers
    limits: Numbers
    weights: Numbers  # of the residuals' squares, and then of the columns'
    shifts: Numbers
    R: Numbers  # by padded rows

    found: Numbers  # the next five in a row
    values: Numbers  # Cx
    x: Numbers
    residuals: Numbers
    slopes: Numbers  # of their squares
    multipliers: Numbers

    diagonal: Numbers  # one over L's
    v: Numbers  # L'x
    active: Index  # the constraints that hold with equality
    records: Numbers
    lengths: Numbers  # one over each normal's
    unmet: Numbers  # the limits, but -inf for an equality, an active constraint and the padding
    normal: Numbers  # the one that is being added
    along: Numbers  # U' times that
    shares: Numbers  # of the active normals in it
    rest: Numbers  # and what they leave of it

"""What the solver reads and writes. The symbols hold in every kernel file.

The problem is min f(x) subject to Ax = b and Bx - h = s >= 0, where row k of B has one entry, 1 or -1.
y and z are the multipliers, g is the gradient of f and H its Hessian. The residuals are

    primal = b - Ax,    dual = g - A'y - B'z,    bound = Bx - h - s.

The data are never rescaled. Instead every column and row has a unit, in which the entries of A are near
1. Sizes measured in those units give the starting point, the regularisation and the tolerances.
"""

from dataclasses import dataclass

from dslc.runtime.linalg.ldl import Factor, Pattern
from dslc.runtime.simd.memory import Block, Index, Numbers, Vector
from dslc.runtime.simd.vectors import Map

FAR = 1e11  # a limit this large is enforced, but says nothing about the size of x
STIFF = 1e60  # a curvature that holds a column still


@dataclass(frozen=True)
class Plan(Block):
    """All that the instances of a model share."""

    column_starts: Index  # A by columns, each in the order in which its rows are eliminated
    rows: Index
    bound_starts: Index  # B by columns
    signs: Numbers
    q_starts: Index  # the upper triangle of Q by columns
    q_rows: Index
    q_columns: Index
    q_diagonal: Index  # the entries on its diagonal
    term_columns: Index
    curves: Index
    powers: Numbers
    slacks: int
    varying_matrix: int  # whether A holds a parameter
    varying_set: int  # whether A, b or h does
    data_count: int  # how many entries of b and h can be other than 0
    data: Map  # theta to Data.everything
    matrix: Numbers  # the entries of A, if no parameter is in it
    column_units: Numbers  # and its units
    row_units: Numbers

    # The Newton system, less the columns that are eliminated by hand. See kkt.py.
    unknowns: Index  # for each column its unknown there, or -1 if it is eliminated
    exposed_rows: Index  # those that meet a kept column
    a_slots: Index  # where each entry of a kept column goes in Factor.lower
    q_slots: Index
    pattern: Pattern


@dataclass(frozen=True)
class Data(Block):
    """The numbers of an instance, or a gradient with respect to them. All are views of `everything`."""

    everything: Vector
    offset: Vector
    c: Vector
    Q: Vector
    weights: Vector
    shifts: Vector
    b: Vector
    h: Vector
    A: Vector  # plain numbers, outside `everything`, if no parameter is in it


@dataclass(frozen=True)
class Point(Block):
    """An iterate, a direction or the residuals. All are views of `everything`."""

    everything: Vector
    x: Vector
    y: Vector
    z: Vector
    s: Vector


@dataclass(frozen=True)
class Pair(Block):
    """One side of the Newton system. Both are views of `everything`."""

    everything: Vector
    x: Vector
    y: Vector


@dataclass(frozen=True)
class Scalars(Block):
    """One number each, all views of `everything`. Sizes are in the columns' units."""

    everything: Vector
    status: Vector
    iterations: Vector
    objective: Vector  # of an exact solve
    size: Vector  # of x
    price: Vector  # of g
    column_caution: Vector  # these two multiply the regularisation
    row_caution: Vector
    unresolved: Vector  # 1 if the optimum is tied or needs more digits. See entries.py.
    extended: Vector  # 1 if the solve was in extended precision
    kappa: Vector
    damping: Vector  # this and the rest belong to smoothing.py
    norm: Vector
    mu: Vector
    level: Vector  # the barrier's rise that mu was steered to, or 0 if mu came from the norm
    rise: Vector  # only where mu was given


@dataclass(frozen=True)
class Work(Block):
    """The memory in which one thread solves one instance or lane group after another."""

    width: int
    extended: int  # whether its numbers are those of extended.py
    stop: Index  # another thread sets its one entry to end the work
    probe: Numbers  # for each column a random number if curvature can cancel along it, else 0
    theta: Vector
    data: Data
    limits: Vector  # h as the solver uses it: finite, and NO_LIMIT away where a bound is pinned
    pins: Vector  # STIFF for each column that is held on a bound, else 0
    ridges: Vector  # added to the curvature of each term; left at 0 between uses. See foot.py.
    column_units: Vector
    row_units: Vector
    steady_column_units: Vector  # these two do not follow small changes of A, so smoothing can use them
    steady_row_units: Vector

    state: Vector  # the next four in a row: what a backward pass needs
    scalars: Scalars
    best: Point
    slope: Pair
    centre: Point

    point: Point
    gradient: Vector
    curvature: Vector  # the diagonal of H
    dual_residual: Vector
    primal_residual: Vector
    bound_residual: Vector

    diagonal: Vector  # of H + B'(z/s)B
    inverse: Vector  # of that diagonal, regularised
    row_damping: Vector  # added to the diagonal of the rows; left at 0 between uses
    factor: Factor
    reduced: Vector
    right: Pair
    error: Pair
    correction: Pair

    target: Vector  # the change in s * z that a step aims at
    step: Point
    spare: Point

    samples: Vector  # scratch for scaling.py
    outputs: Vector
    data_gradient: Data

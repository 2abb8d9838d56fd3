"""What the solver reads and writes. The symbols hold in every kernel file.

The problem is min f(x) subject to Ax = b and s = Bx - h in a cone K. Each row of B has one entry, 1 or -1.
y and z are the multipliers, g is the gradient of f and H its Hessian. The residuals are

    primal = b - Ax,    dual = g - A'y - B'z,    slack = Bx - h - s.

The data are never rescaled. Instead every column and row has a unit, in which the entries of A are near
1. Sizes measured in those units give the starting point, the regularisation and the tolerances.

A kernel takes the `Plan` as `p`, and its thread's `Work` as `w`. A `Real` or a `Mask` has a value for each
of the instances that go through it together, and `active` marks those that are still being solved.
"""

from dataclasses import dataclass

from dslc.runtime.cones.layout import Cones, Point, Scaling
from dslc.runtime.linalg.kkt import Pair, Structure, System
from dslc.runtime.simd.memory import Block, Index, Numbers, Vector
from dslc.runtime.simd.vectors import Map

FAR = 1e11  # a limit this large is enforced, but says nothing about the size of x
STIFF = 1e60  # a curvature that holds a column still
# The values of the argument `costed`. Without f, a solve looks for a point in the middle of the feasible set.
WITH_COST, WITHOUT_COST = True, False


@dataclass(frozen=True)
class Groups(Block):
    """The sets of columns and rows that share a size. See groups.py."""

    count: int
    columns: Index  # the group of each
    rows: Index
    shifts: Index  # 1 for each row whose b only shifts the tail of a cone, as p does in |x - p|^2 <= t
    starts: Index  # the columns of each cone that has legs
    ends: Index
    powers: Numbers


@dataclass(frozen=True)
class Plan(Block):
    """All that the instances of a model share."""

    column_starts: Index  # A by columns, each in the order in which its rows are eliminated
    rows: Index
    q_rows: Index  # the upper triangle of Q
    q_columns: Index
    q_diagonal: Index  # the entries on its diagonal
    term_columns: Index
    curves: Index
    powers: Numbers
    cones: Cones
    kkt: Structure
    groups: Groups | None

    slacks: int  # the last so many columns each stand for a row
    varying_matrix: int  # whether A holds a parameter
    varying_set: int  # whether A, b or h does
    data_count: int  # how many entries of b and h can be other than 0
    data: Map  # theta to Data.everything
    matrix: Numbers  # the entries of A, if no parameter is in it
    column_units: Numbers  # and its units
    row_units: Numbers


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
class Amended(Block):
    """Where the problem being solved differs from the data."""

    limits: Vector  # h, but finite, and NO_LIMIT away where a bound is pinned
    pins: Vector  # STIFF for each column that is held on a bound, else 0. See centre.py.
    ridges: Vector  # added to the curvature of each term; left at 0 between uses. See foot.py.


@dataclass(frozen=True)
class Units(Block):
    columns: Vector
    rows: Vector
    steady_columns: Vector  # these two stay as they are when A changes a little, so they have no derivative
    steady_rows: Vector


@dataclass(frozen=True)
class Estimates(Block):
    """A number for each group, all views of `everything`."""

    everything: Vector
    sizes: Vector  # 0 while unknown
    counts: Vector  # of the data that speak of it
    largest: Vector  # of those
    closed: Vector  # 1 unless they only say that it is at least so large
    far: Vector  # a huge limit, which counts if nothing else does


@dataclass(frozen=True)
class Scalars(Block):
    """One number each, all views of `everything`."""

    everything: Vector
    status: Vector
    iterations: Vector
    objective: Vector  # of an exact solve
    primal_scale: Vector  # the typical size of x, in the columns' units
    dual_scale: Vector  # likewise of g
    unresolved: Vector  # 1 if the optimum is tied or needs more digits. See entries.py.
    extended: Vector  # 1 if the solve was in extended precision
    damping: Vector  # this and the rest belong to smoothing.py
    norm: Vector
    mu: Vector
    level: Vector  # the barrier's rise that mu was steered to, or 0 if mu came from the norm
    rise: Vector  # only where mu was given
    kappa: Vector  # of the embedding


@dataclass(frozen=True)
class Path(Block):
    """Where a smoothed solve starts from."""

    slope: Pair  # the Newton direction for g at the centre
    centre: Point


@dataclass(frozen=True)
class Local(Block):
    """The objective and the residuals at the current point."""

    gradient: Vector
    curvature: Vector  # the diagonal of H
    primal: Vector
    dual: Vector
    slack: Vector


@dataclass(frozen=True)
class Directions(Block):
    target: Vector  # for ds + W^-1 dz. See cones/product.py.
    step: Point
    probe: Point  # how the point answers a change in tau or in mu
    trial: Point  # a step with one more of Gondzio's correctors


@dataclass(frozen=True)
class Progress(Block):
    """One number each, all views of `everything`. They last for one run of the iteration."""

    everything: Vector
    status: Vector  # what the strongest certificate so far says
    tau: Vector  # the product of all that the iterate has been divided by
    gap: Vector  # s'z
    mu: Vector
    objective: Vector
    objective_scale: Vector  # what the gap is judged beside
    nonlinear: Vector  # f less its linear part
    softness: Vector  # see entries.py
    best_error: Vector
    best_proof: Vector
    first_mu: Vector
    least_mu: Vector
    least_true_mu: Vector  # of mu tau^2, which is the embedding's own
    finished: Vector  # 1 if it ended by meeting every aim, and not by stalling
    idle: Vector  # iterations since the last that made progress
    length: Vector  # of the last step
    floor: Vector  # see conic.py
    refining: Vector  # 1 once solves are to be refined
    tau_is_free: Vector  # 1 unless the next step is to leave tau alone
    wide_costs: Vector  # 1 if some cost is far below the typical one


@dataclass(frozen=True)
class Derivative(Block):
    cotangent: Point  # the loss's gradient with respect to the solution
    data: Data  # its gradient with respect to the data, or in forward mode their tangent


@dataclass(frozen=True)
class Scratch(Block):
    """No function expects these to keep their values across a call of another."""

    x: Vector  # a number for each column
    y: Vector  # for each row
    samples: Vector  # for each column, or for each row, limit and term
    outputs: Vector


@dataclass(frozen=True)
class Work(Block):
    """The memory in which one thread solves one instance or lane group after another."""

    width: int
    stop: Index  # another thread sets its one entry to end the work
    soft_columns: Numbers  # for each column a random number if curvature can cancel along it, else 0

    theta: Vector
    data: Data
    amended: Amended
    units: Units
    own_units: Units | None  # the same, or None if they are plain numbers that the lanes share
    estimates: Estimates

    state: Vector  # the next three in a row: what a derivative needs
    scalars: Scalars
    best: Point
    path: Path

    point: Point
    local: Local
    scaling: Scaling
    system: System
    directions: Directions
    progress: Progress
    derivative: Derivative
    scratch: Scratch

"""The linear solver, for the Newton system (Q + D) dx - A'dy = right.x and A dx + G dy = right.y.

D is diagonal, and takes in the diagonal of Q. G comes from cones, if there are any (coupling.py).
The interface is `factor`, `solve` and `is_dependent`.

A column that is sparse and meets Q only on the diagonal is eliminated by hand, which for most LPs leaves
the normal equations. The other columns are kept, and what is factored is

    [ A_e D_e^-1 A_e' + G    A_k        ] [ dy   ]
    [ A_k'                 -(Q + D)_k   ] [ dx_k ].
"""

from dataclasses import dataclass

from dslc.runtime.linalg import coupling
from dslc.runtime.linalg.coupling import Coupling
from dslc.runtime.linalg.ldl import Factor, Pattern, factorise, substitute
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, smaller, some
from dslc.runtime.simd.memory import Block, Index, Vector, real
from dslc.runtime.simd.vectors import copy, copy_where, fill

# A column's diagonal, or a row's pivot beside a kept column, is raised to this share of its natural size.
# Less would lose the neighbouring entries to rounding, and more would take long to refine away.
REGULARISATION = 1e-10
EXPOSED = 100.0  # such a row may be eliminated before its columns, and then needs this many times more
FINE_EXPOSED = 1e6  # in extended precision, or it would chase the rounding of rows without an interior
ROUNDING = 1e-15  # a pivot that has cancelled to this share of its diagonal is noise
# A dense block of G has small eigenvalues that only its large entries' last digits hold. To keep those, the
# first and the last of these shares are so many times larger where there is a G.
CONIC_COLUMNS, CONIC_ROWS = 1e4, 10.0
VANISHED = 1e3  # a pivot within this factor of its floor belongs to a dependent row
REFINED = 1e-13
MAX_REFINEMENTS = 8
FINER = 1e-12  # multiplies REGULARISATION, ROUNDING and REFINED in extended precision


@dataclass(frozen=True)
class Structure(Block):
    """The patterns, which all instances share."""

    columns: int  # any later ones belong to cones, and G stands for them. Their dx is 0.
    column_starts: Index  # A by columns
    rows: Index
    q_starts: Index  # the upper triangle of Q by columns
    q_rows: Index
    unknowns: Index  # for each column its unknown in the factor, or -1 if it is eliminated by hand
    exposed_rows: Index  # 1 for each row that meets a kept column
    a_slots: Index  # where each entry of a kept column goes in Factor.lower
    q_slots: Index
    coupling: Coupling | None
    extras: int  # the first unknown after those of the rows and the kept columns
    pattern: Pattern


@dataclass(frozen=True)
class Pair(Block):
    """A number for each column and for each row. Both are views of `everything`."""

    everything: Vector
    x: Vector
    y: Vector


@dataclass(frozen=True)
class Sizes(Block):
    """How large things naturally are, which sets the floors of the pivots and the measure of an error."""

    column_units: Vector
    row_units: Vector
    primal: Vector  # one number: the size of x in those units
    dual: Vector  # likewise of the gradient
    excess: Vector  # two numbers: the shares by which the iterate has outgrown those, or 0
    x: Vector  # the iterate
    y: Vector


@dataclass(frozen=True)
class System(Block):
    """The numbers of the system. The caller sets those above the gap."""

    A: Vector
    Q: Vector
    diagonal: Vector  # D
    G: Vector
    row_damping: Vector  # added to the diagonal of the rows; left at 0 between uses
    right: Pair
    sizes: Sizes
    column_regularisation: Vector  # one number each, which multiplies the floors; left at 1 between uses
    row_regularisation: Vector
    extended: int  # whether the numbers are in extended precision

    with_q: Vector  # one number: 1 if the factor has Q in it
    inverse: Vector  # of D, regularised
    factor: Factor
    reduced: Vector  # a number for each unknown of the factor
    error: Pair
    trial: Pair


@inline
def _primal_size(sizes: Sizes) -> Real:
    return sizes.primal[0] * (1.0 + sizes.excess[0])


@inline
def _dual_size(sizes: Sizes) -> Real:
    return sizes.dual[0] * (1.0 + sizes.excess[1])


@inline
def fineness(system: System) -> float:
    return FINER if system.extended else 1.0


@inline
def _least_diagonal(system: System) -> Real:
    share = REGULARISATION * (CONIC_COLUMNS if len(system.G) else 1.0)
    return share * fineness(system) * system.column_regularisation[0]


@inline
def keeps_columns(system: System) -> bool:
    return len(system.reduced) > len(system.right.y)


@kernel
def factor(structure: Structure, system: System, with_q: bool) -> Mask:
    """Assemble and factor the system. Tells where a pivot had to be regularised."""
    system.with_q[0] = 1.0 if with_q else 0.0
    fill(system.factor.lower, 0.0)
    raised = _assemble_columns(structure, system)
    if with_q:
        for e in range(len(structure.q_slots)):
            if structure.q_slots[e] >= 0:
                system.factor.lower[structure.q_slots[e]] = -system.Q[e]
    _assemble_rows(structure, system)
    coupling.assemble(
        structure.coupling, system.G, system.factor, fineness(system) * system.row_regularisation[0]
    )
    rounding = (
        ROUNDING
        * fineness(system)
        * larger(system.row_regularisation[0] * (CONIC_ROWS if len(system.G) else 1.0), 1.0)
    )
    return raised | factorise(structure.pattern, system.factor, system.A, system.inverse, rounding)


@kernel
def _assemble_columns(structure: Structure, system: System) -> Mask:
    factor, sizes, diagonal = system.factor, system.sizes, system.diagonal
    primal, dual = _primal_size(sizes), _dual_size(sizes)
    least = _least_diagonal(system)
    per_least = 1.0 / dual / least
    raised, slot = False, 0
    for j in range(structure.columns):
        unit, unknown = sizes.column_units[j], structure.unknowns[j]
        if unknown < 0:  # the cap grows with x, so that it does not hold back a ray
            cap = unit * (fineness(system) * abs(sizes.x[j]) + primal * unit) * per_least
            inverse = system.inverse[j] = smaller(1.0 / diagonal[j], cap)
            raised |= inverse == cap
            continue
        floor = factor.floor[unknown] = least * dual / (primal * unit * unit)
        system.inverse[j] = 1.0 / larger(diagonal[j], floor)
        factor.diagonal[unknown] = -diagonal[j]
        for e in range(structure.column_starts[j], structure.column_starts[j + 1]):
            factor.lower[structure.a_slots[slot]] = system.A[e]
            slot += 1
    return raised


@kernel
def _assemble_rows(structure: Structure, system: System) -> None:
    sizes, units = system.sizes, system.sizes.row_units
    least = _least_diagonal(system)
    least_pivot = (
        REGULARISATION
        * fineness(system)
        * system.row_regularisation[0]
        * _primal_size(sizes)
        / _dual_size(sizes)
    )
    per_dual, exposed = 1.0 / _dual_size(sizes), FINE_EXPOSED if system.extended else EXPOSED
    for i in range(len(units)):
        # The floor falls as y grows, so that y can come back after a cost of 1e38 has made it huge.
        growth = 1.0 + least * abs(sizes.y[i]) * units[i] * per_dual
        share = real(system.inverse, exposed) if structure.exposed_rows[i] else ROUNDING / growth
        system.factor.diagonal[i] = system.row_damping[i]
        system.factor.floor[i] = share * units[i] * units[i] * least_pivot


@inline
def is_dependent(system: System, i: int) -> Mask:
    """Whether the factor shows that a row follows from others. The rank of A counts those that do not."""
    return VANISHED * system.factor.floor[i] * abs(system.factor.inverses[i]) >= 1.0


@kernel
def solve(structure: Structure, system: System, refined: Mask, dx: Vector, dy: Vector) -> None:
    """Solve for `system.right`. Where `refined`, take the regularisation's error out again."""
    solve_regularised(structure, system, system.right, dx, dy)
    if some(refined):
        refine(structure, system, refined, dx, dy)


@kernel
def solve_regularised(structure: Structure, system: System, right: Pair, dx: Vector, dy: Vector) -> None:
    A, reduced, starts, rows = system.A, system.reduced, structure.column_starts, structure.rows
    copy(right.y, reduced)
    for unknown in range(structure.extras, len(reduced)):
        reduced[unknown] = 0.0
    for j in range(structure.columns):
        if structure.unknowns[j] < 0:
            scaled = system.inverse[j] * right.x[j]
            for e in range(starts[j], starts[j + 1]):
                reduced[rows[e]] -= A[e] * scaled
        else:
            reduced[structure.unknowns[j]] = -right.x[j]
    substitute(structure.pattern, system.factor, reduced)
    for i in range(len(dy)):
        dy[i] = reduced[i]
    for j in range(structure.columns, len(dx)):
        dx[j] = 0.0
    for j in range(structure.columns):
        if structure.unknowns[j] < 0:
            total = right.x[j]
            for e in range(starts[j], starts[j + 1]):
                total += A[e] * reduced[rows[e]]
            dx[j] = system.inverse[j] * total
        else:
            dx[j] = reduced[structure.unknowns[j]]


@kernel
def refine(structure: Structure, system: System, wanted: Mask, dx: Vector, dy: Vector) -> None:
    """Iterative refinement against the unregularised system, for as long as it halves the error."""
    goal = REFINED * fineness(system) * _magnitude(system, system.right, structure.columns)
    error = measure_error(structure, system, dx, dy)
    trial = system.trial
    for _ in range(MAX_REFINEMENTS):
        wanted &= error > goal
        if not some(wanted):
            break
        solve_regularised(structure, system, system.error, trial.x, trial.y)
        for j in range(len(dx)):
            trial.x[j] += dx[j]
        for i in range(len(dy)):
            trial.y[i] += dy[i]
        remaining = measure_error(structure, system, trial.x, trial.y)
        copy_where(wanted & (remaining < error), trial.x, dx)
        copy_where(wanted & (remaining < error), trial.y, dy)
        wanted &= remaining < 0.5 * error
        error = remaining


@kernel
def measure_error(structure: Structure, system: System, dx: Vector, dy: Vector) -> Real:
    """Set `system.error` to what a solution leaves of the right-hand side, and return its size."""
    error, A, rows = system.error, system.A, structure.rows
    copy(system.right.y, error.y)
    for j in range(structure.columns):
        total = system.right.x[j] - system.diagonal[j] * dx[j]
        for e in range(structure.column_starts[j], structure.column_starts[j + 1]):
            total += A[e] * dy[rows[e]]
            error.y[rows[e]] -= A[e] * dx[j]
        error.x[j] = total
    coupling.add_product(structure.coupling, system.G, real(dx, -1.0), dy, error.y)
    if some(system.with_q[0] > 0.0):
        add_q_product(structure, system.Q, dx, real(dx, -1.0), error.x, with_diagonal=False)
    return _magnitude(system, error, structure.columns)


@kernel
def relative_error(structure: Structure, system: System, dx: Vector, dy: Vector) -> Real:
    size = _magnitude(system, system.right, structure.columns)
    return measure_error(structure, system, dx, dy) / larger(size, 1e-300)


@kernel
def _magnitude(system: System, side: Pair, columns: int) -> Real:
    """The largest entry, without unit. A stiff column's counts by how far it would move x."""
    sizes = system.sizes
    per_primal, per_dual = 1.0 / _primal_size(sizes), 1.0 / _dual_size(sizes)
    largest = nan_if_any = real(side.x, 0.0)
    for j in range(columns):
        unit = sizes.column_units[j]
        weight = smaller(unit * per_dual, system.inverse[j] * (per_primal / unit))
        largest = larger(largest, abs(side.x[j]) * weight)
    for i in range(len(side.y)):
        largest = larger(largest, abs(side.y[i]) * (per_primal / sizes.row_units[i]))
        nan_if_any += 0.0 * side.y[i]
    return largest + nan_if_any


@kernel
def add_q_product(
    structure: Structure, Q: Vector, v: Vector, factor: Real, target: Vector, with_diagonal: bool
) -> None:
    """target += factor * Qv."""
    starts, rows = structure.q_starts, structure.q_rows
    for j in range(len(starts) - 1):
        end, scaled, total = starts[j + 1], factor * v[j], 0.0 * factor
        if end > starts[j] and rows[end - 1] == j:
            end -= 1
            total = Q[end] * v[j] if with_diagonal else total
        for e in range(starts[j], end):
            total += Q[e] * v[rows[e]]
            target[rows[e]] += Q[e] * scaled
        target[j] += factor * total

"""`Program`: the plain data that passes from the compiler to the runtime, and that a saved layer holds.

A call evaluates `Program.inputs`, flattens each in C order and joins them into the vector theta.
Every number of the problem is then affine in theta.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from math import isqrt, prod
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dslc.program.reachability import parameters_of

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, ...]

# The numbers `affine @ [theta, 1]`. It stores no zeros, so an infinite input reaches only what it should.
Affine: TypeAlias = csr_array

Label: TypeAlias = str | int | float | tuple[str | int | float, ...]
# For each axis its labels, or None where positions are the only names. Empty if no axis has labels.
Labels: TypeAlias = tuple[tuple[Label, ...] | None, ...]
# For each axis, the set or size that each part of its labels is from, or "". Empty if they are not known.
SetNames: TypeAlias = tuple[tuple[str, ...], ...]

NO_LIMIT = 1e40  # stands for an infinite limit


@dataclass(frozen=True)
class Matrix:
    """A sparse matrix with a fixed pattern. Entries are unique, and sorted by column and then row."""

    rows: Indices
    columns: Indices
    values: Affine


@dataclass(frozen=True)
class Bounds:
    """`signs * x[columns] >= limits`, sorted by column. A column may have several. Signs are 1 or -1."""

    columns: Indices
    signs: Floats
    limits: Affine


class Curve(IntEnum):
    """A smooth convex function of one number t."""

    SQUARE = 0  # t^2
    EXP = 1  # exp(t)
    SOFTPLUS = 2  # log(1 + exp(t))
    NEG_LOG = 3  # -log(t), for t > 0
    NEG_ENTROPY = 4  # t log(t), for t >= 0
    POWER = 5  # t^p / (p (p - 1)), for t >= 0 and p other than 0 and 1


@dataclass(frozen=True)
class Terms:
    """The sum of `weights * curve(x[columns] + shifts)`, with weights >= 0. A column may have several.

    A curve from NEG_LOG on has no shift, and its column has a constant lower bound of 0 or more.
    """

    columns: Indices
    curves: Indices
    powers: Floats
    weights: Affine
    shifts: Affine


class Cone(IntEnum):
    """A cone other than the orthant. Its entries are in CVXPY's order."""

    SECOND_ORDER = 0  # (t, x) with |x| <= t, of size 2 or more
    EXPONENTIAL = 1  # (x, y, z) with y exp(x / y) <= z and y >= 0
    POWER = 2  # (x, y, z) with |z| <= x^power y^(1 - power), x >= 0, y >= 0 and 0 < power < 1
    SEMIDEFINITE = 3  # a matrix's upper triangle by columns, with the entries off the diagonal times sqrt(2)
    ROTATED = 4  # (u, v, x) with |x|^2 <= 2uv, u >= 0 and v >= 0

    @property
    def label(self) -> str:
        return "second-order" if self == Cone.ROTATED else self.name.lower().replace("_", "-")

    def interior_point(self, size: int) -> Floats:
        if self == Cone.SEMIDEFINITE:
            return np.equal(*np.tril_indices(isqrt(2 * size))).astype(float)
        if self == Cone.EXPONENTIAL:
            return np.array([-1.0, 1.0, 1.0])
        return (np.arange(size) < (1 if self == Cone.SECOND_ORDER else 2)).astype(float)


@dataclass(frozen=True)
class Cones:
    """A product of cones. Only a power cone's entry of `powers` counts."""

    kinds: Indices
    sizes: Indices
    powers: Floats

    @property
    def entries(self) -> int:
        return int(self.sizes.sum())

    @property
    def starts(self) -> Indices:
        """Where each cone begins among the entries."""
        return self.sizes.cumsum() - self.sizes

    def counts(self) -> Counter[str]:
        """By label."""
        return Counter(Cone(kind).label for kind in sorted(self.kinds.tolist()))


NO_CONES = Cones(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True)
class Form:
    """min offset + c'x + x'Qx/2 + terms, subject to Ax = b, the bounds and the cones.

    The last `slacks` columns stand for inequality rows. Each has one entry, a -1 in a row of its own
    whose b is 0, so it equals that row's value and the row's limits are its bounds. `Q` holds the
    upper triangle.

    The last `cones.entries` of those columns lie in the cones, in order. They have no cost and no bound, but
    their rows' b may be anything. Those rows' multipliers y are the cones' duals.
    """

    offset: Affine
    c: Affine
    Q: Matrix
    terms: Terms
    A: Matrix
    b: Affine
    bounds: Bounds
    integer: Flags
    slacks: int
    cones: Cones = NO_CONES


def constant_part(affine: Affine) -> Floats:
    """The last column."""
    last = np.zeros(affine.shape[1])
    last[-1] = 1.0
    return affine @ last


def varies(affine: Affine) -> bool:
    """Whether the numbers depend on a parameter."""
    return bool((affine.indices < affine.shape[1] - 1).any())


def set_varies(form: Form) -> bool:
    """Whether the feasible set depends on a parameter."""
    return varies(form.A.values) or varies(form.b) or varies(form.bounds.limits)


def is_linear(form: Form) -> bool:
    return not len(form.Q.rows) and not len(form.terms.columns)


def conic_columns(form: Form) -> Indices:
    """The columns that the cones' rows hold."""
    A = form.A
    return np.unique(A.columns[np.isin(A.rows, A.rows[len(A.rows) - form.cones.entries :])])


def map_affines(form: Form, change: Callable[[Affine], Affine]) -> Form:
    """Apply a function to every map from theta."""
    return replace(
        form,
        offset=change(form.offset),
        c=change(form.c),
        Q=replace(form.Q, values=change(form.Q.values)),
        terms=replace(form.terms, weights=change(form.terms.weights), shifts=change(form.terms.shifts)),
        A=replace(form.A, values=change(form.A.values)),
        b=change(form.b),
        bounds=replace(form.bounds, limits=change(form.bounds.limits)),
    )


@dataclass(frozen=True)
class Node:
    """One operation of `Program.graph` on earlier nodes, which `arguments` gives by position.

    The operations "parameter" and "variable" are leaves: `options[0]` is a position in
    `Program.parameters` or `Program.variables`.
    """

    operation: str
    shape: Shape
    arguments: tuple[int, ...] = ()
    options: tuple[int | float | str, ...] = ()
    data: Floats | Indices | csr_array | None = None


@dataclass(frozen=True)
class Parameter:
    """An input of the layer, and what its values were declared to be. Limits broadcast to `shape`."""

    name: str
    shape: Shape
    labels: Labels = ()
    default: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    integer: Flags | None = None
    structure: Literal["symmetric", "psd", "nsd"] | None = None
    constrains: bool = False  # one of the user's constraints holds it
    fill: float | None = None  # the value of the entries that a table leaves out
    sets: SetNames = ()


@dataclass(frozen=True)
class Condition:
    """What a node of the graph must be for the model to be convex. `text` is its expression."""

    node: int
    requirement: Literal["nonneg", "psd"]
    text: str


@dataclass(frozen=True)
class Variable:
    """One of the user's variables."""

    name: str
    shape: Shape
    labels: Labels = ()


@dataclass(frozen=True)
class Constraint:
    """One of the user's constraints."""

    name: str
    shape: Shape
    equality: bool
    labels: Labels = ()
    conic: bool = False  # it puts its arguments in a cone, and `shape` is theirs once they are joined
    slack: int | None = None  # for an inequality that holds a function, the node of its slack
    is_limit: bool = False  # a variable was declared with it, so it never gives way

    @property
    def inequality(self) -> bool:
        """Whether its dual is never negative."""
        return not (self.equality or self.conic)


@dataclass(frozen=True)
class Stated:
    """The model before presolve, in which each constraint still has rows of its own, in its own units.

    `owners` says whom each row, and then each bound, belongs to. It counts through the constraints' entries,
    then the variables' entries for their declared limits, and then the `functions` that add rows.

    `bound_duals` is like `Program.dual`, for the lower and the upper limit of each variable's entry in turn.
    """

    form: Form
    primal: csr_array
    owners: Indices
    functions: tuple[str, ...]
    bound_duals: csr_array


@dataclass(frozen=True)
class Program:
    """A lowered model, and the ways into it and back.

    `primal @ [x, 1]` gives every variable, flattened in C order and joined. `dual @ [y, z, theta, 1]`
    does so for the constraints' duals, with CVXPY's signs, once those of inequalities are clipped at 0.
    Here y and z >= 0 are the multipliers of the rows and the bounds: at an optimum the objective's
    gradient is A'y + B'z, where row k of B holds `signs[k]` at `columns[k]`.
    """

    name: str
    parameters: tuple[Parameter, ...]
    variables: tuple[Variable, ...]
    constraints: tuple[Constraint, ...]
    outputs: tuple[int, ...]  # the variables that a call returns
    bare: bool  # a call returns its one output as a tensor, not in a tuple
    maximise: bool  # the form minimises the negative of the user's objective
    graph: tuple[Node, ...]
    inputs: tuple[int, ...]  # the nodes that make up theta
    objective: int  # the node of the user's objective
    conditions: tuple[Condition, ...]
    form: Form
    primal: csr_array
    dual: csr_array
    geometric: bool = False  # `primal` gives the variables' logarithms, and the form the objective's
    stated: Stated | None = None  # a file of format version 1 has none

    def parameters_in(self, *affines: Affine) -> list[int]:
        """The positions of the parameters that these parts of the form depend on."""
        ends = np.cumsum([prod(self.graph[node].shape) for node in self.inputs])
        entries = np.concatenate([affine.indices for affine in affines])
        inputs = np.unique(np.searchsorted(ends, entries, "right"))
        return parameters_of(self.graph, [self.inputs[k] for k in inputs if k < len(ends)])

    def output_entries(self) -> Indices:
        """The rows of `primal` that give the variables which a call returns."""
        starts = np.cumsum([0, *(prod(variable.shape) for variable in self.variables)])
        return np.concatenate([np.arange(0), *(np.arange(starts[i], starts[i + 1]) for i in self.outputs)])

"""`Problem`: a model as the front end hands it on, in nodes of a graph and with no type of CVXPY's.

Each `culprit` is the user's own object. It is never looked into, only attached to a `ModelError`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from scipy.sparse import csr_array

from dslc.compiler.nodes import Builder
from dslc.program import Constraint, Flags, Floats, Indices, Parameter, Shape, Variable


@dataclass(frozen=True)
class Leaf:
    """A variable's or parameter's node and attributes. Arrays have its shape, and limits are nodes."""

    node: int
    lower: list[int]
    upper: list[int]
    integer: Flags
    pattern: Flags  # the entries that may be other than zero
    structure: Literal["symmetric", "psd", "nsd"] | None


@dataclass(frozen=True)
class Unknown:
    """A variable of the model."""

    declaration: Variable
    leaf: Leaf
    culprit: object


@dataclass(frozen=True)
class Comparison:
    """`left == right` or `left <= right`, between nodes of one shape."""

    left: int
    right: int
    equality: bool


@dataclass(frozen=True)
class Membership:
    """Each row of `lines` holds the flat positions of some entries of a node, which lie in a cone.

    second-order  (t, x) with |x| <= t
    rotated       (u, v, x) with |x|^2 <= 2 u v and u, v >= 0
    exponential   (x, y, z) with y exp(x / y) <= z
    power         (w, z) with |z| <= prod(w ** weights), for that row of `weights`
    semidefinite  a square matrix whose symmetric part is semidefinite
    """

    cone: Literal["second-order", "rotated", "exponential", "power", "semidefinite"]
    node: int
    lines: Indices
    weights: Floats | None = None


Statement: TypeAlias = Comparison | Membership


@dataclass(frozen=True)
class Relation:
    """A constraint of the model."""

    declaration: Constraint
    statement: Statement
    culprit: object


@dataclass(frozen=True)
class Definition:
    """An atom as the best `value` that the `unknowns` can give, subject to the statements."""

    inputs: tuple[int, ...]  # the variable nodes that stand for the atom's arguments
    unknowns: tuple[Leaf, ...]
    statements: tuple[Statement, ...]
    value: int


@dataclass(frozen=True)
class Argument:
    node: int
    monotonicity: int  # 1 if the atom rises with it, -1 if it falls, and 0 if it may do either
    symmetric: bool  # the atom's domain holds only symmetric matrices


@dataclass(frozen=True)
class Rule:
    """How to lower a node of the operation "defined", whose one argument only says how to evaluate it."""

    curvature: int  # 1 if it is convex, and -1 if it is concave
    arguments: tuple[Argument, ...]
    definition: Callable[[], Definition]
    scale: int | None = None  # the node is the definition's perspective, by this variable


class Rulebook(Protocol):
    """The definitions by cones. They are made on demand, since most models need none."""

    nodes: dict[int, Rule]

    def operation(self, name: str, shapes: tuple[Shape, ...], *options: float) -> Definition: ...

    def root(self, matrix: Floats | csr_array) -> csr_array: ...


@dataclass(frozen=True)
class Objective:
    node: int
    written: int  # the user's, which differs in a geometric program
    maximise: bool
    culprit: object


@dataclass(frozen=True)
class Problem:
    graph: Builder
    rules: Rulebook
    parameters: tuple[Parameter, ...]
    unknowns: tuple[Unknown, ...]
    outputs: tuple[int, ...]  # positions in `unknowns`
    relations: tuple[Relation, ...]
    objective: Objective

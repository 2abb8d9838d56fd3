"""`Problem`: a model as the front end hands it on, in nodes of a graph and with no type of CVXPY's.

Each `culprit` is the user's own object. It is never looked into, only attached to a `ModelError`.
"""

from dataclasses import dataclass
from typing import Literal

from dslc.compiler.nodes import Builder
from dslc.program import Constraint, Flags, Parameter, Variable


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
class Relation:
    """`left == right` or `left <= right`, between nodes of the constraint's shape."""

    declaration: Constraint
    left: int
    right: int
    culprit: object


@dataclass(frozen=True)
class Objective:
    node: int
    maximise: bool
    culprit: object


@dataclass(frozen=True)
class Problem:
    graph: Builder
    parameters: tuple[Parameter, ...]
    unknowns: tuple[Unknown, ...]
    outputs: tuple[int, ...]  # positions in `unknowns`
    relations: tuple[Relation, ...]
    objective: Objective

"""The syntax tree. Every node knows its place in the source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from dslc.mistakes import Source, Span


@dataclass(frozen=True, eq=False)
class Node:
    span: Span

    def children(self) -> Iterator[Node]:
        for name in self.__match_args__:
            value = getattr(self, name)
            yield from (v for v in (value if isinstance(value, tuple) else (value,)) if isinstance(v, Node))

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children()), default=0)

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that occurs in the node."""
        own = [self.text] if isinstance(self, Name) else []
        return frozenset(own).union(*(child.names for child in self.children()))


@dataclass(frozen=True, eq=False)
class Name(Node):
    text: str


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: float | str


@dataclass(frozen=True, eq=False)
class Unary(Node):
    operator: str  # "+", "-", "not" or ".T"
    operand: Node


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands with an operator between each two, kept flat so that a long sum is not a deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


class Arithmetic(Chain):
    """Operators of one precedence, applied from the left."""


class Logic(Chain):
    """All `and`, or all `or`."""


class Comparison(Chain):
    def links(self) -> list[Comparison]:
        """`a <= b < c` as `a <= b` and `b < c`."""
        return [
            Comparison(left.span.to(right.span), (left, right), (operator,))
            for left, operator, right in zip(self.operands, self.operators, self.operands[1:])
        ]


@dataclass(frozen=True, eq=False)
class Conditional(Node):
    then: Node
    condition: Node
    otherwise: Node


@dataclass(frozen=True, eq=False)
class Slice(Node):
    start: Node | None
    stop: Node | None
    step: Node | None


@dataclass(frozen=True, eq=False)
class Index(Node):
    base: Node
    subscripts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Keyword(Node):
    name: str
    value: Node


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[Keyword, ...]


@dataclass(frozen=True, eq=False)
class Display(Node):
    """Items written out between brackets."""

    items: tuple[Node, ...]


class TupleOf(Display):
    """`(a, b)`"""


class ListOf(Display):
    """`[a, b]`"""


class SetOf(Display):
    """`{a, b}`"""


@dataclass(frozen=True, eq=False)
class Table(Node):
    """`{label: value}`"""

    keys: tuple[Node, ...]
    values: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class For(Node):
    """`for targets in source`. An axis of a declaration is one too, and may have no targets."""

    targets: tuple[Name, ...]
    source: Node


@dataclass(frozen=True, eq=False)
class Comprehension(Node):
    """`body` for each combination of the loops that meets every condition."""

    body: Node
    loops: tuple[For, ...]
    conditions: tuple[Node, ...]


class SetBuilder(Comprehension):
    """`{body for ...}`"""


@dataclass(frozen=True, eq=False)
class Declaration(Node):
    keyword: str  # "size", "set", "data", "param", "var" or "let"
    name: Name
    axes: tuple[For, ...] = ()
    value: Node | None = None
    kind: str | None = None  # "binary" or "integer"
    lower: Node | None = None
    upper: Node | None = None
    within: Node | None = None  # the superset of a set
    fill: Node | None = None  # the value of the entries that its data leaves out


@dataclass(frozen=True, eq=False)
class Objective(Node):
    maximise: bool
    body: Node


@dataclass(frozen=True, eq=False)
class Constraint(Comprehension):
    body: Comparison
    name: Name | None


@dataclass(frozen=True)
class Tree:
    source: Source
    statements: tuple[Declaration | Objective | Constraint, ...]

    @property
    def declarations(self) -> list[Declaration]:
        return [s for s in self.statements if isinstance(s, Declaration)]

    @property
    def takers(self) -> list[str]:
        """The names that may take a column of values."""
        return [d.name.text for d in self.declarations if d.keyword in ("data", "param")]


def factors(node: Node) -> tuple[Node, ...]:
    """The operands of `A * B * C`, or else the node alone."""
    return node.operands if isinstance(node, Arithmetic) and set(node.operators) == {"*"} else (node,)


def walk(node: Node, scope: Mapping[str, For] | None = None) -> Iterator[tuple[Node, Mapping[str, For]]]:
    """The node and all below it, each with the loop that binds each index there."""
    loops = (
        node.loops if isinstance(node, Comprehension) else node.axes if isinstance(node, Declaration) else ()
    )
    scope = {**(scope or {}), **{target.text: loop for loop in loops for target in loop.targets}}
    yield node, scope
    for child in node.children():
        yield from walk(child, scope)

"""Walks over `Program.graph`, in which each node comes after its arguments."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

Node: TypeAlias = Any  # a `program.Node`


def ancestors(graph: Sequence[Node], positions: Iterable[int]) -> list[int]:
    """These nodes and all that they depend on, in an order in which they can be evaluated."""
    reached = set(positions)
    for position in range(max(reached, default=-1), -1, -1):
        if position in reached:
            reached.update(graph[position].arguments)
    return sorted(reached)


def descendants(graph: Sequence[Node], is_source: Callable[[Node], bool]) -> set[int]:
    """The sources, and all the nodes that depend on one."""
    reached: set[int] = set()
    for position, node in enumerate(graph):
        if is_source(node) or not reached.isdisjoint(node.arguments):
            reached.add(position)
    return reached


def parameters_of(graph: Sequence[Node], positions: Iterable[int]) -> list[int]:
    """The positions in `Program.parameters` of those that these nodes depend on."""
    return _leaves(graph, positions, "parameter")


def variables_of(graph: Sequence[Node], positions: Iterable[int]) -> list[int]:
    """The positions in `Program.variables` of those that these nodes depend on."""
    return _leaves(graph, positions, "variable")


def _leaves(graph: Sequence[Node], positions: Iterable[int], operation: str) -> list[int]:
    nodes = (graph[position] for position in ancestors(graph, positions))
    return sorted({int(node.options[0]) for node in nodes if node.operation == operation})

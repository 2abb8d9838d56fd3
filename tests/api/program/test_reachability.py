"""Walks over a graph that is small enough to check by eye."""

from dslc.program import Node
from dslc.program.reachability import ancestors, descendants, parameters_of, variables_of

GRAPH = (
    Node("parameter", (), options=(1,)),
    Node("parameter", (), options=(0,)),
    Node("variable", (), options=(2,)),
    Node("exp", (), (0,)),
    Node("mul", (), (3, 2)),
    Node("add", (), (1, 3)),
)


def test_what_a_node_depends_on():
    assert ancestors(GRAPH, [4]) == [0, 2, 3, 4]
    assert ancestors(GRAPH, []) == []
    assert (parameters_of(GRAPH, [4]), variables_of(GRAPH, [4])) == ([1], [2])
    assert (parameters_of(GRAPH, [5]), variables_of(GRAPH, [5])) == ([0, 1], [])


def test_what_depends_on_a_node():
    assert descendants(GRAPH, lambda node: node.operation == "exp") == {3, 4, 5}

"""What the reader assumes of CVXPY. If one of these fails after an upgrade, the reader must follow."""

import inspect

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom

from dslc.compiler.frontend import atoms, reader, rules, trees

# Base classes, and what CVXPY makes only while solving.
NOT_READ = {
    *("AffAtom", "AxisAtom", "BinaryOperator", "Elementwise", "UnaryOperator", "Wrap"),
    *("LogicExpression", "_NaryLogicExpression", "SymbolicQuadForm"),
}


def subclasses(cls):
    return {each for child in cls.__subclasses__() for each in {child} | subclasses(child)}


def test_every_atom_is_known_by_name():
    source = inspect.getsource(reader) + inspect.getsource(atoms) + inspect.getsource(rules)
    names = {trees.kind_of(cls) for cls in subclasses(Atom) if cls.__module__.startswith("cvxpy.atoms")}
    assert {name for name in names if f'"{name}"' not in source} <= NOT_READ


def test_only_the_listed_atoms_keep_an_expression_outside_their_arguments():
    x, p = cp.Variable(2, pos=True), cp.Parameter(nonneg=True)
    for atom in (cp.power(x, p), cp.huber(x, p), cp.huber(x, p, t=2), cp.gmatmul(cp.Parameter((2, 2)), x)):
        assert not any(argument.parameters() for argument in atom.args)
        assert [leaf.id for leaf in trees.leaves([atom])[0]] == [leaf.id for leaf in atom.parameters()]


def test_ids_count_upwards_and_a_constraint_holds_its_smaller_side_first():
    x, y = cp.Variable(), cp.Variable()
    assert x.id < y.id
    assert (x <= y).args[0] is x and (x >= y).args[0] is y and (x == y).args[0] is x


def test_attributes_are_stored_as_expected():
    x = cp.Variable((2, 2), boolean=([0], [1]), sparsity=([1, 0], [0, 1]))
    assert np.ravel_multi_index(x._discrete_numpy_index(x.attributes["boolean"]), x.shape) == [1]
    assert np.ravel_multi_index(x.sparse_idx, x.shape).tolist() == [1, 2]
    assert cp.Variable(2, bounds=[None, 1]).bounds[0].max() == -np.inf


def test_expressions_are_described_in_the_users_words():
    x, w = cp.Variable(3, name="x"), cp.Parameter(name="w")
    assert trees.describe(cp.sum_squares(x - w)) == "sum_squares(x - w)"
    assert trees.describe(cp.sqrt(x)) == "power(x, 0.5)"
    assert len(trees.describe(np.ones((90, 3)) @ x)) <= 100

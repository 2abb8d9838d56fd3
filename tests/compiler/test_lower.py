"""How the work of the whole pipeline grows."""

import tracemalloc

import cvxpy as cp

from tests.compiler.reference import compiled, size


def test_deep_expressions_and_many_scalar_constraints_need_no_recursion():
    v = cp.Variable(1200)
    rules, deep = [v[i] + v[i + 1] <= i for i in range(v.size - 1)], v[0]
    for _ in range(300):
        deep = cp.abs(deep)
    assert size(compiled(cp.Minimize(0), [*rules, deep <= 1]))[0] < 1210


def test_memory_is_linear_in_the_entries_of_a_matrix_parameter():
    v, A = cp.Variable(300), cp.Parameter((300, 300))
    tracemalloc.start()
    compiled(cp.Minimize(cp.sum_squares(v)), [A @ v <= 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * A.size

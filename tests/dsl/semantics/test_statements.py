"""Declarations, labels, layout and what reaches the compiled program."""

import numpy as np
import pytest

from dslc import InputError, ModelError
from dslc.runtime import build
from dslc.sources import lower_located


@pytest.fixture
def solve(model_of):
    return lambda text, **data: build(lower_located(model_of(text, **data))).solve()


def test_data_replaces_values_and_defaults(solve):
    text = "size n = 2\ndata c = 1\nparam p[n] = 1\nvar x[n] >= c\nminimize p @ x"
    assert solve(text).objective == pytest.approx(2)
    assert solve(text, n=3, c=2, p=[1, 2, 3]).objective == pytest.approx(12)


def test_a_statement_goes_on_in_brackets_and_in_deeper_lines(solve):
    text = "var x[2] in [0,\n1]\nmaximise\n  x[0]\n\t+ 2 * x[1]  # note\n\n"
    text += "subject to:\n  a:\n    sum(x)\n    <= 1\n  x >= 0\n"
    assert solve(text).values.numpy() == pytest.approx([0, 1], abs=1e-7)


def test_words_that_open_statements_and_python_keywords_can_be_names(solve):
    text = "data size = 2\nparam lambda = 3\nvar class\nvar max\nminimize class + max\nsubject to\n"
    solution = solve(text + "  size * class >= lambda\n  data: max >= max(size, 1)")
    assert solution.values["class"] == pytest.approx(1.5)
    assert solution.duals["data"] == pytest.approx(1)


def test_sets_with_the_same_labels_pair_up_by_label(solve):
    text = 'set A = {"a", "b"}\nset B = {"b", "a"}\ndata low[B] = [1, 2]\nvar x[A] >= low\nminimize sum(x)'
    assert solve(text).values.numpy() == pytest.approx([2, 1])


def test_slices_of_a_labelled_axis_pair_up_by_position(model_of, solve):
    text = "set Y = {2030, 2031, 2032}\nvar x[Y]\nminimize x[-1]\n"
    text += "subject to\n  x[2030] == 1\n  x[1:] >= x[:-1] + 1"
    assert solve(text).values.numpy() == pytest.approx([1, 2, 3])
    assert lower_located(model_of(text)).constraints[1].labels == ((2031, 2032),)


def test_constraints_have_an_axis_for_each_loop_unless_filtered(model_of):
    program = lower_located(
        model_of(
            'set S = {"a", "b"}\nvar x[S, 3]\nminimize 0\nsubject to\n'
            "  full: x[s, t] >= 0 for s in S for t in 3\n"
            "  rows: x[s] <= 9 for s in S\n"
            '  some: x[s, t] <= 1 for s in S for t in 3 if s == "b" or t == 0\n'
            "  band: 0 <= sum(x) <= 5\n"
            "  none: x[s] <= 0 for s in S - S"
        )
    )
    found = {constraint.name: (constraint.shape, constraint.labels) for constraint in program.constraints}
    assert found == {
        "full": ((2, 3), (("a", "b"), None)),
        "rows": ((2, 3), (("a", "b"), None)),
        "some": ((4,), ((("a", 0), ("b", 0), ("b", 1), ("b", 2)),)),
        "band.1": ((), ()),
        "band.2": ((), ()),
    }


def test_a_bound_may_be_a_parameter_or_infinite(solve):
    solution = solve("param cap[2] = [1, 2]\nvar x[2] in [-inf, cap]\nmaximize sum(x)")
    assert solution.duals["x.upper"].numpy() == pytest.approx([1, 1])


def test_data_may_hold_labels(solve):
    text = "set N\nsize K = 2\ndata at[K]\nvar x[N] >= 0\nminimize sum(x)\n"
    text += "subject to\n  x[at[k]] >= k + 1 for k in K"
    assert solve(text, N=["a", "b", "c"], at=["c", "a"]).values.numpy() == pytest.approx([2, 0, 1], abs=1e-7)


def test_entropy_gives_the_softmax(solve):
    text = "param s[3] = [1, 2, 3]\nvar p[3]\nmaximize s @ p + sum(entr(p))\nsubject to\n  sum(p) == 1"
    assert solve(text).values.numpy() == pytest.approx(np.exp([1, 2, 3]) / np.exp([1, 2, 3]).sum(), abs=1e-6)


def test_weighted_logarithms_share_in_proportion(solve):
    text = (
        "param w[2] = [1, 3]\nvar x[2]\nmaximize sum(w[i] * log(x[i]) for i in 2)\nsubject to\n  sum(x) <= 8"
    )
    assert solve(text).values.numpy() == pytest.approx([2, 6], abs=1e-6)


def test_parameters_may_multiply_each_other_and_the_variables(solve):
    text = "param a = 2\nparam b = 4\nvar x\nminimize exp(x) - a * b * x / 2"
    assert solve(text).values.item() == pytest.approx(np.log(4), abs=1e-6)


def test_a_parametric_slope_gives_a_parametric_curvature(solve):
    text = "param slope[2] >= 0 = [1, 2]\nvar price[2]\nmaximize price @ (10 - slope * price)"
    assert solve(text).values.numpy() == pytest.approx([5, 2.5])


def test_unused_declarations_stay_in_the_interface(model_of):
    program = lower_located(model_of("param p\nvar x >= 1\nvar y in [0, 1]\nminimize x"))
    assert [item.name for item in (*program.parameters, *program.variables)] == ["p", "x", "y"]


def test_a_long_sum_is_not_deep(solve):
    text = "var x >= 1\nminimize " + " + ".join(["x"] * 1500)
    assert solve(text).objective == pytest.approx(1500)


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        ("var x\nminimize x ** 6 + 6 * x", -5),
        ("var x <= -1\nminimize x ** 10", 1),
        ("var x\nminimize pos(x) ** 6 + neg(x + 1) + x / 2", -0.5),
        ("var x\nminimize min(x, 0) ** 6 + 6 * x", -5),
        ("param d >= 0 = 100\nvar q >= 0\nminimize d / q + q", 20),
        ("var x[2] in [0, 0.9]\nminimize sum(1 / (1 - x))\nsubject to\n  sum(x) == 1", 4),
        ("var x[2] in [0, 0.9]\nminimize (2 - sum(x)) ** -1 - sum(x)", 0),
        ("param r = 1\nvar x[300] in [0, 1]\nmaximize sum(x[t] / (1 + r) ** t for t in 300)", 2),
        ("param r = -2\nvar x\nminimize sum((x - r ** t) ** 2 for t in [1, 3])", 18),
        ("var x[2] >= 0\nminimize sum(x ** [2, 3] - [2, 3] * x)", -3),
        ("var x[3]\nparam p[3] = [1, 2, 3]\nminimize cumsum(x) @ cumsum(x - p)", -11.5),
        ("var x[2, 2]\nminimize sum(cumsum(x, axis=0) * cumsum(x - 2, axis=0))", -10),
        ("var x >= 0\nvar y in [0, 1]\nmaximize y\nsubject to\n  0.1 * x + 0.2 * x - 0.3 * x >= y", 0),
    ],
)
def test_powers_quotients_and_products(solve, text, optimum):
    assert solve(text).objective == pytest.approx(optimum, abs=1e-6)


def test_a_quotient_needs_bounds_that_keep_its_divisor_positive(model_of):
    with pytest.raises(ModelError, match="declare bounds"):
        model_of("param p = 3\nvar x in [0, 2]\nminimize 1 / (p - x)")


def test_an_indefinite_form_names_its_parameters(solve):
    with pytest.raises(InputError, match="`the quadratic form in S` is positive semidefinite"):
        solve("param S[2, 2] = [[1, 3], [3, 1]]\nvar x[2]\nminimize x @ S @ x")


@pytest.mark.parametrize(
    ("labels", "chosen"),
    [("range(1, 6)", "sum(x[t : t + 2]) for t in S"), ("range(2030, 2035)", "x[2031:2033]")],
)
def test_a_slice_is_refused_where_its_limits_read_as_labels(model_of, labels, chosen):
    with pytest.raises(ModelError, match="looks like a label of `S`"):
        model_of(f"set S = {labels}\nvar x[S]\nminimize sum({chosen})")


@pytest.mark.parametrize("labels", ["range(1, 6)", "range(2030, 2035)", "range(5)"])
def test_windows_of_positions_work_on_any_labels(solve, labels):
    text = f"set S = {labels}\nvar x[S] >= 0\nmaximize sum(x)\n"
    assert solve(text + "subject to\n  sum(x[t : t + 2]) <= 1 for t in 4").objective == pytest.approx(3)


def test_the_compiler_alone_decides_what_is_convex(solve):
    """CVXPY's rules refuse to maximise `abs`, even of a variable that cannot be negative."""
    assert solve("var x in [0, 2]\nmaximize abs(x)").objective == pytest.approx(2)
    with pytest.raises(ModelError, match=r"not concave, since `abs\(x\)` is convex"):
        solve("var x in [-3, 2]\nmaximize abs(x)")

"""Expressions mean what they mean in Python and NumPy, whether their operands are data or unknowns."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dslc.dsl.semantics.affine import to_cvxpy
from dslc.dsl.semantics.elaborate import Builder
from dslc.dsl.syntax.parser import parse
from dslc.mistakes import Source

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": RNG.normal(size=5),
    "y": RNG.uniform(1, 2, 5),
    "M": RNG.normal(size=(3, 5)),
    "C": RNG.normal(size=(2, 3, 5)),
}
E = [(0, 1), (3, 1), (1, 2), (0, 4), (2, 2)]
PYTHON = {
    **ARRAYS,
    "E": E,
    "N": range(5),
    "w": np.arange(1.0, 6),
    "pos": lambda v: np.maximum(v, 0),
    "neg": lambda v: np.maximum(-v, 0),
    **{name: getattr(np, name) for name in ("cumsum", "log", "exp", "sqrt")},
}


def evaluate(expression, keyword):
    """The value of an expression, with the arrays declared by `keyword`."""
    lines = ["size N = 5", f"set E in N * N = {E}", "data w[N] = [1, 2, 3, 4, 5]"]
    lines += [f"{keyword} {name}{list(array.shape)}" for name, array in ARRAYS.items()]
    builder = Builder(ARRAYS if keyword == "data" else {})
    for declaration in parse(
        Source("model.dsl", "\n".join([*lines, f"let result = {expression}"]))
    ).declarations:
        builder.declare(declaration)
    for leaf in builder.parameters + builder.variables:
        leaf.value = ARRAYS[leaf.name()]
    result = builder.evaluator.names["result"]
    return to_cvxpy(result.entries).value.reshape(result.shape)


AS_IN_PYTHON = [
    "2 * x - y / 4 + 1",
    "-x ** 2",
    "2 ** -1 * x",
    "x * y",
    "M * w",
    "M @ x",
    "M.T @ M",
    "w @ M.T",
    "x @ y * w",
    "C[1].T",
    "C[:, 1, ::-2] + C[-1, :2, 1:4]",
    "C.T",
    "x[-1] + x[1:-1]",
    "x[[4, 0, 0]]",
    "x[w > 2]",
    "sum(x * large for large in w > 2)",
    "x[[True, False, False, True, True]]",
    "M[:, w < 3] * True",
    "x[3:99]",
    "M[1][2]",
    "[x[0], 2, y[1] - 1]",
    "[x[i] - x[i - 1] for i in range(1, 5)]",
    "[[M[i, j] * i for j in N] for i in range(3)]",
    "sum(M[i] for i in range(3))",
    "sum(x[i] * y[j] for (i, j) in E if i != j)",
    "sum(x[e[0]] for e in E)",
    "sum(x[i] for i in N if i > 9)",
    "[sum(x[i] for i, j in E if j == n) for n in N]",
    "[sum(x[i] for i, j in E if n + 1 == j and i < n) for n in N]",
    "[sum(x[i] for i in N if (i, n) in E) for n in N]",
    "[sum(x[i] for i in N if (n, i) not in E) for n in N]",
    "[sum(x[k] for k in range(t, 5, 2)) for t in N]",
    "[sum(x[: t + 1]) + max(y[t:]) for t in N]",
    "[w[:t] @ x[:t] for t in N]",
    "[sum(x[max(0, t - 2) : t + 1]) for t in N]",
    "[x[t - 1] if t > 0 else 7 for t in N]",
    "[x[t] for t in N if t == 0 or w[t - 1] > 2]",
    "[x[t] for t in N if t < 4 and w[t + 1] == 3]",
    "[x[(t + 2) % 5] * (t // 2) for t in N]",
    "[max(x[j] for j in N if j <= t) for t in N]",
    "[min(x[t], y[t], 0.3) for t in N]",
    "[len({j for i, j in E if i == n}) * x[n] for n in N]",
    "[x[n] for n in N if n in {j for i, j in E if i < n}]",
    "[x[k] for n in N for k in [n, 0] if not k == 2]",
    "abs(x) + pos(x) - 2 * neg(x)",
    "log(y) + exp(x) + sqrt(y) + y ** 1.5",
    "cumsum(x)",
    "cumsum(C, axis=1)",
    "max(x) - min(y)",
]
AS_IN_NUMPY = {
    "x ^ 2": "x ** 2",
    "sum(C)": "C.sum()",
    "sum(C, axis=1)": "C.sum(1)",
    "max(M, axis=-1)": "M.max(-1)",
    "max(x, 0.1)": "np.maximum(x, 0.1)",
    "norm1(M) + norm_inf(x)": "abs(M).sum() + abs(x).max()",
    "norm1(x[i] - y[j] for i, j in E)": "sum(abs(x[i] - y[j]) for i, j in E)",
    "sum_squares(M @ x)": "((M @ x) ** 2).sum()",
    "quad_form(x, M.T @ M)": "x @ M.T @ M @ x",
    "huber(x, 0.2)": "np.where(abs(x) < 0.2, x**2, 0.4 * abs(x) - 0.04)",
    "entr(y)": "-y * log(y)",
    "sum(x[i] - y[j] for (i, j) in N * N if i < j)": "sum(x[i] - y[j] for i in N for j in N if i < j)",
}


@pytest.mark.parametrize("keyword", ["data", "param", "var"])
@pytest.mark.parametrize("expression", [*AS_IN_PYTHON, *AS_IN_NUMPY])
def test_value(expression, keyword):
    expected = np.array(eval(AS_IN_NUMPY.get(expression, expression), {**PYTHON, "np": np}), float)
    found = evaluate(expression, keyword)
    assert found.shape == expected.shape
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    "chosen", ["days > 15", "backwards > 15", "[0, 1, 1] == 1", "{m for m in Months if days[m] > 15}"]
)
def test_a_condition_selects_by_label_where_labels_are_numbers(model_of, chosen):
    text = """
set Months = {1, 2, 3}
set Backwards = {3, 2, 1}
data days[Months] = [10, 20, 30]
data backwards[Backwards] = [30, 20, 10]
var x[Months]
minimize 0
subject to
"""
    model = model_of(f"{text}    x[{chosen}] <= days[{chosen}]")
    (rule,), model.variables[0].value = model.problem.constraints, np.array([1.0, 2, 3])
    assert rule.expr.value.tolist() == [2 - 20, 3 - 30]
    assert model.labels[rule.id] == ((2, 3),)


@pytest.mark.parametrize(
    "given", [np.array([True, False, True]), {"c": True, "a": True, "b": False}, "open.csv"]
)
def test_data_that_is_true_or_false_is_a_mask(model_of, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "open.csv").write_text("shop,open\na,TRUE\nb,FALSE\nc,TRUE\n")
    model = model_of(
        'set S = {"a", "b", "c"}\ndata open[S]\nvar x[S]\nminimize sum(x[open]) + open @ x', open=given
    )
    model.variables[0].value = np.array([1.0, 10, 100])
    assert model.problem.objective.value == 202


CONDITIONS = [
    "i == n",
    "n == j",
    "k == i",
    "j == k + 1",
    "i < k",
    "i != j",
    "(k, n) in E",
    "(i, k) in E",
    "n > 1",
]
CONDITIONS += ["n - 1 < i <= n + 1", "k >= j and n + 1 > k", "j <= n <= j + w[i]"]
CONDITIONS += ["(i, j) == (n, k)", "i == 0 or k == 3", "i <= n < j", "k > 0 and w[k - 1] == j"]


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.permutations(["for n in N", "for (i, j) in E", "for k in N"]),
    st.lists(st.sampled_from(CONDITIONS), max_size=3),
)
def test_joins_give_what_nested_loops_give_in_the_same_order(loops, conditions):
    text = f"[1000 * n + 100 * i + 10 * j + k {' '.join(loops)} {' '.join(f'if {c}' for c in conditions)}]"
    assert evaluate(text, "data").tolist() == eval(text, dict(PYTHON))


@pytest.mark.parametrize(
    "objective",
    [
        "sum(x * x) + x[0] * x[1] - sum(x)",
        "(x[0] - 1) * (x[0] + 2) + (x[1] - x[2]) * (x[1] - x[2] + p[0])",
        "sum(x ** 2) - sum(x) ** 2 / 3",
        "sum(p[i] * x[i] * (x[i] - 1) for i in 3)",
        "sum(x[i] * sum(S[i, j] * x[j] for j in 3) for i in 3) + abs(x[0])",
        "quad_form(x - p, S) + sum_squares(x)",
        "-sum((x - 1) * (p - p * x))",
        "sum((cumsum(x) - p) ** 2) + x[0] * (x[0] + 1)",
        "cumsum(x) @ cumsum(x - p)",
        "x @ cumsum(x + 1) + cumsum(cumsum(x - p))[2]",
        "sum(cumsum(cumsum(x)) * cumsum(cumsum(x - p)))",
        "0.1 * x[0] * x[1] + 0.2 * x[1] * x[0] - 0.3 * x[0] * x[1] + x[2] * (x[2] + 1)",
    ],
)
def test_expanding_a_polynomial_keeps_its_value(model_of, objective):
    model = model_of(f"param p[3] >= 0\nparam S[3, 3]\nvar x[3]\nminimize {objective}")
    rng = np.random.default_rng(0)
    values = {"p": rng.uniform(1, 2, 3), "S": rng.normal(size=(3, 3)), "x": rng.normal(size=3)}
    for leaf in (*model.parameters, *model.variables):
        leaf.value = values[leaf.name()]
    functions = {"quad_form": lambda v, S: v @ S @ v, "sum_squares": lambda v: v @ v, "cumsum": np.cumsum}
    expected = eval(objective.replace("in 3", "in range(3)"), values | functions)
    assert model.problem.objective.value == pytest.approx(expected)


@pytest.mark.parametrize("condition", ["s == t", "t - 3 <= s <= t", "s <= t < s + 2", "(s, t) in Pairs"])
def test_a_join_does_not_try_every_pair(model_of, condition):
    text = "size T = 30000\nset Pairs = {(t, t) for t in T}\nvar x[T]\nminimize 0\nsubject to\n"
    model = model_of(text + f"  sum(x[s] for s in T if {condition}) <= 1 for t in T")
    assert model.problem.constraints[0].shape == (30000,)


def count_nodes(expression: cp.Expression) -> int:
    return 1 + sum(map(count_nodes, expression.args))


def test_the_problem_has_as_many_expressions_for_large_sets_as_for_small(model_of):
    text = """
size n
param p[n] >= 0
var x[n]
minimize sum((x[i] - 1) * (p[i] * x[i] + 2) + abs(x[i] - x[i - 1]) for i in range(1, n))
subject to
    x[i] + max(x[j] for j in range(i, i + 2)) <= p[i] for i in n - 1
"""
    problems = [model_of(text, n=n).problem for n in (5, 500)]
    small, large = (sum(map(count_nodes, [p.objective, *p.constraints])) for p in problems)
    assert small == large


def test_a_small_square_survives_beside_a_large_one(model_of):
    model = model_of("var x[2]\nminimize 1e8 * x[0] * x[0] + 1e-6 * x[1] * (x[1] - 2000)")
    model.variables[0].value = np.array([0.0, 1000.0])
    assert model.problem.objective.value == pytest.approx(-1)

"""Norms, quadratic constraints and curves in constraints, against the same model in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dslc.dsl.syntax.latex import to_latex
from dslc.sources import lower_located
from tests.compiler.reference import TIGHT, assert_well_formed, covariance, solve_form

WISH, P = np.array([[2.0, -1, 3], [1, 2, 0.5]]), covariance(3)
PRELUDE = """\
data wish[2, 3]
data C[3, 3]
param P[3, 3]
var x[2, 3]
minimize sum_squares(x - wish)
subject to
    rule: """
x = cp.Variable((2, 3))
a, b = x[0, 0], x[0, 1]


def stacked(function):
    return cp.hstack([function(row) for row in x])


RULES = {
    "norm(x) <= 1": cp.norm(x, "fro") <= 1,
    "norm(x, axis=0) <= 2": cp.norm(x, axis=0) <= 2,
    "norm(x[i], 2) <= 1 + x[i, 0] / 2 for i in 2": cp.norm(x, axis=1) <= 1 + x[:, 0] / 2,
    "norm(x[0, j] for j in 3 if j < k) <= 1 for k in 4": cp.hstack(
        [0, *(cp.norm(x[0, :k]) for k in (1, 2, 3))]
    )
    <= 1,
    "norm(x, 3, axis=1) <= 1": stacked(lambda row: cp.pnorm(row, 3)) <= 1,
    "norm(x, p=1) + norm(x, inf) <= norm(wish)": cp.sum(cp.abs(x)) + cp.max(cp.abs(x))
    <= np.linalg.norm(WISH),
    "logsumexp(x, axis=1) <= 2": cp.log_sum_exp(x, axis=1) <= 2,
    "logsumexp(2 * x[0, j] for j in 3) <= 1": cp.log_sum_exp(2 * x[0]) <= 1,
    "exp(x[0]) <= sqrt(x[1]) + log(x[1])": cp.exp(x[0]) <= cp.sqrt(x[1]) + cp.log(x[1]),
    "sum(entr(x)) >= 1": cp.sum(cp.entr(x)) >= 1,
    "sum_squares(x) + huber(x[0, 0]) <= 1": cp.sum_squares(x) + cp.huber(a) <= 1,
    "x * x <= 2": cp.square(x) <= 2,
    "x[0] * (2 - x[0]) >= x[1]": 2 * x[0] - cp.square(x[0]) >= x[1],
    "x[0, 0] ** 2 + x[0, 1] ** 2 - x[0, 0] * x[0, 1] <= 1": cp.square(a - b / 2) + 0.75 * cp.square(b) <= 1,
    "quad_form(x[i], C) + abs(x[i, 0]) <= 1 + i for i in 2": stacked(lambda row: cp.quad_form(row, P))
    + cp.abs(x[:, 0])
    <= [1, 2],
    "1 >= x[i] @ P @ x[i] for i in 2": stacked(lambda row: cp.quad_form(row, P)) <= 1,
    "quad_form(x[0] - x[1] - 1, P) <= 1": cp.quad_form(x[0] - x[1] - 1, P) <= 1,
}


@pytest.mark.parametrize("text", RULES)
def test_a_curved_constraint_and_its_dual(model_of, text):
    program = lower_located(model_of(PRELUDE + text, wish=WISH, C=P))
    assert_well_formed(program)
    answer = solve_form(program, [P])
    cp.Problem(cp.Minimize(cp.sum_squares(x - WISH)), [RULES[text]]).solve(**TIGHT)
    assert_allclose(answer.values, x.value.ravel(), atol=1e-4)
    assert_allclose(answer.duals, np.ravel(RULES[text].dual_value), atol=1e-3)
    assert answer.duals.max() > 0.01


def test_a_norm_prints_with_its_order(model_of):
    latex = to_latex(model_of("var x[2]\nminimize norm(x) + norm(x, 3)").tree)
    assert r"\left\| x \right\|_{2}" in latex and r"\left\| x \right\|_{3}" in latex

"""What is refused, and who is blamed."""

import cvxpy as cp
import numpy as np
import pytest

from dslc.errors import ModelError
from tests.compiler.reference import compiled

y, x = cp.Variable(3, name="y"), cp.Variable(3, name="x")
p = cp.Parameter(3, name="p")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (cp.norm2(x) + y[0] >= 1, r"`pnorm\(x, 2\)` bends the wrong way"),
        (cp.sum_squares(x) + y[0] == 1, r"`sum_squares\(x\)` is not linear"),
        (cp.log(x) <= 0, r"`log\(x\)` bends the wrong way"),
        (cp.norm2(cp.exp(x) - 2) <= 1, r"`exp\(x\)` is not linear"),
        (cp.geo_mean(cp.square(x)) >= 1, "bends the wrong way"),
        (cp.lambda_max(cp.diag(cp.abs(x))) <= 1, r"`abs\(x\)` is not linear"),
        (cp.transforms.indicator([x >= 0]) >= 1, "bends the wrong way"),
        (cp.quad_form(x, np.diag([1, -1e-3, 1])) <= 1, "negative eigenvalues"),
        (cp.abs(cp.quad_form(x, cp.Parameter((3, 3), symmetric=True))) <= 1, "from both sides"),
        (cp.abs(x) + y >= 1, r"`abs\(x\)` bends the wrong way"),
        (cp.maximum(cp.minimum(x, 1), y) <= 1, r"`minimum\(x, 1.0\)` bends the wrong way"),
        (cp.max(x) == 1, r"`max\(x\)` is not linear"),
        (cp.multiply(x, y) <= 1, "variables in both"),
        (x / y <= 1, "divide only by"),
        (cp.SOC(cp.max(y), x), r"`max\(y\)` is not linear"),
        (cp.diag(x) >> np.inf, "infinite"),
        (cp.FiniteSet(x, [1, 2]), "FiniteSet constraint"),
        (x == 1j, "complex"),
        (x <= np.array([1, np.nan, 2]), "NaN"),
        (x == np.inf, "infinite"),
        (x / 0 <= 1, "divides by zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_constraint_that_is_not_convex_is_the_culprit(constraint, message):
    with pytest.raises(ModelError, match=message) as caught:
        compiled(cp.Minimize(cp.norm1(x)), [y >= 0, constraint, x >= -1])
    assert caught.value.culprit is constraint


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (p @ x - cp.sum_squares(x), r"`sum_squares\(x\)` bends the wrong way"),
        (cp.Parameter(nonpos=True) * cp.norm1(x), "bends the wrong way"),
        (cp.sum(cp.sqrt(x)), "bends the wrong way"),
        (cp.quad_form(x, -np.eye(3)), "bends the wrong way"),
        (cp.quad_form(x, cp.Parameter((3, 3), NSD=True)), "bends the wrong way"),
        (cp.quad_form(x, np.diag([1, -1e-3, 1])), "negative eigenvalues"),
        (cp.square(cp.max(x)), r"`max\(x\)` is not linear"),
        (-cp.entr(cp.min(x)), r"`min\(x\)` is not linear"),
        (cp.exp(-cp.sum_squares(x)), r"`sum_squares\(x\)` bends the wrong way"),
        (-cp.log_sum_exp(x), "log_sum_exp"),
        (cp.geo_mean(x), "(?i)geo_?mean"),
        (-cp.lambda_max(cp.diag(x)), "lambda_max"),
        (cp.quad_over_lin(x, cp.abs(y[0])), "bends the wrong way"),
        (cp.kl_div(cp.abs(x[0]), y[0]), r"`abs\(x\[0\]\)`"),
        (cp.prod(x), "not known to be convex"),
        (cp.power(x[0], cp.Parameter()), "exponent"),
        (cp.matrix_frac(x, cp.Constant(np.ones((3, 3)))), "singular"),
        (np.inf * x[0], "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_objective_that_is_not_convex_is_the_culprit(loss, message):
    objective = cp.Minimize(loss)
    with pytest.raises(ModelError, match=message) as caught:
        compiled(objective, [cp.norm1(x) <= 1])
    assert caught.value.culprit is objective


def test_a_matrix_that_is_said_to_be_psd_is_trusted():
    assert (
        len(compiled(cp.Minimize(cp.quad_form(x, np.diag([1, -1e-3, 1]), assume_PSD=True))).form.Q.rows) == 3
    )

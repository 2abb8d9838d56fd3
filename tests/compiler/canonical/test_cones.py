"""Models with cones, against CVXPY on the model as it was written."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize

from dslc.errors import ModelError
from dslc.program import Cone, Curve
from tests.compiler.reference import agree, compiled, covariance, parameter, size, solve_form

x, y, t = cp.Variable(3, name="x"), cp.Variable(3, name="y"), cp.Variable(name="t")
s = cp.Variable(nonneg=True, name="s")
X, Y = cp.Variable((3, 3), name="X"), cp.Variable((3, 3), symmetric=True, name="Y")
W, T = cp.Variable((2, 3), name="W"), cp.Variable((2, 3, 2), name="T")
p, w = parameter(3), parameter(3, low=0.5, high=1.5, seed=1, nonneg=True)
A, r = parameter(3, 3, seed=2), parameter(low=0.5, high=1.5, seed=3, nonneg=True)
P = cp.Parameter((3, 3), PSD=True, value=covariance(3))
SINGULAR = np.outer([1, 2, -1], [1, 2, -1])
ball, inner = cp.Variable(3), cp.Variable(3)

# Each is convex, and is tried in the objective and in a constraint.
CONVEX = {
    "norm": cp.norm(A @ x - p),
    "norm of one entry": cp.norm(x[:1]),
    "norm of convex": cp.norm(cp.abs(x) + cp.exp(y)),
    "norm of concave": cp.norm(-cp.square(x) - w),
    "norm of forms": cp.norm(
        cp.hstack([cp.quad_form(x, P), cp.quad_form(y, covariance(3)), cp.kl_div(t, s)])
    ),
    "norms of columns": cp.norm(W - 1, axis=0),
    "norms of rows": cp.norm(W, axis=1, keepdims=True),
    "one of the norms": cp.norm(W, axis=0)[1],
    "norms of a stack": cp.norm(T, 2, axis=1),
    "frobenius": cp.norm(X - A, "fro"),
    "weighted norms": w @ cp.norm(X, axis=1) * r,
    "3-norm": cp.pnorm(W, 3),
    "1.5-norm": cp.pnorm(x - p, 1.5, approx=False),
    "square of a 3-norm": cp.square(2 * cp.pnorm(x, 3)),
    "cube of a norm": cp.norm(x) ** 3,
    "half norm": -cp.pnorm(x, 0.5),
    "harmonic_mean": -cp.harmonic_mean(cp.sqrt(x)),
    "mixed_norm": cp.mixed_norm(W, 2, 1),
    "tv": cp.tv(X),
    "std": cp.std(W, axis=1),
    "var": cp.var(x),
    "square": cp.square(W),
    "sum_squares": cp.sum_squares(A @ x - p),
    "sum_squares of rows": cp.sum_squares(W, axis=1, keepdims=True),
    "several squares": r * cp.sum_squares(x) + 3 * cp.square(t) + w @ cp.square(y) + cp.quad_form(x, P),
    "shared squares": np.abs(A.value) @ cp.square(x),
    "square of squares": cp.square(cp.sum_squares(x) + cp.square(t)),
    "largest square": cp.max(cp.square(x - p)) + cp.sum_largest(cp.square(y), 2),
    "quad_form": cp.quad_form(x - p, covariance(3)),
    "singular quad_form": cp.quad_form(x, SINGULAR),
    "sparse quad_form": cp.quad_form(x, sp.csc_array(covariance(3))),
    "sparse singular quad_form": cp.quad_form(x, sp.csc_array(SINGULAR)),
    "concave quad_form": -cp.quad_form(x, -covariance(3)),
    "quad_form of a parameter": cp.quad_form(x - p, P),
    "quad_over_lin": cp.quad_over_lin(W, t),
    "quad_over_lin of columns": cp.quad_over_lin(W, t, axis=0),
    "quad_over_concave": cp.quad_over_lin(x, 9 - cp.sum_squares(y)),
    "quad_over_parameter": cp.quad_over_lin(x, r),
    "parameter_over_lin": cp.quad_over_lin(p, t),
    "matrix_frac": cp.matrix_frac(x, Y),
    "matrix_frac of a parameter": cp.matrix_frac(p, X),
    "matrix_frac by a parameter": cp.matrix_frac(W.T, P),
    "huber": cp.huber(x - p, 0.5),
    "huber's perspective": cp.huber(W, r, t=t),
    "exp": cp.exp(W),
    "exp of squares": cp.exp(cp.sum_squares(x) / 4),
    "exp of a square": cp.exp(cp.square(t)),
    "log": -cp.log(x),
    "one of the logs": -cp.log(x - 1)[0],
    "log of a log": -cp.log(cp.log1p(x)),
    "entr": -cp.entr(W),
    "logistic": cp.logistic(A @ x),
    "sqrt": -cp.sqrt(x),
    "inv_pos": cp.inv_pos(x),
    **{f"power {q}": cp.power(x - 1, q) for q in (-2, 1.5, 3, 4, 6)},
    "exact power": cp.power(x - 1, 6, approx=False),
    "concave power": -cp.power(W, 0.3),
    "kl_div": cp.kl_div(x, y),
    "kl_div of a scalar": cp.kl_div(W, t),
    "kl_div of a parameter": cp.kl_div(x, w) + cp.kl_div(w, y),
    "rel_entr": cp.rel_entr(x, cp.sqrt(y)),
    "xexp": cp.xexp(s + cp.abs(x)),
    "log_sum_exp": cp.log_sum_exp(A @ x),
    "log_sum_exp of columns": cp.log_sum_exp(W, axis=0, keepdims=True),
    "log_sum_exp of a stack": cp.log_sum_exp(T, axis=(0, 2)),
    "square of log_sum_exp": cp.square(cp.log_sum_exp(cp.abs(x))),
    "log_normcdf": -cp.log_normcdf(x),
    "loggamma": cp.loggamma(x),
    "geo_mean": -cp.geo_mean(x),
    "geo_mean of one": cp.geo_mean(x[0]) - 2 * cp.geo_mean(x, [0, 1, 0]),
    "geo_mean of two": -cp.geo_mean(x[:2]),
    "weighted geo_mean": -cp.geo_mean(cp.hstack([x, cp.sqrt(y)]), [1, 2, 0, 3, 1, 1]),
    "geo_mean of columns": -cp.geo_mean(X, [1, 2, 3], axis=0, keepdims=True),
    "geo_mean of rows": -cp.geo_mean(W, axis=1),
    "inv_prod": cp.inv_prod(x),
    "lambda_max": cp.lambda_max(Y + P),
    "lambda_max of any matrix": cp.lambda_max(X),
    "lambda_max of a product": cp.lambda_max(A @ cp.diag(x) @ A.T + t * P),
    "lambda_max of a stack": cp.lambda_max(cp.stack([Y, -Y])),
    "lambda_min": -cp.lambda_min(Y),
    "lambda_sum_largest": cp.lambda_sum_largest(X, 2),
    "lambda_sum_smallest": -cp.lambda_sum_smallest(Y, 2),
    "log_det": -cp.log_det(Y + P),
    "log_det of any matrix": -cp.log_det(X),
    "tr_inv": cp.tr_inv(Y),
    "sigma_max": cp.sigma_max(W @ A),
    "normNuc": cp.normNuc(W),
    "von_neumann_entr": -cp.von_neumann_entr(Y),
    "perspective": cp.perspective(cp.sum_squares(x - 1) + cp.exp(t) + 2, s),
    "concave perspective": -cp.perspective(cp.sum(cp.log(x)) - cp.norm1(x), s),
    "suppfunc": cp.suppfunc(ball, [cp.norm(ball - 1) <= 2, cp.sum(cp.exp(ball)) <= 5])(x - p),
    "indicator": cp.sum(x) + indicator([cp.norm(x) <= r]),
}


def pull(*expressions):
    """A strictly convex cost in every variable of the expressions that the user would know."""
    known = {v.id: v for v in (x, y, t, s, X, Y, W, T)}
    held = sorted({v.id for expression in expressions for v in expression.variables()} & set(known))
    rng = np.random.default_rng(0)
    return sum(cp.sum_squares(known[k] - rng.uniform(0.5, 2, known[k].shape)) for k in held)


@pytest.mark.parametrize("name", CONVEX)
def test_an_atom_in_the_objective(name):
    agree(cp.Minimize(pull(CONVEX[name]) + cp.sum(CONVEX[name])))


@pytest.mark.parametrize("name", CONVEX)
def test_an_atom_in_a_constraint(name):
    atom = CONVEX[name]
    limit = cp.Variable(atom.shape)
    agree(cp.Minimize(pull(atom) + cp.sum_squares(limit + 9) / 20), [atom <= limit])


ALPHA = np.array([[0.2, 0.5, 0.1], [0.3, 0.25, 0.1], [0.5, 0.25, 0.8]])
EXPLICIT = {
    "SOC": cp.SOC(t - r, A @ x),
    "SOC of a scalar": cp.SOC(t - 3, x[0]),
    "SOC of columns": cp.SOC(x - 1, W),
    "SOC of rows": cp.SOC(x[:2] - 1, W, axis=1),
    "RSOC": cp.RSOC(t - 1, y[0], x),
    "RSOC of rows": cp.RSOC(x[:2] - 1, y[:2], W, axis=1),
    "ExpCone": cp.ExpCone(x, y, w),
    "ExpCone of matrices": cp.ExpCone(W, X[:2], X[1:]),
    "PowCone3D": cp.PowCone3D(x, w, y + 1, [0.2, 0.5, 0.9]),
    "PowCone3D of matrices": cp.PowCone3D(W, X[:2], X[1:] + 2, ALPHA[:2]),
    "PowCone3D of a half": cp.PowCone3D(t, r, x[0] + 1, 0.5),
    "PowConeND": cp.PowConeND(x, t + 2, ALPHA[:, 0]),
    "PowConeND of columns": cp.PowConeND(X, x + 2, ALPHA),
    "PowConeND of rows": cp.PowConeND(W, x[:2] + 2, ALPHA.T[:2], axis=1),
    "PSD": Y >> P,
    "PSD of any matrix": X << A,
    "PSD of a stack": cp.PSD(cp.stack([Y - P, X])),
    "PSD of order 1": X[:1, :1] >> 3,
}


@pytest.mark.parametrize("name", EXPLICIT)
def test_an_explicit_cone_has_cvxpys_dual(name):
    constraint = EXPLICIT[name]
    agree(cp.Minimize(pull(constraint)), [constraint])
    assert np.abs(np.hstack([np.ravel(v.value) for v in constraint.dual_variables])).max() > 0.01


def test_a_quadrature_of_a_cone_holds_and_has_no_dual():
    program = agree(cp.Minimize(pull(x, y)), [cp.RelEntrConeQuad(x, y, -w, 3, 3)], duals=False)
    assert program.constraints[0].shape == (0,)


@pytest.mark.parametrize("attribute", ["PSD", "NSD"])
@pytest.mark.parametrize("order", [1, 3])
def test_a_semidefinite_variable(attribute, order):
    Z = cp.Variable((order, order), **{attribute: True})
    cones = agree(cp.Minimize(cp.sum_squares(Z - A[:order, :order]))).form.cones
    assert cones.sizes.tolist() == ([6] if order == 3 else [])


def test_a_second_order_cone_of_size_one_is_an_inequality():
    program = compiled(cp.Minimize(t), [cp.SOC(t - r, x[:0])])
    assert size(program) == (0, 4, 1) and not program.form.cones.entries


def kinds(objective, *constraints):
    cones = compiled(cp.Minimize(objective), constraints).form.cones
    return [(Cone(kind), int(length)) for kind, length in zip(cones.kinds, cones.sizes)]


def test_the_squares_of_a_row_share_one_cone():
    assert kinds(t, cp.sum_squares(x) + 2 * cp.quad_form(y, P) <= t) == [(Cone.ROTATED, 8)]


def test_powers_are_exact_cones():
    assert kinds(-t, cp.power(s, 0.3) >= t) == [(Cone.POWER, 3)]
    assert kinds(-cp.geo_mean(x)) == [(Cone.POWER, 3)] * 2


def test_only_the_entries_that_are_used_get_cones():
    assert kinds(cp.norm(X, axis=0)[1], cp.exp(x)[0] <= 1) == [(Cone.SECOND_ORDER, 4), (Cone.EXPONENTIAL, 3)]


def test_a_curve_in_the_objective_stays_a_term_though_a_constraint_holds_it_too():
    curve = cp.exp(x)
    form = agree(cp.Minimize(cp.sum(curve) - 5 * w @ x + cp.quad_form(x, P)), [curve[0] <= 1]).form
    assert form.terms.curves.tolist() == [Curve.EXP] * 3 and len(form.Q.rows) == 6
    assert form.cones.sizes.tolist() == [3]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_matrix_that_is_not_declared_definite_is_checked_at_each_call(sign):
    M = cp.Parameter((3, 3), symmetric=True, name="M")
    program = compiled(cp.Minimize(p @ x), [sign * cp.quad_form(x, M) <= 1])
    assert [(c.requirement, c.text) for c in program.conditions] == [("psd", "M" if sign > 0 else "-(M)")]


def test_rounding_in_a_symmetric_matrix_does_not_constrain_its_weight():
    C = np.diag([1.0, 2, 3])
    C[0, 1] = 1e-17
    agree(cp.Minimize(cp.lambda_max(t * C) - 5 * t + t**2), like=cp.Minimize(-2 * t + t**2))


def test_presolve_keeps_every_row_of_a_cone():
    """Its rows are proportional, empty, on one column and on a fixed one."""
    rows = cp.hstack([x[0] + x[1], 2 * x[0] + 2 * x[1], 0, 1, s, x[1]])
    program = agree(cp.Minimize(pull(x, t) + 3 * t), [cp.SOC(t, rows), s == 1, x[0] + x[1] <= 9])
    assert program.form.cones.sizes.tolist() == [7] and size(program)[:2] == (8, 12)


def test_quantum_relative_entropy_is_least_at_a_multiple_of_its_second_argument():
    Z, second = cp.Variable((2, 2), symmetric=True), covariance(2)
    answer = solve_form(compiled(cp.Minimize(cp.quantum_rel_entr(Z, second))), [])
    np.testing.assert_allclose(answer.values, second.ravel() / np.e, atol=1e-3)


def test_a_partial_optimum_is_an_atom():
    nearest = partial_optimize(cp.Problem(cp.Minimize(cp.norm(inner)), [inner >= x - p]), [inner])
    agree(cp.Minimize(nearest + pull(x)), like=cp.Minimize(cp.norm(cp.pos(x - p)) + pull(x)))


def test_a_perspective_takes_parameters():
    objective = cp.Minimize(cp.perspective(cp.sum_squares(A @ x - p), s) + pull(x, s))
    agree(objective, like=cp.Minimize(cp.quad_over_lin(A @ x - s * p, s) + pull(x, s)))


@pytest.mark.parametrize(
    "term",
    [
        cp.trace(cp.Variable((81, 81), PSD=True)),
        indicator([cp.Variable((2000, 2000)) >> 0]),
        cp.log_det(cp.Variable((41, 41))) * -1,
        cp.sigma_max(cp.Variable((80, 1))),
    ],
    ids=["variable", "constraint", "log_det", "sigma_max"],
)
def test_a_large_semidefinite_block_is_refused(term):
    with pytest.raises(ModelError, match=r"block of order (81|82|2000) or more, and the limit is 80"):
        compiled(cp.Minimize(term))

"""Parameters anywhere: every atom of them, their attributes, and the conditions that they must meet."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from tests.compiler.reference import (
    agree,
    assert_well_formed,
    compiled,
    covariance,
    evaluate,
    joined,
    parameter,
    size,
)

# p is a positive 2 x 3 matrix with entries below 1, and P and Q are positive definite.
ATOMS = {
    **{
        name: lambda p, P, Q, name=name: getattr(cp, name)(p)
        for name in (
            *("abs", "exp", "log", "log1p", "logistic", "entr", "sqrt", "square", "inv_pos", "xexp", "huber"),
            *(
                "loggamma",
                "log_normcdf",
                "one_minus_pos",
                "cumsum",
                "cummax",
                "cumprod",
                "prod",
                "max",
                "min",
            ),
            *(
                "log_sum_exp",
                "norm1",
                "norm_inf",
                "normNuc",
                "sigma_max",
                "harmonic_mean",
                "std",
                "var",
                "ptp",
            ),
            *("tv", "mixed_norm", "real", "imag", "conj"),
        )
    },
    **{
        name: lambda p, P, Q, name=name: getattr(cp.nlp, name)(p)
        for name in ("sin", "cos", "tan", "atan", "sinh", "tanh", "asinh", "atanh", "normcdf")
    },
    **{
        name: lambda p, P, Q, name=name: getattr(cp, name)(P)
        for name in ("lambda_max", "lambda_min", "log_det", "tr_inv", "von_neumann_entr", "pf_eigenvalue")
    },
    "atan2": lambda p, P, Q: cp.nlp.atan2(p, p[0]),
    "rounding": lambda p, P, Q: cp.ceil(5 * p) + cp.floor(7 * p) + cp.sign(p - 0.5),
    "products": lambda p, P, Q: cp.multiply(p, p @ P) / (1 + p[0]),
    "kron and convolve": lambda p, P, Q: cp.kron(p, P)[0, :5] + cp.convolve(p[0], p[1]),
    "powers": lambda p, P, Q: cp.power(p, 2.7) + cp.power(p, cp.Parameter(value=1.3)),
    "huber's threshold": lambda p, P, Q: cp.huber(p, cp.Parameter(nonneg=True, value=0.3), t=2),
    "extremes": lambda p, P, Q: cp.maximum(p, p[0], 0.3) + cp.minimum(p, 0.5),
    "divergences": lambda p, P, Q: cp.kl_div(p, p[0]) + cp.rel_entr(p, p[1]),
    "axes": lambda p, P, Q: cp.max(p, 0) + cp.prod(p, 0) + cp.log_sum_exp(p, 0) + cp.norm(p, 2, 0),
    "pnorm": lambda p, P, Q: cp.pnorm(p, 3) + cp.pnorm(p, 0.5) + cp.norm(p, "fro"),
    "sorting": lambda p, P, Q: cp.sum_largest(p, 1.5, axis=1) + cp.dotsort(p, P[0]),
    "geo_mean": lambda p, P, Q: (
        cp.geo_mean(p, [1, 0, 2, 3, 1, 1]) + cp.geo_mean(p, axis=1) + cp.inv_prod(p[0])
    ),
    "quadratics": lambda p, P, Q: (
        cp.quad_form(p[0], P) + cp.quad_over_lin(p, p[0, 0]) + cp.matrix_frac(p.T, P)
    ),
    "length": lambda p, P, Q: cp.length(cp.pos(p[0] - 0.3)),
    "dist_ratio": lambda p, P, Q: cp.dist_ratio(p[0], np.ones(3), np.zeros(3)),
    "spectra": lambda p, P, Q: cp.lambda_sum_largest(P, 2) + cp.condition_number(P) + cp.gen_lambda_max(P, Q),
    "quantum_rel_entr": lambda p, P, Q: cp.quantum_rel_entr(P, Q),
    "inverse": lambda p, P, Q: cp.eye_minus_inv(P / 9),
    "gmatmul": lambda p, P, Q: cp.gmatmul(P[:, :2].value, p),
    "partial": lambda p, P, Q: cp.partial_trace(cp.kron(P, Q), (3, 3)),
}


@pytest.mark.parametrize("name", ATOMS)
def test_every_atom_of_parameters_has_cvxpys_value(name):
    p = parameter(2, 3, low=0.1, high=0.9, pos=True)
    P, Q = (cp.Parameter((3, 3), PSD=True, value=covariance(3, seed)) for seed in (1, 2))
    atom = ATOMS[name](p, P, Q)
    x = cp.Variable(atom.shape)
    model = from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cp.multiply(atom, x)))))
    program = lower(model)
    assert_well_formed(program)
    theta = joined(evaluate(program, program.inputs, [leaf.value for leaf in model.parameters]))
    assert_allclose(program.form.c @ np.append(theta, 1), np.ravel(atom.value), rtol=1e-9, atol=1e-12)


def test_parameters_in_every_place_at_once():
    x, A, b, c = cp.Variable(3), parameter(2, 3), parameter(2, seed=1), parameter(3, seed=2)
    P, w = cp.Parameter((3, 3), PSD=True, value=covariance(3)), cp.Parameter(pos=True, value=1.5)
    loss = w * cp.quad_form(x - c, P) + cp.matrix_frac(x, P) / w + w * (cp.exp(c) @ x + w * cp.norm1(x - c))
    agree(cp.Minimize(loss), [A @ x <= w * b, c @ (P @ x) == 1 / w, x >= -cp.square(c) - 3])


def test_a_product_of_large_parametric_matrices_gets_columns_instead_of_a_cube_of_products():
    x, A, B = cp.Variable(30), parameter(30, 30), parameter(30, 30, seed=1)
    program = agree(cp.Minimize(cp.sum_squares(x - 1)), [A @ (B @ x) <= 1])
    assert program.form.c.shape[1] == 2 * 30 * 30 + 1


def test_a_long_sum_that_is_broadcast_is_not_copied_into_every_row():
    x, p = cp.Variable(150), parameter(150)
    program = agree(cp.Minimize(cp.var(x) + cp.sum_squares(x - p) + cp.sum(p) * cp.mean(x)))
    assert len(program.form.A.rows) < 5 * 150


def test_only_what_the_form_uses_is_in_theta():
    x, used, unused = cp.Variable(2), parameter(2), parameter(2)
    program = agree(cp.Minimize(cp.sum_squares(x - used) + np.zeros(2) @ cp.multiply(unused, x)))
    assert [program.graph[k].options for k in program.inputs] == [(0,)]


def test_a_constant_zero_keeps_a_parameter_out_of_the_pattern():
    x, A = cp.Variable(3), parameter(3, 3)
    program = agree(cp.Minimize(cp.sum_squares(x)), [cp.multiply(np.tri(3), A) @ x == 1])
    assert len(program.form.A.rows) == 6


def test_a_listed_parameters_value_is_ignored_and_an_unlisted_one_is_a_constant():
    x, listed, unlisted = cp.Variable(), cp.Parameter(value=0.0), cp.Parameter(value=3.0)
    program = lower(from_cvxpy(cp.Problem(cp.Minimize(unlisted * listed * x), [x >= 0]), [listed]))
    assert program.form.c.toarray().tolist() == [[3, 0]] and program.parameters[0].default is None


def test_a_constraint_on_parameters_alone_is_an_empty_row():
    x, p = cp.Variable(), cp.Parameter()
    for p.value in (0.5, 2.0):
        assert size(agree(cp.Minimize(cp.square(x)), [cp.square(p) <= 1])) == (1, 2, 1)


@pytest.mark.parametrize(
    ("attributes", "lower", "upper"),
    [
        ({}, None, None),
        ({"nonneg": True}, 0, None),
        ({"pos": True}, 0, None),
        ({"neg": True}, None, 0),
        ({"boolean": True}, 0, 1),
        ({"nonneg": True, "bounds": [-1, 4]}, 0, 4),
        ({"bounds": [None, np.eye(2)]}, None, np.eye(2)),
        ({"diag": True, "nonneg": True}, 0, [[np.inf, 0], [0, np.inf]]),
        ({"sparsity": ([0], [1])}, [[0, -np.inf], [0, 0]], [[0, np.inf], [0, 0]]),
    ],
)
def test_a_parameters_attributes_become_its_limits(attributes, lower, upper):
    (declared,) = compiled(
        cp.Minimize(cp.sum(cp.Parameter((2, 2), **attributes) @ cp.Variable(2)))
    ).parameters
    assert_array_equal(declared.lower, lower)
    assert_array_equal(declared.upper, upper)
    assert (declared.integer is not None) == ("boolean" in attributes)


@pytest.mark.parametrize("attribute", ["symmetric", "PSD", "NSD"])
def test_a_parameters_structure_is_recorded(attribute):
    P = cp.Parameter((2, 2), **{attribute: True})
    assert compiled(cp.Minimize(cp.sum(P @ cp.Variable(2)))).parameters[0].structure == attribute.lower()


def test_entries_outside_a_parameters_pattern_do_not_reach_the_form():
    x, A = cp.Variable(3), cp.Parameter((2, 3), sparsity=([0, 0, 1], [0, 1, 2]))
    A.value_sparse = sp.coo_array(([1.0, 2.0, 3.0], ([0, 0, 1], [0, 1, 2])))
    assert len(agree(cp.Minimize(cp.sum_squares(x)), [A @ x == 1]).form.A.rows) == 3


@pytest.mark.parametrize(
    ("objective", "text", "value"),
    [
        (lambda x, w: cp.Minimize(w * cp.sum_squares(x)), "w", 0.25),
        (lambda x, w: cp.Maximize(w * cp.sum_squares(x)), "-w", -0.25),
        (lambda x, w: cp.Minimize((1 - w) * cp.max(x)), "1 - w", 0.75),
        (lambda x, w: cp.Maximize(w * cp.sum(cp.log(x))), "w", 0.25),
        (lambda x, w: cp.Minimize(w * cp.quad_form(x, np.eye(2))), "w", 0.25),
        (lambda x, w: cp.Minimize(cp.log(w) * cp.max(x)), "log(w)", np.log(0.25)),
    ],
)
def test_a_weight_of_unknown_sign_is_a_condition(objective, text, value):
    program = compiled(objective(cp.Variable(2), cp.Parameter(name="w")))
    (condition,) = program.conditions
    assert (condition.requirement, condition.text) == ("nonneg", text)
    assert_allclose(evaluate(program, [condition.node], [0.25])[0], value)


def test_a_weight_of_unknown_sign_in_a_constraint_is_a_condition():
    x, w = cp.Variable(2), cp.Parameter(name="w")
    assert [c.text for c in compiled(cp.Maximize(cp.sum(x)), [w * cp.norm1(x) <= 1]).conditions] == ["w"]


@pytest.mark.parametrize(("sense", "text", "sign"), [(cp.Minimize, "P", 1), (cp.Maximize, "-(P)", -1)])
def test_a_matrix_not_declared_definite_is_a_condition(sense, text, sign):
    x, P = cp.Variable(3), cp.Parameter((3, 3), symmetric=True, name="P", value=sign * covariance(3))
    like = sense(cp.quad_form(x, P.value))
    program = agree(sense(cp.quad_form(x, P)), [cp.sum(x) == 1], like=like)
    (condition,) = program.conditions
    assert (condition.requirement, condition.text) == ("psd", text)
    assert_allclose(evaluate(program, [condition.node], [P.value])[0], covariance(3))


def test_coefficients_that_cancel_but_for_rounding_are_zero():
    x, p = cp.Variable(), cp.Parameter()
    form = compiled(cp.Minimize(0.1 * x + 0.2 * x - 0.3 * x), [0.1 * p * x + 0.2 * p * x == 0.3 * p * x]).form
    assert form.c.nnz == form.A.values.nnz == 0

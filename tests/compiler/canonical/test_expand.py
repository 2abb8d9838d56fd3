"""Every atom of variables gives the optimum, objective and duals that CVXPY finds."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from dslc.program import Curve
from tests.compiler.reference import agree, covariance, parameter, size

M = np.random.default_rng(1).normal(size=(4, 4))
S = sp.csr_array(M * (M > 0))
W = np.array([0.5, 2.0, 1.0, 0.3])

AFFINE = {
    "slices": lambda X, P: X[::-1, 1:] + X[0, 1],
    "fancy": lambda X, P: X[[0, 2, 2], [1, 0, 0]] + X[np.eye(3, 4, dtype=bool)],
    "reshape": lambda X, P: cp.reshape(X, (2, 6), "F") + cp.reshape(X.T + P.T, (2, 6), "C"),
    "stacks": lambda X, P: cp.vstack([cp.hstack([X, P]), cp.concatenate([P, X], 1)]),
    "broadcast": lambda X, P: X + X[0] + cp.sum(X, 1, keepdims=True) + P[0, 0],
    "diag": lambda X, P: cp.diag(X[0], 1)[1:, 1:] + cp.diag(cp.diag(X.T @ P)),
    "triangle": lambda X, P: cp.upper_tri(X[:, :3]) + cp.trace(X[:, 1:]),
    "left and right": lambda X, P: P.T @ X @ M + M @ X.T @ P,
    "sparse": lambda X, P: S @ X.T + (X @ S.T).T + cp.multiply(S[:, :3], X.T),
    "vectors": lambda X, P: X @ P[0] + P @ X[0] + (P[:, 0] @ X)[:3] + X[1] @ W,
    "batched": lambda X, P: cp.reshape(X, (2, 2, 3), "C") @ P + M[:2, :2] @ cp.stack([X[:2], X[1:]]),
    "n-d": lambda X, P: cp.sum(cp.transpose(cp.stack([X, X + P]), (2, 0, 1)), axis=(0, 2)),
    "kron": lambda X, P: cp.kron(P[:2, :2], X) + cp.kron(X, M[:2, :2]),
    "convolve": lambda X, P: cp.convolve(P[0], X[:, 0]),
    "cumsum": lambda X, P: cp.cumsum(X - P, axis=1) + cp.cumsum(X, axis=0),
    "long cumsum": lambda X, P: cp.cumsum(cp.hstack([X[0], P[0], X[1], X[2], X[0]])),
    "einsum": lambda X, P: cp.einsum("ij,kj->ik", X, P),
    "divide": lambda X, P: (X - P) / (2 + P) + cp.mean(X) / 3,
    "products": lambda X, P: P @ (P.T @ (X - P)) + cp.multiply(P, cp.multiply(P + 1, X) + P),
}

PIECEWISE = {
    "abs": lambda x, p: cp.abs(x - p),
    "abs of parametric rows": lambda x, p: cp.abs(cp.multiply(p, x) - 0.1),
    "pos": lambda x, p: cp.pos(x - p),
    "neg": lambda x, p: cp.neg(M @ x - p),
    "maximum": lambda x, p: cp.maximum(x, p, -2 * x[0]),
    "minimum": lambda x, p: -cp.minimum(x, p, 0.1),
    "max": lambda x, p: cp.max(cp.vstack([x, p - x, M @ x]), axis=0),
    "min": lambda x, p: -cp.min(cp.vstack([x, p - x]), axis=1, keepdims=True),
    "norm1": lambda x, p: cp.norm1(x - p / 5),
    "norm_inf": lambda x, p: cp.norm_inf(M @ x),
    "matrix norm": lambda x, p: cp.norm(cp.vstack([x, x - p / 9]), 1),
    "sum_largest": lambda x, p: cp.sum_largest(x - p, 2.5),
    "sum_largest by axis": lambda x, p: cp.sum_largest(cp.vstack([x, M @ x]), 2, axis=1),
    "sum of all": lambda x, p: cp.sum_largest(x - p, 4),
    "sum_smallest": lambda x, p: -cp.sum_smallest(x + p, 2),
    "cvar": lambda x, p: cp.cvar(M @ x, 0.6),
    "cummax": lambda x, p: cp.cummax(x - p / 3)[1:3],
    "dotsort": lambda x, p: cp.dotsort(x, W),
    "short dotsort": lambda x, p: cp.dotsort(x, p[:2]),
    "tv": lambda x, p: cp.tv(x),
    "ptp": lambda x, p: cp.abs(cp.ptp(x)),
    "scalene": lambda x, p: cp.scalene(x, 2, 0.5),
    "nested": lambda x, p: cp.norm_inf(cp.pos(cp.abs(x) - 0.02)) + cp.max(cp.cumsum(cp.abs(x))),
    "some entries": lambda x, p: cp.abs(x - p / 2)[1],
}

SMOOTH = {
    "square": lambda x, p, w: W @ cp.square(2 * x - p),
    "square of rows": lambda x, p, w: w * cp.sum_squares(M @ x - p),
    "square of parametric rows": lambda x, p, w: cp.sum_squares(cp.multiply(p, x) - 1),
    "squares by axis": lambda x, p, w: W @ cp.sum_squares(cp.vstack([x, x - p]), axis=0),
    "quad_over_lin": lambda x, p, w: cp.quad_over_lin(x - p, w),
    "huber": lambda x, p, w: cp.sum(cp.huber(3 * x - p, w)),
    "huber of pos": lambda x, p, w: cp.sum(cp.huber(cp.pos(3 * x - p), 0.3)),
    "huber of a minimum": lambda x, p, w: cp.sum(cp.huber(cp.minimum(x - 1, 0), 0.3)),
    "norm squared": lambda x, p, w: cp.norm2(x - p) ** 2 + cp.square(2 * cp.norm(x)),
    "var": lambda x, p, w: cp.var(x + p) + cp.square(cp.std(x)),
    "square of pos": lambda x, p, w: cp.sum_squares(cp.pos(x - p)) + cp.square(cp.neg(x[0] - 1)),
    "square of abs": lambda x, p, w: cp.sum_squares(cp.abs(x - p)) + cp.square(cp.norm1(x - p)),
    "quad_form": lambda x, p, w: w * cp.quad_form(M @ x - p, covariance(4)),
    "shifted quad_form": lambda x, p, w: cp.quad_form(2 * x[[0, 0, 3, 1]] - p, covariance(4)),
    "sparse quad_form": lambda x, p, w: cp.quad_form(x - 1, S @ S.T),
    "concave quad_form": lambda x, p, w: -w * (x @ -covariance(4) @ x),
    "monotone quad_form": lambda x, p, w: cp.quad_form(cp.pos(x - p) + 1, np.ones((4, 4)) + np.eye(4)),
    "matrix_frac": lambda x, p, w: cp.matrix_frac(cp.vstack([x, x - p]).T, cp.Constant(covariance(4))),
    "log": lambda x, p, w: -W @ cp.log(x) - w * cp.log(2 - x[0] - x[1]),
    "log of a minimum": lambda x, p, w: -cp.log(cp.min(x)),
    "log1p": lambda x, p, w: -w * cp.sum(cp.log1p(x)),
    "exp": lambda x, p, w: w * cp.sum(cp.exp(x - p)) + cp.exp(cp.abs(2 * x[0])),
    "entr": lambda x, p, w: -w * cp.sum(cp.entr(x)) - cp.entr(1 - x[0]),
    "logistic": lambda x, p, w: cp.sum(cp.logistic(M @ x + p)),
    "kl_div": lambda x, p, w: cp.sum(cp.kl_div(x, p + 2)) + cp.kl_div(w, x[0]),
    "rel_entr": lambda x, p, w: cp.sum(cp.rel_entr(x, W)) + cp.sum(cp.rel_entr(W, x)),
    "sqrt": lambda x, p, w: -w * cp.sum(cp.sqrt(x)),
    "inv_pos": lambda x, p, w: W @ cp.inv_pos(x + 0.1),
    "powers": lambda x, p, w: cp.sum(cp.power(x, 1.5) + cp.power(x - 1, 4) + x**3 + x**1 + x**0),
    "exact even powers": lambda x, p, w: cp.sum(cp.power(x + 0.8, 6, approx=False)) + 30 * x[0],
    "norms of nothing": lambda x, p, w: cp.norm_inf(x[:0]),
    "a sum of a scalar": lambda x, p, w: cp.sum(w, axis=0) * x[1],
    "domain of unused entries": lambda x, p, w: 3 * x[1] - cp.sqrt(x)[0],
}


@pytest.mark.parametrize("name", AFFINE)
def test_affine_atoms(name):
    X, P = cp.Variable((3, 4)), parameter(3, 4)
    image = AFFINE[name](X, P)
    target = np.random.default_rng(2).normal(size=image.shape)
    agree(cp.Minimize(cp.sum_squares(image - target) + cp.sum_squares(X)), [X[1:, :2] <= P[:2, 2:]])


@pytest.mark.parametrize("name", PIECEWISE)
def test_piecewise_linear_atoms_in_the_objective(name):
    x, p = cp.Variable(4), parameter(4)
    agree(cp.Maximize(-cp.sum(PIECEWISE[name](x, p)) - cp.sum_squares(x - W)), [cp.sum(x) == 1])


@pytest.mark.parametrize("name", PIECEWISE)
def test_piecewise_linear_atoms_in_constraints(name):
    x, p = cp.Variable(4), parameter(4)
    atom = PIECEWISE[name](x, p)
    x.value = np.zeros(4)
    limit, goal = atom.value + 0.1, np.array([2.0, -1.5, 0.7, 1.2])
    constraints = [atom <= limit] if len(name) % 2 else [-atom >= -limit]
    agree(cp.Minimize(cp.sum_squares(x - goal)), constraints)


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_atoms(name):
    x, p, w = cp.Variable(4), parameter(4), cp.Parameter(nonneg=True, value=0.7)
    loss = SMOOTH[name](x, p, w) + p @ x + cp.sum_squares(x) / 10
    assert not agree(cp.Minimize(loss), [cp.sum(x) == 1, x[2] <= 0.15]).conditions


@pytest.mark.parametrize("gate", [cp.logic.And, cp.logic.Or, cp.logic.Xor, cp.logic.implies])
def test_logic_atoms(gate):
    a, b = cp.Variable(6, boolean=True), cp.Variable(6, boolean=True)
    agree(cp.Minimize(parameter(6) @ gate(a, b) * 3 + parameter(6, seed=1) @ a + parameter(6, seed=2) @ b))


def test_products_that_spell_a_quadratic_form():
    x, p, P = cp.Variable(4), parameter(4), covariance(4)
    loss = x @ x + (x - p) @ P @ (x - p) + x @ (P @ x) + W @ cp.multiply(x, x)
    same = cp.sum_squares(x) + cp.quad_form(x - p, P) + cp.quad_form(x, P) + W @ cp.square(x)
    agree(cp.Minimize(loss), [cp.sum(x) == 1], like=cp.Minimize(same))


def test_weights_of_both_signs_are_judged_entry_by_entry():
    x = cp.Variable(2)
    loss = np.array([1, -1]) @ cp.hstack([cp.abs(x[0] - 1), cp.minimum(x[1], 2)]) + cp.sum_squares(x)
    agree(cp.Minimize(loss), like=cp.Minimize(cp.abs(x[0] - 1) - cp.minimum(x[1], 2) + cp.sum_squares(x)))


def test_pos_and_abs_cost_one_column_and_one_row_with_its_slack():
    x, p = cp.Variable(4), parameter(4)
    for atom in (cp.pos, cp.abs):
        assert size(agree(cp.Minimize(cp.sum(atom(x - p)) + cp.sum_squares(x)))) == (4, 12, 8)


def test_a_limit_on_a_maximum_needs_no_column():
    x, p = cp.Variable(4), parameter(4)
    for limit in (cp.abs(x - p) <= 0.2, cp.norm_inf(x) <= 0.2, cp.minimum(x, -x) >= -0.2):
        assert size(agree(cp.Minimize(W @ x), [limit], duals=False)) == (0, 4, 8)


def test_a_weighted_tracking_term_needs_no_column_and_no_product():
    x, p, friction = cp.Variable(4), parameter(4), cp.Parameter(nonneg=True, value=2.0)
    program = agree(cp.Minimize(friction * cp.sum_squares(x - p)))
    assert size(program) == (0, 4, 0) and set(program.form.terms.curves) == {Curve.SQUARE}
    assert [program.graph[k].operation for k in program.inputs] == ["parameter"] * 2

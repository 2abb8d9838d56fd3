"""Dense QPs against Clarabel and the optimality conditions, and what is left to the interior-point method."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc import Status
from dslc.runtime.active_set.definite import screen
from dslc.runtime.active_set.planning import Proposer
from dslc.runtime.ipm.solver import Solver


def model(n, m):
    x, Q, q = cp.Variable(n), cp.Parameter((n, n), PSD=True), cp.Parameter(n)
    G, h, a = cp.Parameter((m, n)), cp.Parameter(m), cp.Parameter(n)
    objective = cp.quad_form(x, Q) / 2 + q @ x + 0.1 * cp.sum_squares(x - 1)
    constraints = [G @ x <= h, a @ x == 0.01, x >= -0.4, x[:2] <= 0.3, cp.sum(x) >= -1, cp.sum(x) <= 1]
    return cp.Problem(cp.Minimize(objective), constraints), [Q, q, G, h, a], x


def draw(n, m, batch=12, seed=0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(batch, n, n)) / n**0.5
    rows, limits = rng.normal(size=(batch, m, n)), rng.uniform(0.2, 1, (batch, m))
    return [root @ root.mT, 3 * rng.normal(size=(batch, n)), rows, limits, rng.uniform(1, 2, (batch, n))]


def by_clarabel(problem, parameters, x, instance):
    for parameter, value in zip(parameters, instance):
        parameter.value = value
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-12)
    problem.solve(cp.CLARABEL, ignore_dpp=True, **tight)
    return x.value


@pytest.fixture
def iterated(monkeypatch):
    """How many instances each call has left to the interior-point method."""
    counts, iterate = [], Solver._iterate
    monkeypatch.setattr(
        Solver, "_iterate", lambda *given: (counts.append(len(given[-1][0])), iterate(*given))
    )
    return counts


@pytest.mark.parametrize(("n", "m"), [(3, 2), (8, 8), (9, 60), (21, 17)])
def test_the_point_and_the_duals_are_clarabels(n, m, iterated):
    (problem, parameters, x), values = model(n, m), draw(n, m)
    solution = dslc.compile(problem, parameters, x, framework="numpy").solve(*values)
    assert not iterated
    for k, instance in enumerate(zip(*values)):
        np.testing.assert_allclose(
            solution.values[k], by_clarabel(problem, parameters, x, instance), atol=1e-6
        )
        for found, constraint in zip(solution.duals, problem.constraints, strict=True):
            np.testing.assert_allclose(found[k], constraint.dual_value, atol=1e-5)


def test_the_gradient_in_every_input_matches_finite_differences():
    layer, (Q, *rest) = dslc.compile(*model(4, 6)), map(torch.tensor, draw(4, 6, 3))
    inputs = [value.requires_grad_() for value in (Q + torch.eye(4), *rest)]
    assert torch.autograd.gradcheck(lambda Q, *rest: layer(Q + Q.mT, *rest), inputs, check_forward_ad=True)


def gradients(layer, values, seed=1):
    inputs = [torch.tensor(value, requires_grad=True) for value in values]
    x = layer(*inputs)
    return torch.autograd.grad(x, inputs, torch.tensor(np.random.default_rng(seed).normal(size=x.shape)))


@pytest.mark.parametrize(("n", "m"), [(3, 2), (8, 8), (9, 60), (21, 17), (38, 50)])
def test_the_adjoint_is_the_interior_point_methods_and_needs_no_factor_of_it(n, m, monkeypatch):
    layer, values = dslc.compile(*model(n, m)), draw(n, m)
    with monkeypatch.context() as patch:
        patch.delattr(Solver, "_differentiate")
        own = gradients(layer, values)
    monkeypatch.setattr(Solver, "_proposer_for", lambda *given: None)
    torch.testing.assert_close(own, gradients(layer, values), rtol=1e-5, atol=1e-5)


def test_the_adjoint_reaches_the_weights_and_centres_of_squares(iterated):
    x, weight, centre, G = cp.Variable(5), cp.Parameter(5, pos=True), cp.Parameter(5), cp.Parameter((7, 5))
    problem = cp.Problem(cp.Minimize(weight @ cp.square(x - centre)), [G @ x <= 0.5])
    layer, rng = dslc.compile(problem, [weight, centre, G], x), np.random.default_rng(0)
    values = rng.uniform(1, 2, (3, 5)), rng.normal(size=(3, 5)), rng.normal(size=(3, 7, 5))
    assert torch.autograd.gradcheck(layer, [torch.tensor(value, requires_grad=True) for value in values])
    assert not iterated


def test_a_batch_that_both_methods_solve_has_each_instances_own_gradient(iterated):
    layer, values = dslc.compile(*model(8, 8), on_failure="nan"), draw(8, 8)
    G, h = values[2:4]
    G[4, 1:], h[4], G[5, 1], h[5, :2] = G[4, 0], -0.1, -G[5, 0], -1.0  # tied, and infeasible

    def of_sum(*values):
        inputs = [torch.tensor(value, requires_grad=True) for value in values]
        return torch.autograd.grad(layer(*inputs)[..., :4].nansum(), inputs)

    together = of_sum(*values)
    assert iterated[0] == 2 and not together[1][5].any()
    for k in (3, 4, 6):
        torch.testing.assert_close([part[k] for part in together], of_sum(*(value[k] for value in values)))


def test_an_instance_has_the_same_bits_alone():
    layer, values = dslc.compile(*model(8, 8), framework="numpy"), draw(8, 8)
    values[2][3, 0] = 0.0
    together = layer(*values)
    for k in (2, 3):
        assert np.array_equal(together[k], layer(*(value[k] for value in values)))


def test_a_failure_goes_to_the_interior_point_method_alone(iterated):
    (problem, parameters, x), values = model(8, 8), draw(8, 8)
    values[2][5, 1], values[3][5, :2] = -values[2][5, 0], -1.0
    solution = dslc.compile(problem, parameters, x, framework="numpy").solve(*values)
    assert iterated[0] == 1
    assert solution.status.tolist() == [Status.INFEASIBLE if k == 5 else Status.OPTIMAL for k in range(12)]


@pytest.mark.parametrize("spoil", [lambda p: p * (1 + 1e-6), lambda p: abs(p), lambda p: p * np.nan])
def test_a_wrong_proposal_is_not_accepted(spoil, iterated, monkeypatch):
    layer, values, propose = dslc.compile(*model(8, 8), framework="numpy"), draw(8, 8), Proposer.propose
    right = layer(*values)
    monkeypatch.setattr(Proposer, "propose", lambda *given: spoil(propose(*given)))
    np.testing.assert_allclose(layer(*values), right, atol=1e-6)
    assert iterated == [12]


def test_repeated_rows_rows_of_zeros_and_infinite_limits():
    (problem, parameters, x), values = model(8, 8), draw(8, 8)
    G, h = values[2:4]
    G[:, 1], h[:, 1], G[:, 2], h[:, 3] = G[:, 0], h[:, 0], 0.0, 1e6
    expected = [by_clarabel(problem, parameters, x, instance) for instance in zip(*values)]
    h[:, 3] = np.inf
    np.testing.assert_allclose(
        dslc.compile(problem, parameters, x, framework="numpy")(*values), expected, atol=1e-5
    )


def test_equal_rows_share_their_multiplier():
    (problem, parameters, x), values = model(8, 8), draw(8, 8)
    G, h = values[2:4]
    G[:, 1], h[:, 1] = G[:, 0], h[:, 0]
    duals = dslc.compile(problem, parameters, x, framework="numpy").solve(*values).duals[0]
    assert duals[:, 0].max() > 0.1
    np.testing.assert_allclose(duals[:, 0], duals[:, 1], atol=1e-3)


@pytest.mark.parametrize("n", [1, 7, 8, 30])
def test_screening_agrees_with_the_eigenvalues(n):
    matrices = draw(n, 1)[0]
    assert screen(matrices, 1.0, 1e-5) == (True, True)
    assert screen(-matrices, -1.0, 1e-5) == (True, True)
    matrices[7] -= (np.linalg.eigvalsh(matrices[7])[0] + 1e-3) * np.eye(n)
    matrices[2, 0, -1] += 1e-3
    assert screen(matrices, 1.0, 1e-5) == (n == 1, False)


def fit(n, k, ridge):
    """Least squares with weights, a second block of constant rows, and each kind of constraint."""
    x, R, b, weight = cp.Variable(n), cp.Parameter((k, n)), cp.Parameter(k), cp.Parameter(k, pos=True)
    G, q = cp.Parameter((4, n)), cp.Parameter(n)
    objective = weight @ cp.square(R @ x - b) + cp.square(cp.sum(x) - 1) + q @ x
    objective += ridge * cp.sum_squares(x[1:] - 0.1) if ridge else 0
    constraints = [G @ x <= 0.3, x >= -0.2, np.arange(1, n + 1) @ x == 0.1]
    rng = np.random.default_rng(n)
    values = [rng.normal(size=(5, *p.shape)) for p in (R, b, G, q)] + [rng.uniform(1, 2, (5, k))]
    return cp.Problem(cp.Minimize(objective), constraints), [R, b, G, q, weight], x, values


FITS = [(3, 3, 0), (6, 2, 0.5), (8, 30, 0), (13, 14, 0.1), (21, 40, 0)]


@pytest.mark.parametrize("sizes", FITS)
def test_least_squares_has_clarabels_point_and_duals(sizes, iterated):
    problem, parameters, x, values = fit(*sizes)
    layer = dslc.compile(problem, parameters, x, framework="numpy")
    solution = layer.solve(*values)
    assert not iterated and layer.model.solver._proposer.columns == x.size
    for k, instance in enumerate(zip(*values)):
        np.testing.assert_allclose(
            solution.values[k], by_clarabel(problem, parameters, x, instance), atol=1e-6
        )
        for found, constraint in zip(solution.duals, problem.constraints, strict=True):
            np.testing.assert_allclose(found[k], constraint.dual_value, atol=1e-5)


@pytest.mark.parametrize("sizes", FITS)
def test_least_squares_has_the_gradient_of_finite_differences(sizes, monkeypatch):
    *model, values = fit(*sizes)
    monkeypatch.delattr(Solver, "_differentiate")
    inputs = [torch.tensor(value, requires_grad=True) for value in values]
    assert torch.autograd.gradcheck(dslc.compile(*model), inputs, fast_mode=True)


@pytest.mark.parametrize("n", [8, 14, 20, 26])
def test_large_pivots_do_not_hide_an_ill_conditioned_matrix(n):
    """Each pivot of R'R is 1, and its condition number is about 4 ** n."""
    rng, x, R, b = np.random.default_rng(0), cp.Variable(n), cp.Parameter((n, n)), cp.Parameter(n)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(R @ x - b))), [R, b], x, framework="numpy")
    root, optimum = np.eye(n) - np.triu(rng.uniform(0.9, 1.1, (n, n)), 1), rng.normal(size=n)
    np.testing.assert_allclose(layer(root, root @ optimum), optimum, atol=1e-6)

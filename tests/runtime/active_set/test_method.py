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

"""Models with curved cones against closed forms, and a quick share of the random problems."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from benchmarks import random_cones
from dslc import Status


def nearest(constraints, *shape):
    x, wish = cp.Variable(shape), cp.Parameter(shape)
    return dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - wish)), constraints(x)), [wish], x)


def onto_ball(v):
    return v / v.norm(dim=-1, keepdim=True).clamp(min=1)


def onto_semidefinite(v):
    values, vectors = torch.linalg.eigh((v + v.mT) / 2)
    return vectors * values.clamp(min=0)[..., None, :] @ vectors.mT


PROJECTIONS = {
    "small ball": (lambda x: [cp.norm(x) <= 1], (3,), onto_ball),
    "large ball": (lambda x: [cp.norm(x) <= 1], (40,), onto_ball),
    "semidefinite": (lambda x: [x >> 0, x == x.T], (5, 5), onto_semidefinite),
}


@pytest.mark.parametrize(("constraints", "shape", "formula"), PROJECTIONS.values(), ids=PROJECTIONS)
def test_a_projection_and_its_derivatives_in_both_modes(constraints, shape, formula):
    layer, (wish, direction) = nearest(constraints, *shape), torch.randn(2, 11, *shape, dtype=torch.float64)
    for actual, expected in zip(*(torch.func.jvp(f, (wish,), (direction,)) for f in (layer, formula))):
        torch.testing.assert_close(actual, expected, atol=3e-4, rtol=0)
    (x, pull), (expected, expected_pull) = (torch.func.vjp(f, wish) for f in (layer, formula))
    torch.testing.assert_close(x, expected, atol=1e-6, rtol=0)
    torch.testing.assert_close(pull(direction), expected_pull(direction), atol=3e-4, rtol=0)


def test_an_instance_has_the_same_bits_alone_and_in_a_batch():
    def constraints(x):
        return [
            cp.norm(x) <= 2,
            cp.log_sum_exp(x[0]) <= 1,
            cp.geo_mean(x[1] + 2) >= 2,
            cp.lambda_max(x + x.T) <= 1,
        ]

    layer, wish = nearest(constraints, 3, 3), torch.randn(9, 3, 3, dtype=torch.float64)
    assert torch.equal(layer(wish), torch.stack([layer(one) for one in wish]))


def test_the_least_exponential_of_a_large_number_is_not_called_infeasible():
    t, power = cp.Variable(), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(t), [cp.ExpCone(power, 1, t)]))
    powers = torch.tensor([-8.0, 0.0, 10.0, 20.0, 25.0], dtype=torch.float64)
    torch.testing.assert_close(layer(powers), powers.exp(), rtol=1e-6, atol=0)


def test_a_ball_that_only_touches_a_half_space_or_just_misses_it():
    x, limit = cp.Variable(2), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Maximize(x[1]), [cp.norm(x) <= 1, x[0] >= limit]))
    solution = layer.solve(torch.tensor([1 - 1e-6, 1 + 1e-6, 1.0], dtype=torch.float64))
    assert solution.status[:2].tolist() == [Status.OPTIMAL, Status.INFEASIBLE]
    assert float(solution.objective[0]) == pytest.approx(np.sqrt(2e-6), abs=1e-7)
    assert solution.status[2] == Status.NOT_CONVERGED or abs(solution.objective[2]) < 1e-6


def test_a_linear_cost_over_flat_faces_gets_a_gradient_where_the_exact_one_is_zero():
    x, gain = cp.Variable(3, nonneg=True), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Maximize(gain @ x), [cp.sum(x) == 1, cp.norm(x[1:]) <= 0.5]))
    predicted = torch.tensor([1.0, 0.8, 0.2], dtype=torch.float64, requires_grad=True)
    (smoothed,), (exact,) = (
        torch.autograd.grad(layer.train(mode)(predicted)[1], predicted) for mode in (True, False)
    )
    assert abs(exact).max() < 1e-6 and smoothed[1] > 0.01 and smoothed[0] < -0.01


def test_a_linear_cost_over_a_ball_keeps_its_exact_gradient():
    x, gain = cp.Variable(4), cp.Parameter(4)
    layer, value = dslc.compile(cp.Problem(cp.Maximize(gain @ x), [cp.norm(x) <= 1])), torch.randn(4).double()
    jacobians = [torch.func.jacrev(f)(value) for f in (layer, lambda v: v / v.norm())]
    torch.testing.assert_close(*jacobians, atol=3e-4, rtol=0)


def test_a_gradient_through_many_weakly_held_cones_matches_finite_differences():
    """The squares are small beside the 1 in their cones, so float64 has too few digits to differentiate."""
    rng = np.random.default_rng(0)
    share, worst, gain = cp.Variable(12, nonneg=True), cp.Variable(), cp.Parameter(12)
    risks = cp.square(0.1 * rng.normal(size=(60, 12)) @ share)
    excess = cp.Variable(60, nonneg=True)
    cost = worst + cp.sum(excess) / 20 - gain @ share
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(share) == 1, excess >= risks - worst])
    layer, value = dslc.compile(problem, [gain], share).eval(), torch.tensor(1e-3 * rng.normal(size=(4, 12)))
    direction, h = torch.tensor(1e-3 * rng.normal(size=(4, 12))), 2e-3
    expected = (layer(value + h * direction) - layer(value - h * direction)) / (2 * h)
    torch.testing.assert_close(
        torch.func.jvp(layer, (value,), (direction,))[1],
        expected,
        atol=0.01 * float(expected.abs().max()),
        rtol=0,
    )


@pytest.mark.parametrize("seed", [*range(60), 100902, 200145, 202065, 205581, 206166, 206427, 300069, 300447])
def test_a_random_problem_is_right(seed):
    assert random_cones.judge(random_cones.draw(seed)) == "right"


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6])
def test_a_fit_by_a_norm_is_right_when_it_is_ill_conditioned(condition):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(30, 6)))[0], np.linalg.qr(rng.normal(size=(6, 6)))[0]
    A = left * np.geomspace(1, 1 / condition, 6) @ right
    noise = rng.normal(size=(4, 30))
    truth = rng.normal(size=(4, 6))
    x, b = cp.Variable(6), cp.Parameter(30)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.norm(A @ x - b))))
    found = layer(truth @ A.T + 0.01 * (noise - noise @ left @ left.T))
    np.testing.assert_allclose(found, truth, atol=1e-5)

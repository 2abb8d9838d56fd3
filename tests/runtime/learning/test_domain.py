"""A forecast is one that the layer takes, however far the features lie from those of training."""

import cvxpy as cp
import numpy as np
import pytest

import dslc
from dslc.runtime.learning.domain import Domain
from tests.runtime.learning.histories import QUICK, curved_costs

FEATURES, COSTS = curved_costs(40)
COVARIANCES = COSTS[:, :, None] * COSTS[:, None] + np.eye(5)
x = cp.Variable(5, nonneg=True)
CASES = {
    "limits": (cp.Parameter(5, bounds=[0, 3]), lambda p: p @ x, COSTS.clip(0, 3)),
    "whole": (cp.Parameter(5, integer=True), lambda p: p @ x, COSTS.round()),
    "semidefinite": (cp.Parameter((5, 5), PSD=True), lambda p: cp.quad_form(x, p), COVARIANCES),
    "logarithm": (cp.Parameter(5), lambda p: cp.log(p) @ x, COSTS),
    "weights": (cp.Parameter(5), lambda p: p @ cp.square(x), COSTS),
}


@pytest.mark.parametrize("case", CASES)
def test_far_features_give_a_decision(case):
    parameter, objective, targets = CASES[case]
    layer = dslc.compile(cp.Problem(cp.Minimize(objective(parameter)), [cp.sum(x) == 1]))
    policy = dslc.train(layer, FEATURES, targets, **QUICK)
    np.testing.assert_allclose(policy(-5 * FEATURES).sum(1), 1, atol=1e-6)


def test_a_forecast_past_a_limit_is_only_pulled_back():
    domain = Domain(np.zeros(4), np.ones(4), np.zeros(4), None)
    values, gradient = np.array([-1, -1, 2, 2.0]), np.array([1, -1, 1, -1.0])
    assert domain.inwards(values, gradient).tolist() == [0, -1, 1, 0]

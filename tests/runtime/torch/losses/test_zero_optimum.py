import cvxpy as cp
import numpy as np
import pytest

import dslc
from dslc.losses import regret


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e6])
def test_relative_regret_is_zero_or_infinite_where_the_best_objective_is_zero(scale):
    x, c = cp.Variable(4, nonneg=True), cp.Parameter(4)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ x), [cp.sum(x) == 1]))
    predicted = np.array([[0.0, 1, 1, 1], [0, 3, 2, 1], [1, 0, 1, 1]])
    assert regret(layer, predicted, scale * np.arange(4), relative=True).tolist() == [0, 0, np.inf]

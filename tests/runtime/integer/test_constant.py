import cvxpy as cp
import numpy as np
from torch.testing import assert_close

import dslc


def test_a_huge_constant_does_not_blunt_a_curved_search():
    z, c, constant = cp.Variable(4, integer=True, bounds=[-2, 3]), cp.Parameter(4), cp.Parameter()
    problem = cp.Problem(
        cp.Minimize(c @ z + cp.sum_squares(z) + constant), [np.array([1.3, 2.1, 0.7, 1.9]) @ z >= 2.45]
    )
    layer, costs = dslc.compile(problem).eval(), np.random.default_rng(0).normal(size=(30, 4))
    assert_close(layer(costs, 1e12), layer(costs, 0.0))

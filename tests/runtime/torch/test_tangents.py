"""The tangent pass is the transpose of the backward pass, wherever the parameters are."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from tests.runtime.cases import assert_same

x, a, b = cp.Variable(4), cp.Parameter(4, nonneg=True), cp.Parameter(4, nonneg=True)
COUPLING = np.eye(4) + 0.3
BOX = [x >= 0, x <= 2, cp.sum(x) <= 3]
MODELS = {
    "cost": ((a - b) @ x, BOX),
    "cost of a QP": ((a - b) @ x + cp.quad_form(x, COUPLING), BOX),
    "cost beside a square": ((a - b) @ x + cp.square(x[0] - x[1] - a[2]), BOX),
    "limits": (-np.arange(1, 5) @ x, [x <= a, x >= -b, cp.sum(x) <= cp.sum(a) / 2]),
    "right-hand side": (b @ x, [x >= 0, x[:2] + x[2:] == a[:2]]),
    "matrix": (-b @ x, [*BOX, a @ x <= 1.5]),
    "Hessian": (a[0] * cp.quad_form(x, COUPLING) - b @ x, BOX),
    "curves": (a @ cp.exp(x - b) - cp.sum(cp.log(x)), BOX),
    "no interior": (b @ x, [*BOX, x[0] >= a[0], x[0] <= a[0], cp.sum(x) >= 2]),
    "a ray that costs nothing": (b[:3] @ x[:3], [x >= 0, cp.sum(x[:3]) >= a[0]]),
}


@pytest.mark.parametrize(
    "options", [{}, {"smoothing": 0}, {"smoothing": 0.03}, {"smoothing": 0.3}, {"cutoff": 0.1}], ids=str
)
@pytest.mark.parametrize("name", MODELS)
def test_a_tangent_is_the_jacobian_times_the_direction(name, options):
    objective, constraints = MODELS[name]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    used = problem.parameters()
    layer = dslc.compile(problem, used, x, **options)
    generator = torch.Generator().manual_seed(0)
    inputs, directions = 0.5 + torch.rand(2, len(used), 2, 4, dtype=torch.float64, generator=generator)

    def decide(inputs):
        return layer(*inputs)

    expected = torch.tensordot(torch.func.jacrev(decide)(inputs), directions, 3)
    assert_same(torch.func.jvp(decide, (inputs,), (directions,))[1], expected, 1e-7)

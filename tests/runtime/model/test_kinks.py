"""At a kink, `layer.objective` has the subgradient of least magnitude."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

import dslc
from dslc.losses import regret

x, limit = cp.Variable(3, bounds=[-1, 1]), cp.Parameter()
ROW = np.array([1.0, -2.0, 3.0])
POINT, LIMIT = torch.tensor([0.1, 0.7, 0.3], dtype=torch.float64), -0.4
# A term with a kink where ROW @ x is the limit, and its slopes in ROW @ x below and above that.
TERMS = {
    "pos": (cp.pos(ROW @ x - limit), 0, 1),
    "neg": (cp.neg(ROW @ x - limit), -1, 0),
    "abs": (cp.abs(cp.sum(cp.multiply(ROW, x)) - limit), -1, 1),
    "norm1": (cp.norm1(sp.csr_array([ROW, ROW]) @ x - limit), -2, 2),
    "norm_inf": (cp.norm_inf(np.array([ROW, 2 * ROW]) @ x - np.array([1, 2]) * limit), -2, 2),
    "maximum": (cp.maximum(limit, ROW @ x, -9), 0, 1),
    "minimum": (-cp.minimum(ROW @ x, LIMIT) + 0 * limit, -1, 0),
    "max": (cp.max(cp.hstack([ROW @ x, limit, x[0] - 9])), 0, 1),
    "nested": (cp.pos(cp.maximum(ROW @ x, x[0] - 9) - limit), 0, 1),
}


def penalised(term):
    return dslc.compile(cp.Problem(cp.Minimize(cp.sum(x) + 1e3 * term)), [limit], x)


@pytest.mark.parametrize(("dtype", "miss"), [(torch.float64, 1e-10), (torch.float32, 1e-7)])
@pytest.mark.parametrize("name", TERMS)
def test_only_the_slope_at_the_kink_is_flattened(name, dtype, miss):
    term, below, above = TERMS[name]
    shifts = torch.tensor([-1e3, -1, 0, 1, 1e3], dtype=torch.float64) * miss * 3
    points = (POINT + shifts[:, None] * torch.tensor([1, 0, 0])).to(dtype).requires_grad_()
    values = penalised(term).objective(points, LIMIT)
    slopes = 1 + 1e3 * np.outer([below, 0, 0, 0, above], ROW)
    assert_close(torch.autograd.grad(values.sum(), points)[0], torch.tensor(slopes, dtype=dtype))
    for point, value in zip(points.detach().double().numpy(), values.tolist()):
        x.value, limit.value = point, LIMIT
        assert value == pytest.approx(
            point.sum() + 1e3 * term.value, rel=4 * torch.finfo(dtype).eps, abs=1e-11
        )


def test_transforms_agree():
    layer = penalised(TERMS["maximum"][0] + TERMS["abs"][0])
    point, at = POINT + 1e-12, torch.tensor(LIMIT, dtype=torch.float64)
    compiled = torch.compile(layer.objective, backend="aot_eager", fullgraph=True)
    results = [
        jacobian(layer.objective, (0, 1))(point, at) for jacobian in (torch.func.jacfwd, torch.func.jacrev)
    ]
    results += [torch.autograd.functional.jacobian(compiled, (point, at))]
    for in_point, in_limit in results:
        assert in_point.tolist() == [1, 1, 1] and in_limit == 1e3
    assert torch.vmap(torch.func.grad(layer.objective), (0, None))(point[None], at).tolist() == [[1, 1, 1]]
    assert layer.objective(torch.zeros(0, 3), at).shape == (0,)


def test_an_infinite_limit_and_a_huge_neighbour_make_no_kink():
    layer = penalised(cp.maximum(x[0], limit) + cp.abs(x[1]))
    point = torch.tensor([0, 1e-5, 1e9], dtype=torch.float64)
    assert torch.func.grad(layer.objective)(point, -np.inf).tolist() == [1001, 1001, 1]


def test_a_variable_that_is_solved_to_0_is_at_its_kink():
    layer = penalised(cp.norm1(x) + limit * x[0])
    assert torch.func.grad(layer.objective)(layer(0.0), 0.0).tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("penalty", [1e3, 1e6])
def test_training_through_a_soft_constraint_lowers_regret(penalty, dtype):
    take, value = cp.Variable(8, bounds=[0, 1]), cp.Parameter(8)
    layer = dslc.compile(cp.Problem(cp.Maximize(value @ take - penalty * cp.pos(cp.sum(take) - 3))))
    true, guess = 5 + torch.randn(2, 32, 8, dtype=dtype, generator=torch.Generator().manual_seed(0))
    before, adam = regret(layer, guess, true).mean(), torch.optim.Adam([guess.requires_grad_()], 0.05)
    for _ in range(80):
        adam.zero_grad()
        (-layer.objective(layer(guess), true)).mean().backward()
        adam.step()
    assert regret(layer, guess, true).mean() < 0.05 * before

"""A term with the weight 0 counts for nothing, even where it or its slope is infinite."""

import math

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import torch

import dslc

WEIGHTS = np.array([0, 0.5, 0.5])
# A curve, and its value and slope at 1/2.
CURVES = {
    "log": (lambda x: -cp.log(x), math.log(2), -2),
    "log1p": (lambda x: -cp.log1p(x - 1), math.log(2), -2),
    "inv_pos": (cp.inv_pos, 2, -4),
    "sqrt": (lambda x: -cp.sqrt(x), -(0.5**0.5), -(0.5**0.5)),
    "rel_entr": (lambda x: cp.rel_entr(1, x), math.log(2), -2),
    "exp": (lambda x: cp.exp(1000 - 2000 * x), 1, -2000),
}
SUMS = {
    "product": lambda w, terms: w @ terms,
    "product on the right": lambda w, terms: terms @ w,
    "elementwise": lambda w, terms: cp.sum(cp.multiply(terms, w)),
    "one by one": lambda w, terms: sum(w[i] * (2 * terms[i] - 1) for i in range(3)) / 2 + 0.5,
    "sparse": lambda w, terms: cp.sum(sp.csr_array((WEIGHTS, [0, 1, 2], [0, 3])) @ terms),
}


def simplex(total):
    x = cp.Variable(3)
    return dslc.compile(cp.Problem(cp.Minimize(total(x)), [cp.sum(x) == 1, x[0] == 0]))


@pytest.mark.parametrize("form", SUMS)
@pytest.mark.parametrize("name", CURVES)
def test_the_objective_and_its_slope_leave_the_term_out(name, form):
    curve, value, slope = CURVES[name]
    layer = simplex(lambda x: SUMS[form](WEIGHTS, curve(x)))
    point = torch.tensor(WEIGHTS, requires_grad=True)
    objective = layer.objective(point)
    assert objective.item() == pytest.approx(value)
    assert torch.autograd.grad(objective, point)[0].tolist() == pytest.approx(WEIGHTS * slope)


@pytest.mark.parametrize("name", ["log", "inv_pos", "sqrt"])
def test_a_weight_that_is_a_parameter_has_a_gradient(name):
    (curve, value, _), w = CURVES[name], cp.Parameter(3, nonneg=True)
    layer, weights = simplex(lambda x: w @ curve(x)), torch.tensor(WEIGHTS, requires_grad=True)
    objective = layer.solve(weights).objective
    assert objective.item() == pytest.approx(value)
    for total in (objective, layer.objective(weights.detach(), weights)):
        (slopes,) = torch.autograd.grad(total, weights)
        assert slopes[0].isfinite() and slopes[1:].tolist() == pytest.approx([value, value])


def test_the_term_may_be_a_curve_of_a_parameter():
    p, value = cp.Parameter(3), torch.tensor(WEIGHTS, requires_grad=True)
    objective = simplex(lambda x: cp.sum_squares(x) - WEIGHTS @ cp.log(p)).solve(value).objective
    assert objective.item() == pytest.approx(0.5 + math.log(2))
    assert torch.autograd.grad(objective, value)[0].tolist() == pytest.approx([0, -1, -1])


def test_a_positive_weight_keeps_the_term_infinite_under_transforms_too():
    w = cp.Parameter(3, nonneg=True)
    layer, point = simplex(lambda x: -w @ cp.log(x)), torch.tensor(WEIGHTS)
    weights = torch.stack([point, point + 1])
    for objective in (layer.objective, torch.compile(layer.objective, backend="aot_eager", fullgraph=True)):
        assert objective(point, weights).tolist() == pytest.approx([math.log(2), math.inf])
    for jacobian in (torch.func.jacfwd, torch.func.jacrev):
        assert jacobian(layer.objective)(point, point).tolist() == pytest.approx([0, -1, -1])
    assert layer.objective(point - 0.25, point).isnan()

"""Geometric programs, against CVXPY's `solve(gp=True)` and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import dslc
from dslc.front import lower_model
from dslc.losses import regret, spo_plus
from tests.compiler.reference import TIGHT, evaluate, joined, parameter, solve_form, split

x, X = cp.Variable(3, pos=True, name="x"), cp.Variable((3, 3), pos=True, name="X")
a, A = parameter(3, low=0.5, high=2, pos=True), parameter(3, 3, low=0.5, high=2, pos=True)
exponent = parameter(low=1.5, high=2)

POSYNOMIALS = {
    "sum": cp.sum(cp.multiply(a, x)) + 2 * a[0] * a[1] / x[0],
    "broadcast": cp.multiply(X, A) + x[0],
    "axis": cp.sum(X, axis=0, keepdims=True),
    "products": A @ X @ x + x @ A,
    "powers": cp.power(x, exponent) / cp.sqrt(x[0]),
    "maxima": cp.maximum(x, a) / cp.min(x) * cp.max(X) / cp.minimum(x[0], 3),
    "norms": cp.norm1(x) * cp.norm_inf(x) + cp.pnorm(x, 3),
    "monomials": cp.geo_mean(x) * cp.multiply(cp.prod(X, axis=1), cp.cumprod(x)) + cp.gmatmul(A, x),
    "quadratics": cp.quad_form(x, A.value + A.value.T) + cp.quad_over_lin(x, x[0]) + cp.trace(X),
    "curves": cp.exp(x) + cp.xexp(x) + 1 / cp.log(9 * x) + 1 / cp.one_minus_pos(x / 9),
    "pf_eigenvalue": cp.pf_eigenvalue(cp.multiply(A, X)),
    "eye_minus_inv": cp.eye_minus_inv(X / 9),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", POSYNOMIALS)
def test_a_geometric_program_agrees_with_cvxpy(name):
    limit = cp.Variable(pos=True, bounds=[a[0] / 9, None])
    constraints = [POSYNOMIALS[name] <= limit, x[0] * x[1] == 2 * X[0, 0]]
    spread = sum(cp.sum(v + v**-1) for v in (x, X))
    problem = cp.Problem(cp.Minimize(limit * spread), constraints)
    program = lower_model(problem, None, None, None, gp=True)
    parameters = [p.value for p in sorted(problem.parameters(), key=lambda p: p.id)]
    answer = solve_form(program, parameters)
    values = split(np.exp(answer.values), program.variables)
    problem.solve(gp=True, **TIGHT)
    assert_allclose(evaluate(program, [program.objective], parameters, values), problem.value, rtol=1e-6)
    assert_allclose(values[0], x.value, rtol=1e-3)
    assert_allclose(answer.duals.sum(), joined(c.dual_value for c in constraints).sum(), atol=1e-3)


@pytest.fixture(scope="module")
def box():
    area = cp.Parameter(pos=True, name="area")
    walls = 2 * (x[0] * x[1] + x[0] * x[2] + x[1] * x[2])
    return dslc.compile(cp.Problem(cp.Maximize(cp.prod(x)), [walls <= area]), gp=True).eval()


def test_a_layer_gives_the_users_variables_and_objective(box, tmp_path):
    area = torch.tensor(24.0, dtype=torch.float64, requires_grad=True)
    sides, solution = box(area), box.solve(24.0)
    assert_allclose([sides.detach(), solution.values], 2, rtol=1e-6)
    assert_allclose([solution.objective, box.objective(sides, area).item()], 8, rtol=1e-6)
    assert torch.autograd.grad(sides[0], area)[0] == pytest.approx(1 / 24, rel=1e-5)
    assert regret(box, area, 24.0).item() == pytest.approx(0, abs=1e-5)
    box.save(tmp_path / "box.safetensors")
    assert_allclose(dslc.load(tmp_path / "box.safetensors")(54.0), 3, rtol=1e-6)


def test_what_needs_linear_variables_is_refused():
    layer = dslc.compile(cp.Problem(cp.Minimize(x[0] ** exponent), [x >= 1]), gp=True)
    with pytest.raises(dslc.ModelError, match="no standard form"):
        layer.standard_form(2.0)
    with pytest.raises(dslc.ModelError, match="linear costs"):
        spo_plus(layer, 2.0, 3.0)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (cp.sum(x) >= 1, "cannot be in a geometric program"),
        (x <= cp.Parameter(), "pos=True"),
        (x <= cp.Variable(name="y"), "`y` cannot be in"),
        (x <= cp.Variable(name="y", pos=True, integer=True), "no other attribute"),
    ],
    ids=["posynomial", "parameter", "variable", "integer"],
)
def test_what_is_not_geometric_is_refused(constraint, message):
    with pytest.raises(dslc.ModelError, match=message):
        dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)), [constraint]), gp=True)

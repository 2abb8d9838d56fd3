"""A perspective s f(x / s) counts as 0 where both x and s are."""

import cvxpy as cp
import pytest
import torch

import dslc

FORMS = {
    "quad_over_lin": cp.quad_over_lin,
    "perspective": lambda x, z: cp.perspective(cp.square(x), z),
    "rel_entr": lambda x, z: cp.rel_entr(x, z) + x,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_unit_that_is_off_costs_nothing(form):
    x, z, price = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(form(x, z) + price * z + x), [z <= 1]), [price], [x, z])
    assert layer.solve(5.0).objective.item() == pytest.approx(0, abs=1e-6)
    for dust in (0.0, 1e-9):
        decision = torch.tensor([dust, 0.0], dtype=torch.float64, requires_grad=True)
        value = layer.objective(tuple(decision), 5.0)
        value.backward()
        assert value.item() == pytest.approx(0, abs=1e-8) and decision.grad.isfinite().all()
    assert layer.objective((1.0, 0.0), 5.0) > 1e20

"""`dslc.compat.QPFunction`, against Clarabel, a closed form and finite differences."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import dslc
from dslc.compat import QPFunction

EMPTY = torch.Tensor()


def problem():
    """Q, G and A are shared by a batch of two."""
    root, p, G, A = (torch.randn(*shape, dtype=torch.float64) for shape in ((4, 4), (2, 4), (3, 4), (1, 4)))
    inside = torch.randn(2, 4, dtype=torch.float64)
    return root @ root.T + torch.eye(4), 3 * p, G, inside @ G.T + 0.1, A, inside @ A.T


def test_the_optimum_and_its_gradient_in_every_argument():
    arguments = problem()
    Q, p, G, h, A, b = (argument.numpy() for argument in arguments)
    z = cp.Variable(4)
    for k, found in enumerate(QPFunction(verbose=False)(*arguments)):
        cp.Problem(cp.Minimize(cp.quad_form(z, Q) / 2 + p[k] @ z), [G @ z <= h[k], A @ z == b[k]]).solve(
            cp.CLARABEL
        )
        np.testing.assert_allclose(found, z.value, atol=1e-6)
    assert gradcheck(QPFunction(), [argument.requires_grad_() for argument in arguments], eps=1e-5, atol=1e-4)


def test_empty_tensors_stand_for_no_constraints_and_the_result_has_a_batch():
    Q, p, zeros = torch.eye(2), torch.tensor([1.0, -3.0]), torch.zeros(2)
    assert_close(QPFunction()(Q, p, -Q, zeros, EMPTY, EMPTY), torch.tensor([[0.0, 3.0]]))
    assert_close(QPFunction()(Q, p, EMPTY, EMPTY, torch.ones(1, 2), zeros[:1]), torch.tensor([[-2.0, 2.0]]))


def test_a_shape_is_compiled_once(monkeypatch):
    QPFunction()(*problem())
    monkeypatch.setattr(dslc, "compile", lambda *_, **__: pytest.fail("it compiled again"))
    QPFunction(maxIter=5)(*problem())


def test_bad_instances_raise():
    Q, p, G = torch.eye(1), torch.ones(1), torch.tensor([[1.0], [-1.0]])
    with pytest.raises(dslc.SolveError, match="INFEASIBLE"):
        QPFunction()(Q, p, G, -torch.ones(2), EMPTY, EMPTY)
    with pytest.raises(dslc.InputError, match="semidefinite"):
        QPFunction()(-Q, p, G, torch.ones(2), EMPTY, EMPTY)
    with pytest.raises(dslc.InputError, match="same number of rows"):
        QPFunction()(Q, p, G, EMPTY, EMPTY, EMPTY)

"""`regret(..., commit=...)` against two solves by CVXPY, and its gradient against finite differences."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc.losses import regret


def inventory(integer=False):
    """Orders are placed in advance. Stock is carried over, and what is lacking is bought in a rush."""
    order = cp.Variable(3, name="order", nonneg=True, integer=integer)
    stock, rush = cp.Variable(3, name="stock", nonneg=True), cp.Variable(3, name="rush", nonneg=True)
    demand = cp.Parameter(3, name="demand")
    balance = cp.hstack([np.zeros(1), stock[:-1]]) + order + rush - stock == demand
    cost = np.array([1.0, 1.1, 1.2]) @ order + 0.3 * cp.sum(stock) + np.array([5, 5.25, 5.5]) @ rush
    return cp.Problem(cp.Minimize(cost), [balance, cp.sum(order) <= 13]), order


def crops():
    """The forecast is in the matrix, and the model maximises."""
    plant, sell = cp.Variable(3, name="plant", bounds=[0, 8]), cp.Variable(3, name="sell", nonneg=True)
    crop = cp.Parameter(3, name="crop")
    profit = np.array([3, 2.5, 2]) @ sell - cp.sum(plant)
    return cp.Problem(cp.Maximize(profit), [sell <= cp.multiply(crop, plant), sell <= 9]), plant


def steering():
    """A cone on the committed variable alone binds, and another joins it to the recourse."""
    aim, fix, goal = cp.Variable(3, name="aim"), cp.Variable(3, name="fix"), cp.Parameter(3, name="goal")
    cost = cp.sum_squares(fix) + 0.1 * cp.sum(cp.exp(aim / 4))
    return cp.Problem(cp.Minimize(cost), [cp.norm(aim) <= 5, cp.norm(aim + fix - goal) <= 0.5]), aim


def geometric():
    base, extra = cp.Variable(3, name="base", pos=True), cp.Variable(3, name="extra", pos=True)
    need = cp.Parameter(3, name="need", pos=True)
    return cp.Problem(cp.Minimize(cp.sum(base + extra**2)), [need <= cp.multiply(base, extra)]), base


def two_solves(problem, committed, predicted, true, gp):
    (parameter,) = problem.parameters()
    options = {"gp": gp, "solver": cp.HIGHS if problem.is_mixed_integer() else cp.CLARABEL}
    parameter.value = true
    best = problem.solve(**options)
    parameter.value = predicted
    problem.solve(**options)
    parameter.value = true
    others = [c for c in problem.constraints if [v.id for v in c.variables()] != [committed.id]]
    return abs(cp.Problem(problem.objective, [*others, committed == committed.value]).solve(**options) - best)


def values(count=4):
    return torch.tensor(np.random.default_rng(0).uniform(2, 6, (2, count, 3)))


@pytest.mark.parametrize("model", [inventory, lambda: inventory(integer=True), crops, steering, geometric])
def test_the_value_is_that_of_two_solves_even_on_a_loaded_layer(model, tmp_path):
    problem, committed = model()
    dslc.compile(problem, gp=model is geometric).save(tmp_path / "layer")
    predicted, true = values()
    found = regret(dslc.load(tmp_path / "layer"), predicted, true, commit=[committed.name()])
    wanted = [two_solves(problem, committed, p, t, model is geometric) for p, t in zip(*values().numpy())]
    assert max(wanted) > 0.1
    np.testing.assert_allclose(found, wanted, atol=2e-3)


@pytest.mark.parametrize("model", [inventory, crops, steering, geometric])
def test_the_gradient_is_that_of_finite_differences(model):
    problem, committed = model()
    layer = dslc.compile(problem, variables=problem.variables()[-1], gp=model is geometric)
    inputs = [part.clone().requires_grad_() for part in values()]
    assert torch.autograd.gradcheck(
        lambda p, t: regret(layer, p, t, commit=committed), inputs, eps=1e-4, atol=2e-3
    )


def test_integers_take_the_gradient_of_the_relaxation():
    gradients = []
    for integer in (False, True):
        predicted, true = values()
        predicted.requires_grad_()
        regret(dslc.compile(inventory(integer)[0]), predicted, true, commit="order").sum().backward()
        gradients.append(predicted.grad)
    assert gradients[0].abs().max() > 1
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


def test_committing_every_variable_is_plain_regret():
    take, cost = cp.Variable(3, name="take", bounds=[0, 1]), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ take), [cp.sum(take) == 1]))
    results = []
    for commit in (None, ["take"]):
        predicted, true = values()
        loss = regret(layer, predicted.requires_grad_(), true, commit=commit)
        results.append((loss, *torch.autograd.grad(loss.sum(), predicted)))
    torch.testing.assert_close(*results)


def test_a_plan_that_pins_every_other_variable_at_a_limit_has_a_recourse():
    flow, level = cp.Variable(24, name="flow", bounds=[-1, 1]), cp.Variable(24, name="level", bounds=[0, 2.7])
    price = cp.Parameter(24)
    layer = dslc.compile(cp.Problem(cp.Minimize(price @ flow), [level == cp.cumsum(0.93 * flow)]))
    predicted, true = torch.tensor(np.random.default_rng(0).uniform(20, 90, (2, 64, 24)))
    torch.testing.assert_close(
        regret(layer, predicted, true, commit="flow"), regret(layer, predicted, true), atol=1e-5, rtol=0
    )


def covering(**options):
    order, demand = cp.Variable(name="order", bounds=[0, 10]), cp.Parameter(name="demand")
    return dslc.compile(cp.Problem(cp.Minimize(2 * order), [order >= demand]), **options)


def test_the_lack_of_a_recourse_is_explained():
    with pytest.raises(dslc.SolveError, match="no recourse in 1 of 2 instances, such as 1") as caught:
        regret(covering(), torch.tensor([5.0, 3.0]), torch.tensor([4.0, 4.0]), commit="order")
    assert caught.value.failures == {(1,): dslc.Status.INFEASIBLE}
    assert "cannot all hold" in str(caught.value)


def test_failures_of_either_stage_give_nan_and_no_gradient():
    predicted = torch.tensor([5.0, 3.0, 11.0], requires_grad=True)
    loss = regret(covering(on_failure="nan"), predicted, 4.0, commit="order")
    loss.nansum().backward()
    np.testing.assert_allclose(loss.detach(), [2, np.nan, np.nan], atol=1e-5)
    np.testing.assert_allclose(predicted.grad, [2, 0, 0], atol=1e-5)


def test_an_infeasible_forecast_commits_its_nearest_decision_if_the_layer_says_so():
    with pytest.raises(dslc.SolveError, match="INFEASIBLE"):
        regret(covering(), 11.0, 4.0, commit="order")
    found = regret(covering(on_failure="nearest"), torch.tensor([11.0, 5.0]), 4.0, commit="order")
    np.testing.assert_allclose(found, [12, 2], atol=1e-5)


def test_a_nearest_decision_must_still_meet_the_constraints_that_hold_no_forecast():
    order, demand = cp.Variable(name="order", nonneg=True), cp.Parameter(name="demand")
    problem = cp.Problem(cp.Minimize(order), [5 * order >= 5 * demand, order <= 10])
    with pytest.raises(dslc.SolveError, match="no recourse"):
        regret(dslc.compile(problem, on_failure="nearest"), 11.0, 4.0, commit="order")


def test_mistakes_say_what_to_write():
    with pytest.raises(dslc.ModelError, match=r"commit=\[\.\.\.\]"):
        regret(covering(), 5.0, 4.0)
    for commit in (["orders"], [], 3):
        with pytest.raises(dslc.InputError, match="the model has `order`"):
            regret(covering(), 5.0, 4.0, commit=commit)

"""The five example models agree with the same models written in CVXPY."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import torch

import dslc

MODELS = Path(__file__).parents[2] / "examples" / "models"
ROUTE_DATA = {"N": MODELS / "nodes.csv", "E": MODELS / "edges.csv", "supply": MODELS / "nodes.csv"}


def solve(name, *values, data=None):
    return dslc.compile(MODELS / name, data=data).solve(*values)


def optimum(objective, constraints):
    problem = cp.Problem(objective, constraints)
    if problem.is_mixed_integer():
        return problem.solve(cp.HIGHS, mip_rel_gap=0)
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def close(expected):
    return pytest.approx(expected, abs=1e-6, rel=1e-6)


def test_route():
    nodes, edges = pd.read_csv(MODELS / "nodes.csv"), pd.read_csv(MODELS / "edges.csv")
    leaves, enters = (nodes.node.to_numpy()[:, None] == edges[end].to_numpy() for end in ("from", "to"))
    flow, cost = cp.Variable(len(edges), nonneg=True), edges.cost.to_numpy(float)
    best = optimum(cp.Minimize(cost @ flow), [(1.0 * leaves - enters) @ flow == nodes.supply.to_numpy()])
    solution = solve("route.dsl", cost, data=ROUTE_DATA)
    assert solution.objective.item() == close(best)
    assert solution.values.numpy() == close(flow.value)


def test_newsvendor():
    demand, stock = np.array([6.0, 3, 5]), cp.Variable(3, nonneg=True)
    cost = np.array([1, 0.5, 2]) @ cp.pos(stock - demand) + np.array([4, 3, 5]) @ cp.pos(demand - stock)
    shelf = cp.sum(stock) <= 12
    best = optimum(cp.Minimize(cost), [shelf])
    solution = solve("newsvendor.dsl", demand)
    assert solution.objective.item() == close(best)
    assert solution.values.numpy() == close(stock.value)
    assert solution.duals["shelf"].item() == close(shelf.dual_value)


def test_schedule():
    data, price = json.loads((MODELS / "jobs.json").read_text()), pd.read_csv(MODELS / "tariff.csv").price
    starts = [
        (j, m, t)
        for j in data["Jobs"]
        for m in data["Machines"]
        for t in range(data["first"][j], data["last"][j] - data["length"][j] + 1)
    ]
    job, machine, _ = np.array(starts).T
    running = np.array([[s <= t < s + data["length"][j] for j, _, s in starts] for t in range(48)])
    power, use = (np.array([data[name][j] for j in job]) for name in ("power", "use"))
    start = cp.Variable(len(starts), boolean=True)
    rules = [cp.sum(start[job == j]) == 1 for j in data["Jobs"]]
    rules += [(running * use * (machine == m)) @ start <= limit for m, limit in data["capacity"].items()]
    best = optimum(cp.Minimize(0.5 * price.to_numpy() @ (running * power) @ start), rules)
    layer = dslc.compile(MODELS / "schedule.dsl", data=data)
    assert layer.solve(price.to_numpy()).objective.item() == close(best)
    assert layer.program.variables[0].labels == (tuple(starts),)
    assert layer.program.constraints[1].labels == (("north", "south"), None)


def test_battery():
    price = pd.read_csv(MODELS / "prices.csv", index_col=0).iloc[0].to_numpy()
    charge, discharge = cp.Variable(24, bounds=[0, 1]), cp.Variable(24, bounds=[0, 1])
    level = cp.Variable(25, bounds=[0, 4])
    storage = level[1:] == level[:-1] + 0.95 * charge - discharge / 0.95
    best = optimum(cp.Minimize(price @ (charge - discharge)), [level[0] == 2, storage])
    solution = solve("battery.dsl", price)
    assert solution.objective.item() == close(best)
    assert solution.values.level.numpy() == close(level.value)


def test_pricing():
    base, slope, unit = np.array([20.0, 18, 30, 12]), np.array([2, 1.5, 3, 1]), np.array([1, 2, 1, 3])
    price = cp.Variable(4, nonneg=True)
    sales = base - cp.multiply(slope, price)
    profit = (base + slope * unit) @ price - slope @ cp.square(price) - unit @ base
    plant = cp.sum(sales) <= 20
    best = optimum(cp.Maximize(profit), [sales >= 0, plant])
    solution = solve("pricing.dsl", base)
    assert solution.objective.item() == close(best)
    assert solution.values.numpy() == close(price.value)
    assert solution.duals["plant"].item() == close(plant.dual_value)


def test_gradients_flow_through_an_expanded_objective():
    layer = dslc.compile(MODELS / "pricing.dsl")
    base = torch.tensor([20.0, 18, 30, 12], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, base, atol=1e-4)


def test_declared_bounds_are_checked_at_each_call():
    with pytest.raises(dslc.InputError, match="initial"):
        dslc.compile(MODELS / "battery.dsl")(torch.ones(24), initial=5.0)

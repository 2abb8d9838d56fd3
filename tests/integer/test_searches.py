"""Stopping a search, and using a layer again after one."""

import copy
import os
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc import Status


def knapsack(items=12, resources=2, **options):
    """Equal values tie often, which shows up any state that one solve leaves to the next."""
    rng = np.random.default_rng(0)
    weight = rng.uniform(3, 8, (resources, items))
    take, value = cp.Variable(items, boolean=True), cp.Parameter(items)
    problem = cp.Problem(cp.Maximize(value @ take), [weight @ take <= 0.4 * weight.sum(1)])
    return dslc.compile(problem, **options).eval(), torch.tensor(rng.integers(1, 4, (12, items))).double()


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("seconds", [1e-9, 0.2])
def test_a_stopped_search_is_not_optimal(curved, seconds):
    """A market split problem of this size takes hours, though any point is feasible."""
    shares = np.random.default_rng(0).integers(0, 100, (6, 50))
    x, target = cp.Variable(50, boolean=True), cp.Parameter(6)
    miss = (cp.sum_squares if curved else cp.norm1)(shares @ x - target)
    layer = dslc.compile(cp.Problem(cp.Minimize(miss)), time_limit=seconds).eval()
    solution = layer.solve(shares.sum(1) // 2)
    assert solution.status == Status.NOT_CONVERGED
    assert solution.values.isnan().all() and solution.objective.isnan()
    with pytest.raises(dslc.SolveError, match="NOT_CONVERGED"):
        layer(shares.sum(1) // 2)


@pytest.mark.parametrize("nodes", [0, 200])
def test_a_stopped_search_leaves_no_trace(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.milp.SHORT_SEARCH", nodes)
    layer, values = knapsack()
    expected = layer(values)
    layer.time_limit = 1e-9
    assert (layer.solve(values).status == Status.NOT_CONVERGED).all()
    layer.time_limit = 60
    assert torch.equal(layer(values), expected)


@pytest.mark.parametrize("nodes", [0, 200])
def test_a_gap_bounds_what_is_lost(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.milp.SHORT_SEARCH", nodes)
    layer, _ = knapsack(items=20, resources=3)
    values = torch.rand(8, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 1
    best = layer.solve(values).objective
    layer.gap = 0.2
    found = layer.solve(values).objective
    assert (found <= best + 1e-9).all() and (best - found <= 0.2 * found).all()
    assert (found < best - 1e-6).any()


@pytest.mark.parametrize("nodes", [0, 200])
def test_ties_do_not_depend_on_batch_mates_threads_or_earlier_calls(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.milp.SHORT_SEARCH", nodes)
    layer, values = knapsack()
    alone = torch.stack([knapsack()[0](value) for value in values])
    assert torch.equal(layer(values), alone)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(layer(values.flip(0)).flip(0), alone)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_used_layer_can_be_copied(clone):
    layer, values = knapsack()
    expected = layer(values)
    assert torch.equal(clone(layer)(values), expected)


FORK = """
import os, signal, torch
from dslc.runtime import milp
from integer.test_searches import knapsack

milp.SHORT_SEARCH, milp.OPTIONS["threads"] = 0, 4  # as HiGHS chooses on a larger machine
torch.get_num_threads = lambda: 2
layer, values = knapsack(items=25, resources=3)
expected = layer(values)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if torch.equal(layer(values), expected) else 1)
assert os.wait()[1] == 0 and torch.equal(layer(values), expected)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_search(request):
    folder = request.path.parents[1]
    assert subprocess.run([sys.executable, "-c", FORK], cwd=folder, timeout=300).returncode == 0

"""Stopping a search, and using a layer again after one."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc import Status
from dslc.losses import BlackBox, fenchel_young, regret, spo_plus
from dslc.runtime.integer.waiting import watching
from dslc.runtime.simd import interrupts


def knapsack(items=12, resources=2, **options):
    """Equal values tie often, which shows up any state that one solve leaves to the next."""
    rng = np.random.default_rng(0)
    weight = rng.uniform(3, 8, (resources, items))
    take, value = cp.Variable(items, boolean=True), cp.Parameter(items)
    problem = cp.Problem(cp.Maximize(value @ take), [weight @ take <= 0.4 * weight.sum(1)])
    return dslc.compile(problem, **options).eval(), torch.tensor(rng.integers(1, 4, (12, items))).double()


SHARES = np.random.default_rng(0).integers(0, 100, (6, 50))
TARGET = SHARES.sum(1) // 2


def market_split(curved=False, **options):
    """To prove the optimum takes hours, though any point is feasible. No point costs less than 100."""
    x, cost = cp.Variable(50, boolean=True), cp.Parameter(50)
    miss = (cp.sum_squares if curved else cp.norm1)(SHARES @ x - TARGET)
    return dslc.compile(cp.Problem(cp.Minimize(miss + cost @ x + 100)), **options).eval(), torch.zeros(
        50
    ).double()


@pytest.fixture
def few_nodes(monkeypatch):
    """Stops a search at the same place in any run. HiGHS's own search has no limit on nodes."""
    monkeypatch.setattr("dslc.runtime.integer.branching.MOST_NODES", 600)


@pytest.mark.parametrize("curved", [False, True])
def test_a_stopped_search_gives_its_best_point_and_gap(curved):
    layer, cost = market_split(curved, time_limit=1e-9)
    layer.solve(cost)  # loads the kernels
    layer.time_limit = 1.0
    solution = layer.solve(cost)
    x = solution.values.numpy()
    objective = (abs(SHARES @ x - TARGET) ** (1 + curved)).sum() + 100
    assert solution.status == Status.FEASIBLE and solution.timed_out and set(x) == {0, 1}
    assert solution.objective == pytest.approx(objective)
    assert solution.gap == pytest.approx((objective - 100) / objective, abs=1e-6)


@pytest.mark.parametrize("curved", [False, True])
def test_a_stop_without_a_point_names_the_time_limit(curved):
    layer, cost = market_split(curved, time_limit=1e-9)
    solution = layer.solve(cost)
    assert solution.status == Status.NOT_CONVERGED and solution.timed_out
    assert solution.values.isnan().all() and solution.objective.isnan() and solution.gap.isnan()
    with pytest.raises(dslc.SolveError, match=r"NOT_CONVERGED \(the time limit") as raised:
        layer(cost)
    assert raised.value.failures == {(): Status.NOT_CONVERGED}


@pytest.mark.parametrize("on_failure", ["raise", "nan"])
def test_a_call_gives_a_stopped_search_s_point_with_a_warning(few_nodes, on_failure):
    layer, cost = market_split(curved=True, on_failure=on_failure)
    solution = layer.solve(cost)
    assert solution.status == Status.FEASIBLE and not solution.timed_out
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for call in (layer, compiled, BlackBox(layer, 1.0)):
        with pytest.warns(dslc.NotOptimalWarning):
            decision = call(cost)
        assert layer.objective(decision, cost) == pytest.approx(solution.objective)


@pytest.mark.parametrize("loss", [regret, spo_plus, fenchel_young])
def test_a_loss_does_not_take_a_stopped_search_for_the_optimum(few_nodes, loss):
    layer, cost = market_split(curved=True)
    with pytest.raises(dslc.SolveError, match="FEASIBLE") as raised:
        loss(layer, cost + 1e-3, cost)
    assert raised.value.failures == {(): Status.FEASIBLE}
    layer.on_failure = "nan"
    assert loss(layer, cost + 1e-3, cost).isnan()


@pytest.mark.parametrize("curved", [False, True])
def test_ctrl_c_ends_the_searches_of_every_thread(curved, monkeypatch):
    """Were the searches to go on, this test would not end."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    layer, cost = market_split(curved)

    def interrupt_once_there_is_a_point(objective, gap):
        if objective < np.inf:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), watching(interrupt_once_there_is_a_point):
        layer(cost.expand(4, -1))
    for thread in threading.enumerate():
        if isinstance(thread, interrupts._Worker):
            thread.join()
    assert not layer(cost + 1e9).any()


def test_the_caller_keeps_its_own_number_of_threads_for_highs(monkeypatch):
    """HiGHS refuses to run in a thread where it has run with another number."""
    monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", 0)
    layer, values = knapsack()
    x = cp.Variable(integer=True)
    problem = cp.Problem(cp.Minimize(x), [x >= 0.5])

    def alternate():
        return [(layer.solve(values[0]).status, problem.solve(cp.HIGHS, threads=3)) for _ in range(2)]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(alternate).result() == [(Status.OPTIMAL, 1)] * 2


@pytest.mark.parametrize("nodes", [0, 200])
def test_a_stopped_search_leaves_no_trace(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", nodes)
    layer, values = knapsack()
    expected = layer(values)
    layer.time_limit = 1e-9
    assert (layer.solve(values).status == Status.NOT_CONVERGED).all()
    layer.time_limit = 60
    assert torch.equal(layer(values), expected)


@pytest.mark.parametrize("nodes", [0, 200])
def test_a_gap_bounds_what_is_lost(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", nodes)
    layer, _ = knapsack(items=20, resources=3)
    values = torch.rand(8, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 1
    exact = layer.solve(values)
    layer.gap = 0.2
    solution = layer.solve(values)
    best, found = exact.objective, solution.objective
    assert not exact.gap.any() and (solution.gap <= 0.2).all() and (solution.status == Status.OPTIMAL).all()
    assert (found <= best + 1e-9).all() and (best - found <= solution.gap * found + 1e-9).all()
    assert (found < best - 1e-6).any()


@pytest.mark.parametrize("nodes", [0, 200])
def test_ties_do_not_depend_on_batch_mates_threads_or_earlier_calls(nodes, monkeypatch):
    monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", nodes)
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
from dslc.runtime.integer import milp
from tests.runtime.integer.test_searches import knapsack

milp.SHORT_SEARCH = 0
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
    folder = request.path.parents[3]
    assert subprocess.run([sys.executable, "-c", FORK], cwd=folder, timeout=300).returncode == 0

"""A conflict cannot hold, and can without any one of its members. CVXPY's solvers are the judges."""

import pickle
import time
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import torch

import dslc
from dslc.runtime import build
from dslc.runtime.model import diagnosis
from dslc.runtime.model.causes import conflict, simplex, suspects


def labelled(**constraints):
    return [constraint.set_label(name) for name, constraint in constraints.items()]


def compiled(objective, framework="numpy", **constraints):
    return dslc.compile(cp.Problem(cp.Minimize(objective), labelled(**constraints)), framework=framework)


def seeded(seed, kind):
    """A layer, its argument, and a constraint on a free variable for each name. Presolve has work to do."""
    rng = np.random.default_rng(seed)
    n = 6
    A = rng.integers(-3, 4, (8, n)) * (rng.random((8, n)) < 0.5)
    A[1], A[2] = -2 * A[0], np.eye(n)[0] * 3
    E = rng.integers(-2, 3, (3, n)) * (rng.random((3, n)) < 0.6)
    E[0], E[2] = np.eye(n)[1], E[1] + np.eye(n)[1]
    point = rng.integers(0, 4, n)
    limits = A @ point + rng.integers(-4, 5, 8) + 0.5
    centre = point + rng.normal(size=n)

    def constraints(x, limits):
        named = {"cap": A @ x <= limits, "tie": E @ x == E @ point}
        if kind == "conic":
            named["ball"] = cp.norm(x - centre) <= 1.5
            named["near"] = cp.abs(x[:3] - centre[:3]) <= 1
        return named

    x, b = cp.Variable(n, name="x", bounds=[0, 4], integer=kind == "integer"), cp.Parameter(8)
    free = cp.Variable(n, integer=kind == "integer")
    members = {f"x[{i}] >= 0": free[i] >= 0 for i in range(n)} | {
        f"x[{i}] <= 4": free[i] <= 4 for i in range(n)
    }
    for name, whole in constraints(free, limits).items():
        for i in np.ndindex(whole.shape):
            side = whole.expr[i] if i else whole.expr
            members[f"{name}{list(i) or ''}"] = side == 0 if name == "tie" else side <= 0
    return compiled(cp.sum(x), **constraints(x, b)), limits, members, free


def holds(constraints, free):
    problem = cp.Problem(cp.Minimize(0), [*constraints, cp.abs(free) <= 1e3])
    problem.solve(cp.HIGHS if problem.is_lp() else cp.CLARABEL)
    return problem.status == cp.OPTIMAL


@pytest.mark.parametrize("first_try", [60.0, 0.0])
@pytest.mark.parametrize("kind", ["linear", "integer", "conic"])
def test_a_conflict_is_infeasible_and_minimal(monkeypatch, kind, first_try):
    monkeypatch.setattr(conflict, "FIRST_TRY", first_try)
    checked = 0
    for seed in range(12):
        layer, limits, members, free = seeded(seed, kind)
        found = layer.diagnose(limits)
        assert (found.status == dslc.Status.OPTIMAL) == holds(members.values(), free)
        if found.status != dslc.Status.OPTIMAL:
            checked += 1
            assert found.minimal and not holds([members[name] for name in found.conflict], free)
            for left_out in found.conflict:
                assert holds([members[name] for name in found.conflict if name != left_out], free)
    assert checked >= 6


def test_integrality_alone_can_make_a_conflict():
    x = cp.Variable(3, name="x", integer=True, bounds=[-5, 5])
    layer = compiled(cp.sum(x), spare=x[2] >= 1, low=2 * x[0] >= 0.5, high=2 * x[0] <= 1.5)
    assert layer.diagnose().conflict == ["low", "high"]


def test_limits_that_cross_are_named_with_their_values():
    low = cp.Parameter(2)
    x = cp.Variable(2, name="x", bounds=[low, 3])
    assert compiled(cp.sum(x)).diagnose([1.0, 4.5]).conflict == ["x[1] >= 4.5", "x[1] <= 3"]


def test_a_constraint_without_variables_is_a_conflict_by_itself():
    x, p = cp.Variable(nonneg=True), cp.Parameter()
    assert compiled(x, fine=x <= 1, never=0 * x >= p).diagnose(1.0).conflict == ["never"]


def test_the_domain_of_a_function_is_named():
    x = cp.Variable(2, name="x")
    found = compiled(-cp.sum(cp.log(x)), cap=x <= [1, -1]).diagnose()
    assert found.conflict == ["cap[1]", "the domain of log(x)"]


def test_cones_are_named_as_wholes():
    X = cp.Variable((2, 2), name="X", PSD=True)
    found = compiled(cp.trace(X), diagonal=cp.diag(X) <= 1, corner=X[0, 1] == 2).diagnose()
    assert found.conflict == ["diagonal[0]", "diagonal[1]", "corner", "X is semidefinite"]
    x = cp.Variable(3)
    found = compiled(cp.sum(x), cone=cp.SOC(x[0], x[1:]), top=x[0] <= 1, side=x[1:] >= [2, -9]).diagnose()
    assert found.conflict == ["cone", "top", "side[0]"]


def test_a_conflict_finer_than_the_tolerance_of_highs_is_found():
    x = cp.Variable(3, name="x", nonneg=True)
    found = compiled(cp.sum(x), cap=x <= 1e-9, need=x[0] + x[1] >= 3e-9).diagnose()
    assert found.conflict == ["cap[0]", "cap[1]", "need"]


@pytest.mark.parametrize("first_try", [60.0, 0.0])
def test_a_long_chain_needs_no_solve_for_each_member(monkeypatch, first_try):
    monkeypatch.setattr(conflict, "FIRST_TRY", first_try)
    monkeypatch.delattr(conflict._Search, "by_deletion")
    x = cp.Variable(2000, name="x")
    found = compiled(0, first=x[0] == 0, step=cp.diff(x) <= 1, last=x[1500] >= 1501).diagnose()
    assert found.minimal and found.conflict == ["first", *(f"step[{i}]" for i in range(1500)), "last"]
    assert str(found).endswith("and 1,462 more")


def test_the_certificate_narrows_a_large_model_to_the_rows_around_its_conflict(monkeypatch):
    sizes = []

    def simplex_on_few_rows(form, theta, deadline):
        sizes.append(form.b.shape[0])
        too_slow = simplex.Verdict(dslc.Status.NOT_CONVERGED)
        return simplex.relaxed_verdict(form, theta, deadline + 60) if sizes[-1] < 200 else too_slow

    monkeypatch.setattr(conflict, "FIRST_TRY", 0.0)
    monkeypatch.setattr(conflict, "relaxed_verdict", simplex_on_few_rows)
    monkeypatch.setattr(conflict, "presolved_verdict", lambda *_: simplex.Verdict(dslc.Status.NOT_CONVERGED))
    monkeypatch.setattr(suspects, "COUNTS", (20,))
    monkeypatch.delattr(conflict._Search, "by_deletion")
    x = cp.Variable(2000, name="x", bounds=[0, 10])
    found = compiled(cp.sum(x), step=cp.diff(x) <= 1, low=x[700] <= 1, high=x[703] >= 5).diagnose()
    assert found.minimal and found.conflict == ["step[700]", "step[701]", "step[702]", "low", "high"]
    assert sizes[0] > 2000


def test_a_search_without_time_claims_nothing():
    layer, limits, _, _ = seeded(0, "conic")
    layer.time_limit = 1e-9
    found = layer.diagnose(limits)
    assert found.status == dslc.Status.INFEASIBLE and not found.minimal


@pytest.mark.parametrize("kind", ["linear", "quadratic", "conic", "integer"])
def test_the_variables_that_run_away_are_named(kind):
    x, y = cp.Variable(3, name="x", nonneg=True), cp.Variable(name="y", integer=kind == "integer")
    extra = {"quadratic": cp.square(x[2]), "conic": cp.norm(cp.hstack([x[2], 1])) * 9}.get(kind, x[2])
    found = compiled(extra - x[0], link=x[0] == 2 * y, cap=x[1] <= 3, small=cp.abs(x[2]) <= 7).diagnose()
    assert (found.status, found.ray, found.conflict) == (dslc.Status.UNBOUNDED, ["x[0]", "y"], [])


def test_a_ray_along_a_cone_blames_no_variable_that_is_merely_free():
    x = cp.Variable(4, name="x")
    found = compiled(
        -x[0], cone=cp.norm(x[[0, 2]]) <= x[1], small=cp.abs(x[2]) <= 7, cap=x[3] <= 3
    ).diagnose()
    assert found.ray == ["x[0]", "x[1]"]


def dispatch(framework):
    x, demand = cp.Variable(2, name="x", bounds=[0, np.array([9, 2])]), cp.Parameter()
    return compiled(cp.sum(x), framework, need=cp.sum(x) >= demand, first=x[0] <= 1)


@pytest.mark.parametrize("framework", ["torch", "numpy", "jax"])
def test_an_error_names_the_cause_of_its_first_failure(framework):
    layer = dispatch(framework)
    assert layer.diagnose(5.0).conflict == ["need", "first", "x[1] <= 2"]
    assert layer.diagnose(1.0).status == dslc.Status.OPTIMAL
    with pytest.raises(dslc.SolveError) as caught:
        layer(np.array([1.0, 5.0]))
    copied = pickle.loads(pickle.dumps(caught.value))
    assert "In instance 1:" in str(copied) and str(copied).endswith("need\n  first\n  x[1] <= 2")
    assert copied.failures == {(1,): dslc.Status.INFEASIBLE}
    with pytest.raises(dslc.InputError, match="one instance"):
        layer.diagnose(np.ones(2))


def test_an_error_that_is_only_caught_looks_for_no_cause(monkeypatch):
    calls = []
    monkeypatch.setattr(
        conflict, "find_conflict", lambda *args: calls.append(args[1].tolist()) or ([], False)
    )
    demand = torch.tensor([1.0, 5.0], dtype=torch.float64)
    with pytest.raises(dslc.SolveError) as caught:
        dispatch("torch")(demand)
    demand[1] = 0.0
    assert not calls
    assert str(caught.value) == str(caught.value) and calls == [[5.0]]


def test_a_saved_layer_keeps_its_names_and_one_without_them_recovers_most(tmp_path):
    layer = dispatch("numpy")
    layer.save(tmp_path / "layer.safetensors")
    old = build(replace(layer.program, stated=None), framework="numpy")
    for other in (dslc.load(tmp_path / "layer.safetensors"), old):
        assert other.diagnose(5.0).conflict == ["need", "first", "x[1] <= 2"]


def test_compiling_a_kernel_does_not_count_towards_the_limit(monkeypatch):
    x = cp.Variable(3, name="x")
    layer = compiled(cp.sum(x), ball=cp.norm(x) <= 1, far=x[0] >= 2, idle=x[1] <= 5, spare=x[2] <= 5)
    solve, clock, kernels = conflict.IntegerSolver.solve, time.monotonic, []

    def compiling_first(*arguments):
        kernels[:] = ["one"]
        return solve(*arguments)

    monkeypatch.setattr(conflict.IntegerSolver, "solve", compiling_first)
    monkeypatch.setattr(conflict.jit, "kernels_loaded", kernels.__len__)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 2 * diagnosis.SECONDS * len(kernels))
    found = layer.diagnose()
    assert (found.conflict, found.minimal) == (["ball", "far"], True)

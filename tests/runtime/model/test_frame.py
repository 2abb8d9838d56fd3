"""`to_frame` gives values, duals, reduced costs and slacks by label."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import linprog

import dslc
from dslc.runtime import build

MODEL = """
set P = {"00049", "buns"}
param hours
var x[P] >= 0
maximize 3 * x["00049"] + x["buns"]
subject to
    oven: sum(x) <= hours
    cap: x[p] <= 10 for p in P
"""


def column(frame, name, heading):
    return frame[frame["name"] == name][heading].to_numpy()


@pytest.mark.parametrize("framework", ["torch", "numpy", "jax"])
def test_each_entry_has_a_row_under_its_label(tmp_path, framework):
    (tmp_path / "m.dsl").write_text(MODEL)
    solution = dslc.compile(tmp_path / "m.dsl", framework=framework).solve(np.array([4.0, -1.0]))
    frame = solution.to_frame(["Mon", "Tue"])
    assert list(frame) == ["instance", "kind", "name", "label", "value", "dual", "slack"]
    assert frame["instance"].tolist() == ["Mon"] * 6 + ["Tue"] * 6
    assert frame["label"].tolist()[:7] == ["optimal", "00049", "buns", "", "00049", "buns", "infeasible"]
    nan = np.nan
    expected = [[12, nan, nan], [4, 0, nan], [0, -2, nan], [nan, 3, 0], [nan, 0, 6], [nan, 0, 10]]
    numbers = frame[["value", "dual", "slack"]].to_numpy()
    assert numbers[:6] == pytest.approx(np.array(expected), abs=1e-5, nan_ok=True)
    assert np.isnan(numbers[6:]).all()
    with pytest.raises(dslc.InputError, match="1 names for 2"):
        solution.to_frame(["Mon"])


@pytest.mark.parametrize("seed", range(5))
def test_reduced_costs_and_slacks_are_those_of_highs_despite_presolve(seed):
    rng = np.random.default_rng(seed)
    A, c = rng.normal(size=(5, 6)), rng.normal(size=6)
    A[1], A[2] = 2 * A[0], 3 * np.eye(6)[0]
    lower, upper = np.array([-1, 0.5, -1, -1, -1, -1]), np.array([1, 0.5, 1, 1, 1, 1])
    b = rng.uniform(1, 2, 5)
    x, cost = cp.Variable(6, name="x", bounds=[lower, upper]), cp.Parameter(6)
    layer = dslc.compile(
        cp.Problem(cp.Minimize(cost @ x), [(A @ x <= b).set_label("rows")]), framework="numpy"
    )
    frame = layer.solve(c).to_frame()
    expected = linprog(c, A, b, bounds=np.column_stack([lower, upper]))
    assert column(frame, "x", "dual") == pytest.approx(
        expected.lower.marginals + expected.upper.marginals, abs=1e-6
    )
    assert column(frame, "rows", "dual") == pytest.approx(-expected.ineqlin.marginals, abs=1e-6)
    assert column(frame, "rows", "slack") == pytest.approx(expected.slack, abs=1e-6)


def test_the_slack_of_a_function_is_as_written_and_outlives_its_argument():
    x, limit = cp.Variable(2, bounds=[3, 4]), cp.Parameter()
    constraints = [(cp.norm(x - [0, -1]) <= limit).set_label("ball"), (cp.abs(x) + 1 <= 9).set_label("box")]
    given = torch.tensor(7.0, dtype=torch.float64)
    solution = dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)), constraints)).solve(given)
    given += 100
    assert solution.to_frame()["slack"].tolist()[3:] == pytest.approx([2, 5, 5])


def test_a_nearest_decision_shows_what_it_violates():
    x, demand = cp.Variable(2, name="x", bounds=[0, 2], integer=True), cp.Parameter()
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [(cp.sum(x) == demand).set_label("need")])
    frame = dslc.compile(problem, on_failure="nearest").solve(7.0).to_frame()
    assert column(frame, "violation", "value") == pytest.approx([3])
    assert column(frame, "need", "slack") == pytest.approx([-3]) and frame["dual"].isna().all()


def test_a_program_without_its_stated_model_gives_all_but_slacks(tmp_path):
    (tmp_path / "m.dsl").write_text(MODEL)
    layer = dslc.compile(tmp_path / "m.dsl", framework="numpy")
    frame = build(replace(layer.program, stated=None), framework="numpy").solve(4.0).to_frame()
    assert frame["dual"].tolist()[1:] == pytest.approx([0, -2, 3, 0, 0], abs=1e-6)
    assert frame["slack"].isna().all()

"""A quick share of the random problems. `python -m benchmarks.random_problems` runs 10,000."""

import numpy as np
import pytest

import dslc
from benchmarks import random_problems
from benchmarks.random_problems import RIGHT, judge


@pytest.mark.parametrize("seed", [*range(100), 264, 613, 858, 1398, 1696, 1856])
def test_status_objective_duals_and_gradients_are_right(seed):
    assert judge(seed) == RIGHT


def test_the_judge_notices_a_solver_of_the_wrong_problem(monkeypatch):
    build = random_problems.model
    monkeypatch.setattr(random_problems, "model", lambda data: build(data | {"f": data["f"] * 1.5}))
    solvable = [s for s in range(0, 40, 5) if np.abs(random_problems.generate(s).numbers["f"]).max() > 0.1]
    assert solvable and all(judge(seed) != RIGHT for seed in solvable)
    assert random_problems.reference(random_problems.generate(2).numbers)[0] == dslc.Status.INFEASIBLE

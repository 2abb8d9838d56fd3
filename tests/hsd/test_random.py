"""A quick share of the random problems. `python -m benchmarks.random_problems` runs 10,000."""

import pytest

from benchmarks import random_problems
from benchmarks.random_problems import RIGHT, judge


@pytest.mark.parametrize("seed", [*range(100), 264, 613, 858, 1398, 1696, 1856, 2581, 2950, 3280, 12245])
def test_status_objective_duals_and_gradients_are_right(seed):
    assert judge(seed) == RIGHT


def test_the_judge_notices_a_solver_of_the_wrong_problem(monkeypatch):
    build = random_problems.model
    monkeypatch.setattr(random_problems, "model", lambda data: build(data | {"f": data["f"] * 1.01}))
    assert sum("objective is" in judge(seed) for seed in range(0, 40, 5)) >= 4

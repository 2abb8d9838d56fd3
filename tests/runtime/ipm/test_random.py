"""A quick share of the random problems. `python -m benchmarks.random_problems` runs them all."""

import pytest

import dslc
from benchmarks import hard_problems, random_problems
from benchmarks.random_problems import RIGHT, judge


@pytest.mark.parametrize(
    "seed",
    [
        *range(100),
        264,
        613,
        858,
        1398,
        1696,
        1856,
        2581,
        2950,
        3280,
        12245,
        30783,
        700821,
        701313,
        704733,
        33078,
        40598,
        102382,
        107242,
        109370,
        300320,
        301930,
        508663,
    ],
)
def test_status_objective_duals_and_gradients_are_right(seed):
    assert judge(seed) == RIGHT


@pytest.mark.parametrize("seed", [*range(100), 142, 817, 1867, 4507, 103717, 604477, 808507])
def test_each_entry_of_the_point_and_the_gradient_is_right_on_hard_numbers(seed):
    assert hard_problems.judge(seed) == RIGHT


def test_the_judge_of_entries_notices_a_wrong_point_and_a_wrong_gradient(monkeypatch):
    build, solve = hard_problems.model, dslc.Layer.solve

    def steeper(layer, *inputs):
        return solve(layer, *(value + 0.01 * (value - value.detach()).nan_to_num() for value in inputs))

    with monkeypatch.context() as patch:
        patch.setattr(dslc.Layer, "solve", steeper)
        assert sum("gradient" in hard_problems.judge(seed) for seed in range(2, 40, 5)) >= 4
    monkeypatch.setattr(hard_problems, "model", lambda data: build(data | {"upper": data["upper"] * 0.9999}))
    assert sum("entry" in hard_problems.judge(seed) for seed in range(0, 40, 5)) >= 4


def test_the_judge_notices_a_solver_of_the_wrong_problem(monkeypatch):
    build = random_problems.model
    monkeypatch.setattr(random_problems, "model", lambda data: build(data | {"f": data["f"] * 1.01}))
    assert sum("objective is" in judge(seed) for seed in range(0, 40, 5)) >= 4

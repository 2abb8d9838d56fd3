"""A quick share of the random integer models. `python -m benchmarks.random_problems` runs them all."""

from dataclasses import replace

import pytest

from benchmarks import random_integers
from benchmarks.random_integers import RIGHT, judge


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_status_point_and_objective_are_right(either_search, first):
    assert {seed: verdict for seed in range(first, first + 20) if (verdict := judge(seed)) != RIGHT} == {}


@pytest.mark.parametrize("seed", [2813, 4238, 4207])
def test_squares_count_beside_huge_costs_and_so_does_a_tiny_empty_row(seed):
    assert judge(seed) == RIGHT


def test_the_judge_notices_a_budget_that_is_exceeded_by_1(monkeypatch):
    solve = random_integers.solve
    monkeypatch.setattr(
        random_integers, "solve", lambda case, *rest: solve(replace(case, h=case.h + 1), *rest)
    )
    assert "a row is broken by 1" in map(judge, range(3, 60, 5))

"""Models from operations research, each against a published optimum or another method."""

from itertools import combinations, pairwise, permutations, product
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog

import dslc

TEXTBOOK = Path(__file__).parents[2] / "examples" / "models" / "textbook"


def diet(price):
    content = [[110, 205, 160, 160, 420, 260], [4, 32, 13, 8, 4, 14], [2, 12, 54, 285, 22, 80]]
    return linprog(
        price, -np.array(content), [-2000, -55, -800], bounds=[(0, k) for k in (4, 3, 2, 8, 2, 2)]
    ).fun


def facility(rent):
    sites, homes = np.array([[0, 0], [6, 1], [3, 7]]), np.array([[1, 1], [5, 0], [7, 3], [2, 6], [4, 4]])
    distance = np.linalg.norm(sites[:, None] - homes, axis=2)
    choices = [list(chosen) for count in (1, 2, 3) for chosen in combinations(range(3), count)]
    return min(rent[chosen].sum() + distance[chosen].min(axis=0).sum() for chosen in choices)


def knapsack(value):
    loads = [take for take in product((0, 1), repeat=5) if np.dot([1, 4, 12, 2, 1], take) <= 15]
    return max(value @ take for take in loads if take[1] <= take[2])


def portfolio(gain, covariance):
    hold = cp.Variable(3, nonneg=True)
    return cp.Problem(cp.Maximize(gain @ hold - cp.quad_form(hold, covariance)), [cp.sum(hold) == 1]).solve()


def tour(miles):
    return min(sum(miles[leg] for leg in pairwise((0, *order, 0))) for order in permutations(range(1, 5)))


OPTIMA = {
    "assignment": lambda time: time[linear_sum_assignment(time)].sum(),
    "blending": 475_000 / 27,
    "diet": diet,
    "facility": facility,
    "knapsack": knapsack,
    "lot_sizing": 864,
    "max_flow": 23,
    "portfolio": portfolio,
    "project": 2 + 4 + 10 + 7 + 3,
    "staffing": 23,
    "tour": tour,
    "transport": 153.675,
}


@pytest.mark.parametrize("path", sorted(TEXTBOOK.glob("*.dsl")), ids=lambda path: path.stem)
def test_optimum(path):
    layer, expected = dslc.compile(path), OPTIMA[path.stem]
    if callable(expected):
        expected = expected(*(parameter.default for parameter in layer.program.parameters))
    assert layer.solve().objective.item() == pytest.approx(expected, rel=1e-6, abs=1e-7)

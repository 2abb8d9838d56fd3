"""Small dense QPs whose matrices are inputs."""

from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks.models import Workload


def safety(size: int, walls: int) -> Workload:
    """A safety filter: the nearest action inside a polytope that changes with every instance."""
    act, wish = cp.Variable(size, name="act"), cp.Parameter(size, name="wish")
    wall = cp.Parameter((walls, size), name="wall")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(act - wish) / 2), [wall @ act <= 1])

    def draw(rng: np.random.Generator, batch: int) -> list[np.ndarray]:
        return [rng.normal(size=(batch, size)), rng.normal(size=(batch, walls, size))]

    return Workload(problem, dict.fromkeys([wish, wall], (0, 0)), [act], draw)


def optnet(size: int) -> Workload:
    """OptNet's layer, in which every number of a QP is an input."""
    x, q, h = cp.Variable(size, name="x"), cp.Parameter(size, name="q"), cp.Parameter(size, name="h")
    Q, G = cp.Parameter((size, size), name="Q", PSD=True), cp.Parameter((size, size), name="G")
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, Q) / 2 + q @ x), [G @ x <= h])

    def draw(rng: np.random.Generator, batch: int) -> list[np.ndarray]:
        root, rows = rng.normal(size=(2, batch, size, size))
        hessian = root @ root.mT / size + 0.1 * np.eye(size)
        return [hessian, rng.normal(size=(batch, size)), rows, rng.uniform(0.1, 1, (batch, size))]

    return Workload(problem, dict.fromkeys([Q, q, G, h], (0, 0)), [x], draw)


DENSE = {
    f"safety{size}x{walls}": partial(safety, size, walls) for size, walls in ((2, 4), (10, 25), (10, 200))
}
DENSE |= {f"optnet{size}": partial(optnet, size) for size in (10, 50, 200)}

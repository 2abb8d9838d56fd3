"""How long `layer.diagnose` takes to name a conflict.

    python -m benchmarks.conflicts [--rows 100000] [--only roster chain]

Times are process CPU times of one run. That of `diagnose` includes a solve.
"""

import argparse
import time
from collections.abc import Callable

import cvxpy as cp
import numpy as np

import dslc
from benchmarks.language import grid, vectorised
from benchmarks.timing import show


def roster(_: int) -> cp.Problem:
    """Binary shifts for 18 nurses over 14 days. Each shift needs a senior, and one day has only two."""
    rng = np.random.default_rng(0)
    nurses, days, seniors = 18, 14, 6
    work = cp.Variable((nurses, days, 3), name="work", boolean=True)
    shifts = cp.sum(work, axis=2)
    constraints = [
        cp.sum(work, axis=0) >= rng.integers(2, 5, (days, 3)),
        cp.sum(work[:seniors], axis=0) >= 1,
        shifts <= 1,
        cp.sum(shifts, axis=1) <= 10,
        work[:, :-1, 2] + work[:, 1:, 0] + work[:, 1:, 1] <= 1,
        *(cp.sum(shifts[:, day : day + 6], axis=1) <= 5 for day in range(days - 5)),
        shifts[: seniors - 2, 5] == 0,
    ]
    return cp.Problem(cp.Minimize(rng.uniform(20, 40, nurses) @ cp.sum(shifts, axis=1)), constraints)


def inventory(rows: int, order: float = 400.0, plant: float = 8.0) -> cp.Problem:
    """Products share a plant for 50 weeks. One of them has an order that it cannot build up to in time."""
    rng = np.random.default_rng(0)
    products, weeks = rows // 50, 50
    make = cp.Variable((products, weeks), name="make", bounds=[0, 12])
    stock = cp.Variable((products, weeks + 1), name="stock", nonneg=True)
    demand = rng.uniform(2, 10, make.shape)
    demand[7, 30] = order
    constraints = [
        stock[:, 0] == 0,
        cp.diff(stock, axis=1) == make - demand,
        cp.sum(make, axis=0) <= plant * products,
    ]
    return cp.Problem(cp.Minimize(cp.sum(make) + 0.1 * cp.sum(stock)), constraints)


def plant(rows: int) -> cp.Problem:
    """The same, but it is the plant that is too small for all the products together."""
    return inventory(rows, order=5.0, plant=5.9)


def battery(rows: int) -> cp.Problem:
    """A store that is charged slowly runs empty in a spell of high demand."""
    rng = np.random.default_rng(0)
    charge = cp.Variable(rows, name="charge", bounds=[0, 1])
    level = cp.Variable(rows + 1, name="level", bounds=[0, 5])
    demand = rng.uniform(0, 1.2, rows)
    demand[rows // 2 : rows // 2 + 8] = 1.9
    constraints = [level[0] == 5, cp.diff(level) == charge - demand]
    return cp.Problem(cp.Minimize(rng.random(rows) @ charge), constraints)


def network(rows: int) -> cp.Problem:
    """A unit of flow must cross a grid whose arcs each carry less than half of it."""
    problem = vectorised(*grid(2 * rows))
    (flow,) = problem.variables()
    return cp.Problem(cp.Minimize(cp.sum(flow)), [*problem.constraints, flow <= 0.4])


def chain(rows: int) -> cp.Problem:
    """A level that rises by at most 1 a step cannot reach its target. Every row is in the conflict."""
    level = cp.Variable(rows, name="level")
    return cp.Problem(
        cp.Minimize(cp.sum(level)), [level[0] == 0, cp.diff(level) <= 1, level[-1] >= 1.1 * rows]
    )


MODELS: dict[str, Callable[[int], cp.Problem]] = {
    f.__name__: f for f in (roster, inventory, battery, network, chain, plant)
}


def measure(name: str, rows: int) -> list[object]:
    layer = dslc.compile(MODELS[name](rows), framework="numpy")
    started = time.process_time()
    layer.solve()
    solved = time.process_time()
    found = layer.diagnose()
    diagnosed = time.process_time()
    size = f"{layer.program.form.b.shape[0]:,}"
    members = f"{len(found.conflict):,}{'' if found.minimal else ', not proved minimal'}"
    return [name, size, members, solved - started, diagnosed - solved]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    for name in arguments.only:  # this loads the kernels and HiGHS
        measure(name, 1000)
    rows = [measure(name, arguments.rows) for name in arguments.only]
    show("Conflicts", ["model", "rows", "names in the conflict", "solve, s", "diagnose, s"], rows)


if __name__ == "__main__":
    main()

"""What `dslc.train` saves on least squares with its defaults, beside PyEPO, and how its cost grows.

    python -m benchmarks.learning energy --data path/to/data     # the folder that holds energy/
    python -m benchmarks.learning synthetic pyepo inventory growth

Each line is a mean over the seeds. Times are CPU seconds for one call of `train`.
"""

import argparse
import os
import sys
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

import dslc
from examples import energy

from . import models

sys.path.append(str(Path(__file__).parents[1] / "examples"))  # its scripts import each other by name

import synthetic
from experiment import least_squares

SAMPLES = 1000  # each to train, validate and test
PYEPO_EPOCHS = 10


def timed(*arguments: Any, **options: Any) -> tuple[dslc.Policy, float]:
    started = time.process_time()
    policy = dslc.train(*arguments, progress=False, **options)
    return policy, time.process_time() - started


def summary(runs: Sequence[tuple[dslc.Policy, float]]) -> str:
    reports = [policy.report for policy, _ in runs]
    trained = np.mean([report.trained.regret for report in reports])
    baseline = np.mean([report.least_squares.regret for report in reports])
    shares = ", ".join(f"{report.saving.share:.1%}" for report in reports)
    return (
        f"least squares {baseline:,.2f}, trained {trained:,.2f}, "
        f"saving {1 - trained / baseline:.1%} ({shares}), "
        f"significant on {sum(report.saving.significant for report in reports)} seeds, "
        f"at most {max(seconds for _, seconds in runs):.1f} s"
    )


def irish_prices(options: argparse.Namespace) -> Iterator[str]:
    if options.data is None:
        sys.exit("the Irish prices need --data or DSLC_DATA: see docs/results.md")
    folder = Path(options.data) / "energy"
    with np.load(folder / "prices.npz") as file:
        features, prices = file["features"], file["prices"].clip(0)
    schedule = energy.scheduling_problem(energy.read_load(folder / "load1.txt"))
    tasks = {"battery": (models.battery(energy.SLOTS).problem, {"initial": 2.0}), "load 1": (schedule, None)}
    for name, (problem, known) in tasks.items():
        layer, split = dslc.compile(problem), tuple(energy.SPLITS.values())
        runs = [timed(layer, features, prices, known=known, split=split, seed=seed) for seed in options.seeds]
        yield f"{name}: {summary(runs)}"


def synthetic_cases(options: argparse.Namespace) -> Iterator[tuple[str, synthetic.Task, list[Any]]]:
    """For each problem and degree, every seed's features and costs."""
    tasks = {"path": synthetic.shortest_path(), "knapsack": synthetic.knapsack()}
    for (name, task), degree in product(tasks.items(), options.degrees):
        size = task.decisions.shape[1]
        yield (
            f"{name} {degree}",
            task,
            [synthetic.generate(size, degree, 3 * SAMPLES, s) for s in options.seeds],
        )


def synthetic_costs(options: argparse.Namespace) -> Iterator[str]:
    """The test samples are judged by enumeration, as PyEPO's are. So `train` gets only a token one."""
    seen, test = slice(2 * SAMPLES + 1), slice(2 * SAMPLES, None)
    for name, task, data in synthetic_cases(options):
        layer, rows = dslc.compile(task.problem), []
        for seed, (features, costs) in zip(options.seeds, data):
            policy, seconds = timed(
                layer, features[seen], costs[seen], split=(SAMPLES, SAMPLES, 1), seed=seed
            )
            baseline = least_squares(features[:SAMPLES], costs[:SAMPLES])
            forecasts = baseline(features[test]), policy.forecast(features[test]).float()
            regrets = [task.regret(forecast, costs[test]) for forecast in forecasts]
            rows.append([*regrets, policy.report.kept_least_squares, seconds])
        baseline, trained, kept, seconds = np.mean(rows, 0)
        yield f"{name}: least squares {baseline:.3f}, trained {trained:.3f}, kept {kept:.0%}, {seconds:.1f} s"


def pyepo(options: argparse.Namespace) -> Iterator[str]:
    for name, task, data in synthetic_cases(options):
        regrets: dict[str, list[float]] = {}
        for seed, both in zip(options.seeds, data):
            features, costs = (part.split(SAMPLES) for part in both)
            for method, loss in synthetic.pyepo_methods(task, costs[0], task.best(costs[0])):
                regret = synthetic.tuned_regret(task, loss, features, costs, PYEPO_EPOCHS, seed)
                regrets.setdefault(method, []).append(regret)
        yield f"{name}: " + ", ".join(f"{method} {np.mean(values):.3f}" for method, values in regrets.items())


def inventory(options: argparse.Namespace) -> Iterator[str]:
    """A week's orders are placed in advance. Stock carries over, and what is lacking is bought in a rush."""
    order, stock, rush = (cp.Variable(7, name=name, nonneg=True) for name in ("order", "stock", "rush"))
    demand = cp.Parameter(7, name="demand", nonneg=True)
    balance = cp.hstack([np.zeros(1), stock[:-1]]) + order + rush - stock == demand
    cost = cp.sum(order + 0.2 * stock + 4 * rush)
    layer, runs = dslc.compile(cp.Problem(cp.Minimize(cost), [balance, order <= 45])), []
    for seed in options.seeds:
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(SAMPLES, 4))
        demands = 30 + 3 * features @ rng.normal(size=(4, 7)) + 6 * rng.normal(size=(SAMPLES, 7))
        runs.append(timed(layer, features, demands.clip(0), commit=["order"], seed=seed))
    yield f"inventory: {summary(runs)}"


def growth(options: argparse.Namespace) -> Iterator[str]:
    """The memory is the peak of what Python and NumPy allocate, in a call of one epoch a run."""
    task = synthetic.shortest_path()
    layer = dslc.compile(task.problem)
    for samples in (3_000, 30_000):
        data = synthetic.generate(task.decisions.shape[1], 4, samples, options.seeds[0])
        timed(layer, *data, epochs=1)  # a first call also imports modules and loads kernels
        tracemalloc.start()
        timed(layer, *data, epochs=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        policy, seconds = timed(layer, *data)
        epochs = sum(len(curve.regrets) - 1 for curve in policy.report.curves)
        yield f"{samples:,} samples: {seconds:.1f} s for {epochs} epochs, {peak / 1e6:.1f} MB"


PARTS = {
    "energy": irish_prices,
    "synthetic": synthetic_costs,
    "pyepo": pyepo,
    "inventory": inventory,
    "growth": growth,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--data", default=os.environ.get("DSLC_DATA"))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--degrees", type=int, nargs="+", default=range(1, 7))
    options = parser.parse_args()
    for part in options.parts:
        for line in PARTS[part](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()

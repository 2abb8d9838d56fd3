"""Mandi and Guns' comparison on energy-aware scheduling, with ProjectNet and dslc's default added.

    python examples/energy_methods.py --data path/to/energy --load 1

The data and the protocol are those of energy.py. Every method has its learning rate tuned in the same way.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
import torch
from energy import Days, Judge, Loss, read_options, run_seeds, schedule_cost, scheduling_problem, tune
from experiment import Results, show

import dslc
from dslc.losses import spo_plus

QPTL_WEIGHTS = (1e-5, 1e3)  # the paper's, and one as large as the tasks' costs


def methods(problem: cp.Problem, days: Days, quick: bool) -> Iterator[tuple[str, Loss]]:
    """All but two-stage learn through the relaxation."""
    layer, optimum = dslc.compile(problem), dslc.compile(problem, smoothing=0)(days.prices)
    published = dslc.compile(problem, cutoff=0.1, damping=1e-6)

    def spo(forecast: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        return spo_plus(layer, forecast, days.prices[batch], optimum=optimum[batch], relax=True)

    yield "two-stage", lambda forecast, batch: (forecast - days.prices[batch]) ** 2
    for weight in QPTL_WEIGHTS:
        regularised = cp.Minimize(
            problem.objective.expr + weight / 2 * cp.sum_squares(problem.variables()[0])
        )
        qptl = dslc.compile(cp.Problem(regularised, problem.constraints))
        yield (
            f"QPTL, Q = {weight:g} I",
            lambda forecast, batch, qptl=qptl: layer.objective(qptl(forecast), days.prices[batch]),
        )
    yield "SPO", spo
    yield "HSD, the paper's", lambda forecast, batch: layer.objective(published(forecast), days.prices[batch])
    yield "HSD, default", schedule_cost(layer, days)
    network = dslc.compile(problem, target="projectnet").fit(days.prices, updates=2 if quick else 100)
    yield "ProjectNet", schedule_cost(network, days)


def main(arguments: list[str] | None = None) -> Results:
    options, load, days = read_options(__doc__, arguments)
    problem, seen, test = scheduling_problem(load), days["train"], days["test"]
    layer, results = dslc.compile(problem), {}
    validation, judge = Judge(layer, days["validation"]), Judge(layer, test)
    for name, loss in methods(problem, seen, options.quick):
        rate = options.rate or tune(loss, seen, validation, options.epochs)
        forecasters, seconds = run_seeds(loss, seen, rate, options.epochs, options.seeds)
        regrets = np.array([judge(forecaster) for forecaster in forecasters])
        errors = [
            ((forecaster(test.features) - test.prices) ** 2).mean().item() for forecaster in forecasters
        ]
        medians = np.median(regrets, axis=1)
        results[name] = {
            "rate": rate,
            "MSE": np.mean(errors),
            "median regret": medians.mean(),
            "its deviation": medians.std(),
            "mean regret": regrets.mean(),
            "CPU s": seconds,
        }
    title = "Generated test days" if options.quick else f"Test days of load {options.load}"
    return show(f"{title}, mean of {options.seeds} seeds", "method", results)


if __name__ == "__main__":
    main()

"""ProjectNet against projected gradient descent (PGD) on matching: fitted at 5 steps, run for up to 35.

    python examples/matching.py --plot matching.png

An unfitted ProjectNet layer is PGD, so both sides spend the same projections. Regret is of feasible points.
"""

import math
from typing import Any

import cvxpy as cp
import numpy as np
import torch
from experiment import Results, parser, progress, save_figure, show
from scipy.optimize import linear_sum_assignment

import dslc

FITTED, STEPS = 5, (5, 10, 15, 20, 25, 30, 35)
STEP_FACTORS = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # multiples of the default step, which tuned PGD chooses from


def matching_layer(side: int, step_factor: float = 1.0) -> dslc.Layer:
    pair, weight = cp.Variable((side, side), nonneg=True), cp.Parameter((side, side))
    problem = cp.Problem(cp.Maximize(cp.vdot(weight, pair)), [cp.sum(pair, axis) <= 1 for axis in (0, 1)])
    layer = dslc.compile(problem, target="projectnet", steps=FITTED)
    layer.schedule.level[0] = math.log(step_factor)
    return layer


def regret(layer: dslc.Layer, weights: torch.Tensor, steps: int) -> float:
    """The mean, as a percentage of the best matching's weight."""
    best = np.array([w[linear_sum_assignment(w, maximize=True)].sum() for w in weights.numpy()])
    layer.steps = steps
    return 100 * (1 - layer.objective(layer.eval()(weights), weights).numpy() / best).mean()


def main(arguments: list[str] | None = None) -> Results:
    options = parser(__doc__, plots=True).parse_args(arguments)
    side, updates = (10, 20) if options.quick else (50, 200)
    torch.manual_seed(0)
    seen, validation, test = torch.rand(320, side, side, dtype=torch.float64).split([256, 32, 32])
    tuned = min(STEP_FACTORS, key=lambda factor: regret(matching_layer(side, factor), validation, FITTED))
    layers = {
        "PGD": matching_layer(side),
        f"PGD, step times {tuned}": matching_layer(side, tuned),
        "ProjectNet": matching_layer(side).fit(seen, updates=updates),
    }
    results = {
        steps: {name: regret(layer, test, steps) for name, layer in layers.items()}
        for steps in progress(STEPS, "Testing")
    }

    def regrets(axes: Any) -> None:
        for name in layers:
            axes.semilogy(STEPS, [row[name] for row in results.values()], "o-", label=name)
        axes.set(xlabel="steps", ylabel="regret, %")
        axes.legend()

    def gains(axes: Any) -> None:
        for name in list(layers)[:-1]:
            axes.plot(STEPS, [100 * (1 - row["ProjectNet"] / row[name]) for row in results.values()], "o-")
        axes.set(xlabel="steps", ylabel="regret that ProjectNet saves, %")

    save_figure(options.plot, [regrets, gains])
    return show(f"Regret on {side} by {side} matchings, %", "steps", results, digits=3)


if __name__ == "__main__":
    main()

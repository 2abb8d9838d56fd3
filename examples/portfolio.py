"""A portfolio under a limit on its risk, whose forecast of returns is trained through the decision.

    python examples/portfolio.py

The returns are generated, after Elmachtoub and Grigas. At degree 1 their mean is linear in the features,
so least squares fits the right model. At a higher degree no linear forecast is right.
"""

import copy

import cvxpy as cp
import numpy as np
import torch
from experiment import Results, least_squares, parser, progress, show, train
from torch import Tensor

import dslc
from dslc.losses import regret

ASSETS, FEATURES, FACTORS = 20, 5, 4
RATES = (0.001, 0.003, 0.01, 0.03)
ALLOWANCE = 1.5  # the limit on volatility, as a multiple of that of equal weights


def portfolio(root: np.ndarray) -> cp.Problem:
    """The returns' covariance is root'root."""
    weights, returns = cp.Variable(ASSETS, nonneg=True), cp.Parameter(ASSETS)
    limit = ALLOWANCE * np.linalg.norm(root.mean(1))
    return cp.Problem(
        cp.Maximize(returns @ weights), [cp.sum(weights) == 1, cp.norm(root @ weights) <= limit]
    )


def generate(degree: int, samples: int, seed: int) -> tuple[np.ndarray, Tensor, Tensor]:
    """The root of the covariance, the features, and the returns in percent."""
    rng = np.random.default_rng(seed)
    root = np.vstack([rng.normal(0, 0.3, (FACTORS, ASSETS)), np.diag(rng.uniform(0.3, 1, ASSETS))])
    features = rng.normal(size=(samples, FEATURES))
    signal = features @ rng.integers(0, 2, (FEATURES, ASSETS)) / FEATURES**0.5
    returns = (1 + signal / 3) ** degree + rng.normal(size=(samples, len(root))) @ root
    return root, torch.tensor(features), torch.tensor(returns)


def compare(degree: int, samples: int, epochs: int, seed: int) -> dict[str, float]:
    """The mean regret on the test samples. The validation samples choose the learning rate."""
    root, features, returns = generate(degree, 3 * samples, seed)
    training, validation, test = zip(features.split(samples), returns.split(samples))
    layer = dslc.compile(portfolio(root))
    baseline = least_squares(*training)

    def trained(rate: float) -> torch.nn.Module:
        torch.manual_seed(seed)
        forecaster = copy.deepcopy(baseline)
        seen, realised = training

        def loss(forecast: Tensor, batch: Tensor) -> Tensor:
            return -layer.objective(layer(forecast), realised[batch])

        train(forecaster, seen, loss, rate, epochs)
        return forecaster

    @torch.no_grad()
    def score(forecaster: torch.nn.Module, part: tuple[Tensor, Tensor]) -> float:
        return regret(layer, forecaster(part[0]), part[1]).mean().item()

    chosen = min(map(trained, RATES), key=lambda forecaster: score(forecaster, validation))
    return {"least squares": score(baseline, test), "through the layer": score(chosen, test)}


def main(arguments: list[str] | None = None) -> Results:
    quick = parser(__doc__).parse_args(arguments).quick
    degrees, samples, epochs, seeds = ([6], 256, 3, 1) if quick else ([1, 4, 6], 1000, 5, 5)
    results = {}
    for degree in progress(degrees, "Degrees"):
        runs = [compare(degree, samples, epochs, seed) for seed in range(seeds)]
        results[degree] = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        results[degree]["seeds won"] = sum(run["through the layer"] < run["least squares"] for run in runs)
    return show("Mean regret, in percent of the capital", "degree", results, digits=4)


if __name__ == "__main__":
    main()

"""Shortest paths and knapsacks on Elmachtoub and Grigas' synthetic costs, beside PyEPO if it is installed.

    python examples/synthetic.py

A linear model predicts costs that are a polynomial of the features, so it fits worse as the degree grows.
Every method gets the same data, epochs and learning rates to choose from on the validation samples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from operator import itemgetter

import cvxpy as cp
import numpy as np
import torch
from experiment import Loss, Results, parser, progress, show, train
from grids import RIGHT_AND_DOWN, corner_to_corner, grid_edges
from torch import Tensor

import dslc
from dslc.losses import fenchel_young, spo_plus

FEATURES, RATES = 5, (0.01, 0.03, 0.1)


@dataclass
class Task:
    """A model, and every decision that can be best. Trying them all is exact, and owes nothing to dslc."""

    problem: cp.Problem
    decisions: Tensor
    sign: int  # -1 if it maximises

    def best(self, costs: Tensor) -> Tensor:
        return self.decisions[(self.sign * costs @ self.decisions.T).argmin(-1)]

    def regret(self, predicted: Tensor, true: Tensor) -> float:
        """Total regret as a percentage of the total optimum."""
        return (
            100
            * self.sign
            * ((self.best(predicted) * true).sum() / (self.best(true) * true).sum() - 1).item()
        )


def shortest_path(side: int = 5) -> Task:
    flow, _, constraints = corner_to_corner(side, RIGHT_AND_DOWN)
    paths = {0: [np.zeros(flow.size)]}
    for edge, (tail, head) in enumerate(grid_edges(side, RIGHT_AND_DOWN)):
        paths.setdefault(head, []).extend(path + np.eye(flow.size)[edge] for path in paths[tail])
    problem = cp.Problem(cp.Minimize(cp.Parameter(flow.size, name="cost") @ flow), constraints)
    return Task(problem, torch.tensor(np.array(paths[side * side - 1])).float(), 1)


def knapsack(items: int = 32, capacity: float = 20) -> Task:
    weight, packs = np.random.default_rng(0).uniform(3, 8, (2, items)), np.zeros((1, items))
    for item in np.eye(items):
        packs = np.vstack([packs, packs[((packs + item) @ weight.T <= capacity).all(1)] + item])
    take = cp.Variable(items, boolean=True)
    problem = cp.Problem(cp.Maximize(cp.Parameter(items, name="value") @ take), [weight @ take <= capacity])
    return Task(problem, torch.tensor(packs).float(), -1)


def generate(size: int, degree: int, samples: int, seed: int) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(seed)
    mix, features = rng.integers(0, 2, (size, FEATURES)), rng.normal(size=(samples, FEATURES))
    costs = ((features @ mix.T / FEATURES**0.5 + 3) ** degree + 1) / 3.5**degree
    return torch.tensor(features).float(), torch.tensor(costs * rng.uniform(0.5, 1.5, costs.shape)).float()


def methods(task: Task, layer: dslc.Layer, costs: Tensor, peers: bool) -> Iterator[tuple[str, Loss]]:
    optimum = task.best(costs)

    def against_optimum(loss: Callable[..., Tensor], **options: bool) -> Loss:
        return lambda predicted, batch: loss(
            layer, predicted, costs[batch], optimum=optimum[batch], **options
        )

    yield "two-stage", lambda predicted, batch: (predicted - costs[batch]) ** 2
    if peers:
        yield from pyepo_methods(task, costs, optimum)
    yield "HSD", lambda predicted, batch: task.sign * layer.objective(layer(predicted), costs[batch])
    yield "fenchel_young", against_optimum(fenchel_young)
    yield "spo_plus", against_optimum(spo_plus, relax=True)


def pyepo_methods(task: Task, costs: Tensor, optimum: Tensor) -> Iterator[tuple[str, Loss]]:
    """PyEPO's losses, on exact integer solves."""
    import pyepo

    decisions = np.asfortranarray(task.decisions.numpy())

    class Enumeration(pyepo.model.opt.optModel):
        modelSense = pyepo.EPO.MINIMIZE if task.sign > 0 else pyepo.EPO.MAXIMIZE

        def _getModel(self) -> tuple[None, range]:
            return None, range(decisions.shape[1])

        def setObj(self, cost: np.ndarray) -> None:
            self.cost = cost

        def solve(self) -> tuple[np.ndarray, float]:
            best = decisions[(decisions @ (task.sign * self.cost)).argmin()]
            return best, best @ self.cost

    spo, perturbed = (
        pyepo.func.SPOPlus(Enumeration()),
        pyepo.func.perturbedFenchelYoung(Enumeration(), n_samples=3),
    )
    objective = (costs * optimum).sum(1, keepdim=True)
    yield (
        "PyEPO SPO+",
        lambda predicted, batch: spo(predicted, costs[batch], optimum[batch], objective[batch]),
    )
    yield "PyEPO PFY", lambda predicted, batch: perturbed(predicted, optimum[batch])


def tuned_regret(
    task: Task, loss: Loss, features: Sequence[Tensor], costs: Sequence[Tensor], epochs: int, seed: int
) -> float:
    """The test regret at the rate that does best on validation. The data are in those three parts."""
    scores = []
    for rate in RATES:
        torch.manual_seed(seed)
        model = torch.nn.Linear(FEATURES, costs[0].shape[1])
        train(model, features[0], loss, rate, epochs)
        scores.append([task.regret(model(features[part]), costs[part]) for part in (1, 2)])
    return min(scores, key=itemgetter(0))[1]


def compare(
    task: Task, layer: dslc.Layer, degree: int, seeds: int, samples: int, epochs: int
) -> dict[str, float]:
    """Each seed draws its own data."""
    regrets = {}
    for seed in range(seeds):
        features, costs = (
            part.split(samples) for part in generate(task.decisions.shape[1], degree, 3 * samples, seed)
        )
        for name, loss in methods(task, layer, costs[0], find_spec("pyepo") is not None):
            regrets.setdefault(name, []).append(tuned_regret(task, loss, features, costs, epochs, seed))
    return {name: np.mean(values) for name, values in regrets.items()}


def main(arguments: list[str] | None = None) -> Results:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=20)
    options = options.parse_args(arguments)
    tasks = {"path": shortest_path(), "knapsack": knapsack(10 if options.quick else 32)}
    degrees, size = ([6], (1, 384, 6)) if options.quick else (range(1, 7), (options.seeds, 1000, 10))
    layers, results = {name: dslc.compile(task.problem) for name, task in tasks.items()}, {}
    for name, degree in progress(product(tasks, degrees), "Training"):
        results[f"{name} {degree}"] = compare(tasks[name], layers[name], degree, *size)
    return show("Test regret, % of the optimum", "problem and degree", results)


if __name__ == "__main__":
    main()

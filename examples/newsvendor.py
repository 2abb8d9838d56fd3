"""Cristian et al.'s newsvendor: stock many products, within one capacity, before their demand is known.

    python examples/newsvendor.py

The demands are generated. A second table drops the features, and sets descent through a projection
against the exact sample average approximation (SAA).
"""

import copy
import time
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import torch
from experiment import Results, least_squares, parser, progress, show, train
from torch import Tensor

import dslc

FEATURES, RATES, NEIGHBOURS = 5, (0.003, 0.01, 0.03), (10, 20, 40, 80)
REGULARISATION = 0.01  # OptNet's weight on the squares


@dataclass
class Shop:
    holding: Tensor  # the cost of a unit left over
    lost: Tensor  # and of a unit short
    capacity: float

    def problem(self, regularisation: float = 0.0) -> cp.Problem:
        stock, demand = cp.Variable(len(self.lost), nonneg=True), cp.Parameter(len(self.lost))
        cost = self.holding.numpy() @ cp.pos(stock - demand) + self.lost.numpy() @ cp.pos(demand - stock)
        if regularisation:
            cost += regularisation * cp.sum_squares(stock)
        return cp.Problem(cp.Minimize(cost), [cp.sum(stock) <= self.capacity])

    def cost(self, stock: Tensor, demand: Tensor) -> Tensor:
        return (stock - demand).relu() @ self.holding + (demand - stock).relu() @ self.lost

    def saa(self, samples: Tensor) -> Tensor:
        """The stock with the least mean cost over `samples[..., sample, product]`.

        A product's cost is linear between its sorted demands, so the capacity goes to the steepest pieces.
        """
        count, products = samples.shape[-2:]
        slopes = ((self.holding + self.lost) * torch.arange(count)[:, None] / count - self.lost).flatten()
        pieces = samples.sort(-2).values.diff(dim=-2, prepend=0 * samples[..., :1, :]).flatten(-2)
        order = slopes.argsort()[: (slopes < 0).sum()]
        filled = pieces[..., order].cumsum(-1).clamp(max=self.capacity)
        taken = filled.diff(prepend=0 * filled[..., :1])
        return torch.zeros_like(samples[..., 0, :]).index_add(-1, order % products, taken)


def generate(products: int, samples: int, seed: int) -> tuple[Shop, Tensor, Tensor]:
    """Demand is skewed and not linear in the features. It averages about 1, and so does a product's space."""
    rng = np.random.default_rng(seed)
    holding, lost = torch.tensor(rng.uniform((0.5, 2), (1.5, 6), (products, 2)).T)
    features = rng.normal(size=(samples, FEATURES))
    level = np.logaddexp(0, 0.4 + features @ rng.normal(size=(FEATURES, products)) / FEATURES**0.5)
    demand = level * rng.gamma(8, 1 / 8, level.shape)
    return Shop(holding, lost, 1.1 * products), torch.tensor(features), torch.tensor(demand)


def compare(products: int, samples: int, epochs: int, updates: int) -> Results:
    """The end-to-end methods start from the two-stage forecaster. Times leave out the tuning."""
    shop, features, demand = generate(products, 3 * samples, seed=products)
    (seen, *unseen), (history, *future) = features.split(samples), demand.split(samples)
    results = {}

    def record(name: str, candidates: list) -> None:
        """Of each (policy, seconds), the policy that does best on the validation samples is tested."""
        policy, seconds = min(candidates, key=lambda pair: shop.cost(pair[0](unseen[0]), future[0]).mean())
        results[name] = {"cost": shop.cost(policy(unseen[1]), future[1]).mean().item(), "CPU s": seconds}

    def nearest(count: int) -> tuple:
        return lambda x: shop.saa(history[torch.cdist(x, seen).topk(count, largest=False).indices]), 0.0

    def end_to_end(layer: dslc.Layer, rate: float, fitting: float) -> tuple:
        torch.manual_seed(0)
        policy = torch.nn.Sequential(copy.deepcopy(forecaster), layer)
        return policy, fitting + train(
            policy, seen, lambda stock, batch: shop.cost(stock, history[batch]), rate, epochs
        )

    forecaster, exact = least_squares(seen, history), dslc.compile(shop.problem())
    record("two-stage", [(lambda x: exact(forecaster(x)), 0.0)])
    record("SAA", [(lambda x: shop.saa(history), 0.0)])
    record("KNN-SAA", [nearest(count) for count in NEIGHBOURS])

    network = dslc.compile(shop.problem(), target="projectnet")
    network(history)  # loads the kernels, which is no part of the fitting time
    started = time.process_time()
    network.fit(history, updates=updates)
    fitting = time.process_time() - started
    layers = {"OptNet": dslc.compile(shop.problem(REGULARISATION)), "ProjectNet": network, "HSD": exact}
    for name, layer in progress(layers.items(), f"{products} products"):
        record(name, [end_to_end(layer, rate, fitting if layer is network else 0.0) for rate in RATES])
    return results


def without_features(capacity: float, products: int, samples: int, epochs: int) -> dict[str, float]:
    """One stock for all samples, learned by descent through the projection."""
    shop, _, demand = generate(products, samples, seed=0)
    shop.capacity = capacity
    layer = dslc.compile(shop.problem(), target="projectnet")
    point = torch.full((products,), 0.5 * capacity / products, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([point])
    usual = demand.mean(0)  # the layer asks for a demand, but any will do
    for epoch in range(epochs):
        optimiser.param_groups[0]["lr"] = 0.03 * (1 - epoch / epochs)
        optimiser.zero_grad()
        shop.cost(layer.project(point, usual), demand).mean().backward()
        optimiser.step()
    learned = layer.project(point, usual)
    exact, found = (shop.cost(stock, demand).mean().item() for stock in (shop.saa(demand), learned))
    return {"SAA": exact, "projection": found, "gap, %": 100 * (found / exact - 1)}


def main(arguments: list[str] | None = None) -> tuple[dict[int, Results], Results]:
    quick = parser(__doc__).parse_args(arguments).quick
    sizes, effort = ([10], (256, 5, 5)) if quick else ([50, 100], (1000, 10, 100))
    tables = {size: show(f"{size} products", "method", compare(size, *effort)) for size in sizes}
    capacities = progress([20] if quick else [10, 20, 30], "Without features")
    gaps = {capacity: without_features(capacity, 20, 1000, 300) for capacity in capacities}
    return tables, show("20 products without features", "capacity", gaps, digits=4)


if __name__ == "__main__":
    main()

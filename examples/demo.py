"""Learn to predict travel times by the routes that they lead to, beside a model that fits the times.

The data are generated: each road's time is a steep, noisy function of five features, which a linear
model cannot fit. What it should get right is which route is the fastest.
"""

import cvxpy as cp
import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from rich.table import Table

import dslc

SIDE, FEATURES, DAYS, EPOCHS = 5, 5, 1000, 20


def route_problem() -> cp.Problem:
    """The fastest way across a grid of one-way roads."""
    nodes = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    tails, heads = np.append(nodes[:, :-1], nodes[:-1]), np.append(nodes[:, 1:], nodes[1:])
    at = np.eye(nodes.size)
    flow, time = cp.Variable(len(tails), name="flow"), cp.Parameter(len(tails), name="time")
    return cp.Problem(
        cp.Minimize(time @ flow), [(at[:, tails] - at[:, heads]) @ flow == at[0] - at[-1], flow >= 0]
    )


def generate_days(roads: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Elmachtoub and Grigas' costs of degree 6."""
    features, mixing = torch.randn(2 * DAYS, FEATURES), torch.randint(2, (FEATURES, roads)).float()
    times = ((features @ mixing / FEATURES**0.5 + 3) ** 6 + 1) / 3.5**6
    return features, times * (0.5 + torch.rand_like(times))


def train(title: str, loss, features: torch.Tensor, times: torch.Tensor) -> torch.nn.Module:
    model = torch.nn.Linear(FEATURES, times.shape[1])
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in track(range(EPOCHS), title):
        for batch in torch.randperm(len(times)).split(32):
            optimiser.zero_grad()
            loss(model(features[batch]), times[batch]).backward()
            optimiser.step()
    return model


def main() -> dict[str, float]:
    torch.manual_seed(0)
    console = Console()
    with console.status(
        "Compiling. The first run also builds the solver's kernels, which takes half a minute"
    ):
        layer = dslc.compile(route_problem())
        roads = 2 * SIDE * (SIDE - 1)
        layer(torch.ones(2, roads, requires_grad=True)).sum().backward()
    features, times = generate_days(roads)

    losses = {
        "two-stage, on squared error": torch.nn.functional.mse_loss,
        "through the layer, on the route's time": lambda guess, true: layer.objective(
            layer(guess), true
        ).mean(),
    }
    models = {name: train(name, loss, features[:DAYS], times[:DAYS]) for name, loss in losses.items()}

    layer.eval()
    best, regrets = layer.solve(times[DAYS:]).objective.sum(), {}
    table = Table("training", "regret", title=f"Extra travel time on {DAYS} unseen days")
    for name, model in models.items():
        regrets[name] = (layer.objective(layer(model(features[DAYS:])), times[DAYS:]).sum() / best - 1).item()
        table.add_row(name, f"{regrets[name]:.1%}")
    console.print(table)
    return regrets


if __name__ == "__main__":
    main()

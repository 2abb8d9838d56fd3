"""Learn to forecast electricity prices by the cost of the schedules that the forecasts lead to.

    python examples/energy.py --data path/to/energy

The folder holds prices.npz and load1.txt: see docs/energy.md for where they are published. The protocol
is Mandi and Guns' (2020): one linear model maps the 8 features of a half hour to its price.
"""

import argparse
import copy
import os
import time
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
import torch
from rich.console import Console
from rich.progress import track
from rich.table import Table

import dslc

SLOTS = 48
SPLITS = {"train": slice(0, 552), "validation": slice(552, 612), "test": slice(612, None)}
BATCH = 24
RATES, EPOCHS = (0.03, 0.1, 0.3, 0.7), (2, 4, 8, 16)  # the settings tried on the validation days


@dataclass
class Load:
    """The machines' capacities, and for each task its duration, window, power and use of a machine."""

    capacity: np.ndarray
    length: np.ndarray
    first: np.ndarray
    last: np.ndarray
    power: np.ndarray
    use: np.ndarray


@dataclass
class Days:
    features: torch.Tensor  # day, slot, feature
    prices: torch.Tensor  # day, slot


def read_load(path: Path) -> Load:
    """An instance of CSPLib problem 059 with one resource."""
    lines = [line.split() for line in path.read_text().splitlines() if line.strip()]
    machines = int(lines[2][0])
    tasks = lines[4 + 2 * machines :]
    _, length, first, last, power = np.array(tasks[::2], dtype=float).T
    capacity = np.array(lines[4 : 4 + 2 * machines : 2], dtype=float).ravel()
    return Load(capacity, length, first, last, power, np.array(tasks[1::2], dtype=float).ravel())


def read_days(folder: Path) -> dict[str, Days]:
    """Negative prices are set to 0, and the features are standardised on the training days."""
    with np.load(folder / "prices.npz") as file:
        features, prices = torch.tensor(file["features"]).double(), torch.tensor(file["prices"]).double()
    seen = features[SPLITS["train"]].flatten(0, 1)
    features = (features - seen.mean(0)) / seen.std(0)
    return {name: Days(features[days], prices[days].clamp(min=0)) for name, days in SPLITS.items()}


def scheduling_problem(load: Load, integer: bool = True) -> cp.Problem:
    """Start each task once, on one machine and within its window, so that the electricity costs least."""
    tasks, machines = len(load.length), len(load.capacity)
    task, machine, slot = (axis.ravel() for axis in np.indices((tasks, machines, SLOTS)))
    now = np.arange(SLOTS)[:, None]
    running = (slot <= now) & (now < slot + load.length[task])
    busy = np.vstack([running * load.use[task] * (machine == m) for m in range(machines)])
    outside = (slot < load.first[task]) | (slot + load.length[task] > load.last[task])

    start = cp.Variable(task.size, name="start", boolean=integer)
    price = cp.Parameter(SLOTS, name="price")
    constraints = [
        sp.csr_array(task == np.arange(tasks)[:, None], dtype=float) @ start == 1,
        sp.csr_array(busy) @ start <= np.repeat(load.capacity, SLOTS),
        start[np.flatnonzero(outside)] == 0,
        start >= 0,
    ]
    energy = sp.csr_array(running * load.power[task] * 24 / SLOTS) @ start
    return cp.Problem(cp.Minimize(price @ energy), constraints)


def new_forecaster(days: Days) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(days.features.shape[-1], 1), torch.nn.Flatten(1)).double()


def train(layer: dslc.Layer, days: Days, rate: float, epochs: int, seed: int) -> list[torch.nn.Module]:
    """The forecaster after each epoch of minimising the true cost of its smoothed schedules."""
    torch.manual_seed(seed)
    forecaster, history = new_forecaster(days), []
    optimiser = torch.optim.Adam(forecaster.parameters(), rate)
    layer.train()
    for _ in range(epochs):
        for batch in torch.randperm(len(days.prices)).split(BATCH):
            schedule = layer(forecaster(days.features[batch]))
            optimiser.zero_grad()
            layer.objective(schedule, days.prices[batch]).mean().backward()
            optimiser.step()
        history.append(copy.deepcopy(forecaster))
    return history


def least_squares(days: Days) -> torch.nn.Module:
    """The two-stage forecaster, which knows nothing of the schedule."""
    features = torch.nn.functional.pad(days.features.flatten(0, 1), (0, 1), value=1.0)
    solution = torch.linalg.lstsq(features, days.prices.reshape(-1, 1)).solution.T
    forecaster = new_forecaster(days)
    forecaster.load_state_dict({"0.weight": solution[:, :-1], "0.bias": solution[:, -1]})
    return forecaster


class Judge:
    """Gives each day's regret: the true cost of the integer schedule, less the least that was possible."""

    def __init__(self, layer: dslc.Layer, days: Days) -> None:
        self.layer, self.days = layer, days
        self.optimum = layer.solve(days.prices).objective

    @torch.no_grad()
    def __call__(self, forecaster: torch.nn.Module) -> np.ndarray:
        schedule = self.layer.eval()(forecaster(self.days.features))
        return (self.layer.objective(schedule, self.days.prices) - self.optimum).numpy()


def tune(layer: dslc.Layer, days: dict[str, Days], seeds: int) -> tuple[float, int]:
    """The learning rate and number of epochs with the least mean regret on the validation days."""
    judge, scores = Judge(layer, days["validation"]), {}
    for rate in track(RATES, "Tuning"):
        histories = [train(layer, days["train"], rate, max(EPOCHS), 100 + seed) for seed in range(seeds)]
        for epochs in EPOCHS:
            scores[rate, epochs] = np.mean([judge(history[epochs - 1]) for history in histories])
    return min(scores, key=scores.get)


def main(arguments: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default = Path(os.environ["DSLC_DATA"], "energy") if "DSLC_DATA" in os.environ else None
    parser.add_argument("--data", type=Path, default=default, required=default is None)
    parser.add_argument("--load", type=int, default=1, help="which scheduling instance")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rate", type=float, help="with --epochs, skips the tuning")
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args(arguments)
    for name in ("prices.npz", f"load{options.load}.txt"):
        if not (options.data / name).is_file():
            parser.error(f"{options.data} has no {name}")

    days = read_days(options.data)
    layer = dslc.compile(scheduling_problem(read_load(options.data / f"load{options.load}.txt")))
    rate, epochs = (options.rate, options.epochs) if options.rate and options.epochs else tune(layer, days, 2)
    judge, regrets, seconds = Judge(layer, days["test"]), [], 0.0
    for seed in track(range(options.seeds), "Training"):
        started = time.perf_counter()
        forecaster = train(layer, days["train"], rate, epochs, seed)[-1]
        seconds += (time.perf_counter() - started) / options.seeds
        regrets.append(judge(forecaster))

    medians, two_stage = np.median(regrets, axis=1), judge(least_squares(days["train"]))
    table = Table("method", "median regret", "mean regret", "training, s", title="Test days")
    table.add_row("two-stage least squares", f"{np.median(two_stage):,.0f}", f"{two_stage.mean():,.0f}", "")
    ours = f"{medians.mean():,.0f} ± {medians.std():,.0f}", f"{np.mean(regrets):,.0f}", f"{seconds:.2f}"
    table.add_row("through the HSD layer", *ours)
    table.caption = f"{options.seeds} seeds, Adam at {rate}, {epochs} epochs, smoothing {layer.smoothing}"
    Console().print(table)
    return float(medians.mean())


if __name__ == "__main__":
    main()

"""Learn to forecast electricity prices by the cost of the schedules that the forecasts lead to.

    python examples/energy.py --data path/to/energy

The folder holds prices.npz and load1.txt: see docs/results.md for where they are published. The protocol
is Mandi and Guns' (2020): one linear model maps the 8 features of a half hour to its price.
"""

import argparse
import os
import time
from collections.abc import Callable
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
BATCH, EPOCHS = 24, 8
RATES = (0.03, 0.1, 0.3, 0.7)  # the learning rates tried on the validation days
TUNING_SEEDS = (100, 101, 102)  # seeds differ by as much as the rates do, so one would not tell

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of a batch's forecasts and its days' numbers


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


def generated_load(tasks: int = 10, machines: int = 3) -> Load:
    """Stands in for the published instance where that is not at hand."""
    rng = np.random.default_rng(0)
    length, first = rng.integers(5, 25, tasks), rng.integers(0, 15, tasks)
    last = np.minimum(first + length + rng.integers(5, 25, tasks), SLOTS)
    power = rng.uniform(100, 700, tasks)
    return Load(np.full(machines, 550.0 * tasks / machines * 3), length, first, last, power, 5.5 * power)


def read_days(folder: Path) -> dict[str, Days]:
    """Negative prices are set to 0, and the features are standardised on the training days."""
    with np.load(folder / "prices.npz") as file:
        features, prices = torch.tensor(file["features"]).double(), torch.tensor(file["prices"]).double()
    seen = features[SPLITS["train"]].flatten(0, 1)
    features = (features - seen.mean(0)) / seen.std(0)
    return {name: Days(features[days], prices[days].clamp(min=0)) for name, days in SPLITS.items()}


def generated_days(counts: tuple[int, int, int] = (96, 6, 12)) -> dict[str, Days]:
    """Stands in for the published prices, with a few features that drive them exponentially."""
    features = torch.tensor(np.random.default_rng(0).normal(size=(sum(counts), SLOTS, 8)))
    prices = 50 * (0.5 * features[..., 0] - 0.3 * features[..., 1]).exp()
    return {
        name: Days(*part) for name, part in zip(SPLITS, zip(features.split(counts), prices.split(counts)))
    }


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


def schedule_cost(layer: dslc.Layer, days: Days) -> Loss:
    """The true cost of the schedules that the layer, in training mode, makes of the forecasts."""
    return lambda forecast, batch: layer.objective(layer.train()(forecast), days.prices[batch])


def train(loss: Loss, days: Days, rate: float, epochs: int, seed: int) -> torch.nn.Module:
    """Adam, with a learning rate that falls linearly to 0."""
    torch.manual_seed(seed)
    forecaster = new_forecaster(days)
    optimiser = torch.optim.Adam(forecaster.parameters())
    for epoch in range(epochs):
        optimiser.param_groups[0]["lr"] = rate * (1 - epoch / epochs)
        for batch in torch.randperm(len(days.prices)).split(BATCH):
            optimiser.zero_grad()
            loss(forecaster(days.features[batch]), batch).mean().backward()
            optimiser.step()
    return forecaster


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
        self.optimum = layer.solve(days.prices)

    @torch.no_grad()
    def __call__(self, forecaster: torch.nn.Module) -> np.ndarray:
        forecast = forecaster(self.days.features)
        return dslc.losses.regret(self.layer, forecast, self.days.prices, optimum=self.optimum).numpy()


def tune(loss: Loss, days: Days, validation: Judge, epochs: int) -> float:
    """The learning rate with the least mean regret on the validation days."""

    def regret(rate: float) -> float:
        return np.mean([validation(train(loss, days, rate, epochs, seed)) for seed in TUNING_SEEDS])

    return min(track(RATES, "Tuning", transient=True), key=regret)


def run_seeds(
    loss: Loss, days: Days, rate: float, epochs: int, seeds: int
) -> tuple[list[torch.nn.Module], float]:
    """A forecaster for each seed, and the CPU seconds that one took."""
    started = time.process_time()
    forecasters = [
        train(loss, days, rate, epochs, seed) for seed in track(range(seeds), "Training", transient=True)
    ]
    return forecasters, (time.process_time() - started) / seeds


def read_options(
    description: str, arguments: list[str] | None
) -> tuple[argparse.Namespace, Load, dict[str, Days]]:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default = Path(os.environ["DSLC_DATA"], "energy") if "DSLC_DATA" in os.environ else None
    parser.add_argument("--data", type=Path, default=default, help="the folder of prices and loads")
    parser.add_argument("--load", type=int, default=1, help="which scheduling instance")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--rate", type=float, help="the learning rate, which skips the tuning")
    parser.add_argument("--quick", action="store_true", help="a short run on generated prices and tasks")
    options = parser.parse_args(arguments)
    if min(options.seeds, options.epochs) < 1:
        parser.error("--seeds and --epochs must be at least 1")
    if options.quick:
        options.seeds = 1
        return options, generated_load(4, 1), generated_days()
    if options.data is None:
        parser.error("give the data's folder with --data, or use --quick")
    for name in ("prices.npz", f"load{options.load}.txt"):
        if not (options.data / name).is_file():
            parser.error(f"{options.data} has no {name}")
    return options, read_load(options.data / f"load{options.load}.txt"), read_days(options.data)


def main(arguments: list[str] | None = None) -> float:
    options, load, days = read_options(__doc__, arguments)
    layer = dslc.compile(scheduling_problem(load))
    loss, epochs = schedule_cost(layer, days["train"]), options.epochs
    rate = options.rate or tune(loss, days["train"], Judge(layer, days["validation"]), epochs)
    forecasters, seconds = run_seeds(loss, days["train"], rate, epochs, options.seeds)

    judge = Judge(layer, days["test"])
    regrets = [judge(forecaster) for forecaster in track(forecasters, "Testing", transient=True)]
    medians, two_stage = np.median(regrets, axis=1), judge(least_squares(days["train"]))
    title = "Generated test days" if options.quick else "Test days"
    table = Table("method", "median regret", "mean regret", "training, CPU s", title=title)
    table.add_row("two-stage least squares", f"{np.median(two_stage):,.0f}", f"{two_stage.mean():,.0f}", "")
    ours = f"{medians.mean():,.0f} ± {medians.std():,.0f}", f"{np.mean(regrets):,.0f}", f"{seconds:.2f}"
    table.add_row("through the HSD layer", *ours)
    table.caption = f"{options.seeds} seeds, Adam at {rate}, {epochs} epochs"
    Console().print(table)
    return float(medians.mean())


if __name__ == "__main__":
    main()

"""What the experiments share: their options, a training loop, and tables of results."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from rich.table import Table

# Of a batch's predictions and its samples' numbers.
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Results = dict[Any, dict[str, float]]  # for each row of a table, a number for each column


def parser(description: str, plots: bool = False) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    if plots:
        result.add_argument("--plot", type=Path, help="where to save the figure, which needs matplotlib")
    return result


def progress(items: Iterable[Any], description: str) -> Iterable[Any]:
    return track(list(items), description, transient=True)


def least_squares(features: torch.Tensor, targets: torch.Tensor) -> torch.nn.Linear:
    model = torch.nn.Linear(features.shape[1], targets.shape[1], dtype=features.dtype)
    weights = torch.linalg.lstsq(torch.nn.functional.pad(features, (0, 1), value=1.0), targets).solution
    model.load_state_dict({"weight": weights[:-1].T, "bias": weights[-1]})
    return model


def train(model: torch.nn.Module, features: torch.Tensor, loss: Loss, rate: float, epochs: int) -> float:
    """Adam on batches of 32, with a learning rate that falls linearly to 0. Returns the CPU seconds taken."""
    optimiser, started = torch.optim.Adam(model.train().parameters()), time.process_time()
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(features)).split(32)]
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = rate * (1 - step / len(batches))
        optimiser.zero_grad()
        loss(model(features[batch]), batch).mean().backward()
        optimiser.step()
    model.eval()
    return time.process_time() - started


def show(title: str, corner: str, results: Results, digits: int = 2) -> Results:
    columns = list(dict.fromkeys(column for row in results.values() for column in row))
    table = Table(corner, *columns, title=title)
    for name, row in results.items():
        table.add_row(str(name), *(_cell(row[column], digits) if column in row else "" for column in columns))
    Console().print(table)
    return results


def _cell(value: float, digits: int) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:g}" if value == round(value, digits) else f"{value:.{digits}f}"


def save_figure(path: Path | None, panels: Sequence[Callable[[Any], None]]) -> None:
    """Draw the panels side by side, each a function of its axes."""
    if path is not None:
        from matplotlib.figure import Figure

        figure = Figure((3.6 * len(panels), 3.3), layout="constrained")
        for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0]):
            panel(axes)
        figure.savefig(path, dpi=80)

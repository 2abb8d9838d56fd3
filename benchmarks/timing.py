"""Timing and reporting, shared by the benchmarks."""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable, Iterable
from itertools import cycle
from pathlib import Path
from typing import Any

import torch


def parser(description: str | None) -> argparse.ArgumentParser:
    """Arguments with `--data`, the folder of reference data, which defaults to DSLC_DATA."""
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument(
        "--data", type=Path, default=os.environ.get("DSLC_DATA"), help="the reference data's folder"
    )
    return result


def progress(items: Iterable[Any]) -> Iterable[Any]:
    """A bar that is drawn between items only, so that it takes no time from them."""
    from rich.console import Console  # the CUDA benchmark uses this file, and must run without rich
    from rich.progress import track

    return track(items, console=Console(stderr=True), transient=True, auto_refresh=False)


def median_seconds(task: Callable[[], object], budget: float = 0.5, patience: float = math.inf) -> float:
    """The median wall time of at least three runs after one to warm up, unless that outlasts the patience."""
    times = [_seconds(task)]
    while times[0] < patience and (len(times) < 4 or sum(times[1:]) < budget):
        times.append(_seconds(task))
    return statistics.median(times[1:] or times)


def _seconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def cpu_seconds(task: Callable[[], object]) -> float:
    """The least process CPU time of three runs."""

    def once() -> float:
        started = time.process_time()
        task()
        return time.process_time() - started

    return min(once() for _ in range(3))


def training_step(layer: Callable[..., object], inputs: list[torch.Tensor]) -> Callable[[], object]:
    """A forward pass, and a backward pass from fixed random gradients to every input."""
    inputs = [value.detach().requires_grad_() for value in inputs]
    seeds: list[torch.Tensor] = []

    def step() -> object:
        outputs = layer(*inputs)
        outputs = tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)
        seeds.extend(torch.randn_like(output) for output in outputs[len(seeds) :])
        return torch.autograd.grad(outputs, inputs, seeds)

    return step


def training_loop(layer: Callable[..., Any], batches: list[list[torch.Tensor]]) -> Callable[[], object]:
    """A step as a user takes it: a small network, the layer on the next batch, a loss, and all gradients.

    The network scales each instance's inputs by up to 1%, which keeps their signs and their definiteness.
    """
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)).double()
    features, turns = torch.randn(len(batches[0][0]), 16, dtype=torch.float64), cycle(batches)

    def step() -> object:
        factor = 1 + 0.01 * network(features).tanh()
        outputs = layer(*(value * factor.view(-1, *[1] * (value.ndim - 1)) for value in next(turns)))
        outputs = outputs if isinstance(outputs, tuple | list) else (outputs,)
        loss = sum((output - 0.5).square().mean() for output in outputs)
        return torch.autograd.grad(loss, list(network.parameters()))

    return step


def show(title: str, headings: list[str], rows: list[list[object]]) -> None:
    """Print a Markdown table, with numbers to three significant digits."""

    def cell(value: object) -> str:
        return f"{float(f'{value:.3g}'):,g}" if isinstance(value, float) else str(value or "")

    print(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)

"""Timing and reporting, shared by the benchmarks."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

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


def median_seconds(task: Callable[[], object], budget: float = 0.5) -> float:
    """The median wall time of at least three runs, after one to warm up."""
    task()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        started = time.perf_counter()
        task()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def training_step(layer: Callable[..., object], inputs: list[torch.Tensor]) -> Callable[[], object]:
    """A forward pass, and a backward pass from fixed random gradients to every input."""
    inputs = [value.detach().requires_grad_() for value in inputs]

    def call() -> tuple[torch.Tensor, ...]:
        outputs = layer(*inputs)
        return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)

    seeds = [torch.randn_like(output) for output in call()]
    return lambda: torch.autograd.grad(call(), inputs, seeds)

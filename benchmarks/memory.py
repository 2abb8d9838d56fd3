"""Peak memory beside cvxpylayers, over a long training run, and in compiling a large matrix parameter.

    python -m benchmarks.memory [--data FOLDER] [--suite standard]

Each figure is from a process of its own. It needs the `peers` extra, and Linux.
"""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import cvxpy as cp
import numpy as np
import torch

import dslc
from benchmarks.models import battery
from benchmarks.other_models import suites
from benchmarks.timing import parser, show, training_step


def megabytes(field: str = "VmHWM") -> float:
    """The process's peak resident memory so far, or for VmRSS its present one."""
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) / 1e3


def train(suite: str, name: str, data: Path | None, peer: bool) -> float:
    warnings.simplefilter("ignore")
    workload, build = suites(data)[suite][name](), dslc.compile
    if peer:
        from cvxpylayers.torch import CvxpyLayer as build
    layer = build(workload.problem, workload.parameters, workload.variables)
    step = training_step(layer, workload.inputs(64))
    for _ in range(2):
        step()
    return megabytes()


def train_long() -> list[float]:
    workload, rng, sizes = battery(24), np.random.default_rng(1), []
    layer = dslc.compile(workload.problem, workload.parameters, workload.variables)
    for step in range(1, 10_001):
        training_step(layer, [torch.tensor(value) for value in workload.sample(rng, 16)])()
        if step in (100, 1000, 10_000):
            sizes.append(megabytes("VmRSS"))
    return sizes


def compile_matrix(side: int) -> list[object]:
    def compile_once(n: int) -> None:
        x, A = cp.Variable(n), cp.Parameter((n, n))
        dslc.compile(cp.Problem(cp.Maximize(cp.sum(x)), [A @ x <= 1, x >= 0]))

    compile_once(2)
    before, started = megabytes(), time.perf_counter()
    compile_once(side)
    return [f"{side * side:,}", time.perf_counter() - started, megabytes() - before, megabytes()]


def apart(function: Callable[..., object], *arguments: object):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--suite", choices=suites(), default="standard")
    options = arguments.parse_args()
    data, suite = options.data, options.suite
    names = list(suites(data)[suite])
    for name in names:  # compiling the kernels is not what is measured
        train(suite, name, data, False)
    rows = [
        [title, *(apart(train, suite, name, data, peer) for name in names)]
        for title, peer in (("dslc", False), ("cvxpylayers", True))
    ]
    show("Peak MB of the whole process, batch 64", ["", *names], rows)
    show("Resident MB after so many training steps", ["100", "1,000", "10,000"], [apart(train_long)])
    rows = [apart(compile_matrix, side) for side in (316, 1000)]
    show("Compiling a dense matrix parameter", ["entries", "seconds", "added MB", "peak MB"], rows)


if __name__ == "__main__":
    main()

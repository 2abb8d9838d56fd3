"""Every feature, through PyTorch, NumPy, JAX, an emitted module and the command, at four batch sizes.

    python -m benchmarks.interfaces [--data FOLDER] [--suite standard small ...] [--only grid5 ...]

A cell is empty where the feature does not take the model, fails, or would take more than a few seconds.
"""

import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import cvxpy as cp
import jax
import numpy as np
import torch

import dslc
from benchmarks.models import Workload
from benchmarks.other_models import suites
from benchmarks.timing import median_seconds, parser, progress, show, training_step
from dslc import losses

BATCHES = (1, 7, 64, 1024)
PATIENCE = 2.0  # seconds
SUITES = ("standard", "small", "large", "new", "conic", "dense")
COMMAND = "`dslc solve`"
FIRST_CALL = """
import time, torch
started = time.perf_counter()
import dslc
dslc.load("model.safetensors")(*torch.load("inputs.pt"))
print(time.perf_counter() - started)
"""

Feature = Callable[[list[torch.Tensor]], Callable[[], object]]  # makes a task of a batch


def run(folder: Path, *arguments: str) -> str:
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, text=True, stderr=subprocess.DEVNULL
    )


def features(workload: Workload, folder: Path) -> dict[str, Feature]:
    """The losses predict the model's first parameter, and the integers are its first variable."""
    model = workload.problem, workload.parameters, workload.variables
    default, exact = dslc.compile(*model), dslc.compile(*model, smoothing=0)
    net = cache(lambda: dslc.compile(*model, target="projectnet"))
    default.save(folder / "model.safetensors")
    run(folder, "-m", "dslc", "compile", "model.safetensors", "-o", "emitted.py")
    (emitted,) = (
        kind() for kind in runpy.run_path(str(folder / "emitted.py")).values()
        if isinstance(kind, type) and issubclass(kind, torch.nn.Module)
    )  # fmt: skip

    def loss(function: Callable[..., torch.Tensor]) -> Feature:
        def task(inputs: list[torch.Tensor]) -> Callable[[], object]:
            (cost, *known), optimum = inputs, default.solve(*inputs).values
            return training_step(
                lambda guess: function(default, (guess, *known), tuple(inputs), optimum=optimum),
                [cost.flip(-1) * 1.1],
            )

        return task

    def integer(inputs: list[torch.Tensor]) -> Callable[[], object]:
        whole, problem = cp.Variable(workload.variables[0].shape, integer=True), workload.problem
        tied = cp.Problem(problem.objective, [*problem.constraints, whole == workload.variables[0]])
        return partial(dslc.compile(tied, workload.parameters, whole, time_limit=PATIENCE).eval(), *inputs)

    def by_numpy(inputs: list[torch.Tensor]) -> Callable[[], object]:
        return partial(dslc.load(folder / "model.safetensors", framework="numpy"), *map(np.asarray, inputs))

    def by_jax(inputs: list[torch.Tensor]) -> Callable[[], object]:
        layer = dslc.load(folder / "model.safetensors", framework="jax")
        both = jax.jit(
            jax.grad(lambda given: sum((part**2).sum() for part in jax.tree.leaves(layer(*given))))
        )
        arrays = [jax.numpy.asarray(value.numpy()) for value in inputs]
        both(arrays)
        return lambda: jax.block_until_ready(both(arrays))

    def project(inputs: list[torch.Tensor]) -> Callable[[], object]:
        points = [torch.rand(len(inputs[0]), *v.shape, dtype=torch.float64) for v in workload.variables]
        return training_step(lambda *point: net().project(point, *inputs), points)

    def command(inputs: list[torch.Tensor]) -> Callable[[], object]:
        options = []
        for parameter, value in zip(workload.parameters, inputs):
            np.save(folder / f"{parameter.name()}.npy", value)
            options += ["--param", f"{parameter.name()}={parameter.name()}.npy"]
        return lambda: run(folder, "-m", "dslc", "solve", "model.safetensors", "--json", *options)

    return {
        "training": lambda inputs: training_step(default, inputs),
        "emitted": lambda inputs: training_step(emitted, inputs),
        "exact": lambda inputs: training_step(exact, inputs),
        "`smoothing=0.3`": lambda inputs: training_step(dslc.compile(*model, smoothing=0.3), inputs),
        "JAX": by_jax,
        "NumPy": by_numpy,
        "`solve`": lambda inputs: lambda: exact.solve(*inputs),
        COMMAND: command,
        "integer": integer,
        "ProjectNet": lambda inputs: training_step(net(), inputs),
        "`project`": project,
        "`regret`": loss(losses.regret),
        "`spo_plus`": loss(losses.spo_plus),
        "`fenchel_young`": loss(losses.fenchel_young),
    }


def by_batch(workload: Workload, feature: Feature, whole_process: bool) -> list[float | None]:
    """Milliseconds at each batch size, for as long as the feature works and is expected to end in time."""
    times: list[float] = []
    with suppress(dslc.Error):
        for before, batch in zip((1, *BATCHES), BATCHES):
            work = times[-1] - (times[0] if whole_process else 0.0) if times else 0.0
            if work * batch / max(before, 4) > 2 * PATIENCE:
                break
            task = feature(workload.inputs(batch))
            if batch < 8 and not whole_process:
                task()  # this may compile a kernel
            times.append(median_seconds(task, 0.05, patience=0.0 if whole_process else 0.1))
    return [*(1e3 * seconds for seconds in times), *[None] * (len(BATCHES) - len(times))]


def once(workload: Workload, folder: Path) -> dict[str, float]:
    saved, model = folder / "model.safetensors", (workload.problem, workload.parameters, workload.variables)
    layer = dslc.load(saved)
    torch.save(workload.inputs(8), folder / "inputs.pt")
    seconds = {
        "compile": median_seconds(lambda: dslc.compile(*model), 0.1),
        "save": median_seconds(lambda: layer.save(saved), 0.1),
        "load": median_seconds(lambda: dslc.load(saved), 0.1),
        "first call": float(run(folder, "-c", FIRST_CALL)),
    }
    return {name: 1e3 * value for name, value in seconds.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES)
    arguments.add_argument("--only", nargs="+", help="the names of some models")
    options = arguments.parse_args()
    jax.config.update("jax_enable_x64", True)
    chosen = [pair for suite in options.suite for pair in suites(options.data)[suite].items()]
    repeated, single = [], []
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        for name, build in progress([pair for pair in chosen if pair[0] in (options.only or pair)]):
            tasks = features(workload := build(), folder)
            repeated.append((name, [by_batch(workload, task, key == COMMAND) for key, task in tasks.items()]))
            single.append((name, once(workload, folder)))
    for i, batch in enumerate(BATCHES):
        rows = [[name, *(times[i] for times in row)] for name, row in repeated]
        show(f"## Batch {batch:,}", ["model", *tasks], rows)
    show("## Once", ["model", *single[0][1]], [[name, *times.values()] for name, times in single])


if __name__ == "__main__":
    main()

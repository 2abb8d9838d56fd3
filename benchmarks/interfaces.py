"""Every feature, through Python, an emitted module and the command, at several batch sizes.

python -m benchmarks.interfaces [--model grid5] [--data FOLDER]
"""

import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cvxpy as cp
import numpy as np
import torch

import dslc
from benchmarks.models import Workload, workloads
from benchmarks.timing import median_seconds, parser, show, training_step
from dslc import losses

BATCHES = (1, 7, 64, 1024)
FIRST_CALL = """
import time, torch
started = time.perf_counter()
import dslc
layer = dslc.load("model.safetensors")
layer(*(torch.full((8, *p.shape), 1.0) for p in layer.program.parameters))
print(time.perf_counter() - started)
"""


def run(folder: Path, *arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | environment, text=True, stderr=subprocess.DEVNULL
    )


def features(
    workload: Workload, folder: Path
) -> dict[str, Callable[[list[torch.Tensor]], Callable[[], object]]]:
    """For each feature, what makes a task of a batch. The model's first parameter must be its cost."""
    model = workload.problem, workload.parameters, workload.variables
    smoothed, exact = dslc.compile(*model), dslc.compile(*model, smoothing=0)
    net = dslc.compile(*model, target="projectnet")
    whole = cp.Variable(workload.variables[0].shape, integer=True)
    tied = cp.Problem(
        workload.problem.objective, [*workload.problem.constraints, whole == workload.variables[0]]
    )
    integer = dslc.compile(tied, workload.parameters, whole).eval()
    smoothed.save(folder / "model.safetensors")
    run(folder, "-m", "dslc", "compile", "model.safetensors", "-o", "emitted.py")
    (emitted,) = (
        kind() for kind in runpy.run_path(str(folder / "emitted.py")).values()
        if isinstance(kind, type) and issubclass(kind, torch.nn.Module)
    )  # fmt: skip

    def loss(function: Callable[..., torch.Tensor]) -> Callable[[list[torch.Tensor]], Callable[[], object]]:
        def task(inputs: list[torch.Tensor]) -> Callable[[], object]:
            (cost, *known), optimum = inputs, smoothed.solve(*inputs).values
            return training_step(
                lambda guess: function(smoothed, (guess, *known), tuple(inputs), optimum=optimum),
                [cost.flip(-1)],
            )

        return task

    def project(inputs: list[torch.Tensor]) -> Callable[[], object]:
        points = [torch.rand(len(inputs[0]), *v.shape, dtype=torch.float64) for v in workload.variables]
        return training_step(lambda *point: net.project(point, *inputs), points)

    def command(inputs: list[torch.Tensor]) -> Callable[[], object]:
        options = []
        for parameter, value in zip(workload.parameters, inputs):
            np.save(folder / f"{parameter.name()}.npy", value)
            options += ["--param", f"{parameter.name()}={parameter.name()}.npy"]
        return lambda: run(folder, "-m", "dslc", "solve", "model.safetensors", "--json", *options)

    return {
        "smoothed": lambda inputs: training_step(smoothed, inputs),
        "smoothed, emitted module": lambda inputs: training_step(emitted, inputs),
        "exact": lambda inputs: training_step(exact, inputs),
        "`solve` (forward)": lambda inputs: lambda: exact.solve(*inputs),
        "`dslc solve` (whole process)": command,
        "integer `eval()` (forward)": lambda inputs: lambda: integer(*inputs),
        "ProjectNet": lambda inputs: training_step(net, inputs),
        "`project`": project,
        "`regret`": loss(losses.regret),
        "`spo_plus`": loss(losses.spo_plus),
        "`fenchel_young`": loss(losses.fenchel_young),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--model", default="grid5", help="a standard model whose first parameter is its cost"
    )
    options = arguments.parse_args()
    workload = workloads(options.data)[options.model]()
    batches = [[torch.tensor(v) for v in workload.sample(np.random.default_rng(1), size)] for size in BATCHES]
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        for feature, task in features(workload, folder).items():
            tasks = [task(inputs) for inputs in batches]
            for warm_up in tasks[:2]:
                warm_up()
            rows.append([feature, *(1e3 * median_seconds(each, 0.2) for each in tasks)])
        show(f"{options.model}: ms for forward plus backward, by batch", ["", *map(str, BATCHES)], rows)

        saved = folder / "model.safetensors"
        layer = dslc.load(saved)
        once = {
            "compile": median_seconds(lambda: dslc.compile(workload.problem), 0.2),
            "save": median_seconds(lambda: layer.save(saved), 0.2),
            "load": median_seconds(lambda: dslc.load(saved), 0.2),
            "import, load and first call": min(float(run(folder, "-c", FIRST_CALL)) for _ in range(3)),
            "the same with an empty kernel cache": float(
                run(folder, "-c", FIRST_CALL, NUMBA_CACHE_DIR=str(folder / "cache"))
            ),
        }
        show("ms, once", list(once), [[1e3 * seconds for seconds in once.values()]])


if __name__ == "__main__":
    main()

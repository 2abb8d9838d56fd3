"""What each way of calling a layer costs on grid5, forward plus backward, beside the kernels alone.

python -m benchmarks.operators [--batch 64]
"""

import argparse

import numpy as np
import torch

import dslc
from benchmarks.models import grid
from benchmarks.timing import median_seconds, training_step
from dslc.runtime.ipm.solver import Mode
from dslc.runtime.model.compiled import Task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    workload, batch = grid(), parser.parse_args().batch
    layer = dslc.compile(workload.problem, workload.parameters, workload.variables, smoothing=0)
    (costs,) = workload.sample(np.random.default_rng(1), batch)

    def kernels() -> None:
        call = Task.DECISION, Mode().settings(), [costs]
        flows, states = layer.model.solve(*call)
        layer.model.vjp(*call, states, flows)

    ways = {"eager": layer, "torch.compile": torch.compile(layer, fullgraph=True), "vmap": torch.vmap(layer)}
    tasks = {"kernels alone": kernels} | {
        name: training_step(way, [torch.tensor(costs)]) for name, way in ways.items()
    }
    for name, task in tasks.items():
        print(f"{name:>14} {1e3 * median_seconds(task):.3f} ms")


if __name__ == "__main__":
    main()

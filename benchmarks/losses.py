"""Time a training epoch with SPO+ on grid shortest paths, beside PyEPO on each of its solvers that runs.

    python -m benchmarks.losses

PyEPO comes without a solver: install any of gurobipy, coptpy, ortools and pyomo. Each side has a process of
its own and one thread, knows the true optima beforehand, and trains the same model on the same batches.
"""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

from benchmarks.timing import parser

SAMPLES, BATCH, FEATURES = 1000, 32, 5
SOLVERS = {
    "Gurobi": ("grb",),
    "COPT": ("copt",),
    "OR-Tools GLOP": ("ort", "glop"),
    "Pyomo HiGHS": ("omo", "appsi_highs"),
}

Loss = Callable[[Tensor, Tensor], Tensor]  # of a batch's predictions and its samples' numbers


def dslc_loss(side: int, costs: Tensor) -> Loss:
    import dslc
    from benchmarks.models import grid

    layer = dslc.compile(grid(side).problem)
    optimum = layer.solve(costs).values
    return lambda predicted, batch: dslc.losses.spo_plus(
        layer, predicted, costs[batch], optimum=optimum[batch]
    ).mean()


def pyepo_loss(side: int, costs: Tensor, package: str, *solver: str) -> Loss:
    import pyepo

    model = import_module(f"pyepo.model.{package}").shortestPathModel((side, side), *solver)
    known = pyepo.data.dataset.optDataset(model, costs.numpy(), costs.numpy())
    loss = pyepo.func.SPOPlus(model, processes=1)
    return lambda predicted, batch: loss(predicted, costs[batch], known.sols[batch], known.objs[batch])


def measure(side: int, samples: int, solver: str | None) -> tuple[float, float]:
    """The median CPU seconds of an epoch, and the loss of one batch, by which the two sides must agree."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    features, edges = torch.randn(samples, FEATURES), 2 * side * (side - 1)
    costs = (features @ torch.rand(FEATURES, edges) / 4).exp() * (0.5 + torch.rand(samples, edges))
    order = edge_order(side) if solver else torch.arange(edges)
    loss = pyepo_loss(side, costs[:, order], *SOLVERS[solver]) if solver else dslc_loss(side, costs)
    check = loss(torch.randn(BATCH, edges)[:, order], torch.arange(BATCH)).item()

    model, times = torch.nn.Linear(FEATURES, edges), []
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    while len(times) < 3 or sum(times) < 0.5:
        started = time.process_time()
        for batch in torch.randperm(samples).split(BATCH):
            optimiser.zero_grad()
            loss(model(features[batch]), batch).backward()
            optimiser.step()
        times.append(time.process_time() - started)
    return float(np.median(times)), check


def edge_order(side: int) -> Tensor:
    """PyEPO lists a row's edges to the right before those down, where ours go cell by cell."""
    from examples.grids import RIGHT_AND_DOWN, grid_edges

    keys = [(tail // side, head - tail, tail) for tail, head in grid_edges(side, RIGHT_AND_DOWN)]
    return torch.tensor(sorted(range(len(keys)), key=keys.__getitem__))


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    reader.add_argument("--samples", type=int, default=SAMPLES)
    options = reader.parse_args()
    table = Table(
        "grid", "solver", "epoch, CPU ms", "times dslc's", title=f"SPO+ on {options.samples} samples"
    )
    sides, console, ours = (5, 30), Console(), {}
    for solver in (None, *options.solvers):
        # A new process for each, since OR-Tools and highspy bring clashing copies of HiGHS.
        with ProcessPoolExecutor(1, get_context("spawn")) as process, console.status(solver or "dslc"):
            for side in sides:
                job = process.submit(measure, side, options.samples, solver)
                if solver and job.exception():
                    console.print(f"{solver} does not run on grid{side}: {job.exception()}", markup=False)
                    continue
                seconds, check = job.result()
                our_seconds, our_check = ours.setdefault(side, (seconds, check))
                np.testing.assert_allclose(check, our_check, rtol=1e-4)
                name = f"PyEPO, {solver}" if solver else "dslc"
                table.add_row(f"grid{side}", name, f"{1e3 * seconds:,.0f}", f"{seconds / our_seconds:.1f}")
    console.print(table)


if __name__ == "__main__":
    main()

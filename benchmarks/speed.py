"""Forward plus backward, beside cvxpylayers on its default solver, after checking that the two agree.

    python -m benchmarks.speed [--data FOLDER] [--batch 1 64] [--only grid5 ...]

It needs the `peers` extra.
"""

from statistics import geometric_mean

import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer
from rich.console import Console
from rich.table import Table

import dslc
from benchmarks.models import Workload, workloads
from benchmarks.timing import median_seconds, parser, training_step

AGREEMENT = 1e-5  # between objectives; the peer's default tolerances allow no less


def check_agreement(workload: Workload, inputs: list[torch.Tensor]) -> None:
    """Optima can tie, so compare the objective, on layers that return every variable."""
    problem, parameters, variables = workload.problem, workload.parameters, workload.problem.variables()
    layer = dslc.compile(problem, parameters, variables).eval()
    theirs = layer.objective(CvxpyLayer(problem, parameters, variables)(*inputs), *inputs)
    torch.testing.assert_close(
        layer.objective(layer(*inputs), *inputs), theirs, rtol=AGREEMENT, atol=AGREEMENT
    )


def measure(workload: Workload, batch: int) -> tuple[float, float, float]:
    """The seconds that the peer takes, then dslc in training mode, then dslc when exact."""
    inputs = [torch.tensor(value) for value in workload.sample(np.random.default_rng(1), batch)]
    check_agreement(workload, [value[:8] for value in inputs])
    model = workload.problem, workload.parameters, workload.variables
    layers = CvxpyLayer(*model), dslc.compile(*model), dslc.compile(*model, smoothing=0)
    peer, training, exact = (median_seconds(training_step(layer, inputs)) for layer in layers)
    return peer, training, exact


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--batch", type=int, nargs="+", default=[1, 64])
    arguments.add_argument("--only", nargs="+", help="the names of some models")
    options = arguments.parse_args()
    models = {
        name: build for name, build in workloads(options.data).items() if name in (options.only or [name])
    }
    console = Console()
    for batch in options.batch:
        headings = (
            "model",
            "peer, ms",
            "training, ms",
            "exact, ms",
            "training, times faster",
            "exact, times faster",
        )
        table, ratios = Table(*headings, title=f"Batch {batch}, {torch.get_num_threads()} threads"), []
        for name, build in models.items():
            with console.status(name):
                peer, *ours = measure(build(), batch)
            ratios.append([peer / seconds for seconds in ours])
            table.add_row(name, *(f"{1e3 * t:.2f}" for t in (peer, *ours)), *(f"{r:.1f}" for r in ratios[-1]))
        table.add_row(
            "geometric mean", "", "", "", *(f"{geometric_mean(column):.1f}" for column in zip(*ratios))
        )
        console.print(table)


if __name__ == "__main__":
    main()

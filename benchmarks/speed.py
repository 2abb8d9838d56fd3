"""A training step, beside cvxpylayers on its default solver, after checking that the two agree.

    python -m benchmarks.speed [--data FOLDER] [--batch 1 64] [--suite standard] [--only grid5 ...]

Without `--batch`, each model has its usual one. The layer's share of a step is what it takes beyond the same
loop with a stand-in that computes nothing. It needs the `peers` extra.
"""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer

import dslc
from benchmarks.models import Workload
from benchmarks.other_models import suites
from benchmarks.timing import median_seconds, parser, progress, show, training_loop

AGREEMENT = 1e-5  # between objectives; the peer's default tolerances allow no less
PATIENCE = 5.0  # seconds: a longer run of the peer is timed once


def check_agreement(workload: Workload, inputs: list[torch.Tensor]) -> None:
    """Optima can tie, so compare the objective, on layers that return every variable."""
    problem, parameters, variables = workload.problem, workload.parameters, workload.problem.variables()
    layer = dslc.compile(problem, parameters, variables, gp=workload.geometric).eval()
    theirs = layer.objective(
        CvxpyLayer(problem, parameters, variables, gp=workload.geometric)(*inputs), *inputs
    )
    ours = layer.objective(layer(*inputs), *inputs)
    torch.testing.assert_close(ours, theirs, rtol=AGREEMENT, atol=AGREEMENT)


def stand_in(outputs: Sequence[torch.Tensor]) -> Callable[..., Sequence[torch.Tensor]]:
    """It returns these, and a gradient for each input that is ready in advance."""
    gradients: list[torch.Tensor] = []

    class Ready(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            gradients.extend(map(torch.ones_like, inputs[len(gradients) :]))
            return tuple(output.detach() for output in outputs)

        @staticmethod
        def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(gradients)

    return Ready.apply


def measure(workload: Workload, batch: int) -> list[float]:
    """The seconds of a step with the peer, with dslc in training mode, with dslc exact, and with no layer."""
    batches = [workload.inputs(batch, seed) for seed in range(1, 4)]
    check_agreement(workload, [value[:2] for value in batches[0]])
    model, gp = (workload.problem, workload.parameters, workload.variables), workload.geometric
    peer = median_seconds(training_loop(CvxpyLayer(*model, gp=gp), batches), patience=PATIENCE)
    layers = [dslc.compile(*model, gp=gp), dslc.compile(*model, gp=gp, smoothing=0)]
    layers.append(stand_in(layers[1](*batches[0])))
    return [peer, *(median_seconds(training_loop(layer, batches)) for layer in layers)]


def compile_ratio(build: Callable[[], Workload]) -> float:
    """dslc's time over the peer's. Each gets new problems, since CVXPY caches its work on them."""

    def seconds(compiler: Callable[..., object]) -> float:
        fresh = [build() for _ in range(4)]
        return median_seconds(
            lambda: compiler((w := fresh.pop()).problem, w.parameters, w.variables, gp=w.geometric), 0
        )

    return seconds(dslc.compile) / seconds(CvxpyLayer)


def plot(rows: list[list], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes, (names, *_, training, exact, _, _) = figure.subplots(), zip(*rows)
    for offset, ratios, label in ((-0.2, training, "training mode"), (0.2, exact, "exact")):
        axes.bar_label(
            axes.barh(np.arange(len(rows)) + offset, ratios, 0.4, label=label), fmt="%.0f", fontsize=7
        )
    axes.set_yticks(range(len(rows)), names)
    axes.set(title=title, xlabel="times faster than cvxpylayers, in a training step")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--batch", type=int, nargs="+", default=[None])
    arguments.add_argument("--suite", choices=suites(), default="standard")
    arguments.add_argument("--only", nargs="+", help="the names of some models")
    arguments.add_argument("--plot", type=Path, help="where to draw the last batch size")
    options = arguments.parse_args()
    suite = suites(options.data)[options.suite]
    models = {name: build for name, build in suite.items() if name in (options.only or [name])}
    warnings.filterwarnings("ignore", module="moreau|cvxpylayers")
    for batch in options.batch:
        rows = []
        for name, build in progress(models.items()):
            workload = build()
            size = batch or workload.batch
            peer, *ours, rest = (1e3 * seconds for seconds in measure(workload, size))
            ratios = [(peer - shared) / (own - shared) for shared in (0.0, rest) for own in ours]
            rows.append([name, size, peer, *ours, rest, *ratios])
        means = [geometric_mean(row[i] for row in rows) for i in range(-4, 0)]
        rows.append(["geometric mean", *[""] * 5, *means])
        times = ["cvxpylayers, ms", "training, ms", "exact, ms", "no layer, ms"]
        faster = ["training, times faster", "exact", "the layer's share: training", "exact"]
        title = f"Batch {batch or 'as usual'}, {torch.get_num_threads()} threads"
        show(title, ["model", "batch", *times, *faster], rows)
        if options.plot:
            plot(rows, title, options.plot)
    show(
        "Time to compile, over the peer's",
        list(models),
        [[compile_ratio(build) for build in models.values()]],
    )


if __name__ == "__main__":
    main()

"""The ProjectNet target: its regret, and its speed beside plain torch and beside HSD.

    python -m benchmarks.projectnet regret|speed|memory|targets|project [--only grid30 ...]

regret   The fitted layer against tuned projected gradient descent, at the same number of iterations.
speed    Forward plus backward, against the same iterations in plain batched torch.
memory   Likewise for the peak memory.
targets  Regret against time, for both targets.
project  Forward plus backward of `project`, against the same QP as an HSD layer.

Regret is relative, on unseen parameters, and only of outputs that CVXPY finds feasible to 1e-6.
"""

import ctypes
import gc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import ceil
from pathlib import Path
from statistics import geometric_mean

import cvxpy as cp
import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

import dslc
from benchmarks.models import Workload, workloads
from benchmarks.timing import median_seconds, parser, training_step
from benchmarks.unfused import unfused
from dslc.runtime.torch.projectnet.layer import ProjectNetLayer

JUDGED = ["matching50", "grid30", "newsvendor100"]
BATCH, SAMPLES = 64, 512
FEASIBLE = 1e-6
# The baseline chooses among these: the logarithms of the factors on its step's size and on its projection's
# pull, and the number of steps among which it divides its iterations.
SIZES, PULLS, STEPS = np.arange(-3, 2.1, 0.5), (-3, -1.5, 0, 1.5), (1, 2, 4, 10, 25, 100)

Row = tuple[str, ...]


class Instances:
    def __init__(self, workload: Workload, seed: int, batch: int = BATCH) -> None:
        self.workload = workload
        self.values = workload.inputs(batch, seed)
        self._optimum: Tensor | None = None

    def regret(self, layer: dslc.Layer, verify: bool = True) -> float:
        if self._optimum is None:
            self._optimum = layer.solve(*self.values).objective
        decision = layer.eval()(*self.values)
        if verify:
            self._verify(decision)
        return (layer.objective(decision, *self.values) / self._optimum - 1).abs().mean().item()

    def iterations(self, layer: ProjectNetLayer) -> float:
        return layer.iterations(*self.values).double().mean().item()

    def _verify(self, decision: tuple[Tensor, ...]) -> None:
        problem = self.workload.problem
        for instance in zip(*self.values, *decision):
            for leaf, value in zip([*self.workload.parameters, *problem.variables()], instance):
                leaf.value = value.numpy()
            assert max(np.max(constraint.violation()) for constraint in problem.constraints) <= FEASIBLE


def build(workload: Workload, target: str = "projectnet", **options: object) -> ProjectNetLayer:
    problem = workload.problem
    return dslc.compile(problem, workload.parameters, problem.variables(), target=target, **options)


def fitted(workload: Workload, **options: int) -> ProjectNetLayer:
    return build(workload, **options).fit(*Instances(workload, 0, SAMPLES).values)


def tuned_descent(workload: Workload, validation: Instances, budget: float) -> ProjectNetLayer:
    """The unfitted layer with the constant settings that do best on the budget of iterations."""
    layer = build(workload)

    def configure(size: float, pull: float, steps: int) -> ProjectNetLayer:
        layer.schedule.level[:2] = torch.tensor([size, pull])
        layer.steps, layer.projections = steps, max(int(budget) // steps, 1)
        restoring = validation.iterations(layer) - steps * layer.projections
        layer.projections = max(ceil((budget - restoring) / steps), 1)
        return layer

    settings = product(SIZES, PULLS, STEPS)
    return configure(*min(settings, key=lambda setting: validation.regret(configure(*setting), verify=False)))


def published_descent(workload: Workload, validation: Instances) -> ProjectNetLayer:
    """With the best size of step, and Dykstra's method, which is slow to become feasible."""
    layer = build(workload, method="dykstra")

    def configure(size: float) -> ProjectNetLayer:
        layer.schedule.level[0] = size
        return layer

    return configure(min(2 * SIZES, key=lambda size: validation.regret(configure(size), verify=False)))


def regret(workload: Workload) -> Iterator[Row]:
    layer, validation, test = fitted(workload), Instances(workload, 1, BATCH // 2), Instances(workload, 2)
    budget, ours = test.iterations(layer), test.regret(layer)

    def row(name: str, rival: ProjectNetLayer) -> Row:
        shape, theirs = f"{rival.steps} x {rival.projections}", test.regret(rival)
        return name, shape, f"{test.iterations(rival):.0f}", f"{theirs:.4%}", f"{theirs / ours:.2f}"

    baseline = tuned_descent(workload, validation, budget)
    while test.iterations(baseline) < budget:
        baseline.projections += 1
    yield row("descent by Dykstra", published_descent(workload, validation))
    yield row("tuned descent", baseline)
    for _ in range(4):
        yield row("fitted", layer)
        layer.steps *= 2


def megabytes(layer: ProjectNetLayer, values: list[Tensor]) -> float:
    """How far a layer's first training step raises the resident memory. It needs Linux and glibc."""

    def read(field: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read("VmRSS:")
    sum(part.sum() for part in layer(*[value.detach().requires_grad_() for value in values])).backward()
    return read("VmHWM:") - before


def speed(workload: Workload) -> Iterator[Row]:
    layer, values = build(workload), Instances(workload, 1).values
    twins = [unfused(layer, dense) for dense in (False, True)]
    for twin in twins:
        torch.testing.assert_close(twin(*values), layer(*values))
    ours, *theirs = (median_seconds(training_step(candidate, values), 0.3) for candidate in (layer, *twins))
    yield f"{1e3 * min(theirs):.1f}", f"{1e3 * ours:.1f}", f"{min(theirs) / ours:.1f}"


def memory(workload: Workload) -> Iterator[Row]:
    layer, values = build(workload), Instances(workload, 1).values
    twin = unfused(layer, dense=False)
    for candidate in (layer, twin):  # compiling takes memory too
        training_step(candidate, values)()
    ours, theirs = megabytes(build(workload), values), megabytes(twin, values)
    yield f"{theirs:.0f}", f"{ours:.0f}", f"{theirs / ours:.1f}"


def targets(workload: Workload) -> Iterator[Row]:
    test = Instances(workload, 2)

    def row(name: str, layer: dslc.Layer) -> Row:
        with torch.no_grad():
            call = median_seconds(partial(layer.eval(), *test.values), 0.2)
        training = median_seconds(training_step(layer.train(), test.values), 0.2)
        return name, f"{test.regret(layer):.3%}", f"{1e3 * call:.1f}", f"{1e3 * training:.1f}"

    yield row("HSD", build(workload, "hsd"))
    for steps, projections in ((4, 5), (10, 10)):
        yield row(
            f"ProjectNet, {steps} x {projections}", fitted(workload, steps=steps, projections=projections)
        )


def project(workload: Workload) -> Iterator[Row]:
    layer, values, variables = build(workload), Instances(workload, 1).values, workload.problem.variables()
    wishes = [cp.Parameter(variable.shape) for variable in variables]
    distance = sum(cp.sum_squares(variable - wish) for variable, wish in zip(variables, wishes))
    problem = cp.Problem(cp.Minimize(distance), workload.problem.constraints)
    in_set = {leaf.id for leaf in problem.parameters()}
    known = {leaf: value for leaf, value in zip(workload.parameters, values) if leaf.id in in_set}
    qp = dslc.compile(problem, [*wishes, *known], variables)
    ways = lambda *point: layer.project(point, *values), lambda *point: qp(*point, *known.values())
    points = [torch.rand(BATCH, *variable.shape, dtype=torch.float64) for variable in variables]
    torch.testing.assert_close(*(tuple(way(*points)) for way in ways), atol=FEASIBLE, rtol=FEASIBLE)
    ours, theirs = (median_seconds(training_step(way, points), 0.3) for way in ways)
    yield f"{1e3 * theirs:.2f}", f"{1e3 * ours:.2f}", f"{ours / theirs:.2f}"


EXPERIMENTS: dict[str, tuple[Callable[[Workload], Iterator[Row]], Row]] = {
    "regret": (regret, ("method", "steps x projections", "iterations", "regret", "times the fitted")),
    "speed": (speed, ("torch, ms", "dslc, ms", "times faster")),
    "memory": (memory, ("torch, MB", "dslc, MB", "times less")),
    "targets": (targets, ("layer", "regret", "eval() call, ms", "training step, ms")),
    "project": (project, ("HSD layer, ms", "project, ms", "times as long")),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("experiment", choices=EXPERIMENTS)
    arguments.add_argument("--only", nargs="+", help="the names of some models")
    options = arguments.parse_args()
    (experiment, headings), models, console = (
        EXPERIMENTS[options.experiment],
        workloads(options.data),
        Console(),
    )
    table, rows = Table("model", *headings, title=f"Batch {BATCH}, {torch.get_num_threads()} threads"), []
    for name in options.only or (models if experiment in (speed, project) else JUDGED):
        console.log(name)
        rows += [(name, *row) for row in experiment(models[name]())]
    if experiment is speed:
        rows.append(("geometric mean", "", "", f"{geometric_mean(float(row[3]) for row in rows):.1f}"))
    for row in rows:
        table.add_row(*row)
    console.print(table)


if __name__ == "__main__":
    main()

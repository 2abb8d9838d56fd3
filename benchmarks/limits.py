"""How near the exact solver comes to one core's arithmetic and cache bandwidth.

    python -m benchmarks.limits [--data FOLDER]

The work is estimated from the sizes of A and of the factor, and the limits are measured with torch.
"""

import numpy as np
import torch

import dslc
from benchmarks.models import Workload, workloads
from benchmarks.timing import median_seconds, parser, show

BATCH = 64
SOLVES = 2.5  # in an iteration: three, or two while tau is frozen


def rates(workload: Workload) -> tuple[float, float]:
    """Operations and bytes loaded or stored, a second."""
    layer = dslc.compile(workload.problem, workload.parameters, workload.variables).eval()
    inputs = workload.inputs(BATCH)
    plan = layer.model.solver.plan
    lengths = np.append(
        np.diff(plan.kkt.pattern.lower.starts), np.diff(plan.column_starts)[plan.kkt.unknowns < 0]
    )
    products, factor = lengths @ (lengths + 1.0) / 2, len(plan.kkt.pattern.lower.unknowns)
    entries, vectors = len(plan.rows), len(plan.kkt.unknowns) + len(plan.cones.signs)
    operations = 2 * products + 4 * (1 + SOLVES) * entries + 4 * SOLVES * factor + (6 + 9 * SOLVES) * vectors
    accesses = 2 * products + 3 * (1 + SOLVES) * entries + 5 * SOLVES * factor + (12 + 9 * SOLVES) * vectors
    # A lane group runs until its slowest instance is done, and the start costs about one iteration.
    iterations = (layer.solve(*inputs).iterations.view(-1, 8).amax(1) + 1).sum().item() * 8
    per_second = iterations / median_seconds(lambda: layer(*inputs))
    return operations * per_second, 8 * accesses * per_second


def main() -> None:
    data = parser(__doc__).parse_args().data
    torch.set_num_threads(1)
    matrix, (a, b) = torch.rand(512, 512, dtype=torch.float64), torch.rand(2, 30_000, dtype=torch.float64)
    arithmetic = 2 * 512**3 / median_seconds(lambda: matrix @ matrix)
    bandwidth = 100 * 3 * a.nbytes / median_seconds(lambda: [a.add_(b) for _ in range(100)])
    measured = {name: rates(build()) for name, build in workloads(data).items()}
    columns = np.array([*measured.values(), (arithmetic, bandwidth)]).T / 1e9
    rows = [[title, *column.tolist()] for title, column in zip(("GFLOP/s", "GB/s"), columns)]
    show("One core", ["", *measured, "a matrix product, or a sum in L2"], rows)


if __name__ == "__main__":
    main()

"""Single exact solves beside Clarabel's own clock, on the public sets and on tall models.

    python -m benchmarks.single --data FOLDER

Each side has compiled its model beforehand. Clarabel's time includes its ordering, which dslc does when it
compiles. A problem counts if either takes over 10 ms, unless the two disagree on its status.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import cvxpy as cp
import numpy as np
from scipy import sparse

import dslc
from benchmarks import public_cones, public_sets
from benchmarks.timing import median_seconds, parser, progress, show

NOTICEABLE = 0.01  # seconds
WORSE = 2.0  # times Clarabel's, beyond which a problem is named


def tall_models() -> Iterator[tuple[str, cp.Problem]]:
    """Each row has three entries."""
    for rows, columns in (3000, 300), (20_000, 50), (12_000, 3000):
        rng, x = np.random.default_rng(0), cp.Variable(columns)
        places = np.arange(rows).repeat(3), rng.integers(columns, size=3 * rows)
        A = sparse.csr_array((rng.normal(size=3 * rows), places), (rows, columns))
        b, c = rng.uniform(0.5, 1.5, rows), rng.normal(size=columns)
        for name, objective, rules in (
            ("LP", c @ x, [A @ x <= b, x >= -10, x <= 10]),
            ("QP", cp.sum_squares(x - c), [A @ x <= b]),
            ("least squares", cp.sum_squares(A @ x - b), [x >= 0]),
            ("L1 fit", cp.norm1(A @ x - b), []),
            ("SVM", cp.sum(cp.pos(b - A @ x)) + cp.sum_squares(x), []),
        ):
            yield f"{name} {rows} x {columns}", cp.Problem(cp.Minimize(objective), rules)


def problems(data: Path) -> Iterator[tuple[str, str, cp.Problem]]:
    for group, row, problem in public_sets.listed(data):
        yield group, row["name"], problem.as_cvxpy()
    for group, path, _ in public_cones.listed(data):
        yield group, path.name.partition(".")[0], public_cones.read(path)
    for name, problem in tall_models():
        yield "tall", name, problem


def ratio(problem: cp.Problem) -> float | None:
    """dslc's time over Clarabel's, if the problem counts."""
    layer, theirs = dslc.compile(problem), public_sets.by_clarabel(problem)[0]
    if dslc.Status(int(layer.solve().status)).name.lower() != theirs:
        return None
    ours, peer = median_seconds(layer.solve, 0.0, patience=0.1), problem.solver_stats.solve_time
    return ours / peer if max(ours, peer) > NOTICEABLE else None


def main() -> None:
    arguments = parser(__doc__)
    data = arguments.parse_args().data or arguments.error("give --data or set DSLC_DATA")
    groups: dict[str, dict[str, float]] = {}
    for group, name, problem in progress(list(problems(data))):
        if found := ratio(problem):
            groups.setdefault(group, {})[name] = found
    rows = [
        [
            group,
            len(ratios),
            geometric_mean(ratios.values()),
            ", ".join(f"{name} {value:.1f}" for name, value in ratios.items() if value > WORSE) or "none",
        ]
        for group, ratios in groups.items()
    ]
    show("dslc's time over Clarabel's", ["set", "problems", "geometric mean", "more than twice"], rows)


if __name__ == "__main__":
    main()

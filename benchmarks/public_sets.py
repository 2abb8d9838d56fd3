"""Netlib, its infeasible set and Maros-Mészáros, through `dslc.compile` and `solve`, beside Clarabel.

    python -m benchmarks.public_sets --data FOLDER

An answer is right if its status is, its objective is within 1e-6 max(1, |objective|) of the reference, and
its point misses no limit by more than 1e-6 max(1, |limit|). Any other claim is wrong: a wrong
answer in its status or objective, or else a wrong point.
"""

import csv
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import scipy.io
import scipy.sparse as sp
from rich.console import Console
from rich.progress import track
from rich.table import Table

import dslc
from benchmarks.timing import parser

SETS = ("netlib", "netlib-infeasible", "maros")
TOLERANCE = 1e-6
VERDICTS = ("right", "wrong answer", "wrong point", "gave up")


@dataclass
class Problem:
    """min offset + c'x + x'Qx/2 subject to lower <= Ax <= upper."""

    c: np.ndarray
    Q: sp.csr_array | None
    offset: float
    A: sp.csr_array
    lower: np.ndarray
    upper: np.ndarray

    def as_cvxpy(self) -> cp.Problem:
        x, equal = cp.Variable(len(self.c)), self.lower == self.upper
        low, high = ~equal & np.isfinite(self.lower), ~equal & np.isfinite(self.upper)
        rules = [self.A[equal] @ x == self.lower[equal]] if equal.any() else []
        rules += [self.A[low] @ x >= self.lower[low]] if low.any() else []
        rules += [self.A[high] @ x <= self.upper[high]] if high.any() else []
        curved = 0 if self.Q is None else cp.quad_form(x, self.Q, assume_PSD=True) / 2
        return cp.Problem(cp.Minimize(self.offset + self.c @ x + curved), rules)

    def judge(self, status: str | None, x: np.ndarray, expected: dict[str, str]) -> str:
        if status is None:
            return "gave up"
        if status != expected.get("status", "optimal"):
            return "wrong answer"
        if status != "optimal":
            return "right"
        objective = self.offset + self.c @ x + (0 if self.Q is None else x @ (self.Q @ x) / 2)
        values, optimum = self.A @ x, float(expected["objective"])
        if not abs(objective - optimum) <= TOLERANCE * max(1, abs(optimum)):
            return "wrong answer"
        above = values >= self.lower - TOLERANCE * np.maximum(1, abs(self.lower))
        below = values <= self.upper + TOLERANCE * np.maximum(1, abs(self.upper))
        return "right" if (above & below).all() else "wrong point"


def read_mps(path: Path) -> Problem:
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    lp = highs.getLp()
    rows = sp.csc_array(
        (lp.a_matrix_.value_, lp.a_matrix_.index_, lp.a_matrix_.start_), (lp.num_row_, lp.num_col_)
    )
    A = sp.vstack([rows, sp.eye_array(lp.num_col_)], format="csr")
    limits = np.append(lp.row_lower_, lp.col_lower_), np.append(lp.row_upper_, lp.col_upper_)
    return Problem(np.array(lp.col_cost_), None, lp.offset_, A, *limits)


def read_mat(path: Path) -> Problem:
    file = scipy.io.loadmat(path)
    c, offset, lower, upper = (file[key].ravel().astype(float) for key in "qrlu")
    lower[lower <= -1e20], upper[upper >= 1e20] = -np.inf, np.inf
    return Problem(
        c, sp.csr_array(file["P"], dtype=float), offset[0], sp.csr_array(file["A"], dtype=float), lower, upper
    )


def expected_in(folder: Path) -> Iterator[dict[str, str]]:
    return csv.DictReader((folder / "expected.csv").read_text().splitlines())


def listed(data: Path) -> Iterator[tuple[str, dict[str, str], Problem]]:
    """Each problem, after its set and what is expected of it."""
    for name in SETS:
        for row in expected_in(data / name):
            stem = data / name / row["name"]
            yield (
                name,
                row,
                read_mat(Path(f"{stem}.mat")) if name == "maros" else read_mps(Path(f"{stem}.mps.gz")),
            )


def by_dslc(problem: cp.Problem) -> tuple[str | None, np.ndarray]:
    solution = dslc.compile(problem).solve()
    status = dslc.Status(int(solution.status))
    return None if status == dslc.Status.NOT_CONVERGED else status.name.lower(), solution.values.numpy()


def by_clarabel(problem: cp.Problem) -> tuple[str | None, np.ndarray]:
    """A result that Clarabel marks as inaccurate counts as giving up."""
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(cp.CLARABEL)
    except cp.SolverError:
        return None, np.zeros(0)
    claimed = problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED)
    return problem.status if claimed else None, problem.variables()[0].value


def main() -> None:
    arguments = parser(__doc__)
    data = arguments.parse_args().data or arguments.error("give --data or set DSLC_DATA")
    solvers, console, counts, seconds = (
        {"dslc": by_dslc, "Clarabel": by_clarabel},
        Console(),
        Counter(),
        Counter(),
    )
    by_dslc(cp.Problem(cp.Minimize(cp.square(cp.Variable()))))  # loads the kernels
    for name, row, problem in track(list(listed(data)), console=console):
        for solver, solve in solvers.items():
            model, started = problem.as_cvxpy(), time.perf_counter()
            verdict = problem.judge(*solve(model), row)
            seconds[name, solver] += time.perf_counter() - started
            counts[name, solver, verdict] += 1
            if verdict != "right":
                console.print(f"{name}/{row['name']}: {solver} {verdict}")

    table = Table("set", "solver", *VERDICTS, "seconds, with compiling")
    for title, names in (*((name, [name]) for name in SETS), ("all", SETS)):
        for solver in solvers:
            totals = (str(sum(counts[name, solver, verdict] for name in names)) for verdict in VERDICTS)
            table.add_row(title, solver, *totals, f"{sum(seconds[name, solver] for name in names):.1f}")
    console.print(table)


if __name__ == "__main__":
    main()

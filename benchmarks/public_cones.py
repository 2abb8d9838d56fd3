"""Cone problems of CBLIB and SDPLIB, through `dslc.compile` and `solve`, beside Clarabel.

    python -m benchmarks.public_cones --data FOLDER

An answer is right if its status is, and its objective is within 1e-6 max(1, |objective|) of the reference,
or within the reference's last digit. Any other claim is wrong. Integrality is dropped.
"""

import gzip
import time
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from benchmarks.public_sets import TOLERANCE, by_clarabel, by_dslc, expected_in
from benchmarks.timing import parser, progress, show

VERDICTS = ("right", "wrong", "gave up")


def _sections(text: str) -> dict[str, tuple[list[str], list[list[str]]]]:
    """Each keyword of a CBF file, with its heading and its lines."""
    lines = (line.split() for line in text.splitlines() if line.strip() and not line.startswith("#"))
    sections: dict[str, tuple[list[str], list[list[str]]]] = defaultdict(lambda: (["0"], []))
    for (keyword,) in lines:
        heading = next(lines)
        count = 0 if keyword in ("VER", "OBJSENSE", "OBJBCOORD") else int(heading[-1])
        count += int(heading[0]) if keyword == "POWCONES" else 0  # each has a line for its length too
        sections[keyword] = heading, [next(lines) for _ in range(count)]
    return sections


def _in_cones(kind: str, e: cp.Expression, powers: list[float]) -> list[cp.Constraint]:
    """Each row of `e` is in one."""
    if kind in ("F", "L+", "L-", "L="):
        return {"F": [], "L+": [e >= 0], "L-": [e <= 0], "L=": [e == 0]}[kind]
    if kind == "Q":
        return [cp.SOC(e[:, 0], e[:, 1:], axis=1)]
    if kind == "QR":
        return [cp.SOC(e[:, 0] + e[:, 1], cp.hstack([e[:, :1] - e[:, 1:2], 2**0.5 * e[:, 2:]]), axis=1)]
    if kind == "EXP":
        return [cp.ExpCone(e[:, 2], e[:, 1], e[:, 0])]
    return [cp.PowCone3D(e[:, 0], e[:, 1], e[:, 2], powers[int(kind.strip("@:POW"))])]


def read_cbf(text: str) -> cp.Problem:
    sections = _sections(text)
    n, m = (int(sections[keyword][0][0]) for keyword in ("VAR", "CON"))
    c, b = (np.array(sections[keyword][1], float).reshape(-1, 2).T for keyword in ("OBJACOORD", "BCOORD"))
    c, b = np.bincount(c[0].astype(int), c[1], n), np.bincount(b[0].astype(int) + n, b[1], n + m)
    *places, values = np.array(sections["ACOORD"][1], float).T
    A = sp.vstack([sp.eye_array(n), sp.coo_array((values, np.array(places, int)), (m, n))], format="csr")
    powers = [
        first / (first + second)
        for _, first, second in np.array(sections["POWCONES"][1], float).reshape(-1, 3)
    ]

    groups, first = defaultdict(list), 0
    for kind, size in sections["VAR"][1] + sections["CON"][1]:
        groups[kind, size].append(np.arange(first, first := first + int(size)))
    x, constraints = cp.Variable(n), []
    for (kind, _), rows in groups.items():
        flat = np.ravel(rows)
        constraints += _in_cones(kind, cp.reshape(A[flat] @ x + b[flat], np.shape(rows), order="C"), powers)
    sense = cp.Minimize if sections["OBJSENSE"][0] == ["MIN"] else cp.Maximize
    return cp.Problem(sense(c @ x + float(sections["OBJBCOORD"][0][0])), constraints)


def read_sdpa(text: str) -> cp.Problem:
    """min c'x with each block of sum(F[i] x[i]) - F[0] semidefinite. A negative order marks a diagonal."""
    body = " ".join(line for line in text.splitlines() if not line.startswith(('"', "*")))
    numbers = np.array(body.translate(str.maketrans(",(){}", "     ")).split(), float)
    orders, c, entries = np.split(numbers[2:], np.cumsum(numbers[1::-1].astype(int)))
    x, entries, constraints = cp.Variable(len(c)), entries.reshape(-1, 5), []
    for number, order in enumerate(orders.astype(int), 1):
        own, n = entries[entries[:, 1] == number], abs(order)
        matrix, _, i, j = own[:, :4].T.astype(int)
        upper = sp.csr_array(
            (own[:, 4] * np.where(i == j, 0.5, 1), ((i - 1) * n + j - 1, matrix)), (n * n, len(c) + 1)
        )
        half = cp.reshape(upper @ cp.hstack([-1, x]), (n, n), order="C")
        constraints.append(half + half.T >> 0 if order > 0 else 2 * cp.diag(half) >= 0)
    return cp.Problem(cp.Minimize(c @ x), constraints)


def read(path: Path) -> cp.Problem:
    return (read_cbf if ".cbf" in path.name else read_sdpa)(gzip.decompress(path.read_bytes()).decode())


def listed(data: Path) -> list[tuple[str, Path, dict[str, str]]]:
    """Each problem's set, its file, and what is expected of it."""
    return [
        (name, data / name / row["file"], row)
        for name in ("cblib", "sdplib")
        for row in expected_in(data / name)
    ]


def judge(problem: cp.Problem, status: str | None, x: np.ndarray, expected: dict[str, str]) -> str:
    if status is None:
        return "gave up"
    if status != expected["status"] or status != "optimal":
        return "right" if status == expected["status"] else "wrong"
    problem.variables()[0].value = x
    optimum, text = float(expected["objective"]), expected["objective"]
    last_digit = 10.0 ** int(Decimal(text).as_tuple().exponent) if "." in text else 0.0
    allowed = max(TOLERANCE * max(1, abs(optimum)), last_digit)
    return "right" if abs(problem.objective.value - optimum) <= allowed else "wrong"


def main() -> None:
    arguments = parser(__doc__)
    data: Path = arguments.parse_args().data or arguments.error("give --data or set DSLC_DATA")
    solvers, counts, seconds = {"dslc": by_dslc, "Clarabel": by_clarabel}, Counter(), Counter()
    by_dslc(cp.Problem(cp.Minimize(cp.norm(cp.Variable(2) - 1))))  # loads the kernels
    for _, path, row in progress(listed(data)):
        for solver, solve in solvers.items():
            problem = read(path)
            started = time.perf_counter()
            answer = solve(problem)
            seconds[row["cone"], solver] += (elapsed := time.perf_counter() - started)
            counts[row["cone"], solver, verdict := judge(problem, *answer, row)] += 1
            if verdict != "right" or elapsed > 5:
                print(f"{path.name}: {solver} {verdict}, in {elapsed:.1f} s", flush=True)
    rows = [
        [*key, *(str(counts[*key, verdict]) for verdict in VERDICTS), time] for key, time in seconds.items()
    ]
    show("Public cone problems", ["cone", "solver", *VERDICTS, "seconds, with compiling"], rows)


if __name__ == "__main__":
    main()

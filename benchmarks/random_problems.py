"""Random LPs and QPs of every kind, judged by HiGHS, Clarabel, finite differences and 80-digit algebra.

    python -m benchmarks.random_problems [--count 2000] [--first 0]

A rescaled problem is judged in its original units, where the other solvers are reliable. The kinds of
`hard_problems.py` and `random_integers.py` run too.
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from rich.table import Table

import dslc
from benchmarks import hard_problems, random_integers
from benchmarks.exact import Numbers
from benchmarks.hard_problems import GAVE_UP, NO_REFERENCE, RIGHT, judge_entries, model

KINDS = ("feasible", "degenerate", "infeasible", "unbounded", "arbitrary")
TOLERANCE = 1e-6


@dataclass
class Case:
    """min c'x + x'Qx/2 subject to Ex = f, Gx <= h and lower <= x <= upper."""

    kind: str
    numbers: Numbers
    parametric: list[str]
    factors: Numbers  # dslc is given each array times its factor
    unit: np.ndarray  # and then finds x times this
    price: float  # and the objective times this


def generate(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    kind, n = KINDS[seed % len(KINDS)], int(rng.integers(2, 25))
    whole = kind == "degenerate" or rng.random() < 0.3  # small integers make ties and dependent rows

    def draw(*shape: int, density: float = 1.0) -> np.ndarray:
        values = rng.integers(-2, 3, shape).astype(float) if whole else rng.normal(size=shape)
        return values * (rng.random(shape) < density)

    def gaps(count: int, tight: float, missing: float = 0.0) -> np.ndarray:
        sizes = (rng.integers(1, 3, count) if whole else rng.uniform(0.1, 2, count)) * (
            rng.random(count) >= tight
        )
        return np.where(rng.random(count) < missing, np.inf, sizes)

    x, density, tight = draw(n), rng.uniform(0.2, 1), 0.5 if kind == "degenerate" else 0.0
    E, G = (
        draw(rng.integers(1, n // 2 + 1), n, density=density),
        draw(rng.integers(2, n + 3), n, density=density),
    )
    root = draw(n, rng.integers(1, n + 2), density=density) * (rng.random() < 0.5)
    lower, upper = x - gaps(n, tight / 2, 0.2), x + gaps(n, tight / 2, 0.6)
    if kind == "degenerate":
        E, G[-1] = np.vstack([E, E.sum(0)]), rng.choice([-1, 1]) * G[0]
    # A cost that some multipliers balance keeps the problem bounded.
    c = E.T @ draw(len(E)) - G.T @ gaps(len(G), 0.5) + root @ draw(root.shape[1])
    c += gaps(n, tight) * np.isfinite(lower) - gaps(n, tight) * np.isfinite(upper)
    if kind == "unbounded":
        ray = rng.integers(-1, 2, n).astype(float)
        ray[0] = 1.0
        E[:, 0] -= E @ ray
        G[:, 0] -= np.maximum(G @ ray + gaps(len(G), 0.5), 0)
        root[0] -= ray @ root
        c[0] -= c @ ray + rng.uniform(0.01, 1)
        lower[ray < 0], upper[ray > 0] = -np.inf, np.inf
    f, h = E @ x, G @ x + gaps(len(G), tight, 0.1 * (kind != "infeasible"))
    if kind == "infeasible":
        y, z = draw(len(E)), gaps(len(G) - 1, 0.5)
        G[-1], h[-1] = -(y @ E + z @ G[:-1]), -(y @ f + z @ h[:-1]) - rng.uniform(0.01, 1)
    if kind == "arbitrary":
        c, h = draw(n), h + draw(len(h), density=0.3)
    numbers = {"c": c, "E": E, "f": f, "G": G, "h": h, "lower": lower, "upper": upper}
    if root.any():
        numbers["Q"] = root @ root.T

    rescaled = rng.random() < 0.5
    spread = rescaled * rng.choice([0, 3])
    size, price = 10.0 ** (rescaled * rng.uniform(-6, 9, 2))
    unit, e, g = (size * 10.0 ** rng.uniform(-spread, spread, count) for count in (n, len(E), len(G)))
    price *= size
    factors = {"c": price / unit, "Q": price / np.outer(unit, unit), "lower": unit, "upper": unit}
    factors |= {"E": e[:, None] / unit, "f": e, "G": g[:, None] / unit, "h": g}
    parametric = [name for name in numbers if name == "c" or rng.random() < 0.4]
    return Case(kind, numbers, parametric, factors, unit, price)


def reference(numbers: Numbers) -> tuple[dslc.Status | None, float]:
    """HiGHS decides whether there is a point and a ray. It then solves an LP, and Clarabel a QP."""
    E, f, G, h, lower, upper, c = (numbers[name] for name in ("E", "f", "G", "h", "lower", "upper", "c"))
    rows, limits = np.vstack([G, -np.eye(len(c)), np.eye(len(c))]), np.concatenate([h, -lower, upper])
    rows, limits = rows[np.isfinite(limits)], limits[np.isfinite(limits)]
    x, Q = cp.Variable(len(c)), numbers.get("Q", np.zeros((1, len(c))))
    constraints = [E @ x == f, rows @ x <= limits] if len(rows) else [E @ x == f]
    if cp.Problem(cp.Minimize(0), constraints).solve(cp.HIGHS) > 0:
        return dslc.Status.INFEASIBLE, np.nan
    rays = [E @ x == 0, Q @ x == 0, x >= -1, x <= 1] + ([rows @ x <= 0] if len(rows) else [])
    if cp.Problem(cp.Minimize(c @ x), rays).solve(cp.HIGHS) < -TOLERANCE:
        return dslc.Status.UNBOUNDED, np.nan
    if "Q" not in numbers:
        return dslc.Status.OPTIMAL, cp.Problem(cp.Minimize(c @ x), constraints).solve(cp.HIGHS)
    problem = cp.Problem(cp.Minimize(c @ x + cp.quad_form(x, Q, assume_PSD=True) / 2), constraints)
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    return dslc.Status.OPTIMAL if problem.status == cp.OPTIMAL else None, problem.value


def violation(numbers: Numbers, x: np.ndarray) -> float:
    excess = (
        abs(numbers["E"] @ x - numbers["f"]),
        numbers["G"] @ x - numbers["h"],
        numbers["lower"] - x,
        x - numbers["upper"],
    )
    return np.concatenate(excess).max() / max(1.0, 1e-3 * abs(x).max())


def dual_violation(numbers: Numbers, x: np.ndarray, duals: list[np.ndarray]) -> float:
    """Duals need not be unique, so they are judged by stationarity, sign and complementarity."""
    y, *z = duals
    gradient = numbers["c"] + (numbers["Q"] @ x if "Q" in numbers else 0)
    stationarity = abs(gradient + numbers["E"].T @ y + numbers["G"].T @ z[0] - z[1] + z[2]).max()
    z, slacks = (
        np.concatenate(z),
        np.concatenate([numbers["h"] - numbers["G"] @ x, x - numbers["lower"], numbers["upper"] - x]),
    )
    complementarity = abs(z * np.minimum(slacks, 1e3)).max()
    return max(stationarity, complementarity, -z.min()) / max(1.0, abs(gradient).max(), abs(z).max())


def is_unique(numbers: Numbers, holding: np.ndarray, duals_too: bool) -> bool:
    """Whether these inequalities, the equalities and the curvature leave x no room to tie.

    The duals tie unless those constraints are also independent. A tie has no derivative.
    """
    identity, rank = np.eye(len(numbers["c"])), partial(np.linalg.matrix_rank, tol=TOLERANCE)
    rows = np.vstack([numbers["E"], np.vstack([numbers["G"], identity, identity])[holding]])
    if duals_too and rank(rows) < rank(numbers["E"]) + holding.sum():
        return False
    return rank(np.vstack([rows, numbers.get("Q", 0 * identity)])) == len(identity)


def gradient_fault(
    case: Case, function, inputs: list[torch.Tensor], rng: np.random.Generator, unique: bool
) -> str | None:
    """Compare a directional derivative with finite differences, wherever those show that there is one."""
    inputs = [value.clone().requires_grad_() for value in inputs]
    result = function(*inputs)
    weights = torch.tensor(rng.normal(size=result.shape))
    gradients = torch.autograd.grad(result @ weights, inputs, materialize_grads=True)
    if not all(gradient.isfinite().all() for gradient in gradients):
        return "a gradient is not finite"
    if case.kind != "feasible" or not unique:
        return None
    directions = []
    for name, value in zip(case.parametric, inputs):
        scale = rng.normal(size=value.shape[0])
        change = scale[:, None] + scale if name == "Q" else rng.normal(size=value.shape)  # keeps Q's rank
        directions.append(value.detach().nan_to_num(posinf=0, neginf=0) * torch.tensor(change))
    steps = torch.tensor([-1e-4, -1e-5, 0, 1e-5, 1e-4], dtype=torch.float64)
    moved = [value.detach() + steps.view(-1, *[1] * value.dim()) * d for value, d in zip(inputs, directions)]
    values = function(*moved) @ weights
    slopes, derivative = (
        values.diff() / steps.diff(),
        sum((g * d).sum() for g, d in zip(gradients, directions)),
    )
    scale = 1 + abs(slopes).max() + abs(values[2])
    if slopes.max() - slopes.min() < 1e-3 * scale and abs(derivative - slopes[1:3].mean()) > 2e-3 * scale:
        return f"the derivative is {derivative:.6g}, not {slopes[1:3].mean():.6g}"
    return None


def entry_fault(case: Case, layer: dslc.Layer, given: Numbers, rng: np.random.Generator) -> str | None:
    """Judge each entry of the point and the gradient. Whole numbers make ties, which rescaling breaks."""
    if case.kind != "feasible" or (case.numbers["E"] == case.numbers["E"].round()).all():
        return None
    inputs = {name: torch.tensor(given[name], requires_grad=True) for name in case.parametric}
    solution = layer.solve(*inputs.values())
    size = max(1.0, (solution.values.detach().numpy() / case.unit).max())
    verdict = judge_entries(
        hard_problems.Case(given, size * case.unit, case.price / case.unit), solution, inputs, rng
    )
    return None if verdict in (RIGHT, NO_REFERENCE) else verdict


def judge(seed: int) -> str:
    """RIGHT, GAVE_UP, NO_REFERENCE, or what is wrong."""
    case, rng = generate(seed), np.random.default_rng([seed, 1])
    expected, optimum = reference(case.numbers)
    if expected is None:
        return NO_REFERENCE
    given = {name: value * case.factors[name] for name, value in case.numbers.items()}
    parameters = {name: cp.Parameter(given[name].shape, PSD=name == "Q") for name in case.parametric}
    layer = dslc.compile(
        model(given | parameters), list(parameters.values()), on_failure="nan", smoothing=0.4
    )
    inputs, unit = [torch.tensor(given[name]) for name in parameters], torch.tensor(case.unit)
    dual_units = [torch.tensor(case.factors[name] / case.price) for name in ("f", "h", "lower", "upper")]

    solution, smoothed = layer.solve(*inputs), layer(*inputs) / unit
    if solution.status == dslc.Status.NOT_CONVERGED:
        return GAVE_UP
    if solution.status != expected:
        return f"{dslc.Status(int(solution.status)).name}, not {expected.name}"
    if expected != dslc.Status.OPTIMAL:
        return RIGHT if smoothed.isnan().all() else f"training gives a point although it is {expected.name}"
    x, objective = (solution.values / unit).numpy(), solution.objective.item() / case.price
    if not abs(objective - optimum) <= TOLERANCE * max(1, abs(optimum)):
        return f"the objective is {objective:.9g}, not {optimum:.9g}"
    if not violation(case.numbers, x) <= TOLERANCE:
        return f"the optimum is infeasible by {violation(case.numbers, x):.1e}"
    duals = [(dual * scale).numpy() for dual, scale in zip(solution.duals, dual_units)]
    if not dual_violation(case.numbers, x, duals) <= TOLERANCE:
        return f"the duals are off by {dual_violation(case.numbers, x, duals):.1e}"

    holding = np.concatenate(duals[1:]) > TOLERANCE
    # With 80 digits, the rounding of a singular Q would break a tie.
    if is_unique(case.numbers, holding, False) and (fault := entry_fault(case, layer, given, rng)):
        return fault

    def exact(*values: torch.Tensor) -> torch.Tensor:
        result = layer.solve(*values)
        return torch.cat(
            [result.values / unit, result.duals[1] * dual_units[1], result.duals[2] * dual_units[2]], -1
        )

    if fault := gradient_fault(case, exact, inputs, rng, is_unique(case.numbers, holding, True)):
        return f"exact: {fault}"
    if smoothed.isnan().any():
        return f"{GAVE_UP} when smoothed"
    if not violation(case.numbers, smoothed.numpy()) <= TOLERANCE:
        return f"the smoothed point is infeasible by {violation(case.numbers, smoothed.numpy()):.1e}"
    finite = np.isfinite(np.concatenate([case.numbers[name] for name in ("h", "lower", "upper")]))
    fault = gradient_fault(
        case, lambda *values: layer(*values) / unit, inputs, rng, is_unique(case.numbers, finite, False)
    )
    return f"smoothed: {fault}" if fault else RIGHT


# Each family judges a seed, and takes its kinds in turn.
FAMILIES = [
    (judge, KINDS),
    (hard_problems.judge, tuple(hard_problems.KINDS)),
    (random_integers.judge, ("integers",)),
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=2000, help="of each kind")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, console, counts = parser.parse_args(), Console(), Counter()
    outcomes = RIGHT, GAVE_UP, f"{GAVE_UP} when smoothed", NO_REFERENCE, "wrong"
    jobs = [
        (family, seed, kinds[seed % len(kinds)])
        for family, kinds in FAMILIES
        for seed in range(options.first, options.first + options.count * len(kinds))
    ]
    for family, seed, kind in track(jobs, console=console):
        verdict = family(seed)
        counts[kind, verdict if verdict in outcomes else "wrong"] += 1
        if verdict != RIGHT:
            console.print(f"seed {seed}, {kind}: {verdict}")
    table = Table("kind", *outcomes)
    for kind in (kind for _, kinds in FAMILIES for kind in kinds):
        table.add_row(kind, *(str(counts[kind, outcome]) for outcome in outcomes))
    console.print(table)


if __name__ == "__main__":
    main()

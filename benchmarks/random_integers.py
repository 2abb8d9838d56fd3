"""Small integer models with hard numbers, judged by trying every integer point.

`random_problems.py` runs them.

The integers' share of each row is worked out in fractions, so no big M and no scale reaches the judge.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import cvxpy as cp
import numpy as np

import dslc
from benchmarks.hard_problems import GAVE_UP, RIGHT

TOLERANCE = 1e-6  # of the continuous part, whose data lose about 1e-7 when 1e9 is added to them
EXACT = 1e-9  # of the objective of a model that has only integers
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    """min c'v + (v - centre)'diag(weights)(v - centre) subject to Gv <= h and lower <= v <= upper.

    v is `integers` whole numbers, and then up to three real ones. G and h are multiples of 1/100.
    """

    integers: int
    c: np.ndarray
    G: np.ndarray
    h: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray | float = 0.0
    centre: np.ndarray | float = 0.0

    def objective(self, v: np.ndarray) -> np.ndarray:
        return v @ self.c + (self.weights * (v - self.centre) ** 2).sum(-1)


def cents(rng: Rng, low: float, high: float, *shape: int) -> np.ndarray:
    return rng.uniform(low, high, shape).round(2)


def big_m(rng: Rng, count: int) -> np.ndarray:
    """One M for all rows, or one for each."""
    return 10.0 ** rng.integers(3, 10, rng.choice([1, count])) * np.ones(count)


def switched(rng: Rng, reals: int, whole: int = 0) -> Case:
    """Rows that hold only if one or two switches are in a given position, and two that always hold."""
    switches = int(rng.integers(2, 7 - whole))
    rows, others = switches + int(rng.integers(0, 3)), whole + reals
    on_others = cents(rng, -2, 2, rows + 2, others) * (rng.random((rows + 2, others)) < 0.7)
    h = on_others @ rng.integers(0, 4, others) + cents(rng, -2, 2, rows + 2)
    on_switches = np.zeros((rows + 2, switches))
    on_switches[rows:] = rng.integers(-2, 3, (2, switches))
    for i, M in enumerate(big_m(rng, rows)):
        for j in {i % switches, rng.integers(switches) if rng.random() < 0.3 else i % switches}:
            when_on = rng.random() < 0.6
            on_switches[i, j] = M if when_on else -M
            h[i] += M * when_on
    # A real without an upper limit has a positive cost, so there is no ray.
    tops = np.where(rng.random(reals) < 0.5, np.inf, cents(rng, 3, 100, reals))
    real_costs = np.where(np.isinf(tops), cents(rng, 0.1, 3, reals), cents(rng, -3, 3, reals))
    c = np.concatenate([rng.normal(0, 3, switches + whole), real_costs])
    upper = np.concatenate([np.ones(switches), np.full(whole, 4.0), tops])
    return Case(switches + whole, c, np.hstack([on_switches, on_others]), h, 0 * c, upper)


def fixed_charge(rng: Rng) -> Case:
    """A plant makes nothing unless it is opened. At most so many may be, and a demand must be met."""
    plants, reals = int(rng.integers(3, 7)), 3
    owners = rng.random((reals, plants)) < 0.3
    owners[range(reals), rng.permutation(plants)[:reals]] = True
    demands = cents(rng, 0.1, 2, 2, reals) * (rng.random((2, reals)) < 0.8)
    G = np.block(
        [
            [-big_m(rng, reals)[:, None] * owners, np.eye(reals)],
            [np.zeros((2, plants)), -demands],
            [np.ones((1, plants)), np.zeros((1, reals))],
        ]
    )
    needs = cents(rng, 0.01, 10.0 ** rng.integers(-1, 3), 2)
    h = np.concatenate([np.zeros(reals), -needs, [rng.integers(1, 4)]])
    c = np.concatenate([rng.uniform(1, 50, plants), rng.uniform(0.1, 5, reals)])
    return Case(plants, c, G, h, 0 * c, np.concatenate([np.ones(plants), np.full(reals, np.inf)]))


def budget(rng: Rng) -> Case:
    """The most tempting choice costs 1 more than a large budget, or just meets it."""
    items, size = int(rng.integers(3, 13)), 10 ** int(rng.integers(5, 10))
    alike = rng.random() < 0.3
    prices = size + rng.integers(0, 9, items) if alike else rng.integers(size // 10, 2 * size, items)
    tempting = rng.random(items) < 0.5
    limit = prices @ tempting - rng.integers(0, 2)
    values = prices if rng.random() < 0.3 else rng.uniform(1, 2, items) + 3 * tempting
    sides = np.array([1.0, -1.0][: 1 + (rng.random() < 0.2)])  # both make an equality
    return Case(items, -1.0 * values, sides[:, None] * prices, sides * limit, np.zeros(items), np.ones(items))


def ordinary(rng: Rng) -> Case:
    """Its rows are hard only once they have been scaled."""
    integers, reals, rows = int(rng.integers(2, 5)), int(rng.integers(0, 3)), int(rng.integers(1, 5))
    size = integers + reals
    G = cents(rng, -5, 5, rows, size).round(rng.integers(0, 3))
    h = G @ rng.integers(-1, 3, size) + cents(rng, -3, 3, rows) * (rng.random(rows) < 0.7)
    return Case(integers, rng.normal(size=size), G, h, np.full(size, -1.0), np.full(size, 2.0))


KINDS: dict[str, Callable[[Rng], Case]] = {
    "indicator": lambda rng: switched(rng, reals=int(rng.integers(1, 4))),
    "integer indicator": lambda rng: switched(rng, reals=0, whole=2),
    "fixed charge": fixed_charge,
    "budget": budget,
    "scaled rows": ordinary,
}


def kind_of(seed: int) -> str:
    return list(KINDS)[seed % len(KINDS)]


def generate(seed: int) -> tuple[Case, np.ndarray]:
    """A case, and the factor by which dslc's copy of each row is multiplied."""
    rng, kind = np.random.default_rng(seed), kind_of(seed)
    case = KINDS[kind](rng)
    if rng.random() < 0.3:
        case = replace(case, weights=rng.uniform(0.1, 2, len(case.c)), centre=rng.uniform(0, 3, len(case.c)))
    scaled = kind == "scaled rows" or rng.random() < 0.3
    return case, 10.0 ** (scaled * rng.uniform(-12, 9, len(case.h)))


def room(case: Case, whole: np.ndarray) -> np.ndarray:
    """What each row leaves for the reals, without rounding error."""
    exact = np.vectorize(lambda number: round(100 * Fraction(number)), otypes=[np.int64])
    return (exact(case.h) - whole.astype(np.int64) @ exact(case.G[:, : case.integers]).T) / 100


def least_cost(case: Case) -> float:
    """Infinite if there is no point. The reals' optimum is the best point that some set of rows holds."""
    k, reals = case.integers, len(case.c) - case.integers
    ranges = (range(int(low), int(high) + 1) for low, high in zip(case.lower[:k], case.upper[:k]))
    whole = np.array(list(itertools.product(*ranges)))
    own = np.tile(np.concatenate([-case.lower[k:], case.upper[k:]]), (len(whole), 1))
    rows = np.vstack([case.G[:, k:], -np.eye(reals), np.eye(reals)])
    limits = np.hstack([room(case, whole), own])
    curvature = (2 * case.weights * np.ones(k + reals))[k:]
    pull = (2 * case.weights * case.centre - case.c)[k:]
    usable, best = np.flatnonzero(np.isfinite(limits[0]) & rows.any(1)), np.inf
    for size in range(reals + 1):
        for active in map(list, itertools.combinations(usable, size)):
            system = np.block([[np.diag(curvature), rows[active].T], [rows[active], np.zeros((size, size))]])
            if reals and np.linalg.cond(system) > 1e12:
                continue
            right = np.hstack([np.tile(pull, (len(whole), 1)), limits[:, active]])
            x = np.linalg.solve(system, right.T).T[:, :reals]
            feasible = (x @ rows.T <= limits + 1e-11 * (1 + abs(x) @ abs(rows.T))).all(1)
            best = min(best, case.objective(np.hstack([whole, x]))[feasible].min(initial=np.inf))
    return best


def solve(case: Case, factors: np.ndarray, rng: Rng) -> dslc.Solution:
    """Any of the costs, the rows and their limits may be parameters."""
    given = {"c": case.c, "G": factors[:, None] * case.G, "h": factors * case.h}
    parameters = {name: cp.Parameter(value.shape) for name, value in given.items() if rng.random() < 0.5}
    c, G, h = (given | parameters).values()
    v = cp.Variable(len(case.c), integer=(np.arange(case.integers),), bounds=[case.lower, case.upper])
    curved = case.weights @ cp.square(v - case.centre) if np.any(case.weights) else 0
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ v + curved), [G @ v <= h]), list(parameters.values()))
    return layer.solve(*(given[name] for name in parameters))


def judge(seed: int) -> str:
    """RIGHT, GAVE_UP, or what is wrong."""
    case, factors = generate(seed)
    best, solution = least_cost(case), solve(case, factors, np.random.default_rng([seed, 1]))
    status, v = dslc.Status(int(solution.status)), solution.values.numpy()
    if status.name in ("NOT_CONVERGED", "FEASIBLE"):
        return GAVE_UP
    expected = dslc.Status.OPTIMAL if np.isfinite(best) else dslc.Status.INFEASIBLE
    if status != expected:
        return f"{status.name}, not {expected.name}"
    if status != dslc.Status.OPTIMAL:
        return RIGHT
    (whole, x), on_reals = np.split(v, [case.integers]), case.G[:, case.integers :]
    if (whole != whole.round()).any() or (v < case.lower).any() or (v > case.upper).any():
        return "an entry is fractional or out of its bounds"
    excess = on_reals @ x - room(case, whole)
    if (excess > TOLERANCE * abs(on_reals) @ (1 + abs(x))).any():
        return f"a row is broken by {excess.max():.3g}"
    allowed = TOLERANCE * max(1, abs(best)) if len(x) else min(EXACT * max(1, abs(best)), 0.5)
    if not abs(case.objective(v) - best) <= allowed:
        return f"the objective is {case.objective(v):.12g}, not {best:.12g}"
    return RIGHT

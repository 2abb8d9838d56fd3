"""Random problems whose numbers are hard, with every entry of the point and of the gradient judged.

`random_problems.py` runs them. Each is built around a plain problem, in whose units the errors are measured.
"""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import torch
from scipy.linalg import block_diag

import dslc
from benchmarks.exact import Numbers, find_optimum, limits_of

RIGHT, GAVE_UP, NO_REFERENCE = "right", "gave up", "no reference"
POINT, GRADIENT = 1e-6, 1e-4  # the tolerances
KINK = 1e-4  # nearer than this to another set of binding limits, the gradient is not judged


@dataclass
class Case:
    """A problem as `exact.py` takes it."""

    numbers: Numbers
    sizes: np.ndarray  # of each entry of x
    prices: np.ndarray  # and of the objective's slope in it
    dtype: torch.dtype = torch.float64
    parametric: list[str] = field(default_factory=list)


def model(data: dict) -> cp.Problem:
    x = cp.Variable(data["c"].shape[0])
    objective = data["c"] @ x + (cp.quad_form(x, data["Q"], assume_PSD=True) / 2 if "Q" in data else 0)
    objective += cp.sum_squares(data["F"] @ x - data["d"]) if "F" in data else 0
    rows = [data["E"] @ x == data["f"], data["G"] @ x <= data["h"]]
    constraints = [row for row in rows if row.size] + [x >= data["lower"], x <= data["upper"]]
    return cp.Problem(cp.Minimize(objective), constraints)


def plain(rng: np.random.Generator, curved: bool, n: int = 0, rows: int = 0, density: float = 1.0) -> Case:
    """A box with an interior point, some rows, and a linear cost or the distance from a target."""
    n = n or int(rng.integers(2, 12))
    x, equalities = rng.uniform(0.2, 0.8, n), rng.integers(0, n // 3 + 1)
    E, G = (rng.normal(size=(m, n)) for m in (equalities, rows or rng.integers(0, 4)))
    G *= rng.random(G.shape) < density
    numbers = {"c": rng.normal(size=n), "E": E, "f": E @ x, "G": G, "h": G @ x + rng.uniform(0.1, 1, len(G))}
    numbers |= {"lower": np.zeros(n), "upper": np.ones(n)}
    if curved:
        numbers |= {"c": np.zeros(n), "F": np.eye(n), "d": rng.uniform(-0.5, 1.5, n)}
    return Case(numbers, np.ones(n), np.ones(n))


def mixed_scales(rng: np.random.Generator) -> Case:
    """Parts with sizes and prices up to 1e8 apart, which at most a loose row joins."""
    curved, parts = rng.random() < 0.6, [None] * rng.integers(2, 4)
    for k in range(len(parts)):
        part = parts[k] = plain(rng, curved)
        size = 10 ** rng.uniform(-1, 7) if k else 1.0
        price = size if curved else 10 ** rng.uniform(-1, 7) if k else 1.0
        for name in part.numbers.keys() & {"f", "h", "upper", "d"}:
            part.numbers[name] *= size
        part.numbers["c"] *= price
        part.sizes, part.prices = size * part.sizes, price * part.prices
    numbers = {
        name: (np.concatenate if value.ndim == 1 else lambda blocks: block_diag(*blocks))(
            [part.numbers[name] for part in parts]
        )
        for name, value in parts[0].numbers.items()
    }
    sizes, prices = np.concatenate([[part.sizes, part.prices] for part in parts], axis=1)
    if rng.random() < 0.5:
        numbers["G"], numbers["h"] = (
            np.vstack([numbers["G"], sizes**0]),
            np.append(numbers["h"], 2 * sizes.sum()),
        )
    return Case(numbers, sizes, prices)


def large_constants(rng: np.random.Generator) -> Case:
    """Masked entries, a box far from 0, a cost that the rows cancel, or limits that stand for none."""
    curved, way, large = rng.random() < 0.6, rng.integers(4), 10 ** rng.uniform(3, 9)
    case = plain(rng, curved)
    numbers, n = case.numbers, len(case.sizes)
    if way == 0:
        numbers |= {"E": np.ones((1, n)), "f": np.array([0.9]), "G": np.zeros((0, n)), "h": np.zeros(0)}
        numbers["d" if curved else "c"][: rng.integers(1, n)] = -large if curved else large
    elif way == 1:
        shift = np.full(n, large / 100)
        for name, matrix in {"f": "E", "h": "G", "d": "F", "lower": None, "upper": None}.items():
            if name in numbers:
                numbers[name] += numbers[matrix] @ shift if matrix else shift
    elif way == 2:
        numbers["c"] += large / 100 * numbers["E"].sum(0)
    else:
        numbers["G"], numbers["h"] = np.vstack([numbers["G"], np.eye(n)]), np.append(numbers["h"], np.ones(n))
        numbers["upper"] *= large
    return case


def least_squares(rng: np.random.Generator) -> Case:
    """With a condition number of up to 1e9, an exact fit or not, and sometimes with signs."""
    n = int(rng.integers(2, 9))
    left, right = (np.linalg.qr(rng.normal(size=(m, n)))[0] for m in (n + rng.integers(1, 50), n))
    powers = np.linspace(0, 1, n) if rng.random() < 0.5 else np.arange(n) == n - 1
    F = left * 10 ** (-rng.uniform(1, 9) * powers) @ right.T * 10 ** rng.uniform(-2, 2)
    d = F @ rng.normal(size=n) + rng.choice([0, 1e-3, 1]) * abs(F).mean() * rng.normal(size=len(F))
    lower, none = np.where(rng.random(n) < rng.choice([0, 0.5]), 0, -np.inf), np.zeros((0, n))
    numbers = {"c": np.zeros(n), "F": F, "d": d, "E": none, "f": none[:, 0], "G": none, "h": none[:, 0]}
    return Case(
        numbers | {"lower": lower, "upper": np.full(n, np.inf)}, np.full(n, np.nan), np.full(n, np.nan)
    )


def tall(rng: np.random.Generator) -> Case:
    n = int(rng.integers(4, 16))
    return plain(rng, rng.random() < 0.5, n, n * rng.integers(5, 25), 3 / n)


def low_precision(rng: np.random.Generator) -> Case:
    case = plain(rng, rng.random() < 0.5)
    case.dtype = torch.float32 if rng.random() < 0.5 else torch.bfloat16
    return case


KINDS = {
    "mixed scales": mixed_scales,
    "large constants": large_constants,
    "least squares": least_squares,
    "tall": tall,
    "low precision": low_precision,
}


def generate(seed: int) -> Case:
    rng = np.random.default_rng([seed, 2])
    case = list(KINDS.values())[seed % len(KINDS)](rng)
    numbers = case.numbers
    first = "d" if "d" in numbers else "c"
    case.parametric = [
        name for name in numbers if name == first or (numbers[name].size and rng.random() < 0.3)
    ]
    for name in case.parametric:
        numbers[name] = torch.tensor(numbers[name]).to(case.dtype).double().numpy()
    return case


def judge(seed: int) -> str:
    """RIGHT, GAVE_UP, NO_REFERENCE, or what is wrong."""
    case = generate(seed)
    parameters = {name: cp.Parameter(case.numbers[name].shape) for name in case.parametric}
    layer = dslc.compile(model(case.numbers | parameters), list(parameters.values()))
    inputs = {name: torch.tensor(case.numbers[name]).to(case.dtype).requires_grad_() for name in parameters}
    solution = layer.solve(*inputs.values())
    if solution.status != dslc.Status.OPTIMAL:
        status = dslc.Status(int(solution.status))
        return GAVE_UP if status == dslc.Status.NOT_CONVERGED else f"{status.name}, not OPTIMAL"
    return judge_entries(case, solution, inputs, np.random.default_rng([seed, 3]))


def judge_entries(
    case: Case, solution: dslc.Solution, inputs: dict[str, torch.Tensor], rng: np.random.Generator
) -> str:
    """Compare an optimum, and its gradient in each input, with those of `exact.py`."""
    numbers, x, rounding = (
        case.numbers,
        solution.values.detach().double().numpy(),
        torch.finfo(case.dtype).eps,
    )
    sizes = np.nan_to_num(case.sizes, nan=abs(x).max() or 1.0)
    (rows, limits), weights = limits_of(numbers), rng.normal(size=len(x)) / sizes
    reach, duals = abs(rows) @ sizes, np.concatenate([dual.detach() for dual in solution.duals[-3:]])
    near = limits - rows @ x <= 1e-6 * reach
    for binding in (near, near & (duals[-len(near) :] > 0)):
        if optimum := find_optimum(numbers, binding & (reach > 0), weights):
            break
    else:
        return NO_REFERENCE

    errors = abs(x - optimum.x) / sizes
    if not errors[j := errors.argmax()] <= POINT:
        return f"entry {j} is {x[j]:.10g}, not {optimum.x[j]:.10g}"
    prices = np.nan_to_num(case.prices, nan=optimum.multipliers.max() or 1.0)
    pressure = optimum.multipliers * reach / np.maximum((rows != 0) @ (prices * sizes), 1e-300)
    for pressed, name in zip(np.split(pressure[len(numbers["h"]) :] > KINK, 2), ("lower", "upper")):
        bound = torch.tensor(numbers[name]).to(solution.values.dtype).numpy()
        if (x != bound)[pressed].any():
            return f"an entry is {abs(x - bound)[pressed].max():.1e} off its {name} bound"
    if ((optimum.slacks < KINK * reach) & (pressure < KINK)).any():
        return RIGHT

    seeds = torch.tensor(weights).to(solution.values.dtype)
    found = torch.autograd.grad(
        solution.values, list(inputs.values()), seeds, retain_graph=True, materialize_grads=True
    )
    units = _units(numbers, sizes, prices)
    for name, gradient in zip(inputs, found):
        actual, expected = gradient.double().numpy() * units[name], optimum.gradients[name] * units[name]
        error, size = abs(actual - expected).max(), abs(expected).max()
        if not error <= (GRADIENT + rounding) * max(size, 1.0):
            return f"the gradient in {name} is off by {error:.1e} of {size:.1e}"
    return RIGHT


def _units(numbers: Numbers, sizes: np.ndarray, prices: np.ndarray) -> Numbers:
    """For each number, a change that moves x by about its sizes."""
    units = {
        "c": prices,
        "Q": np.sqrt(np.outer(prices / sizes, prices / sizes)),
        "lower": sizes,
        "upper": sizes,
    }
    for matrix, side in ("E", "f"), ("G", "h"), ("F", "d"):
        if matrix in numbers:
            units[side], units[matrix] = abs(numbers[matrix]) @ sizes, abs(numbers[matrix])
    return units

"""An optimum and its gradients in 80-digit arithmetic, as a reference for each entry of another solver's.

The problem is min c'x + x'Qx/2 + |Fx - d|^2 subject to Ex = f, Gx <= h and lower <= x <= upper. A guess
at the binding limits is corrected until the optimality conditions hold, so the answer owes nothing to it.
"""

from dataclasses import dataclass
from decimal import Context, Decimal, localcontext

import numpy as np

Numbers = dict[str, np.ndarray]

DIGITS = Context(prec=80)
SINGULAR = Decimal("1e-50")  # a pivot that has cancelled to this share of its terms
CORRECTIONS = 12

_exactly = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


@dataclass
class Optimum:
    x: np.ndarray
    slacks: np.ndarray  # of G's rows, the lower limits and the upper ones. 0 where they bind.
    multipliers: np.ndarray  # likewise, and 0 where they do not
    gradients: Numbers  # of weights @ x


def limits_of(numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """All the inequalities, as rows @ x <= limits."""
    identity = np.eye(len(numbers["c"]))
    rows = np.vstack([numbers["G"], -identity, identity])
    return rows, np.concatenate([numbers["h"], -numbers["lower"], numbers["upper"]])


def find_optimum(numbers: Numbers, binding: np.ndarray, weights: np.ndarray) -> Optimum | None:
    """None if the binding limits that were tried are dependent, or leave a tie."""
    n, equalities = len(weights), len(numbers["f"])
    with localcontext(DIGITS):
        defaults = {"Q": np.zeros((n, n)), "F": np.zeros((1, n)), "d": np.zeros(1)}
        given = {name: _exactly(value) for name, value in (defaults | numbers).items()}
        (rows, limits), F, binding = map(_exactly, limits_of(numbers)), given["F"], binding.copy()
        hessian, cost = (given["Q"] + given["Q"].T) / 2 + 2 * F.T @ F, given["c"] - 2 * F.T @ given["d"]
        for _ in range(CORRECTIONS):
            tight, sides = np.vstack([given["E"], rows[binding]]), np.append(given["f"], limits[binding])
            system = np.block([[hessian, tight.T], [tight, _exactly(np.zeros((len(sides), len(sides))))]])
            found = _solve(system, np.array([[*-cost, *sides], [*_exactly(weights), *0 * sides]]).T)
            if found is None:
                return None
            (x, u), (y, v) = found[:n].T, found[n:].T
            slacks, (multipliers, by_limits) = (
                np.where(binding, 0, limits - rows @ x),
                np.zeros((2, len(limits))),
            )
            multipliers[binding], by_limits[binding] = y[equalities:], v[equalities:]
            if min(slacks) >= 0 and min(multipliers) >= 0:
                break
            binding[slacks.argmin() if min(slacks) < 0 else multipliers.argmin()] ^= True
        else:
            return None
        residual, moved = (F @ x - given["d"]).astype(float), (F @ u).astype(float)
    x, u, y, v = (part.astype(float) for part in (x, u, y[:equalities], v[:equalities]))
    by_h, by_lower, by_upper = np.split(by_limits, [len(numbers["h"]), len(numbers["h"]) + n])
    gradients = {"c": -u, "Q": -(np.outer(u, x) + np.outer(x, u)) / 2, "lower": -by_lower, "upper": by_upper}
    gradients |= {"F": -2 * (np.outer(residual, u) + np.outer(moved, x)), "d": 2 * moved}
    gradients |= {"E": -np.outer(y, u) - np.outer(v, x), "f": v}
    gradients |= {"G": -np.outer(multipliers[: len(by_h)], u) - np.outer(by_h, x), "h": by_h}
    return Optimum(x, slacks.astype(float), multipliers, gradients)


def _solve(matrix: np.ndarray, sides: np.ndarray) -> np.ndarray | None:
    """Gauss-Jordan elimination with partial pivoting."""
    table, size = np.hstack([matrix, sides]), len(matrix)
    for k in range(size):
        pivot = k + abs(table[k:, k]).argmax()
        if table[pivot, k] == 0:
            return None
        table[[k, pivot]] = table[[pivot, k]]
        table[k] = table[k] / table[k, k]
        others = np.flatnonzero((table[:, k] != 0) & (np.arange(size) != k))
        change = np.outer(table[others, k], table[k, k:])
        rest = table[others, k:] - change
        table[others, k:] = np.where(abs(rest) > SINGULAR * abs(change), rest, Decimal(0))
    return table[:, size:]

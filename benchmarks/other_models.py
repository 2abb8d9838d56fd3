"""Models and sizes that the solver was not tuned on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np

from benchmarks import models
from benchmarks.conic_models import CONIC
from benchmarks.dense_models import DENSE
from benchmarks.layer_models import LAYERS
from benchmarks.models import Workload


def production(products: int = 40, resources: int = 15) -> Workload:
    """A product mix whose prices and whole resource matrix are parameters."""
    amount, price = cp.Variable(products, name="amount"), cp.Parameter(products, name="price")
    usage = cp.Parameter((resources, products), name="usage")
    problem = cp.Problem(cp.Maximize(price @ amount), [usage @ amount <= 10, amount >= 0, amount <= 1])
    return Workload(problem, {price: (1, 5), usage: (0.1, 2)}, [amount])


def covariance(assets: int = 30) -> Workload:
    """A portfolio whose covariance matrix is a parameter."""
    hold, gain = cp.Variable(assets, name="hold"), cp.Parameter(assets, name="gain")
    risk = cp.Parameter((assets, assets), name="risk", PSD=True)
    problem = cp.Problem(cp.Minimize(cp.quad_form(hold, risk) - gain @ hold), [cp.sum(hold) == 1, hold >= 0])
    return Workload(problem, {gain: (0, 0.3), risk: (-0.3, 0.3)}, [hold])


def transport(plants: int = 12, shops: int = 30) -> Workload:
    """Shipping, with both the costs and the demands as parameters."""
    ship, cost = cp.Variable((plants, shops), name="ship"), cp.Parameter((plants, shops), name="cost")
    demand = cp.Parameter(shops, name="demand")
    constraints = [cp.sum(ship, axis=1) <= 8 * shops / plants, cp.sum(ship, axis=0) >= demand, ship >= 0]
    problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, ship))), constraints)
    return Workload(problem, {cost: (1, 10), demand: (2, 8)}, [ship])


def denoising(length: int = 200) -> Workload:
    """Total-variation denoising of a signal."""
    clean, signal = cp.Variable(length, name="clean"), cp.Parameter(length, name="signal")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(clean - signal) + 0.5 * cp.norm1(cp.diff(clean))))
    return Workload(problem, {signal: (-1, 1)}, [clean])


def staffing(shifts: int = 168, length: int = 8) -> Workload:
    """Covering each hour of a week with shifts whose wages are predicted."""
    hours = np.arange(shifts)
    covers = (hours[:, None] - hours) % shifts < length
    start, wage = cp.Variable(shifts, name="start"), cp.Parameter(shifts, name="wage")
    need = 6 + 4 * np.sin(hours * np.pi / 12)
    problem = cp.Problem(cp.Minimize(wage @ start), [covers @ start >= need, start >= 0, start <= 5])
    return Workload(problem, {wage: (10, 20)}, [start])


def _families(*sizes: int) -> dict[str, Callable[[], Workload]]:
    def tasks(count: int) -> Workload:
        return models.energy(models.generated_load(count))

    builders = models.grid, models.grid, models.terrain, models.knapsack, models.matching, models.newsvendor
    builders += tasks, models.battery, models.portfolio, models.control
    return {f"{build.__name__}{size}": partial(build, size) for build, size in zip(builders, sizes)}


def suites(data: Path | None = None) -> dict[str, dict[str, Callable[[], Workload]]]:
    """`small` and `large` are the standard families with about a tenth, and ten times, as many variables."""
    return {
        "standard": models.workloads(data),
        "small": _families(2, 10, 4, 10, 16, 10, 1, 10, 5, 2),
        "large": _families(15, 95, 37, 1000, 158, 1000, 100, 960, 500, 200),
        "conic": CONIC,
        "dense": DENSE,
        "layers": LAYERS,
        "new": {build.__name__: build for build in (production, covariance, transport, denoising, staffing)},
    }

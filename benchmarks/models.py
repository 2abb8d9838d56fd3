"""The benchmark models, as plain CVXPY problems that dslc and every peer can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import torch
from numpy.typing import ArrayLike

from examples.energy import Load, generated_load, read_load, scheduling_problem
from examples.grids import EIGHT_NEIGHBOURS, RIGHT_AND_DOWN, corner_to_corner


@dataclass
class Workload:
    """Each parameter is drawn uniformly from its range, unless there is a function to `draw` them all."""

    problem: cp.Problem
    ranges: dict[cp.Parameter, tuple[ArrayLike, ArrayLike]]
    variables: list[cp.Variable]
    draw: Callable[[np.random.Generator, int], list[np.ndarray]] | None = None
    batch: int = 64  # the usual one
    geometric: bool = False

    @property
    def parameters(self) -> list[cp.Parameter]:
        return list(self.ranges)

    def sample(self, rng: np.random.Generator, batch: int) -> list[np.ndarray]:
        """For a semidefinite parameter, it is the square root that is drawn."""
        if self.draw:
            return self.draw(rng, batch)
        drawn = [rng.uniform(*limits, (batch, *leaf.shape)) for leaf, limits in self.ranges.items()]
        return [v @ v.mT if leaf.attributes["PSD"] else v for leaf, v in zip(self.ranges, drawn)]

    def inputs(self, batch: int, seed: int = 1) -> list[torch.Tensor]:
        return [torch.tensor(value) for value in self.sample(np.random.default_rng(seed), batch)]


def grid(side: int = 5) -> Workload:
    """Shortest path with edges to the right and down. One row is redundant."""
    flow, _, constraints = corner_to_corner(side, RIGHT_AND_DOWN)
    cost = cp.Parameter(flow.size, name="cost")
    return Workload(cp.Problem(cp.Minimize(cost @ flow), constraints), {cost: (0.1, 2)}, [flow])


def terrain(side: int = 12) -> Workload:
    """Shortest path over 8 neighbours, with costs on the cells."""
    flow, enters, constraints = corner_to_corner(side, EIGHT_NEIGHBOURS)
    cost = cp.Parameter(side * side, name="cost")
    problem = cp.Problem(cp.Minimize(cost @ (enters @ flow)), [*constraints, flow <= 1])
    return Workload(problem, {cost: (0.8, 9.2)}, [flow])


def knapsack(items: int = 100, resources: int = 5) -> Workload:
    """The relaxation of a multi-dimensional knapsack."""
    weight = np.random.default_rng(0).uniform(3, 8, (resources, items))
    take, value = cp.Variable(items, name="take"), cp.Parameter(items, name="value")
    constraints = [weight @ take <= 0.3 * weight.sum(1), take >= 0, take <= 1]
    return Workload(cp.Problem(cp.Maximize(value @ take), constraints), {value: (1, 10)}, [take])


def matching(side: int = 50) -> Workload:
    """Maximum-weight matching on a complete bipartite graph."""
    pair, weight = cp.Variable((side, side), name="pair"), cp.Parameter((side, side), name="weight")
    constraints = [cp.sum(pair, axis=0) <= 1, cp.sum(pair, axis=1) <= 1, pair >= 0]
    return Workload(
        cp.Problem(cp.Maximize(cp.sum(cp.multiply(weight, pair))), constraints), {weight: (0, 1)}, [pair]
    )


def newsvendor(products: int = 100) -> Workload:
    """A piecewise-linear objective whose parameter ends up in the constraints."""
    hold, lost = np.random.default_rng(0).uniform((0.5, 2), (1.5, 6), (products, 2)).T
    stock, demand = cp.Variable(products, name="stock"), cp.Parameter(products, name="demand")
    cost = hold @ cp.pos(stock - demand) + lost @ cp.pos(demand - stock)
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(stock) <= 4 * products, stock >= 0])
    return Workload(problem, {demand: (1, 9)}, [stock])


def energy(load: Load) -> Workload:
    """The relaxation of energy-aware scheduling."""
    problem = scheduling_problem(load, integer=False)
    return Workload(problem, {problem.parameters()[0]: (20, 120)}, problem.variables())


def battery(steps: int = 96) -> Workload:
    """Storage arbitrage, with prices in the objective and the first level in b."""
    charge, discharge = cp.Variable(steps, name="charge"), cp.Variable(steps, name="discharge")
    level = cp.Variable(steps + 1, name="level")
    price, initial = cp.Parameter(steps, name="price"), cp.Parameter(name="initial")
    constraints = [level[0] == initial, level[1:] == level[:-1] + 0.95 * charge - discharge / 0.95]
    constraints += [charge >= 0, charge <= 1, discharge >= 0, discharge <= 1, level >= 0, level <= 4]
    problem = cp.Problem(cp.Minimize(price @ (charge - discharge)), constraints)
    return Workload(problem, {price: (20, 120), initial: (0.5, 3.5)}, [charge, discharge])


def portfolio(assets: int = 50) -> Workload:
    """Long-only Markowitz with a dense covariance."""
    factors = np.random.default_rng(0).normal(size=(assets, 8))
    risk = factors @ factors.T / 8 + 0.1 * np.eye(assets)
    hold, gain = cp.Variable(assets, name="hold"), cp.Parameter(assets, name="gain")
    problem = cp.Problem(cp.Maximize(gain @ hold - cp.quad_form(hold, risk)), [cp.sum(hold) == 1, hold >= 0])
    return Workload(problem, {gain: (0, 0.3)}, [hold])


def control(horizon: int = 20, states: int = 8, inputs: int = 3) -> Workload:
    """Linear model-predictive control: a sparse QP with free variables."""
    rng = np.random.default_rng(0)
    drift, steer = np.linalg.qr(rng.normal(size=(states, states)))[0], rng.normal(size=(states, inputs))
    x, u = cp.Variable((states, horizon + 1), name="x"), cp.Variable((inputs, horizon), name="u")
    initial = cp.Parameter(states, name="initial")
    constraints = [x[:, 0] == initial, x[:, 1:] == drift @ x[:, :-1] + steer @ u, u >= -0.5, u <= 0.5]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) + 0.1 * cp.sum_squares(u)), constraints)
    return Workload(problem, {initial: (-3, 3)}, [u])


def workloads(data: Path | None = None) -> dict[str, Callable[[], Workload]]:
    """The ten standard models. The scheduling instance is read from `data`, or else generated."""
    name = "energy1" if data else "energy_generated"
    return {
        "grid5": grid,
        "grid30": partial(grid, 30),
        "terrain12": terrain,
        "knapsack100": knapsack,
        "matching50": matching,
        "newsvendor100": newsvendor,
        name: lambda: energy(read_load(data / "energy/load1.txt") if data else generated_load()),
        "battery96": battery,
        "portfolio50": portfolio,
        "control20": control,
    }

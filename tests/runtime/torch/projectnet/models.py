"""Small models, each with something that a projection can trip over, and Clarabel's answers for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import torch
from torch import Tensor

import dslc
from benchmarks.models import Workload, battery, control, grid, knapsack, matching, newsvendor, portfolio

EXACT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


def _share(objective: Callable[..., cp.Expression], low: float = 0.5) -> Workload:
    x, p = cp.Variable(4, name="x"), cp.Parameter(4, name="p", nonneg=low > 0)
    return Workload(cp.Problem(cp.Minimize(objective(x, p)), [cp.sum(x) == 2, x >= 0]), {p: (low, 2)}, [x])


def _matrix() -> Workload:
    """Parameters in A, in b and in the limits, with an equality that is stated twice."""
    x, usage = cp.Variable(4, name="x"), cp.Parameter((2, 4), name="usage")
    mix, total, cap = cp.Parameter(4, name="mix"), cp.Parameter(name="total"), cp.Parameter(4, name="cap")
    constraints = [usage @ x <= 4, mix @ x == total, 2 * mix @ x == 2 * total, x >= 0, x <= cap]
    ranges = {usage: (0.5, 2), mix: (1, 2), total: (1.5, 2), cap: (0.7, 1.5)}
    return Workload(cp.Problem(cp.Maximize(np.arange(1, 5) @ x), constraints), ranges, [x])


def _symmetric() -> Workload:
    X, cost = cp.Variable((3, 3), symmetric=True, name="X"), cp.Parameter((3, 3), name="cost")
    constraints = [cp.sum(X) == 2, X >= 0, X[0, 0] == 0.25]
    return Workload(cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, X))), constraints), {cost: (1, 2)}, [X])


def _budget() -> Workload:
    x, wish = cp.Variable(4, name="x"), cp.Parameter(4, name="wish")
    return Workload(
        cp.Problem(cp.Minimize(cp.sum_squares(x - wish)), [cp.norm1(x) <= 1]), {wish: (-2, 2)}, [x]
    )


def _dead_end() -> Workload:
    """The flow into the last node must be 0, so the set has no interior."""
    incidence = np.array([[1, 1, 0, 0, 0, 0], [-1, 0, 1, 0, 1, 0], [0, -1, 0, 1, 0, 1], [0, 0, -1, -1, 0, 0]])
    flow, toll = cp.Variable(6, name="flow"), cp.Parameter(6, name="toll")
    constraints = [incidence @ flow == [1, 0, 0, -1], flow[4] + flow[5] == 0, flow >= 0]
    return Workload(cp.Problem(cp.Minimize(toll @ flow), constraints), {toll: (1, 3)}, [flow])


def _dense_column() -> Workload:
    """One variable is in every row, so the factorisation keeps its column whole."""
    x, peak, p = cp.Variable(60, name="x"), cp.Variable(name="peak"), cp.Parameter(60, name="p")
    return Workload(
        cp.Problem(cp.Minimize(30 * peak - p @ x + 50), [x <= peak, x >= 0, x <= 1]), {p: (0, 2)}, [x]
    )


def risk(unit: float = 1.0, known: bool = True) -> Workload:
    """Unless the root of the covariance is `known`, a parameter scales it."""
    x, gain, limit = cp.Variable(6, name="x"), cp.Parameter(6, name="gain"), cp.Parameter(name="limit")
    root = np.random.default_rng(0).normal(size=(4, 6)) * [[0.3], [0.1], [0.05], [0.02]]
    ranges = {gain: (1, 2), limit: (0.04 * unit, 0.08 * unit)}
    scale = unit if known else cp.Parameter(name="scale")
    if not known:
        ranges[scale] = (0.9 * unit, unit)
    constraints = [cp.sum(x) == 1, x >= 0, cp.norm(scale * root @ x) <= limit]
    return Workload(cp.Problem(cp.Maximize(gain @ x), constraints), ranges, [x])


def _friction() -> Workload:
    """Several cones whose heads are variables, so that a projection may be inside, on a side or at a tip."""
    force, pull = cp.Variable((4, 3), name="force"), cp.Parameter((4, 3), name="pull")
    constraints = [cp.SOC(0.8 * force[:, 0], force[:, 1:], axis=1), cp.sum(force[:, 0]) <= 2]
    objective = cp.Minimize(cp.sum_squares(force - pull) + 1)
    return Workload(cp.Problem(objective, constraints), {pull: (-1, 2)}, [force])


def _ellipsoid() -> Workload:
    """Parameters in a cone's A and b, and a quadratic constraint."""
    x, shape, centre = cp.Variable(3, name="x"), cp.Parameter((3, 3), name="shape"), cp.Parameter(3, name="c")
    constraints = [cp.norm(shape @ x - centre) <= 1, cp.sum_squares(x) <= 2]
    ranges = {shape: (-2, 2), centre: (-0.5, 0.5)}
    return Workload(cp.Problem(cp.Maximize(np.arange(1, 4) @ x), constraints), ranges, [x])


def _sum_of_norms() -> Workload:
    """The compiler adds the heads of these cones, in the objective and in a constraint."""
    x, wish = cp.Variable(4, name="x"), cp.Parameter(4, name="wish")
    problem = cp.Problem(cp.Minimize(cp.norm(x - wish)), [cp.norm(x[:2]) + cp.norm(3 * x[2:]) <= 1])
    return Workload(problem, {wish: (-2, 2)}, [x])


CONES: dict[str, Callable[[], Workload]] = {
    "risk": risk,
    "friction": _friction,
    "ellipsoid": _ellipsoid,
    "sum of norms": _sum_of_norms,
}
SETS: dict[str, Callable[[], Workload]] = {
    "redundant row": lambda: grid(3),
    "slacks": lambda: matching(3),
    "weighted rows": lambda: knapsack(6, 2),
    "piecewise objective": lambda: newsvendor(3),
    "parameter in b": lambda: battery(3),
    "free variables": lambda: control(2, 2, 1),
    "parameter in A": _matrix,
    "symmetric and fixed": _symmetric,
    "norm constraint": _budget,
    "no interior": _dead_end,
    "dense column": _dense_column,
}
OBJECTIVES: dict[str, Callable[[], Workload]] = {
    "quadratic form": lambda: portfolio(4),
    "log": lambda: _share(lambda x, p: -p @ cp.log(x)),
    "entropy": lambda: _share(lambda x, p: -p @ x - 0.2 * cp.sum(cp.entr(x)), -2),
    "exp": lambda: _share(lambda x, p: p @ cp.exp(3 * x)),
    "logistic": lambda: _share(lambda x, p: cp.sum(cp.logistic(4 * x - p)), -2),
    "power": lambda: _share(lambda x, p: p @ cp.power(x, 3) - cp.sum(cp.sqrt(x)) + 5),
}


@dataclass
class Model:
    """A workload as a layer that returns every variable."""

    workload: Workload

    def __post_init__(self) -> None:
        self.problem, self.variables = self.workload.problem, self.workload.problem.variables()

    def layer(self, **options):
        return dslc.compile(
            self.problem, self.workload.parameters, self.variables, target="projectnet", **options
        )

    def sample(self, batch: int, seed: int = 0) -> list[Tensor]:
        return [torch.tensor(value) for value in self.workload.sample(np.random.default_rng(seed), batch)]

    def points(self, batch: int) -> list[Tensor]:
        rng = np.random.default_rng(1)
        return [torch.tensor(rng.normal(0.3, 1, (batch, *variable.shape))) for variable in self.variables]

    def optima(self, values: Sequence[Tensor]) -> Tensor:
        return torch.tensor(
            [self.problem.solve(solver=cp.CLARABEL) for _ in self._each(values)], dtype=torch.float64
        )

    def projections(self, points: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
        """A row for each instance, with the variables joined."""
        rows = []
        for k in self._each(values):
            distance = sum(cp.sum_squares(x - point[k].numpy()) for x, point in zip(self.variables, points))
            cp.Problem(cp.Minimize(distance), self.problem.constraints).solve(**EXACT)
            rows.append(np.concatenate([np.ravel(x.value) for x in self.variables]))
        return torch.tensor(np.array(rows))

    def violation(self, decision: Sequence[Tensor], values: Sequence[Tensor]) -> float:
        worst = 0.0
        for k in self._each(values):
            for variable, value in zip(self.variables, decision):
                variable.value = value[k].detach().double().numpy()
            worst = max(worst, *(np.max(constraint.violation()) for constraint in self.problem.constraints))
        return worst

    def regret(self, layer, values: Sequence[Tensor]) -> float:
        """The mean, of decisions that are checked to be feasible."""
        decision = layer.eval()(*values)
        assert self.violation(decision, values) <= 1e-6
        best = layer.solve(*values).objective
        return ((layer.objective(decision, *values) - best).abs().sum() / best.abs().sum()).item()

    def _each(self, values: Sequence[Tensor]):
        for k in range(len(values[0])):
            for parameter, value in zip(self.workload.parameters, values):
                parameter.value = value[k].detach().double().numpy()
            yield k


def joined(decision: Sequence[Tensor]) -> Tensor:
    return torch.cat([value[..., None].flatten(1) for value in decision], 1)


def tracked(values: Sequence[Tensor]) -> list[Tensor]:
    return [value.clone().requires_grad_() for value in values]

"""Small models of the kinds that people put in optimisation layers, each with its usual batch size.

The numbers are made up. An instance has each within 10% of the value here, unless feasibility ties it down.
"""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np
from cvxpy import Maximize, Minimize, Parameter, Variable, sum_squares

from benchmarks.models import Workload

LAYERS: dict[str, Callable[[], Workload]] = {}


class Draw:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def normal(self, *shape: int) -> np.ndarray:
        return self._rng.normal(size=shape)

    def positive(self, *shape: int) -> np.ndarray:
        return self._rng.uniform(0.5, 1.5, shape)

    def near_identity(self, order: int) -> np.ndarray:
        return np.eye(order) + 0.1 * self.normal(order, order)


def given(value: np.ndarray | float, **attributes: bool) -> Parameter:
    return Parameter(np.shape(value), value=value, **attributes)


def layer(batch: int, geometric: bool = False) -> Callable[[Callable[[Draw], tuple]], None]:
    """The model gives its objective, constraints and wanted variable, then any parameters that stay put."""

    def workload(objective: cp.Minimize, rules: Sequence, wanted: Variable, *fixed: Parameter) -> Workload:
        problem, tied = cp.Problem(objective, rules), {leaf.id for leaf in fixed}
        spreads = {leaf: 0.1 * abs(leaf.value) * (leaf.id not in tied) for leaf in problem.parameters()}
        ranges = {leaf: (leaf.value - spread, leaf.value + spread) for leaf, spread in spreads.items()}
        return Workload(problem, ranges, [wanted], batch=batch, geometric=geometric)

    return lambda model: LAYERS.update({model.__name__: lambda: workload(*model(Draw()))})


@layer(batch=1)
def l1_fit(draw: Draw) -> tuple:
    x, A, b = Variable(2), given(draw.positive(3, 2)), given(draw.positive(3))
    return Minimize(0.5 * cp.norm1(A @ x - b)), [x >= 0], x


@layer(batch=1)
def norm_fit(draw: Draw) -> tuple:
    x, A, b, weight = (
        Variable(10),
        given(draw.normal(20, 10)),
        given(draw.normal(20)),
        given(0.3, nonneg=True),
    )
    return Minimize(cp.norm(A @ x - b) + weight * cp.norm(x)), [x >= 0], x


@layer(batch=8)
def relu(draw: Draw) -> tuple:
    z, copy = Variable(20), Variable((20, 20))
    W, b, x = given(draw.normal(20, 20)), given(draw.normal(20)), given(draw.normal(20))
    return Minimize(sum_squares(z - copy @ x - b)), [z >= 0, copy == W], z


@layer(batch=1)
def sigmoid(draw: Draw) -> tuple:
    y, x = Variable(100), given(draw.normal(100))
    return Minimize(-x @ y - cp.sum(cp.entr(y) + cp.entr(1 - y))), [], y


@layer(batch=1)
def softmax(draw: Draw) -> tuple:
    y, x = Variable(5), given(draw.normal(5))
    return Minimize(-x @ y - cp.sum(cp.entr(y))), [cp.sum(y) == 1], y


@layer(batch=1)
def logistic_regression(draw: Draw) -> tuple:
    slope, intercept, X = Variable(2), Variable(), given(draw.normal(30, 2))
    labels, scores = 1.0 * (X.value[:, 0] + draw.normal(30) > 0), X @ slope + intercept
    likelihood = cp.sum(cp.multiply(labels, scores) - cp.logistic(scores)) / 30
    return Maximize(likelihood - 0.1 * cp.norm1(slope) - 0.1 * sum_squares(slope)), [], slope


@layer(batch=8)
def trading(draw: Draw, n: int = 12) -> tuple:
    hold, trade, exposure = Variable(n), Variable(n), Variable(n)
    before, gain, risk = (
        given(np.ones(n) / n),
        given(0.01 * draw.normal(n)),
        given(0.05 * draw.near_identity(n)),
    )
    borrowing, fee, aversion = (given(size * draw.positive(), nonneg=True) for size in (1e-3, 1e-3, 5))
    costs = aversion * sum_squares(exposure) + borrowing * cp.sum(cp.neg(hold)) + fee * cp.norm1(trade)
    rules = [cp.sum(hold) == 1, cp.norm1(hold) <= 1.5, cp.norm_inf(hold) <= 0.5]
    return Maximize(gain @ hold - costs), [*rules, trade == hold - before, exposure == risk @ hold], hold


def _one_step(draw: Draw, states: int) -> tuple[Variable, Variable, cp.Constraint]:
    """A control, the next state, and the motion that links them."""
    u, after, now = Variable(2), Variable(states), given(draw.normal(states))
    return u, after, after == draw.normal(states, states) / states**0.5 @ now + draw.normal(states, 2) @ u


@layer(batch=6)
def lqr(draw: Draw) -> tuple:
    u, after, motion = _one_step(draw, 4)
    return Minimize(sum_squares(u) + sum_squares(given(draw.near_identity(4)) @ after)), [motion], u


@layer(batch=6)
def max_of_quadratics(draw: Draw) -> tuple:
    (u, after, motion), worst = _one_step(draw, 8), Variable()
    pieces = [sum_squares(given(draw.near_identity(8)) @ after) <= worst for _ in range(25)]
    return Minimize(sum_squares(u) + worst), [motion, cp.abs(u) <= 0.5, *pieces], u


@layer(batch=1)
def mpc(draw: Draw) -> tuple:
    x, u = Variable((5, 10)), Variable((5, 4))
    first, weight = given(draw.normal(10)), given(draw.positive(10), nonneg=True)
    motion = x[1:] == x[:-1] @ draw.normal(10, 10) / 3.2 + u[:-1] @ draw.normal(4, 10)
    return (
        Minimize(cp.sum(cp.square(x) @ weight) + sum_squares(u)),
        [x[0] == first, cp.abs(u) <= 0.5, motion],
        u,
    )


@layer(batch=10)
def rebalancing(draw: Draw, n: int = 12) -> tuple:
    trade, hold, before = Variable(n), Variable(n), given(np.ones(n) / n)
    risk, gain = given(0.2 * draw.near_identity(n)), given(1 + 0.01 * draw.normal(n))
    spent = cp.sum(trade) + 1e-3 * cp.norm1(trade) + 1e-3 * cp.sum(cp.neg(hold))
    return Maximize(gain @ hold - sum_squares(risk @ hold)), [hold == before + trade, spent <= 0], trade


@layer(batch=16)
def monotone(draw: Draw) -> tuple:
    y = Variable(10)
    return Minimize(cp.norm(y - given(draw.normal(10)))), [cp.diff(y) >= 0], y


@layer(batch=1)
def entropic_transport(draw: Draw) -> tuple:
    plan, cost, heat = Variable((3, 3)), given(draw.positive(3, 3)), given(draw.positive(), nonneg=True)
    supply, demand = given(np.ones(3) / 3), given(np.array([0.2, 0.3, 0.5]))
    objective = cp.sum(cp.multiply(cost, plan)) - heat * cp.sum(cp.entr(plan) + plan)
    rules = [cp.sum(plan, axis=1) == supply, cp.sum(plan, axis=0) == demand, plan >= 0]
    return Minimize(objective), rules, plan, supply, demand


@layer(batch=4)
def allocation(draw: Draw) -> tuple:
    spend, amount, utility = Variable(10), Variable(10), Variable(10)
    need, per_price, budget = (given(v, nonneg=True) for v in (draw.positive(10), draw.positive(10), 3.0))
    sated = -cp.exp(-cp.multiply(need, amount)) >= cp.multiply(need, utility)
    rules = [cp.sum(spend) == budget, spend >= 0, sated, amount == cp.multiply(spend, per_price)]
    return Maximize(cp.sum(utility)), rules, spend


@layer(batch=64)
def smoothing(draw: Draw) -> tuple:
    clean, noise, signal = Variable(100), Variable(100), given(draw.normal(100))
    whitening, weight = given(np.eye(100) + 0.01 * draw.normal(100, 100)), given(0.5, pos=True)
    objective = sum_squares(whitening @ noise) + weight * sum_squares(cp.diff(clean))
    return Minimize(objective), [noise == signal - clean], clean


@layer(batch=1)
def vehicle(draw: Draw) -> tuple:
    u, y, root, slope = Variable(2), Variable(4), given(draw.near_identity(4)), given(draw.normal(4))
    motion, bend = y == given(draw.normal(4)) + given(draw.normal(4, 2)) @ u, given(0.1 * draw.normal())
    rules = [motion, cp.abs(u[0]) <= 2, cp.abs(u[1] + 2.8 * bend) <= 0.68]
    return Minimize(sum_squares(u) + sum_squares(root @ y) + slope @ y), rules, u


@layer(batch=1, geometric=True)
def largest_box(draw: Draw) -> tuple:
    side = Variable(3, pos=True)
    surface = side[0] * side[1] + side[0] * side[2] + side[1] * side[2]
    return Minimize(1 / (side[0] * side[1] * side[2])), [given(2.0, pos=True) * surface <= 1], side


@layer(batch=1)
def least_eigenvector(draw: Draw) -> tuple:
    X, half = Variable((3, 3), symmetric=True), draw.normal(3, 3)
    C = given(half + half.T, symmetric=True)
    return Minimize(cp.trace(C @ X)), [X >> 0, cp.trace(X) == 1], X, C


@layer(batch=1)
def max_entropy(draw: Draw) -> tuple:
    x, inside, A, F = Variable(5), draw.positive(5) / 5, given(draw.normal(3, 5)), given(draw.normal(2, 5))
    b, g = given(A.value @ inside), given(F.value @ inside + 0.1)
    return Maximize(cp.sum(cp.entr(x)) - 0.01 * sum_squares(x)), [A @ x == b, F @ x <= g], x, A, b, F


@layer(batch=64)
def generation(draw: Draw) -> tuple:
    z, curvature, slope = Variable(24), given(draw.positive(24), nonneg=True), given(draw.normal(24))
    return Minimize(0.5 * curvature @ cp.square(z) + slope @ z), [cp.abs(cp.diff(z)) <= 0.4], z


@layer(batch=100)
def stochastic_stock(draw: Draw) -> tuple:
    z, chance, demand = Variable(), given(draw.positive(10) / 10, nonneg=True), np.arange(1.0, 11.0)
    short, left = cp.pos(demand - z), cp.pos(z - demand)
    costs = 8 * short + cp.square(short) + left + 0.2 * cp.square(left)
    return Minimize(z + 0.1 * z**2 + chance @ costs), [z >= 0], z


@layer(batch=64)
def classifier(draw: Draw) -> tuple:
    z, root, slope = Variable(10), given(draw.near_identity(10)), given(draw.normal(10))
    rule = given(draw.normal(50, 10)) @ z <= given(draw.positive(50))
    return Minimize(0.5 * sum_squares(root @ z) + slope @ z), [rule], z


@layer(batch=150)
def sudoku(draw: Draw) -> tuple:
    z, clues, A = Variable(64), given(1.0 * (draw.positive(64) > 1.3)), given(draw.positive(40, 64))
    b = given(A.value @ draw.positive(64))
    return Minimize(0.05 * sum_squares(z) - clues @ z), [A @ z == b, z >= 0], z, A, b


@layer(batch=32)
def markowitz(draw: Draw) -> tuple:
    hold, risk, gain = Variable(20), given(draw.near_identity(20)), given(draw.normal(20))
    objective = gain @ hold - sum_squares(risk @ hold) - given(0.1, nonneg=True) * cp.norm(hold) ** 2
    return Maximize(objective), [cp.sum(hold) == 1, hold >= 0, hold <= 0.3], hold


@layer(batch=32)
def sparsemax(draw: Draw) -> tuple:
    y = Variable(20)
    return Minimize(sum_squares(y - given(draw.normal(20)))), [cp.sum(y) == 1, y >= 0, y <= 0.6], y


def _scenarios(draw: Draw) -> tuple[Variable, cp.Expression, cp.Expression]:
    """A portfolio, its squared deviation in each of 104 weeks, and its expected gain."""
    hold = Variable(20, nonneg=True)
    deviations = cp.square(given(0.3 * draw.normal(104, 20)) @ hold - Variable())
    return hold, deviations, given(0.01 * draw.normal(20)) @ hold


@layer(batch=1)
def sample_variance(draw: Draw) -> tuple:
    (hold, deviations, gain), top = _scenarios(draw), Variable(104)
    return Minimize(cp.mean(top) - gain), [cp.sum(hold) == 1, top >= deviations], hold


@layer(batch=1)
def robust_variance(draw: Draw) -> tuple:
    (hold, deviations, gain), excess, price, level = _scenarios(draw), Variable(104), Variable(), Variable()
    rules = [
        cp.sum(hold) == 1,
        price >= 0,
        excess >= -price,
        excess >= deviations - level,
        price >= deviations - level,
    ]
    return Minimize(level + 0.2 * price + cp.mean(excess) - gain), rules, hold


@layer(batch=8)
def svm_head(draw: Draw) -> tuple:
    dual, features, classes = Variable((25, 5)), given(2 * draw.near_identity(25)), np.eye(5).repeat(5, 0)
    objective = 0.5 * sum_squares(features @ dual) - cp.sum(cp.multiply(classes, dual))
    return Minimize(objective), [dual <= 0.1 * classes, cp.sum(dual, axis=1) == 0], dual


@layer(batch=64)
def barrier_filter(draw: Draw) -> tuple:
    u, slope = Variable(2), given(draw.normal(2))
    return (
        Minimize(0.5 * sum_squares(u) + slope @ u),
        [given(draw.normal(1, 2)) @ u <= given(draw.normal(1))],
        u,
    )


@layer(batch=20)
def cone_projection(draw: Draw) -> tuple:
    u, wish = Variable(3), given(3 * draw.normal(3))
    tail, head = given(draw.normal(2, 3)) @ u + given(draw.normal(2)), given(draw.normal(3)) @ u + given(2.0)
    return Minimize(sum_squares(u - wish)), [cp.norm(tail) <= head], u


@layer(batch=64)
def robust_storage(draw: Draw) -> tuple:
    z, price, spread = Variable(24), given(draw.normal(24)), given(0.3 * draw.near_identity(24))
    objective = price @ z + cp.norm(spread.T @ z) + 0.05 * sum_squares(z)
    return Minimize(objective), [cp.abs(z) <= 0.5, cp.abs(cp.cumsum(z)) <= 1], z


@layer(batch=16)
def cvar(draw: Draw) -> tuple:
    hold, level, excess = Variable(10, nonneg=True), Variable(), Variable(100, nonneg=True)
    rules = [cp.sum(hold) == 1, excess >= -given(0.02 * draw.normal(100, 10)) @ hold - level]
    return Minimize(level + cp.sum(excess) / 5.5), rules, hold


@layer(batch=1)
def trust_region(draw: Draw) -> tuple:
    step, slope, normal = Variable(200), given(draw.normal(200)), given(draw.normal(200))
    return Minimize(slope @ step), [0.5 * sum_squares(step) <= given(0.01), normal @ step + 0.01 <= 0], step


@layer(batch=1)
def sparse_svm(draw: Draw) -> tuple:
    slope, X = Variable(5), given(draw.normal(60, 5))
    margins = cp.multiply(np.sign(X.value[:, 0] + draw.normal(60)), X @ slope - Variable())
    return Minimize(cp.mean(cp.pos(1 - margins)) + 0.01 * cp.norm1(slope)), [], slope

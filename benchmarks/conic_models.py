"""Benchmark models with curved cones."""

import cvxpy as cp
import numpy as np

from benchmarks.models import Workload


def risk_limit(assets: int = 50) -> Workload:
    """A portfolio whose volatility is capped: one large second-order cone."""
    rng = np.random.default_rng(0)
    factors, own = rng.normal(size=(8, assets)) / 8**0.5, rng.uniform(0.2, 0.5, assets)
    hold, gain = cp.Variable(assets, name="hold"), cp.Parameter(assets, name="gain")
    volatility = cp.norm(cp.hstack([factors @ hold, cp.multiply(own, hold)]))
    problem = cp.Problem(cp.Maximize(gain @ hold), [cp.sum(hold) == 1, hold >= 0, volatility <= 0.25])
    return Workload(problem, {gain: (0, 0.3)}, [hold])


def landing(steps: int = 30) -> Workload:
    """A rocket that must come to rest, with a limit on thrust: many small second-order cones."""
    place, speed = (cp.Variable((3, steps + 1), name=name) for name in ("place", "speed"))
    thrust, start = cp.Variable((3, steps), name="thrust"), cp.Parameter(3, name="start")
    gravity, force = np.array([[0], [0], [0.1]]), cp.norm(thrust, axis=0)
    ends = [place[:, 0] == start, speed[:, 0] == 0, place[:, -1] == 0, speed[:, -1] == 0]
    motion = [cp.diff(place, axis=1) == speed[:, :-1], cp.diff(speed, axis=1) == thrust - gravity]
    fuel = cp.sum(force) + 0.1 * cp.sum_squares(thrust)
    problem = cp.Problem(cp.Minimize(fuel), [*ends, place[2] >= -1, *motion, force <= 0.3])
    return Workload(problem, {start: (2, 8)}, [thrust])


def robust_fit(size: int = 20) -> Workload:
    """A fit by norms, whose matrix is an input."""
    x = cp.Variable(size, name="x")
    A, b = cp.Parameter((2 * size, size), name="A"), cp.Parameter(2 * size, name="b")
    problem = cp.Problem(cp.Minimize(cp.norm(A @ x - b) + 0.3 * cp.norm(x)), [x >= 0])
    return Workload(problem, {A: (-1.7, 1.7), b: (-1.7, 1.7)}, [x])


def soft_cap(size: int = 20) -> Workload:
    """A projection under a limit on a log-sum-exp: exponential cones."""
    A = np.random.default_rng(0).normal(size=(3 * size // 2, size))
    x, wish = cp.Variable(size, name="x"), cp.Parameter(size, name="wish")
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x - wish)), [cp.log_sum_exp(A @ x) <= np.log(len(A)) + 0.5]
    )
    return Workload(problem, {wish: (-1, 1)}, [x])


def fair_share(users: int = 30) -> Workload:
    """A resource shared out by concave utility, with a floor for each pair: power cones."""
    share, utility = cp.Variable(users, name="share"), cp.Variable(users, name="utility")
    worth = cp.Parameter(users, name="worth")
    rules = [cp.PowCone3D(share, np.ones(users), utility, 0.6), cp.sum(share) <= users]
    problem = cp.Problem(cp.Maximize(worth @ utility), [*rules, utility[::2] + utility[1::2] >= 1.5])
    return Workload(problem, {worth: (0.5, 2)}, [share])


def correlation(order: int = 8) -> Workload:
    """The correlation matrix nearest to a guess: a semidefinite cone."""
    matrix = cp.Variable((order, order), name="matrix", symmetric=True)
    guess = cp.Parameter((order, order), name="guess")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(matrix - guess)), [matrix >> 0, cp.diag(matrix) == 1])
    return Workload(problem, {guess: (-1.5, 1.5)}, [matrix])


CONIC = {
    "risk_limit50": risk_limit,
    "landing30": landing,
    "robust_fit20": robust_fit,
    "soft_cap20": soft_cap,
    "fair_share30": fair_share,
    "correlation8": correlation,
}

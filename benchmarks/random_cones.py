"""Random cone problems, each built around a known optimum or certificate.

    python -m benchmarks.random_cones --count 10000

A problem is min c'x + |Fx|^2 / 2 subject to Ax + b in a product of cones. An answer is wrong if it has the
wrong status, or if its point, objective, constraints or gradient are off. A give-up is not wrong.
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import torch

import dslc
from dslc import Status

FAMILIES = ("feasible", "infeasible", "unbounded", "no interior", "rescaled", "tip")
CONES = ("second order", "exponential", "power", "semidefinite", "nonnegative")
TOLERANCE, GRADIENT_TOLERANCE = 1e-6, 1e-3


@dataclass(frozen=True)
class Cone:
    kind: str
    size: int
    power: float

    @property
    def order(self) -> int:
        return round(self.size**0.5)

    def pair(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A point of the boundary, and a normal there, which is on the dual cone's boundary."""
        if self.kind == "second order":
            tail = rng.normal(size=self.size - 1)
            tail /= np.linalg.norm(tail)
            s, z = np.r_[1, tail], np.r_[1, -tail]
        elif self.kind == "exponential":
            t = rng.uniform(-2, 2)
            s, z = np.array([t, 1, np.exp(t)]), np.array([-1, t - 1, np.exp(-t)])
        elif self.kind == "power":
            (x, y), sign, a = rng.uniform(0.3, 2, 2), rng.choice([-1, 1]), self.power
            mean = x**a * y ** (1 - a)
            s, z = np.array([x, y, sign * mean]), np.array([a * mean / x, (1 - a) * mean / y, -sign])
        elif self.kind == "semidefinite":
            basis, rank = np.linalg.qr(rng.normal(size=(self.order,) * 2))[0], rng.integers(1, self.order)
            s, z = (
                (part @ part.T).ravel() for part in np.hsplit(basis * rng.uniform(0.5, 2, self.order), [rank])
            )
        else:
            s = 1.0 * (rng.random(self.size) < 0.5)
            z = 1 - s
        return s * rng.uniform(0.5, 2), z * rng.uniform(0.5, 2)

    def interior(self, rng: np.random.Generator) -> np.ndarray:
        """Of the cone and of its dual."""
        units = {
            "second order": np.eye(self.size)[0],
            "exponential": [-1.05, 0.56, 1.26],
            "power": [1.2, 1.2, 0],
        }
        unit = (
            np.eye(self.order).ravel()
            if self.kind == "semidefinite"
            else units.get(self.kind, np.ones(self.size))
        )
        return rng.uniform(0.5, 2) * np.array(unit)

    def constraint(self, e: cp.Expression) -> cp.Constraint:
        if self.kind == "second order":
            return cp.SOC(e[0], e[1:])
        if self.kind == "exponential":
            return cp.ExpCone(e[0], e[1], e[2])
        if self.kind == "power":
            return cp.PowCone3D(e[0], e[1], e[2], self.power)
        return cp.reshape(e, (self.order,) * 2, order="C") >> 0 if self.kind == "semidefinite" else e >= 0

    def rows(self, rng: np.random.Generator, columns: int) -> np.ndarray:
        A = rng.normal(size=(self.size, columns)) * (rng.random((self.size, columns)) < 0.7)
        if self.kind != "semidefinite":
            return A
        A = A.reshape(self.order, self.order, columns)
        return (A + A.transpose(1, 0, 2)).reshape(self.size, columns) / 2


@dataclass(frozen=True)
class Problem:
    family: str
    cones: list[Cone]
    A: np.ndarray
    b: np.ndarray
    c: np.ndarray
    F: np.ndarray
    x: np.ndarray  # an optimum, which is the only one if F has rows
    units: np.ndarray  # of x
    status: Status

    def build(self) -> tuple[cp.Problem, list[cp.Parameter], cp.Variable]:
        x, c = cp.Variable(len(self.c), name="x"), cp.Parameter(len(self.c), name="c")
        b, ends = cp.Parameter(len(self.b), name="b"), np.cumsum([cone.size for cone in self.cones])
        parts = (slice(end - cone.size, end) for cone, end in zip(self.cones, ends))
        constraints = [cone.constraint(self.A[part] @ x + b[part]) for cone, part in zip(self.cones, parts)]
        objective = c @ x + cp.sum_squares(self.F @ x) / 2 if len(self.F) else c @ x
        return cp.Problem(cp.Minimize(objective), constraints), [c, b], x

    def objective(self, x: np.ndarray) -> float:
        return float(self.c @ x + np.square(self.F @ x).sum() / 2)


def _cone(rng: np.random.Generator, kind: str) -> Cone:
    sizes = {
        "second order": rng.integers(2, 14),
        "semidefinite": rng.integers(2, 6) ** 2,
        "nonnegative": rng.integers(1, 6),
    }
    return Cone(kind, int(sizes.get(kind, 3)), rng.uniform(0.1, 0.9))


def draw(seed: int) -> Problem:
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    n = int(rng.integers(2, 16))
    cones = [_cone(rng, kind) for kind in (rng.choice(CONES[:-1]), *rng.choice(CONES, rng.integers(0, 5)))]
    x, blocks, slacks, duals = rng.normal(size=n), [], [], []
    for number, cone in enumerate(cones):
        (s, z), state = cone.pair(rng), rng.choice(["boundary", "boundary", "inside"])
        if family == "tip" and (number == 0 or rng.random() < 0.3):  # z may be inside, on the boundary or 0
            s, z = 0 * s, (cone.interior(rng), z, 0 * z)[rng.integers(3)]
        elif family == "infeasible":
            s, z = cone.interior(rng), z + rng.choice([0.01, 1]) * cone.interior(rng)
        elif number and state == "inside":
            s, z = cone.interior(rng), 0 * z
        blocks.append(cone.rows(rng, n))
        slacks.append(s)
        duals.append(z)
    if family == "no interior":  # one more row holds the first cone on its face
        cones.append(Cone("nonnegative", 1, 0.5))
        blocks.append(-duals[0][None] @ blocks[0])
        slacks.append(np.zeros(1))
        duals.append(rng.uniform(0, 2, 1))

    A, s, z = np.vstack(blocks), np.concatenate(slacks), np.concatenate(duals)
    F = np.diag(rng.uniform(0.5, 2, n)) if rng.random() < 0.5 and family != "unbounded" else np.zeros((0, n))
    b, c, status = s - A @ x, A.T @ z - F.T @ (F @ x), Status.OPTIMAL
    if family == "infeasible":  # A'z = 0 and b'z < 0
        A -= np.outer(z, z @ A) / (z @ z)
        b, status = b - z * (b @ z + rng.choice([0.01, 1])) / (z @ z), Status.INFEASIBLE
    elif family == "unbounded":  # A maps a ray into the cones, and the cost falls along it
        ray, inside = rng.normal(size=n), np.concatenate([cone.interior(rng) for cone in cones])
        A += np.outer(s + rng.choice([0.01, 1]) * inside - A @ ray, ray) / (ray @ ray)
        b, c, status = inside - A @ x, c - ray * (c @ ray + 1) / (ray @ ray), Status.UNBOUNDED
    units = np.ones(n)
    if family == "rescaled":
        units, cost = 10.0 ** rng.uniform(-3, 3, n), 10.0 ** rng.uniform(-4, 4)
        rows = (10.0 ** rng.uniform(-3, 3, len(cones))).repeat([cone.size for cone in cones])
        A, b, c, F, x = (
            rows[:, None] * A / units,
            rows * b,
            cost * c / units,
            cost**0.5 * F / units,
            x * units,
        )
    return Problem(family, cones, A, b, c, F, x, units, status)


def judge(problem: Problem) -> str:
    """ "right", "gave up", or what is wrong."""
    model, parameters, variable = problem.build()
    layer = dslc.compile(model, parameters, variable, smoothing=0)
    inputs = [torch.tensor(value, requires_grad=True) for value in (problem.c, problem.b)]
    solution = layer.solve(*inputs)
    if solution.status == Status.NOT_CONVERGED:
        return "gave up"
    if solution.status != problem.status:
        return f"the status is {Status(int(solution.status)).name}"
    if problem.status != Status.OPTIMAL:
        return "right"

    x = solution.values.detach().numpy()
    terms = abs(problem.c) @ (abs(x) + problem.units) + np.square(problem.F @ x).sum()
    if abs(problem.objective(x) - problem.objective(problem.x)) > TOLERANCE * terms:
        return "the objective is off"
    variable.value, parameters[1].value = x, problem.b
    sizes = np.split(abs(problem.A) @ (abs(x) + problem.units), np.cumsum([c.size for c in problem.cones]))
    if any(
        _violation(c, e) > TOLERANCE * (size.max() + 1e-9)
        for c, e, size in zip(problem.cones, model.constraints, sizes)
    ):
        return "a constraint is violated"
    if not len(problem.F):
        return "right"
    if (error := abs((x - problem.x) / problem.units).max()) > TOLERANCE * (
        1 + abs(problem.x / problem.units).max()
    ):
        return f"the point is off by {error:.0e}"
    return (
        _judge_gradient(problem, layer, inputs[0], solution.values)
        if problem.family in ("feasible", "rescaled")
        else "right"
    )


def _violation(cone: Cone, constraint: cp.Constraint) -> float:
    """CVXPY would call a solver to measure that of an exponential or a power cone."""
    if cone.kind not in ("exponential", "power"):
        return float(np.max(constraint.violation()))
    x, y, z = (argument.value.item() for argument in constraint.args)
    hair = 1e-8 * max(abs(x), abs(y), abs(z), 1e-300)  # both surfaces are vertical at an edge
    if cone.kind == "power":
        return max(-x, -y, abs(z) - (max(x, 0) + hair) ** cone.power * (max(y, 0) + hair) ** (1 - cone.power))
    return max(-y, -z, x - (max(y, 0) + hair) * np.log((max(z, 0) + hair) / (max(y, 0) + hair)))


def _judge_gradient(problem: Problem, layer: dslc.Layer, c: torch.Tensor, x: torch.Tensor) -> str:
    """In the cost, along a random direction. The optimum moves smoothly with it, even where duals tie."""
    rng, curvatures = np.random.default_rng(0), np.square(problem.F).sum(0)
    weights = torch.tensor(rng.normal(size=len(c)) / problem.units)
    direction = torch.tensor(rng.normal(size=len(c)) * curvatures * problem.units)
    slope = float(torch.autograd.grad(x @ weights, c)[0] @ direction)
    steps = torch.tensor(
        [1e-3, 1e-4], dtype=torch.float64
    )  # the longer may cross a kink, the shorter is noisier
    with torch.no_grad():
        ends = (
            layer.solve(c + torch.stack([steps, -steps])[..., None] * direction, problem.b).values @ weights
        )
    error = float((slope - (ends[0] - ends[1]) / (2 * steps)).abs().min())
    return f"the gradient is off by {error:.0e}" if error > GRADIENT_TOLERANCE * (1 + abs(slope)) else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=10_000)
    warnings.simplefilter("ignore", RuntimeWarning)  # CVXPY divides by 0 at the tip of a cone
    arguments, tally = parser.parse_args(), Counter[tuple[str, str]]()
    for seed in range(arguments.first, arguments.first + arguments.count):
        problem = draw(seed)
        verdict = judge(problem)
        tally[problem.family, verdict if verdict in ("right", "gave up") else "wrong"] += 1
        if verdict != "right":
            print(f"seed {seed} ({problem.family}): {verdict}", flush=True)
    for family in FAMILIES:
        print(f"{family}: " + ", ".join(f"{tally[family, v]} {v}" for v in ("right", "gave up", "wrong")))


if __name__ == "__main__":
    main()

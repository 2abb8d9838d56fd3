"""Exact solves beside solvers called directly, with their matrices prepared beforehand.

    python -m benchmarks.solvers [--data FOLDER] [--batch 64]

Moreau and qpth do a forward and a backward pass, and HiGHS a forward pass from the last instance's basis.
qpth asks for an old NumPy that it does not need, so install it with `pip install --no-deps qpth`.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import highspy
import moreau.torch
import numpy as np
import scipy.sparse as sp
import torch
from qpth.qp import QPFunction

import dslc
from benchmarks.models import Workload, workloads
from benchmarks.timing import median_seconds, parser, show, training_step

AGREEMENT = 1e-4


@dataclass
class Instances:
    """min q'x + x'Px/2 subject to Ax = b in the first `equalities` rows and Ax <= b in the others."""

    P: sp.csr_array
    A: sp.csr_array
    q: torch.Tensor  # a row for each instance
    b: torch.Tensor
    equalities: int

    @classmethod
    def of(cls, workload: Workload, values: list[np.ndarray]) -> "Instances":
        q, b = [], []
        for instance in zip(*values):
            for parameter, value in zip(workload.parameters, instance):
                parameter.value = value
            data = workload.problem.get_problem_data(cp.CLARABEL)[0]
            q.append(data["c"].copy())
            b.append(data["b"].copy())
        P = sp.csr_array(data.get("P", (len(q[0]), len(q[0]))))
        return cls(
            P,
            sp.csr_array(data["A"]),
            torch.tensor(np.array(q)),
            torch.tensor(np.array(b)),
            data["dims"].zero,
        )

    def objective(self, x: np.ndarray) -> np.ndarray:
        return (x * (self.q.numpy() + x @ self.P / 2)).sum(1)


def by_moreau(given: Instances) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    P, A = given.P, given.A
    cones = moreau.Cones(num_zero_cones=given.equalities, num_nonneg_cones=A.shape[0] - given.equalities)
    pattern = [torch.tensor(part, dtype=torch.int64) for part in (P.indptr, P.indices, A.indptr, A.indices)]
    solver = moreau.torch.Solver(
        *A.shape[::-1], *pattern, cones, moreau.Settings(enable_grad=True, device="cpu")
    )
    entries = torch.tensor(P.data), torch.tensor(A.data)
    return lambda q, b: solver.solve(*entries, q, b).x


def by_qpth(given: Instances) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    P, A, split = torch.tensor(given.P.toarray()), torch.tensor(given.A.toarray()), given.equalities
    P += 1e-7 * torch.eye(len(P))  # it needs a definite matrix
    return lambda q, b: QPFunction(verbose=-1)(P, q, A[split:], b[:, split:], A[:split], b[:, :split])


def by_highs(given: Instances) -> Callable[[], np.ndarray]:
    (m, n), A, highs = given.A.shape, given.A, highspy.Highs()
    q, upper, columns, rows = (
        given.q.numpy(),
        given.b.numpy(),
        np.arange(n, dtype="i"),
        np.arange(m, dtype="i"),
    )
    lower = np.where(rows < given.equalities, upper, -np.inf)
    # Rows that are constant bounds become bounds, as a user of HiGHS would write them.
    simple = (np.diff(A.indptr) == 1) & (upper == upper[0]).all(0)
    box = np.full((2, n), np.inf)
    for i in np.flatnonzero(simple):
        j, a = A.indices[A.indptr[i]], A.data[A.indptr[i]]
        low, high = sorted([lower[0, i] / a, upper[0, i] / a])
        box[:, j] = np.minimum(box[:, j], [-low, high])
    A, lower, upper = A[~simple], lower[:, ~simple], upper[:, ~simple]
    moving = np.flatnonzero((upper != upper[0]).any(0)).astype("i")
    highs.silent()
    highs.addVars(n, -box[0], box[1])
    highs.addRows(A.shape[0], lower[0], upper[0], A.nnz, A.indptr, A.indices, A.data)

    def solve(k: int) -> np.ndarray:
        highs.changeColsCost(n, columns, q[k])
        highs.changeRowsBounds(len(moving), moving, lower[k, moving], upper[k, moving])
        highs.run()
        return np.array(highs.getSolution().col_value)

    return lambda: np.array([solve(k) for k in range(len(q))])


def compare(workload: Workload, batch: int) -> list[object]:
    values = workload.sample(np.random.default_rng(1), batch)
    given, inputs = Instances.of(workload, values), [torch.tensor(value) for value in values]
    layer, linear = (
        dslc.compile(workload.problem, workload.parameters, workload.variables).eval(),
        not given.P.nnz,
    )
    both, forward = median_seconds(training_step(layer, inputs)), median_seconds(lambda: layer(*inputs))
    optimum = layer.solve(*inputs).objective.numpy() * (-1 if layer.program.maximise else 1)

    def check(x: np.ndarray) -> None:
        np.testing.assert_allclose(given.objective(x), optimum, rtol=AGREEMENT, atol=AGREEMENT)

    def backward_ratio(solve: Callable[..., torch.Tensor]) -> float:
        check(solve(given.q, given.b).detach().numpy())
        return median_seconds(training_step(solve, [given.q, given.b])) / both

    if not linear:
        return [backward_ratio(by_moreau(given)), backward_ratio(by_qpth(given)), ""]
    check((highs := by_highs(given))())
    return [backward_ratio(by_moreau(given)), "", median_seconds(highs) / forward]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--batch", type=int, default=64)
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", module="moreau|qpth")
    rows = [[name, *compare(build(), options.batch)] for name, build in workloads(options.data).items()]
    show(f"Their time over dslc's, batch {options.batch}", ["model", "Moreau", "qpth", "HiGHS, warm"], rows)


if __name__ == "__main__":
    main()

"""Train through three layers whose every instance has an optimum, and count the failures.

    python -m benchmarks.endurance [--instances 1000000]

All inputs are float32, and drift as the training goes on.
"""

import argparse
import time
from collections.abc import Callable
from typing import TypeAlias

import cvxpy as cp
import numpy as np
import torch
from torch import Tensor, nn

import dslc
from benchmarks.timing import progress, show

BATCH = 128
Task: TypeAlias = tuple[list[Tensor], Callable[[], tuple[Tensor, Tensor]]]  # weights; decisions and goals


def sudoku() -> Task:
    """OptNet's 4 by 4 Sudoku, which learns the rules as equalities."""
    z, clue, A, b = cp.Variable(64, nonneg=True), cp.Parameter(64), cp.Parameter((50, 64)), cp.Parameter(50)
    problem = cp.Problem(cp.Minimize(0.05 * cp.sum_squares(z) - clue @ z), [A @ z == b])
    layer = dslc.compile(problem, [clue, A, b], z, on_failure="nan")
    rules, inside = nn.Parameter(torch.rand(50, 64)), nn.Parameter(torch.zeros(64))
    board, rng = np.array([[0, 1, 2, 3], [2, 3, 0, 1], [1, 0, 3, 2], [3, 2, 1, 0]]), np.random.default_rng(0)

    def order() -> np.ndarray:
        return (2 * rng.permutation(2)[:, None] + [rng.permutation(2), rng.permutation(2)]).ravel()

    boards = torch.eye(4)[np.array([rng.permutation(4)[board[order()][:, order()]] for _ in range(1000)])]

    def step() -> tuple[Tensor, Tensor]:
        solved = boards[torch.randint(len(boards), (BATCH,))]
        clues = solved * (torch.rand(BATCH, 4, 4, 1) < 0.4)
        return layer(clues.flatten(1), rules, rules @ inside.exp()), solved.flatten(1)

    return [rules, inside], step


def transport(size: int = 12) -> Task:
    """A plan between two softmaxes, which sharpen as they learn, at a learned cost."""
    plan, cost = cp.Variable((size, size), nonneg=True), cp.Parameter((size, size))
    a, b = cp.Parameter(size), cp.Parameter(size)
    problem = cp.Problem(cp.Minimize(cp.vdot(cost, plan)), [cp.sum(plan, 1) == a, cp.sum(plan, 0) == b])
    layer = dslc.compile(problem, [cost, a, b], plan, on_failure="nan")
    network, teacher = nn.Linear(8, size * (size + 2)), torch.randn(8, 2 * size)

    def step() -> tuple[Tensor, Tensor]:
        features = torch.randn(BATCH, 8)
        found, sides = network(features).view(BATCH, -1, size), (2 * features @ teacher).view(BATCH, 2, size)
        goal = sides[:, 0, :, None].softmax(1) * sides[:, 1, None].softmax(2)
        return layer(found[:, 2:], *(4 * found[:, :2]).softmax(2).unbind(1)).flatten(1), goal.flatten(1)

    return list(network.parameters()), step


def safety_filter(size: int = 10, walls: int = 25) -> Task:
    """The nearest action inside a learned polytope."""
    act, wish, wall = cp.Variable(size), cp.Parameter(size), cp.Parameter((walls, size))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(act - wish)), [wall @ act <= 1])
    layer = dslc.compile(problem, [wish, wall], act, on_failure="nan")
    network = nn.Linear(size, size * (walls + 1))

    def step() -> tuple[Tensor, Tensor]:
        state = 2 * torch.randn(BATCH, size)
        found = network(state).view(BATCH, -1, size)
        return layer(found[:, 0], found[:, 1:]), state.clamp(-1, 1)

    return list(network.parameters()), step


def train(task: Task, steps: int) -> tuple[int, float, float]:
    """The failures, and the first and the last loss."""
    weights, step = task
    optimiser, failures, losses = torch.optim.Adam(weights, 0.02), 0, []
    for _ in progress(range(steps)):
        decisions, goals = step()
        solved = ~decisions.isnan().any(1)
        loss = (decisions[solved] - goals[solved]).square().sum(1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        failures += int((~solved).sum())
        losses.append(loss.item())
    return failures, losses[0], losses[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--instances", type=int, default=1_000_000, help="of all three together")
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    steps = -(-options.instances // (3 * BATCH))
    for build in (sudoku, transport, safety_filter):
        torch.manual_seed(options.seed)
        started = time.process_time()
        failures, *losses = train(build(), steps)
        rows.append(
            [build.__name__, f"{steps * BATCH:,}", str(failures), *losses, time.process_time() - started]
        )
    show("Failures in training", ["layer", "instances", "failures", "first loss", "last loss", "CPU s"], rows)


if __name__ == "__main__":
    main()

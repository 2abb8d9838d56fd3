"""Watch ProjectNet solve a problem in two variables: fitted at 7 steps, and run for up to 15.

    python examples/polytope.py --plot polytope.png

The feasible set is w >= 0, w1 + 2 w2 >= 1 and 2 w1 + w2 >= 1, as in Cristian et al.'s Figures 4 and 5.
"""

import math
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import torch
from experiment import Results, parser, progress, save_figure, show
from torch import Tensor

import dslc

FITTED, EXTENDED = 7, 15
VERTICES = torch.tensor([[0, 1], [1 / 3, 1 / 3], [1, 0]], dtype=torch.float64)


def costs_at(turns: Tensor) -> Tensor:
    """Unit costs, from (1, 0) at 0 to (0, 1) at 1."""
    return torch.stack([(turns * math.pi / 2).cos(), (turns * math.pi / 2).sin()], 1).double()


def draw(title: str, points: Tensor, style: str, axes: Any) -> None:
    axes.fill(*np.vstack([VERTICES, [[2, 0], [2, 2], [0, 2]]]).T, color="0.9")
    axes.plot(*points.movedim(-1, 0), style, markersize=4)
    axes.set(title=title, xlabel="$w_1$", ylabel="$w_2$", xlim=(-0.05, 1.6), ylim=(-0.05, 1.6), aspect=1)


def main(arguments: list[str] | None = None) -> Results:
    options = parser(__doc__, plots=True).parse_args(arguments)
    w, cost = cp.Variable(2, nonneg=True), cp.Parameter(2)
    problem = cp.Problem(cp.Minimize(cost @ w), [np.array([[1, 2], [2, 1]]) @ w >= 1])
    layer = dslc.compile(problem, target="projectnet", rule="linear", steps=FITTED)
    torch.manual_seed(0)
    layer.fit(costs_at(torch.rand(512)), updates=20 if options.quick else 300).eval()

    costs, outputs = costs_at(torch.linspace(0.005, 0.995, 199)), []
    for layer.steps in progress(range(1, EXTENDED + 1), "Stepping"):
        outputs.append(layer(costs))
    paths = torch.stack(outputs)  # steps, cost, variable
    regrets = (paths * costs).sum((1, 2)) / (costs @ VERTICES.T).amin(1).sum() - 1
    near = torch.cdist(paths, VERTICES).amin(-1) < 0.01

    slow = paths[:, [50, 134]]  # these costs are near a tie between two vertices
    panels = [partial(draw, f"After 1 to {steps} steps", slow[:steps], "o-") for steps in (FITTED, EXTENDED)]
    save_figure(
        options.plot, [*panels, partial(draw, f"{len(costs)} costs, {FITTED} steps", paths[FITTED - 1], "o")]
    )
    results = {
        steps: {
            "regret, %": 100 * regrets[steps - 1].item(),
            "at a vertex, %": 100 * near[steps - 1].double().mean().item(),
        }
        for steps in (1, 3, FITTED, EXTENDED)
    }
    return show(f"ProjectNet fitted at {FITTED} steps", "steps", results, digits=4)


if __name__ == "__main__":
    main()

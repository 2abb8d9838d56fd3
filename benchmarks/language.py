"""How `route.dsl` scales with its graph, beside the same model written in vectorised CVXPY.

    python -m benchmarks.language [--edges 10000 100000 1000000] [--layer-edges 1740]

Times are process CPU times, the least of three runs, and memory is tracemalloc's peak.
"""

import argparse
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
import torch
from rich.console import Console
from rich.table import Table

import dslc
from benchmarks.timing import cpu_seconds, median_seconds, training_step
from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from dslc.sources import read_model

ROUTE = Path(__file__).parents[1] / "examples" / "models" / "route.dsl"


def grid(edges: int) -> tuple[np.ndarray, np.ndarray]:
    """The arcs and supplies of a square grid of about this many edges, crossed corner to corner."""
    side = round((edges / 2) ** 0.5 + 0.5)
    nodes = np.arange(side * side).reshape(side, side)
    right, down = np.stack([nodes[:, :-1], nodes[:, 1:]], -1), np.stack([nodes[:-1], nodes[1:]], -1)
    supply = np.zeros(nodes.size)
    supply[[0, -1]] = 1, -1
    return np.concatenate([right.reshape(-1, 2), down.reshape(-1, 2)]), supply


def as_data(arcs: np.ndarray, supply: np.ndarray) -> dict[str, object]:
    """Plain Python with text labels, which is the slowest form that data can take."""
    names = [f"n{k}" for k in range(len(supply))]
    return {
        "N": names,
        "E": [(names[i], names[j]) for i, j in arcs],
        "supply": dict(zip(names, supply.tolist())),
    }


def vectorised(arcs: np.ndarray, supply: np.ndarray) -> cp.Problem:
    count = len(arcs)
    incidence = sp.csr_array((np.tile([1.0, -1.0], count), (arcs.ravel(), np.arange(count).repeat(2))))
    cost, flow = cp.Parameter(count), cp.Variable(count, nonneg=True)
    return cp.Problem(cp.Minimize(cost @ flow), [incidence @ flow == supply])


def canonicalise_one_instance(problem: cp.Problem) -> None:
    """CVXPY's own compilation at its quickest, with the costs as constants."""
    (cost,) = problem.parameters()
    cost.value = np.ones(cost.shape)
    problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)


def peak_bytes(task: Callable[[], object]) -> int:
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling_row(edges: int) -> list[str]:
    arcs, supply = grid(edges)
    elaborate = partial(read_model, ROUTE, as_data(arcs, supply))
    ours = cpu_seconds(elaborate)
    lowered = cpu_seconds(lambda: lower(from_cvxpy(vectorised(arcs, supply))))
    canonical = cpu_seconds(lambda: canonicalise_one_instance(vectorised(arcs, supply)))
    beside = (f"{1e3 * theirs:,.0f} ({ours / theirs:.1f})" for theirs in (lowered, canonical))
    return [f"{len(arcs):,}", f"{1e3 * ours:,.0f}", f"{peak_bytes(elaborate) / 1e6:,.0f}", *beside]


def compare_layers(edges: int) -> str:
    arcs, supply = grid(edges)
    cost = torch.rand(64, len(arcs), generator=torch.Generator().manual_seed(0), dtype=torch.float64) + 0.1
    layers = dslc.compile(ROUTE, data=as_data(arcs, supply)), dslc.compile(vectorised(arcs, supply))
    torch.testing.assert_close(*(layer(cost) for layer in layers))
    steps = [training_step(layer, [cost]) for layer in layers]
    ours, theirs = 1e3 * np.min([[median_seconds(step) for step in steps] for _ in range(5)], axis=0)
    times = f"{ours:.1f} ms from route.dsl, {theirs:.1f} ms from CVXPY"
    return f"A training step on {len(arcs):,} edges, batch 64: {times}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--edges", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--layer-edges", type=int, default=1740)
    arguments = parser.parse_args()
    table = Table("edges", "elaborate, ms", "MB", "dslc lowers, ms (ratio)", "CVXPY compiles, ms (ratio)")
    for edges in arguments.edges:
        table.add_row(*scaling_row(edges))
    Console().print(table, compare_layers(arguments.layer_edges))


if __name__ == "__main__":
    main()

"""Dense QPs beside their specialists, after checking that all find the same point.

    python -m benchmarks.specialists [--batch 64] [--only optnet50 ...]

qpax and qpth do a forward and a backward pass, qpax as one compiled JAX function. DAQP does a forward pass,
and dslc then has one thread as it does. It needs the `peers` extra, and `pip install --no-deps qpth`.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from statistics import geometric_mean

import daqp
import jax
import numpy as np
import qpax
import torch
from qpth.qp import QPFunction

import dslc
from benchmarks.dense_models import DENSE
from benchmarks.models import Workload
from benchmarks.timing import median_seconds, parser, show, training_step

AGREEMENT = 1e-3  # the peers' default tolerances allow no less


def matrices(values: list[np.ndarray]) -> list[np.ndarray]:
    """Q, q, G and h of min x'Qx / 2 + q'x subject to Gx <= h."""
    if len(values) == 4:
        return values
    wish, wall = values
    return [np.tile(np.eye(wish.shape[1]), (len(wish), 1, 1)), -wish, wall, np.ones(wall.shape[:2])]


def by_qpax(given: list[np.ndarray]) -> Callable[[], np.ndarray]:
    arrays, nothing = list(map(jax.numpy.asarray, given)), np.zeros((0, given[1].shape[1]))
    solve = jax.vmap(lambda Q, q, G, h: qpax.solve_qp_primal(Q, q, nothing, nothing[:, 0], G, h))

    @jax.jit
    def both(*arrays: jax.Array) -> tuple[jax.Array, object]:
        x, pull = jax.vjp(solve, *arrays)
        return x, pull(x)

    return lambda: jax.block_until_ready(both(*arrays))[0]


def by_daqp(given: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
    lower, kinds = np.full(given[3].shape[1], -1e30), np.zeros(given[3].shape[1], np.int32)
    return lambda: [daqp.solve(*instance, lower, kinds)[0] for instance in zip(*given)]


def by_qpth(*given: torch.Tensor) -> torch.Tensor:
    return QPFunction(verbose=-1)(*given, torch.empty(0), torch.empty(0))


def compare(workload: Workload, batch: int) -> list[float]:
    inputs = workload.inputs(batch)
    given = matrices([value.numpy() for value in inputs])
    tensors, with_qpax, with_daqp = list(map(torch.tensor, given)), by_qpax(given), by_daqp(given)
    layer = dslc.compile(workload.problem, workload.parameters, workload.variables[0])
    for found in (with_qpax(), with_daqp()):
        assert np.median(abs(np.asarray(found) - layer(*inputs).numpy()).max(1)) < AGREEMENT
    both = median_seconds(training_step(layer, inputs))
    peers = [median_seconds(with_qpax), math.nan]
    with suppress(RuntimeError):  # qpth's factorisation can fail
        peers[1] = median_seconds(training_step(by_qpth, tensors), patience=3.0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    forward, peer = median_seconds(lambda: layer(*inputs)), median_seconds(with_daqp)
    torch.set_num_threads(threads)
    return [1e3 * both, peers[0] / both, peers[1] / both, 1e3 * forward, peer / forward]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--batch", type=int, default=64)
    arguments.add_argument("--only", nargs="+", default=list(DENSE), help="the names of some models")
    options = arguments.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.filterwarnings("ignore", module="qpth")
    rows = [[name, *compare(DENSE[name](), options.batch)] for name in options.only]
    means = [geometric_mean(row[i] for row in rows) if i in (2, 5) else "" for i in range(1, 6)]
    headings = ["model", "both passes, ms", "qpax", "qpth", "forward on one thread, ms", "DAQP"]
    show(f"Their time over dslc's, batch {options.batch}", headings, [*rows, ["geometric mean", *means]])


if __name__ == "__main__":
    main()

"""Running a kernel over a batch: lane groups, threads, and the memory that each thread works in."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

from dslc.runtime.kernels.jit import bind
from dslc.runtime.kernels.lanes import WIDTH
from dslc.runtime.kernels.memory import Block

# Effort counts the entries that a kernel visits for one lane group. Each takes about a nanosecond.
WORTH_A_THREAD = 60_000
PIECE = 1_000_000  # threads take the batch in pieces of this effort, which balances them and lets Ctrl-C in
MAX_LANES_BYTES = 1 << 30  # a model whose lane group would need more is solved an instance at a time


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "dslc")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def in_threads(task: Callable[[int], None], items: Iterable[int], most_threads: int) -> None:
    """Run the task on each item, on this thread and as many others as torch may use."""
    left = iter(items)

    def work() -> None:
        for item in left:
            task(item)

    others = [_pool().submit(work) for _ in range(min(most_threads, torch.get_num_threads()) - 1)]
    try:
        work()
    finally:
        for _ in left:  # after an interrupt, leave the others nothing to start on
            pass
        for other in others:
            if not other.cancel():
                other.result()


class Runner:
    """Calls kernels of the form `kernel(plan, work, first_row, last_row, *arguments)`.

    Any number of threads may use one runner at once. `make_work(width)` gives a new workspace.
    """

    def __init__(self, plan: Block, make_work: Callable[[int], Block], instance_bytes: int) -> None:
        self._plan, self._make_work = plan, make_work
        self._widest = WIDTH if WIDTH * instance_bytes <= MAX_LANES_BYTES else 1
        self._idle: dict[int, list[Block]] = {1: [], WIDTH: []}
        self._compiled: dict[tuple[Callable[..., None], int], Callable[..., None]] = {}

    def run(self, kernel: Callable[..., None], batch: int, effort: int, *arguments: Any) -> None:
        """Each kernel must always be given arguments of the same types."""
        width = self._widest if batch > 1 else 1
        groups = -(-batch // width)
        threads = max(min(torch.get_num_threads(), groups, groups * effort // WORTH_A_THREAD), 1)
        length = width * max(min(PIECE // effort, -(-groups // threads)), 1)
        compiled = self._compiled.get((kernel, width)) or self._compile(kernel, width, arguments)
        plain = [value.address if isinstance(value, Block) else value for value in arguments]

        def run_piece(first: int) -> None:
            work = self._take(width)
            compiled(self._plan.address, work.address, first, min(first + length, batch), *plain)
            self._idle[width].append(work)

        in_threads(run_piece, range(0, batch, length), threads)

    def _compile(
        self, kernel: Callable[..., None], width: int, arguments: tuple[Any, ...]
    ) -> Callable[..., None]:
        work = self._take(width)
        self._compiled[kernel, width] = bind(kernel, self._plan, work, 0, 0, *arguments)
        self._idle[width].append(work)
        return self._compiled[kernel, width]

    def _take(self, width: int) -> Block:
        try:
            return self._idle[width].pop()
        except IndexError:
            return self._make_work(width)

"""Running a kernel over a batch: lane groups, threads, and the memory that each thread works in."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from dslc.runtime.simd.interrupts import interruptibly
from dslc.runtime.simd.jit import Entry, bind
from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Block
from dslc.runtime.simd.openmp import torch_team
from dslc.runtime.simd.threads import in_threads, thread_count

# Effort counts the entries that a kernel visits for one lane group. Each takes about a nanosecond.
WORTH_A_THREAD, WORTH_WAKING = 8_000, 60_000  # one of torch's, which is awake, and one of our own
LEAST_PIECE, ROUND = 2_000, 80_000_000  # what one of torch's threads takes at a time, and before Python does
PIECE = 1_000_000  # our own take the batch in pieces of this effort, which balances them and lets Ctrl-C in
LONG = 20_000_000  # a piece of this effort runs where Ctrl-C need not wait for it
MAX_LANES_BYTES = 1 << 30  # a model whose lane group would need more is solved an instance at a time

Kernel: TypeAlias = Callable[..., object]


class Runner:
    """Calls kernels of the form `kernel(plan, work, first_row, last_row, *arguments)`.

    Any number of threads may use one runner at once. `make_work(width)` gives a new workspace.
    Without `instance_bytes`, it has no lanes.
    """

    def __init__(self, plan: Block, make_work: Callable[[int], Block], instance_bytes: int | None) -> None:
        self._plan, self._make_work = plan, make_work
        self._widest = WIDTH if instance_bytes and WIDTH * instance_bytes <= MAX_LANES_BYTES else 1
        self._idle: dict[int, list[Block]] = {1: [], WIDTH: []}
        self._compiled: dict[tuple[Any, ...], Entry] = {}
        self._launchers: dict[Any, Any] = {}

    def run(self, kernel: Kernel, batch: int, effort: int, *arguments: Any) -> int:
        """Returns the sum of what the kernel does for its pieces. The last argument is a table.

        If the tables are CUDA tensors, it runs on their device, and returns `batch`.
        """
        if not batch:
            return 0
        if not isinstance(arguments[-1], np.ndarray):
            self._launcher(arguments[-1].device).run(kernel, batch, *arguments)
            return batch
        width = self._widest if batch > 1 else 1
        version = kernel, width, *map(type, arguments)
        entry = self._compiled.get(version) or self._compile(version, arguments)
        groups = -(-batch // width)
        threads = min(groups, groups * effort // WORTH_A_THREAD)
        if effort < LONG and threads < 2:
            work = self._take(width)
            result = entry((self._plan, work, 0, batch, *arguments, 0, 1, batch, [work]))
            self._idle[width].append(work)
            return result
        size = thread_count()
        threads = max(min(threads, size), 1)
        if effort >= LONG or 2 * threads <= size or not (team := torch_team()):
            return self._run_in_own_threads(entry, width, batch, effort, threads, arguments)

        # A smaller team than torch's would end its other threads. Ctrl-C gets in between the rounds.
        works = [self._take(width) for _ in range(threads)]
        piece, length = width * (1 + LEAST_PIECE // effort), width * threads * (ROUND // effort)
        result = 0
        for first in range(0, batch, length):
            span = first, min(first + length, batch)
            result += entry((self._plan, works[0], *span, *arguments, team, size, piece, works))
        self._idle[width] += works
        return result

    def _run_in_own_threads(
        self, entry: Entry, width: int, batch: int, effort: int, threads: int, arguments: tuple[Any, ...]
    ) -> int:
        threads = min(threads, -(-batch // width) * effort // WORTH_WAKING or 1)
        length = width * max(min(PIECE // effort, -(-batch // (width * threads))), 1)
        busy: dict[int, Any] = {}
        firsts, results = iter(range(0, batch, length)), []

        def run_piece(first: int) -> None:
            work = busy[first] = self._take(width)
            span = first, min(first + length, batch)
            results.append(entry((self._plan, work, *span, *arguments, 0, 1, length, [work])))
            if busy.pop(first, None):  # or else it was told to stop
                self._idle[width].append(work)

        def stop() -> None:
            deque(firsts, 0)
            for first in list(busy):
                if work := busy.pop(first, None):
                    work.stop[0] = 1

        def run_all() -> None:
            in_threads(run_piece, firsts, threads)

        run_all() if effort < LONG else interruptibly(run_all, stop)
        return sum(results)

    def _launcher(self, device: Any) -> Any:
        if device not in self._launchers:
            from dslc.runtime.simd.cuda.launcher import WARP, Launcher

            self._launchers.setdefault(device, Launcher(self._plan, self._make_work(WARP), device))
        return self._launchers[device]

    def _compile(self, version: tuple[Any, ...], arguments: tuple[Any, ...]) -> Entry:
        kernel, width, *_ = version
        work = self._take(width)
        self._compiled[version] = bind(kernel, self._plan, work, 0, 0, *arguments, batched=True)
        self._idle[width].append(work)
        return self._compiled[version]

    def _take(self, width: int) -> Block:
        try:
            return self._idle[width].pop()
        except IndexError:
            return self._make_work(width)

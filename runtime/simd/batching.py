"""Running a kernel over a batch: lane groups, threads, and the memory that each thread works in."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from dslc.runtime.simd.interrupts import interruptibly
from dslc.runtime.simd.jit import bind
from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Block
from dslc.runtime.simd.threads import in_threads, thread_count

# Effort counts the entries that a kernel visits for one lane group. Each takes about a nanosecond.
WORTH_A_THREAD = 60_000
PIECE = 1_000_000  # threads take the batch in pieces of this effort, which balances them and lets Ctrl-C in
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
        self._compiled: dict[tuple[Any, ...], Kernel] = {}
        self._launchers: dict[Any, Any] = {}

    def run(self, kernel: Kernel, batch: int, effort: int, *arguments: Any) -> None:
        """Each argument of a kernel is None, or always of the same type. The last is a table.

        If the tables are CUDA tensors, it runs on their device.
        """
        if not batch:
            return
        if not isinstance(arguments[-1], np.ndarray):
            self._launcher(arguments[-1].device).run(kernel, batch, *arguments)
            return
        width = self._widest if batch > 1 else 1
        version = kernel, width, *[value is None for value in arguments]
        compiled = self._compiled.get(version) or self._compile(version, arguments)
        plain = [value.address if isinstance(value, Block) else value for value in arguments]

        groups = -(-batch // width)
        if effort < LONG and (groups == 1 or groups * effort < 2 * WORTH_A_THREAD):
            work = self._take(width)
            compiled(self._plan.address, work.address, 0, batch, *plain)
            self._idle[width].append(work)
            return
        threads = min(thread_count(), groups, groups * effort // WORTH_A_THREAD or 1)
        length = width * max(min(PIECE // effort, -(-groups // threads)), 1)
        busy: dict[int, Any] = {}
        firsts = iter(range(0, batch, length))

        def run_piece(first: int) -> None:
            work = busy[first] = self._take(width)
            compiled(self._plan.address, work.address, first, min(first + length, batch), *plain)
            if busy.pop(first, None):  # or else it was told to stop
                self._idle[width].append(work)

        def stop() -> None:
            deque(firsts, 0)
            for first in list(busy):
                if work := busy.pop(first, None):
                    work.stop[0] = 1

        def run_all(owners: object = arguments) -> None:  # they must outlive the kernels that read them
            in_threads(run_piece, firsts, threads)

        run_all() if effort < LONG else interruptibly(run_all, stop)

    def _launcher(self, device: Any) -> Any:
        if device not in self._launchers:
            from dslc.runtime.simd.cuda.launcher import WARP, Launcher

            self._launchers.setdefault(device, Launcher(self._plan, self._make_work(WARP), device))
        return self._launchers[device]

    def _compile(self, version: tuple[Any, ...], arguments: tuple[Any, ...]) -> Kernel:
        kernel, width, *_ = version
        work = self._take(width)
        self._compiled[version] = bind(kernel, self._plan, work, 0, 0, *arguments)
        self._idle[width].append(work)
        return self._compiled[version]

    def _take(self, width: int) -> Block:
        try:
            return self._idle[width].pop()
        except IndexError:
            return self._make_work(width)

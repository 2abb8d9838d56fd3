"""Sharing work among threads."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache
from queue import SimpleQueue


def thread_count() -> int:
    """As many as torch may use. Without torch, OMP_NUM_THREADS or else one for each processor."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Crew:
    """Threads that wait for jobs. Handing one over costs a fraction of what an executor's future does."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size = 0

    def offer(self, job: Callable[[], None], takers: int) -> None:
        while self._size < takers:
            self._size += 1
            threading.Thread(target=self._serve, name="dslc", daemon=True).start()
        for _ in range(takers):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_crew = cache(_Crew)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.cache_clear)  # a child has none of its parent's threads


def in_threads(task: Callable[[int], None], items: Iterable[int], most_threads: int) -> None:
    """Run the task on each item. This thread takes part, and does not wait for one that has yet to wake."""
    left = iter(items)
    turns = [threading.Lock() for _ in range(min(most_threads, thread_count()) - 1)]
    unclaimed, tasks, errors = list(turns), [task], list[BaseException]()

    def work() -> None:
        try:
            for item in left:
                tasks[0](item)
        except BaseException as error:
            errors.append(error)
            for _ in left:  # leave the others nothing to start on
                pass

    def help_out() -> None:
        with unclaimed.pop():
            work()

    _crew().offer(help_out, len(turns))
    work()
    for turn in turns:
        with turn:  # a thread that gets it later finds no item left
            pass
    tasks.clear()  # or a late thread would free the task's tensors, which aborts a process that is exiting
    if errors:
        raise errors.pop(0)

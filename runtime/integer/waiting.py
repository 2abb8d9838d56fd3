"""Running searches in a thread of their own, while the caller's thread waits, watches and hears Ctrl-C.

HiGHS can go many seconds without asking whether to stop. It also fixes its number of threads for each
thread that runs it, so a search in the caller's thread would clash with the caller's own use of HiGHS.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import TypeAlias

from dslc.runtime.simd.interrupts import in_background

Watcher: TypeAlias = Callable[[float, float], None]
_WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block, a search that lasts keeps telling the watcher its least cost so far, and its gap."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def wait_for(
    job: Callable[[], None], interrupted: Event, progress: Callable[[], tuple[float, float]]
) -> None:
    """If an exception ends the wait, as Ctrl-C's does, `interrupted` is set and the job left to stop."""
    watcher = _WATCHER.get()
    in_background(job, interrupted.set, lambda: watcher(*progress()) if watcher else None)

"""Letting Ctrl-C through while compiled code runs, which Python cannot interrupt."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

FEW_ENTRIES = 30_000  # a matrix with no more is analysed too soon for Ctrl-C to be worth a thread
POLL_SECONDS = 0.1  # on Windows a wait without a limit ignores Ctrl-C


class _Worker(threading.Thread):
    abandoned = False


def interruptibly(task: Callable[[], Result], stop: Callable[[], None] = lambda: None) -> Result:
    """Run a task that releases the GIL, while this thread stays free to take a signal.

    An interrupt calls `stop`, and leaves the task to end by itself or at its next `checkpoint`.
    """
    if threading.current_thread() is not threading.main_thread():  # only that one takes signals
        return task()
    return in_background(task, stop)


def in_background(
    task: Callable[[], Result], stop: Callable[[], None], glance: Callable[[], None] = lambda: None
) -> Result:
    """Likewise, but always in a thread of its own. While it lasts, this thread keeps calling `glance`."""
    outcome = Future[Result]()

    def work() -> None:
        try:
            outcome.set_result(task())
        except BaseException as error:
            outcome.set_exception(error)

    worker = _Worker(target=work, name="dslc", daemon=True)
    try:
        worker.start()
        while not wait([outcome], POLL_SECONDS).done:
            glance()
    except BaseException:
        worker.abandoned = True
        stop()
        raise
    worker.join()
    return outcome.result()


def checkpoint() -> None:
    """End this thread's task if its caller has been interrupted."""
    thread = threading.current_thread()
    if isinstance(thread, _Worker) and thread.abandoned:
        raise KeyboardInterrupt

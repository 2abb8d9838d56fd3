"""Letting Ctrl-C through while compiled code runs, which Python cannot interrupt."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.1  # on Windows a wait without a limit ignores Ctrl-C


def interruptibly(task: Callable[[], Result], stop: Callable[[], None] = lambda: None) -> Result:
    """Run a task that releases the GIL, while this thread stays free to take a signal.

    An interrupt calls `stop`, and leaves the task to end by itself.
    """
    if threading.current_thread() is not threading.main_thread():  # only that one takes signals
        return task()
    outcome = Future[Result]()

    def work() -> None:
        try:
            outcome.set_result(task())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=work, name="dslc", daemon=True)
    try:
        worker.start()
        while not wait([outcome], POLL_SECONDS).done:
            pass
    except BaseException:
        stop()
        raise
    worker.join()
    return outcome.result()

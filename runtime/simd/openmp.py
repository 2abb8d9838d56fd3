"""Borrowing torch's own threads.

After any operation they spin for a while, and would starve threads of ours on the same cores. Only GNU's
OpenMP on Linux is borrowed, which is what torch uses there.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

_JOB = ctypes.CFUNCTYPE(None, ctypes.py_object)
_FORKED = 0x40  # among a process's flags: it was forked, and has not started a program since


class Team:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._start, self._end = library.GOMP_parallel_start, library.GOMP_parallel_end
        self._start.argtypes = _JOB, ctypes.py_object, ctypes.c_uint
        self._call = _JOB(lambda job: job())

    def run(self, job: Callable[[], None], threads: int) -> None:
        """In so many threads, this one among them. A smaller team than torch's would end the others."""
        try:
            self._start(self._call, job, threads)
            job()
        finally:
            self._end()


def torch_team() -> Team | None:
    """Each thread has a team of its own, so only the main one's is likely to be awake."""
    borrows = "torch" in sys.modules and threading.current_thread() is threading.main_thread()
    return _team(os.getpid()) if borrows else None


@cache
def _team(process: int) -> Team | None:
    """None after a fork, where the team would wait for ever for its parent's threads."""
    try:
        if int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[6]) & _FORKED:
            return None
        library = ctypes.CDLL(str(Path(sys.modules["torch"].__path__[0], "lib", "libtorch_cpu.so")))
        return Team(library) if hasattr(library, "GOMP_parallel_start") else None
    except OSError:
        return None

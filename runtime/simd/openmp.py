"""Borrowing torch's own threads.

After any operation they spin for a while, and would starve threads of ours on the same cores. Only GNU's
OpenMP on Linux is borrowed, which is what torch uses there.
"""

import ctypes
import os
import sys
import threading
from functools import cache
from pathlib import Path

_FORKED = 0x40  # among a process's flags: it was forked, and has not started a program since


def torch_team() -> int:
    """The address of GOMP_parallel, or 0. Each thread has a team, and only the main one's is likely awake."""
    borrows = "torch" in sys.modules and threading.current_thread() is threading.main_thread()
    return _team(os.getpid()) if borrows else 0


@cache
def _team(process: int) -> int:
    """0 after a fork, where the team would wait for ever for its parent's threads."""
    try:
        if int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[6]) & _FORKED:
            return 0
        library = ctypes.CDLL(str(Path(sys.modules["torch"].__path__[0], "lib", "libtorch_cpu.so")))
        return ctypes.cast(library.GOMP_parallel, ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        return 0

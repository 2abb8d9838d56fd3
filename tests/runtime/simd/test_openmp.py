"""Work on torch's own threads, and never on them after a fork."""

import os
import subprocess
import sys
import threading

import pytest
import torch

from dslc.runtime.simd.threads import in_threads
from tests.runtime.cases import threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP is borrowed")

# dslc is first imported in the child, so no hook of its own has seen the fork.
FORKING = """
import os, signal, torch
torch.set_num_threads(2)
torch.rand(1 << 20).exp()
if os.fork() == 0:
    signal.alarm(100)
    from dslc.runtime.simd.threads import in_threads
    done = []
    in_threads(done.append, range(5), 2)
    os._exit(len(done))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_the_helpers_are_torchs_threads():
    both, seen = threading.Barrier(2), set()
    with threads(2):
        torch.rand(1 << 20).exp()
        ours = {thread.native_id for thread in threading.enumerate() if thread.name == "dslc"}
        foreign = set(map(int, os.listdir("/proc/self/task"))) - ours
        in_threads(lambda _: (both.wait(100), seen.add(threading.get_native_id())), range(2), 2)
    assert len(seen) == 2 and seen - {threading.get_native_id()} <= foreign


def test_an_error_in_any_thread_reaches_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        in_threads(lambda item: 1 / (item - 50), range(100), 2)


def test_a_child_does_not_wait_for_its_parents_threads():
    assert subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True).stdout == "5\n"

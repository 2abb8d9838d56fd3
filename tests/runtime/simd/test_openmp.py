"""Work on torch's own threads, and never on them after a fork."""

import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from dslc.runtime.simd import batching
from dslc.runtime.simd.memory import Block, index
from tests.runtime.cases import threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP is borrowed")

# dslc is first imported in the child, so no hook of its own has seen the fork.
FORKING = """
import os, signal, torch
from importlib import import_module
def team():
    return bool(import_module("dslc.runtime.simd.openmp").torch_team())
if os.fork() == 0:
    os._exit(5 + team())
print(os.waitstatus_to_exitcode(os.wait()[1]), team())
"""


@dataclass(frozen=True)
class Work(Block):
    stop: np.ndarray
    name: int


def sign(plan, work, first, last, table):
    for row in range(first, last):
        table[row, 0] += work.name
        table[row, 1] += 1.0
    return last - first


@pytest.fixture
def runner(monkeypatch):
    """It has no threads of its own."""
    monkeypatch.delattr(batching, "in_threads")
    names = iter(range(1, 100))
    return batching.Runner(Work(index([0]), 0), lambda width: Work(index([0]), next(names)), None)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("batch", [3, 1001])
@pytest.mark.parametrize("effort", [10_000, batching.LONG - 1])
def test_the_team_takes_each_row_once_with_a_workspace_for_each_thread(runner, count, batch, effort):
    table = np.zeros((batch, 2))
    with threads(count):
        assert runner.run(sign, batch, effort, table) == batch
    assert (table[:, 1] == 1).all() and set(table[:, 0]) <= set(range(1, count + 1))


def test_more_than_one_thread_takes_part(runner):
    table, attempts = np.zeros((200_000, 2)), iter(range(1000))
    with threads(2):
        while len(set(table[:, 0])) < 2:
            next(attempts)
            table[:] = 0.0
            runner.run(sign, len(table), 100, table)


def test_ctrl_c_gets_in_between_the_rounds(runner):
    table = np.zeros((1000, 2))
    with threads(2):
        runner.run(sign, 2, 1, table.copy())
        ((version, entry),) = runner._compiled.items()
        runner._compiled[version] = lambda given: (
            entry(given),
            signal.default_int_handler(signal.SIGINT, None),
        )
        with pytest.raises(KeyboardInterrupt):
            runner.run(sign, len(table), batching.LONG - 1, table)
    assert 0 < table[:, 1].sum() < 20


def test_a_child_does_not_borrow_its_parents_threads():
    assert (
        subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True).stdout == "5 True\n"
    )

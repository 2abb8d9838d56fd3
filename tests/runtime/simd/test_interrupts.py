"""Ctrl-C while a layer is planned or a kernel compiled. The work is held until the caller has been let go."""

import multiprocessing
import signal
import threading

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from dslc.runtime.ipm import planning
from dslc.runtime.linalg import ordering
from dslc.runtime.simd import jit
from dslc.runtime.simd.codegen import linking
from tests.runtime.cases import linear

PATIENCE = 60
pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")


class Interrupter:
    """Presses Ctrl-C the first time that a function is called, and counts the calls that return."""

    def __init__(self, monkeypatch, owner, name):
        self.released, self.worker, self.returns = threading.Event(), None, 0
        original = getattr(owner, name)

        def held(*arguments):
            if self.worker is None:
                self.worker = threading.current_thread()
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                self.released.wait(PATIENCE)
            result = original(*arguments)
            self.returns += 1
            return result

        monkeypatch.setattr(owner, name, held)

    def finish(self):
        self.released.set()
        self.worker.join(PATIENCE)
        assert not self.worker.is_alive()


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def fresh_kernel(monkeypatch, tmp_path):
    monkeypatch.setattr("dslc.runtime.simd.cache._folders", lambda: [tmp_path])

    def total(values):
        return values[0] + values[1]

    return total


def test_an_interrupted_plan_stops_and_the_next_one_is_whole(monkeypatch):
    layer = linear()
    monkeypatch.setattr(planning, "FEW_ENTRIES", 0)
    interrupter = Interrupter(monkeypatch, ordering, "call")
    with pytest.raises(KeyboardInterrupt):
        planning.make_plan(layer.program.form)
    interrupter.finish()
    assert interrupter.returns == 0
    order = planning.make_plan(layer.program.form).kkt.pattern.order
    assert order.tolist() == layer.model.solver.plan.kkt.pattern.order.tolist()


def test_an_interrupted_compilation_stops_and_can_be_done_again(monkeypatch, fresh_kernel):
    interrupter = Interrupter(monkeypatch, linking.KernelCompiler, "compile_extra")
    with pytest.raises(KeyboardInterrupt):
        jit.call(fresh_kernel, np.array([1.0, 2.0]))
    interrupter.finish()
    assert interrupter.returns == 0
    assert jit.call(fresh_kernel, np.array([1.0, 2.0])) == 3


def test_a_process_forked_after_an_interrupt_can_compile(monkeypatch, fresh_kernel):
    interrupter = Interrupter(monkeypatch, linking.KernelCompiler, "compile_extra")
    with pytest.raises(KeyboardInterrupt):
        jit.call(fresh_kernel, np.ones(2))
    assert not global_compiler_lock._lock.acquire(blocking=False)
    threading.Timer(0.2, interrupter.released.set).start()
    child = multiprocessing.get_context("fork").Process(target=jit.call, args=(fresh_kernel, np.ones(2)))
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0

"""A layer among threads, worker processes and signals."""

import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from torch.utils.data import DataLoader

import dslc
from dslc.runtime.ipm.solver import Mode
from dslc.runtime.model.compiled import Task
from dslc.runtime.simd import batching
from dslc.runtime.simd.batching import Runner
from dslc.runtime.simd.threads import _Crew, in_threads
from tests.runtime.cases import Decisions, assert_same, linear, sample, step, threads

PATIENCE = 300  # seconds, after which a test fails rather than hangs


def before_each_piece(monkeypatch, action) -> None:
    """In dslc's own threads, since torch's never enter Python."""
    monkeypatch.setattr(batching, "torch_team", lambda: 0)
    take = Runner._take
    monkeypatch.setattr(Runner, "_take", lambda runner, width: (action(), take(runner, width))[1])


@contextmanager
def no_preemption():
    """A thread then runs only when the one that holds the GIL lets it go."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2 * PATIENCE)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("count", [1, 3, 2])
def test_as_many_threads_work_as_torch_may_use(monkeypatch, count):
    layer, inputs = linear(), sample(4000)
    with threads(1):
        expected = layer(*inputs)
    workers, all_here = set(), threading.Barrier(count)

    def arrive():
        if threading.get_ident() not in workers:
            workers.add(threading.get_ident())
            all_here.wait(PATIENCE)

    before_each_piece(monkeypatch, arrive)
    with threads(count):
        assert_same(layer(*inputs), expected, 0)
    assert len(workers) == count


def test_a_kernel_releases_the_gil():
    layer, others = linear(), []
    thetas = layer.pipeline.theta(layer.pipeline.batch(sample(20_000), {}, stay=False)).numpy()

    def solve():
        layer.model.solve(Task.DECISION, Mode().settings(), [thetas], keep=False)

    def run_when_let():
        with gate:
            others.append(1)

    gate, other = threading.Lock(), threading.Thread(target=run_when_let)
    with threads(1), no_preemption():
        solve()
        with gate:
            other.start()
        deadline = time.monotonic() + PATIENCE
        while not others and time.monotonic() < deadline:  # a busy machine may be slow to wake the other
            solve()
        ran_meanwhile = bool(others)
    other.join()
    assert ran_meanwhile


def test_threads_can_share_a_layer_from_its_first_call(make, layer):
    batches = [sample(size, seed=size) for size in (1, 300, 2, 9, 1, 64) * 4]
    fresh = make()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda inputs: step(fresh, *inputs), batches))
    assert_same(results, [step(layer, *inputs) for inputs in batches], 0)


@pytest.mark.filterwarnings("ignore:.*fork.*may lead to deadlocks")
@pytest.mark.parametrize(("context", "target"), [("fork", "hsd"), ("fork", "projectnet"), ("spawn", "hsd")])
def test_a_used_layer_works_in_a_data_loader(context, target):
    decisions = Decisions(linear(target=target))
    expected = [decisions[0], decisions[1]]
    loader = DataLoader(decisions, None, num_workers=1, multiprocessing_context=context, timeout=PATIENCE)
    assert_same(list(loader), expected)


@pytest.fixture
def interruptible():
    """A job that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_ends_a_batch_after_the_pieces_in_hand(monkeypatch, interruptible, count):
    layer, inputs, pieces = linear(), sample(8 * 1000), []
    expected = layer(*inputs)
    all_busy, interrupted = threading.Barrier(count), threading.Event()

    def interrupt_once_all_are_busy():
        pieces.append(1)
        if interrupted.is_set():
            return
        all_busy.wait(PATIENCE)
        if threading.current_thread() is not threading.main_thread():
            interrupted.wait(PATIENCE)
            return
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            interrupted.set()

    monkeypatch.setattr(batching, "PIECE", 1)  # a thousand pieces
    before_each_piece(monkeypatch, interrupt_once_all_are_busy)
    with threads(count):
        with no_preemption(), pytest.raises(KeyboardInterrupt):
            layer(*inputs)
        assert len(pieces) == count
        monkeypatch.undo()
        assert_same(layer(*inputs), expected, 0)


def test_ctrl_c_does_not_wait_for_a_long_solve_and_tells_it_to_stop(monkeypatch, interruptible):
    layer, inputs = linear(), sample(8)
    expected, heard, ended, statuses = layer(*inputs), threading.Event(), threading.Event(), []
    versions = layer.model.solver._runner._compiled
    ((version, kernel),) = versions.items()

    def slow_to_start(arguments):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        heard.wait(PATIENCE)
        doubts = kernel(arguments)
        statuses.extend(arguments[-5][:, 0])
        ended.set()
        return doubts

    monkeypatch.setattr(batching, "LONG", 1)
    monkeypatch.setitem(versions, version, slow_to_start)
    with pytest.raises(KeyboardInterrupt):
        layer(*inputs)
    assert not ended.is_set()
    heard.set()
    assert ended.wait(PATIENCE) and set(statuses) == {dslc.Status.NOT_CONVERGED}
    monkeypatch.setitem(versions, version, kernel)
    assert_same(layer(*inputs), expected, 0)


def test_an_error_in_another_thread_reaches_the_caller():
    both_here, caller = threading.Barrier(2), threading.current_thread()

    def task(item):
        both_here.wait(PATIENCE)
        if threading.current_thread() is not caller:
            raise MemoryError

    with threads(2), pytest.raises(MemoryError):
        in_threads(task, range(2), 2)


def test_a_thread_that_has_yet_to_wake_holds_nothing_of_the_task(monkeypatch):
    def task(item):
        pass

    offered, held = [], weakref.ref(task)
    monkeypatch.setattr(_Crew, "offer", lambda crew, job, takers: offered.append(job))
    with threads(2):
        in_threads(task, range(2), 2)
    del task
    assert offered and held() is None

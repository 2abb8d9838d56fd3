"""Compiled kernels on disk. Loading a layer compiles one small kernel, which stands for all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import dslc
from dslc.runtime.ipm.workspace import make_work
from dslc.runtime.linalg.ldl import factorise
from dslc.runtime.simd import jit
from tests.runtime.cases import linear

SCRIPT = "import sys, dslc; print(dslc.__file__, dslc.load(sys.argv[1]).model.solver.plan.row_units)"


@pytest.fixture
def start(tmp_path):
    """Starts a process on an installation that cannot be written to. Files block even root."""
    package = tmp_path / "dslc"
    for source, target in ((dslc, package), (dslc.runtime, package / "runtime")):
        shutil.copytree(Path(source.__file__).parent, target, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in package.glob("**/"):
        (folder / "__pycache__").touch()
    linear().save(tmp_path / "layer.safetensors")
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def start(home: Path) -> subprocess.Popen:
        environment = {**inherited, "HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_DEBUG_CACHE": "1"}
        command = [sys.executable, "-c", SCRIPT, "layer.safetensors"]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def finish(process: subprocess.Popen, folder: Path) -> str:
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    assert output.endswith(f"{folder / 'dslc' / '__init__.py'} {linear().model.solver.plan.row_units}\n")
    return output


def test_processes_fill_the_users_cache_at_once_and_a_later_one_reads_it(start, tmp_path):
    outputs = [finish(process, tmp_path) for process in [start(tmp_path / "home") for _ in range(2)]]
    assert any(f"data saved to '{tmp_path / 'home'}" in output for output in outputs)
    later = finish(start(tmp_path / "home"), tmp_path)
    assert "data loaded" in later and "data saved" not in later


def test_kernels_compile_where_nothing_can_be_written(start, tmp_path):
    assert "[cache]" not in finish(start(tmp_path / "layer.safetensors"), tmp_path)


def scaled(values):
    return 1234.5 * values[0]


def compile_afresh():
    """As a new process would. Tells whether the kernel came from the cache."""
    values = np.array([2.0])
    assert jit._compile.__wrapped__(scaled, (numba.typeof(values),))(values) == 2469
    return bool(jit._DISPATCHERS[-1].stats.cache_hits)


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "noise": lambda data: np.random.default_rng(0).bytes(len(data)),
    "a changed constant": lambda data: data.replace(np.float64(1234.5).tobytes(), np.float64(7).tobytes()),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_kernel_is_compiled_and_saved_again(damage, monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert not compile_afresh()
    (path,) = tmp_path.rglob("*.nb?")
    path.write_bytes(damage(path.read_bytes()))
    assert not compile_afresh()
    assert compile_afresh()


def test_a_kernel_that_can_be_neither_read_nor_saved_still_runs(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    compile_afresh()
    (path,) = tmp_path.rglob("*.nb?")
    path.unlink()
    path.mkdir()
    assert not compile_afresh()
    assert list(path.parent.iterdir()) == [path]


def test_an_entry_point_calls_its_own_copies_of_the_inner_kernels():
    """A weak symbol would resolve to the original, in which nothing is inlined, until the next process."""

    def entry(plan, work):
        factorise(plan.pattern, work.factor, work.data.A, work.inverse, 0.0)

    plan = linear().model.solver.plan
    dispatcher = numba.njit(**jit._ENTRY_OPTIONS)(entry)
    dispatcher.compile((plan.numba_type, make_work(plan, 1, 0).numba_type))
    (code,) = dispatcher.inspect_llvm().values()
    assert "define internal" in code and "define linkonce_odr" not in code

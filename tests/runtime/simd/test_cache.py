"""Compiled kernels on disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dslc.runtime
from dslc.runtime.simd import cache, jit
from dslc.runtime.simd.codegen import entry

SCRIPT = """
import sys, numpy as np, dslc
from dslc.runtime.linalg.symbolic import find_panels
from dslc.runtime.simd.jit import call
none = np.zeros(0, np.int32)
print(dslc.__file__, call(find_panels, none, none, np.zeros(1, np.int32)), "numba" in sys.modules)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a process on an installation that cannot be written to. Files block even root."""
    package = tmp_path / "dslc"
    for source, target in ((dslc, package), (dslc.runtime, package / "runtime")):
        shutil.copytree(Path(source.__file__).parent, target, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in package.glob("**/"):
        (folder / "__pycache__").touch()
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def start(home: Path) -> subprocess.Popen:
        environment = {**inherited, "HOME": str(home), "XDG_CACHE_HOME": str(home)}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def compiled(process: subprocess.Popen, folder: Path) -> bool:
    """Whether the process had to import numba."""
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    assert output.startswith(f"{folder / 'dslc' / '__init__.py'} 0 ")
    return output.endswith("True\n")


def test_processes_fill_the_users_cache_at_once_and_a_later_one_needs_no_numba(start, tmp_path):
    outcomes = [compiled(process, tmp_path) for process in [start(tmp_path / "home") for _ in range(2)]]
    assert any(outcomes)
    assert len(list((tmp_path / "home").rglob("*.kernel"))) == 1
    assert not compiled(start(tmp_path / "home"), tmp_path)


def test_a_change_to_any_kernel_folder_makes_the_cache_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_RUNTIME", tmp_path)
    digests = {cache._environment.__wrapped__(tmp_path / "own")}
    for folder in ("own", "simd/codegen", "linalg", "cones", "ipm"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "kernel.py").write_text("changed = True")
        digests.add(cache._environment.__wrapped__(tmp_path / "own"))
    assert len(digests) == 6


def test_kernels_compile_where_nothing_can_be_written(start, tmp_path):
    (tmp_path / "file").touch()
    assert compiled(start(tmp_path / "file"), tmp_path)
    assert not list(tmp_path.rglob("*.kernel"))


def scale(values):
    values[0] *= 1234.5


@pytest.fixture
def load_afresh(monkeypatch, tmp_path):
    """Loads a kernel as a new process would, and tells whether it came from the cache."""
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path])
    compilations, original = [], entry.compile_entry
    monkeypatch.setattr(entry, "compile_entry", lambda *given: compilations.append(1) or original(*given))

    def load_afresh():
        compilations.clear()
        values = np.array([2.0])
        jit._load.__wrapped__(scale, (jit._kind(values),), False)((values,))
        assert values[0] == 2469
        return not compilations

    return load_afresh


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "noise": lambda data: np.random.default_rng(0).bytes(len(data)),
    "a changed constant": lambda data: data.replace(np.float64(1234.5).tobytes(), np.float64(7).tobytes()),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_kernel_is_compiled_and_saved_again(damage, load_afresh, tmp_path):
    assert not load_afresh()
    (path,) = tmp_path.rglob("*.kernel")
    path.write_bytes(damage(path.read_bytes()))
    assert not load_afresh()
    assert load_afresh()


def test_a_kernel_that_can_be_neither_read_nor_saved_still_runs(load_afresh, tmp_path):
    load_afresh()
    (path,) = tmp_path.rglob("*.kernel")
    path.unlink()
    path.mkdir()
    assert not load_afresh()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_hears_of_a_compilation(load_afresh, monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(jit, "_announce_once", jit._announce)
    load_afresh()
    assert ("compiling" in capsys.readouterr().err) == terminal
    load_afresh()
    assert not capsys.readouterr().err

"""Saved layers open whole, and damaged ones are refused before a kernel sees them."""

import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch.testing import assert_close

import dslc
from dslc.program import schema, storage

INPUTS = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64), torch.tensor(0.7, dtype=torch.float64)


def build():
    x, cost, risk = (
        cp.Variable(3, name="x"),
        cp.Parameter(3, name="cost"),
        cp.Parameter(name="risk", nonneg=True),
    )
    objective = (
        cost @ x + risk * cp.quad_form(x, np.eye(3) + 0.2) - cp.sum(cp.entr(x)) + cp.exp(risk) * cp.abs(x[0])
    )
    problem = cp.Problem(cp.Minimize(objective), [cp.sum(x) == 1, x[1] - x[2] <= 0.3])
    return dslc.compile(problem, smoothing=0.2, on_failure="nan")


@pytest.fixture
def path(tmp_path):
    build().save(tmp_path / "layer.safetensors")
    return tmp_path / "layer.safetensors"


def rewrite(path, tensors, **header):
    """Write altered tensors under a checksum that fits them."""
    own = {"format": "dslc", "version": str(schema.VERSION), "sha256": storage._digest(tensors)}
    save_file(tensors, path, own | header)


def test_a_saved_layer_keeps_its_results_and_settings(path):
    layer, loaded = build(), dslc.load(path)
    assert (loaded.smoothing, loaded.on_failure, dslc.load(path, smoothing=0).smoothing) == (0.2, "nan", 0)
    assert_close(loaded(*INPUTS), layer(*INPUTS), atol=0, rtol=0)
    assert_close(loaded.solve(*INPUTS).duals, layer.solve(*INPUTS).duals, atol=0, rtol=0)


def test_a_file_of_format_version_1_opens():
    loaded = dslc.load(Path(__file__).with_name("version1.safetensors"))
    assert_close(loaded(*INPUTS), build()(*INPUTS))
    assert_close(loaded.solve(*INPUTS).objective, build().solve(*INPUTS).objective)
    assert loaded.diagnose(*INPUTS).status == dslc.Status.OPTIMAL
    old, new = (layer.solve(*INPUTS).to_frame() for layer in (loaded, build()))
    assert old["label"].tolist() == new["label"].tolist()
    np.testing.assert_allclose(old[["value", "dual"]], new[["value", "dual"]], atol=1e-7)


def test_a_saved_layer_runs_without_the_compiler(path):
    script = f"""
import sys, dslc
print(dslc.load({str(path)!r})([1.0, -2.0, 0.5], 0.7).sum().round(decimals=6).item())
print([name for name in ("cvxpy", "lark", "sympy", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1.0", "[]"]


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(tensors, scratch, header):
        Path(scratch).write_bytes(b"half")
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(storage, "save_file", full_disk)
    with pytest.raises(dslc.Error, match="no space left"):
        build().save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_truncated_or_altered_file_is_refused(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for position in rng.integers(len(whole), size=150):
        altered = whole[:position] + bytes([whole[position] ^ 0x14]) + whole[position + 1 :]
        for content in (whole[:position], altered):
            path.write_bytes(content)
            with pytest.raises(dslc.InputError, match=path.name):
                dslc.load(path)


def test_an_index_out_of_range_is_refused_even_under_a_good_checksum(path):
    original = {name: tensor.copy() for name, tensor in load_file(path).items()}
    indices = [name for name, tensor in original.items() if tensor.dtype.kind == "i" and tensor.size]
    assert len(indices) > 20
    for name in indices:
        for value in (-7, 10**6):
            damaged = original[name].copy()
            damaged.flat[-1] = value
            rewrite(path, original | {name: damaged})
            with pytest.raises(dslc.InputError, match="damaged"):
                dslc.load(path)


def test_a_newer_format_and_a_foreign_file_are_told_apart(path):
    rewrite(path, {name: tensor.copy() for name, tensor in load_file(path).items()}, version="99")
    with pytest.raises(dslc.InputError, match="format version 99"):
        dslc.load(path)
    save_file({"weight": np.ones(2)}, path)
    with pytest.raises(dslc.InputError, match="not a layer that dslc saved"):
        dslc.load(path)


def test_bfloat16_weights_are_saved(tmp_path):
    x, c = cp.Variable(3, bounds=[0, 1]), cp.Parameter(3)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ x)), target="projectnet", rule="linear").bfloat16()
    layer.save(tmp_path / "layer.safetensors")
    assert_close(
        dslc.load(tmp_path / "layer.safetensors").state_dict(), layer.state_dict(), check_dtype=False
    )

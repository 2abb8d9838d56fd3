"""The command that tests and times a saved layer, and the dense solver that it compares with."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import cuda as command
from benchmarks import dense
from tests.runtime.cases import assert_same, curved, linear, quadratic, sample

WITHOUT_THE_COMPILER = """
import runpy, sys
sys.modules.update(dict.fromkeys(["cvxpy", "highspy", "lark", "pandas", "pytest", "qdldl", "rich", "click"]))
runpy.run_module("benchmarks.cuda", run_name="__main__")
"""


def test_the_command_needs_only_a_saved_layer(tmp_path):
    linear().save(tmp_path / "layer.safetensors")
    arguments = [sys.executable, "-c", WITHOUT_THE_COMPILER, tmp_path / "layer.safetensors", "--batch", "8"]
    output = subprocess.check_output(arguments, cwd=Path(__file__).parents[4], text=True)
    assert "64 of the 64" in output
    batch, *rates = output.splitlines()[-1].split()
    assert batch == "8" and all(float(rate.replace(",", "")) > 0 for rate in rates)


@pytest.mark.parametrize("make", [linear, quadratic])
def test_the_dense_solver_reaches_the_same_optima(make):
    layer, inputs = make(), sample(8)
    *forms, offsets = dense.standard_forms(layer, inputs)
    assert_same(dense.solve(*forms)[0] + offsets, layer.solve(*inputs).objective, 1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it would compare the CPU with itself")
@pytest.mark.parametrize("make", [linear, curved])
def test_the_commands_tests_pass_on_a_gpu(make):
    command.check(make(backend="cuda"), sample(64), torch.device("cuda", 0))

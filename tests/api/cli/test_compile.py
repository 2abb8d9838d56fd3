"""`dslc compile` and the modules that it writes."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dslc
from dslc.runtime import Layer

RUFF_SETTINGS = Path(__file__).parents[3] / "pyproject.toml"


def python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_module_is_the_layer(run):
    run("compile battery.dsl")
    module = runpy.run_path("battery.py")["Battery"]().eval()
    price = torch.linspace(20, 60, 24).repeat(2, 1)
    expected = dslc.compile("battery.dsl").eval()
    assert torch.equal(module(price).level, expected(price).level)
    assert torch.equal(module(price, initial=torch.tensor(1.0)).charge, expected(price, 1.0).charge)


def test_a_file_of_the_users_is_replaced_only_if_it_is_named(run):
    Path("battery.py").write_text("print('mine')")
    assert "dslc did not write it" in run("compile battery.dsl", status=2).stderr
    assert Path("battery.py").read_text() == "print('mine')"
    run("compile battery.dsl -o battery.py")
    run("compile battery.dsl -D T=3")
    assert runpy.run_path("battery.py")["Battery"]()(torch.ones(3)).level.shape == (4,)


def test_compile_takes_neither_a_models_text_nor_a_saved_layer():
    with pytest.raises(dslc.ModelError, match="by its path, not its text"):
        dslc.compile("var x >= 0\nminimize x")
    with pytest.raises(dslc.ModelError, match=r"open it with dslc\.load"):
        dslc.compile("battery.safetensors")


def test_the_module_trains_without_the_compiler(run):
    run("compile newsvendor.dsl -o shop.py")
    script = """
import sys, torch
from shop import Newsvendor
demand = torch.tensor([1.0, 2, 3], requires_grad=True)
Newsvendor()(demand).sum().backward()
print(demand.grad.round().tolist(), sorted({"cvxpy", "lark", "sympy"} & set(sys.modules)))
"""
    assert python("-c", script) == "[1.0, 1.0, 1.0] []\n"


def test_any_name_is_safe(run, awkward):
    model, labels = awkward
    run(f"compile {model} -o awkward.py")
    module = runpy.run_path("awkward.py")["Model2Class"]().eval()
    decision = module(lambda_=torch.ones(len(labels)), self_=torch.tensor(0.25))
    assert decision.class_.tolist() == pytest.approx([0.5] * len(labels))


def test_modules_pass_ruff_and_mypy(run, awkward):
    Path("out").mkdir()
    for name, model in {"a": "battery.dsl", "b": "pricing.dsl", "c": awkward[0]}.items():
        run(f"compile {model} -o out/{name}.py")
    for settings in (["--isolated"], ["--config", RUFF_SETTINGS]):
        assert "passed" in python("-m", "ruff", "check", "--no-cache", *settings, "out")
        assert "3 files already" in python("-m", "ruff", "format", "--check", "--no-cache", *settings, "out")
    # Reading torch's own types would take mypy a minute.
    options = ["--disallow-untyped-defs", "--no-site-packages", "--ignore-missing-imports"]
    assert "Success" in python("-m", "mypy", *options, "out")


def test_a_saved_layer_is_a_model(run, solved):
    run("compile pricing.dsl -o saved.safetensors")
    assert solved("saved.safetensors -p base.json") == solved("pricing.dsl -p base.json")
    assert "quadratic program" in run("explain saved.safetensors").stdout
    assert "holds its data" in run("check saved.safetensors -D K=2", 2).stderr


def test_a_failure_leaves_existing_files_as_they_were(run, monkeypatch):
    def full_disk(self, path):
        Path(path).write_text("half")
        raise OSError(28, "No space left on device")

    outputs = [Path(f"out.{suffix}") for suffix in ("py", "safetensors", "mps", "csv")]
    for output in outputs:
        output.write_text("old")
    before = sorted(Path().iterdir())
    run("compile route.dsl -o out.py", 1)
    run("export pricing.dsl -p base=-1 -o out.mps", 1)
    run("solve pricing.dsl -p base=-1 -o out.csv", 1)
    monkeypatch.setattr(Layer, "save", full_disk)
    assert "No space left" in run("compile pricing.dsl -o out.py", 1).stderr
    assert [output.read_text() for output in outputs] == ["old"] * 4
    assert sorted(Path().iterdir()) == before

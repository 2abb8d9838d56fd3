"""A short command spends most of its time on imports, so each imports only what it needs."""

import json
from pathlib import Path

import pytest

from tests.blocking import run_without

# What a saved model without integers never needs, once the kernels are in the cache.
NEEDLESS = (
    "torch jax cvxpy lark sympy highspy numba pandas rich.console scipy.sparse.csgraph scipy.linalg "
    "dslc.runtime.model.jumps dslc.runtime.integer.solver"
)


def without(blocked, line):
    return run_without(blocked, "from dslc.cli import app; app()", *line.split())


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_a_saved_layer_is_solved_exactly_with_little_more_than_numpy(run, solved, target):
    run(f"compile newsvendor.dsl --target {target} -o shop.safetensors")
    (expected,) = solved("newsvendor.dsl -p demand=1,2,3")  # this also fills the cache
    result = json.loads(without(NEEDLESS, "solve shop.safetensors -p demand=1,2,3 --json"))
    assert result == expected
    assert result["values"]["stock"] == pytest.approx([1, 2, 3])


def test_a_policy_decides_without_torch_or_the_compiler(run, policy):
    line = f"decide {policy} tomorrow.csv --json"
    expected = run(line).stdout
    assert without("torch jax cvxpy lark sympy matplotlib jinja2", line) == expected


def test_the_help_needs_no_heavy_library():
    assert "--predict" in without(f"{NEEDLESS} matplotlib jinja2", "train --help")


def test_a_model_file_is_solved_and_exported_without_torch(run):
    assert "status: optimal" in without("torch jax", "solve newsvendor.dsl -p demand=1,2,3")
    without("torch jax", "export newsvendor.dsl -p demand=1,2,3 -o shop.mps")
    assert Path("shop.mps").read_text().endswith("ENDATA\n")

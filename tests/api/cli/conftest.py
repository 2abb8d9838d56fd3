import json
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from dslc.cli import app

MODELS = Path(__file__).parents[3] / "examples" / "models"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a `dslc` command in a copy of the example models, and check its exit status."""
    shutil.copytree(MODELS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for setting in (
        "FORCE_COLOR",
        "TTY_COMPATIBLE",
        "TTY_INTERACTIVE",
        "COLUMNS",
    ):  # these change what rich prints
        monkeypatch.delenv(setting, raising=False)

    def command(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, prog_name="dslc")
        assert result.exit_code == status, result.output
        return result

    return command


@pytest.fixture(scope="session")
def policy(tmp_path_factory):
    """The path of a battery's policy, briefly trained on the example history."""
    path = tmp_path_factory.mktemp("trained") / "policy.safetensors"
    files = [str(file) for file in (MODELS / "battery.dsl", MODELS / "history.csv", "-o", path)]
    line = ["train", *files, "--predict", "price", "--epochs", "1", "--rate", "0.1"]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return path.as_posix()


@pytest.fixture
def solved(run):
    """The results of `dslc solve ... --json`."""
    return lambda line, status=0: [
        json.loads(x) for x in run(f"solve {line} --json", status).stdout.splitlines()
    ]


@pytest.fixture
def awkward(run):
    """A model whose names and labels could break code, LaTeX, MPS or CSV: its arguments and labels."""
    labels = [
        'say "hi"',
        "it's",
        "a b",
        "a_b",
        "a,b",
        "back\\slash",
        '"""',
        "=1+1",
        "$x^2$ & 50% {#} \\end{align*}",
        "two\nlines",
        "[red]",
    ]
    Path("labels.json").write_text(json.dumps(labels))
    Path("2 class.dsl").write_text(
        "set S\nparam lambda[S] = 1\nparam self\nparam l = 2\nparam _ = 0\n"
        "var class[S] in [0, 1]\nvar count >= 0\nvar Tensor >= 0\nvar RHS >= 1\nvar _x >= 0\n"
        "maximize lambda @ class - count - Tensor - RHS - _x + _\n"
        "subject to\n    def: class[s] + count <= self * l for s in S\n"
        "    ENDATA: sum(class[s] for s in S if s != '$x^2$ & 50% {#} \\\\end{align*}') <= 99\n"
    )
    return "'2 class.dsl' --data S=labels.json", labels

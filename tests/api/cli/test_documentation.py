"""The examples in the reference pages and in `--help` run, and print what they show."""

import re
import shutil
from pathlib import Path

import pytest

from dslc.data.matching import Target
from dslc.data.sets import read_set
from dslc.data.values import read_values

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language=r"\w+"):
    return re.findall(
        rf"^```({language})\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def check_session(run, session):
    """Run each `$ dslc` line. What follows it is its output, where `...` stands for any lines."""
    for command, expected in re.findall(r"^\$ dslc (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
        printed = "".join(line.rstrip() + "\n" for line in run(command).stdout.splitlines())
        assert re.fullmatch("(?:.*\n)*".join(map(re.escape, expected.split("...\n"))), printed), printed


@pytest.mark.parametrize("page", ["language.md", "command.md", "data.md"])
def test_examples(run, monkeypatch, page):
    monkeypatch.syspath_prepend(Path.cwd())
    examples = blocks(page, "dsl|python|console")
    assert examples
    for language, text in examples:
        if language == "dsl":
            Path("example.dsl").write_text(text)
            run("check example.dsl")
        elif language == "python":
            exec(text, {})
        else:
            check_session(run, text)


def test_the_tutorial_shows_the_example_files_and_its_commands_run(run):
    (_, model), _ = blocks("tutorial.md", "dsl")
    ((_, rows),) = blocks("tutorial.md", "csv")
    assert model == Path("battery.dsl").read_text()
    assert Path("history.csv").read_text().startswith(rows)
    for _, session in blocks("tutorial.md", "console"):
        check_session(run, session)


@pytest.mark.parametrize("text", [text for _, text in blocks("data.md", "csv")])
def test_every_layout_gives_the_same_values(tmp_path, text):
    (path := tmp_path / "cost.csv").write_text(text)
    axes = read_set(["north", "south"], "Shops", ()), read_set(["bread", "milk"], "Foods", ())
    assert read_values(path, Target("cost", axes)).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("command", ["", "check", "explain", "compile", "solve", "train", "decide", "export"])
def test_help_has_examples_that_run(run, policy, command):
    shutil.copy(policy, "policy.safetensors")
    examples = re.findall(r"^ +dslc (.*)", run(f"{command} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        run(example + " --epochs 1 --rate 0.1" * example.startswith("train"))

"""Each mistake in `mistakes.txt` is a title, the lines that follow `PRELUDE`, and the whole message."""

import re
from pathlib import Path

import pytest

from dslc import ModelError
from dslc.sources import lower_located

PRELUDE = """\
set Foods = {"bread", "milk", "eggs"}
set Arcs = {(0, 1), (1, 2)}
size T = 4
data limit[Foods] = [3, 2, 5]
param cost[Foods]
var buy[Foods] >= 0
var stock[T]
var flow[Arcs]
"""
CORPUS = Path(__file__).with_name("mistakes.txt").read_text(encoding="utf-8")
MISTAKES = re.findall(r"^=== (.*?)\n(.*?)^---\n(.*?)\n*(?=^===|\Z)", CORPUS, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(("text", "message"), [m[1:] for m in MISTAKES], ids=[m[0] for m in MISTAKES])
def test_message(model_of, text, message):
    with pytest.raises(ModelError) as raised:
        lower_located(model_of(PRELUDE + text))
    assert str(raised.value) == message


def test_a_typo_is_found_before_data_is_asked_for(model_of):
    with pytest.raises(ModelError, match="`flwo` is not declared"):
        model_of("set E\nvar flow[E]\nminimize sum(flwo)")


def test_a_long_line_is_cut_around_the_mistake(model_of):
    with pytest.raises(ModelError) as raised:
        model_of("var x\nminimize " + "x + " * 500 + "y")
    *_, line, carets = str(raised.value).splitlines()
    assert len(line) < 130
    assert line[carets.index("^")] == "y"


def test_data_for_an_unknown_name_is_refused(model_of):
    with pytest.raises(ModelError, match=r"`spaec`.* did you mean `space`"):
        model_of("data space = 1\nvar x <= space\nmaximize x", spaec=2)


def test_an_error_in_data_points_at_its_declaration(model_of):
    with pytest.raises(ModelError, match=r'no value for "b"\n  --> model.dsl:2:1'):
        model_of("set S\ndata d[S]\nvar x\nminimize x", S=["a", "b"], d={"a": 1})

"""Damaged and oversized models give a located error or compile. Nothing else gets through."""

import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dslc import ModelError, limits
from dslc.dsl.syntax.latex import to_latex
from dslc.mistakes import SourceError
from dslc.sources import lower_located, read_model

MODELS = Path(__file__).parents[2] / "examples" / "models"
TEXTS = [path.read_text() for path in sorted(MODELS.rglob("*.dsl"))]
DATA = {
    "route": {"N": ["a", "b", "c"], "E": [("a", "b"), ("b", "c")], "supply": [1, 0, -1]},
    "schedule": {"T": 6, "Jobs": ["a", "b"], "Machines": ["m"], "length": 2, "first": 0, "last": 6}
    | {"power": 1, "use": 1, "capacity": 1},
}
TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|[<>=!]=|\*\*|\s+|.')
WORDS = [
    *"()[]{},:+-*/@^%|&<>=\n",
    "0",
    "-1",
    "0.5",
    "1e308",
    "inf",
    '"a"',
    "[]",
    "{}",
    ".T",
    "[0]",
    "[:0]",
    "//",
]
WORDS += [
    "sum",
    "max",
    "abs",
    "log",
    "len",
    "range",
    "cumsum",
    "quad_form",
    "for",
    "if",
    "in",
    "not",
    "é",
    "\0",
]


@st.composite
def mutants(draw):
    text = draw(st.sampled_from(TEXTS))
    name, body = text[2 : text.index(".")], text.partition("\n")[2]
    tokens = TOKEN.findall(body)
    names = sorted({token for token in tokens if token[0].isalnum() or token[0] == '"'})
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.sampled_from([k for k, token in enumerate(tokens) if not token.isspace()] or [0]))
        word = draw(st.sampled_from(names) | st.sampled_from(WORDS))
        own = "".join(tokens[at : at + 1])
        edits = [
            word,
            word,
            "",
            f"{own} {word}",
            f"{word}({own})",
            f"{own}[{word}]",
            f"({own} * {word})",
            None,
        ]
        edit = draw(st.sampled_from(edits))
        tokens[at:] = [own[: len(own) // 2]] if edit is None else [edit, *tokens[at + 1 :]]
    return "".join(tokens), DATA.get(name, {})


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(mutant=mutants())
def test_mutated_and_truncated_models(model_of, mutant):
    text, data = mutant
    data = {name: value for name, value in data.items() if re.search(rf"(?m)^(size|set|data) {name}\b", text)}
    try:
        model = model_of(text, **data)
        lower_located(model)
    except SourceError as error:
        assert re.search(r"--> model\.dsl:\d+:\d+\n.*\n.*\n *\| +\^", str(error))
    else:
        latex = re.sub(r"\\.", "", to_latex(model.tree))
        assert latex.count("{") == latex.count("}")


def chained(step, count):
    lines = [f"let e{k + 1} = {step.format(f'e{k}')}" for k in range(count)]
    return "\n".join(["param p", "var x", "let e0 = x", *lines, f"minimize e{count}"])


OVERSIZED = {
    "brackets": "var x\nminimize " + "(" * 5000 + "x" + ")" * 5000,
    "signs": "var x\nminimize " + "-" * 5000 + "x",
    "powers": "var x\nminimize x" + " ** 1" * 5000,
    "composition": chained("abs({})", 200),
    "doubling": chained("max({0}, {0} + 1)", 25),
    "size": "var x[10 ** 12]\nminimize 0",
    "axes": "var x[9999, 9999, 9999]\nminimize 0",
    "many axes": f"var x[{'1, ' * 99}]\nminimize 0",
    "loops": "size n = 99999\nvar x\nminimize sum(x for i in n for j in n)",
    "join": "size n = 99999\nvar x\nminimize sum(x for i in n for j in n if i % 2 == j % 2)",
    "range": "var x\nminimize sum(x for i in range(1e15))",
    "product": "set S = range(99999)\nset P = S * S\nvar x\nminimize x",
    "broadcast": "var x[99999, 1]\nminimize sum(x + x.T)",
    "coefficients": "size n = 99999\nvar x[n]\nminimize 0\nsubject to\n  x <= sum(x)",
    "prefixes": "size n = 99999\nvar x[n]\nminimize 0\nsubject to\n  sum(x[:t]) <= 1 for t in n",
    "hessian": "var x[99999]\nminimize sum(x) * (sum(x) + 1)",
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_model_past_a_limit_is_refused_before_the_memory_is_taken(model_of, name):
    model_of("var x\nminimize x * (x + 1)")  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(SourceError, match=r"the limit is|nested") as raised:
            model_of(OVERSIZED[name])
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert raised.value.span


@pytest.mark.parametrize(
    "text",
    [
        "var x >= 0\nminimize " + "(1 + " * (limits.NESTING - 2) + "x" + ")" * (limits.NESTING - 2),
        "var x >= 0\nminimize " + "sum(" * (limits.NESTING - 2) + "x" + ")" * (limits.NESTING - 2),
        "var x >= 0\nminimize " + "sum(" * 45 + "x" + "".join(f" for i{k} in 1)" for k in range(45)),
        "data d[1] = 0\nvar x[1] >= 0\nminimize x["
        + "d[" * (limits.NESTING - 4)
        + "0"
        + "]" * (limits.NESTING - 3),
        chained("pos(2 * {} - p)", limits.COMPOSITION),
    ],
    ids=["brackets", "calls", "comprehensions", "subscripts", "composition"],
)
def test_a_model_just_inside_the_limits_compiles(model_of, text):
    model = model_of(text)
    assert lower_located(model).variables[0].name == "x"
    assert "minimize" in to_latex(model.tree)


def test_an_oversized_file_is_refused(tmp_path):
    (path := tmp_path / "big.dsl").write_bytes(b"#" * (limits.MODEL_BYTES + 1))
    with pytest.raises(ModelError, match="limit of 4 MiB"):
        read_model(path)

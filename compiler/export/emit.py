"""The text of a Python module that wraps a saved layer in a typed, documented class."""

import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from dslc.program import Parameter, Program, Variable

WIDTH = 88
LONGEST_NAME, SHORT = 30, 44  # characters of a name and of a list, so that no line is wider than WIDTH
# Names that the module itself uses, and those that linters forbid.
TAKEN = {
    "self",
    "torch",
    "Tensor",
    "Path",
    "Any",
    "NamedTuple",
    "Decision",
    "load",
    "inputs",
    "list",
    "enumerate",
}
TAKEN |= {"l", "I", "O"}

FILL_DEFAULTS = """\
inputs = [
    declared.default if inputs[k] is None else inputs[k]
    for k, declared in enumerate(self.layer.program.parameters)
]"""

MODULE = '''\
"""A layer that dslc generated. Compile the model again to change it."""

from pathlib import Path
from typing import {typing}

import torch
from torch import Tensor

from dslc.runtime import load  # isort: skip
{decision}

class {name}(torch.nn.Module):
    """{summary}

    `layer` is the compiled layer, which also has `solve` and `objective`.
    Options, such as `on_failure`, go to `dslc.load`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.layer = load(Path(__file__).with_suffix(".safetensors"), **options)

    def forward({arguments}) -> {result}:
        """Return the decision. Every input may have leading batch dimensions.
{documentation}
        """
{body}
'''


def emit_module(program: Program) -> str:
    """The module loads the `.safetensors` file that has its own name."""
    outputs = [program.variables[k] for k in program.outputs]
    inputs, fields = _identifiers(p.name for p in program.parameters), _identifiers(v.name for v in outputs)
    words = re.findall(r"[^\W_]+", program.name)
    (name,) = _identifiers(["".join(word[0].upper() + word[1:] for word in words) or "Model"], "Model")
    sections = _section("Args", inputs, program.parameters) + _section("Returns", fields, outputs)
    return MODULE.format(
        typing="Any" if program.bare else "Any, NamedTuple",
        decision="" if program.bare else _decision(fields),
        name=name,
        summary=f"The model `{_prose(program.name)[:40]}` as a differentiable layer.",
        arguments=_arguments(inputs, program.parameters),
        result="Tensor" if program.bare else "Decision",
        documentation=textwrap.indent(sections.rstrip(), " " * 8),
        body=textwrap.indent(_body(inputs, program), " " * 8),
    )


def _identifiers(names: Iterable[str], prefix: str = "v") -> list[str]:
    """Distinct Python names, each as near to the user's as it can be."""
    chosen: list[str] = []
    for name in names:
        text = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
        text = (text if text[:1].isalpha() and text.isidentifier() else prefix + text)[:LONGEST_NAME]
        text += "_" * (keyword.iskeyword(text) or text in TAKEN)
        chosen.append(
            next(t for k in range(len(chosen) + 1) if (t := f"{text}_{k + 1}" if k else text) not in chosen)
        )
    return chosen


def _prose(text: object) -> str:
    """Text that cannot end a docstring or start an escape in it."""
    return re.sub(r"[^ -~]|[\"\\]", "?", str(text))


def _section(title: str, names: Sequence[str], items: Sequence[Parameter | Variable]) -> str:
    lines = [f"{name}: {_describe(item)}" for name, item in zip(names, items)]
    wrapped = [
        textwrap.fill(line, WIDTH - 8, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines
    ]
    return f"\n{title}:\n" + "\n".join(wrapped) + "\n" if lines else ""


def _describe(item: Parameter | Variable) -> str:
    parts = [f"Shape ({', '.join(['...', *map(str, item.shape)])})."]
    for axis, labels in enumerate(item.labels):
        if labels:
            shown = ", ".join(_prose(label)[:30] for label in labels[:3]) + ", ..." * (len(labels) > 3)
            parts.append(
                f"{f'Axis {axis} is' if len(item.shape) > 1 else 'In the order'} {shown.removesuffix('.')}."
            )
    if isinstance(item, Parameter):
        for words, values in (
            ("At least", item.lower),
            ("At most", item.upper),
            ("By default", item.default),
        ):
            if values is not None:
                distinct = np.unique(values)
                parts.append(
                    f"{words} {f'{distinct[0]:g}' if len(distinct) == 1 else 'what the model declares'}."
                )
    return " ".join(parts)


def _decision(fields: Sequence[str]) -> str:
    lines = [f"    {f}: Tensor" + "  # type: ignore[assignment]" * (f in ("count", "index")) for f in fields]
    return (
        "from dslc.runtime import exportable  # isort: skip\n\n\n"
        '@exportable\nclass Decision(NamedTuple):\n    """The variables of the model."""\n\n'
        + "\n".join(lines)
        + "\n"
    )


def _arguments(names: Sequence[str], parameters: Sequence[Parameter]) -> str:
    """From the first parameter with a default on, Python needs one for each."""
    first = next((k for k, p in enumerate(parameters) if p.default is not None), len(names))
    parts = [f"{name}: Tensor" + " | None = None" * (k >= first) for k, name in enumerate(names)]
    return _listed(["self", *parts], " " * 4)


def _listed(parts: Sequence[str], indent: str = "") -> str:
    """The inside of a pair of brackets: one line if that is short, and else a line for each part."""
    line = ", ".join(parts)
    return line if len(line) <= SHORT else "".join(f"\n{indent}    {part}," for part in parts) + f"\n{indent}"


def _body(names: Sequence[str], program: Program) -> str:
    defaults = any(parameter.default is not None for parameter in program.parameters)
    arguments, lines = _listed(names), []
    if defaults or "\n" in arguments:
        arguments, lines = "*inputs", [f"inputs: list[Any] = [{arguments}]"] + [FILL_DEFAULTS] * defaults
    call = f"self.layer({arguments})"
    return "\n".join([*lines, f"return {call}" if program.bare else f"return Decision(*{call})"])

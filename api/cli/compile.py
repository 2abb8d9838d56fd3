"""`dslc compile`"""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dslc.cli import options, terminal
from dslc.cli.inputs import SAVED, open_model

if TYPE_CHECKING:
    from dslc.runtime import Layer


def compile(
    model: options.Model,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .py module, or a .safetensors layer alone."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="The kind of layer; hsd by default.")
    ] = None,
    define: options.Defines = None,
    data: options.Data = None,
) -> None:
    """Write a typed PyTorch module, and its layer beside it.

    \b
    Examples:
      dslc compile battery.dsl -o battery.py
      dslc compile newsvendor.dsl -D space=20 -o newsvendor.safetensors
    """
    output = output or Path(re.sub(r"\W", "_", Path(model).name.partition(".")[0]) + ".py")
    check_layer_output(output, model)
    _check_target(target)
    write_layer(open_model(model, define, data).layer(target), output)


def _check_target(target: str | None) -> None:
    from dslc.runtime.targets import TARGETS

    if target is not None and target not in TARGETS:
        raise typer.BadParameter(f"choose {' or '.join(TARGETS)}", param_hint="--target")


def check_layer_output(output: Path, model: str) -> None:
    terminal.check_output(output, ".py", SAVED)
    if output.suffix == ".py" and output.resolve() == Path(re.sub(r"(?<=\.py):\w*$", "", model)).resolve():
        raise typer.BadParameter(
            f"{output} is the model itself, so choose another name", param_hint="--output"
        )


def write_layer(layer: Layer, output: Path) -> None:
    """Save a layer and, if `output` is a module, write that too. A failure changes neither."""
    from dslc.compiler.emit import emit_module

    saved = output.with_suffix(SAVED)
    if output.suffix.lower() == SAVED:
        with terminal.writing(output) as scratch:
            layer.save(scratch)
        terminal.say(f"wrote {output}")
        return
    with terminal.writing(output) as module, terminal.writing(saved) as scratch:
        module.write_text(emit_module(layer.program), encoding="utf-8")
        layer.save(scratch)
    terminal.say(f"wrote {output} and {saved}")

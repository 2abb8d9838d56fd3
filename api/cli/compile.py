"""`dslc compile`"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import open_model
from dslc.data.reading import opening
from dslc.sources import SAVED

if TYPE_CHECKING:
    from dslc.runtime import Layer


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.output("A .py module, or a .safetensors layer alone.")
@click.option("--target", metavar="NAME", help="The kind of layer; hsd by default.")
@options.define
@options.data
def compile(
    model: str, output: Path | None, target: str | None, define: Sequence[str], data: Sequence[str]
) -> None:
    """Write a typed PyTorch module, and its layer beside it.

    \b
    Examples:
      dslc compile battery.dsl -o battery.py
      dslc compile newsvendor.dsl -D space=20 -o newsvendor.safetensors
    """
    module = output or Path(re.sub(r"\W", "_", Path(model).name.partition(".")[0]) + ".py")
    check_layer_output(module, model)
    if not output and module.exists() and not _is_generated(module):
        cause = f"{module} exists and dslc did not write it"
        raise click.BadParameter(
            f"{cause}, so choose another name, or give this one to replace it", param_hint="--output"
        )
    if target is not None:
        _check_target(target)
    write_layer(open_model(model, define, data).layer(target), module)


def _is_generated(module: Path) -> bool:
    from dslc.compiler.export.emit import MODULE

    with opening(module):
        return module.read_bytes().startswith(MODULE.partition("\n")[0].encode())


def _check_target(target: str) -> None:
    from dslc.runtime.frameworks import TARGETS

    if target not in TARGETS:
        raise click.BadParameter(f"choose {' or '.join(TARGETS)}", param_hint="--target")


def check_layer_output(output: Path, model: str) -> None:
    terminal.check_output(output, ".py", SAVED)
    if output.suffix == ".py" and output.resolve() == Path(re.sub(r"(?<=\.py):\w*$", "", model)).resolve():
        raise click.BadParameter(
            f"{output} is the model itself, so choose another name", param_hint="--output"
        )


def write_layer(layer: Layer, output: Path) -> None:
    """Save a layer and, if `output` is a module, write that too. A failure changes neither."""
    from dslc.compiler.export.emit import emit_module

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

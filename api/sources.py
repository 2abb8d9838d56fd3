"""Opening a model file of any kind.

`read_model` gives a `Model`. `lower_located` lowers one, and adds the file, line and underline to an
error that the compiler finds in a `.dsl` model. A front end is imported only when its kind of file comes.
"""

from __future__ import annotations

import os
import re
import runpy
import sys
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dslc.errors import Error, ModelError

if TYPE_CHECKING:
    from dslc.compiler.frontend.model import Model
    from dslc.compiler.lower import Trace
    from dslc.program import Program

PYTHON = re.compile(r"(?P<file>.+\.py)(?::(?P<name>[^/\\]*))?")
SAVED = ".safetensors"
SOLVER_SUFFIXES = (".mps", ".lp", ".mps.gz", ".lp.gz")


def is_solver_file(source: str | os.PathLike[str]) -> bool:
    return os.fspath(source).lower().endswith(SOLVER_SUFFIXES)


def read_model(source: str | os.PathLike[str], data: Mapping[str, object] | None = None) -> Model:
    """Read a `.dsl` file, `file.py:name`, or an MPS or LP file. Values in `data` may be paths."""
    if not isinstance(data, Mapping | None):
        raise ModelError(f"`data` is a dict of values by name, not a {type(data).__name__}")
    text = os.fspath(source)
    data = data or {}
    if text.lower().endswith(".dsl"):
        from dslc.dsl.syntax.parser import parse_file

        tree = parse_file(Path(text))  # a typo is reported without waiting for CVXPY to load
        from dslc.dsl.semantics.elaborate import elaborate

        return elaborate(tree, data)
    if python := PYTHON.fullmatch(text):
        return _read_python(Path(python["file"]), python["name"], data)
    if is_solver_file(text):
        from dslc.dsl.solver_files.model import read_solver_file

        return read_solver_file(Path(text), data)
    if "\n" in text:
        raise ModelError("a model is given by its path, not its text: save it in a .dsl file")
    if text.lower().endswith(SAVED):
        raise ModelError(f"{text} is compiled already: open it with dslc.load")
    raise ModelError(f"{text[:200]} is not a model file: give a .dsl, .mps or .lp file, or file.py:name")


def trace_located(model: Model) -> Trace:
    from dslc.compiler.lower import trace

    try:
        return trace(model)
    except ModelError as error:
        if locate := getattr(model, "locate", None):
            raise locate(error) from None
        raise


def lower_located(model: Model) -> Program:
    return trace_located(model).program


def _read_python(file: Path, name: str | None, data: Mapping[str, object]) -> Model:
    """Run a Python file. `name` is a problem in it, or a function that takes `data` and returns one."""
    import cvxpy as cp

    from dslc.compiler.frontend.model import from_cvxpy

    if not file.is_file():
        raise ModelError(f"there is no file {file}")
    sys.path.insert(0, folder := str(file.resolve().parent))
    try:
        names = runpy.run_path(str(file))
        problems = [key for key, value in names.items() if isinstance(value, cp.Problem)]
        name = name or (problems[0] if len(problems) == 1 else None)
        if name not in names:
            example = f"{file}:{problems[0] if problems else 'NAME'}"
            raise ModelError(
                f"{file} has no {f'`{name}`' if name else 'single problem'}: name one, as in {example}"
            )
        if data and not callable(names[name]):
            raise ModelError(f"`{name}` takes no data, since it is not a function")
        problem = names[name](**data) if callable(names[name]) else names[name]
    except Error:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
        ]
        place = f"{file}:{lines[-1]}" if lines else str(file)
        raise ModelError(f"{place} raised {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    return replace(from_cvxpy(problem), name=file.stem)

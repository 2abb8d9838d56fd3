"""From a command's arguments to a program and its parameters' values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dslc.cli.options import literal, split
from dslc.data.context import Context, current, reading
from dslc.data.reading import is_path
from dslc.errors import InputError
from dslc.mistakes import did_you_mean
from dslc.sources import SAVED, read_model, trace_located

if TYPE_CHECKING:
    from dslc.cli.instances import Instances
    from dslc.compiler.lower import Trace
    from dslc.data.matching import Given
    from dslc.program import Parameter, Program
    from dslc.program.schema import Saved
    from dslc.runtime import Layer
    from dslc.runtime.numpy.layer import NumpyLayer


@dataclass(frozen=True)
class Opened:
    """A model's program. A model file has a `trace`, and a saved layer has `saved`."""

    source: str
    program: Program
    trace: Trace | None = None
    saved: Saved | None = None
    declared: Sequence[str] = ()  # the names of a `.dsl` model that take values

    @property
    def names(self) -> list[str]:
        """Of all that takes values, and so may head a column."""
        return [*(parameter.name for parameter in self.program.parameters), *self.declared]

    def layer(self, target: str | None = None, **options: Any) -> Layer:
        """A saved layer keeps its own target and weights, unless a target is named."""
        from dslc.runtime import build, load

        if self.trace is None and target is None:
            return load(self.source, **options)
        return build(self.program, target or "hsd", **options)

    def exact_layer(self, **options: Any) -> NumpyLayer:
        """Exact solves need no torch, whatever the target. A saved layer keeps its search's limits."""
        from dslc.runtime.numpy.layer import NumpyLayer

        saved = self.saved.options if self.saved else {}
        limits = {name: saved[name] for name in ("time_limit", "gap") if name in saved}
        return NumpyLayer(self.program, **limits | options)

    def on_dates(self, instances: Instances) -> Opened:
        """With the dates of the parameters' files as labels, where they took the place of the model's own."""
        from dslc.program.names import relabelled

        return replace(self, program=relabelled(self.program, instances.dates)) if instances.dates else self


def open_model(source: str, defines: Sequence[str], files: Sequence[str]) -> Opened:
    data = _unique(_files(files), "--data") | _unique(_defines(defines), "-D")
    if not source.lower().endswith(SAVED):
        with accounted():
            model = read_model(source, data)
        trace, tree = trace_located(model), getattr(model, "tree", None)
        return Opened(source, _named_apart(trace.program), trace, declared=tree.takers if tree else ())
    if data:
        raise click.BadParameter("a saved layer holds its data already", param_hint="-D or --data")
    from dslc.runtime.frameworks import read

    saved = read(source)
    return Opened(source, _named_apart(saved.program), saved=saved)


def _named_apart(program: Program) -> Program:
    """CVXPY lets a name repeat, but the commands go by name. The second `x` becomes `x_2`."""

    def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
        given = {item.name for item in items}
        seen = Counter[str]()
        result = []
        for item in items:
            name = item.name
            seen[name] += 1
            while seen[item.name] > 1 and (name := f"{item.name}_{seen[item.name]}") in given:
                seen[item.name] += 1
            result.append(replace(item, name=name))
        return tuple(result)

    return replace(
        program,
        parameters=renamed(program.parameters),
        variables=renamed(program.variables),
        constraints=renamed(program.constraints),
    )


def _unique(pairs: Iterable[tuple[str, object]], option: str) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in pairs:
        if name in values:
            raise click.BadParameter(f"`{name}` is given twice", param_hint=option)
        values[name] = value
    return values


def _defines(assignments: Sequence[str]) -> Iterator[tuple[str, object]]:
    for name, text in map(split, assignments):
        if not name or not text:
            raise click.BadParameter("write NAME=VALUE, as in T=48", param_hint="-D")
        yield name, literal(text)


def _files(assignments: Sequence[str]) -> Iterator[tuple[str, object]]:
    for names, file in map(split, assignments):
        if not names:
            yield from _bundle(file, "--data").items()
        elif not (is_path(file) or isinstance(literal(file), str)):
            raise click.BadParameter(
                f"it takes a file; for a value, write -D {names}={file}", param_hint="--data"
            )
        else:
            yield from ((name.strip(), Path(file)) for name in names.split(","))


def _bundle(file: str, option: str) -> Mapping[str, object]:
    from dslc.data.files import load

    if not file.lower().endswith((".json", ".npz")) or not isinstance(named := load(file), Mapping):
        raise click.BadParameter(
            f"write NAME={file}; only a JSON object or NPZ file names its contents", param_hint=option
        )
    current().note(file, ", ".join(f"`{name}`" for name in named))
    return named


def _parameter_sources(assignments: Sequence[str], names: list[str]) -> Iterator[tuple[str, object]]:
    for name, text in map(split, assignments):
        if name is None and len(names) != 1:
            yield from _bundle(text, "--param").items()
        else:
            value = text if is_path(text) else literal(text)
            yield (
                name or names[0],
                Path(value) if isinstance(value, str) and value not in ("inf", "-inf") else value,
            )


def read_instances(opened: Opened, assignments: Sequence[str]) -> Instances:
    """An axis of dates also takes the same times on other days."""
    from dslc.cli.instances import join

    sources = parameter_sources(opened, assignments)
    given = {}
    with accounted(opened.names) as (context, _):
        for p in opened.program.parameters:
            source = sources.get(p.name, p.default)
            if source is None:
                raise InputError(
                    f"no value is given for the parameter `{p.name}`; pass `--param {p.name}=FILE`"
                )
            given[p.name] = read_parameter(p, source)
    return replace(join(given), dates=dict(context.dates))


def parameter_sources(opened: Opened, assignments: Sequence[str]) -> dict[str, object]:
    """The file or the value that `--param` gives each parameter."""
    names = [parameter.name for parameter in opened.program.parameters]
    sources = _unique(_parameter_sources(assignments, names), "--param")
    check_names(sources, names, "parameter")
    return sources


def check_names(given: Iterable[str], names: Sequence[str], kind: str) -> None:
    for name in given:
        if name not in names:
            known = did_you_mean(name, names) or f"the model has {', '.join(names) or 'none'}"
            raise InputError(f"`{name}` is not a {kind}; {known}")


def read_parameter(parameter: Parameter, source: object) -> Given:
    """Its values, with a first axis for the instances."""
    from dslc.data.calls import target_of
    from dslc.data.values import read_given

    one = read_given(source, target_of(parameter, later=True))
    return one if one.values.ndim > len(parameter.shape) else replace(one, values=one.values[None])


@contextmanager
def accounted(names: Iterable[str] = ()) -> Iterator[tuple[Context, list[str]]]:
    """Say how the block read each file, even if it then fails. The list that it yields gets those lines."""
    lines: list[str] = []
    with reading(names, reported=True) as context:
        try:
            yield context, lines
        finally:
            lines += context.take_account()
            for line in lines:
                click.echo(line, err=True)

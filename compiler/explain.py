"""An account of a lowered model, as tables of plain text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dslc.program import Affine, Constraint, Curve, Form, Parameter, Program, Variable

if TYPE_CHECKING:
    from dslc.compiler.lower import Trace
    from dslc.compiler.origins import Origins

EXAMPLES = 3  # entries that are named where there are many
KINDS = {"variable": "variable", "constraint": "constraint", "attribute": "bounds of", "atom": "function"}


@dataclass(frozen=True)
class Section:
    title: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[object, ...]]


def problem_class(form: Form) -> str:
    curved = len(form.Q.rows) or len(form.terms.columns)
    kind = (
        "smooth convex" if (form.terms.curves != Curve.SQUARE).any() else "quadratic" if curved else "linear"
    )
    return f"{'mixed-integer ' * bool(form.integer.any())}{kind} program"


def sizes(form: Form) -> dict[str, int]:
    rows, columns, integers = form.b.shape[0], form.c.shape[0], int(form.integer.sum())
    return {
        "rows": rows,
        "columns": columns,
        "slacks": form.slacks,
        "integers": integers,
        "nonzeros": len(form.A.rows),
    }


def declarations(program: Program) -> Section:
    groups: dict[str, Sequence[Parameter | Variable | Constraint]]
    groups = {
        "parameter": program.parameters,
        "variable": program.variables,
        "constraint": program.constraints,
    }
    rows = [(kind, item.name, list(item.shape)) for kind, items in groups.items() for item in items]
    return Section("Declarations", ("kind", "name", "shape"), rows)


def standard_form(program: Program) -> str:
    form = program.form
    quadratic = " + x'Qx/2" * bool(len(form.Q.rows))
    curves = "".join(f" + sum of {Curve(curve).name.lower()} terms" for curve in np.unique(form.terms.curves))
    negated = "  (the negative of the model's objective)" * program.maximise
    return f"minimize    c'x{quadratic}{curves}{negated}\nsubject to  Ax = b,  lower <= x <= upper"


def parts(program: Program) -> Section:
    """Each array of the form, and the parameters that it changes with."""
    form = program.form
    arrays = {
        "c": form.c,
        "Q": form.Q.values,
        "term weights": form.terms.weights,
        "term shifts": form.terms.shifts,
    }
    arrays |= {"A": form.A.values, "b": form.b, "bounds": form.bounds.limits}
    rows = [
        (name, a.shape[0], ", ".join(_parameters(program, a)) or "-")
        for name, a in arrays.items()
        if a.shape[0]
    ]
    return Section("Standard form", ("array", "entries", "depends on"), rows)


def _parameters(program: Program, affine: Affine) -> list[str]:
    graph = program.graph
    ends = np.cumsum([np.prod(graph[node].shape) for node in program.inputs])
    inputs = np.unique(np.searchsorted(ends, affine.indices, side="right"))
    reached = {program.inputs[k] for k in inputs if k < len(ends)}
    for position in reversed(range(len(graph))):
        if position in reached:
            reached.update(graph[position].arguments)
    leaves = sorted(int(graph[k].options[0]) for k in reached if graph[k].operation == "parameter")
    return [program.parameters[k].name for k in leaves]


def provenance(trace: Trace, every: bool = False) -> list[Section]:
    """Where the rows, columns and slacks came from, and what presolve removed. `every` names all entries."""
    first_slack = len(trace.columns) - trace.program.form.slacks
    columns, slacks = (
        trace.columns.take(at) for at in np.split(np.arange(len(trace.columns)), [first_slack])
    )
    steps = []
    for step in trace.passes:
        removed = (
            ("rows", step.removed_rows),
            ("columns", step.removed_columns),
            ("bounds", step.removed_bounds),
        )
        gone = [f"{noun}: {_entries(origins, every)}" for noun, origins in removed if len(origins)]
        steps.append(
            (step.name, step.rows, step.columns, "\n".join([step.description.partition("\n")[0], *gone]))
        )
    return [
        Section("Rows", ("rows", "from", "entries"), _blocks(trace.rows, 0, every)),
        Section("Columns", ("columns", "from", "entries"), _blocks(columns, 0, every)),
        Section("Slacks", ("columns", "from", "entries"), _blocks(slacks, first_slack, every)),
        Section("Presolve", ("pass", "rows", "columns", "what it did and removed"), steps),
    ]


def _blocks(origins: Origins, offset: int, every: bool) -> list[tuple[object, ...]]:
    """A line for each run of positions with one source."""
    lines: list[tuple[object, ...]] = []
    for run in np.split(np.arange(len(origins)), np.flatnonzero(np.diff(origins.source)) + 1):
        if len(run):
            first, (start, end) = origins[run[0]], run[[0, -1]] + offset
            entries = f"{len(run):,}" if first.kind == "atom" else _entries(origins.take(run), every)
            lines.append(
                (
                    f"{start}-{end}" if end > start else str(start),
                    f"{KINDS[first.kind]} {first.name}",
                    entries,
                )
            )
    return lines


def _entries(origins: Origins, every: bool) -> str:
    """Entries by name: all of them, or the first few of each source."""
    texts = []
    for source in np.unique(origins.source):
        own = np.flatnonzero(origins.source == source)
        own = own[np.sort(np.unique(origins.entry[own], return_index=True)[1])]
        shown = own if every else own[:EXAMPLES]
        more = f" and {len(own) - len(shown):,} more" * (len(own) > len(shown))
        texts.append(", ".join(map(str, origins.take(shown))) + more)
    return "; ".join(texts)

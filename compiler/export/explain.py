"""An account of a lowered model, as tables of plain text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dslc.program import Affine, Cone, Constraint, Curve, Form, Parameter, Program, Variable
from dslc.program.parts import cone_heads

if TYPE_CHECKING:
    from dslc.compiler.lower import Trace
    from dslc.compiler.origins import Origins

EXAMPLES = 3  # entries that are named where there are many
NOUNS = ("rows", "columns", "bounds")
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
    if present := form.cones.counts():
        kind = f"{next(iter(present))} cone" if len(present) == 1 else "cone"
        kind = "semidefinite" if "semidefinite" in present else kind
    return f"{'mixed-integer ' * bool(form.integer.any())}{kind} program"


def sizes(form: Form) -> dict[str, int]:
    rows, columns, integers = form.b.shape[0], form.c.shape[0], int(form.integer.sum())
    return {
        "rows": rows,
        "columns": columns,
        "slacks": form.slacks,
        "integers": integers,
        "nonzeros": len(form.A.rows),
    } | {f"{label} cones": count for label, count in form.cones.counts().items()}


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
    conic = f",  the last {form.cones.entries:,} entries of x in cones" * bool(form.cones.entries)
    return f"minimize    c'x{quadratic}{curves}{negated}\nsubject to  Ax = b,  lower <= x <= upper{conic}"


def cones(form: Form, columns: Origins | None) -> list[Section]:
    """A section, if there are cones, with a line for each run of like ones from one source."""
    kinds, sizes, powers = form.cones.kinds, form.cones.sizes, form.cones.powers
    if not len(kinds):
        return []
    starts = cone_heads(form)
    sources = columns.source[starts] if columns else np.zeros_like(kinds)
    rows = []
    for run in np.split(np.arange(len(kinds)), np.flatnonzero(np.diff([kinds, sizes, sources]).any(0)) + 1):
        first, size = int(starts[run[0]]), int(sizes[run[0]])
        kind = Cone(kinds[run[0]])
        name = kind.label
        if kind == Cone.ROTATED:
            name += ", rotated"
        elif kind == Cone.SEMIDEFINITE:
            name += f", order {math.isqrt(2 * size)}"
        elif kind == Cone.POWER and not np.ptp(powers[run]):
            name += f", exponent {powers[run[0]]:.4g}"
        source = f"{KINDS[columns[first].kind]} {columns[first].name}" if columns else "-"
        rows.append((f"{first}-{first + size * len(run) - 1}", name, len(run), size, source))
    return [Section("Cones", ("columns", "kind", "cones", "size", "from"), rows)]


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
    return [program.parameters[k].name for k in program.parameters_in(affine)]


def provenance(trace: Trace, every: bool = False) -> list[Section]:
    """Where the rows, columns and slacks came from, and what presolve removed. `every` names all entries."""
    first_slack = len(trace.columns) - trace.program.form.slacks
    columns, slacks = (
        trace.columns.take(at) for at in np.split(np.arange(len(trace.columns)), [first_slack])
    )
    passes = [(p.name, p.rows, p.columns, p.description.partition("\n")[0]) for p in trace.passes]
    removed = [
        (step.name, noun, *_describe(origins.take(np.flatnonzero(origins.source == source)), every))
        for step in trace.passes
        for noun, origins in zip(NOUNS, (step.removed_rows, step.removed_columns, step.removed_bounds))
        for source in np.unique(origins.source)
        if noun != "columns" or origins.sources[source].kind == "variable"  # a slack goes with its row
    ]
    return [
        Section("Rows", ("rows", "from", "entries"), _runs(trace.rows, 0, every)),
        Section("Columns", ("columns", "from", "entries"), _runs(columns, 0, every)),
        Section("Slacks", ("columns", "from", "entries"), _runs(slacks, first_slack, every)),
        Section("Passes", ("pass", "rows", "columns", "what it does"), passes),
        Section("Removed", ("by", "what", "from", "entries"), removed),
    ]


def _runs(origins: Origins, offset: int, every: bool) -> list[tuple[object, ...]]:
    """A line for each run of positions with one source."""
    runs = np.split(np.arange(len(origins)), np.flatnonzero(np.diff(origins.source)) + 1)
    return [
        ("-".join(map(str, np.unique(run[[0, -1]] + offset))), *_describe(origins.take(run), every))
        for run in runs
        if len(run)
    ]


def _describe(origins: Origins, every: bool) -> tuple[str, str]:
    """The one source of some entries, and their names: all of them, or the first few."""
    first = origins[0]
    distinct = np.sort(np.unique(origins.entry, return_index=True)[1])
    shown = distinct if every else distinct[:EXAMPLES]
    names = [replace(origin, name="") if first.kind == "atom" else origin for origin in origins.take(shown)]
    more = f" and {len(distinct) - len(shown):,} more" * (len(distinct) > len(shown))
    return f"{KINDS[first.kind]} {first.name}", ", ".join(map(str, names)) + more

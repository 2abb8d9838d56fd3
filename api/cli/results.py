"""Solving many instances, and showing what came out as tables, JSON or CSV."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import orjson

from dslc.cli import terminal
from dslc.cli.instances import Instances
from dslc.errors import InputError
from dslc.program import Constraint, Floats, Program, Variable
from dslc.program.names import entry_name
from dslc.runtime.integer.waiting import watching
from dslc.runtime.model.diagnosis import WITH_A_CAUSE, Diagnosis, explain
from dslc.runtime.model.solution import Solution
from dslc.runtime.numpy.layer import NumpyLayer
from dslc.runtime.numpy.namespace import theta_of
from dslc.status import Status

LEADING = ("instance", "status", "objective")  # the first columns of a row for an instance
SHOWN = 30  # rows of a table
BESIDE = 8  # values that fit beside an instance's status
DECIMALS = 6  # of a value in a table, beyond which an interior-point solution is noise
STEP_SECONDS = 0.25  # batches double until one takes this long, so that the progress bar moves
QUIET_SECONDS = 0.5  # a search that is done by then shows no progress of its own


@dataclass(frozen=True)
class Result:
    """One instance. Without a point it has only a status."""

    instance: int | str  # its label, or else its position
    status: str
    objective: float | None = None
    values: dict[str, Floats] | None = None
    duals: dict[str, Floats] | None = None
    gap: float | None = None
    timed_out: bool = False
    diagnosis: Diagnosis | None = None

    def to_json(self, labels: dict[str, object]) -> str:
        arrays = {"values": self.values, "duals": self.duals}
        gap = {} if self.gap is None else {"gap": self.gap if self.gap < math.inf else None}
        found: dict[str, object] = {"status": self.status, "objective": self.objective, **arrays, **gap}
        if isinstance(self.instance, str):
            found["instance"] = self.instance
        if labels and self.values is not None:
            found["labels"] = labels
        if self.diagnosis and self.diagnosis.status == Status.INFEASIBLE:
            found["conflict"] = self.diagnosis.conflict
        elif self.diagnosis:
            found["ray"] = self.diagnosis.ray
        return _json(found)

    def flat(self) -> list[float]:
        return [value for array in (self.values or {}).values() for value in array.ravel().tolist()]


def _json(value: object) -> str:
    """orjson writes arrays ten times faster, but only `json` escapes all that a terminal might obey."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray):  # the copy is in C order
        return orjson.dumps(value.copy(), option=orjson.OPT_SERIALIZE_NUMPY).decode().replace(",", ", ")
    return json.dumps(value)


def solve_all(
    layer: NumpyLayer, program: Program, instances: Instances
) -> tuple[list[Result], list[Solution]]:
    """A result for each instance, and the solutions of the batches that they were solved in."""
    results: list[Result] = []
    solutions = []
    names = instances.labels or range(instances.count)
    step = 1 if program.form.integer.any() else 16
    with terminal.progress_bar("solving", instances.count) as update:

        def show_search(cost: float, gap: float) -> None:
            if (seconds := time.monotonic() - began) >= QUIET_SECONDS:
                best = -cost if program.maximise else cost
                found = f"best {best:.7g}, gap {gap:.3g}" if math.isfinite(best) else "no point yet"
                update(description=f"searching for {seconds:.0f} s: {found}", visible=True)

        while (start := len(results)) < instances.count:
            began = time.monotonic()
            chosen = slice(start, start + step) if instances.count > 1 else 0
            try:
                with watching(show_search):
                    solution = layer.solve(*(values[chosen] for values in instances.values))
            except InputError:
                layer.solve(*instances.values)  # this is refused too, and counts instances as the file does
                raise
            solutions.append(solution)
            results += _split(solution, program, names[start:])
            update(description="solving", completed=len(results))
            step *= 2 if time.monotonic() - began < STEP_SECONDS else 1
    return results, solutions


def with_causes(
    layer: NumpyLayer, results: Sequence[Result], instances: Instances, every: bool
) -> list[Result]:
    """Diagnose `every` infeasible or unbounded instance, or only the first."""
    results = list(results)
    failed = [k for k, result in enumerate(results) if Status[result.status.upper()] in WITH_A_CAUSE]
    for k in failed if every else failed[:1]:
        theta = theta_of(layer.program, [values[k] for values in instances.values])
        status = Status[results[k].status.upper()]
        results[k] = replace(results[k], diagnosis=explain(layer.model, theta, status, layer.time_limit))
    return results


def labels_of(program: Program) -> dict[str, object]:
    """For JSON: the labels of each axis of the values and the duals that have any. Empty if none has."""
    groups: dict[str, Sequence[Variable | Constraint]] = {
        "values": _outputs(program),
        "duals": program.constraints,
    }
    labels: dict[str, object] = {
        key: {item.name: item.labels for item in items if any(item.labels)} for key, items in groups.items()
    }
    return labels if any(labels.values()) else {}


def show_causes(results: Sequence[Result], every: bool) -> None:
    for result in results:
        if result.diagnosis:
            heading = [f"\nIn instance {result.instance}:"] * (len(results) > 1)
            terminal.say("\n".join([*heading, *result.diagnosis.cause(every)]))


def _outputs(program: Program) -> list[Variable]:
    return [program.variables[k] for k in program.outputs]


def _split(solution: Solution, program: Program, names: Sequence[int | str]) -> Iterator[Result]:
    statuses = solution.status.reshape(-1).tolist()

    def arrays(items: Sequence[Variable | Constraint], parts: Sequence[Floats]) -> dict[str, Floats]:
        return {item.name: part.reshape(len(statuses), *item.shape) for item, part in zip(items, parts)}

    values = arrays(_outputs(program), [solution.values] if program.bare else solution.values)
    duals = None if solution.duals is None else arrays(program.constraints, solution.duals)
    objectives, gaps, timed_out = (
        numbers.reshape(-1).tolist() for numbers in (solution.objective, solution.gap, solution.timed_out)
    )
    for k, status in enumerate(map(Status, statuses)):
        result = Result(names[k], status.name.lower(), timed_out=timed_out[k])
        if status in (Status.OPTIMAL, Status.FEASIBLE):
            own = [named and {name: array[k] for name, array in named.items()} for named in (values, duals)]
            result = replace(result, objective=objectives[k], values=own[0], duals=own[1], gap=gaps[k])
        yield result


def shows_gaps(layer: NumpyLayer, results: Sequence[Result]) -> bool:
    """Whether a search may have ended short of the optimum. Otherwise a gap would only ever be 0."""
    limited = layer.program.form.integer.any() and (layer.gap or layer.time_limit)
    return bool(limited) or any(result.gap for result in results)


def _headings(program: Program) -> list[str]:
    return [
        entry_name(variable.name, index, variable.labels)
        for variable in _outputs(program)
        for index in np.ndindex(variable.shape)
    ]


def _rounded(values: Floats) -> Floats:
    """Values without their noise. An array that is small throughout keeps more decimals."""
    small = 1e-7 < abs(values).max(initial=0) < 1e-3
    return np.round(values, 2 * DECIMALS if small else DECIMALS) + 0.0


def show_one(result: Result, program: Program, every: bool, with_gaps: bool) -> None:
    terminal.say(f"status: {result.status}")
    if result.objective is not None:
        terminal.say(f"objective: {_rounded(np.array(result.objective)):.7g}")
        if with_gaps:
            terminal.say(f"gap: {result.gap:.3g}")
    groups = ("Values", _outputs(program), result.values), ("Duals", program.constraints, result.duals)
    for title, items, arrays in groups:
        rows = []
        hidden = 0
        for item in items if arrays else ():
            values = _rounded(np.asarray((arrays or {})[item.name]))
            few = every or values.size <= SHOWN
            indices = list(np.ndindex(values.shape)) if few else list(map(tuple, np.argwhere(values)[:SHOWN]))
            rows += [(entry_name(item.name, index, item.labels), float(values[index])) for index in indices]
            hidden += values.size - len(indices)
        note = f"{hidden:,} more entries are 0 or past the first {SHOWN}; --all shows them." if hidden else ""
        terminal.show_table(title, ("name", "value"), rows, note)


def show_many(results: Sequence[Result], program: Program, every: bool, with_gaps: bool) -> None:
    few = sum(int(np.prod(variable.shape)) for variable in _outputs(program)) <= BESIDE
    last = ["gap"] if with_gaps else []
    narrow = few and terminal.fits([*LEADING, *_headings(program), *last])
    headings = _headings(program) if narrow else []
    rows = []
    for result in results if every else results[:SHOWN]:
        numbers = [] if result.objective is None else [result.objective, *(result.flat() if narrow else [])]
        cells: list[object] = [float(_rounded(np.array(number))) for number in numbers]
        gap = [float(f"{result.gap:.3g}")] if with_gaps and numbers else []
        rows.append((result.instance, result.status, *cells, *gap))
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(r.status for r in results).items())
    terminal.say(f"{len(results):,} instances: {counts}")
    note = (
        ""
        if narrow and len(rows) == len(results)
        else "--json or -o FILE.csv gives every value of every instance."
    )
    terminal.show_table("Instances", (*LEADING, *headings, *last), rows, note)


def wide_rows(results: Sequence[Result], program: Program, with_gaps: bool) -> Iterator[Sequence[object]]:
    """The headings, and a row for each instance."""
    headings = _headings(program)
    yield [*LEADING, *headings, *["gap"] * with_gaps]
    for result in results:
        values: Sequence[object] = result.flat() if result.values else [""] * len(headings)
        yield [result.instance, result.status, result.objective, *values, *[result.gap] * with_gaps]

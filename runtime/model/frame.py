"""A solution as one tidy table, with a row for each entry of each variable and constraint."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dslc.errors import InputError
from dslc.program import NO_LIMIT, Floats, Program
from dslc.program.instance import with_one
from dslc.program.names import entry_labels, starts_of
from dslc.program.parts import slack_rows
from dslc.program.recovery import stated_of
from dslc.status import Status

COLUMNS = ("instance", "kind", "name", "label", "value", "dual", "slack")


class Numbers(NamedTuple):
    """What the table is worked out from. Each has a row for each instance."""

    theta: Floats
    variables: Floats  # as `Program.primal` gives them
    multipliers: Floats  # NaN without an optimum, and no columns for a model with integers
    status: Floats
    objective: Floats
    violation: Floats
    slacks: dict[int, Floats]  # of the constraints that have a node for it, by position


def tidy(program: Program, numbers: Numbers, instances: Sequence[Any] | None) -> dict[str, NDArray[Any]]:
    """The `COLUMNS`. An instance's first row is its objective, with its status for a label."""
    count = len(numbers.theta)
    names = np.arange(count) if instances is None else np.fromiter(instances, object)
    if len(names) != count:
        raise InputError(f"got {len(names)} names for {count} instances")
    entries = program.output_entries()
    values = np.exp(numbers.variables) if program.geometric else numbers.variables
    duals, reduced_costs = _duals(program, numbers)
    outputs = [program.variables[k] for k in program.outputs]
    violated = bool((numbers.violation > 0).any())

    heads = [("objective", "objective", ""), *[("violation", "violation", "")] * violated]
    heads += [
        (kind, item.name, label)
        for kind, items in (("variable", outputs), ("constraint", program.constraints))
        for item in items
        for label in entry_labels(item)
    ]
    texts = np.tile(np.array(heads, object), (count, 1))
    texts[:: len(heads), 2] = [Status(int(status)).name.lower() for status in numbers.status]

    table = np.full((3, count, len(heads)), nan)
    of_variables = slice(1 + violated, 1 + violated + len(entries))
    of_constraints = slice(of_variables.stop, None)
    table[0, :, 0] = numbers.objective
    table[0, :, 1 : 1 + violated] = numbers.violation[:, None]
    table[0, :, of_variables] = values[:, entries]
    table[1, :, of_variables] = reduced_costs[:, entries]
    table[1, :, of_constraints] = duals
    table[2, :, of_constraints] = _slacks(program, numbers)
    return dict(zip(COLUMNS, [names.repeat(len(heads)), *texts.T, *table.reshape(3, -1) + 0.0]))


def _duals(program: Program, numbers: Numbers) -> tuple[Floats, Floats]:
    """Those of the constraints, and the reduced costs."""
    count = len(numbers.theta)
    if program.form.integer.any():
        return np.full((count, program.dual.shape[0]), nan), np.full(numbers.variables.shape, nan)
    known = with_one(np.hstack([numbers.multipliers, numbers.theta]))
    duals = (program.dual @ known).T
    clipped = np.repeat([c.inequality for c in program.constraints], np.diff(starts_of(program.constraints)))
    duals = np.where(clipped, np.maximum(duals, 0.0), duals)
    at_bounds = np.maximum(stated_of(program).bound_duals @ known, 0.0).T
    reduced_costs = (at_bounds[:, ::2] - at_bounds[:, 1::2]) * (-1.0 if program.maximise else 1.0)
    failed = numbers.status != Status.OPTIMAL
    duals[failed] = reduced_costs[failed] = nan
    return duals, reduced_costs


def _slacks(program: Program, numbers: Numbers) -> Floats:
    """How far each inequality is from binding, and minus the amount by which an equation is off."""
    count, constraints = len(numbers.theta), program.dual.shape[0]
    slacks = np.full((constraints, count), nan)
    stated = program.stated
    if stated is None or program.geometric:
        return slacks.T
    form = stated.form
    m, known = form.b.shape[0], with_one(numbers.theta)
    # A column that stands for a function stays NaN, and so does any row that holds it.
    x = np.full((form.c.shape[0], count), nan)
    x[len(x) - form.slacks :] = 0.0
    recovery = stated.primal[:, :-1].tocoo()
    x[recovery.coords[1]] = numbers.variables.T[recovery.coords[0]] / recovery.data[:, None]
    residuals = -(form.b @ known)
    np.add.at(residuals, form.A.rows, (form.A.values @ known) * x[form.A.columns])

    row_of = slack_rows(form)
    equations = np.setdiff1d(np.flatnonzero(stated.owners[:m] < constraints), row_of)
    bounds = np.flatnonzero(stated.owners[m:] < constraints)
    limits = form.bounds.limits[bounds] @ known
    room = form.bounds.signs[bounds, None] * residuals[row_of[form.bounds.columns[bounds]]] - limits
    conic = np.repeat([c.conic for c in program.constraints], np.diff(starts_of(program.constraints)))
    slacks[~conic.astype(bool)] = np.inf
    np.minimum.at(slacks, stated.owners[m + bounds], np.where(limits <= -NO_LIMIT, np.inf, room))
    slacks[stated.owners[equations]] = -abs(residuals[equations])
    starts = starts_of(program.constraints)
    for k, values in numbers.slacks.items():
        slacks[starts[k] : starts[k + 1]] = values.reshape(len(values), -1).T
    slacks[:, np.isnan(numbers.violation)] = nan
    return slacks.T

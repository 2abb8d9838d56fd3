"""Lower a `Model` to a `Program`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from dslc.compiler.canonical import canonicalise
from dslc.compiler.dependent import drop_dependent_rows
from dslc.compiler.model import Model
from dslc.compiler.nodes import dense
from dslc.compiler.origins import Origins, Provenance, blame
from dslc.compiler.package import package, survivors
from dslc.compiler.presolve import (
    drop_empty_rows,
    drop_fixed_columns,
    drop_loose_bounds,
    rows_to_bounds,
    share_slacks,
)
from dslc.compiler.reader import Reader
from dslc.compiler.stage import Stage
from dslc.compiler.trees import leaves
from dslc.program import Floats, Parameter, Program

PRESOLVE = (rows_to_bounds, share_slacks, drop_loose_bounds, drop_fixed_columns, drop_empty_rows)
# Fixing a column can give every pass more to do. A chain of such columns is followed only this far.
ROUNDS = 6

Step: TypeAlias = tuple[Callable[..., object], Stage]  # a pass, and what it left


@dataclass(frozen=True)
class Pass:
    """What one pass did: the size of the form after it, and where what it removed had come from."""

    name: str
    description: str
    rows: int
    columns: int
    bounds: int
    removed_rows: Origins
    removed_columns: Origins
    removed_bounds: Origins


@dataclass(frozen=True)
class Trace:
    """A program, the passes that changed it, and the origin of each row, column and bound of its form.

    The first pass is "canonicalise". The origin of a slack column is that of its row.
    """

    program: Program
    passes: tuple[Pass, ...]
    rows: Origins
    columns: Origins
    bounds: Origins


def lower(model: Model) -> Program:
    """Rewrite a model as min c'x + x'Qx/2 + terms, subject to Ax = b and bounds, all affine in theta."""
    return _lower(model)[0]


def trace(model: Model) -> Trace:
    """`lower`, with an account of how."""
    program, origins, steps = _lower(model)
    passes, before = [], steps[0][1]
    for rewrite, stage in steps:
        rows, columns, bounds = (int(marks.sum()) for marks in stage.marks())
        gone = (np.flatnonzero(old & ~new) for old, new in zip(before.marks(), stage.marks()))
        removed = map(Origins.take, origins, gone)
        passes.append(Pass(rewrite.__name__, rewrite.__doc__ or "", rows, columns, bounds, *removed))
        before = stage
    return Trace(program, tuple(passes), *map(Origins.take, origins, survivors(stage)))


@np.errstate(all="ignore")  # infinities and NaNs are looked for, and reported in the user's terms
def _lower(model: Model) -> tuple[Program, Provenance, list[Step]]:
    # A variable's bounds may hold parameters.
    limits = [*model.problem.constraints, *leaves([model.problem.objective])[1], *model.variables]
    constraining, variables = leaves(limits)
    reader = Reader(model.parameters, variables)
    canonical = canonicalise(model, reader, variables)
    steps = _presolve(canonical.stage)
    form, primal, dual, inputs = package(steps[-1][1], canonical.theta)

    ids, place = {p.id for p in constraining}, {variable.id: k for k, variable in enumerate(variables)}
    parameters = tuple(_parameter(model, reader, p, p.id in ids) for p in model.parameters)
    conditions = canonical.theta.conditions()
    graph, position = reader.graph.extract([*inputs, *(c.node for c in conditions), canonical.objective])
    program = Program(
        name=model.name,
        parameters=parameters,
        variables=canonical.variables,
        constraints=canonical.constraints,
        outputs=tuple(place[variable.id] for variable in model.variables),
        bare=model.bare,
        maximise=isinstance(model.problem.objective, cp.Maximize),
        graph=graph,
        inputs=tuple(position[node] for node in inputs),
        objective=position[canonical.objective],
        conditions=tuple(replace(c, node=position[c.node]) for c in conditions),
        form=form,
        primal=primal,
        dual=dual,
    )
    return program, canonical.origins, steps


def _presolve(first: Stage) -> list[Step]:
    steps: list[Step] = [(canonicalise, first)]

    def run(rewrite: Callable[[Stage], Stage | None]) -> bool:
        if stage := rewrite(steps[-1][1]):
            steps.append((rewrite, stage))
        return stage is not None

    for _ in range(ROUNDS):
        changed = [rewrite for rewrite in PRESOLVE if run(rewrite)]
        if drop_fixed_columns not in changed:
            break
    run(drop_dependent_rows)
    return steps


def _parameter(model: Model, reader: Reader, parameter: cp.Parameter, constrains: bool) -> Parameter:
    with blame(parameter):
        leaf = reader.leaf(parameter)
    ends: list[Floats | None] = []
    for side, limits in ((1.0, leaf.lower), (-1.0, leaf.upper)):
        candidates = [
            np.full(parameter.shape, -np.inf),
            *(side * dense(reader.graph.value(k)) for k in limits),
        ]
        tightest = np.where(leaf.pattern, np.max(candidates, axis=0), 0.0)
        uniform = tightest.size > 0 and (tightest == tightest.flat[0]).all()
        end = np.asarray(side * (tightest.flat[0] if uniform else tightest) + 0.0)
        ends.append(None if np.isneginf(tightest).all() else end)
    labels, default = model.labels.get(parameter.id, ()), model.defaults.get(parameter.id)
    integer = leaf.integer if leaf.integer.any() else None
    lower, upper = ends
    return Parameter(
        parameter.name(), parameter.shape, labels, default, lower, upper, integer, leaf.structure, constrains
    )

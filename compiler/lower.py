"""Lower a `Model` to a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from dslc.compiler.canonical.form import canonicalise
from dslc.compiler.frontend.model import Model
from dslc.compiler.frontend.reader import Reader
from dslc.compiler.frontend.trees import leaves
from dslc.compiler.nodes import dense
from dslc.compiler.origins import Origins, Provenance, blame
from dslc.compiler.presolve.dependent import drop_dependent_rows
from dslc.compiler.presolve.package import package, survivors
from dslc.compiler.presolve.reductions import (
    drop_empty_rows,
    drop_fixed_columns,
    drop_loose_bounds,
    rows_to_bounds,
    share_slacks,
)
from dslc.compiler.stage import Stage
from dslc.program import Flags, Floats, Parameter, Program

PRESOLVE = (rows_to_bounds, share_slacks, drop_loose_bounds, drop_fixed_columns, drop_empty_rows)
# Fixing a column can give every pass more to do. A chain of such columns is followed only this far.
ROUNDS = 6

Step: TypeAlias = tuple[Callable[..., object], tuple[Flags, ...]]  # a pass, and the marks that it left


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
    program, origins, steps, last = _lower(model)
    passes = []
    for (_, before), (rewrite, after) in pairwise([steps[0], *steps]):
        rows, columns, bounds = (int(marks.sum()) for marks in after)
        removed = (some.take(np.flatnonzero(old & ~new)) for some, old, new in zip(origins, before, after))
        passes.append(Pass(rewrite.__name__, rewrite.__doc__ or "", rows, columns, bounds, *removed))
    return Trace(program, tuple(passes), *map(Origins.take, origins, survivors(last)))


@np.errstate(all="ignore")  # infinities and NaNs are looked for, and reported in the user's terms
def _lower(model: Model) -> tuple[Program, Provenance, list[Step], Stage]:
    # A variable's bounds may hold parameters.
    limits = [*model.problem.constraints, *leaves([model.problem.objective])[1], *model.variables]
    constraining, variables = leaves(limits)
    reader = Reader(model.parameters, variables)
    stage, canonical = canonicalise(model, reader, variables)
    steps: list[Step] = [(canonicalise, stage.marks())]
    for rewrite, stage in _presolve(stage):  # noqa: B020
        steps.append((rewrite, stage.marks()))
    form, primal, dual, inputs = package(stage, canonical.theta)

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
    return program, canonical.origins, steps, stage


def _presolve(stage: Stage) -> Iterator[tuple[Callable[[Stage], Stage | None], Stage]]:
    """Each pass that finds something, and what it leaves."""
    for _ in range(ROUNDS):
        fixed = False
        for rewrite in PRESOLVE:
            if smaller := rewrite(stage):
                stage, fixed = smaller, fixed or rewrite is drop_fixed_columns
                yield rewrite, stage
        if not fixed:
            break
    if smaller := drop_dependent_rows(stage):
        yield drop_dependent_rows, smaller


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

"""Lower a `Model` to a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from dslc.compiler.canonical.form import canonicalise
from dslc.compiler.frontend.model import Model
from dslc.compiler.frontend.read import read
from dslc.compiler.origins import Origins, Provenance
from dslc.compiler.presolve.dependent import drop_dependent_rows
from dslc.compiler.presolve.package import needed_inputs, package, survivors
from dslc.compiler.presolve.reductions import (
    drop_empty_rows,
    drop_fixed_columns,
    drop_loose_bounds,
    rows_to_bounds,
    share_slacks,
)
from dslc.compiler.presolve.stated import as_stated, ownership, slack_nodes
from dslc.compiler.stage import Stage
from dslc.program import Flags, Program, Stated

PRESOLVE = (rows_to_bounds, share_slacks, drop_loose_bounds, drop_fixed_columns, drop_empty_rows)
# Fixing a column can give every pass more to do, so the passes repeat, at most this many times.
ROUNDS = 6

Step: TypeAlias = tuple[Callable[..., object], tuple[Flags, ...]]  # a pass, and `Stage.present` after it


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
    """Rewrite a model as min c'x + x'Qx/2 + terms, subject to Ax = b, bounds and cones."""
    return _lower(model)[0]


def trace(model: Model) -> Trace:
    """`lower`, with an account of how."""
    program, origins, steps, last = _lower(model)
    passes = []
    for (_, before), (rewrite, after) in pairwise([steps[0], *steps]):
        rows, columns, bounds = (int(flags.sum()) for flags in after)
        removed = (some.take(np.flatnonzero(old & ~new)) for some, old, new in zip(origins, before, after))
        passes.append(Pass(rewrite.__name__, rewrite.__doc__ or "", rows, columns, bounds, *removed))
    return Trace(program, tuple(passes), *map(Origins.take, origins, survivors(last)))


@np.errstate(all="ignore")  # infinities and NaNs are looked for, and reported in the user's terms
def _lower(model: Model) -> tuple[Program, Provenance, list[Step], Stage]:
    problem = read(model)
    stage, theta, origins = canonicalise(problem)
    inputs, slots = needed_inputs(stage, theta)
    slacks = {} if model.geometric else slack_nodes(problem, stage, origins)
    unreduced = as_stated(stage, origins)
    stated = (*package(unreduced, slots)[:2], *ownership(unreduced, origins))
    steps: list[Step] = [(canonicalise, stage.present())]
    for rewrite, stage in _presolve(stage):  # noqa: B020
        steps.append((rewrite, stage.present()))
    form, primal, dual = package(stage, slots)

    conditions, objective = theta.conditions(), problem.objective
    nodes = [*inputs, *(c.node for c in conditions), objective.written, *slacks.values()]
    graph, position = problem.graph.extract(nodes)
    constraints = [relation.declaration for relation in problem.relations]
    for k, node in slacks.items():
        constraints[k] = replace(constraints[k], slack=position[node])
    program = Program(
        name=model.name,
        parameters=problem.parameters,
        variables=tuple(unknown.declaration for unknown in problem.unknowns),
        constraints=tuple(constraints),
        outputs=problem.outputs,
        bare=model.bare,
        maximise=objective.maximise,
        graph=graph,
        inputs=tuple(position[node] for node in inputs),
        objective=position[objective.written],
        conditions=tuple(replace(c, node=position[c.node]) for c in conditions),
        form=form,
        primal=primal,
        dual=dual[: stage.constraints],
        geometric=model.geometric,
        stated=Stated(*stated, dual[stage.constraints :]),
    )
    return program, origins, steps, stage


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

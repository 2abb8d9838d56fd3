"""Lower a `Model` to a `Program`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from dslc.compiler.canonical import Canonical, canonicalise
from dslc.compiler.dependent import drop_dependent_rows
from dslc.compiler.model import Model
from dslc.compiler.nodes import dense
from dslc.compiler.origins import Origins
from dslc.compiler.presolve import (
    drop_empty_rows,
    drop_fixed_columns,
    drop_loose_bounds,
    rows_to_bounds,
    share_slacks,
)
from dslc.compiler.reader import Reader, blame, leaves
from dslc.compiler.stage import Stage, Step
from dslc.program import Affine, Flags, Floats, Parameter, Program, map_affines

PRESOLVE = (rows_to_bounds, share_slacks, drop_loose_bounds, drop_fixed_columns, drop_empty_rows)
# Fixing a column can give every pass more to do. A chain of such columns is followed only this far.
ROUNDS = 6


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
    return trace(model).program


@np.errstate(all="ignore")  # infinities and NaNs are looked for, and reported in the user's terms
def trace(model: Model) -> Trace:
    """`lower`, with an account of how."""
    _, variables = leaves([model.problem.objective, *model.problem.constraints, *model.variables])
    reader = Reader(model.parameters, variables)
    canonical = canonicalise(model, reader, variables)
    stage, passes = _presolve(canonical.stage)
    position = {variable.id: k for k, variable in enumerate(variables)}
    program = _package(model, reader, canonical, stage, tuple(position[v.id] for v in model.variables))
    return Trace(program, passes, stage.rows, stage.columns, stage.bounds)


def _presolve(stage: Stage) -> tuple[Stage, tuple[Pass, ...]]:
    none = stage.rows.take(np.zeros(0, np.int64))
    summary = "Atoms become rows, and inequalities get slacks."
    passes = [Pass("canonicalise", summary, *stage.sizes(), none, none, none)]

    def run(rewrite: Callable[[Stage], Step | None]) -> bool:
        nonlocal stage
        if step := rewrite(stage):
            removed, stage = stage.removed_by(step), stage.after(step)
            passes.append(Pass(rewrite.__name__, rewrite.__doc__ or "", *stage.sizes(), *removed))
        return step is not None

    for _ in range(ROUNDS):
        changed = [rewrite for rewrite in PRESOLVE if run(rewrite)]
        if drop_fixed_columns not in changed:
            break
    run(drop_dependent_rows)
    return stage, tuple(passes)


def _package(
    model: Model, reader: Reader, canonical: Canonical, stage: Stage, outputs: tuple[int, ...]
) -> Program:
    """Keep only the inputs and nodes that the final form needs."""
    theta, multipliers = canonical.theta, len(stage.rows) + len(stage.bounds)
    limits = [*model.problem.constraints, *leaves([model.problem.objective])[1]]  # variables may have bounds
    constraining = {parameter.id for parameter in leaves(limits)[0]}
    parameters = tuple(
        replace(_parameter(model, reader, p), constrains=p.id in constraining) for p in model.parameters
    )
    used = np.zeros(len(theta.inputs), bool)

    def mark(affine: Affine) -> Affine:
        used[theta.input_of[affine.indices[affine.indices < theta.size]]] = True
        return affine

    map_affines(stage.form, mark)
    mark(stage.dual[:, multipliers:])
    slots = np.append(used[theta.input_of[np.arange(theta.size)]], True)
    inputs = [node for node, needed in zip(theta.inputs, used) if needed]
    conditions = theta.conditions()
    graph, position = reader.graph.extract([*inputs, *(c.node for c in conditions), canonical.objective])
    return Program(
        name=model.name,
        parameters=parameters,
        variables=canonical.variables,
        constraints=canonical.constraints,
        outputs=outputs,
        bare=model.bare,
        maximise=isinstance(model.problem.objective, cp.Maximize),
        graph=graph,
        inputs=tuple(position[node] for node in inputs),
        objective=position[canonical.objective],
        conditions=tuple(replace(c, node=position[c.node]) for c in conditions),
        form=map_affines(stage.form, lambda affine: _tidy(affine, slots)),
        primal=_tidy(stage.primal, np.ones(stage.primal.shape[1], bool)),
        dual=_tidy(stage.dual, np.r_[np.ones(multipliers, bool), slots]),
    )


def _tidy(matrix: csr_array, columns: Flags) -> csr_array:
    """Some columns of a matrix, with sorted indices and no stored zeros."""
    tidy = csr_array(matrix if columns.all() else matrix[:, np.flatnonzero(columns)], dtype=float)
    tidy.sum_duplicates()
    tidy.eliminate_zeros()
    return tidy


def _parameter(model: Model, reader: Reader, parameter: cp.Parameter) -> Parameter:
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
    return Parameter(
        parameter.name(), parameter.shape, labels, default, ends[0], ends[1], integer, leaf.structure
    )

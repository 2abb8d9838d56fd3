"""A model whose constraints may be violated, by amounts that are new columns. Declared limits still hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import (
    Affine,
    Bounds,
    Cone,
    Constraint,
    Floats,
    Form,
    Indices,
    Matrix,
    Node,
    Program,
    Stated,
)
from dslc.program.names import starts_of
from dslc.program.parts import cone_rows, constraints_of, slack_rows
from dslc.program.recovery import stated_of
from dslc.runtime.ipm.relaxation import with_more_inputs


def elastic_programs(program: Program) -> tuple[Program, Program]:
    """One that minimises the violation, and one that adds it to the objective at a price.

    For both, theta ends in that price, and `primal` gives the variables and then the violation.
    """
    stated = stated_of(program)
    form, price = with_more_inputs(stated.form, 1)
    rows, columns, values = _amounts(stated, program.constraints)
    count = int(columns.max(initial=-1)) + 1
    own, width = form.c.shape[0] - form.slacks, form.c.shape[1]

    def moved(columns: Indices) -> Indices:
        return columns + count * (columns >= own)

    def constants(numbers: Floats) -> Affine:
        return sparse.hstack([sparse.csr_array((len(numbers), width - 1)), numbers[:, None]], format="csr")

    def with_costs(form: Form, cost: Affine) -> Form:
        c = sparse.vstack([form.c[:own], cost[np.zeros(count, int)], form.c[own:]], format="csr")
        return replace(
            form, c=c, A=A, bounds=bounds, integer=np.insert(form.integer, own, np.zeros(count, bool))
        )

    rows, columns = np.r_[form.A.rows, rows], np.r_[moved(form.A.columns), own + columns]
    order = np.lexsort((rows, columns))
    A = Matrix(rows[order], columns[order], sparse.vstack([form.A.values, constants(values)], "csr")[order])
    bounded = np.r_[moved(form.bounds.columns), own + np.arange(count)]
    limits = sparse.vstack([form.bounds.limits, sparse.csr_array((count, width))], "csr")
    order = bounded.argsort(kind="stable")
    bounds = Bounds(bounded[order], np.r_[form.bounds.signs, np.ones(count)][order], limits[order])

    primal = stated.primal
    total = sparse.csr_array(np.ones((1, count)))
    primal = sparse.block_array([[primal[:, :own], None, primal[:, own:]], [None, total, None]], format="csr")
    least = with_costs(constraints_of(form), constants(np.ones(1)))
    graph = (*program.graph, Node("constant", (1,), data=np.ones(1)))  # it stands for the price
    program = replace(program, graph=graph, inputs=(*program.inputs, len(graph) - 1), primal=primal)
    return replace(program, form=least), replace(program, form=with_costs(form, price))


def _amounts(stated: Stated, constraints: Sequence[Constraint]) -> tuple[Indices, Indices, Floats]:
    """The rows, columns and values of the new entries of A.

    An equation gets an amount for each side, and an inequality one for all its rows. A cone gets one that
    moves its slacks inwards.
    """
    form = stated.form
    m, row_of = form.b.shape[0], slack_rows(form)
    gives_way = np.repeat([not c.is_limit for c in constraints], np.diff(starts_of(constraints)))
    soft = np.isin(stated.owners, np.flatnonzero(gives_way))
    equations = np.setdiff1d(np.flatnonzero(soft[:m]), row_of)
    bounds = np.flatnonzero(soft[m:] & (row_of[form.bounds.columns] >= 0))
    sizes = form.cones.sizes
    points = (Cone(kind).interior_point(size) for kind, size in zip(form.cones.kinds, sizes))
    inwards = np.concatenate([np.zeros(0), *points])
    entries = np.flatnonzero(soft[cone_rows(form)] & (inwards != 0))
    blocks = [
        (equations, equations, np.ones(len(equations))),
        (equations, equations, -np.ones(len(equations))),
        (row_of[form.bounds.columns[bounds]], stated.owners[m + bounds], form.bounds.signs[bounds]),
        (cone_rows(form)[entries], np.arange(len(sizes)).repeat(sizes)[entries], inwards[entries]),
    ]
    rows, keys, values = map(np.concatenate, zip(*blocks))
    block = np.arange(len(blocks)).repeat([len(block[0]) for block in blocks])
    return rows, np.unique(block * (keys.max(initial=0) + 1) + keys, return_inverse=True)[1], values

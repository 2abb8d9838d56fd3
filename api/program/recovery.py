"""A stand-in for `Program.stated` for a file of format version 1, which holds only the presolved form."""

import numpy as np
from scipy import sparse

from dslc.program import Program, Stated
from dslc.program.parts import slack_rows


def stated_of(program: Program) -> Stated:
    return program.stated or _recovered(program)


def _recovered(program: Program) -> Stated:
    """A row or a bound belongs to the constraint whose dual it gives. Other bounds are their variables'."""
    form = program.form
    bounds = form.bounds
    rows = form.b.shape[0]
    multipliers = rows + len(bounds.columns)
    constraints = program.dual.shape[0]
    variables = program.primal.shape[0]
    unowned = constraints + variables

    entries, columns = program.primal[:, :-1].tocoo().coords
    owner_of_column = np.full(form.c.shape[0], unowned)
    owner_of_column[columns] = constraints + entries
    owners = np.concatenate([np.full(rows, unowned), owner_of_column[bounds.columns]])

    entries, columns = program.dual[:, :multipliers].tocoo().coords
    alone = np.bincount(entries)[entries] == 1  # a longer sum is the dual of a row that presolve removed
    for chosen in (~alone, alone):
        owners[columns[chosen]] = entries[chosen]

    row = slack_rows(form)[bounds.columns]
    owners[row[row >= 0]] = owners[rows:][row >= 0]
    own = np.flatnonzero((owners[rows:] >= constraints) & (owners[rows:] < unowned))
    sides = 2 * (owners[rows + own] - constraints) + (bounds.signs[own] < 0)
    shape = 2 * variables, program.dual.shape[1]
    bound_duals = sparse.csr_array((np.ones(len(own)), (sides, rows + own)), shape)
    return Stated(form, program.primal, owners, ("a function",), bound_duals)

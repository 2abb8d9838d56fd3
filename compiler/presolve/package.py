"""Write the last stage as a `Form`: number afresh what the passes left, and the slots that it uses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.stage import Stage, marked
from dslc.program import Affine, Bounds, Form, Indices, Matrix, Terms


def survivors(stage: Stage) -> tuple[Indices, Indices, Indices]:
    """The rows, columns and bounds that are left, in the form's order."""
    rows, columns, bounds = map(np.flatnonzero, stage.present())
    return rows, columns, bounds[stage.bounded[bounds].argsort(kind="stable")]


def needed_inputs(first: Stage, theta: Theta) -> tuple[list[int], Indices]:
    """The inputs of theta that the first stage uses, and each slot's place among theirs. No pass adds one."""
    curves = first.curves
    numbers = first.offset, first.c, first.Q, curves.weights, curves.shifts, first.A, first.b, first.limits
    input_of = theta.input_of[np.arange(theta.size)]
    used = marked(len(theta.inputs), input_of[marked(theta.size + 1, *(part.slot for part in numbers))[:-1]])
    inputs = [node for node, needed in zip(theta.inputs, used) if needed]
    return inputs, _numbers(theta.size, np.flatnonzero(used[input_of]))


def package(stage: Stage, new_slot: Indices) -> tuple[Form, csr_array, csr_array]:
    """The form, and the stage's maps `primal` and `dual` as a `Program` holds them."""
    m, n = stage.A.size, stage.c.size
    rows, columns, bounds = survivors(stage)
    new_row, new_column = _numbers(m, rows), _numbers(n, columns)
    multipliers = np.concatenate([rows, m + bounds])
    new_multiplier = _numbers(m + len(stage.signs), multipliers)

    slacked, curves = np.flatnonzero(stage.slack >= 0), stage.curves
    slacks = Biaffine.simple(len(slacked), slacked, value=-1.0).sum_into(stage.slack[slacked], n)
    A, Q = stage.A.transposed(n) + slacks, stage.Q.transposed(n)
    c, b, limits = stage.c.take(columns), stage.b.take(rows), stage.limits.take(bounds)
    offset = stage.offset + (stage.c * stage.fixed).total() if stage.fixed.any() else stage.offset

    width = new_slot[ONE] + 1

    def affine(vector: Biaffine) -> Affine:
        return _csr(vector, new_slot[vector.slot], width)

    def matrix(transposed: Biaffine, new: Indices) -> Matrix:
        first = np.ones(len(transposed.entry), bool)
        first[1:] = (np.diff(transposed.entry) | np.diff(transposed.column)) != 0
        values = replace(transposed, size=int(first.sum()), entry=first.cumsum() - 1)
        return Matrix(new[transposed.column[first]], new_column[transposed.entry[first]], affine(values))

    form = Form(
        offset=affine(offset),
        c=affine(c),
        Q=matrix(Q, new_column),
        terms=Terms(
            new_column[curves.columns],
            curves.curves,
            curves.powers,
            affine(curves.weights),
            affine(curves.shifts),
        ),
        A=matrix(A, new_row),
        b=affine(b),
        bounds=Bounds(new_column[stage.bounded[bounds]], stage.signs[bounds], affine(limits)),
        integer=stage.integer[columns],
        slacks=len(slacked),
        cones=stage.cones,
    )
    # A variable's entry is one column at most, and a fixed column is a multiple of the constant.
    primal = stage.primal
    primal = replace(primal, value=primal.value * np.where(stage.has_column, 1.0, stage.fixed)[primal.column])
    primal, dual = primal.nonzero(), stage.dual
    places = new_multiplier[dual.column] + np.where(dual.column == ONE, new_slot[dual.slot], 0)
    return (
        form,
        _csr(primal, new_column[primal.column], len(columns) + 1),
        _csr(dual, places, len(multipliers) + width),
    )


def _numbers(size: int, kept: Indices) -> Indices:
    """Each position's place among those kept. The others, and ONE, get the place after them."""
    places = np.full(size + 1, len(kept))
    places[kept] = np.arange(len(kept))
    return places


def _csr(vector: Biaffine, places: Indices, width: int) -> csr_array:
    """A row for each entry, with each term at its place."""
    starts = np.zeros(vector.size + 1, np.int32)
    np.bincount(vector.entry, minlength=vector.size).cumsum(out=starts[1:])
    matrix = csr_array((vector.value.copy(), places.astype(np.int32), starts), (vector.size, width))
    matrix.sort_indices()
    return matrix

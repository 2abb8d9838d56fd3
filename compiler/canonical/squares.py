"""Second-order cones for the squares and quadratic forms that rows hold.

The squares that a row adds up share one cone, so `sum_squares(x) + square(y) <= r` costs no more than a norm.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine, groups, ranges
from dslc.compiler.canonical.draft import Draft, Rows, Squares
from dslc.compiler.stage import marked
from dslc.program import Cone, Cones, Floats, Indices

# Squares that are in more rows than this get a cone each, and are not copied into every row's cone.
COPIES = 2


def define_squares(draft: Draft, first_block: int = 0) -> None:
    """Define the draft's `squares`, which only the blocks of rows from `first_block` on may hold."""
    if not draft.squares:
        return
    known = Squares.join(draft.squares)
    place = np.full(draft.roles.size, -1)  # of each column among those known
    place[known.columns] = np.arange(len(known.columns))
    # The argument of a square may hold squares, so the new cones' rows take a turn too.
    while blocks := draft.rows[first_block:]:
        place = np.append(place, np.full(draft.roles.size + 1 - len(place), -1))
        rows = Biaffine.join([block.vector for block in blocks])
        rows, sums = _merge(draft, rows, known, place)
        starts = np.cumsum([0, *(block.vector.size for block in blocks)])
        draft.rows[first_block:] = [
            replace(block, vector=rows.take(np.arange(start, end)))
            for block, start, end in zip(blocks, starts, starts[1:])
        ]
        first_block = len(draft.rows)
        alone = np.unique(place[rows.column[rows.column < len(place)]])
        alone = alone[alone >= 0]
        place[known.columns[alone]] = -1
        _add_cones(draft, Squares.join([sums, known.take(alone)]), _limits(rows, draft.roles.size))
    draft.squares.clear()


def _merge(draft: Draft, rows: Biaffine, known: Squares, place: Indices) -> tuple[Biaffine, Squares]:
    """The rows with a new column for each sum of several squares, and what those columns stand for."""
    which = place[rows.column]
    at = np.flatnonzero(which >= 0)
    at = at[np.bincount(which[at])[which[at]] <= COPIES]
    weights = rows.value[at] * known.signs[which[at]]
    keys = rows.entry[at], rows.slot[at], (weights > 0).astype(np.int64)
    group = groups(*keys)[1]
    several = np.bincount(group)[group] > 1
    at, weights = at[several], weights[several]
    first, group = groups(*(key[several] for key in keys))

    leader, largest = rows.at(at[first]), np.zeros(len(first))
    np.maximum.at(largest, group, abs(weights))
    columns = draft.columns(draft.source_of[leader.column], draft.entry_of[leader.column]).column
    merged = replace(leader, column=columns, value=largest * np.sign(weights[first]))
    order = group.argsort(kind="stable")
    members = known.take(which[at[order]])
    bases = members.bases * np.sqrt(abs(weights) / largest[group])[order].repeat(members.counts)
    counts = np.bincount(group[order], members.counts, len(first)).astype(np.int64)
    rest = rows.where(~marked(len(rows.entry), at))
    return rest + merged, Squares(columns, np.ones(len(first)), counts, bases)


def _limits(rows: Biaffine, columns: int) -> Floats:
    """For each column, the size of a constant that a row compares it with, and otherwise 1."""
    linear = rows.column != ONE
    constant, shifts = rows.shift().constants()
    simple = (rows.count(linear) == 1) & constant & (shifts != 0)
    terms = rows.where(linear & (rows.slot == ONE) & simple[rows.entry])
    limits = np.full(columns, np.inf)
    np.minimum.at(limits, terms.column, abs(shifts[terms.entry] / terms.value))
    return np.where(np.isfinite(limits), limits, 1.0)


def _add_cones(draft: Draft, squares: Squares, limits: Floats) -> None:
    """|v|^2 <= t is the rotated cone (t / s, s, sqrt(2) v) for any s > 0. It is roundest if t is near s^2."""
    sources = draft.source_of[squares.columns]
    order = sources.argsort(kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1) if len(order) else ():
        some, count = squares.take(chosen), len(chosen)
        s = np.sqrt(limits[some.columns])
        t, shift = Biaffine.simple(count, some.columns, value=some.signs / s), Biaffine.simple(count, value=s)
        sizes = some.counts + 2
        heads = sizes.cumsum() - sizes
        places = np.concatenate([heads, heads + 1, ranges(heads + 2, some.counts)])
        vector = Biaffine.join([t, shift, some.bases * np.sqrt(2)]).sum_into(places, len(places))
        cones = Cones(np.full(count, Cone.ROTATED, np.int64), sizes, np.zeros(count))
        entries = draft.entry_of[some.columns].repeat(sizes)
        draft.add_rows(Rows(vector, True, int(sources[chosen[0]]), entries, cones))

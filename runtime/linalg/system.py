"""Setting up the linear solver: its `Structure` for a form, and the memory of a `System`."""

from collections.abc import Callable

import numpy as np

from dslc.program import Form, Indices
from dslc.runtime.linalg.analysis import Analysis, analyse
from dslc.runtime.linalg.coupling import Coupling
from dslc.runtime.linalg.elimination import Reduced, choose_elimination
from dslc.runtime.linalg.kkt import Pair, Sizes, Structure, System
from dslc.runtime.linalg.ldl import BUNDLE, Factor
from dslc.runtime.linalg.patterns import starts_of
from dslc.runtime.simd.memory import Vector, index, split


def make_structure(form: Form) -> tuple[Structure, Indices]:
    """Also gives the order in which the solver needs the entries of A."""
    elimination = choose_elimination(form)
    reduced, analysis, Q = elimination.reduced, analyse(elimination), form.Q
    rows = reduced.A.rows[analysis.entries]
    q_slots = np.full(len(Q.rows), -1, dtype=np.int32)
    q_slots[Q.rows != Q.columns] = analysis.slots(reduced.q_edges())
    structure = Structure(
        columns=form.c.shape[0] - form.cones.entries,
        column_starts=reduced.A.starts,
        rows=rows,
        q_starts=starts_of(np.bincount(Q.columns)),
        q_rows=index(Q.rows),
        unknowns=reduced.unknowns,
        exposed_rows=index(reduced.exposure() > 0),
        a_slots=analysis.slots(reduced.a_edges(rows)),
        q_slots=q_slots,
        coupling=_coupling(reduced, analysis) if len(reduced.blocks.sizes) else None,
        extras=reduced.first_extra,
        pattern=analysis.pattern,
    )
    return structure, analysis.entries


def _coupling(reduced: Reduced, analysis: Analysis) -> Coupling:
    blocks = reduced.blocks
    places = blocks.places(reduced.first_extra)
    slots, off_diagonal = -1 - places[0], places[0] != places[1]
    slots[off_diagonal] = analysis.slots(index(places[:, off_diagonal]))
    return Coupling(
        index(blocks.rows),
        starts_of(blocks.sizes),
        starts_of(blocks.lengths),
        index(blocks.low_rank),
        slots,
        blocks.extras,
    )


def make_system(
    structure: Structure, A: Vector, Q: Vector, sizes: Sizes, new: Callable[[int], Vector]
) -> System:
    """`new` gives a vector of zeros of some length."""
    n, m, unknowns = len(sizes.x), len(sizes.y), len(structure.pattern.order)

    def new_pair() -> Pair:
        return Pair(*split(new(n + m), n))

    factor = Factor(
        lower=new(len(structure.pattern.lower.unknowns)),
        diagonal=new(unknowns),
        floor=new(unknowns),
        pivots=new(unknowns),
        inverses=new(unknowns),
        panel=new(BUNDLE * unknowns),
    )
    return System(
        A=A,
        Q=Q,
        diagonal=new(n),
        G=new(len(structure.coupling.slots) if structure.coupling else 0),
        row_damping=new(m),
        right=new_pair(),
        sizes=sizes,
        column_regularisation=new(1),
        row_regularisation=new(1),
        extended=np.iscomplexobj(sizes.x),
        with_q=new(1),
        inverse=new(n),
        factor=factor,
        reduced=new(unknowns),
        error=new_pair(),
        trial=new_pair(),
    )

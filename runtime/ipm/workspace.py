"""The memory in which a thread runs the kernels."""

from dataclasses import fields, replace

import numpy as np

from dslc.program import Curve, Flags
from dslc.runtime.ipm.entries import UNMEASURED
from dslc.runtime.ipm.layout import Data, Pair, Plan, Point, Scalars, Work
from dslc.runtime.linalg.ldl import BUNDLE, Factor
from dslc.runtime.simd.memory import Numbers, Vector, extended_vector, index, vector


def _split(whole: Vector, *lengths: int) -> list[Vector]:
    """`whole`, then its parts of these lengths, then the rest."""
    return [whole, *np.split(whole, np.cumsum(lengths))]


def _probe(plan: Plan, shown: Flags | None) -> Numbers:
    """Curvature can cancel along the columns that Q couples, and those of a row that defines a residual."""
    n, m = len(plan.column_units), len(plan.row_units)
    coupled, curved = np.zeros((2, n), dtype=bool)
    curved[plan.term_columns] = curved[plan.q_rows] = True
    if not curved.any():
        return np.zeros(0)
    off_diagonal = plan.q_rows != plan.q_columns
    coupled[plan.q_rows[off_diagonal]] = coupled[plan.q_columns[off_diagonal]] = True
    columns = np.arange(n - plan.slacks).repeat(np.diff(plan.column_starts[: n - plan.slacks + 1]))
    rows = plan.rows[: len(columns)]

    def rows_with(chosen: Flags) -> Flags:
        return np.bincount(rows[chosen[columns]], minlength=m) > 0

    free = np.diff(plan.bound_starts) == 0
    coupled[columns[(rows_with(curved) & rows_with(free | ~curved))[rows]]] = True
    probe = coupled * np.cos(np.arange(1.0, n + 1) ** 2)
    if shown is not None:  # it does not matter where a hidden column rests, as at the flat foot of a power
        coupled[plan.term_columns[(plan.curves == Curve.POWER) & (plan.powers > 2)]] = True
        probe[coupled & ~shown] = UNMEASURED
    return probe if probe.any() else np.zeros(0)


def make_work(
    plan: Plan, width: int, inputs: int, outputs: int = 0, extended: bool = False, shown: Flags | None = None
) -> Work:
    """Memory for `width` instances at a time, with room for so many entries of theta and of the result."""
    n, m, bounds = len(plan.column_units), len(plan.row_units), len(plan.signs)
    terms, unknowns, scalars = len(plan.curves), len(plan.pattern.order), len(fields(Scalars)) - 1
    point_length = n + m + 2 * bounds

    def new(length: int) -> Vector:
        return extended_vector(length) if extended else vector(length, width)

    def data() -> Data:
        return Data(*_split(new(len(plan.data.constant)), 1, n, len(plan.q_rows), terms, terms, m, bounds))

    def point(memory: Vector) -> Point:
        return Point(*_split(memory, n, m, bounds))

    def pair(memory: Vector) -> Pair:
        return Pair(*_split(memory, n))

    state, numbers, best, slope, centre = _split(
        new(scalars + 2 * point_length + n + m), scalars, point_length, n + m
    )
    shared = not plan.varying_matrix
    return Work(
        width=width,
        extended=extended,
        stop=index([0]),
        probe=_probe(plan, shown),
        theta=new(inputs),
        data=replace(data(), A=plan.matrix) if shared else data(),
        limits=new(bounds),
        pins=new(n),
        ridges=new(terms),
        column_units=plan.column_units if shared else new(n),
        row_units=plan.row_units if shared else new(m),
        steady_column_units=plan.column_units if shared else new(n),
        steady_row_units=plan.row_units if shared else new(m),
        state=state,
        scalars=Scalars(*_split(numbers, *[1] * (scalars - 1))),
        best=point(best),
        slope=pair(slope),
        centre=point(centre),
        point=point(new(point_length)),
        gradient=new(n),
        curvature=new(n),
        dual_residual=new(n),
        primal_residual=new(m),
        bound_residual=new(bounds),
        diagonal=new(n),
        inverse=new(n),
        row_damping=new(m),
        factor=Factor(
            lower=new(len(plan.pattern.lower.unknowns)),
            diagonal=new(unknowns),
            floor=new(unknowns),
            pivots=new(unknowns),
            inverses=new(unknowns),
            panel=new(BUNDLE * unknowns),
        ),
        reduced=new(unknowns),
        right=pair(new(n + m)),
        error=pair(new(n + m)),
        correction=pair(new(n + m)),
        target=new(bounds),
        step=point(new(point_length)),
        spare=point(new(point_length)),
        samples=new(max(n, m + bounds + terms)),
        outputs=new(outputs),
        data_gradient=data(),
    )

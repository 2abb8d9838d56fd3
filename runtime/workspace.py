"""The memory in which a thread runs the kernels."""

from dataclasses import fields, replace

import numpy as np

from dslc.runtime.kernels.layout import Data, Pair, Plan, Point, Scalars, Work
from dslc.runtime.kernels.ldl import BUNDLE, Factor
from dslc.runtime.kernels.memory import Vector, vector


def _split(whole: Vector, *lengths: int) -> list[Vector]:
    """`whole`, then its parts of these lengths, then the rest."""
    return [whole, *np.split(whole, np.cumsum(lengths))]


def make_work(plan: Plan, width: int, inputs: int, outputs: int = 0) -> Work:
    """Memory for `width` instances at a time, with room for so many entries of theta and of the result."""
    n, m, bounds = len(plan.column_units), len(plan.row_units), len(plan.signs)
    terms, unknowns, scalars = len(plan.curves), len(plan.pattern.order), len(fields(Scalars)) - 1
    point_length = n + m + 2 * bounds

    def new(length: int) -> Vector:
        return vector(length, width)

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
        theta=new(inputs),
        data=replace(data(), A=plan.matrix) if shared else data(),
        limits=new(bounds),
        pins=new(n),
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

"""The memory in which a thread runs the kernels."""

from dataclasses import fields, replace

import numpy as np

from dslc.program import Cone, Curve, Flags
from dslc.runtime.cones.layout import Point
from dslc.runtime.cones.planning import make_scaling
from dslc.runtime.ipm.entries import UNMEASURED
from dslc.runtime.ipm.layout import (
    Amended,
    Data,
    Derivative,
    Directions,
    Estimates,
    Local,
    Path,
    Plan,
    Progress,
    Scalars,
    Scratch,
    Units,
    Work,
)
from dslc.runtime.linalg.elimination import coupled_columns
from dslc.runtime.linalg.kkt import Pair, Sizes
from dslc.runtime.linalg.system import make_system
from dslc.runtime.simd.memory import Numbers, Vector, extended_vector, index, split, vector


def _soft_columns(plan: Plan, shown: Flags | None) -> Numbers:
    """Curvature can cancel along the columns that Q couples, those of a row that defines a residual, and
    those in a norm."""
    n, m = len(plan.column_units), len(plan.row_units)
    curved = np.zeros(n, dtype=bool)
    curved[plan.term_columns] = curved[plan.q_rows] = True
    if not curved.any() and not plan.cones.curved:
        return np.zeros(0)
    coupled = coupled_columns(plan.q_rows, plan.q_columns, n)
    columns = np.arange(n - plan.slacks).repeat(np.diff(plan.column_starts[: n - plan.slacks + 1]))
    rows = plan.rows[: len(columns)]

    def rows_with(chosen: Flags) -> Flags:
        return np.bincount(rows[chosen[columns]], minlength=m) > 0

    free = np.diff(plan.cones.starts) == 0
    coupled[columns[(rows_with(curved) & rows_with(free | ~curved))[rows]]] = True
    if cones := plan.cones.curved:
        in_norm = np.isin(cones.kinds, (Cone.SECOND_ORDER, Cone.ROTATED)).repeat(
            np.diff(cones.coupling.starts)
        )
        coupled[columns[np.isin(rows, cones.coupling.rows[in_norm])]] = True
    probe: Numbers = coupled.astype(float) * np.cos(np.arange(1.0, n + 1) ** 2)
    if shown is not None:  # it does not matter where a hidden column rests, as at the flat foot of a power
        coupled[plan.term_columns[(plan.curves == Curve.POWER) & (plan.powers > 2)]] = True
        probe[coupled & ~shown] = UNMEASURED
    return probe if probe.any() else np.zeros(0)


def make_work(
    plan: Plan, width: int, inputs: int, outputs: int = 0, extended: bool = False, shown: Flags | None = None
) -> Work:
    """Memory for `width` instances at a time, with room for so many entries of theta and of the result."""
    n, m, slacks = len(plan.column_units), len(plan.row_units), len(plan.cones.signs)
    terms, point_length = len(plan.curves), n + m + 2 * slacks
    scalar_count, progress_count = len(fields(Scalars)) - 1, len(fields(Progress)) - 1

    def new(length: int) -> Vector:
        return extended_vector(length) if extended else vector(length, width)

    def new_data() -> Data:
        return Data(*split(new(len(plan.data.constant)), 1, n, len(plan.q_rows), terms, terms, m, slacks))

    def new_point(memory: Vector | None = None) -> Point:
        return Point(*split(new(point_length) if memory is None else memory, n, m, slacks))

    state, numbers, best, slope, centre = split(
        new(scalar_count + 2 * point_length + n + m), scalar_count, point_length, n + m
    )
    scalars, point = Scalars(*split(numbers, *[1] * (scalar_count - 1))), new_point()
    data = new_data() if plan.varying_matrix else replace(new_data(), A=plan.matrix)
    own, groups = plan.varying_matrix or plan.groups, plan.groups.count if plan.groups else 0
    units = Units(*map(new, (n, m, n, m))) if own else Units(*[plan.column_units, plan.row_units] * 2)
    sizes = Sizes(
        units.columns, units.rows, scalars.primal_scale, scalars.dual_scale, new(2), point.x, point.y
    )
    return Work(
        width=width,
        stop=index([0]),
        soft_columns=_soft_columns(plan, shown),
        theta=new(inputs),
        data=data,
        amended=Amended(limits=new(slacks), pins=new(n), ridges=new(terms)),
        units=units,
        own_units=units if own or (width == 1 and not extended) else None,
        estimates=Estimates(*split(new(5 * groups), *[groups] * 4)),
        state=state,
        scalars=scalars,
        best=new_point(best),
        path=Path(Pair(*split(slope, n)), new_point(centre)),
        point=point,
        local=Local(gradient=new(n), curvature=new(n), primal=new(m), dual=new(n), slack=new(slacks)),
        scaling=make_scaling(plan.cones, new),
        system=make_system(plan.kkt, data.A, data.Q, sizes, new),
        directions=Directions(new(slacks), new_point(), new_point(), new_point()),
        progress=Progress(*split(new(progress_count), *[1] * (progress_count - 1))),
        derivative=Derivative(new_point(), new_data()),
        scratch=Scratch(new(n), new(m), new(max(n, m + slacks + terms)), new(outputs)),
    )

"""Checking a `Program` that came from a file. Kernels index without checks, so they rely on all of this."""

from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dslc.program import Cone, Curve, Form, Matrix, Program, Stated


def validate(program: Program) -> None:
    """Raise ValueError unless the sizes agree and every index is in range."""
    graph = program.graph
    form = program.form
    nodes = [*program.inputs, program.objective, *(condition.node for condition in program.conditions)]
    nodes += [constraint.slack for constraint in program.constraints if constraint.slack is not None]
    _indices(np.array(nodes), len(graph), "the graph")
    _indices(np.array(program.outputs, dtype=int), len(program.variables), "the outputs")
    _require(not program.bare or len(program.outputs) == 1, "the outputs")
    inputs = sum(prod(graph[node].shape) for node in program.inputs)
    _validate_form(form, inputs + 1)

    columns = form.c.shape[0]
    multipliers = form.b.shape[0] + len(form.bounds.columns)
    values, duals = (
        sum(prod(item.shape) for item in group) for group in (program.variables, program.constraints)
    )
    _sparse(program.primal, (values, columns + 1), "the map to the variables")
    _sparse(program.dual, (duals, multipliers + inputs + 1), "the map to the duals")
    for constraint in program.constraints:
        _require(constraint.slack is None or graph[constraint.slack].shape == constraint.shape, "the slacks")
    if program.stated is not None:
        _validate_stated(program.stated, program, inputs + 1)
    for parameter in program.parameters:
        for array in (parameter.default, parameter.lower, parameter.upper, parameter.integer):
            if array is not None:
                np.broadcast_to(array, parameter.shape)


def _validate_stated(stated: Stated, program: Program, width: int) -> None:
    form = stated.form
    values = program.primal.shape[0]
    what = "the model as stated"
    _validate_form(form, width)
    _sparse(stated.primal, (values, form.c.shape[0] + 1), what)
    _sparse(stated.bound_duals, (2 * values, program.dual.shape[1]), what)
    _indices(stated.owners, program.dual.shape[0] + values + len(stated.functions), what)
    _require(len(stated.owners) == form.b.shape[0] + len(form.bounds.columns), what)
    _require(all(isinstance(name, str) for name in stated.functions), what)


def _validate_form(form: Form, width: int) -> None:
    columns = form.c.shape[0]
    rows = form.b.shape[0]
    terms = form.terms
    bounds = form.bounds
    _matrix(form.A, rows, columns, width, "A")
    _matrix(form.Q, columns, columns, width, "Q")
    _require((form.Q.rows <= form.Q.columns).all(), "Q")
    _indices(bounds.columns, columns, "the bounds")
    _require((np.diff(bounds.columns) >= 0).all() and (abs(bounds.signs) == 1).all(), "the bounds")
    _indices(terms.columns, columns, "the terms")
    _indices(terms.curves, len(Curve), "the terms")
    _require(bounds.signs.shape == bounds.columns.shape, "the bounds")
    _require(terms.curves.shape == terms.powers.shape == terms.columns.shape, "the terms")
    _require(form.integer.dtype == bool and form.integer.shape == (columns,), "the integer columns")
    _require(isinstance(form.slacks, int) and 0 <= form.slacks <= min(rows, columns), "the slacks")
    _validate_cones(form)
    lengths = [(form.offset, 1), (form.c, columns), (form.b, rows), (bounds.limits, len(bounds.columns))]
    for affine, length in [*lengths, (terms.weights, len(terms.columns)), (terms.shifts, len(terms.columns))]:
        _sparse(affine, (length, width), "the problem's data")


def _validate_cones(form: Form) -> None:
    (kinds, sizes, powers), A = (form.cones.kinds, form.cones.sizes, form.cones.powers), form.A
    _indices(kinds, len(Cone), "the cones")
    _indices(sizes, form.slacks + 1, "the cones")
    _require(kinds.shape == sizes.shape == powers.shape and form.cones.entries <= form.slacks, "the cones")
    orders = np.sqrt(2 * sizes).astype(int)
    fitting = {Cone.SECOND_ORDER: sizes, Cone.ROTATED: sizes, Cone.SEMIDEFINITE: orders * (orders + 1) // 2}
    _require((sizes == np.select([kinds == k for k in fitting], [*fitting.values()], 3)).all(), "the cones")
    _require((sizes > 1).all() and ((kinds != Cone.POWER) | (abs(powers - 0.5) < 0.5)).all(), "the cones")
    first = form.c.shape[0] - form.cones.entries
    own = A.columns >= first
    _require(np.array_equal(A.columns[own], np.arange(first, form.c.shape[0])), "the cones")
    _require(len(np.unique(A.rows[own])) == form.cones.entries, "the cones")


def _matrix(matrix: Matrix, rows: int, columns: int, width: int, what: str) -> None:
    _indices(matrix.rows, rows, what)
    _indices(matrix.columns, columns, what)
    _require(matrix.rows.shape == matrix.columns.shape, what)
    _require((np.diff(matrix.columns.astype(np.int64) * rows + matrix.rows) > 0).all(), what)
    _sparse(matrix.values, (len(matrix.rows), width), what)


def _indices(array: Any, limit: int, what: str) -> None:
    _require(array.dtype.kind == "i" and array.ndim == 1 and ((array >= 0) & (array < limit)).all(), what)


def _sparse(matrix: Any, shape: tuple[int, int], what: str) -> None:
    _require(isinstance(matrix, csr_array) and matrix.shape == shape, what)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"a size or an index does not fit in {what}")

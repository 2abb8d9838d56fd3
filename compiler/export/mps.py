"""One instance of a program as an MPS file, which HiGHS writes."""

from __future__ import annotations

import gzip
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import highspy
import numpy as np
import scipy.sparse as sp

from dslc.compiler.origins import Origin
from dslc.errors import InputError, ModelError
from dslc.program import Curve, Floats, Indices, Program

if TYPE_CHECKING:
    from dslc.program.instance import Instance

WHOLE = 1e-9  # a bound this near to an integer is that integer
SMALLEST = 1e-12  # HiGHS drops coefficients up to this size, and takes no lower setting
LONGEST_NAME = 240  # most readers stop at 255
KEYWORDS = re.compile(
    r"NAME|OBJ(SENSE|NAME)?|ROWS|COLUMNS|RHS(_V)?|RANGES?|BOUNDS?|SOS|SETS|ENDATA|M(AX|IN).*E|MAX|MIN|'MARKER'|"
    r"Q(UADOBJ|MATRIX|C?SECTION|CMATRIX)|CSECTION|DELAYEDROWS|MODELCUTS|USERCUTS|INDICATORS|GENCONS|PWL(OBJ|NAM|CON)",
    re.IGNORECASE,
)


def write_mps(
    path: Path,
    program: Program,
    instance: Instance,
    rows: Iterable[Origin] | None = None,
    by_label: bool = False,
) -> None:
    """Slack columns become the limits of their rows, and variables that presolve fixed come back as columns.

    `rows` says where each row came from. With `by_label`, an entry is named by its label alone.
    """
    form = program.form
    if (form.terms.curves != Curve.SQUARE).any():
        raise ModelError(
            "the objective has terms such as log, exp or a power other than 2, which an MPS file cannot hold"
        )
    if instance.cones.entries:
        raise ModelError(
            "the model has cones, from a norm or a curved constraint, which an MPS file cannot hold"
        )
    if program.geometric:
        raise ModelError("the model is a geometric program, which an MPS file cannot hold")
    n, sign = len(instance.c) - form.slacks, -1.0 if program.maximise else 1.0
    lower, upper = instance.b.copy(), instance.b.copy()
    slack_rows = instance.A[:, n:].indices
    lower[slack_rows], upper[slack_rows] = instance.lower[n:], instance.upper[n:]
    names, fixed = _columns(program, n, by_label)
    row_names = (
        [_entry(origin, by_label) for origin in rows] if rows else [f"row{i}" for i in range(len(lower))]
    )
    matrix = sp.hstack([instance.A[:, :n], sp.csc_array((len(lower), len(fixed)))], format="csr")

    # Readers want the bounds of an integer whole.
    least = np.where(form.integer, np.ceil(instance.lower - WHOLE), instance.lower)[:n]
    most = np.where(form.integer, np.floor(instance.upper + WHOLE), instance.upper)[:n]

    # A range cannot be empty, and readers differ on bounds that cross. Such an upper limit takes a new row.
    units = sp.eye_array(len(names), format="csr")
    empty, crossed = np.flatnonzero(lower > upper), np.flatnonzero(least > most)
    matrix = sp.vstack([matrix, matrix[empty], units[crossed]], format="csc")
    row_names += [row_names[i] for i in empty] + [names[j] for j in crossed]
    lower = np.append(lower, np.full(len(empty) + len(crossed), -np.inf))
    upper = np.concatenate([upper, upper[empty], most[crossed]])
    upper[empty], most[crossed] = np.inf, np.inf

    model = highspy.HighsModel()
    lp = model.lp_
    lp.model_name_ = _safe([program.name])[0]
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.sense_ = highspy.ObjSense.kMaximize if program.maximise else highspy.ObjSense.kMinimize
    lp.offset_, lp.col_cost_ = sign * instance.offset, np.append(sign * instance.c[:n], np.zeros(len(fixed)))
    lp.col_lower_, lp.col_upper_ = np.append(least, fixed), np.append(most, fixed)
    lp.row_lower_, lp.row_upper_ = lower, upper
    lp.col_names_, lp.row_names_ = _safe(names), _safe(row_names)
    _fill(lp.a_matrix_, matrix)
    if form.integer.any():
        lp.integrality_ = [
            highspy.HighsVarType(int(flag)) for flag in (*form.integer[:n], *np.zeros(len(fixed)))
        ]
    if instance.Q.count_nonzero():
        triangle = sp.csc_array(sign * sp.tril(instance.Q[:n, :n]))
        triangle.resize((len(names), len(names)))
        model.hessian_.dim_ = len(names)
        _fill(model.hessian_, triangle)
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("small_matrix_value", SMALLEST)
    highs.setOptionValue("large_matrix_value", np.inf)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "instance.mps")
        if highspy.HighsStatus.kError in (highs.passModel(model), highs.writeModel(str(plain))):
            raise InputError("HiGHS could not write this instance: look for huge or infinite numbers in it")
        text = plain.read_bytes()
    path.write_bytes(gzip.compress(text, mtime=0) if path.suffix.lower() == ".gz" else text)


def _fill(target: highspy.HighsSparseMatrix | highspy.HighsHessian, matrix: sp.csc_array) -> None:
    sizes, largest = abs(matrix.data), np.zeros(matrix.shape[0])
    np.maximum.at(largest, matrix.indices, sizes)
    if ((sizes <= SMALLEST) & (sizes > SMALLEST * largest[matrix.indices])).any():
        raise InputError(f"HiGHS cannot write coefficients of {SMALLEST:g} or less: scale their rows up")
    target.start_, target.index_, target.value_ = matrix.indptr, matrix.indices, matrix.data


def _columns(program: Program, count: int, by_label: bool) -> tuple[list[str], Floats]:
    """The names of the first `count` columns and then of the fixed entries, and the values of the latter."""
    entries = [
        Origin("variable", v.name, at, v.labels) for v in program.variables for at in np.ndindex(v.shape)
    ]
    linear, constant = program.primal[:, :-1].tocsr(), program.primal[:, [-1]].toarray().ravel()
    widths: Indices = np.diff(linear.indptr)
    names = [f"aux{column}" for column in range(count)]
    for row in np.flatnonzero((widths == 1) & (constant == 0))[::-1]:
        if linear.data[linear.indptr[row]] == 1:
            names[linear.indices[linear.indptr[row]]] = _entry(entries[row], by_label)
    fixed = np.flatnonzero(widths == 0)
    return names + [_entry(entries[row], by_label) for row in fixed], constant[fixed]


def _entry(origin: Origin, by_label: bool) -> str:
    if by_label and origin.labels and origin.labels[0]:
        return str(origin.labels[0][origin.index[0]])
    return "aux" if origin.kind == "atom" else str(origin).replace(", ", ",")


def _safe(names: Sequence[str]) -> list[str]:
    """Distinct ASCII words that no reader takes for a comment or a section."""
    safe: dict[str, None] = {}
    for position, name in enumerate(names):
        word = re.sub(r"^[*$]|[^!-~]", "_", name)[:LONGEST_NAME]
        word += "_" * bool(not word or KEYWORDS.fullmatch(word))
        while word in safe:
            word += f"~{position}"
        safe[word] = None
    return list(safe)

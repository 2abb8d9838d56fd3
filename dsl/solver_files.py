"""MPS and LP files, read by HiGHS, as a model whose parameter is its costs."""

import gzip
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import scipy.sparse as sp

from dslc.compiler.model import Model
from dslc.dsl import limits
from dslc.dsl.data import read_values
from dslc.dsl.domain import axes_of
from dslc.dsl.matching import Target
from dslc.dsl.reading import check_bytes, opening
from dslc.dsl.source import SourceError
from dslc.program import Labels

CHUNK = 2**24
# HiGHS reads on after these, with another model than the file's.
SERIOUS = re.compile(
    r"ERROR:|WARNING:.*(not defined|undefined|duplicate nonzero|same name|Unable to parse)", re.IGNORECASE
)


def read_solver_file(path: Path, data: Mapping[str, object]) -> Model:
    """The variable is `x`. Rows go to `equal`, `at_least` and `at_most`, and a ranged row to the last two."""
    for name in data.keys() - {"cost"}:
        raise SourceError(f"data is given for `{name}`, but {path} takes only `cost`")
    model = _read(path)
    lp, n = model.lp_, model.lp_.num_col_
    columns: Labels = (tuple(lp.col_names_),)
    cost = cp.Parameter(n, name="cost")
    x = cp.Variable(
        n, name="x", bounds=[np.array(lp.col_lower_), np.array(lp.col_upper_)], integer=_integers(lp, path)
    )
    objective = cost @ x + lp.offset_
    if model.hessian_.dim_:
        triangle = _matrix(model.hessian_, (n, n))
        objective += cp.quad_form(x, (triangle + sp.tril(triangle, -1).T) / 2)

    matrix, lower, upper = (
        _matrix(lp.a_matrix_, (lp.num_row_, n)).tocsr(),
        np.array(lp.row_lower_),
        np.array(lp.row_upper_),
    )
    row_names = np.array(lp.row_names_, object)
    constraints, names, labels = [], {}, {cost.id: columns, x.id: columns}
    for name, rows, relate in (
        ("equal", lower == upper, lambda left, rows: left == lower[rows]),
        ("at_least", (lower != upper) & (lower > -np.inf), lambda left, rows: left >= lower[rows]),
        ("at_most", (lower != upper) & (upper < np.inf), lambda left, rows: left <= upper[rows]),
    ):
        if rows.any():
            constraints.append(relate(matrix[rows] @ x, rows))
            names[constraints[-1].id], labels[constraints[-1].id] = name, (tuple(row_names[rows]),)
    sense = cp.Maximize if lp.sense_ == highspy.ObjSense.kMaximize else cp.Minimize
    default = read_values(data.get("cost", np.array(lp.col_cost_)), Target("cost", axes_of((n,), columns)))
    stem = path.name.partition(".")[0]
    return Model(
        cp.Problem(sense(objective), constraints),
        (cost,),
        (x,),
        True,
        stem,
        names,
        labels,
        {cost.id: default},
    )


def _read(path: Path) -> highspy.HighsModel:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    with tempfile.TemporaryDirectory() as folder:
        plain, log = Path(folder, f"model{kind}"), Path(folder, "log")
        _unpack(path, plain)
        highs = highspy.Highs()
        highs.setOptionValue("log_to_console", False)
        highs.setOptionValue("log_file", str(log))
        highs.setOptionValue("small_matrix_value", 1e-12)
        status = highs.readModel(str(plain))
        highs.setOptionValue("log_file", "")
        lines = log.read_text(errors="replace").replace(str(plain), str(path)).splitlines()
    model = highs.getModel()
    complaints = [" ".join(line.split()[1:]) for line in lines if SERIOUS.match(line)]
    if complaints or status == highspy.HighsStatus.kError or not model.lp_.num_col_:
        reason = complaints[0] if complaints else "it has no columns"
        raise SourceError(f"{path} is not a valid {kind[1:].upper()} file: {reason}")
    if (crossed := np.greater(model.lp_.col_lower_, model.lp_.col_upper_)).any():
        raise SourceError(
            f"in {path}, the lower bound of {model.lp_.col_names_[crossed.argmax()]} is above its upper"
        )
    return model


def _unpack(path: Path, plain: Path) -> None:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        opening(path),
        opener(path, "rt", encoding="utf-8-sig") as packed,
        plain.open("w", encoding="utf-8") as copy,
    ):
        while chunk := packed.read(CHUNK):
            copy.write(chunk)
            check_bytes(path, copy.tell(), limits.DATA_BYTES)


def _matrix(
    columns: highspy.HighsSparseMatrix | highspy.HighsHessian, shape: tuple[int, int]
) -> sp.csc_array:
    return sp.csc_array(
        (np.array(columns.value_, float), np.array(columns.index_, int), columns.start_), shape=shape
    )


def _integers(lp: highspy.HighsLp, path: Path) -> tuple[np.ndarray] | bool:
    kinds = lp.integrality_
    for name, kind in zip(lp.col_names_, kinds):
        if kind not in (highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger):
            raise SourceError(f"in {path}, {name} is semi-continuous", "model that with a binary variable")
    chosen = np.flatnonzero([kind == highspy.HighsVarType.kInteger for kind in kinds])
    return (chosen,) if len(chosen) else False

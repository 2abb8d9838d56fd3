"""An MPS or LP file as a model whose parameter is its costs."""

import gzip
import operator
from collections.abc import Mapping
from pathlib import Path

import cvxpy as cp
import numpy as np

from dslc.compiler.frontend.model import Model
from dslc.data.domain import axes_of
from dslc.data.matching import Target
from dslc.data.reading import check_bytes, opening
from dslc.data.values import read_values
from dslc.dsl.solver_files.listing import Listing, Malformed
from dslc.dsl.solver_files.lp import read_lp
from dslc.dsl.solver_files.mps import read_mps
from dslc.mistakes import Source, SourceError
from dslc.program import Labels

CHUNK = 2**24
READERS = {"mps": read_mps, "lp": read_lp}


def read_solver_file(path: Path, data: Mapping[str, object]) -> Model:
    """The variable is `x`. Rows go to `equal`, `at_least` and `at_most`, and a ranged row to the last two."""
    for name in data.keys() - {"cost"}:
        raise SourceError(f"data is given for `{name}`, but {path} takes only `cost`")
    listing = read_listing(path)
    n = len(listing.columns)
    columns: Labels = (tuple(listing.columns),)
    integers = np.array(sorted(listing.integers | listing.binaries), int)
    cost = cp.Parameter(n, name="cost")
    # CVXPY refuses bounds that cross unless they are expressions. They make the model infeasible.
    bounds = [cp.Constant(side) for side in listing.bounds()]
    x = cp.Variable(n, name="x", bounds=bounds, integer=(integers,) if len(integers) else False)
    objective = cost @ x + listing.offset
    if (quadratic := listing.quadratic.matrix((n, n))).nnz:
        objective += cp.quad_form(x, cp.Constant((quadratic + quadratic.T) / 2, name="Q"))

    A, (lower, upper) = listing.A.matrix((len(listing.rows), n)), map(np.array, listing.row_limits)
    row_names = np.array(listing.rows, object)
    constraints, names, labels = [], {}, {cost.id: columns, x.id: columns}
    for name, rows, relate, limits in (
        ("equal", lower == upper, operator.eq, lower),
        ("at_least", (lower != upper) & (lower > -np.inf), operator.ge, lower),
        ("at_most", (lower != upper) & (upper < np.inf), operator.le, upper),
    ):
        if rows.any():
            constraints.append(relate(A[rows] @ x, limits[rows]))
            names[constraints[-1].id], labels[constraints[-1].id] = name, (tuple(row_names[rows]),)
    sense = cp.Maximize if listing.maximise else cp.Minimize
    listed = A[[listing.objective]].toarray()[0]
    default = read_values(data.get("cost", listed), Target("cost", axes_of((n,), columns)))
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


def read_listing(path: Path) -> Listing:
    kind = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    try:
        listing = READERS[kind](Source(str(path), _text(path)))
        if not listing.columns:
            raise Malformed("it has no columns")
    except Malformed as error:
        cause = f"{path} is not a valid {kind.upper()} file: {error.cause}"
        raise SourceError(cause, error.remedy, error.span) from None
    return listing


def _text(path: Path) -> str:
    """The file, unpacked. What is not UTF-8 is taken as Latin-1, in which different names stay different."""
    content = bytearray()
    with opening(path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while chunk := file.read(CHUNK):
            content += chunk
            check_bytes(path, len(content))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    if "\0" in text:
        raise SourceError(f"{path} is not UTF-8 text", "save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")

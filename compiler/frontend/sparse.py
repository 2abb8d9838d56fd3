"""Evaluate an atom of sparse constants without making them dense."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise

from dslc.compiler.biaffine import ranges
from dslc.compiler.nodes import dense

# These work entry by entry too, though they are not of the class Elementwise.
ENTRYWISE = ("AddExpression", "NegExpression", "DivExpression", "real", "imag", "conj")
# Reductions for which neither the order of the entries nor the number of zeros matters.
REDUCTIONS = ("max", "min", "Prod", "norm1", "norm_inf", "Pnorm", "quad_over_lin")


def sparse_value(atom: Any, kind: str, values: list[Any]) -> Any:
    """The atom's value, or None if it is to be found from dense arguments."""
    first = values[0]
    if kind == "diag_vec" and first.size:
        return sp.diags_array(dense(first).ravel(), offsets=atom.k, shape=atom.shape)
    if not any(map(sp.issparse, values)) or any(x.ndim > 2 or 0 in x.shape for x in (atom, *values)):
        return None
    if kind in ENTRYWISE or isinstance(atom, Elementwise | Wrap):
        return _entrywise(atom, values)
    if (kind in REDUCTIONS or kind == "Sum") and sp.issparse(first):
        return _reduced(atom, kind, values)
    match kind:
        case "MulExpression" | "multiply":
            return atom.numeric(values)
        case "QuadForm":
            return atom.numeric([dense(first), values[1]])
        case "index" | "special_index":
            return _indexed(atom, first)
        case "transpose":
            return first.T if atom.axes is None or atom.axes[0] % 2 else first
        case "reshape" if atom.ndim == 2:
            return first.reshape(atom.shape, order=atom.order)
        case "diag_mat":
            return first.diagonal(atom.k)
        case "Trace":
            return first.trace()
        case "kron":
            return sp.kron(*_matrices(values), format="csr")
        case "Vstack":
            return sp.vstack(_matrices(values))
        case "Hstack":
            return sp.hstack(_matrices(values))
        case "Concatenate" if atom.axis is not None:
            return (sp.hstack if atom.axis else sp.vstack)(_matrices(values))
    return None


def _matrices(values: list[Any]) -> list[sp.csr_array]:
    return [sp.csr_array(x if sp.issparse(x) else np.atleast_2d(x)) for x in values]


def _indexed(atom: Any, matrix: sp.csr_array) -> Any:
    """Index the sparse matrix, or give None for a key that SciPy does not treat as NumPy does."""
    try:
        value = atom.numeric([matrix])
    except (IndexError, NotImplementedError, TypeError, ValueError):
        return None
    return value if value.shape == atom.shape else None


def _entrywise(atom: Any, values: list[Any]) -> sp.csr_array | None:
    """Where the atom is 0 wherever its sparse arguments are, only their other entries need evaluating."""
    values = [x if x.shape == atom.shape else dense(x) for x in values]
    matrices = [x for x in values if sp.issparse(x)]
    if not matrices or np.any(atom.numeric([np.zeros(1) if sp.issparse(x) else x for x in values])):
        return None
    at = reduce(operator.add, map(abs, matrices)).nonzero()
    entries = [dense((x if sp.issparse(x) else np.broadcast_to(x, atom.shape))[at]).ravel() for x in values]
    return sp.csr_array((atom.numeric(entries), at), atom.shape)


def _reduced(atom: Any, kind: str, values: list[Any]) -> Any:
    """Reduce a dense matrix that holds each line's nonzeros, and at least one zero if the line has any."""
    matrix, *others = values
    axes = {0, 1} if atom.axis is None else {axis % 2 for axis in np.atleast_1d(atom.axis)}
    if not axes:
        return None
    lines = sp.csr_array(matrix.reshape(1, -1) if len(axes) == 2 else matrix if 1 in axes else matrix.T)
    if kind == "Sum":
        return lines.sum(axis=1)
    lines.sum_duplicates()
    counts = np.diff(lines.indptr)
    packed = np.zeros((len(counts), min(lines.shape[1], counts.max() + 1)))
    packed.flat[ranges(np.arange(len(counts)) * packed.shape[1], counts)] = lines.data
    return atom.numeric([packed if 1 in axes else packed.T, *map(dense, others)])

"""`qpth.qp.QPFunction`."""

from collections.abc import Callable
from enum import Enum
from functools import cache

import cvxpy as cp
import torch
from torch import Tensor

import dslc
from dslc.errors import InputError


class QPSolvers(Enum):
    PDIPM_BATCHED = 1
    CVXPY = 2


def QPFunction(
    eps: float = 1e-12,
    verbose: int = 0,
    notImprovedLim: int = 3,
    maxIter: int = 20,
    solver: QPSolvers = QPSolvers.PDIPM_BATCHED,
    check_Q_spd: bool = True,
) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]:
    """The function of (Q, p, G, h, A, b) that minimises z'Qz/2 + p'z subject to Gz <= h and Az = b.

    Any argument may have a batch dimension in front, and z always has one. Empty tensors stand for no
    constraints. An instance without an optimum raises `dslc.SolveError`. The options have no effect.
    """
    return _solve


def _solve(Q: Tensor, p: Tensor, G: Tensor, h: Tensor, A: Tensor, b: Tensor) -> Tensor:
    if Q.dim() < 2 or Q.shape[-1] != Q.shape[-2]:
        raise InputError(f"`Q` must be a square matrix or a batch of them, but has shape {tuple(Q.shape)}")
    inequalities = _count_rows(G, h, "`G` and `h`")
    equalities = _count_rows(A, b, "`A` and `b`")
    constraints = ((G, h) if inequalities else ()) + ((A, b) if equalities else ())
    layer = _layer(Q.shape[-1], inequalities, equalities)
    return torch.atleast_2d(layer(0.5 * (Q + Q.mT), p, *constraints))


def _count_rows(matrix: Tensor, limits: Tensor, names: str) -> int:
    if matrix.dim() >= 2 and limits.dim() >= 1 and matrix.shape[-2] == limits.shape[-1]:
        return limits.shape[-1]
    if matrix.numel() or limits.numel():
        raise InputError(
            f"{names} must have the same number of rows, "
            f"but have shapes {tuple(matrix.shape)} and {tuple(limits.shape)}"
        )
    return 0


@cache
def _layer(size: int, inequalities: int, equalities: int) -> Callable[..., Tensor]:
    z = cp.Variable(size, name="z")
    Q = cp.Parameter((size, size), name="Q", PSD=True)
    p = cp.Parameter(size, name="p")
    parameters = [Q, p]
    constraints = []
    if inequalities:
        G = cp.Parameter((inequalities, size), name="G")
        h = cp.Parameter(inequalities, name="h")
        parameters += [G, h]
        constraints.append(G @ z <= h)
    if equalities:
        A = cp.Parameter((equalities, size), name="A")
        b = cp.Parameter(equalities, name="b")
        parameters += [A, b]
        constraints.append(A @ z == b)
    problem = cp.Problem(cp.Minimize(0.5 * cp.quad_form(z, Q) + p @ z), constraints)
    return dslc.compile(problem, parameters, z, smoothing=0.0)

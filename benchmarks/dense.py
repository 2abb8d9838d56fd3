"""The usual way to solve on a GPU: Mehrotra's method on dense matrices, batched in torch."""

import numpy as np
import torch
from torch import Tensor

import dslc

TOLERANCE, MAX_ITERATIONS, REGULARISATION = 1e-8, 100, 1e-12
STEP_FRACTION = 0.95


def standard_forms(layer: dslc.Layer, inputs: list[Tensor]) -> list[Tensor]:
    """Each instance's c, A, b and Q, which has no entries for an LP, and its objective's offset."""
    forms = [layer.standard_form(*instance) for instance in zip(*inputs)]
    parts = [
        (f.c, f.A.toarray(), f.b, np.zeros((0, 0)) if f.Q is None else f.Q.toarray(), f.offset) for f in forms
    ]
    return [torch.tensor(np.stack(part)) for part in zip(*parts)]


def solve(c: Tensor, A: Tensor, b: Tensor, Q: Tensor) -> tuple[Tensor, Tensor]:
    """min c'w + w'Qw/2 subject to Aw = b and w >= 0: the optimal value, and the gradient of sum(w) in c."""
    c, b = c[..., None], b[..., None]
    w, y, z = torch.ones_like(c), torch.zeros_like(b), torch.ones_like(c) * (1 + c.abs().amax(1, True))
    for _ in range(MAX_ITERATIONS):
        gradient = c + Q @ w if Q.numel() else c
        primal, dual, gap = b - A @ w, gradient - A.mT @ y - z, (w * z).sum(1, True)
        value = (w * (c + gradient)).sum(1, True) / 2
        system = _System(A, Q, z / w)
        moving = (gap > TOLERANCE * (1 + value.abs())) | (_size(primal) > TOLERANCE * (1 + _size(b)))
        if not moving.any():
            break
        target = -w * z
        for predicting in (True, False):
            dw, dy = system.solve(target / w - dual, primal)
            dz = (target - z * dw) / w
            length = 1 / torch.cat([-dw / w, -dz / z], 1).amax(1, True).div(STEP_FRACTION).clamp(min=1)
            if predicting:
                reached = ((w + length * dw) * (z + length * dz)).sum(1, True)
                target = target - dw * dz + (reached / gap) ** 3 * gap / c.shape[1]
        w, y, z = (torch.where(moving, old + length * step, old) for old, step in ((w, dw), (y, dy), (z, dz)))
    return value.flatten(), -system.solve(torch.ones_like(w), torch.zeros_like(y))[0][..., 0]


def _size(vectors: Tensor) -> Tensor:
    return vectors.norm(dim=1, keepdim=True)


class _System:
    """(Q + diagonal) dw - A'dy = f and A dw = g, by the normal equations."""

    def __init__(self, A: Tensor, Q: Tensor, diagonal: Tensor) -> None:
        self._A, self._diagonal = A, diagonal
        self._inner = _cholesky(Q + diagonal[..., 0].diag_embed()) if Q.numel() else None
        self._outer = _cholesky(A @ self._divide(A.mT))

    def solve(self, f: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        dy = torch.cholesky_solve(g - self._A @ self._divide(f), self._outer)
        return self._divide(f + self._A.mT @ dy), dy

    def _divide(self, right: Tensor) -> Tensor:
        return right / self._diagonal if self._inner is None else torch.cholesky_solve(right, self._inner)


def _cholesky(matrices: Tensor) -> Tensor:
    matrices.diagonal(dim1=1, dim2=2).mul_(1 + REGULARISATION)
    return torch.linalg.cholesky_ex(matrices).L

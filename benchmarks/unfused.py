"""ProjectNet's iterations in plain batched torch, to measure and check the fused kernel against."""

import copy
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc.program import constant_part
from dslc.runtime.torch.projectnet.layer import ProjectNetLayer
from dslc.runtime.torch.projectnet.linear import Linear


class _Product(torch.autograd.Function):
    """A constant matrix times a batch. Torch would transpose a sparse one again in each backward pass."""

    @staticmethod
    def forward(ctx, matrix: Tensor, transpose: Tensor, x: Tensor) -> Tensor:
        ctx.transpose = transpose
        return matrix @ x

    @staticmethod
    def backward(ctx, seeds: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transpose @ seeds


@dataclass
class Unfused:
    """Takes the place of `Network.iterate`, for a constant A. Inside, each column holds an instance."""

    layer: ProjectNetLayer
    dense: bool

    def __post_init__(self) -> None:
        form = self.layer.program.form
        entries = constant_part(form.A.values), (form.A.rows, form.A.columns)
        self._A = sparse.csr_array(entries, (form.b.shape[0], form.c.shape[0]))
        self._b, self._limits = Linear(form.b), Linear(form.bounds.limits)
        self._sides = torch.from_numpy(form.bounds.columns + form.c.shape[0] * (form.bounds.signs < 0))
        self._matrices: list[Tensor] = []

    def __call__(self, theta, metric, schedule, w, e, a, h=None) -> tuple[Tensor, Tensor, Tensor, None]:
        A, At, inverse, DAt, AD = self._matrices = self._matrices or self._prepare(metric[0].numpy())
        limits = self._limits(theta)
        box = limits.new_full((len(limits), 2 * w.shape[1]), -torch.inf)
        lower, upper = box.scatter_reduce(1, self._sides.expand_as(limits), limits, "amax").T.chunk(2)
        b, upper, h = self._b(theta).T, -upper, h if h is None else torch.atleast_2d(h).T.contiguous()
        w, e, a = w.T.contiguous(), e.T.contiguous(), a.T.contiguous()
        for step, inertia, gain, renewal in schedule.reshape(-1, 4).tolist():
            r = _Product.apply(DAt, AD, inverse @ (_Product.apply(A, At, w) - b))
            a = a.lerp(w, renewal) if renewal else a
            e = e.add(r, alpha=gain)
            z = a.lerp(w - r, inertia).add(e, alpha=-step)
            w = (z if h is None else z / (1 + step * h)).clamp(lower, upper)
        return w.T, e.T, a.T, None

    def _prepare(self, metric: np.ndarray) -> list[Tensor]:
        A, AD = self._A, sparse.csr_array(self._A * metric)
        inverse = torch.from_numpy(np.linalg.pinv((AD @ A.T).toarray(), hermitian=True))
        matrices = [torch.from_numpy(matrix.toarray()) for matrix in (A, A.T, AD.T, AD)]
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse layouts a beta
            matrices = [matrix if self.dense else matrix.to_sparse_csr() for matrix in matrices]
        return [*matrices[:2], inverse, *matrices[2:]]


def unfused(layer: ProjectNetLayer, dense: bool) -> ProjectNetLayer:
    """A copy of the layer for `train()` mode, which keeps A as a dense or a sparse tensor."""
    twin = copy.deepcopy(layer)
    twin.network.iterate = Unfused(layer, dense)
    return twin

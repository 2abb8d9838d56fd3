"""Sparse arithmetic on batches in torch. A tensor has a row for each instance, or one that all share."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dslc.program import Affine, constant_part
from dslc.runtime.torch.constants import Constants


def indices(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


def sum_into(targets: Tensor, values: Tensor, length: int) -> Tensor:
    return values.new_zeros(values.shape[0], length).index_add(1, targets, values)


def or_one(values: Tensor) -> Tensor:
    return torch.where(values > 0, values, 1.0)


def mean(values: Tensor, chosen: Tensor) -> Tensor:
    """The mean of each row's chosen values, or 0 if it has none."""
    return torch.where(chosen, values, 0.0).sum(1, True) / chosen.sum(1, True).clamp(min=1)


def geometric_mean(values: Tensor, chosen: Tensor) -> Tensor:
    return mean(or_one(values).log(), chosen).exp()


def largest(values: Tensor, chosen: Tensor) -> Tensor:
    """The largest of 0 and each row's chosen values."""
    return torch.nn.functional.pad(torch.where(chosen, values, 0.0), (0, 1)).amax(1, True)


class Linear(Constants):
    """An `Affine` as a function."""

    def __init__(self, affine: Affine) -> None:
        entries = sparse.coo_array(affine[:, :-1])
        self._rows, self._columns = map(indices, entries.coords)
        self._values = torch.from_numpy(entries.data.astype(float))
        self._selects = np.array_equal(entries.coords[0], np.arange(affine.shape[0]))  # one entry in each row
        self._constant = torch.from_numpy(constant_part(affine))[None]

    def __call__(self, x: Tensor) -> Tensor:
        if not len(self._rows):
            return self._constant
        if self._selects:
            return self._constant.addcmul(x.index_select(1, self._columns), self._values)
        terms = x.index_select(1, self._columns) * self._values
        return self._constant.expand(x.shape[0], -1).index_add(1, self._rows, terms)

"""Loops over whole vectors, and sparse maps between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, sparray

from dslc.program import constant_part
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, where
from dslc.runtime.simd.memory import Block, Index, Numbers, Vector, index, real


@dataclass(frozen=True)
class Map(Block):
    """v -> matrix @ v + constant, with the matrix stored by rows."""

    starts: Index
    columns: Index
    values: Numbers
    constant: Numbers

    @classmethod
    def of(cls, affine: csr_array) -> Self:
        """From a matrix whose last column is the constant."""
        varying = affine.indices < affine.shape[1] - 1
        starts = np.append(0, np.cumsum(varying))[affine.indptr]
        values = affine.data[varying].astype(float)
        return cls(index(starts), index(affine.indices[varying]), values, constant_part(affine))

    @classmethod
    def linear(cls, matrix: sparray) -> Self:
        rows = csr_array(matrix, dtype=float)
        return cls(index(rows.indptr), index(rows.indices), rows.data, np.zeros(rows.shape[0]))

    @cached_property
    def inputs(self) -> int:
        """It reads no more than the first so many entries of v."""
        return int(self.columns.max(initial=-1)) + 1

    def linear_part(self) -> Self:
        return replace(self, constant=np.zeros_like(self.constant))


@kernel
def apply(affine: Map, source: Vector, target: Vector) -> None:
    for i in range(len(affine.constant)):
        total = affine.constant[i]
        for e in range(affine.starts[i], affine.starts[i + 1]):
            total += affine.values[e] * source[affine.columns[e]]
        target[i] = total


@kernel
def pull_back(affine: Map, source: Vector, target: Vector) -> None:
    """target = matrix' @ source."""
    fill(target, 0.0)
    for i in range(len(affine.constant)):
        for e in range(affine.starts[i], affine.starts[i + 1]):
            target[affine.columns[e]] += affine.values[e] * source[i]


@kernel
def fill(target: Vector, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def copy(source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def multiply(factor: Real, source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = factor * source[i]


@kernel
def copy_where(chosen: Mask, source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = where(chosen, source[i], target[i])


@kernel
def add_where(chosen: Mask, factor: Real, source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = where(chosen, target[i] + factor * source[i], target[i])


@inline
def cube(value: Real) -> Real:
    return value * value * value


@kernel
def total(values: Vector) -> Real:
    result = real(values, 0.0)
    for i in range(len(values)):
        result += values[i]
    return result


@kernel
def dot(a: Vector, b: Vector) -> Real:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total

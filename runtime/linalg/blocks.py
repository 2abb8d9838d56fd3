"""The pattern of G, by which a form's cones couple rows of the Newton system. See coupling.py."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dslc.program import Cone, Flags, Form, Indices
from dslc.runtime.simd.memory import Index, index

LARGEST_DENSE = 8  # a larger second-order cone is a diagonal plus low rank


@dataclass(frozen=True)
class Blocks:
    rows: Indices  # those of each block in turn
    sizes: Indices
    low_rank: Flags

    @classmethod
    def of(cls, form: Form) -> Self:
        cones, A = form.cones, form.A
        low_rank = np.isin(cones.kinds, (Cone.SECOND_ORDER, Cone.ROTATED)) & (cones.sizes > LARGEST_DENSE)
        return cls(A.rows[len(A.rows) - cones.entries :], cones.sizes.astype(np.int64), low_rank)

    @property
    def extras(self) -> int:
        return int(self.low_rank.sum())

    @property
    def lengths(self) -> Indices:
        """How many numbers each block has."""
        return np.where(self.low_rank, 3 * self.sizes, self.sizes * (self.sizes + 1) // 2)

    @property
    def count(self) -> int:
        return int(self.lengths.sum())

    def places(self, first_extra: int) -> Index:
        """The two unknowns that each number joins, in two rows."""
        lengths = self.lengths
        block = np.arange(len(lengths)).repeat(lengths)
        e = np.arange(len(block)) - (lengths.cumsum() - lengths)[block]
        first, low_rank = (self.sizes.cumsum() - self.sizes)[block], self.low_rank[block]
        j = ((np.sqrt(8.0 * e + 1.0) - 1.0) // 2).astype(np.int64)
        part, k = np.divmod(e, self.sizes[block])
        a = self.rows[first + np.where(low_rank, k, e - j * (j + 1) // 2)]
        b = self.rows[first + np.where(low_rank, k, j)]
        extra = first_extra + (self.low_rank.cumsum() - 1)[block] + (part - 1) * self.extras
        return index([a, np.where(low_rank & (part > 0), extra, b)])

"""A form on its way through the passes, and the way back from it to the user's model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.program import Cones, Flags, Floats, Indices

NONE = np.zeros(0, np.int64)


def marked(size: int, *positions: Indices) -> Flags:
    """Flags that are true at the given positions."""
    flags = np.zeros(size, bool)
    for some in positions:
        flags[some] = True
    return flags


@dataclass(frozen=True)
class Curves:
    """Terms `weight * curve(x[column] + shift)` of the objective, which become the form's `Terms`."""

    columns: Indices
    curves: Indices
    powers: Floats
    weights: Biaffine
    shifts: Biaffine


@dataclass(frozen=True)
class Stage:
    """A `Form` and the maps of a `Program`, in which rows, columns and bounds keep their first numbers.

    A pass removes one by clearing its flag in `has_row`, `has_column` or `has_bound`, and its terms in `A`,
    `slack` and `dual`. The other fields keep its stale entries until `package` numbers everything afresh.
    """

    offset: Biaffine
    c: Biaffine
    Q: Biaffine  # entry i and column j stand for Q[i, j], with i <= j
    curves: Curves
    curved: Flags  # the columns that are in Q or in a curve
    integer: Flags
    A: Biaffine  # the rows without their slacks
    slack: Indices  # each row's slack column, or -1
    conic: Flags  # the rows whose slacks lie in `cones`. No pass removes or scales one.
    cones: Cones
    b: Biaffine
    bounded: Indices  # bound k is signs[k] * x[bounded[k]] >= limits[k]
    signs: Floats
    limits: Biaffine
    has_row: Flags
    has_column: Flags
    has_bound: Flags
    fixed: Floats  # the value of each column that was fixed, and otherwise 0
    primal: Biaffine  # the model's variables, in terms of the columns
    dual: Biaffine  # in terms of the multipliers: y of the rows, then z of the bounds
    constraints: int  # `dual` has so many entries for the constraints, and then `Stated.bound_duals`
    clipped: Flags  # the entries of `dual` that belong to inequalities, and so are clipped at 0

    @cached_property
    def counts(self) -> Indices:
        """How many terms each row has."""
        return np.bincount(self.A.entry, minlength=self.A.size)

    @cached_property
    def inequality(self) -> Flags:
        """The rows whose slacks have bounds."""
        return (self.slack >= 0) & ~self.conic

    @cached_property
    def constant(self) -> Flags:
        """The rows whose coefficients hold no parameter."""
        return self.A.count(self.A.slot != ONE) == 0

    @cached_property
    def constant_bounds(self) -> tuple[Indices, Floats]:
        """The bounds that hold no parameter, and their limits."""
        constant, limits = self.limits.constants()
        at = np.flatnonzero(constant & self.has_bound)
        return at, limits[at]

    def first(self, rows: Indices) -> tuple[Indices, Floats]:
        """The column and value of the first term of some rows."""
        at = self.counts.cumsum()[rows] - self.counts[rows]
        return self.A.column[at], self.A.value[at]

    def present(self) -> tuple[Flags, Flags, Flags]:
        return self.has_row, self.has_column, self.has_bound

    def without(self, rows: Indices = NONE, columns: Indices = NONE, bounds: Indices = NONE) -> Stage:
        """Remove rows, columns with their bounds, and bounds. Their multipliers become 0."""
        has_row, has_column, has_bound = (flags.copy() for flags in self.present())
        has_row[rows] = has_column[columns] = has_bound[bounds] = False
        has_bound &= has_column[self.bounded]
        return replace(
            self,
            A=self.A.where(has_row[self.A.entry] & has_column[self.A.column]),
            slack=np.where(has_row & np.append(has_column, False)[self.slack], self.slack, -1),
            dual=self.dual.where(np.concatenate([has_row, has_bound, [True]])[self.dual.column]),
            has_row=has_row,
            has_column=has_column,
            has_bound=has_bound,
        )

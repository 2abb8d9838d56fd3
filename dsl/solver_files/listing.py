"""`Listing`: the rows and columns that an MPS or LP file lists, and the rules that both formats share."""

from __future__ import annotations

import math
from array import array

import numpy as np
import scipy.sparse as sp

from dslc.mistakes import SourceError, shorten
from dslc.program import Floats

INFINITE = 1e20  # solvers write a limit that is absent as a number of this size or more
LOWER, UPPER = 0, 1
ABSENT = (-math.inf, math.inf)
# The sides of a row or column that each relation limits.
AT_LEAST, AT_MOST, BOTH = (LOWER,), (UPPER,), (LOWER, UPPER)


class Malformed(SourceError):
    """Text that breaks the rules of its format."""


def unsupported(feature: str) -> SourceError:
    return SourceError(f"{feature} are not supported", "use linear rows, with binary variables for choices")


def number(word: str, finite: bool = True) -> float:
    """The value of a decimal number, whose exponent may be Fortran's D."""
    try:
        value = float(word)
    except ValueError:
        try:
            value = float(word.lower().replace("d", "e"))
        except ValueError:
            value = math.nan
    if "_" in word or math.isnan(value):
        raise Malformed(f"`{shorten(word)}` is not a number")
    if finite and math.isinf(value):
        raise Malformed(f"`{shorten(word)}` is infinite, which only a limit may be")
    return value


class Entries:
    """The entries of a sparse matrix. Those at one place add up."""

    def __init__(self) -> None:
        self._rows, self._columns, self._values = array("q"), array("q"), array("d")

    def add(self, row: int, column: int, value: float) -> None:
        self._rows.append(row)
        self._columns.append(column)
        self._values.append(value)

    def matrix(self, shape: tuple[int, int]) -> sp.csr_array:
        matrix = sp.csr_array((self._values, (self._rows, self._columns)), shape)
        matrix.eliminate_zeros()
        return matrix


class Listing:
    """The objective is `offset + A[objective] @ x + x @ quadratic @ x`. Its row has no limits."""

    def __init__(self) -> None:
        self.maximise = False
        self.objective = 0
        self.offset = 0.0
        self.A, self.quadratic = Entries(), Entries()
        self.rows: list[str] = []
        self.row_limits: tuple[list[float], list[float]] = ([], [])
        self.columns: dict[str, int] = {}
        self.stated_bounds: tuple[dict[int, float], dict[int, float]] = ({}, {})
        self.integers: set[int] = set()
        self.binaries: set[int] = set()

    def add_row(self, name: str) -> int:
        self.rows.append(name)
        for limits, absent in zip(self.row_limits, ABSENT):
            limits.append(absent)
        return len(self.rows) - 1

    def limit_row(self, row: int, sides: tuple[int, ...], value: float) -> None:
        for side in sides:
            self.row_limits[side][row] = _limit(self.rows[row], side, value)

    def bound(self, name: str, sides: tuple[int, ...], value: float) -> None:
        """A later bound may tighten an earlier one. Solvers differ on one that would loosen it."""
        column = self.columns[name]
        for side in sides:
            new = _limit(name, side, value)
            old = self.stated_bounds[side].get(column, ABSENT[side])
            if new > old if side == UPPER else new < old:
                raise SourceError(
                    f"`{name}` has a tighter {('lower', 'upper')[side]} bound already, of {old:g}",
                    "solvers differ on which holds, so remove one",
                )
            self.stated_bounds[side][column] = new

    def bounds(self) -> tuple[Floats, Floats]:
        """A column is not negative unless the file says so, and a binary one keeps to its other bounds."""
        lower, upper = np.zeros(len(self.columns)), np.full(len(self.columns), np.inf)
        for bounds, stated in zip((lower, upper), self.stated_bounds):
            bounds[list(stated)] = list(stated.values())
        binary = list(self.binaries)
        lower[binary] = np.maximum(lower[binary], 0)
        upper[binary] = np.minimum(upper[binary], 1)
        return lower, upper


def _limit(name: str, side: int, value: float) -> float:
    if abs(value) < INFINITE:
        return value
    if math.copysign(math.inf, value) != ABSENT[side]:
        raise SourceError(
            f"no number can meet the limit of {value:g} on `{name}`", f"{INFINITE:g} or more is infinite"
        )
    return ABSENT[side]

"""How kernels see memory.

A `Block` is a dataclass of arrays, integers, other blocks and Nones. It reaches a kernel as one pointer to a
table of addresses, so a call costs the same however many arrays it needs. Kernels index its arrays
without checks or reference counts, and allocate nothing.
"""

from dataclasses import fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dslc.runtime.simd.lanes import WIDTH, Real

Vector: TypeAlias = Any  # a Real for each entry
Numbers: TypeAlias = NDArray[np.float64]  # the same for every instance
Index: TypeAlias = NDArray[np.int32]
Table: TypeAlias = NDArray[np.float64]  # C-ordered, with a row for each instance of the batch

_ALIGNMENT = 8 * WIDTH


def vector(length: int, width: int) -> Vector:
    """Zeros for `width` instances, aligned so that no lane group straddles a cache line."""
    raw = np.zeros(length * width + WIDTH)
    start = -raw.ctypes.data % _ALIGNMENT // 8
    return raw[start : start + length * width].reshape((length, width) if width > 1 else length)


def extended_vector(length: int) -> Vector:
    """Zeros for one instance in extended precision. NumPy's only pair of floats is its complex number."""
    return np.zeros(length, np.complex128)


def split(whole: Vector, *lengths: int) -> list[Vector]:
    """`whole`, then its parts of these lengths, then the rest."""
    ends = [0, *accumulate(lengths), len(whole)]
    return [whole, *(whole[start:end] for start, end in pairwise(ends))]


def index(values: Any) -> Index:
    return np.ascontiguousarray(values, dtype=np.int32)


class Layout(NamedTuple):
    """A block's type. Each member is a layout, or "int", "none", "lanes" or the code of an array's dtype."""

    title: str
    members: tuple[tuple[str, Any], ...]


class Block:
    """The base of the dataclasses that kernels take."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not keep the addresses of the original."""
        return type(self), tuple(self.as_dict().values())

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @cached_property
    def _table(self) -> NDArray[np.int64]:
        return np.array([_words(value) for value in self.as_dict().values()])

    @cached_property
    def address(self) -> int:
        return self._table.ctypes.data

    @cached_property
    def layout(self) -> Layout:
        return Layout(type(self).__name__, tuple((name, _kind(v)) for name, v in self.as_dict().items()))


def _words(value: Any) -> tuple[int, int]:
    """A field's two words in the block's table."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.ctypes.data, len(value)
    return value.address if isinstance(value, Block) else int(value or 0), 0


def _kind(value: Any) -> Layout | str:
    if isinstance(value, np.ndarray):
        return "lanes" if value.ndim == 2 else value.dtype.char
    return value.layout if isinstance(value, Block) else "none" if value is None else "int"


def rows(table: Table, first: int, like: Vector) -> Vector:
    """The row `first` of a table, or if `like` holds lanes, the WIDTH rows from there on.

    Lanes past the table's end repeat its last row.
    """
    return table[first]


def strip_length(like: Vector) -> int:
    """How many successive entries are taken at once: WIDTH if `like` holds plain floats, and else 1."""
    return 1


def strip(vector: Vector, first: int, like: Vector) -> Real:
    """So many entries from `first` on. That gives a single instance the speed of lanes in dense loops."""
    return vector[first]


def set_strip(vector: Vector, first: int, values: Real) -> None:
    vector[first] = values


def real(like: Vector, value: float) -> Real:
    """`value` for each instance of `like`. Passing it on saves compiling the callee for plain floats too."""
    return np.float64(value)

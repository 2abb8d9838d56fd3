"""What the cones read and write. The constraint is s = Bx - h in K, and its multiplier z is in K's dual."""

from dataclasses import dataclass
from typing import NamedTuple

from dslc.runtime.linalg.coupling import Coupling
from dslc.runtime.simd.memory import Block, Index, Numbers, Vector


class Place(NamedTuple):
    """Where one curved cone's numbers are."""

    first: int  # in s and z
    size: int
    memory: int  # in `Scaling.memory`
    block: int  # in the Newton system's G


@dataclass(frozen=True)
class Curved(Block):
    """The cones other than the orthant. Their entries are the last of s and z, and of x."""

    kinds: Index
    powers: Numbers  # 0 but for a power cone
    first: int  # in s and z
    first_column: int
    memory: Index  # where each one's part of `Scaling.memory` begins
    scratch: int  # the most that one needs
    coupling: Coupling


@dataclass(frozen=True)
class Cones(Block):
    """K and B, which all instances share. Row k of B has one entry, `signs[k]` at `columns[k]`."""

    columns: Index
    signs: Numbers
    bounds: int  # so many rows come first and belong to the orthant
    starts: Index  # where each column's bounds begin among those
    degree: int  # s'z / mu on the central path
    curved: Curved | None


@dataclass(frozen=True)
class Point(Block):
    """An iterate or a direction. All are views of `everything`."""

    everything: Vector
    x: Vector
    y: Vector
    z: Vector
    s: Vector


@dataclass(frozen=True)
class Scaling(Block):
    """What `scale` works out at an iterate, for the other operations to use."""

    inverse: Vector  # 1 / s, for the bounds
    memory: Vector  # a part for each curved cone
    scratch: Vector
    # These have a number for each curved cone.
    eccentricities: Vector  # the square of its distance from the central path, beside its own s'z
    terms: Vector  # the size of the terms that cancel in its s'z

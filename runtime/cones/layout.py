"""What the cones read and write. The constraint is s = Bx - h in K, and its multiplier z is in K's dual."""

from dataclasses import dataclass

from dslc.runtime.simd.memory import Block, Index, Numbers, Vector


@dataclass(frozen=True)
class Cones(Block):
    """K and B, which all instances share. Row k of B has one entry, `signs[k]` at `columns[k]`."""

    columns: Index
    signs: Numbers
    bounds: int  # so many rows come first and belong to the orthant
    starts: Index  # where each column's bounds begin among those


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

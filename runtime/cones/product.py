"""All that the iteration asks of K, a product of cones. Each operation works on whole vectors.

The central path has s = mu * inverse(z), where the inverse is minus the barrier's gradient: 1 / z for bounds.
A Newton step towards it solves

    ds + W^-1 dz = target,    ds = B dx + share * residual,

where the scaling W maps s to z. Each kind of cone has a file with these operations for its own rows.
"""

from dslc.runtime.cones import orthant
from dslc.runtime.cones.layout import Cones, Point, Scaling
from dslc.runtime.simd.kernels import inline
from dslc.runtime.simd.lanes import Real
from dslc.runtime.simd.memory import Vector


@inline
def degree(cones: Cones) -> int:
    """s'z / mu on the central path."""
    return cones.bounds


@inline
def move_inside(
    cones: Cones, point: Point, limits: Vector, units: Vector, margin: Real, pins: Vector
) -> None:
    """Move x, unless it is pinned, to `margin` units inside K. Set s to match, and z to its inverse."""
    orthant.move_inside(cones, point, limits, units, margin, pins)


@inline
def scale(cones: Cones, point: Point, scaling: Scaling, diagonal: Vector) -> None:
    """Work out W at the point, and add B'WB to the Newton system."""
    orthant.scale(cones, point, scaling, diagonal)


@inline
def aim(
    cones: Cones,
    point: Point,
    scaling: Scaling,
    mu: Real,
    step: Point,
    shift: Real,
    weight: Real,
    target: Vector,
) -> None:
    """Aim at the path's point for mu, less `weight` times the second-order term of step + shift * point."""
    orthant.aim(cones, point, scaling, mu, step, shift, weight, target)


@inline
def eliminate(
    cones: Cones, point: Point, scaling: Scaling, target: Vector, share: Real, residual: Vector, right: Vector
) -> None:
    """Add B'W(target - share * residual) to the right-hand side for dx, which takes ds and dz out of it."""
    orthant.eliminate(cones, point, scaling, target, share, residual, right)


@inline
def recover(
    cones: Cones, point: Point, scaling: Scaling, target: Vector, share: Real, residual: Vector, step: Point
) -> tuple[Real, Real]:
    """Set ds and dz from dx. Returns the blocking of each: one over the longest step inside K, or 0."""
    return orthant.recover(cones, point, scaling, target, share, residual, step)


@inline
def recentre(cones: Cones, point: Point, scaling: Scaling, step: Point, length: Real, target: Vector) -> None:
    """Add Gondzio's correction to the target, so that a step of this length ends nearer the path."""
    orthant.recentre(cones, point, scaling, step, length, target)


@inline
def escape(cones: Cones, limits: Vector, units: Vector, ray: Vector) -> Real:
    """How far B @ ray is outside K, in the columns' units. Infinite limits do not count."""
    return orthant.escape(cones, limits, units, ray)

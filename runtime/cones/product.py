"""All that the iteration asks of K, a product of cones. Each operation works on whole vectors.

The central path has s = mu * inverse(z), where the inverse is minus the barrier's gradient: 1 / z for bounds.
A Newton step towards it solves

    ds + W^-1 dz = target,    ds = B dx + share * residual,

where the scaling W maps s to z. Each kind of cone has a file with these operations for its own rows.
"""

from dslc.runtime.cones import curved, orthant
from dslc.runtime.cones.layout import Cones, Point, Scaling
from dslc.runtime.linalg.kkt import System
from dslc.runtime.simd.kernels import inline
from dslc.runtime.simd.lanes import Real
from dslc.runtime.simd.memory import Vector


@inline
def move_inside(
    cones: Cones, point: Point, limits: Vector, units: Vector, margin: Real, pins: Vector
) -> None:
    """Move x, unless it is pinned, to `margin` units inside K. Set s to match, and z to its inverse."""
    orthant.move_inside(cones, point, limits, units, margin, pins)
    curved.move_inside(cones.curved, point, units, margin)


@inline
def tie_multipliers(cones: Cones, point: Point) -> None:
    """Once a start has chosen y and z, set the entries of y that must equal one of z."""
    curved.tie_multipliers(cones.curved, point)


@inline
def scale(cones: Cones, point: Point, scaling: Scaling, system: System) -> None:
    """Work out W at the point, and put it into the Newton system: B'WB for bounds, else G = W^-1."""
    orthant.scale(cones, point, scaling, system.diagonal)
    curved.scale(cones.curved, point, scaling, system)


@inline
def aim(
    cones: Cones,
    point: Point,
    scaling: Scaling,
    mu: Real,
    floor: Real,
    step: Point,
    shift: Real,
    weight: Real,
    target: Vector,
) -> None:
    """Aim at the path's point for mu, less `weight` times the second-order term of step + shift * point.

    A curved cone aims no lower than the share `floor` of the terms that cancel in its s'z.
    """
    orthant.aim(cones, point, scaling, mu, step, shift, weight, target)
    curved.aim(cones.curved, point, scaling, mu, floor, step, shift, weight, target)


@inline
def eliminate(
    cones: Cones,
    point: Point,
    scaling: Scaling,
    target: Vector,
    share: Real,
    residual: Vector,
    system: System,
) -> None:
    """Add B'W(target - share * residual) to the right-hand side for dx, which takes ds and dz out of it."""
    orthant.eliminate(cones, point, scaling, target, share, residual, system.right.x)
    curved.eliminate(cones.curved, target, system)


@inline
def recover(
    cones: Cones,
    point: Point,
    scaling: Scaling,
    target: Vector,
    share: Real,
    residual: Vector,
    step: Point,
) -> tuple[Real, Real]:
    """Set ds and dz from dx. Returns the blocking of each by the bounds, which is found in the same loop."""
    curved.recover(cones.curved, scaling, target, step)
    return orthant.recover(cones, point, scaling, target, share, residual, step)


@inline
def blocking(
    cones: Cones, point: Point, scaling: Scaling, step: Point, floor: Real, primal: Real, dual: Real
) -> tuple[Real, Real]:
    """One over the longest steps that keep s and z in K, given those for the bounds.

    A line search starts from `floor`, so where there is one the results are at least that.
    """
    return curved.blocking(cones.curved, point, scaling, step, floor, primal, dual)


@inline
def recentre(cones: Cones, point: Point, scaling: Scaling, step: Point, length: Real, target: Vector) -> None:
    """Add Gondzio's correction to the target, so that a step of this length ends nearer the path."""
    orthant.recentre(cones, point, scaling, step, length, target)


@inline
def judge(
    cones: Cones, point: Point, scaling: Scaling, units: Vector, primal_scale: Real, dual_scale: Real
) -> tuple[Real, Real]:
    """For a point near an optimum: how undecided the curved cones are, and how far off the path."""
    return curved.judge(cones.curved, point, scaling, units, primal_scale, dual_scale)


@inline
def escape(cones: Cones, scaling: Scaling, limits: Vector, units: Vector, ray: Vector) -> Real:
    """How far B @ ray is outside K, in the columns' units. Infinite limits do not count."""
    return orthant.escape(cones, limits, units, ray) + curved.escape(cones.curved, scaling, ray)

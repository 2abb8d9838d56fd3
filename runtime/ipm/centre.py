"""The centre of the feasible set, from which a smoothed solve starts.

It minimises the barrier plus the damping |x|^2 / (2 R^2), where R is the root mean square of b and h. That
hardly moves the analytic centre of a bounded set, and gives an unbounded set one too. Bounds that the
constraints hold tight leave no interior, so their columns are pinned and the bounds set aside.
"""

from dslc.program import NO_LIMIT
from dslc.runtime.ipm.exact import solve_exactly
from dslc.runtime.ipm.layout import FAR, STIFF, WITHOUT_COST, Plan, Work
from dslc.runtime.ipm.newton import linearise
from dslc.runtime.ipm.objective import damping_weight, evaluate
from dslc.runtime.ipm.path import follow_path
from dslc.runtime.ipm.scaling import measure_primal_scale
from dslc.runtime.ipm.start import start_near_rows
from dslc.runtime.ipm.termination import NOT_CONVERGED, OPTIMAL
from dslc.runtime.linalg import kkt
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import (
    Mask,
    Real,
    larger,
    smaller,
    some,
    where,
)
from dslc.runtime.simd.memory import Vector, real
from dslc.runtime.simd.vectors import copy, fill

PINNED = 1e-2  # at a solution for no cost, a bound whose s / z is below this is tight on the whole set
HAIR = 1e-30  # keeps a pinned column inside the domain of a logarithm


@kernel
def find_centre(p: Plan, w: Work, active: Mask) -> Real:
    """Set `w.path.centre` and the pins. Returns the status."""
    status, one = real(w.state, OPTIMAL), real(w.state, 1.0)
    for attempt in range(2):
        start_near_rows(p, w, WITHOUT_COST)
        w.scalars.damping[0] = centre_damping(p, w)
        w.scalars.mu[0] = one
        active &= ~follow_path(p, w, WITHOUT_COST, active, one, one, cautious=attempt > 0)
        if attempt > 0 or not some(active):
            break
        status = where(active, solve_exactly(p, w, WITHOUT_COST, active), status)
        active &= status == OPTIMAL
        _pin_tight_bounds(p, w, active)
    copy(w.best.everything, w.path.centre.everything)
    return where(active, NOT_CONVERGED, status)


@kernel
def factor_at_centre(p: Plan, w: Work) -> Mask:
    """Move to the centre and factor the barrier's Hessian there. Tells if it was regularised."""
    copy(w.path.centre.everything, w.point.everything)
    restore_pins(p, w)
    w.scalars.primal_scale[0] = measure_primal_scale(p, w, WITHOUT_COST)
    w.scalars.dual_scale[0] = 1.0 / w.scalars.primal_scale[0]
    w.scalars.damping[0] = centre_damping(p, w)
    evaluate(p, w, WITHOUT_COST)
    linearise(p, w)
    return kkt.factor(p.kkt, w.system, WITHOUT_COST)


@kernel
def centre_damping(p: Plan, w: Work) -> Real:
    """1 / R^2."""
    total = radius_product(p, w, w.data.b, w.data.h)
    return where(total > 0.0, p.data_count / total, 1.0)


@kernel
def radius_product(p: Plan, w: Work, b: Vector, h: Vector) -> Real:
    """The instance's b and h times these, in the steady units. Distant limits are left out."""
    total = real(w.state, 0.0)
    for i in range(len(b)):
        total += b[i] * weighted_side(w, i)
    for k in range(len(h)):
        total += where(w.data.h[k] > -FAR, h[k], 0.0) * weighted_limit(p, w, k)
    return total


@inline
def weighted_side(w: Work, i: int) -> Real:
    return w.data.b[i] / (w.units.steady_rows[i] * w.units.steady_rows[i])


@inline
def weighted_limit(p: Plan, w: Work, k: int) -> Real:
    return where(w.data.h[k] > -FAR, w.data.h[k], 0.0) * damping_weight(w, p.cones.columns[k])


@kernel
def damped_product(p: Plan, w: Work, a: Vector, b: Vector) -> Real:
    """The inner product in which the damping measures x."""
    total = real(a, 0.0)
    for j in range(len(a) - p.slacks):
        total += a[j] * b[j] * damping_weight(w, j)
    return total


@kernel
def _pin_tight_bounds(p: Plan, w: Work, active: Mask) -> None:
    for k in range(p.cones.bounds):
        j = p.cones.columns[k]
        natural = (
            w.units.columns[j] * w.units.columns[j] * w.scalars.primal_scale[0] / w.scalars.dual_scale[0]
        )
        tight = active & (w.best.s[k] < PINNED * natural * w.best.z[k])
        w.point.x[j] = where(tight, p.cones.signs[k] * (w.amended.limits[k] + HAIR), w.point.x[j])
        _pin(p, w, k, tight)


@inline
def _pin(p: Plan, w: Work, k: int, chosen: Mask) -> None:
    j = p.cones.columns[k]
    w.amended.pins[j] = where(chosen, STIFF, w.amended.pins[j])
    w.amended.limits[k] = where(chosen, -NO_LIMIT, w.amended.limits[k])


@inline
def is_pinned(w: Work, k: int) -> Mask:
    """Whether the current point has set a finite bound aside."""
    return (w.point.s[k] > 0.5 * NO_LIMIT) & (w.data.h[k] > -0.25 * NO_LIMIT)


@kernel
def restore_pins(p: Plan, w: Work) -> None:
    """Those that the current point was found with."""
    for k in range(p.cones.bounds):
        _pin(p, w, k, is_pinned(w, k))


@kernel
def release_pins(w: Work) -> None:
    fill(w.amended.pins, 0.0)
    for k in range(len(w.amended.limits)):
        w.amended.limits[k] = smaller(larger(w.data.h[k], -NO_LIMIT), NO_LIMIT)

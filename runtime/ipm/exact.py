"""An exact solve: a start and a run of the iteration, and further runs if that leaves a doubt."""

from dslc.runtime.ipm.foot import add_ridges, remove_ridges
from dslc.runtime.ipm.groups import resize_groups
from dslc.runtime.ipm.hsd import iterate
from dslc.runtime.ipm.layout import WITH_COST, WITHOUT_COST, Plan, Work
from dslc.runtime.ipm.objective import has_cones, is_curved
from dslc.runtime.ipm.start import start_embedding
from dslc.runtime.ipm.termination import NOT_CONVERGED, OPTIMAL, UNBOUNDED
from dslc.runtime.ipm.ties import review_ties
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, some, where
from dslc.runtime.simd.memory import real
from dslc.runtime.simd.vectors import copy_where

# An instance that stalls starts again with the regularisation of its columns and rows times the next pair.
# The last resolves a set that is only about 1e-7 thick.
REGULARISATIONS = ((1.0, 1.0), (1e2, 1e2), (1e-3, 1e-3), (1e5, 1.0))
CONIC_REGULARISATIONS = ((1.0, 1.0), (10.0, 10.0), (1e-2, 1.0), (1e-4, 0.1))


@kernel
def solve_exactly(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    """Solve into `w.best` and return the status."""
    status = _solve_with_retries(p, w, costed, active)
    footed = active & ((status == NOT_CONVERGED) | ((status == OPTIMAL) & (w.scalars.unresolved[0] > 0.0)))
    if costed and is_curved(p) and not (has_cones(p) or w.system.extended):
        review_ties(p, w, active & (status == OPTIMAL))
    if costed and len(p.term_columns) and some(footed):
        copy_where(status == OPTIMAL, w.best.everything, w.point.everything)
        footed = add_ridges(p, w, footed)
        if some(footed):
            landed = remove_ridges(p, w, _solve_again(p, w, WITH_COST, footed) == OPTIMAL)
            status = where(footed, where(landed, OPTIMAL, NOT_CONVERGED), status)
    # A ray means nothing if there is no point to follow it from, and a cost can hide that there is none.
    doubtful = active & ((status == UNBOUNDED) | (status == NOT_CONVERGED))
    if costed and some(doubtful):
        feasibility = _solve_again(p, w, WITHOUT_COST, doubtful)
        status = where(doubtful & ~(feasibility == OPTIMAL), feasibility, status)
    return status


@kernel
def _solve_again(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    """The scales stay as the first solve left them."""
    primal_scale, dual_scale = w.scalars.primal_scale[0], w.scalars.dual_scale[0]
    status = _solve_with_retries(p, w, costed, active)
    w.scalars.primal_scale[0], w.scalars.dual_scale[0] = primal_scale, dual_scale
    return status


@kernel
def _solve_with_retries(p: Plan, w: Work, costed: bool, active: Mask) -> Real:
    scalars, system = w.scalars, w.system
    status = real(w.state, NOT_CONVERGED)
    scalars.damping[0] = 0.0
    for attempt in range(len(REGULARISATIONS)):
        if attempt > 0:
            resize_groups(p, w, p.groups, active)
        dual_scale = scalars.dual_scale[0]
        start_embedding(p, w, costed)
        if attempt > 0:  # those that are done keep the scale that they ended with
            scalars.dual_scale[0] = where(active, scalars.dual_scale[0], dual_scale)
        scalars.unresolved[0] = where(active & costed, 0.0, scalars.unresolved[0])
        system.column_regularisation[0], system.row_regularisation[0] = (
            CONIC_REGULARISATIONS if has_cones(p) else REGULARISATIONS
        )[attempt]
        status = where(active, iterate(p, w, costed, active, cautious=attempt > 0), status)
        system.column_regularisation[0] = system.row_regularisation[0] = 1.0
        active &= status == NOT_CONVERGED
        if w.stop[0] or not some(active):
            break
    return status

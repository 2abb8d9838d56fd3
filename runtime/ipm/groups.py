"""A size for each group of columns, in a model whose cones multiply entries.

In |x|^2 <= t, x may be 1e-4 and t 1e-8, beside the cone's constant 1. No one primal scale fits all three. So
the columns that rows join form a group, which takes its size from its own data, and the units are multiplied
by that, which leaves a primal scale of 1. A rotated or power cone has two legs u and v, and a tail x with
|x| <= u^power v^(1 - power). It passes sizes on to the groups whose data leave them open.
"""

import numpy as np
from scipy import sparse

from dslc.program import Cone, Form
from dslc.program.parts import cone_heads, cone_rows
from dslc.runtime.cones.curved import TOUCHING
from dslc.runtime.ipm.layout import FAR, WITH_COST, Estimates, Groups, Plan, Work
from dslc.runtime.ipm.objective import SQUARE, evaluate
from dslc.runtime.ipm.scaling import NEGLIGIBLE, mean, measure_dual_scale, tally
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Mask, Real, larger, nowhere, rough_exp, rough_log, smaller, some, where
from dslc.runtime.simd.memory import index, real
from dslc.runtime.simd.vectors import fill

PASSES = 3  # how many cones a size can pass through
NONE_MEANT = 1e19  # a limit beyond this is a way to write that there is none
MISLED = 100.0  # an estimate that is off by this factor is replaced
ABSURD = 1e30  # unless by this, since the point is then no guide
LEAST_POWER = 0.25  # a smaller one would magnify the error of an estimate


def plan_groups(form: Form) -> Groups | None:
    """None without curved cones. With none that has legs, there are no groups."""
    cones, A, n, m = form.cones, form.A, form.c.shape[0], form.b.shape[0]
    if not cones.entries:
        return None
    from scipy.sparse.csgraph import connected_components  # other models start faster without

    legged = np.isin(cones.kinds, (Cone.ROTATED, Cone.POWER))
    starts = cone_heads(form)
    alike = np.arange(n - cones.entries, n)[~legged.repeat(cones.sizes)]
    heads = starts[~legged].repeat(cones.sizes[~legged])
    links = np.hstack([[A.columns, n + A.rows], [form.Q.rows, form.Q.columns], [alike, heads]])
    count, groups = connected_components(sparse.coo_array((np.ones(links.shape[1]), links), (n + m, n + m)))
    powers = np.where(cones.kinds == Cone.POWER, cones.powers, 0.5)[legged]
    tails = legged.repeat(cones.sizes) & (np.arange(n - cones.entries, n) > starts.repeat(cones.sizes) + 1)
    shifts = np.isin(np.arange(m), cone_rows(form)[tails]) & (np.bincount(A.rows, minlength=m) > 1)
    return Groups(
        count=count if legged.any() else 0,
        columns=index(groups[:n]),
        rows=index(groups[n:]),
        shifts=index(shifts),
        starts=index(starts[legged]),
        ends=index((starts + cones.sizes)[legged]),
        powers=powers.clip(LEAST_POWER, 1 - LEAST_POWER),
    )


@kernel
def size_groups(p: Plan, w: Work, groups: Groups | None) -> None:
    if groups is None:
        return
    if not groups.count:
        return
    found = w.estimates
    fill(found.everything, 0.0)
    for _ in range(2):  # the first round finds the largest values, beside which others may be rounding
        fill(found.sizes, 0.0)
        fill(found.counts, 0.0)
        _survey(p, w, groups)
    for g in range(groups.count):
        found.sizes[g] = where(found.counts[g] > 0.0, mean(found.sizes[g], found.counts[g]), found.far[g])
    for _ in range(PASSES):
        for number in range(len(groups.starts)):
            _pass_on(w, groups, groups.starts[number], groups.ends[number], groups.powers[number])

    total = count = real(w.state, 0.0)
    for g in range(groups.count):
        total, count = tally(total, count, found.sizes[g])
    usual = mean(total, count)
    for g in range(groups.count):
        found.sizes[g] = where(found.sizes[g] > 0.0, found.sizes[g], usual)
    _multiply_units(w, groups)


@kernel
def _survey(p: Plan, w: Work, groups: Groups) -> None:
    """Go through the right-hand sides, the centres of squares and the limits."""
    found, yes = w.estimates, real(w.state, 1.0) > 0.0
    for i in range(len(groups.rows)):
        _note(found, groups.rows[i], w.data.b[i] / w.units.rows[i], yes & (groups.shifts[i] == 0))
    for k in range(len(p.term_columns)):
        j = p.term_columns[k]
        if p.curves[k] == SQUARE:
            _note(found, groups.columns[j], w.data.shifts[k] / w.units.columns[j], yes)
    for k in range(p.cones.bounds):
        j, limit = p.cones.columns[k], w.amended.limits[k]
        g, size = groups.columns[j], limit / w.units.columns[j]
        _note(found, g, where(limit > -FAR, size, 0.0), limit < 0.0)  # one that keeps x from 0 is a floor
        found.far[g] = where((limit <= -FAR) & (limit > -NONE_MEANT), -size, found.far[g])


@kernel
def _note(found: Estimates, g: int, value: Real, closes: Mask) -> None:
    found.largest[g] = larger(found.largest[g], abs(value))
    counts = abs(value) > NEGLIGIBLE * found.largest[g]
    found.sizes[g], found.counts[g] = tally(found.sizes[g], found.counts[g], where(counts, value, 0.0))
    found.closed[g] = where(counts & closes, 1.0, found.closed[g])


@inline
def _size(w: Work, groups: Groups, j: int) -> Real:
    return w.estimates.sizes[groups.columns[j]] * w.units.columns[j]


@inline
def _is_open(w: Work, groups: Groups, j: int) -> Mask:
    return w.estimates.closed[groups.columns[j]] == 0.0


@inline
def _raise_to(w: Work, groups: Groups, j: int, size: Real, wanted: Mask) -> None:
    sizes, g = w.estimates.sizes, groups.columns[j]
    sizes[g] = where(wanted, larger(sizes[g], size / w.units.columns[j]), sizes[g])


@kernel
def _pass_on(w: Work, groups: Groups, u: int, end: int, power: float) -> None:
    """Raise the open groups of the cone in the columns from u, until its legs and its tail match."""
    v, tail = u + 1, real(w.state, 0.0)
    for j in range(u + 2, end):
        tail = larger(tail, _size(w, groups, j))
    known_u, known_v = _size(w, groups, u) > 0.0, _size(w, groups, v) > 0.0
    log_u = rough_log(where(known_u, _size(w, groups, u), tail))
    log_v = rough_log(where(known_v, _size(w, groups, v), tail))
    log_mean = power * log_u + (1.0 - power) * log_v
    for j in range(u + 2, end):
        _raise_to(w, groups, j, rough_exp(log_mean), known_u & known_v & _is_open(w, groups, j))

    moves_u = _is_open(w, groups, u) & (known_v | ~known_u) & (tail > 0.0)
    moves_v = _is_open(w, groups, v) & (known_u | ~known_v) & (tail > 0.0)
    weight = where(moves_u, power, 0.0) + where(moves_v, 1.0 - power, 0.0)
    shift = smaller(larger((rough_log(tail) - log_mean) / larger(weight, LEAST_POWER), -200.0), 200.0)
    _raise_to(w, groups, u, rough_exp(log_u + shift), moves_u)
    _raise_to(w, groups, v, rough_exp(log_v + shift), moves_v)


@kernel
def resize_groups(p: Plan, w: Work, groups: Groups | None, chosen: Mask) -> None:
    """Where the current point shows that the data misled about a group, take its size from the point.

    A small group may only be on its way to 0, so it counts if it is in a cone whose s'z has cancelled.
    """
    if groups is None:
        return
    if not groups.count or not some(chosen):
        return
    found, point, first = w.estimates, w.point, len(w.point.s) - len(w.point.x)
    fill(found.everything, 0.0)
    for j in range(len(groups.columns)):
        g = groups.columns[j]
        found.largest[g] = larger(found.largest[g], abs(point.x[j]) / w.units.columns[j])
    for number in range(len(groups.starts)):
        gap = terms = real(w.state, 0.0)
        for j in range(groups.starts[number], groups.ends[number]):
            gap += point.s[first + j] * point.z[first + j]
            terms += abs(point.s[first + j] * point.z[first + j])
        for j in range(groups.starts[number], groups.ends[number]):
            g = groups.columns[j]
            found.closed[g] = where(gap < TOUCHING * terms, 1.0, found.closed[g])
    changed = nowhere(chosen)
    for g in range(groups.count):
        seen = found.largest[g]
        smaller_one = (seen < 1.0 / MISLED) & (seen > 1.0 / ABSURD) & (found.closed[g] > 0.0)
        off = chosen & (smaller_one | ((seen > MISLED) & (seen < ABSURD)))
        found.sizes[g] = where(off, seen, 1.0)
        changed |= off
    if some(changed):
        _multiply_units(w, groups)
        evaluate(p, w, WITH_COST)
        w.scalars.dual_scale[0] = where(changed, measure_dual_scale(w), w.scalars.dual_scale[0])


@inline
def _multiply_units(w: Work, groups: Groups) -> None:
    for j in range(len(groups.columns)):
        w.units.columns[j] *= w.estimates.sizes[groups.columns[j]]
    for i in range(len(groups.rows)):
        w.units.rows[i] *= w.estimates.sizes[groups.rows[i]]

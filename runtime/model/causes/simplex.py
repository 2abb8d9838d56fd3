"""Certificates from the simplex method. Unlike an interior point's, they hold nothing that is not needed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import highspy
import numpy as np
from scipy import sparse

from dslc.program import Flags, Floats, Form, Indices
from dslc.program.instance import Instance, with_one
from dslc.program.parts import slack_rows
from dslc.runtime.integer.highs import OPTIONS, Ending
from dslc.status import Status

# A multiplier below this share of the largest, or a sum below this share of its terms, is rounding.
DUST = 1e-11
CLEAR_GAIN = 1e-9  # of its terms; a smaller one is left for the simplex method to judge
WHOLE = 1e-9  # how far from a whole number a vertex's entry may be
SIMPLEX = {"presolve": "off", "solver": "simplex"}  # the only method that gives a dual ray
PRESOLVED = {"presolve": "on", "solver": "simplex", "simplex_iteration_limit": 1000}  # or it was no chain


@dataclass(frozen=True)
class Verdict:
    """Whether a system has a point. The status is OPTIMAL, INFEASIBLE or NOT_CONVERGED."""

    status: Status
    whole: bool = False  # the point that was found is integer where it must be
    proof: tuple[Flags, Flags] | None = None  # the rows and bounds in a proof that there is none
    extreme: bool = True  # no part of the proof is a proof by itself


def relaxed_verdict(form: Form, theta: Floats, deadline: float) -> Verdict:
    """For a form with no objective and no cones, without its integrality."""
    instance = Instance.of(form, theta)
    crossed = instance.lower > instance.upper
    if crossed.any():
        column = np.arange(len(crossed)) == crossed.argmax()
        rows = np.zeros(len(instance.b), bool)
        return Verdict(Status.INFEASIBLE, proof=(rows, _bounds_at(form, theta, instance, column, column)))
    highs, scales = _solved(instance, slack_rows(form), deadline)
    if highs.getModelStatus() == Ending.kOptimal:
        x = np.array(highs.getSolution().col_value)[np.flatnonzero(form.integer)]
        return Verdict(Status.OPTIMAL, whole=bool((abs(x - np.rint(x)) <= WHOLE).all()))
    if highs.getModelStatus() != Ending.kInfeasible:
        return Verdict(Status.NOT_CONVERGED)
    _, found, y = highs.getDualRay()
    if not found:
        return Verdict(Status.INFEASIBLE)
    return _proved(form, theta, instance, np.where(abs(y) > DUST * abs(y).max(), y * scales, 0.0))


def presolved_verdict(form: Form, theta: Floats, deadline: float) -> Verdict:
    """Like `relaxed_verdict`, for a long chain of rows, which takes the simplex method quadratic time.

    Presolve collapses a chain but gives no ray. So this maximises b'y + limits'z subject to A'y + z = 0, with
    each z of its bound's sign and y in a box. A vertex that touches the box only once is an extreme ray.
    """
    instance = Instance.of(form, theta)
    m, n = instance.A.shape
    lower, upper = (np.flatnonzero(np.isfinite(side)) for side in (instance.lower, instance.upper))
    identity = sparse.eye_array(n, format="csc")
    gains = np.concatenate([instance.b, instance.lower[lower], -instance.upper[upper]])
    box = np.random.default_rng(0).uniform(1, 2, m)  # uneven, so that no two multipliers reach it together
    alternative = replace(
        instance,
        A=sparse.hstack([instance.A.T, identity[:, lower], -identity[:, upper]], format="csc"),
        b=np.zeros(n),
        lower=np.append(-box, np.zeros(len(gains) - m)),
        upper=np.append(box, np.full(len(gains) - m, np.inf)),
    )
    highs, _ = _solved(alternative, np.full(len(gains), -1), deadline, -gains, PRESOLVED)
    if highs.getModelStatus() != Ending.kOptimal:
        return Verdict(Status.NOT_CONVERGED)
    point = np.array(highs.getSolution().col_value[:-1])
    if gains @ point <= CLEAR_GAIN * (abs(gains) @ abs(point)):
        return Verdict(Status.NOT_CONVERGED)
    y = np.where(abs(point[:m]) > DUST, point[:m], 0.0)
    return replace(_proved(form, theta, instance, y), extreme=np.count_nonzero(abs(y) >= box - DUST) == 1)


def _proved(form: Form, theta: Floats, instance: Instance, y: Floats) -> Verdict:
    """From the multipliers of the rows in a proof that there is no point."""
    z, noise = -(instance.A.T @ y), DUST * (abs(instance.A).T @ abs(y))
    return Verdict(
        Status.INFEASIBLE, proof=(y != 0, _bounds_at(form, theta, instance, z > noise, z < -noise))
    )


def straight_ray(form: Form, theta: Floats, deadline: float) -> Floats | None:
    """A direction that lowers the linear cost for ever, and moves nothing curved. Slacks are left out."""
    instance = Instance.of(form, theta)  # which takes every term for a square
    curved = sparse.csr_array(instance.Q)
    curved = curved[np.flatnonzero(abs(curved).sum(1))]
    conic = np.arange(len(instance.c)) >= len(instance.c) - form.cones.entries
    recession = replace(
        instance,
        A=sparse.vstack([instance.A, curved, sparse.csr_array(instance.c[None])], format="csc"),
        b=np.append(np.zeros(len(instance.b) + curved.shape[0]), -abs(instance.c).max() or -1.0),
        lower=np.where(np.isfinite(instance.lower) | conic, 0.0, -np.inf),
        upper=np.where(np.isfinite(instance.upper) | conic, 0.0, np.inf),
    )
    highs, _ = _solved(recession, slack_rows(form), deadline)
    return np.array(highs.getSolution().col_value[:-1]) if highs.getModelStatus() == Ending.kOptimal else None


def _bounds_at(form: Form, theta: Floats, instance: Instance, lower: Flags, upper: Flags) -> Flags:
    """The tightest bounds on these sides of the columns."""
    columns, signs = form.bounds.columns, form.bounds.signs
    tightest = np.where(signs > 0, instance.lower[columns], -instance.upper[columns])
    wanted = np.where(signs > 0, lower[columns], upper[columns])
    return wanted & (form.bounds.limits @ with_one(theta) >= tightest)


def _solved(
    instance: Instance,
    row_of: Indices,
    deadline: float,
    cost: Floats | None = None,
    method: Mapping[str, object] = SIMPLEX,
) -> tuple[highspy.Highs, Floats]:
    """HiGHS once it has looked for a point, and each row's scale. `row_of` gives the slacks' rows."""
    slacks = row_of >= 0
    own = len(row_of) - int(slacks.sum())
    A = sparse.csr_array(instance.A[:, :own])
    A.resize(A.shape[0], own + 1)  # HiGHS does not look at a model without columns
    largest = abs(A).max(1).toarray() if A.shape[0] else np.zeros(0)
    scales = 1 / np.where(largest > 0, largest, 1.0)
    limits = np.array([instance.b, instance.b])
    limits[:, row_of[slacks]] = instance.lower[slacks], instance.upper[slacks]
    cost = np.zeros(own) if cost is None else cost
    columns = (np.append(numbers[:own], 0.0) for numbers in (cost, instance.lower, instance.upper))

    highs = highspy.Highs()
    seconds = max(deadline - time.monotonic(), 0.0)
    for name, value in {**OPTIONS, **method, "time_limit": seconds}.items():
        highs.setOptionValue(name, value)
    kind = int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
    matrix = A.indptr, A.indices, A.data * scales.repeat(np.diff(A.indptr))
    continuous = np.zeros(own + 1, np.int32)
    highs.passModel(own + 1, A.shape[0], A.nnz, *kind, 0.0, *columns, *(limits * scales), *matrix, continuous)
    highs.run()
    return highs, scales

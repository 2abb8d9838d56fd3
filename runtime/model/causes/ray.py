"""Finding the variables that run away in an unbounded instance.

The solver's own certificate also moves every variable that is merely free to move, so it blames too many.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import NO_LIMIT, Curve, Floats, Form, Program, Terms
from dslc.program.instance import with_one
from dslc.program.names import names_at
from dslc.runtime.ipm.relaxation import Relaxation, with_more_inputs
from dslc.runtime.model.causes.simplex import DUST, straight_ray

REACHES = np.array([1e2, 1e5])  # how far a tether lets x go, in multiples of the largest limit
MOVING = 1e-5  # a slower share of the fastest tethered entry is noise


def find_ray(program: Program, theta: Floats, deadline: float) -> list[str]:
    """The entries that move along one direction in which the objective improves without limit."""
    ray = straight_ray(program.form, theta, deadline)
    noise = DUST
    if ray is None:
        ray = _tethered_ray(program.form, theta)
        noise = MOVING
    speeds = abs(program.primal[:, : len(ray)] @ ray)
    return names_at(program.variables, np.flatnonzero(speeds > noise * speeds.max(initial=0.0)))


def _tethered_ray(form: Form, theta: Floats) -> Floats:
    """With a small multiple of |x|^2 in the objective, the entries that grow as that multiple shrinks."""
    known = with_one(theta)
    limits = abs(sparse.vstack([form.b, form.bounds.limits]) @ known)
    size = limits[limits < NO_LIMIT].max(initial=1.0)
    pull = abs(sparse.vstack([form.c, form.terms.weights]) @ known).max()

    own = form.c.shape[0] - form.slacks
    form, weight = with_more_inputs(form, 1)
    terms = form.terms
    tethered = Terms(
        np.r_[terms.columns, np.arange(own)],
        np.r_[terms.curves, np.full(own, Curve.SQUARE.value)],
        np.r_[terms.powers, np.zeros(own)],
        sparse.vstack([terms.weights, weight[np.zeros(own, int)]], "csr"),
        sparse.vstack([terms.shifts, sparse.csr_array((own, weight.shape[1]))], "csr"),
    )
    thetas = np.column_stack([np.tile(theta, (2, 1)), pull / (size * REACHES)])
    near, far = Relaxation(replace(form, terms=tethered))(thetas)[0][:, :own]
    return np.where(abs(far) > 2 * abs(near), far, 0.0)

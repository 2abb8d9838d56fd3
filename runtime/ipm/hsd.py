"""The iteration: Mehrotra's predictor-corrector on the homogeneous self-dual embedding.

The problem is min f(x) subject to Ax = b and s = Bx - h in a cone K, with multipliers y and z. With g for
the gradient of f and H for its Hessian, its embedding is

    Ax = b tau,    s = Bx - h tau,    tau g(x / tau) = A'y + B'z,    kappa = b'y + h'z - x'g,

with tau and kappa positive. The iterates follow the central path, on which s z = mu and tau kappa = mu,
as mu falls to 0. (For a curved cone, read s = mu times the inverse of z.) They are divided by tau after each
step, so x is always the current guess at the optimum. If there is none, tau falls to 0, and y or x grows into
a certificate of that. While steps are long and leave tau steady, it is frozen, which saves a solve.
"""

from dslc.runtime.ipm.embedding import correct, eliminate_tau, improve_centrality, predict, take_step
from dslc.runtime.ipm.layout import Plan, Work
from dslc.runtime.ipm.newton import factor_newton_system, scale
from dslc.runtime.ipm.progress import (
    begin,
    judge,
    measure,
    step_fraction,
    verdict,
    where_tau_is_free,
    where_to_refine,
)
from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.lanes import Mask, Real, some
from dslc.runtime.simd.vectors import cube

MAX_ITERATIONS = 200


@kernel
def iterate(p: Plan, w: Work, costed: bool, active: Mask, cautious: bool) -> Real:
    """From the start in `w.point`, solve the `active` instances and return their statuses.

    `p` is the model's pattern and `w` holds the numbers (layout.py). `w.best` keeps the best iterate, since
    rounding can spoil the last. Several instances may go through at once, so a condition is a mask, and a
    status is a number in each lane. Unless `costed`, f is 0, which only asks whether there is a feasible
    point. A `cautious` run follows one that stalled: it refines every solve, keeps further from the boundary
    and never freezes tau.
    """
    begin(w, cautious)
    for iteration in range(MAX_ITERATIONS):
        # The residuals, mu, and the scaling W that maps s to z, which for bounds is z / s.
        measure(p, w, costed, iteration)
        scale(p, w)

        # An instance ends when it is optimal, has a certificate, or has stalled.
        active = judge(p, w, costed, active, iteration)
        if w.stop[0] or not some(active):  # Ctrl-C sets `stop`
            break

        # One factorisation of [H + B'WB, -A'; A, 0] serves every solve below. A curved cone puts G = W^-1 in
        # place of that 0. `refined` marks the instances whose solves get iterative refinement.
        refined = factor_newton_system(p, w, costed, active, where_to_refine(w))
        tau_equation = eliminate_tau(p, w, where_tau_is_free(w, active, cautious), refined)

        # The predictor aims at mu = 0. The longer its step, `reach`, the less centring is needed.
        predictor = predict(p, w, tau_equation, refined)
        sigma = cube(1.0 - predictor.reach)

        # The corrector aims at sigma * mu, and allows for the predictor's second-order term.
        direction = correct(p, w, tau_equation, predictor, sigma, refined)
        direction = improve_centrality(p, w, direction, active, refined)  # Gondzio's, if the step is short

        take_step(p, w, costed, direction, active, step_fraction(p, w, predictor.reach, cautious))
    return verdict(p, w, costed)

"""The textbook form of one instance. The kernels work on `Form`, which is the same problem but smaller."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dslc.errors import InputError, ModelError
from dslc.program import Curve, Floats, Form
from dslc.program.instance import Instance


@dataclass(frozen=True)
class StandardForm:
    """min c'w + w'Qw/2 subject to Aw = b and w >= 0. Integers are relaxed.

    Adding `offset` gives the model's objective, or its negative if the model maximises. `recover(w)` gives
    the model's variables as NumPy arrays, arranged as a call returns them.
    """

    c: Floats
    A: sparse.csr_array
    b: Floats
    Q: sparse.csr_array | None
    offset: float
    recover: Callable[[Any], Any]


def standard_form(form: Form, theta: Floats, recover: Callable[[Floats], Any]) -> StandardForm:
    """Shift each column by a bound, split the free ones, and give each second bound a row and a slack."""
    if (form.terms.curves != Curve.SQUARE).any():
        raise ModelError(
            "the objective has terms such as log, exp or a power other than 2, "
            "so it has no linear or quadratic standard form"
        )
    if form.cones.entries:
        raise ModelError("the model has cones, so it has no linear or quadratic standard form")
    instance = Instance.of(form, theta)
    lower = instance.lower
    upper = instance.upper
    count = len(instance.c)
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    free = np.flatnonzero(~has_lower & ~has_upper)
    boxed = np.flatnonzero(has_lower & has_upper)

    # x = origin + T w
    origin = np.where(has_lower, lower, np.where(has_upper, upper, 0.0))
    direction = sparse.diags_array(np.where(has_upper & ~has_lower, -1.0, 1.0), format="csc")
    T = sparse.hstack([direction, -direction[:, free], sparse.csc_array((count, len(boxed)))], format="csr")
    widths = T[boxed] + sparse.eye_array(len(boxed), T.shape[1], k=count + len(free))

    def recover_from(w: Any) -> Any:
        w = np.asarray(w, dtype=float)
        if w.shape != (T.shape[1],):
            raise InputError(f"w has shape {w.shape}, but the standard form has {T.shape[1]} columns")
        return recover(origin + T @ w)

    c = instance.c
    Q = instance.Q
    offset = instance.offset
    return StandardForm(
        c=T.T @ (c + Q @ origin),
        A=sparse.vstack([instance.A @ T, widths], format="csr"),
        b=np.concatenate([instance.b - instance.A @ origin, (upper - lower)[boxed]]),
        Q=sparse.csr_array(T.T @ Q @ T) if len(form.Q.rows) or len(form.terms.columns) else None,
        offset=float(offset + origin @ (c + Q @ origin / 2)),
        recover=recover_from,
    )

"""The rows of a large model that probably hold a conflict, by the interior-point method's certificate.

That certificate gives every row a multiplier. But those of a conflict must outweigh the room that the other
rows leave, so a small conflict stands far above them.
"""

from collections.abc import Callable, Iterator

import numpy as np

from dslc.program import Flags, Floats, Program, Stated
from dslc.program.instance import Instance

COUNTS = (1_000, 10_000)  # of the heaviest rows, which the simplex method settles in a moment


def suspects(
    program: Program, stated: Stated, theta: Floats, certificate: Callable[[], Floats | None]
) -> Iterator[tuple[Flags, Flags]]:
    """Growing choices of the stated rows and bounds. `certificate` gives y for the presolved rows."""
    if (y := certificate()) is None:
        return
    bounds = program.form.bounds
    z = np.maximum(-bounds.signs * (Instance.of(program.form, theta).A.T @ y)[bounds.columns], 0.0)
    duals = abs(program.dual[:, : len(y) + len(z)] @ np.append(y, z))

    form = stated.form
    whole = abs(Instance.of(form, theta).A)
    A = whole[:, : form.c.shape[0] - form.slacks].tocsr()
    owners = np.minimum(stated.owners[: A.shape[0]], len(duals))
    defines = owners == len(duals)  # the row belongs to a function, and so has no dual
    weights = np.append(duals, 0.0)[owners] * A.sum(1)
    for count in COUNTS:
        rows = np.zeros(len(weights), bool)
        rows[np.argsort(-weights)[:count]] = True
        rows |= defines & (A @ (A.T @ rows) > 0)
        rows |= A @ (A.T @ rows == 0) == 0  # these bring no new column, and presolve may have hidden them
        yield rows, (whole.T @ rows > 0)[form.bounds.columns]

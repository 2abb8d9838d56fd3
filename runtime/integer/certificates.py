"""Checking what the simplex method says of a linear relaxation, in a way that no tolerance enters.

For any multipliers y of the rows, c'x = y'Ax + (c - A'y)'x. The limits of Ax and of x bound each term, so
an inaccurate y gives a weaker bound and never a false one (Neumaier and Shcherbina).
"""

import numpy as np
from scipy import sparse

from dslc.program import Floats, Indices
from dslc.runtime.integer.region import EPSILON, OUTWARD, Region

# A reduced cost's rounding error is multiplied by its column's range. Where that range is above FAR, the
# reduced cost counts as 0 if it is below NOISE times the sum of its terms' magnitudes.
FAR = 1e6
NOISE = 1e-11
DENSE = 10_000  # entries, up to which a dense product is the quicker
ENDLESS = 1e150  # stands for infinity, so that 0 times it is 0


class Certificates:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._rows = len(region.starts)
        entries = region.values, region.columns, np.append(region.starts, len(region.rows))
        transposed = sparse.csc_array(entries, (len(region.integer), self._rows))
        self._transposed = transposed.toarray() if np.prod(transposed.shape) <= DENSE else transposed
        self._far = region.box[1] - region.box[0] > FAR
        self._sizes = abs(self._transposed) if self._far.any() else None
        # The least and greatest y. A row has a multiplier of a sign only if it has a limit on that side.
        self._signs = np.where(np.isfinite(region.limits), np.inf, 0.0)[::-1] * OUTWARD
        self._ends = np.clip(np.hstack([region.limits, region.box]), -ENDLESS, ENDLESS)
        self._box = self._ends[:, self._rows :]

    def move(self, columns: Indices, ends: Floats) -> None:
        """Give these columns other limits."""
        if self._sizes is not None:
            ends = np.minimum(np.maximum(ends, -ENDLESS), ENDLESS)
        for side in (0, 1):
            self._box[side][columns] = ends[side]

    def bound(self, cost: Floats, y: Floats) -> tuple[float, Floats]:
        """A lower bound on the cost, which is -inf if y shows nothing, and the reduced costs."""
        y = np.minimum(np.maximum(y, self._signs[0]), self._signs[1])
        if self._sizes is None:
            reduced = cost - self._transposed.dot(y)
        else:
            y = _without_dust(y)
            reduced = cost - self._transposed.dot(y)
            reduced[self._far & (abs(reduced) <= NOISE * (abs(cost) + self._sizes.dot(abs(y))))] = 0.0
        multipliers = np.concatenate((y, reduced))
        ends = np.where(multipliers > 0, self._ends[0], self._ends[1])
        bound = float(multipliers.dot(ends) - 4 * EPSILON * abs(multipliers).dot(abs(ends)))
        return bound if bound > -(ENDLESS**0.5) else -np.inf, reduced

    def proves_empty(self, y: Floats) -> bool:
        """Farkas: even a cost of 0 has a positive bound, by more than the errors of the limits explain."""
        return self.bound(np.zeros(len(self._region.integer)), y)[0] > float(abs(y) @ self._region.errors)

    def is_ray(self, cost: Floats, direction: Floats) -> bool:
        """Whether the cost falls along the direction, and no limit is ever reached."""
        region = self._region
        direction = _without_dust(direction)
        terms = region.values * direction[region.columns]
        change = region.per_row(terms)
        moves = np.concatenate([change * (abs(change) > NOISE * region.per_row(abs(terms))), direction])
        blocked = (OUTWARD * moves > 0) & (abs(self._ends) < ENDLESS)
        return bool(cost @ direction < -NOISE * abs(cost) @ abs(direction) and not blocked.any())


def _without_dust(vector: Floats) -> Floats:
    """Set entries at the level of rounding to 0. Alone in a sum, one would not be taken for noise."""
    return vector * (abs(vector) > 16 * EPSILON * abs(vector).max(initial=0.0))

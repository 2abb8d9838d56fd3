"""What the parts of one instance's search share: when to stop, the best point, and the best bound."""

import math
import time
from dataclasses import dataclass
from threading import Event

from dslc.program import Floats


@dataclass
class Search:
    """The values leave out the objective's constant, which counts only towards the gap."""

    deadline: float  # a time of `time.monotonic`
    wanted_gap: float
    interrupted: Event
    constant: float = 0.0

    x: Floats | None = None  # the best verified point
    value: float = math.inf
    error: float = 0.0  # a node whose bound is this near the value is tied with it, and is not searched
    cutoff: float = math.inf  # no node at or above it is worth searching
    bound: float = -math.inf  # no point is better
    claimed: tuple[float, float] = math.inf, -math.inf  # the value and bound of a HiGHS that is still running

    @property
    def seconds(self) -> float:
        """How long the search may go on."""
        return 0.0 if self.interrupted.is_set() else max(self.deadline - time.monotonic(), 0.0)

    @property
    def finished(self) -> bool:
        return self.bound >= self.cutoff

    def offer(self, x: Floats, value: float, error: float) -> None:
        if value < self.value:
            self.x = x
            self.value = value
            self.error = error
            self.cutoff = min(self.cutoff, value - max(self.wanted_gap * abs(value + self.constant), error))

    def gap(self) -> float:
        if self.x is None:
            return math.nan
        if self.bound >= self.value - self.error:
            return 0.0
        return min(self._gap(self.value, self.bound), self.wanted_gap if self.finished else math.inf)

    def progress(self) -> tuple[float, float]:
        """The least objective so far and its gap. They are for display, and may not be verified yet."""
        value, bound = min(self.value, self.claimed[0]), max(self.bound, self.claimed[1])
        return value + self.constant, self._gap(value, bound)

    def _gap(self, value: float, bound: float) -> float:
        size = abs(value + self.constant)
        return max(value - bound, 0.0) / size if 0 < size < math.inf else math.inf

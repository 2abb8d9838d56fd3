"""When a history's periods start, and how far apart their rows are. Later periods must keep to both.

Otherwise the model's data for each step, such as a fee for each hour, would meet the wrong times.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np

from dslc.data.history.periods import written
from dslc.data.moments import DAY
from dslc.mistakes import SourceError
from dslc.program import Floats, Indices

WEEK = 7 * DAY
SHORTEST_MONTH = 28 * DAY


def step_of(times: Floats) -> float:
    """The seconds between the times of a row. For months and years it is 0."""
    steps = np.diff(np.sort(times))
    steps = steps[steps > 0]
    return float(steps.min()) if len(steps) and steps.min() < SHORTEST_MONTH else 0.0


def _ticks(starts: Floats, step: float) -> Indices:
    """In seconds, or in months where the steps are as long."""
    return starts.astype("datetime64[s]").astype("datetime64[s]" if step else "datetime64[M]").astype(int)


@dataclass(frozen=True)
class Rhythm:
    """Times are in seconds, with a row for each sample."""

    step: float
    start: float  # of the first period
    cycle: int  # the starts are multiples of this many ticks apart

    @classmethod
    def of(cls, times: Floats) -> Self:
        step, starts = step_of(times), times.min(axis=1)
        longest = 12 if not step else WEEK if np.ptp(times, axis=1).max() >= DAY else DAY
        return cls(step, float(starts[0]), int(np.gcd.reduce([longest, *np.diff(_ticks(starts, step))])))

    def check(self, times: Floats, origin: str) -> None:
        if (step := step_of(times)) != self.step:
            own, usual = (timedelta(seconds=each) if each else "months" for each in (step, self.step))
            raise SourceError(
                f"the rows of {origin} are {own} apart, but the history's were {usual}", "use its steps"
            )
        starts = np.append(self.start, times.min(axis=1))
        ticks = _ticks(starts, step)
        if (shifted := (ticks - ticks[0]) % self.cycle != 0).any():
            first, odd = written(starts[[0, shifted.argmax()]])
            what = "time of year" if not step else "weekday and time" if self.cycle > DAY else "time of day"
            raise SourceError(
                f"{origin} has a period that starts at {odd}, but the history's started as {first} does",
                f"start at the same {what}",
            )

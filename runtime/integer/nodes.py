"""Relaxing a node of a search. A node is its limits on the integer columns, node[0] <= x <= node[1]."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeAlias

from dslc.program import Floats
from dslc.runtime.integer.region import ACCURACY, Region, finite_size
from dslc.runtime.integer.tightening import tighten, with_single_rows_as_bounds


class Unbounded(Exception):
    """A relaxation has a ray, which ends the search."""


class Relaxed(NamedTuple):
    """What is known of a node. Nothing in it costs less than `bound`, and x comes close to that."""

    bound: float
    x: Floats | None = None
    error: float = 0.0  # a point that costs no more than this above the bound is as good as any
    slopes: Floats | None = None  # how fast the bound rises as each integer column leaves its best end


EMPTY = Relaxed(math.inf)
UNKNOWN = Relaxed(-math.inf)
Relax: TypeAlias = Callable[[list[Floats]], Iterable[Relaxed]]


class Objective(Protocol):
    """One instance's objective, with a solver that minimises it once integers are relaxed."""

    def minimise(self, region: Region) -> Relaxed:
        """From scratch. Any x that it gives has been verified."""

    def value(self, relaxed: Relaxed, x: Floats) -> float | None:
        """At an x that was rounded from `relaxed.x`. None if that would take a solve."""

    def error(self, value: float, x: Floats) -> float:
        """The least difference from this value that means anything."""


def solve_tightened(objective: Objective, region: Region) -> Relaxed:
    """The slow and sure way to relax a node. Fixed integers leave the rows, and take their big Ms along."""
    tight = tighten(region)
    if tight is None:
        return EMPTY
    # The limits are met exactly if they can be, and otherwise within their errors.
    margins = tight.errors + ACCURACY * tight.continuous_rows * finite_size(tight.limits)
    for attempt in (tight, tight.loosened(margins)):
        bounded = with_single_rows_as_bounds(attempt)
        relaxed = EMPTY if bounded.has_crossed_limits else objective.minimise(bounded)
        if relaxed.x is not None:
            break
    return relaxed


def is_doubtful(relaxed: Relaxed, region: Region, node: Floats) -> bool:
    """Whether the solver failed, or opened a big-M row by leaving the node within its tolerance."""
    if relaxed.bound == UNKNOWN.bound:
        return True
    if relaxed.x is None or not region.has_big_m:
        return False
    values = relaxed.x[region.integer]
    return bool(((values < node[0]) | (values > node[1])).any())

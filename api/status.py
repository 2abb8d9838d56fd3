"""How the solve of one instance ended."""

from enum import IntEnum
from typing import Any


class Status(IntEnum):
    OPTIMAL = 0
    INFEASIBLE = 1
    UNBOUNDED = 2
    NOT_CONVERGED = 3
    FEASIBLE = 4  # an integer search was stopped, and this is its best point


def out_of_time(status: Status) -> int:
    """Inside a layer a status is a code, which is negative where the time limit caused it."""
    return -status


NEAREST = max(Status) + 1  # the code of an infeasible instance that was given its nearest decision


def has_no_point(codes: Any) -> Any:
    """For an array of any framework."""
    return (codes != Status.OPTIMAL.value) & (abs(codes) != Status.FEASIBLE.value) & (abs(codes) != NEAREST)

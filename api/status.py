"""How the solve of one instance ended."""

from enum import IntEnum


class Status(IntEnum):
    OPTIMAL = 0
    INFEASIBLE = 1
    UNBOUNDED = 2
    NOT_CONVERGED = 3
    FEASIBLE = 4  # an integer search was stopped, and this is its best point


def out_of_time(status: Status) -> int:
    """Inside a layer a status is a code, which is negative where the time limit caused it."""
    return -status

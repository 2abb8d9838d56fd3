"""The errors that dslc raises."""

from collections.abc import Callable, Mapping
from typing import Any

from dslc.status import Status


class Error(Exception):
    """The base of every error that dslc raises."""


class ModelError(Error):
    """A model cannot be compiled. `culprit` is the CVXPY expression or constraint at fault, if one is."""

    def __init__(self, message: str, culprit: object = None) -> None:
        super().__init__(message)
        self.culprit = culprit


class InputError(Error, ValueError):
    """A parameter's value, an option or a file cannot be used."""


class SolveError(Error):
    """Some instances have no optimum. `failures` gives the status of each by its index in the batch.

    The cause is looked for only when the message is read, so that to catch the error costs nothing.
    """

    def __init__(self, message: str, failures: Mapping[tuple[int, ...], Status] | None = None) -> None:
        super().__init__(message)
        self.failures = dict(failures or {})
        self.find_cause: Callable[[], str] | None = None

    def __str__(self) -> str:
        if self.find_cause is not None:
            find, self.find_cause = self.find_cause, None
            self.args = (f"{self.args[0]}\n{find()}",)
        return super().__str__()

    def __reduce__(self) -> tuple[Any, ...]:
        return SolveError, (str(self), self.failures)


class NotOptimalWarning(RuntimeWarning):
    """A call returns the best point of an integer search that was stopped."""


class DataWarning(UserWarning):
    """A table was read, but may lack rows that were meant to count."""

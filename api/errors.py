"""The errors that dslc raises."""

from collections.abc import Mapping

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
    """Some instances have no optimum. `failures` gives the status of each by its index in the batch."""

    def __init__(self, message: str, failures: Mapping[tuple[int, ...], Status] | None = None) -> None:
        super().__init__(message)
        self.failures = dict(failures or {})


class NotOptimalWarning(RuntimeWarning):
    """A call returns the best point of an integer search that was stopped."""

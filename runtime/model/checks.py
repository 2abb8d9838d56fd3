"""Checking the values of a call against what the model declared and needs."""

from itertools import zip_longest
from typing import Any, NoReturn

import numpy as np

from dslc.errors import InputError
from dslc.program import Condition, Flags, Floats, Labels, Parameter, Shape
from dslc.runtime.active_set.definite import screen

# Symmetry, definiteness and a sparsity pattern are held to this share of the largest entry. That admits
# float32 products and finite differences, which disturb one entry at a time.
STRUCTURE = 1e-5
LIMIT = 2e-7  # float32 can round a value past a declared limit by this share of it
INFINITE = 1e60  # a result of arithmetic on parameters that is this large came from an infinite one


class Check:
    """A rule for a table of values, which has a row for each instance or one row for all."""

    entrywise = False  # it puts each entry in an interval, so a batch passes if its extremes do
    safe: tuple[Floats | float, Floats | float] | None = None  # values between these need no inspection

    def inspect(self, values: Floats, batch: Shape) -> bool:
        """Raise if the values break the rule. Tells whether they are known to be finite."""
        raise NotImplementedError


class Declaration(Check):
    """A parameter has no NaN, and is what it was declared to be."""

    def __init__(self, parameter: Parameter) -> None:
        self._parameter = parameter
        self.entrywise = parameter.integer is None and parameter.structure is None
        if self.entrywise:
            lower, upper = parameter.lower, parameter.upper
            self.safe = -np.inf if lower is None else lower, np.inf if upper is None else upper

    def inspect(self, values: Floats, batch: Shape) -> bool:
        parameter = self._parameter
        finite = np.count_nonzero(np.isfinite(values)) == values.size
        if not finite:
            self._require(~np.isnan(values), "must not be NaN", values, batch)
        if parameter.lower is not None and np.count_nonzero(values < parameter.lower):
            self._check_limit(parameter.lower, 1.0, "at least", values, batch)
        if parameter.upper is not None and np.count_nonzero(values > parameter.upper):
            self._check_limit(parameter.upper, -1.0, "at most", values, batch)
        if parameter.integer is not None:
            whole = (values == np.round(values)) | ~parameter.integer
            self._require(whole, "is declared to be a whole number", values, batch)
        if parameter.structure is not None:
            if not finite:
                self._require(np.isfinite(values), "must be finite", values, batch)
            sign = {"psd": 1.0, "nsd": -1.0}.get(parameter.structure, 0.0)
            symmetric, definite = screen(values, sign, STRUCTURE)
            if not symmetric:
                alike = abs(values - values.mT) <= STRUCTURE * _largest(values)
                self._require(alike, "is declared to be symmetric", values, batch)
            if sign and not definite:
                word = "positive" if sign > 0 else "negative"
                _reject_indefinite(
                    f"`{parameter.name}` is declared to be {word} semidefinite", values, sign, batch
                )
        return bool(finite)

    def _check_limit(self, limit: Floats, sign: float, word: str, values: Floats, batch: Shape) -> None:
        lower = self._parameter.lower
        upper = self._parameter.upper
        pinned = lower == upper if lower is not None and upper is not None else False
        slack = np.where(pinned, STRUCTURE * _largest(values), LIMIT * abs(limit))
        broken = sign * values < sign * limit - slack
        if broken.any():
            declared = np.broadcast_to(limit, values.shape)[broken][0]
            self._require(~broken, f"is declared to be {word} {declared:g}", values, batch)

    def _require(self, holds: Flags, what: str, values: Floats, batch: Shape) -> None:
        if not holds.all():
            reject(f"`{self._parameter.name}` {what}", values, ~holds, batch, labels=self._parameter.labels)


class Finiteness(Check):
    """A part of theta has no NaN, and is infinite only in the entries that are `allowed` to be."""

    entrywise = True
    safe = -INFINITE / 2, INFINITE / 2

    def __init__(self, subject: str, allowed: Flags) -> None:
        self._subject = subject
        self._allowed = allowed

    def inspect(self, values: Floats, batch: Shape) -> bool:
        if (abs(values) < INFINITE).all():
            return True
        infinite = abs(values) >= INFINITE
        broken = np.isnan(values) | (infinite & ~self._allowed)
        if broken.any():
            rule = f"{self._subject} must be finite, as only a limit may be infinite"
            reject(rule, np.where(infinite, np.copysign(np.inf, values), values), broken, batch)
        return False


class Convexity(Check):
    """A node of the graph has the sign or the definiteness that makes the model convex."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self.entrywise = condition.requirement != "psd"
        self.safe = (0.0, np.inf) if self.entrywise else None

    def inspect(self, values: Floats, batch: Shape) -> bool:
        start = f"the model is convex only where `{self._condition.text}` is"
        if self._condition.requirement == "psd":
            if not screen(values, 1.0, STRUCTURE)[1]:
                _reject_indefinite(f"{start} positive semidefinite", values, 1.0, batch)
        elif (values < 0).any():
            reject(f"{start} at least 0", values, values < 0, batch)
        return False


def reject(
    rule: str, values: Floats, broken: Flags, batch: Shape, noun: str = "it", labels: Labels = ()
) -> NoReturn:
    """Raise InputError with the rule, and the first value that breaks it."""
    row, *entry = (int(i) for i in np.argwhere(broken)[0])
    names = [axis[k] if axis else k for axis, k in zip_longest(labels, entry)]
    subject = f"entry {names}" if entry else noun
    instance = f" in instance {describe_instance(row, batch)}" if len(values) > 1 else ""
    raise InputError(f"{rule}, but {subject} is {values[row, *entry]:g}{instance}")


def describe_instance(row: int, batch: Shape) -> str:
    return str(row if len(batch) == 1 else tuple(int(i) for i in np.unravel_index(row, batch)))


def _largest(values: Floats) -> Any:
    return abs(values).max(
        axis=tuple(range(1, values.ndim)), keepdims=True, initial=0.0, where=np.isfinite(values)
    )


def _reject_indefinite(rule: str, matrices: Floats, sign: float, batch: Shape) -> NoReturn:
    least = np.linalg.eigvalsh(0.5 * sign * (matrices + matrices.mT)).reshape(len(matrices), -1).min(axis=1)
    reject(rule, sign * least, least == least.min(), batch, "an eigenvalue")

"""Checking the values of a call against what the model declared and needs."""

from typing import Any, NoReturn

import numpy as np

from dslc.errors import InputError
from dslc.program import Condition, Flags, Floats, Parameter, Shape

# Symmetry, definiteness and a sparsity pattern are held to this share of the largest entry. That admits
# float32 products and finite differences, which disturb one entry at a time.
STRUCTURE = 1e-5
LIMIT = 2e-7  # float32 can round a value past a declared limit by this share of it


def check_parameter(parameter: Parameter, values: Floats, batch: Shape) -> bool:
    """Raise InputError for a NaN or a broken declaration. Tells whether all values are finite."""
    name, lower, upper = f"`{parameter.name}`", parameter.lower, parameter.upper
    finite = bool(np.isfinite(values).all())

    def require(holds: Flags, what: str) -> None:
        if not holds.all():
            reject(f"{name} {what}", values, ~holds, batch)

    if not finite:
        require(~np.isnan(values), "must not be NaN")
    for limit, sign, word in ((lower, 1.0, "at least"), (upper, -1.0, "at most")):
        if limit is not None and not (values >= limit if sign > 0 else values <= limit).all():
            pinned = lower == upper if lower is not None and upper is not None else False
            slack = np.where(pinned, STRUCTURE * _largest(values), LIMIT * abs(limit))
            broken = sign * values < sign * limit - slack
            if broken.any():
                declared = np.broadcast_to(limit, values.shape)[broken][0]
                reject(f"{name} is declared to be {word} {declared:g}", values, broken, batch)
    if parameter.integer is not None:
        require((values == np.round(values)) | ~parameter.integer, "is declared to be a whole number")
    if parameter.structure is not None:
        require(np.isfinite(values), "must be finite")
        require(abs(values - values.mT) <= STRUCTURE * _largest(values), "is declared to be symmetric")
    if parameter.structure in ("psd", "nsd"):
        sign, word = (1.0, "positive") if parameter.structure == "psd" else (-1.0, "negative")
        _check_semidefinite(f"{name} is declared to be {word} semidefinite", values, sign, batch)
    return finite


def check_condition(condition: Condition, values: Floats, batch: Shape) -> None:
    start = f"the model is convex only where `{condition.text}` is"
    if condition.requirement == "psd":
        _check_semidefinite(f"{start} positive semidefinite", values, 1.0, batch)
    elif (values < 0).any():
        reject(f"{start} at least 0", values, values < 0, batch)


def reject(rule: str, values: Floats, broken: Flags, batch: Shape, noun: str = "it") -> NoReturn:
    """Raise InputError with the rule, and the first value that breaks it."""
    row, *entry = (int(i) for i in np.argwhere(broken)[0])
    subject = f"entry {entry}" if entry else noun
    instance = f" in instance {describe_instance(row, batch)}" if len(values) > 1 else ""
    raise InputError(f"{rule}, but {subject} is {values[row, *entry]:g}{instance}")


def describe_instance(row: int, batch: Shape) -> str:
    return str(row if len(batch) == 1 else tuple(int(i) for i in np.unravel_index(row, batch)))


def _largest(values: Floats) -> Any:
    return abs(values).max(
        axis=tuple(range(1, values.ndim)), keepdims=True, initial=0.0, where=np.isfinite(values)
    )


def _check_semidefinite(rule: str, matrices: Floats, sign: float, batch: Shape) -> None:
    symmetric = 0.5 * sign * (matrices + matrices.mT)
    allowance = STRUCTURE * _largest(matrices) + np.finfo(float).tiny
    try:
        np.linalg.cholesky(symmetric + allowance * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(symmetric).reshape(len(matrices), -1).min(axis=1)
        reject(rule, sign * least, least == least.min(), batch, "an eigenvalue")

"""Keeping a forecast among the values that the model takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dslc.program import Floats, Parameter, Program
from dslc.program.reachability import ancestors, parameters_of
from dslc.runtime.model.checks import STRUCTURE

# Arithmetic on parameters that is undefined or infinite for some finite values.
PARTIAL = {"reciprocal", "log", "log1p", "power", "pow", "xlogx", "rel_entr", "atanh"}
PARTIAL |= {"inverse", "cholesky", "matrix_log", "matrix_root"}


@dataclass(frozen=True)
class Domain:
    """The values that a forecast of one parameter may take. The limits have the parameter's shape."""

    lower: Floats
    upper: Floats
    integer: Floats  # 1 where an entry is a whole number
    structure: str | None

    @classmethod
    def of(cls, program: Program, parameter: Parameter, seen: Floats, confined: bool) -> Self:
        """What was declared, and what the training values `seen` show where that may not be enough.

        Forecasts stay in their range if `confined`, or if only some values keep the model convex or defined.
        """
        position = [other.name for other in program.parameters].index(parameter.name)
        conditions = [c for c in program.conditions if position in parameters_of(program.graph, [c.node])]
        partial = [
            k for k in ancestors(program.graph, program.inputs) if program.graph[k].operation in PARTIAL
        ]
        structure: str | None = parameter.structure
        if structure in (None, "symmetric") and any(c.requirement == "psd" for c in conditions):
            structure = _structure_of(seen) or structure

        lower, upper = np.full(parameter.shape, -np.inf), np.full(parameter.shape, np.inf)
        if confined or (not structure and (conditions or position in parameters_of(program.graph, partial))):
            lower, upper = seen.min(0), seen.max(0)
        elif (
            parameter.constrains and seen.min() >= 0
        ):  # as a demand or a capacity, whose sign was not declared
            lower = np.zeros(parameter.shape)
        if parameter.lower is not None:
            lower = np.maximum(lower, parameter.lower)
        if parameter.upper is not None:
            upper = np.minimum(upper, parameter.upper)
        integer = np.zeros(parameter.shape) + (0 if parameter.integer is None else parameter.integer)
        lower, upper = np.where(integer, np.ceil(lower), lower), np.where(integer, np.floor(upper), upper)
        return cls(lower, upper, np.asarray(integer), structure)

    def nearest(self, values: Floats) -> Floats:
        """For forecasts with a row for each sample."""
        values = np.clip(np.where(self.integer, values.round(), values), self.lower, self.upper)
        if self.structure is not None:
            values = (values + values.mT) / 2
        if self.structure in ("psd", "nsd"):
            sign = 1.0 if self.structure == "psd" else -1.0
            eigenvalues, vectors = np.linalg.eigh(sign * values)
            values = sign * (vectors * eigenvalues.clip(0.0)[..., None, :]) @ vectors.mT
        return values

    def inwards(self, values: Floats, gradient: Floats) -> Floats:
        """The gradient, less what would push a forecast further past a limit. So one can still come back."""
        outwards = ((values < self.lower) & (gradient > 0)) | ((values > self.upper) & (gradient < 0))
        return np.where(outwards, 0.0, gradient)


def _structure_of(matrices: Floats) -> str | None:
    """Which of the semidefinite cones holds them all."""
    if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2]:
        return None
    eigenvalues = np.linalg.eigvalsh(matrices + matrices.mT)
    rounding = STRUCTURE * abs(eigenvalues).max()
    return "psd" if eigenvalues.min() >= -rounding else "nsd" if eigenvalues.max() <= rounding else None

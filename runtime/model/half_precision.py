"""Restoring a declared limit, symmetry or definiteness that an input lost only by rounding to 16 bits."""

import numpy as np

from dslc.program import Parameter
from dslc.runtime.model.namespace import Array, Namespace


class Repair:
    """Any larger fault is left for the checks to report. A correction has no derivative of its own."""

    def __init__(self, xp: Namespace, parameter: Parameter, needs_definite: bool) -> None:
        self._xp = xp
        sides = ((1.0, parameter.lower), (-1.0, parameter.upper))
        self._signs = [sign for sign, limit in sides if limit is not None]
        self._limits = xp.constants(*(np.asarray(limit, float) for _, limit in sides if limit is not None))
        self._symmetric = parameter.structure is not None
        self.structure = "psd" if needs_definite and parameter.structure != "nsd" else parameter.structure

    def __call__(self, values: Array, relative_error: float) -> Array:
        xp = self._xp
        for sign, limit in zip(self._signs, self._limits(values)):
            excess = sign * (limit - xp.stop_gradient(values))
            is_rounding = (excess > 0) & (excess <= relative_error * xp.abs(limit))
            values = values + xp.where(is_rounding, sign * excess, 0.0)
        if self.structure is None:
            return values

        given = xp.where(xp.isfinite(values), xp.stop_gradient(values), 0.0)
        allowed = relative_error * xp.linalg.matrix_norm(given)[..., None, None]
        symmetric = (given + given.mT) / 2
        if self._symmetric:
            values = values + xp.where(xp.abs(symmetric - given) <= allowed, symmetric - given, 0.0)
        if self.structure == "symmetric":
            return values

        sign = 1.0 if self.structure == "psd" else -1.0
        deficit = -xp.linalg.eigvalsh(sign * symmetric)[..., :1, None]
        identity = xp.eye(values.shape[-1], dtype=values.dtype, device=xp.device_of(values))
        return values + sign * xp.where((deficit > 0) & (deficit <= allowed), deficit, 0.0) * identity

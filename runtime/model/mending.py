"""Giving a half-precision input back what it was declared to be, where only its rounding took that away."""

import torch
from torch import Tensor

from dslc.program import Parameter
from dslc.runtime.torch.constants import Constants


class Mender(Constants):
    """Any larger fault is left for the checks to report. A change has no derivative of its own."""

    def __init__(self, parameter: Parameter, needs_definite: bool) -> None:
        self._limits = [
            (sign, torch.tensor(limit, dtype=torch.float64, device="cpu"))
            for sign, limit in ((1.0, parameter.lower), (-1.0, parameter.upper))
            if limit is not None
        ]
        self.structure, self._symmetric = parameter.structure, parameter.structure is not None
        if needs_definite and self.structure != "nsd":
            self.structure = "psd"

    def __call__(self, values: Tensor, share: float) -> Tensor:
        for sign, limit in self._limits:
            excess = sign * (limit - values.detach())
            values = values + torch.where((excess > 0) & (excess <= share * limit.abs()), sign * excess, 0.0)
        if self.structure is None:
            return values
        given = values.detach().nan_to_num(0.0, 0.0, 0.0)
        allowed, middle = share * torch.linalg.matrix_norm(given, keepdim=True), (given + given.mT) / 2
        if self._symmetric:
            values = values + torch.where((middle - given).abs() <= allowed, middle - given, 0.0)
        if self.structure == "symmetric":
            return values
        sign = 1.0 if self.structure == "psd" else -1.0
        lack = -torch.linalg.eigvalsh(sign * middle)[..., :1, None]
        identity = torch.eye(values.shape[-1], dtype=values.dtype, device=values.device)
        return values + sign * torch.where((lack > 0) & (lack <= allowed), lack, 0.0) * identity

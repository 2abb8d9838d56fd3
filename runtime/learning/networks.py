"""The forecasters as modules that can be trained. Each maps standardised features to scaled outputs."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dslc.errors import InputError
from dslc.program import Floats
from dslc.runtime.learning.forecaster import evaluate
from dslc.runtime.learning.regression import Regression
from dslc.runtime.torch.layer import arrays_of

HIDDEN = 32


class Trainable(nn.Module):
    def export(self) -> dict[str, Any]:
        """The weights of a `Forecaster`."""
        raise NotImplementedError

    @torch.no_grad()
    def on_arrays(self, z: Floats) -> Floats:
        return self.eval()(torch.from_numpy(z)).numpy()


class Correction(Trainable):
    """Least squares, plus a correction that starts at 0 and is linear or has a hidden layer too.

    That reads whitened features and is in units of the residuals, so a rate means the same for any data.
    """

    def __init__(self, regression: Regression, hidden: int = 0) -> None:
        super().__init__()
        self._start, self._whitening, self._noise = map(torch.from_numpy, regression[1:])
        features, outputs = self._start.shape
        shapes = {"linear": (features, outputs), "bias": (outputs,), "output": (hidden, outputs)}
        start = {name: self._start.new_zeros(shape) for name, shape in shapes.items()}
        if hidden:
            start["hidden"] = self._start.new_empty(features, hidden).normal_() / max(features, 1) ** 0.5
            start["hidden_bias"] = self._start.new_empty(hidden).uniform_(-1, 1)
        else:
            del start["output"]
        self.changes = nn.ParameterDict(start)

    def _weights(self) -> dict[str, Tensor]:
        weights = dict(self.changes.items())
        weights["linear"] = self._start + self._whitening @ weights["linear"] * self._noise
        for name in weights.keys() & {"bias", "output"}:
            weights[name] = weights[name] * self._noise
        return weights

    def forward(self, z: Tensor) -> Tensor:
        return evaluate(self._weights(), z)

    def export(self) -> dict[str, Any]:
        return {name: weight.numpy(force=True).copy() for name, weight in self._weights().items()}


class Own(Trainable):
    """A copy of the user's module. A learned gain and bias free it from the range of a last activation."""

    def __init__(self, module: nn.Module, by_entry: bool, outputs: int) -> None:
        super().__init__()
        self.module = deepcopy(module).cpu()
        self.gain = nn.Parameter(torch.ones(outputs, dtype=torch.float64, device="cpu"))
        self.bias = nn.Parameter(torch.zeros_like(self.gain))
        self._by_entry = by_entry
        floats = (weight.dtype for weight in self.module.parameters() if weight.is_floating_point())
        self._dtype = next(floats, torch.float64)

    def forward(self, z: Tensor) -> Tensor:
        given = (z if self._by_entry else z[:, 0]).to(self._dtype)
        wanted = (*given.shape[:-1], len(self.gain))
        job = f"the forecaster must map features of shape {tuple(given.shape)} to outputs of shape {wanted}"
        try:
            outputs = self.module(given)
        except RuntimeError as error:
            raise InputError(f"{job}, but it failed: {error}") from error
        if (
            not isinstance(outputs, Tensor)
            or outputs.shape[:1] != wanted[:1]
            or outputs.numel() != np.prod(wanted)
        ):
            found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
            raise InputError(f"{job}, but it gave {found}")
        return self.gain * outputs.reshape(*z.shape[:2], -1).double() + self.bias

    def export(self) -> dict[str, Any]:
        return arrays_of(self)

    @classmethod
    def restored(cls, module: Any, by_entry: bool, weights: Mapping[str, Any]) -> "Own":
        if not isinstance(module, nn.Module):
            raise InputError(f"`forecaster` must be a torch.nn.Module, not {module!r}")
        own = cls(module, by_entry, len(weights["gain"]))
        try:
            own.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})
        except RuntimeError as error:
            raise InputError(f"the saved weights do not fit this `forecaster`: {error}") from error
        return own


def trainable(forecaster: Any, regression: Regression, by_entry: bool) -> Trainable:
    if isinstance(forecaster, nn.Module):
        return Own(forecaster, by_entry, len(regression.noise))
    if not isinstance(forecaster, str) or forecaster not in ("linear", "network"):
        raise InputError(f"`forecaster` must be 'linear', 'network' or a torch.nn.Module, not {forecaster!r}")
    return Correction(regression, HIDDEN if forecaster == "network" else 0)

"""From features to forecasts, on NumPy arrays unless the forecaster is a module of the user's.

With z the standardised features of an entry, its outputs are `offset + scale * f(z)`. They hold that entry's
share of each predicted parameter in turn.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from dslc.program import Floats, Shape
from dslc.runtime.learning.domain import Domain

CHUNK = 1024  # samples at a time, which bounds the memory of a network's hidden layer


def evaluate(weights: Mapping[str, Any], z: Any) -> Any:
    """f for the linear forecaster, and for the network, which adds a hidden layer. It takes tensors too."""
    outputs = z @ weights["linear"] + weights["bias"]
    if "hidden" in weights:
        hidden = z @ weights["hidden"] + weights["hidden_bias"]
        outputs = outputs + hidden.clip(min=0.0) @ weights["output"]
    return outputs


def separate(outputs: Floats, shapes: Mapping[str, Shape]) -> dict[str, Floats]:
    """From (samples, entries, outputs) to the values of each parameter."""
    ends = np.cumsum([prod(shape) // outputs.shape[1] for shape in shapes.values()])
    parts = np.split(outputs, ends[:-1], axis=2)
    return {name: part.reshape(len(outputs), *shapes[name]) for name, part in zip(shapes, parts)}


def join(values: Mapping[str, Floats], entries: int) -> Floats:
    """The inverse of `separate`."""
    return np.concatenate([value.reshape(len(value), entries, -1) for value in values.values()], axis=2)


@dataclass(frozen=True)
class Scaling:
    """What the training samples show of the sizes of the features and of the outputs."""

    mean: Floats
    spread: Floats  # infinite for a constant feature, which then counts for nothing
    offset: Floats
    scale: Floats

    def standardise(self, features: Floats) -> Floats:
        return (features - self.mean) / self.spread

    def restore(self, outputs: Floats) -> Floats:
        return self.offset + self.scale * outputs


@dataclass(frozen=True)
class Forecaster:
    """Call it on (samples, entries, features) for the forecast of each parameter, within its domain."""

    scaling: Scaling
    weights: dict[str, Any]
    domains: dict[str, Domain]
    module: Callable[[Floats], Floats] | None = None  # stands for f, and holds the weights too

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: domain.lower.shape for name, domain in self.domains.items()}

    def outputs(self, features: Floats) -> Floats:
        chunks = (
            self.scaling.standardise(features[at : at + CHUNK]) for at in range(0, len(features), CHUNK)
        )
        outputs = [self.module(z) if self.module else evaluate(self.weights, z) for z in chunks]
        return self.scaling.restore(np.concatenate(outputs))

    def __call__(self, features: Floats) -> dict[str, Floats]:
        values = separate(self.outputs(features), self.shapes)
        return {name: domain.nearest(values[name]) for name, domain in self.domains.items()}

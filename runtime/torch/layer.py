"""The PyTorch layer."""

from typing import Any, ClassVar, Literal, Self

import torch
from numpy.typing import NDArray

from dslc.errors import InputError
from dslc.program import Program
from dslc.program.schema import Saved
from dslc.runtime.model.hsd import BaseHSDLayer
from dslc.runtime.model.inputs import Batch
from dslc.runtime.model.layer import BaseLayer
from dslc.runtime.model.settings import Choice
from dslc.runtime.torch.namespace import TORCH


def arrays_of(module: torch.nn.Module) -> dict[str, NDArray[Any]]:
    """Its weights, as a file holds them."""
    return {  # NumPy has no bfloat16
        name: (weight.float() if weight.dtype == torch.bfloat16 else weight).numpy(force=True)
        for name, weight in module.state_dict().items()
    }


class Layer(BaseLayer, torch.nn.Module):
    """A compiled model. Call it with the parameters' values, by position or by name, to get the decision.

    The model's data is in no parameter or buffer, so `.half()` and `.to()` leave it alone.
    """

    xp = TORCH
    settings: ClassVar[tuple[str, ...]] = (*BaseLayer.settings, "backend")

    backend = Choice("cpu", "cuda")  # whose kernels solve CUDA tensors

    def __init__(self, program: Program, backend: Literal["cpu", "cuda"] = "cpu", **options: Any) -> None:
        super().__init__(program, **options)
        self.backend = backend

    @classmethod
    def create(cls, program: Program, options: dict[str, Any], saved: Saved | None = None) -> Self:
        with torch.inference_mode(False):  # or its tensors could never take part in training
            layer = cls(program, **options)
            if saved is None:
                return layer
            weights = {name: torch.tensor(weight, device="cpu") for name, weight in saved.weights.items()}
            try:
                layer.load_state_dict(weights)
            except RuntimeError as error:
                raise InputError(f"the saved weights do not fit the layer: {error}") from error
            return layer.train(saved.training)

    def _batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        return self.pipeline.batch(args, kwargs, self.backend == "cuda")

    def _weights(self) -> dict[str, NDArray[Any]]:
        return arrays_of(self)


class HSDLayer(BaseHSDLayer, Layer):
    """An interior-point solve at every call. `BaseHSDLayer` describes the settings."""

    settings = (*BaseHSDLayer.settings, "backend")

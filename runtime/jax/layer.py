"""The JAX layer."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import jax

from dslc.errors import InputError, SolveError
from dslc.program import Program
from dslc.program.schema import Saved
from dslc.runtime.jax.float64 import call_in_float64
from dslc.runtime.jax.namespace import JAX
from dslc.runtime.model.diagnosis import Diagnosis
from dslc.runtime.model.hsd import BaseHSDLayer
from dslc.runtime.model.pipeline import Workings
from dslc.runtime.model.solution import Solution
from dslc.runtime.model.standard_form import StandardForm


class JaxLayer(BaseHSDLayer):
    """A function of JAX arrays, with the value and the gradient of the PyTorch layer in `train()`.

    Its settings are fixed, since `jit` would go on using those that it first saw. `replace` changes them.
    """

    xp = JAX
    _frozen = False

    @classmethod
    def create(cls, program: Program, options: dict[str, Any], saved: Saved | None = None) -> Self:
        layer = cls(program, **options)
        layer._frozen = True
        return layer

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen and name in (*self.settings, "training"):
            raise AttributeError(f"a JAX layer's `{name}` is fixed: use `layer.replace` for new settings")
        super().__setattr__(name, value)

    def replace(self, **options: Any) -> Self:
        """A layer with these settings changed, which shares the compiled model."""
        layer = copy(self)
        for name, value in options.items():
            if name not in self.settings:
                raise InputError(f"the layer has no option `{name}`: it has {', '.join(self.settings)}")
            object.__setattr__(layer, name, value)
        layer._training_mode()  # refuses settings that conflict
        return layer

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return _in_float64(super().forward, args, kwargs)
        except SolveError as error:  # it arose inside a primitive, where theta was not at hand
            with jax.enable_x64(True):
                batch = self._batch(args, kwargs)
                self.pipeline.add_cause(error, self.pipeline.theta(batch), batch)
            raise

    __call__ = forward

    def _solve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Solution, Workings]:
        return _in_float64(super()._solve, (args, kwargs), {})

    def diagnose(self, /, *args: Any, **kwargs: Any) -> Diagnosis:
        with jax.enable_x64(True):
            return super().diagnose(*args, **kwargs)

    def objective(self, decision: Any, /, *args: Any, **kwargs: Any) -> jax.Array:
        return _in_float64(super().objective, (decision, *args), kwargs)

    def standard_form(self, /, *args: Any, **kwargs: Any) -> StandardForm:
        with jax.enable_x64(True):
            return super().standard_form(*args, **kwargs)

    def __repr__(self) -> str:
        return f"JaxLayer({self.extra_repr()})"


def _in_float64(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Only the JAX arrays among the arguments are traced, so that any other value keeps all its digits."""
    leaves, structure = jax.tree.flatten((args, kwargs))
    traced = [i for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)]

    def of_arrays(*arrays: jax.Array) -> Any:
        given = dict(zip(traced, arrays))
        args, kwargs = jax.tree.unflatten(structure, [given.get(i, leaf) for i, leaf in enumerate(leaves)])
        return method(*args, **kwargs)

    return call_in_float64(of_arrays, *[leaves[i] for i in traced])

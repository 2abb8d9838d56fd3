"""From a `Program` to a layer. Nothing here imports CVXPY, lark or SymPy, and a framework loads when used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dslc.runtime.frameworks import build, load
    from dslc.runtime.model.solution import Solution
    from dslc.runtime.torch.layer import Layer
    from dslc.runtime.torch.trees import exportable

# Emitted modules import `load` and `exportable` from here.
__all__ = ["Layer", "Solution", "build", "exportable", "load"]

_HOMES = {
    "Layer": "torch.layer",
    "Solution": "model.solution",
    "build": "frameworks",
    "exportable": "torch.trees",
    "load": "frameworks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

"""The NumPy layer."""

from dslc.runtime.model.hsd import BaseHSDLayer
from dslc.runtime.numpy.namespace import NUMPY, quietly


class NumpyLayer(BaseHSDLayer):
    """A compiled model on NumPy arrays. A call gives what the PyTorch layer gives under `no_grad`."""

    xp = NUMPY

    __call__ = quietly(BaseHSDLayer.forward)
    solve = quietly(BaseHSDLayer.solve)
    diagnose = quietly(BaseHSDLayer.diagnose)
    objective = quietly(BaseHSDLayer.objective)
    standard_form = quietly(BaseHSDLayer.standard_form)

    def __repr__(self) -> str:
        return f"NumpyLayer({self.extra_repr()})"

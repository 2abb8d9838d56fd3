"""Small models that all take `cost` and `need`, and are infeasible where `need` is above ITEMS."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import cvxpy as cp
import torch
from torch import Tensor

import dslc
from dslc.compiler.export.emit import emit_module

ITEMS = 4


def _compile(objective: Callable[..., cp.Expression], integer: bool = False, **options) -> dslc.Layer:
    cost, need = cp.Parameter(ITEMS, name="cost"), cp.Parameter(name="need", nonneg=True)
    take, spare = cp.Variable(ITEMS, name="take", integer=integer), cp.Variable(name="spare")
    constraints = [cp.sum(take) == need + spare, take >= 0, take <= 1, spare >= 0]
    problem = cp.Problem(cp.Minimize(objective(cost, take, spare)), constraints)
    return dslc.compile(problem, [cost, need], [take, spare], **options)


def linear(**options) -> dslc.Layer:
    return _compile(lambda cost, take, spare: cost @ take + spare / 3, **options)


def quadratic(**options) -> dslc.Layer:
    """Its solution is piecewise affine."""
    return _compile(lambda cost, take, spare: cost @ take + cp.sum_squares(take) + spare / 3, **options)


def curved(**options) -> dslc.Layer:
    """Torch computes its weights, which must be checked for convexity."""
    return _compile(
        lambda cost, take, spare: cp.exp(cost) @ cp.square(take) + cost[0] * cost[1] * spare, **options
    )


KINDS = {
    "default": linear,
    "smoothed": partial(linear, smoothing=0.3),
    "exact": curved,
    "projectnet": partial(linear, target="projectnet", rule="linear", steps=2),
}


def emitted(layer: dslc.Layer, folder: Path, name: str = "emitted_layer") -> type[torch.nn.Module]:
    """The class of the module that `dslc compile` writes."""
    layer.save(folder / f"{name}.safetensors")
    (folder / f"{name}.py").write_text(emit_module(layer.program))
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return next(k for k in vars(module).values() if isinstance(k, type) and issubclass(k, torch.nn.Module))


def sample(*batch: int, seed: int = 0, dtype: torch.dtype = torch.float64) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    cost, need = (
        torch.rand(shape, generator=generator, dtype=torch.float64) for shape in ((*batch, ITEMS), batch)
    )
    return (0.2 + cost).to(dtype), (1.1 + 1.5 * need).to(dtype)


def loss(decision) -> Tensor:
    take, spare = decision
    weights = torch.arange(1, ITEMS + 1, device=take.device)
    return (take.square() * weights).sum() + spare.sum()


def step(function: Callable, *inputs: Tensor) -> list[Tensor]:
    """The decision's parts, then the loss's gradients."""
    inputs = tuple(value.detach().requires_grad_() for value in inputs)
    decision = function(*inputs)
    return [*(part.detach() for part in decision), *torch.autograd.grad(loss(decision), inputs)]


def assert_same(actual, expected, tolerance: float = 1e-12) -> None:
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


class Decisions(torch.utils.data.Dataset):
    """Calls a layer in a worker, on a batch that is worth several threads."""

    def __init__(self, layer: torch.nn.Module) -> None:
        self.layer = layer

    def __len__(self) -> int:
        return 2

    def __getitem__(self, seed: int) -> list[Tensor]:
        with mock.patch(
            "torch.get_num_threads", lambda: 2
        ):  # torch's own threads would hang in a forked child
            return step(self.layer, *sample(500, seed=seed))


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

"""PyTorch as a framework."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import array_api_compat.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from dslc.errors import InputError
from dslc.program import Parameter, Variable
from dslc.runtime.ipm.rounding import share_of
from dslc.runtime.model.checks import Check
from dslc.runtime.model.compiled import NEED_TRUE_THETA, CompiledModel, Task
from dslc.runtime.model.namespace import Namespace, Result
from dslc.runtime.numpy.namespace import NUMPY
from dslc.runtime.torch.adapters import TensorGuard, TensorSolve
from dslc.runtime.torch.constants import Constants
from dslc.runtime.torch.tensors import as_array, is_plain, needs_gradient
from dslc.runtime.torch.trees import exportable

MANY_TERMS = 50_000  # SciPy sums so many faster, as it holds no table of them
_ERRORS = {kind: share_of(torch.finfo(kind).eps) for kind in (torch.float32, torch.float16, torch.bfloat16)}


class _Tensors(Constants):
    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        with torch.inference_mode(False):  # or they could never take part in training
            self.tensors = tuple(torch.tensor(array, device="cpu") for array in arrays)

    def __call__(self, like: Tensor | None) -> tuple[Tensor, ...]:
        return (self if like is None else self.on(like)).tensors


class TorchNamespace(Namespace):
    array_type = Tensor
    array_noun = "tensor"
    stack_name = "torch.stack"
    tracking_errors = (RuntimeError,)
    has_derivatives = True
    cpu = "cpu"

    def __reduce__(self) -> str:
        return "TORCH"

    def from_numpy(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array)

    def from_number(self, number: float) -> Tensor:
        """`torch.compile` keeps a float variable in a product, but would fix it in `torch.tensor`."""
        return torch.ones((), dtype=torch.float64, device="cpu") * number

    def to_numpy(self, array: Tensor) -> NDArray[Any]:
        return as_array(array)

    def widen(
        self,
        declared: Sequence[Parameter | Variable],
        arrays: Sequence[Tensor],
        deciding: Sequence[Tensor],
        stay: bool,
    ) -> tuple[list[Tensor], list[float], torch.dtype, torch.device | None]:
        device = _common_device(declared, arrays)
        # Apple's MPS has no float64, and a meta tensor has no numbers to move.
        stay = device is not None and (device.type == "meta" or (stay and device.type != "mps"))
        widened, errors = [], []
        for item, tensor in zip(declared, arrays):
            dtype = tensor.dtype
            if dtype.is_complex:
                raise InputError(f"`{item.name}` must be real, not {dtype}")
            if tensor.layout != torch.strided:
                tensor = tensor.to_dense()
            if stay:
                tensor = tensor.to(device)
            elif device is not None:
                tensor = tensor.cpu()
            widened.append(tensor if dtype == torch.float64 else tensor.double())
            errors.append(_ERRORS.get(dtype, 0.0))
        return widened, errors, _common_dtype(arrays, deciding), device

    def deliver(self, array: Tensor, dtype: torch.dtype, device: torch.device | None) -> Tensor:
        # The cast comes first, since the device may have no float64. `float` is quicker than `to`.
        array = array.float() if dtype == torch.float32 else array.to(dtype)
        return array if device is None else array.to(device)

    def device_of(self, array: Tensor) -> torch.device:
        return array.device

    def constants(self, *arrays: NDArray[Any]) -> _Tensors:
        return _Tensors(arrays)

    def product_error(self, device: torch.device | None) -> float:
        kind = "cpu" if device is None else device.type
        casting = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
        return _ERRORS.get(torch.get_autocast_dtype(kind), 0.0) if casting else 0.0

    def register_record(self, kind: type, names: tuple[str, ...]) -> None:
        exportable(kind, names)

    def guard(self, check: Check, key: str) -> TensorGuard:
        return TensorGuard(key, check)

    def solver(self, model: CompiledModel, task: Task) -> TensorSolve:
        return TensorSolve(f"{model.key}/{task}", model.maps[task], task in NEED_TRUE_THETA)

    def if_differentiated(
        self, then: Callable[[Tensor], Result], otherwise: Callable[[Tensor], Result], array: Tensor
    ) -> Result:
        return then(array) if needs_gradient(array) else otherwise(array)

    def stop_gradient(self, array: Tensor) -> Tensor:
        return array.detach()

    def split_columns(self, table: Tensor, widths: list[int]) -> Any:
        return torch.split_with_sizes_copy(table, widths, 1)

    def sparse_product(
        self, table: Tensor, targets: Tensor, sources: Tensor, values: Tensor, width: int
    ) -> Tensor:
        if (
            is_plain(table)
            and table.is_cpu
            and len(table) * len(values) > MANY_TERMS
            and not needs_gradient(table)
        ):
            entries = targets.numpy(), sources.numpy(), values.numpy()
            return torch.from_numpy(NUMPY.sparse_product(as_array(table), *entries, width))
        terms = table.index_select(1, sources) * values
        return terms.new_zeros(table.shape[0], width).index_add(1, targets, terms)

    def cumulative_max(self, array: Tensor) -> Tensor:
        return array.cummax(-1).values

    def logsumexp(self, array: Tensor) -> Tensor:
        return array.logsumexp(-1)

    def normal_cdf(self, array: Tensor) -> Tensor:
        return torch.special.ndtr(array)

    def inverse(self, matrices: Tensor) -> Tensor:
        return torch.linalg.inv_ex(matrices).inverse

    def cholesky(self, matrices: Tensor) -> Tensor:
        factor, failure = torch.linalg.cholesky_ex(matrices)
        return torch.where(failure[..., None, None] == 0, factor, nan)

    # The general versions of these handle cases that never arise here, so are slower or cannot be traced.

    def column(self, table: Tensor, position: int) -> Tensor:
        return table.select(1, position)

    def take(self, array: Tensor, indices: Tensor, axis: int) -> Tensor:
        return array.index_select(axis, indices)

    def where(self, condition: Tensor, then: Any, otherwise: Any) -> Tensor:
        return torch.where(condition, then, otherwise)

    def clip(self, array: Tensor, lowest: float | None, highest: float | None) -> Tensor:
        return array.clamp(lowest, highest)

    def cumulative_sum(self, array: Tensor, axis: int) -> Tensor:
        return array.cumsum(axis)

    def cumulative_prod(self, array: Tensor, axis: int) -> Tensor:
        return array.cumprod(axis)

    def sign(self, array: Tensor) -> Tensor:
        return array.sign()


TORCH = TorchNamespace(array_api_compat.torch)


def _common_dtype(tensors: Sequence[Tensor], deciding: Sequence[Tensor]) -> torch.dtype:
    common = None
    for tensor in deciding or tensors:
        if tensor.dtype == torch.float64:
            return torch.float64
        if tensor.dtype.is_floating_point:
            common = torch.float32
    if common is None:
        common = torch.get_default_dtype() if deciding else torch.float64
    return common if common == torch.float64 else torch.float32


def _common_device(
    declared: Sequence[Parameter | Variable], tensors: Sequence[Tensor]
) -> torch.device | None:
    """Values on the CPU follow the others to their device. None if all are on the CPU."""
    device = None
    first = ""
    for item, tensor in zip(declared, tensors):
        if tensor.is_cpu or tensor.device == device:
            continue
        if device is not None:
            raise InputError(
                "the inputs are on different devices: "
                f"`{first}` on {device}, `{item.name}` on {tensor.device}"
            )
        device = tensor.device
        first = item.name
    return device

"""What lies behind a tensor: numbers that a kernel can read, or a tracer's stand-in for them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch._C._functorch import get_unwrapped, is_batchedtensor, is_legacy_batchedtensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from dslc.program import Floats

_ORDINARY = (Tensor, torch.nn.Parameter)


def is_plain(tensor: Tensor) -> bool:
    """Whether the tensor holds its numbers, and nothing traces or transforms what is done to it."""
    return not (
        is_compiling()
        or type(tensor) not in _ORDINARY
        or _are_functorch_transforms_active()
        or _len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
        or tensor.is_meta
        or is_legacy_batchedtensor(tensor)
    )


def needs_gradient(tensor: Tensor) -> bool:
    """Whether a derivative may be taken through it, in reverse or forward mode."""
    if forward_ad._current_level >= 0:
        return True
    while not is_compiling() and is_batchedtensor(tensor):  # `vmap` hides what its tensors require
        tensor = get_unwrapped(tensor)
    return torch.is_grad_enabled() and tensor.requires_grad


def as_array(tensor: Tensor) -> Floats:
    """The numbers as float64 in C order. Those of such a tensor on the CPU are not copied."""
    return np.ascontiguousarray(tensor.numpy(force=True), np.float64)


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda


def as_table(tensor: Tensor) -> Any:
    """The numbers as a kernel takes them: an array, unless the device has kernels of its own."""
    return tensor.detach().double().contiguous() if has_kernels(tensor) else as_array(tensor)


def as_tensor(table: Any, like: Tensor) -> Tensor:
    """The table on the device of `like`."""
    tensor = torch.from_numpy(table) if isinstance(table, np.ndarray) else table
    return tensor if like.is_cpu else tensor.to(like.device)

"""Compiling a kernel with numba-cuda, and starting it on torch's stream."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from numba import cuda, types
from torch import Tensor

from dslc.runtime.simd.codegen.entry import register_kernels
from dslc.runtime.simd.codegen.memory import BlockType
from dslc.runtime.simd.cuda.memory import WARP, shifted

warnings.filterwarnings("ignore", ".*Grid size .* low occupancy")  # a small batch is the caller's choice


def for_each_row(kernel: Callable[..., None]) -> Callable[..., None]:
    """The entry point in which each thread takes one row, and each block of threads is a warp."""
    register_kernels()
    on_device = cuda.jit(device=True)(kernel)

    def entry(plan: Any, work: Any, spacing: int, first: int, last: int, arguments: Any) -> None:
        row = first + cuda.grid(1)
        if row < last:
            on_device(plan, shifted(work, spacing * cuda.blockIdx.x), row, row + 1, *arguments)

    return entry


class _Addresses:
    """Tells numba-cuda that a block is passed as its address, and None as a null one."""

    def prepare_args(self, kind: types.Type, value: Any, **_: Any) -> tuple[types.Type, Any]:
        return (types.int64, value or 0) if isinstance(kind, BlockType | types.NoneType) else (kind, value)


@cache
def _compile(kernel: Callable[..., None], signature: tuple[types.Type, ...], device: torch.device) -> Any:
    return cuda.jit(signature, lto=False, extensions=[_Addresses()])(for_each_row(kernel))


def start(
    kernel: Callable[..., None],
    signature: tuple[types.Type, ...],
    warps: int,
    values: Sequence[Any],
    device: torch.device,
) -> None:
    """Queue the entry point on torch's current stream, without waiting for it."""
    *leading, arguments = values
    with cuda.gpus[device.index]:
        stream = cuda.external_stream(torch.cuda.current_stream(device).cuda_stream)
        views = tuple(cuda.as_cuda_array(v, sync=False) if isinstance(v, Tensor) else v for v in arguments)
        _compile(kernel, signature, device)[warps, WARP, stream](*leading, views)

"""Running a kernel over a batch of CUDA tensors, as `batching.Runner` does over arrays."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from torch import Tensor

from dslc.runtime.simd.cuda import driver
from dslc.runtime.simd.cuda.memory import WARP, Image
from dslc.runtime.simd.memory import Block

WORKSPACE_BYTES = 1 << 31  # a batch that needs more takes several launches


class Launcher:
    """All memory comes from torch. Each call has its own workspace, so streams and threads can share one."""

    def __init__(self, plan: Block, work: Block, device: torch.device) -> None:
        self._plan, self._work, self._device = plan, Image(work, device), device
        self._resident: dict[int, tuple[Any, ...]] = {}

    def run(self, kernel: Callable[..., None], batch: int, *arguments: Any) -> None:
        (plan_type, plan), *converted = map(self._convert, (self._plan, *arguments))
        kinds, values = zip(*converted)
        signature = plan_type, self._work.numba_type, *[types.int64] * 3, types.Tuple(kinds)
        spacing = self._work.length
        work = self._work.copies(min(-(-batch // WARP), max(WORKSPACE_BYTES // (8 * spacing), 1)))
        for first in range(0, batch, WARP * len(work)):
            leading = plan, work.data_ptr(), spacing, first, batch
            driver.start(kernel, signature, len(work), (*leading, values), self._device)

    def _convert(self, value: Any) -> tuple[types.Type, Any]:
        """An argument's type, and its value on the device. Blocks and arrays are constant, and stay there."""
        if isinstance(value, Tensor):
            return types.Array(types.float64, value.dim(), "C"), value
        if not isinstance(value, Block | np.ndarray):
            return numba.typeof(value), value
        if id(value) not in self._resident:
            self._resident.setdefault(id(value), (*self._upload(value), value))  # the value keeps its id
        return self._resident[id(value)][:2]

    def _upload(self, value: Block | np.ndarray) -> tuple[Any, ...]:
        """The type, the value, and whatever owns the memory."""
        if isinstance(value, np.ndarray):
            return self._convert(torch.tensor(value, device=self._device))
        image = Image(value, self._device)
        table = image.copies(1)
        table[0, 0].item()  # waits for it, since a later call may be on another stream
        return image.numba_type, table.data_ptr(), image, table

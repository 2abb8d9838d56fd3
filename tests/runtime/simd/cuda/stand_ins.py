"""Two ways to run the CUDA back end without a GPU. In both, CPU tensors play the device's memory.

Each replaces `driver.start`, so the layout of memory and everything above it is what a GPU gets.
"""

import ctypes
import math
import re
from functools import cache
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
import torch
from numba import cuda, types

from dslc.runtime.simd.codegen.memory import BlockType, Span
from dslc.runtime.simd.cuda import driver
from dslc.runtime.simd.cuda.memory import WARP, Interleaved

ARCHITECTURE = (8, 0)
REGISTERS = "tid", "ntid", "ctaid"


class _SimulatedBlock:
    """Reads a table of addresses as compiled code does, for the thread `lane` of a warp."""

    def __init__(self, kind: BlockType, address: int, lane: int) -> None:
        self._origin = kind, address, lane
        words = _array(address, 2 * len(kind.members), "int64").reshape(-1, 2).tolist()
        for (name, member), (word, length) in zip(kind.members.items(), words):
            if isinstance(member, Interleaved):
                word = _array(word, length * WARP, "float64")[lane::WARP]
            elif isinstance(member, Span):
                word = _array(word, length, member.item.name)
            elif isinstance(member, BlockType):
                word = _SimulatedBlock(member, word, lane)
            setattr(self, name, None if member == types.none else word)

    def shifted(self, words: int) -> "_SimulatedBlock":
        kind, address, lane = self._origin
        return _SimulatedBlock(kind, address + 8 * words, lane)


def _array(address: int, length: int, dtype: str) -> np.ndarray:
    return np.frombuffer((ctypes.c_char * (length * np.dtype(dtype).itemsize)).from_address(address), dtype)


def simulate(kernel, signature, warps, values, device) -> None:
    """In numba's simulator, which NUMBA_ENABLE_CUDASIM=1 selects. It runs the kernels as plain Python."""
    entry = cuda.jit(device=True)(driver.for_each_row(kernel))

    def adapt(kind, value):
        if isinstance(kind, types.BaseTuple):
            return tuple(map(adapt, kind, value))
        if isinstance(kind, BlockType):
            return _SimulatedBlock(kind, value, cuda.threadIdx.x)
        return value.numpy() if isinstance(value, torch.Tensor) else value

    def thread() -> None:
        with np.errstate(all="ignore"):
            entry(*map(adapt, signature, values))

    # Outside their domains these give NaN or inf on a device, where Python would raise.
    with mock.patch.multiple(math, exp=np.exp, log=np.log, sqrt=np.sqrt):
        cuda.jit(thread)[warps, WARP]()


@cache
def compile_for_gpu(kernel, signature) -> tuple[str, list[str]]:
    """The PTX, and the LLVM modules that it was made from."""
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import nvvm

    gpu = SimpleNamespace(compute_capability=ARCHITECTURE)
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: gpu),
        mock.patch.object(nvvm, "compile_ir", wraps=nvvm.compile_ir) as spy,
    ):
        ptx, _ = cuda.compile_ptx(driver.for_each_row(kernel), signature, cc=ARCHITECTURE)
    return ptx, spy.call_args.args[0]


@cache
def _compile_for_host(kernel, signature):
    """The GPU's code for this processor, with variables for the special registers and libm for libdevice."""
    ptx, sources = compile_for_gpu(kernel, signature)
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    readers = (
        f"@{name}.value = global i32 0 define i32 @{name}() {{ %v = load i32, ptr @{name}.value ret i32 %v }}"
        for name in (f"{register}.{axis}" for register in REGISTERS for axis in "xyz")
    )
    whole = llvm.parse_assembly("\n".join(readers))
    for source in sources:
        source = re.sub(
            r"(?m)^(target |@\"?llvm\.used|!nvvm).*|llvm\.nvvm\.read\.ptx\.sreg\.|__nv_", "", source
        )
        whole.link_in(llvm.parse_assembly(source))
    engine = llvm.create_mcjit_compiler(whole, machine)
    engine.finalize_object()
    entry = engine.get_function_address(re.search(r"\.entry (\w+)", ptx)[1])
    return entry, engine


def _flatten(kind, value) -> list:
    """The parameters of an entry point, as numba-cuda passes them."""
    if isinstance(kind, types.BaseTuple):
        return [word for part in map(_flatten, kind, value) for word in part]
    if isinstance(kind, types.Array):
        strides = (8 * stride for stride in value.stride())
        return list(map(ctypes.c_int64, (0, 0, value.numel(), 8, value.data_ptr(), *value.shape, *strides)))
    return [ctypes.c_double(value) if kind == types.float64 else ctypes.c_int64(value or 0)]


def emulate(kernel, signature, warps, values, device) -> None:
    """Run the code that numba-cuda generated, one thread after another."""
    address, engine = _compile_for_host(kernel, signature)
    words = _flatten(types.Tuple(signature), values)
    entry = ctypes.CFUNCTYPE(None, *map(type, words))(address)
    lane, size, warp = (
        ctypes.c_int32.from_address(engine.get_global_value_address(f"{name}.x.value")) for name in REGISTERS
    )
    size.value = WARP
    for warp.value, lane.value in np.ndindex(warps, WARP):
        entry(*words)

"""Calling a kernel's machine code, which comes from the cache or else from numba."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import llvmlite.binding as llvm
import numpy as np

from dslc.runtime.simd import cache as disk
from dslc.runtime.simd.interrupts import checkpoint, interruptibly
from dslc.runtime.simd.memory import Block

Entry: TypeAlias = Callable[[tuple[Any, ...]], int]

SYMBOL = "dslc_entry"
_ENTRY = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)
_ENGINES: list[llvm.ExecutionEngine] = []  # they own the machine code


def bind(function: Callable[..., Any], *examples: Any, batched: bool = False) -> Entry:
    """A kernel that takes a tuple of arguments like `examples`, and may return an int.

    It releases the GIL and does not check their types. If `batched`, the tuple ends in the three numbers of
    a team and a list of workspaces, as in `codegen/team.py`.
    """
    return _load(function, tuple(map(_kind, examples)), batched)


def call(function: Callable[..., Any], *arguments: Any) -> int:
    checkpoint()
    return bind(function, *arguments)(arguments)


def kernels_loaded() -> int:
    """It grows with each that had to be compiled or read, which a time limit may want to allow for."""
    return _load.cache_info().currsize


def _kind(value: Any) -> Any:
    """What `codegen/entry.py` needs to know of an argument."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.dtype.char, value.ndim
    return value.layout if isinstance(value, Block) else type(value).__name__


def _announce(what: str) -> None:
    """Only to a person."""
    if sys.stderr and sys.stderr.isatty():
        print(f"dslc: compiling {what} for this machine, to keep for later runs", file=sys.stderr)


_announce_once = cache(_announce)


@cache
def _load(function: Callable[..., Any], kinds: tuple[Any, ...], batched: bool) -> Entry:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = disk.name_of(function, (*kinds, batched))
    code = disk.read(name)
    if code is None:
        from dslc.runtime.simd.codegen.entry import compile_entry

        if batched:
            _announce(f"the kernel `{function.__name__}`")
        else:  # each of these is quick
            _announce_once("the planning kernels")
        # On the main thread, an interrupt would wait for LLVM, or leave numba half set up.
        code = interruptibly(lambda: compile_entry(function, kinds, SYMBOL, batched))
        disk.write(name, code)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    return _ENTRY(engine.get_function_address(SYMBOL))

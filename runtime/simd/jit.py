"""Compiling kernels, and keeping them on disk."""

import atexit
import hashlib
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from dslc.runtime.simd.cache import KernelCache
from dslc.runtime.simd.interrupts import checkpoint, interruptibly
from dslc.runtime.simd.linking import EntryCompiler, InnerCompiler
from dslc.runtime.simd.memory import Block

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf as in NumPy, and no kernel allocates.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
_ENTRY_OPTIONS = {**_OPTIONS, "nogil": True, "pipeline_class": EntryCompiler}


def specialised(function: Callable[..., Any], choose: Callable[..., Any], **options: Any) -> None:
    """Let kernels call `function`. From the arguments' types, `choose` picks the code that they then run."""
    overload(function, strict=False, target="cpu", jit_options={**_INNER_OPTIONS, **options})(choose)
    overload(function, strict=False, target="generic", jit_options={"error_model": "numpy"})(choose)


def kernel(function: Function) -> Function:
    """Let other kernels call `function`. It stays plain Python to everything else."""
    specialised(function, lambda *kinds, **named: function)
    return function


def inline(function: Function) -> Function:
    """A kernel small enough to be copied into the loops that call it."""
    specialised(function, lambda *kinds, **named: function, forceinline=True)
    return function


def bind(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Compile a kernel for arguments like `examples`. The result takes each block as its `address`.

    It releases the GIL and does not check its arguments' types.
    """
    kinds = (value.numba_type if isinstance(value, Block) else numba.typeof(value) for value in examples)
    return _compile(function, tuple(kinds))


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a kernel that is only ever given arguments of the same types."""
    checkpoint()
    if function not in _BOUND:
        _BOUND[function] = bind(function, *arguments)
    return _BOUND[function](*(value.address if isinstance(value, Block) else value for value in arguments))


_BOUND: dict[Callable[..., Any], Callable[..., Any]] = {}


@cache
def _compile(function: FunctionType, signature: tuple[Any, ...]) -> Callable[..., Any]:
    # numba names its cache files after the function and watches only that function's source file. A name
    # for each version and signature also keeps processes that fill the cache at once out of each other's way.
    named = FunctionType(function.__code__, function.__globals__)
    variant = hashlib.sha256(
        f"{_environment(Path(function.__code__.co_filename).parent)}{signature}".encode()
    ).hexdigest()[:16]
    named.__qualname__ = f"{function.__name__}_{variant}"
    dispatcher = numba.njit(**_ENTRY_OPTIONS)(named)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written to
        dispatcher._cache = KernelCache(named)
    _DISPATCHERS.append(dispatcher)
    # On the main thread, an interrupt would wait for LLVM, be lost in a callback, or leave numba half set up.
    return interruptibly(lambda: dispatcher.compile(signature))


_DISPATCHERS: list[Any] = []  # they own the machine code

if hasattr(os, "register_at_fork"):  # a child would wait for ever on a lock that another thread held
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@atexit.register
def _wait_for_compiler() -> None:
    """An exit destroys LLVM's globals under a thread that still uses them. Dying of Ctrl-C does not."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        global_compiler_lock.acquire()


@cache
def _environment(folder: Path) -> str:
    """A kernel may call those in its own folder and in the solver's."""
    folders = [folder, *(Path(__file__).parents[1] / name for name in ("simd", "linalg", "cones", "ipm"))]
    paths = sorted({path for each in folders for path in each.rglob("*.py")})
    sources = b"".join(path.read_bytes() for path in paths)
    processor = platform.machine(), numba.config.CPU_NAME, numba.config.CPU_FEATURES, get_host_cpu_features()
    return f"{hashlib.sha256(sources).hexdigest()}{numba.__version__}{processor}"

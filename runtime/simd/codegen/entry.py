"""Compiling a kernel to machine code that Python can call without numba."""

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from dslc.runtime.simd.codegen.lanes import WORD
from dslc.runtime.simd.codegen.linking import EntryLibrary, KernelCompiler
from dslc.runtime.simd.codegen.memory import BlockType, member_type
from dslc.runtime.simd.codegen.team import share
from dslc.runtime.simd.kernels import UNREGISTERED
from dslc.runtime.simd.memory import Layout

# Division by zero gives inf as in NumPy, and no kernel allocates.
_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "pipeline_class": KernelCompiler,
}
_SCALARS = {"NoneType": types.none, "bool": types.boolean, "float": types.float64, "float64": types.float64}
_DATA, _SHAPE, _STRIDES = 0, 2, 3  # the words of NumPy's PyArrayObject, after the header of every object


@global_compiler_lock
def register_kernels() -> None:
    while UNREGISTERED:
        _register(*UNREGISTERED.pop())


def _register(function: Callable[..., Any], inlined: bool) -> None:
    for target, options in (
        ("cpu", {**_OPTIONS, "forceinline": inlined}),
        ("generic", {"error_model": "numpy"}),
    ):
        overload(function, strict=False, target=target, jit_options=options)(lambda *kinds, **named: function)


@global_compiler_lock
def compile_entry(function: Callable[..., Any], kinds: tuple[Any, ...], symbol: str, batched: bool) -> bytes:
    """An object file in which `symbol` takes a Python tuple, and runs the kernel on it without the GIL.

    `jit.bind` says what the tuple holds.
    """
    register_kernels()
    signature = tuple(map(_argument_type, kinds))
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher.compile(signature)
    kernel = dispatcher.overloads[signature]
    context, returned = kernel.target_context, kernel.signature.return_type

    def call(builder: Any, arguments: Sequence[ir.Value]) -> ir.Value:
        _, result = context.call_internal_no_propagate(builder, kernel.fndesc, kernel.signature, arguments)
        return WORD(0) if returned == types.none else context.cast(builder, result, returned, types.int64)

    library = EntryLibrary(context.codegen(), symbol)
    module = library.create_ir_module(symbol)
    entry = ir.Function(module, ir.FunctionType(WORD, [cgutils.voidptr_t]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    python = context.get_python_api(builder)
    given = (*signature, *[types.int64] * 3) if batched else signature
    values = [
        _unbox(context, builder, kind, python.tuple_getitem(entry.args[0], i)) for i, kind in enumerate(given)
    ]
    arguments, team = values[: len(signature)], values[len(signature) :]
    if batched:
        works = _unbox_each(context, builder, signature[1], python.tuple_getitem(entry.args[0], len(given)))
    thread = python.save_thread()
    result = share(builder, call, team, *works, arguments) if batched else call(builder, arguments)
    python.restore_thread(thread)
    builder.ret(result)
    library.add_ir_module(module)
    library.add_linking_library(kernel.library)
    return library.object_code()


def _unbox_each(context: Any, builder: Any, kind: types.Type, items: ir.Value) -> tuple[ir.Value, ir.Value]:
    """A list's values on the stack, and their number."""
    python = context.get_python_api(builder)
    count = python.list_size(items)
    values = builder.alloca(context.get_value_type(kind), count)
    with cgutils.for_range(builder, count) as loop:
        value = _unbox(context, builder, kind, python.list_getitem(items, loop.index))
        builder.store(value, builder.gep(values, [loop.index]))
    return values, count


def _argument_type(kind: Any) -> types.Type:
    if isinstance(kind, Layout):
        return member_type(kind)
    if isinstance(kind, tuple):
        return types.Array(numba.from_dtype(np.dtype(kind[0])), kind[1], "C")
    return _SCALARS.get(kind, types.int64)


def _unbox(context: Any, builder: Any, kind: types.Type, item: ir.Value) -> ir.Value:
    python = context.get_python_api(builder)
    if kind == types.none:
        return context.get_dummy_value()
    if kind == types.float64:
        return python.float_as_double(item)
    if isinstance(kind, BlockType):
        address = python.object_getattr_string(item, "address")
        with builder.if_then(cgutils.is_null(builder, address), likely=False):
            builder.ret(WORD(0))  # ctypes then raises the error, which is likely Ctrl-C
        pointer = python.long_as_voidptr(address)
        python.decref(address)
        return builder.bitcast(pointer, context.get_value_type(kind))
    if not isinstance(kind, types.Array):
        return builder.trunc(python.long_as_longlong(item), context.get_value_type(kind))

    words = builder.bitcast(builder.gep(item, [WORD(object.__basicsize__)]), WORD.as_pointer().as_pointer())
    data, shape, strides = (builder.load(builder.gep(words, [WORD(k)])) for k in (_DATA, _SHAPE, _STRIDES))
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[builder.load(builder.gep(shape, [WORD(axis)])) for axis in range(kind.ndim)],
        strides=[builder.load(builder.gep(strides, [WORD(axis)])) for axis in range(kind.ndim)],
        itemsize=kind.dtype.bitwidth // 8,
        meminfo=None,
    )
    return array._getvalue()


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

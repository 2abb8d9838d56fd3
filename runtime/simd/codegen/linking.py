"""Linking kernels once.

numba copies each callee into its caller, optimises the whole again and makes machine code of it, so its time
grows with the depth of the calls. Here a kernel is optimised alone, and an entry point takes them all in.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from dslc.runtime.simd.interrupts import checkpoint

_EXTERNAL = ("llvm.", "Py", "sqrt", "exp", "log", "pow")  # LLVM, Python and the C library have these


class _KernelLibrary(JITCodeLibrary):
    """Only declares the kernels that it calls. It is never run by itself."""

    callees: tuple["_KernelLibrary", ...] = ()  # direct or not, each after all its callers

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _KernelLibrary):
            self.callees = _with_callees(self.callees, library)
        else:
            super().add_linking_library(library)

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _with_callees(known: tuple[_KernelLibrary, ...], library: _KernelLibrary) -> tuple[_KernelLibrary, ...]:
    """LLVM drops a function that nothing linked so far calls, so one listed again moves to the end."""
    listed = (*known, library, *library.callees)
    return tuple(reversed(dict.fromkeys(reversed(listed))))


class EntryLibrary(_KernelLibrary):
    """Holds a copy of every kernel that it needs."""

    def object_code(self) -> bytes:
        for library in self.callees:
            JITCodeLibrary.add_linking_library(self, library)
        self.finalize()
        checkpoint()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
            # A process that loads the code may not have numba, and would crash on a symbol of it.
            assert not function.is_declaration or function.name.startswith(_EXTERNAL), function.name
        return bytes(self.codegen._tm.emit_object(self._final_module))


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        checkpoint()
        state = self.state
        state.library = _KernelLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        # numba finds a callee by its Python entry point. These have none, so any unique builtin stands in.
        handle = object().__sizeof__
        state.targetctx.insert_user_function(handle, result.fndesc, [result.library])
        return result._replace(entry_point=handle)

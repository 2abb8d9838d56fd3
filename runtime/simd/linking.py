"""Linking kernels once.

numba copies each callee into its caller and optimises the whole again, so the time to compile grows with
the depth of the calls. Here an inner kernel is compiled alone, and only an entry point takes them all in.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from dslc.runtime.simd.interrupts import checkpoint


class _InnerLibrary(JITCodeLibrary):
    """Leaves calls to other inner kernels for the JIT engine to resolve."""

    callees: tuple["_InnerLibrary", ...] = ()  # direct or not, each after all its callers

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _InnerLibrary):
            self.callees = _with_callees(self.callees, library)
        else:
            super().add_linking_library(library)

    def _verify_declare_only_symbols(self) -> None:
        pass


def _with_callees(known: tuple[_InnerLibrary, ...], library: _InnerLibrary) -> tuple[_InnerLibrary, ...]:
    """LLVM drops a function that nothing linked so far calls, so one listed again moves to the end."""
    listed = (*known, library, *library.callees)
    return tuple(reversed(dict.fromkeys(reversed(listed))))


class _EntryLibrary(_InnerLibrary):
    """Stands alone, so that it can be cached."""

    def finalize(self) -> None:
        for library in self.callees:
            JITCodeLibrary.add_linking_library(self, library)
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Hide its copies of the inner kernels, or the engine would call the slower originals instead."""
        super()._optimize_final_module()
        checkpoint()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
            # The engine would find a missing kernel here, but a process that reads the cache would crash.
            assert not (function.is_declaration and function.name.startswith("_ZN4dslc")), function.name


class InnerCompiler(Compiler):
    library_class: type = _InnerLibrary

    def compile_extra(self, function: Any) -> Any:
        checkpoint()
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class EntryCompiler(InnerCompiler):
    library_class = _EntryLibrary

"""Linking kernels once.

numba copies each callee into its caller, optimises the whole again and makes machine code of it, so its time
grows with the depth of the calls. Here a kernel is only translated. An entry point takes them all in, and is
optimised once.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager

from dslc.runtime.simd.interrupts import checkpoint

_EXTERNAL = ("llvm.", "Py", "sqrt", "exp", "log", "pow")  # LLVM, Python and the C library have these
# numba's other passes serve arrays, closures and exceptions, which kernels do not have.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _KernelLibrary(JITCodeLibrary):
    """Only declares the kernels that it calls. It is never run by itself."""

    callees: tuple["_KernelLibrary", ...] = ()  # direct or not, each after all its callers

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _KernelLibrary):
            self.callees = _with_callees(self.callees, library)
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The entry point does that."""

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
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        _optimise(self._final_module, self.codegen._tm)
        for function in self._final_module.functions:
            # A process that loads the code may not have numba, and would crash on a symbol of it.
            assert not function.is_declaration or function.name.startswith(_EXTERNAL), function.name
        return bytes(self.codegen._tm.emit_object(self._final_module))


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Higher levels and unrolling take twice as long, and the kernels run no faster."""
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization, options.loop_unrolling = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


class KernelCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]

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

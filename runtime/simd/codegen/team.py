"""The part of an entry point that shares a batch among OpenMP's threads, none of which enters Python."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from dslc.runtime.simd.codegen.lanes import WORD

_SERVE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_UNSIGNED = ir.IntType(32)
_PARALLEL = ir.FunctionType(ir.VoidType(), [_SERVE.as_pointer(), cgutils.voidptr_t, _UNSIGNED, _UNSIGNED])
# The fields of the frame that the threads share. The kernel's arguments follow them.
_JOINED, _NEXT_ROW, _TOTAL, _WORKERS, _PIECE, _WORKS = range(6)

Call = Callable[[Any, Sequence[ir.Value]], ir.Value]  # emits a call of the kernel, given its arguments


def share(
    builder: Any,
    call: Call,
    team: Sequence[ir.Value],
    works: ir.Value,
    workers: ir.Value,
    arguments: list[ir.Value],
) -> ir.Value:
    """Emit the calls of a kernel `(plan, work, first, last, ...)` on each piece, and sum their results.

    `team` is the address of GOMP_parallel, or 0 for this thread alone, the team's size and a piece's length.
    `works` points to a workspace for each of so many `workers`.
    """
    parallel, size, piece = team
    values = cgutils.make_anonymous_struct(
        builder, [WORD(0), arguments[2], WORD(0), workers, piece, works, *arguments]
    )
    frame = cgutils.alloca_once_value(builder, values)
    serve, shared = _define_serve(builder.module, call, frame.type), builder.bitcast(frame, cgutils.voidptr_t)
    with builder.if_else(builder.icmp_unsigned("==", parallel, WORD(0))) as (alone, together):
        with alone:
            builder.call(serve, [shared])
        with together:
            start = builder.inttoptr(parallel, _PARALLEL.as_pointer())
            builder.call(start, [serve, shared, builder.trunc(size, _UNSIGNED), _UNSIGNED(0)])
    return builder.load(cgutils.gep_inbounds(builder, frame, 0, _TOTAL))


def _define_serve(module: ir.Module, call: Call, frame_type: ir.Type) -> ir.Function:
    """A thread takes a workspace if one is left, and then one piece after another."""
    serve = ir.Function(module, _SERVE, "serve")
    serve.linkage = "internal"
    builder = ir.IRBuilder(serve.append_basic_block())
    frame = builder.bitcast(serve.args[0], frame_type)

    def field(position: int) -> ir.Value:
        return cgutils.gep_inbounds(builder, frame, 0, position)

    def add(position: int, amount: ir.Value) -> ir.Value:
        return builder.atomic_rmw("add", field(position), amount, "monotonic")

    fields = range(_WORKERS, len(frame_type.pointee.elements))
    workers, piece, works, plan, _, _, last, *rest = (builder.load(field(position)) for position in fields)
    place = add(_JOINED, WORD(1))
    take, run, end = (serve.append_basic_block() for _ in range(3))
    builder.cbranch(builder.icmp_signed("<", place, workers), take, end)
    builder.position_at_end(take)
    first = add(_NEXT_ROW, piece)
    builder.cbranch(builder.icmp_signed("<", first, last), run, end)
    builder.position_at_end(run)
    stop = builder.add(first, piece)
    stop = builder.select(builder.icmp_signed("<", stop, last), stop, last)
    add(_TOTAL, call(builder, [plan, builder.load(builder.gep(works, [place])), first, stop, *rest]))
    builder.branch(take)
    builder.position_at_end(end)
    builder.ret_void()
    return serve

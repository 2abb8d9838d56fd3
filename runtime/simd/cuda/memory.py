"""Blocks in a GPU's memory, as `simd/memory.py` has them in the CPU's.

The threads of a warp share a workspace that is laid out like a lane group's. Each sees one lane of it as
plain numbers, so when all read the same entry, they read adjacent words.
"""

import operator
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.extending import lower_builtin, register_model, type_callable
from torch import Tensor

from dslc.runtime.simd.codegen.memory import BlockType, Span
from dslc.runtime.simd.memory import Block

WARP = 32


class Interleaved(Span):
    """A span whose entries have a number for each thread of the warp."""

    def __init__(self) -> None:
        super().__init__(types.float64)
        self.name = "interleaved"


register_model(Interleaved)(type(default_manager.lookup(Span(types.float64))))


def _entry(builder: Any, span: ir.Value, position: ir.Value) -> ir.Value:
    if "alwaysinline" not in builder.function.attributes:
        builder.function.attributes.add(
            "noinline"
        )  # or NVVM copies each loop to all its callers, for minutes
    word, kind = ir.IntType(64), ir.FunctionType(ir.IntType(32), [])
    lane = builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.read.ptx.sreg.tid.x"), []
    )
    start = builder.bitcast(builder.extract_value(span, 0), ir.DoubleType().as_pointer())
    return builder.gep(
        start, [builder.add(builder.mul(position, word(WARP)), builder.zext(lane, word))], True
    )


@lower_builtin(operator.getitem, Interleaved, types.Integer)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    return builder.load(_entry(builder, *arguments))


@lower_builtin(operator.setitem, Interleaved, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    builder.store(arguments[2], _entry(builder, *arguments[:2]))
    return context.get_dummy_value()


def shifted(block: Any, words: int) -> Any:
    """The copy of a block that lies so many words further on."""
    return block.shifted(words)


type_callable(shifted)(lambda context: lambda block, words: block(block, types.int64))
lower_builtin(shifted, BlockType, types.Integer)(
    lambda context, builder, signature, arguments: builder.gep(arguments[0], arguments[1:])
)


class Image:
    """A block on a device. Its arrays of lanes and its tables of addresses are made anew for each copy."""

    def __init__(self, block: Block, device: torch.device) -> None:
        self._device, self._shared = device, list[Tensor]()
        self._words: list[int] = []  # the tables
        self._inner: list[int] = []  # the positions there of addresses within a copy, counted from its start
        self._lanes: list[tuple[int, np.ndarray]] = []
        self.numba_type = self._add(block)
        self.length = self._place_lanes()
        moves = np.isin(np.arange(len(self._words)), self._inner)
        self._tables, self._moves = (
            torch.tensor(row, dtype=torch.int64, device=device) for row in (self._words, moves)
        )

    def copies(self, count: int) -> Tensor:
        """A row of `length` words for each copy, which begins with the block's own table."""
        memory = torch.zeros(count, self.length, dtype=torch.int64, device=self._device)
        starts = memory.data_ptr() + 8 * self.length * torch.arange(count, device=self._device)
        memory[:, : len(self._words)] = self._tables + self._moves * starts[:, None]
        return memory

    def _add(self, block: Block) -> BlockType:
        values = block.as_dict()
        start = len(self._words)
        self._words += [0, 0] * len(values)
        members = {
            name: self._add_field(start + 2 * i, value) for i, (name, value) in enumerate(values.items())
        }
        return BlockType(f"Device{type(block).__name__}", members)

    def _add_field(self, position: int, value: Any) -> types.Type:
        if isinstance(value, Block):
            self._words[position] = 8 * len(self._words)
            self._inner.append(position)
            return self._add(value)
        if value is None:
            return types.none
        if not isinstance(value, np.ndarray):
            self._words[position] = int(value)
            return types.int64
        self._words[position + 1] = len(value)
        if value.ndim == 2:
            self._lanes += [(position, value)] * bool(len(value))
            return Interleaved()
        self._shared.append(torch.tensor(value, device=self._device))
        self._words[position] = self._shared[-1].data_ptr()
        return Span(getattr(types, value.dtype.name))

    def _place_lanes(self) -> int:
        """Put the arrays after the tables, so that views overlap as on the host. Returns the length."""
        end, reached, shift = 8 * WARP * -(-len(self._words) // WARP), 0, 0
        for position, array in sorted(self._lanes, key=lambda item: item[1].ctypes.data):
            address = array.ctypes.data
            shift = shift if address < reached else end - address
            reached = max(reached, address + array.nbytes)
            self._words[position], end = address + shift, reached + shift
            self._inner.append(position)
        self._lanes.clear()
        return end // 8

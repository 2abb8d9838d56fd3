"""The numba types of blocks, of their arrays and of the rows of a table."""

import operator
import zlib
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from dslc.runtime.simd.codegen.extended import extended
from dslc.runtime.simd.codegen.lanes import WORD, Wide, lanes
from dslc.runtime.simd.lanes import WIDTH
from dslc.runtime.simd.memory import Layout, real, rows, set_strip, strip, strip_length


class BlockType(types.Type):
    def __init__(self, title: str, members: dict[str, types.Type]) -> None:
        self.members = members
        super().__init__(f"{title}{zlib.crc32(repr(members).encode()):x}")  # a short name for LLVM's symbols


@cache
def member_type(kind: Layout | str) -> types.Type:
    if isinstance(kind, Layout):
        return BlockType(kind.title, {name: member_type(member) for name, member in kind.members})
    if kind in ("int", "none"):
        return types.int64 if kind == "int" else types.none
    return Span(lanes if kind == "lanes" else extended if kind == "D" else from_dtype(np.dtype(kind)))


class Span(types.Type):
    """An address and a length."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"span({item})")


class Rows(types.Type):
    """The rows of a table that belong to a lane group, indexed as one vector of lanes."""

    item = lanes

    def __init__(self) -> None:
        super().__init__("rows")


def _plain_model(kind: type, value_type: ir.Type) -> None:
    def __init__(self: Any, manager: Any, numba_type: types.Type) -> None:
        models.PrimitiveModel.__init__(self, manager, numba_type, value_type)

    register_model(kind)(type(f"{kind.__name__}Model", (models.PrimitiveModel,), {"__init__": __init__}))


_plain_model(BlockType, WORD.as_pointer())
_plain_model(Span, ir.LiteralStructType([cgutils.voidptr_t, WORD]))
_plain_model(Rows, ir.LiteralStructType([ir.ArrayType(ir.DoubleType().as_pointer(), WIDTH), WORD]))


@infer_getattr
class _Members(AttributeTemplate):
    key = BlockType

    def generic_resolve(self, block: BlockType, name: str) -> types.Type | None:
        return block.members.get(name)


@lower_getattr_generic(BlockType)
def _member(context: Any, builder: Any, block: BlockType, table: ir.Value, name: str) -> ir.Value:
    value_type = context.get_value_type(block.members[name])
    slot = builder.gep(table, [WORD(2 * list(block.members).index(name))])
    value = builder.load(builder.bitcast(slot, value_type.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # lets LLVM hoist it out of loops
    return value


def _read_type(container: types.Type, position: types.Type) -> types.Type | None:
    if isinstance(container, Span | Rows):
        return types.int64 if container.item == types.int32 else container.item
    return None


def _write_type(container: types.Type, position: types.Type, value: types.Type) -> Any:
    """Storing is the one way from extended precision to a float64."""
    if not isinstance(container, Span | Rows):
        return None
    return types.none(container, position, extended if value == extended else container.item)


type_callable(operator.getitem)(lambda context: _read_type)
type_callable(operator.setitem)(lambda context: _write_type)
type_callable(len)(lambda context: lambda span: types.int64 if isinstance(span, Span | Rows) else None)


@lower_builtin(len, Span)
@lower_builtin(len, Rows)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    return builder.extract_value(arguments[0], 1)


def _entry(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    item = context.get_value_type(signature.args[0].item)
    start = builder.bitcast(builder.extract_value(arguments[0], 0), item.as_pointer())
    return builder.gep(start, [arguments[1]], inbounds=True)


@lower_builtin(operator.getitem, Span, types.Integer)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    value = builder.load(_entry(context, builder, signature, arguments))
    return context.cast(builder, value, signature.args[0].item, signature.return_type)


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].item)
    builder.store(value, _entry(context, builder, signature, arguments))
    return context.get_dummy_value()


def _lane_entries(builder: Any, rows: ir.Value, position: ir.Value) -> list[ir.Value]:
    return [builder.gep(builder.extract_value(rows, [0, lane]), [position]) for lane in range(WIDTH)]


@lower_builtin(operator.getitem, Rows, types.Integer)
def _gather(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    value = context.get_value_type(lanes)(None)
    for lane, entry in enumerate(_lane_entries(builder, *arguments)):
        value = builder.insert_element(value, builder.load(entry), WORD(lane))
    return value


@lower_builtin(operator.setitem, Rows, types.Integer, Wide)
def _scatter(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    for lane, entry in enumerate(_lane_entries(builder, *arguments[:2])):
        builder.store(builder.extract_element(arguments[2], WORD(lane)), entry)
    return context.get_dummy_value()


@type_callable(rows)
def _rows_type(context: Any) -> Any:
    return lambda table, first, like: Rows() if like.item == lanes else Span(types.float64)


@lower_builtin(rows, types.Array, types.Integer, Span)
def _rows(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    count, length = cgutils.unpack_tuple(builder, table.shape)
    result = builder.insert_value(context.get_value_type(signature.return_type)(None), length, 1)
    if isinstance(signature.return_type, Span):
        start = builder.gep(table.data, [builder.mul(arguments[1], length)])
        return builder.insert_value(result, builder.bitcast(start, cgutils.voidptr_t), 0)
    for lane in range(WIDTH):
        row = builder.add(arguments[1], WORD(lane))
        row = builder.select(builder.icmp_signed("<", row, count), row, builder.sub(count, WORD(1)))
        result = builder.insert_value(result, builder.gep(table.data, [builder.mul(row, length)]), [0, lane])
    return result


def _is_plain(span: types.Type) -> bool:
    """A GPU's spans hold floats too, but theirs are not adjacent."""
    return type(span) is Span and span.item == types.float64


def _strip_type(span: Any, like: types.Type) -> types.Type:
    return lanes if _is_plain(like) else span.item


def _strip_at(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    start = _entry(context, builder, signature, arguments)
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


type_callable(strip_length)(lambda context: lambda like: types.int64)
type_callable(strip)(lambda context: lambda span, first, like: _strip_type(span, like))
type_callable(set_strip)(
    lambda context: lambda span, first, values: types.none(span, first, _strip_type(span, span))
)
lower_builtin(strip_length, Span)(
    lambda context, builder, signature, arguments: WORD(WIDTH if _is_plain(signature.args[0]) else 1)
)


@lower_builtin(strip, Span, types.Integer, Span)
def _read_strip(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    if _is_plain(signature.args[2]):
        return builder.load(_strip_at(context, builder, signature, arguments), align=8)
    read = context.get_function(operator.getitem, signature.return_type(*signature.args[:2]))
    return read(builder, arguments[:2])


@lower_builtin(set_strip, Span, types.Integer, types.Any)
def _write_strip(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    if not _is_plain(signature.args[0]):
        return context.get_function(operator.setitem, signature)(builder, arguments)
    builder.store(arguments[2], _strip_at(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


type_callable(real)(lambda context: lambda like, value: like.item(like, like.item))
lower_builtin(real, Span, types.Any)(lambda context, builder, signature, arguments: arguments[1])

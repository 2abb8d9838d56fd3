"""How kernels see memory.

A `Block` is a dataclass of arrays, integers and other blocks. It reaches a kernel as one pointer to a
table of addresses, so a call costs the same however many arrays it needs. Kernels index its arrays
without checks or reference counts, and allocate nothing.
"""

import operator
from dataclasses import fields
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

from dslc.runtime.simd.extended import extended
from dslc.runtime.simd.lanes import WIDTH, Real, Wide, lanes

Vector: TypeAlias = Any  # a Real for each entry
Numbers: TypeAlias = NDArray[np.float64]  # the same for every instance
Index: TypeAlias = NDArray[np.int32]
Table: TypeAlias = NDArray[np.float64]  # C-ordered, with a row for each instance of the batch

_WORD = ir.IntType(64)
_ALIGNMENT = 8 * WIDTH


def vector(length: int, width: int) -> Vector:
    """Zeros for `width` instances, aligned so that no lane group straddles a cache line."""
    raw = np.zeros(length * width + WIDTH)
    start = -raw.ctypes.data % _ALIGNMENT // 8
    return raw[start : start + length * width].reshape((length, width) if width > 1 else length)


def extended_vector(length: int) -> Vector:
    """Zeros for one instance in extended precision. NumPy's only pair of floats is its complex number."""
    return np.zeros(length, np.complex128)


def index(values: Any) -> Index:
    return np.ascontiguousarray(values, dtype=np.int32)


class Block:
    """The base of the dataclasses that kernels take."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not keep the addresses of the original."""
        return type(self), tuple(self._members().values())

    def _members(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @cached_property
    def _table(self) -> NDArray[np.int64]:
        return np.array([_words(value) for value in self._members().values()])

    @cached_property
    def address(self) -> int:
        return self._table.ctypes.data

    @cached_property
    def numba_type(self) -> "BlockType":
        members = tuple((name, _type_of(value)) for name, value in self._members().items())
        return _block_type(type(self).__name__, members)


def _words(value: Any) -> tuple[int, int]:
    """A field's two words in the block's table."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.ctypes.data, len(value)
    return value.address if isinstance(value, Block) else int(value), 0


def _type_of(value: Any) -> types.Type:
    if isinstance(value, np.ndarray):
        return _span_type(value.ndim, value.dtype)
    return value.numba_type if isinstance(value, Block) else types.int64


@cache
def _span_type(dimensions: int, dtype: np.dtype) -> "Span":
    items = {"float64": types.float64, "int32": types.int32, "complex128": extended}
    return Span(lanes if dimensions == 2 else items[dtype.name])


@cache
def _block_type(title: str, members: tuple[tuple[str, types.Type], ...]) -> "BlockType":
    return BlockType(title, dict(members))


class BlockType(types.Type):
    def __init__(self, title: str, members: dict[str, types.Type]) -> None:
        self.members = members
        codes = {Span(lanes): "1", Span(extended): "2"}
        widths = "".join(codes.get(kind, "0") for kind in members.values())
        nested = "".join(kind.name for kind in members.values() if isinstance(kind, BlockType))
        super().__init__(f"{title}{int(widths, 3):x}{nested}")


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


_plain_model(BlockType, _WORD.as_pointer())
_plain_model(Span, ir.LiteralStructType([cgutils.voidptr_t, _WORD]))
_plain_model(Rows, ir.LiteralStructType([ir.ArrayType(ir.DoubleType().as_pointer(), WIDTH), _WORD]))


@unbox(BlockType)
def _unbox_address(kind: BlockType, address: ir.Value, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer()))


@infer_getattr
class _Members(AttributeTemplate):
    key = BlockType

    def generic_resolve(self, block: BlockType, name: str) -> types.Type | None:
        return block.members.get(name)


@lower_getattr_generic(BlockType)
def _member(context: Any, builder: Any, block: BlockType, table: ir.Value, name: str) -> ir.Value:
    value_type = context.get_value_type(block.members[name])
    slot = builder.gep(table, [_WORD(2 * list(block.members).index(name))])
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
        value = builder.insert_element(value, builder.load(entry), _WORD(lane))
    return value


@lower_builtin(operator.setitem, Rows, types.Integer, Wide)
def _scatter(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    for lane, entry in enumerate(_lane_entries(builder, *arguments[:2])):
        builder.store(builder.extract_element(arguments[2], _WORD(lane)), entry)
    return context.get_dummy_value()


def rows(table: Table, first: int, like: Vector) -> Vector:
    """The row `first` of a table, or if `like` holds lanes, the WIDTH rows from there on.

    Lanes past the table's end repeat its last row.
    """
    return table[first]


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
        row = builder.add(arguments[1], _WORD(lane))
        row = builder.select(builder.icmp_signed("<", row, count), row, builder.sub(count, _WORD(1)))
        result = builder.insert_value(result, builder.gep(table.data, [builder.mul(row, length)]), [0, lane])
    return result


def real(like: Vector, value: float) -> Real:
    """`value` for each instance of `like`. Passing it on saves compiling the callee for plain floats too."""
    return np.float64(value)


type_callable(real)(lambda context: lambda like, value: like.item(like, like.item))
lower_builtin(real, Span, types.Any)(lambda context, builder, signature, arguments: arguments[1])

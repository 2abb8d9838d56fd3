"""A numba number that is an LLVM vector of WIDTH float64, and the functions of `simd/lanes.py` on it."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from dslc.runtime.simd.lanes import (
    DROPPED,
    ROUNDER,
    WIDTH,
    add_product,
    larger,
    largest_of_lanes,
    nearest_whole,
    nowhere,
    rough_exp,
    rough_log,
    smaller,
    some,
    sum_of_lanes,
    where,
)

_DOUBLE, WORD = ir.DoubleType(), ir.IntType(64)
_POINT = 2.0**DROPPED  # the mantissa of this plus a logarithm holds that in fixed point


class Wide(types.Type):
    """WIDTH values of the type `item`. A single value converts to it by repetition."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"{item}x{WIDTH}")

    def takes(self, other: types.Type) -> bool:
        return isinstance(other, types.Boolean if self.item == types.boolean else types.Number)

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        return self if self.takes(other) else None

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if self.takes(other) else None


@register_model(Wide)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, wide: Wide) -> None:
        super().__init__(manager, wide, ir.VectorType(manager.lookup(wide.item).get_value_type(), WIDTH))


lanes, masks = Wide(types.float64), Wide(types.boolean)


@lower_cast(types.Number, Wide)
@lower_cast(types.Boolean, Wide)
def _repeat(context: Any, builder: Any, source: types.Type, wide: Wide, value: ir.Value) -> ir.Value:
    item = context.cast(builder, value, source, wide.item)
    first = builder.insert_element(context.get_value_type(wide)(None), item, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def declare(function: Callable[..., Any], count: int, result: Callable[..., Any]) -> None:
    """`result` gives the signature for so many arguments' types, or None. numba wants each one named."""
    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda context: typers[count - 1])


def _define(function: Callable[..., Any], kinds: str, emit: Callable[..., ir.Value]) -> None:
    """Teach numba `function`. In `kinds`, such as "rr>m", r is a real, m a mask, f a float and b a bool."""
    takes, gives = kinds.split(">")
    narrow = {"r": types.float64, "m": types.boolean, "f": types.float64, "b": types.boolean}
    wide = {"r": lanes, "m": masks, "f": types.float64, "b": types.boolean}
    known = function.__module__ != where.__module__  # numba has its own version for plain numbers

    def result(*arguments: types.Type) -> Any:
        if any(isinstance(argument, Wide) for argument in arguments):
            fits = all(
                wide[kind] == given or wide[kind].takes(given) for kind, given in zip(takes, arguments)
            )
            return wide[gives](*(wide[kind] for kind in takes)) if fits else None
        plain = all(isinstance(argument, types.Number | types.Boolean) for argument in arguments)
        return narrow[gives](*(narrow[kind] for kind in takes)) if plain and not known else None

    declare(function, len(takes), result)
    for table in (wide,) if known else (wide, narrow):
        lower_builtin(function, *(table[kind] for kind in takes))(
            lambda context, builder, signature, arguments: emit(builder, *arguments)
        )


def _like(value: ir.Value, item: ir.Type) -> ir.Type:
    return ir.VectorType(item, WIDTH) if isinstance(value.type, ir.VectorType) else item


def _constant(like: ir.Value, number: float, item: ir.Type = _DOUBLE) -> ir.Value:
    return _like(like, item)([number] * WIDTH if isinstance(like.type, ir.VectorType) else number)


def _bits(builder: Any, value: ir.Value) -> ir.Value:
    return builder.bitcast(value, _like(value, WORD))


def _emit_some(builder: Any, condition: ir.Value) -> ir.Value:
    word = ir.IntType(getattr(condition.type, "count", 1))
    return builder.icmp_unsigned("!=", builder.bitcast(condition, word), word(0))


def _emit_larger(builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _emit_add_product(builder: Any, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _reduction(combine: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """It folds the lanes in half until one is left."""

    def emit(builder: Any, value: ir.Value) -> ir.Value:
        while (count := getattr(value.type, "count", 1)) > 1:
            picks = ir.VectorType(ir.IntType(32), count // 2)
            halves = list(range(count // 2)), list(range(count // 2, count))
            value = combine(builder, *(builder.shuffle_vector(value, value, picks(half)) for half in halves))
        return builder.extract_element(value, WORD(0)) if isinstance(value.type, ir.VectorType) else value

    return emit


def _emit_rough_log(builder: Any, value: ir.Value) -> ir.Value:
    bits = builder.lshr(_bits(builder, value), _constant(value, DROPPED, WORD))
    shifted = builder.bitcast(builder.or_(bits, _bits(builder, _constant(value, _POINT))), value.type)
    return builder.fsub(shifted, _constant(value, _POINT + 1023.0))


def _emit_rough_exp(builder: Any, value: ir.Value) -> ir.Value:
    bits = _bits(builder, builder.fadd(value, _constant(value, _POINT + 1023.0)))
    return builder.bitcast(builder.shl(bits, _constant(value, DROPPED, WORD)), value.type)


def _emit_nearest_whole(builder: Any, value: ir.Value) -> ir.Value:
    return builder.fsub(builder.fadd(value, _constant(value, ROUNDER)), _constant(value, ROUNDER))


ON_BITS = {rough_log: _emit_rough_log, rough_exp: _emit_rough_exp, nearest_whole: _emit_nearest_whole}
RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}


def _instruction(name: str, *leading: str) -> Callable[..., ir.Value]:
    return lambda builder, *operands: getattr(builder, name)(*leading, *operands)


def _llvm(name: str) -> Callable[..., ir.Value]:
    def emit(builder: Any, value: ir.Value) -> ir.Value:
        kind = ir.FunctionType(value.type, [value.type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [value]
        )

    return emit


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), "rr>r", _instruction(_code))
    _define(getattr(operator, f"i{_name}"), "rr>r", _instruction(_code))
for _name, _code in RELATIONS.items():
    _define(getattr(operator, _name), "rr>m", _instruction("fcmp_ordered", _code))
for _function, _code in {abs: "fabs", math.sqrt: "sqrt", math.exp: "exp", math.log: "log"}.items():
    _define(_function, "r>r", _llvm(_code))  # type: ignore[arg-type]
for _name in ("and", "or"):
    _define(getattr(operator, f"{_name}_"), "mm>m", _instruction(f"{_name}_"))
    _define(getattr(operator, f"i{_name}"), "mm>m", _instruction(f"{_name}_"))
_define(operator.invert, "m>m", _instruction("not_"))
_define(operator.neg, "r>r", _instruction("fneg"))
_define(where, "mrr>r", _instruction("select"))
_define(larger, "rr>r", _emit_larger)
_define(add_product, "rrr>r", _emit_add_product)
_define(sum_of_lanes, "r>f", _reduction(_instruction("fadd")))
_define(largest_of_lanes, "r>f", _reduction(_emit_larger))
_define(smaller, "rr>r", lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(nowhere, "m>m", lambda builder, mask: builder.xor(mask, mask))
_define(some, "m>b", _emit_some)
for _function, _emit in ON_BITS.items():
    _define(_function, "r>r", _emit)

"""A numba number with about 32 digits: the unevaluated sum of two float64, after Dekker.

Kernels compile for it as they do for lanes. It solves, one at a time, the instances that float64 cannot.
Sums, products, quotients and roots have all the digits. `exp` and `log` have those of a float64.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model

from dslc.runtime.simd.codegen import lanes
from dslc.runtime.simd.lanes import add_product, larger, smaller, where

_DOUBLE = ir.DoubleType()
_PAIR = ir.ArrayType(_DOUBLE, 2)


class Extended(types.Type):
    """A plain number converts to it, but never the other way, which would lose digits unseen."""

    def __init__(self) -> None:
        super().__init__("extended")

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        return self if isinstance(other, types.Number) else None

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


@register_model(Extended)
class _ExtendedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Extended) -> None:
        super().__init__(manager, kind, _PAIR)


extended = Extended()


class _Float:
    """A float64 in the code being emitted, so that the formulas below can be written as formulas."""

    def __init__(self, builder: Any, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def _emit(self, instruction: str, other: "_Float") -> "_Float":
        return _Float(self.builder, getattr(self.builder, instruction)(self.value, other.value))

    def __add__(self, other: "_Float") -> "_Float":
        return self._emit("fadd", other)

    def __sub__(self, other: "_Float") -> "_Float":
        return self._emit("fsub", other)

    def __mul__(self, other: "_Float") -> "_Float":
        return self._emit("fmul", other)

    def __truediv__(self, other: "_Float") -> "_Float":
        return self._emit("fdiv", other)

    def __neg__(self) -> "_Float":
        return _Float(self.builder, self.builder.fneg(self.value))

    def zero(self) -> "_Float":
        return _Float(self.builder, _DOUBLE(0.0))

    def call(self, name: str, *others: "_Float") -> "_Float":
        values = [self.value, *(other.value for other in others)]
        kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * len(values))
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", [_DOUBLE], kind)
        return _Float(self.builder, self.builder.call(function, values))


Parts: TypeAlias = tuple[_Float, _Float]  # the rounded value, and what rounding left


def _exact_sum(a: _Float, b: _Float) -> Parts:
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def _exact_product(a: _Float, b: _Float) -> Parts:
    product = a * b
    return product, a.call("fma", b, -product)


# Each formula gives the float64 result, and a correction to it.


def _add(a: Parts, b: Parts) -> Parts:
    high, rest = _exact_sum(a[0], b[0])
    return high, rest + (a[1] + b[1])


def _subtract(a: Parts, b: Parts) -> Parts:
    return _add(a, (-b[0], -b[1]))


def _multiply(a: Parts, b: Parts) -> Parts:
    high, rest = _exact_product(a[0], b[0])
    return high, rest + (a[0] * b[1] + a[1] * b[0])


def _divide(a: Parts, b: Parts) -> Parts:
    quotient = a[0] / b[0]
    high, rest = _subtract(a, _multiply(b, (quotient, quotient.zero())))
    return quotient, (high + rest) / b[0]


def _root(a: Parts) -> Parts:
    root = a[0].call("sqrt")
    high, rest = _subtract(a, _exact_product(root, root))
    return root, (high + rest) / (root + root)


def _exp(a: Parts) -> Parts:
    grown = a[0].call("exp")
    return grown, grown * a[1]


def _log(a: Parts) -> Parts:
    return a[0].call("log"), a[1] / a[0]


def _pack(builder: Any, high: ir.Value, low: ir.Value) -> ir.Value:
    return builder.insert_value(builder.insert_value(_PAIR(None), high, 0), low, 1)


def _unpack(builder: Any, pair: ir.Value) -> Parts:
    return _Float(builder, builder.extract_value(pair, 0)), _Float(builder, builder.extract_value(pair, 1))


def _subroutine(formula: Callable[..., Parts]) -> Callable[..., ir.Value]:
    """Each module holds one copy of a formula. A copy at every use would take minutes to compile."""

    def emit(builder: Any, *pairs: ir.Value) -> ir.Value:
        name = f"extended{formula.__name__}"
        if name not in builder.module.globals:
            function = ir.Function(builder.module, ir.FunctionType(_PAIR, [_PAIR] * len(pairs)), name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            inner = ir.IRBuilder(function.append_basic_block())
            rough, correction = formula(*(_unpack(inner, pair) for pair in function.args))
            high, low = _exact_sum(rough, correction)
            finite = inner.fcmp_ordered("==", low.value, low.value)  # inf leaves NaN for a correction
            inner.ret(
                inner.select(
                    finite, _pack(inner, high.value, low.value), _pack(inner, rough.value, _DOUBLE(0))
                )
            )
        return builder.call(builder.module.globals[name], pairs)

    return emit


def _compare(relation: str) -> Callable[..., ir.Value]:
    def emit(builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
        highs, lows = ([builder.extract_value(pair, part) for pair in (a, b)] for part in (0, 1))
        by_high, by_low = builder.fcmp_ordered(relation, *highs), builder.fcmp_ordered(relation, *lows)
        return builder.select(builder.fcmp_ordered("==", *highs), by_low, by_high)

    return emit


def _negate(builder: Any, a: ir.Value) -> ir.Value:
    return _pack(builder, *((-part).value for part in _unpack(builder, a)))


def _rounded(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    return lambda builder, a: _pack(builder, emit(builder, builder.extract_value(a, 0)), _DOUBLE(0))


@lower_cast(types.Number, Extended)
def _extend(context: Any, builder: Any, source: types.Type, target: Extended, value: ir.Value) -> ir.Value:
    return _pack(builder, context.cast(builder, value, source, types.float64), _DOUBLE(0))


@lower_cast(Extended, types.Float)
def _round(context: Any, builder: Any, source: Extended, target: types.Type, value: ir.Value) -> ir.Value:
    return builder.extract_value(value, 0)


def _define(function: Callable[..., Any], kinds: str, emit: Callable[..., ir.Value]) -> None:
    """As `lanes` does. A mask is a plain bool."""
    takes, gives = (
        [extended if kind == "r" else types.boolean for kind in side] for side in kinds.split(">")
    )

    def result(*arguments: types.Type) -> Any:
        return gives[0](*takes) if extended in arguments else None

    lanes.declare(function, len(takes), result)
    lower_builtin(function, *takes)(lambda context, builder, signature, arguments: emit(builder, *arguments))


for _name, _formula in {"add": _add, "sub": _subtract, "mul": _multiply, "truediv": _divide}.items():
    _define(getattr(operator, _name), "rr>r", _subroutine(_formula))
    _define(getattr(operator, f"i{_name}"), "rr>r", _subroutine(_formula))
for _name, _relation in lanes.RELATIONS.items():
    _define(getattr(operator, _name), "rr>m", _compare(_relation))
_define(add_product, "rrr>r", lambda to, t, a, b: _subroutine(_add)(to, t, _subroutine(_multiply)(to, a, b)))
_define(math.sqrt, "r>r", _subroutine(_root))
_define(math.exp, "r>r", _subroutine(_exp))
_define(math.log, "r>r", _subroutine(_log))
_define(operator.neg, "r>r", _negate)
_define(abs, "r>r", lambda to, a: to.select(_compare("<")(to, a, _PAIR([0.0, 0.0])), _negate(to, a), a))
_define(where, "mrr>r", lambda to, condition, a, b: to.select(condition, a, b))
_define(larger, "rr>r", lambda to, a, b: to.select(_compare(">")(to, b, a), b, a))
_define(smaller, "rr>r", lambda to, a, b: to.select(_compare("<")(to, b, a), b, a))
for _function, _emit in lanes.ON_BITS.items():
    _define(_function, "r>r", _rounded(_emit))

"""The value of an expression, for all the rows of a frame at once. A frame here is never empty."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from dslc import limits
from dslc.data.domain import Columns, Domain, runs
from dslc.data.numbering import Numbering
from dslc.dsl.semantics import functions, indexing, operators, order
from dslc.dsl.semantics.arrays import Array, Value, describe, interleave, stack
from dslc.dsl.semantics.frames import Frame, RaggedError, common_length
from dslc.dsl.semantics.loops import run_loops
from dslc.dsl.semantics.values import as_array, as_domain, as_key, constant, list_of_labels
from dslc.dsl.syntax import tree as s
from dslc.dsl.syntax.signatures import (
    CONSTANTS,
    ORDERING,
    REDUCTIONS,
    arguments_by_name,
    is_elementwise_extreme,
)
from dslc.mistakes import SourceError, located, plural
from dslc.program import Flags, Indices


class Evaluator:
    """Walks the syntax tree. What a construct does with its operands' values is in a module of its own."""

    def __init__(self) -> None:
        self.names: dict[str, Value] = {name: constant(value) for name, value in CONSTANTS.items()}
        self.invariants: dict[s.Node, Value] = {}  # the values in one statement that no index changes
        self.kinds: dict[str, str] = {}  # the `Domain.kind` of each size

    def value(self, node: s.Node, frame: Frame) -> Value:
        if frame.varies(node):
            return self._compute(node, frame)
        if node not in self.invariants:
            self.invariants[node] = self._compute(node, Frame())
        return self.invariants[node]

    def _compute(self, node: s.Node, frame: Frame) -> Value:
        with located(node.span):
            match node:
                case s.Literal(value=value):
                    return constant(value)
                case s.Name(text=name) if name in frame.indices:
                    parts = tuple(map(Array.column, frame.indices[name]))
                    return parts if len(parts) > 1 else parts[0]
                case s.Name(text=name):
                    return self.names[name]
                case s.Unary():
                    return self._unary(node, frame)
                case s.Arithmetic(operators=symbols) if "@" in symbols:
                    return self._by_length(partial(self._arithmetic, node), frame)
                case s.Arithmetic():
                    return self._arithmetic(node, frame)
                case s.Comparison(operators=(_,)):
                    return self._compare(node, frame)
                case s.Comparison():
                    return Array.column(self._all(node.links(), frame, True))
                case s.Logic(operands=operands, operators=symbols):
                    return Array.column(self._all(list(operands), frame, symbols[0] == "and"))
                case s.Conditional():
                    return self._conditional(node, frame)
                case s.Index():
                    return self._index(node, frame)
                case s.SetOf() | s.SetBuilder() | s.Call(function="range") if not frame.varies(node):
                    return Domain.of(self.members(node, frame)[1])
                case s.Call(function=name) if name in ORDERING:
                    return order.step(
                        name, self.key(node.arguments[0], frame), self._ordered_set(node, frame)
                    )
                case s.Call(function=name) if name != "range":
                    return self._by_length(partial(self._call, node), frame)
                case s.TupleOf(items=items):
                    values = [self.value(item, frame) for item in items]
                    return tuple(as_array(p) for v in values for p in (v if isinstance(v, tuple) else (v,)))
                case s.ListOf():
                    return self._list(node, frame)
                case s.Table():
                    raise SourceError("`{label: value}` can only be the whole value of a `data` or `param`")
                case s.Comprehension() if not isinstance(node, s.SetBuilder):
                    return self._list_comprehension(node, frame)
            raise SourceError("a set that depends on an index can only follow `in`, or be counted by `len`")

    def array(self, node: s.Node, frame: Frame) -> Array:
        with located(node.span):
            return as_array(self.value(node, frame))

    def numbers(self, node: s.Node, frame: Frame) -> Array:
        with located(node.span):
            return as_array(self.value(node, frame)).numeric()

    def whole(self, node: s.Node, frame: Frame, role: str) -> Indices:
        with located(node.span):
            return self.array(node, frame).whole(role)

    def truth(self, node: s.Node, frame: Frame) -> Flags:
        if not len(frame):
            return np.zeros(0, bool)
        with located(node.span):
            value = self.array(node, frame)
            known = value.known("a condition")
            if value.axes:
                raise SourceError(f"a condition must be one value, but this is {describe(value)}", "index it")
            return np.broadcast_to(known.astype(bool), len(frame))

    def key(self, node: s.Node, frame: Frame) -> Columns:
        """A label, or a tuple of labels, for each row."""
        with located(node.span):
            return as_key(self.value(node, frame), len(frame))

    def domain(self, node: s.Node, tuples: bool = False) -> Domain:
        """What a `for` runs over. `n * m` is a set of pairs if either is a set or `tuples` are expected."""
        with located(node.span):
            factors = s.factors(node)
            if len(factors) > 1 and (
                tuples or any(isinstance(self.value(f, Frame()), Domain) for f in factors)
            ):
                return Domain.product([self.domain(factor) for factor in factors])
            if isinstance(node, s.ListOf | s.TupleOf | s.Comprehension) and not isinstance(
                node, s.SetBuilder
            ):
                return Domain.of(self.members(node, Frame())[1])
            domain = as_domain(self.value(node, Frame()))
            return domain if domain.name else replace(domain, name=node.span.text, kind=self.kind(node))

    def kind(self, node: s.Node) -> str:
        """The declared size or set that `T` or `len(S)` counts, or "" for any other expression."""
        match node:
            case s.Call(function="len", arguments=(s.Name(text=name),)) if isinstance(
                self.names[name], Domain
            ):
                return name
            case s.Name(text=name):
                return self.kinds.get(name, "")
        return ""

    def axis(self, loop: s.For) -> Domain:
        domain = self.domain(loop.source, len(loop.targets) > 1)
        if domain.given and domain.distinct() is not domain:
            raise SourceError("an axis cannot repeat a label", "use a size or a set", loop.source.span)
        return domain

    def members(self, node: s.Node, frame: Frame) -> tuple[Indices, Columns]:
        """The members of a collection that may differ between rows, and the row that each belongs to."""
        match node:
            case s.Call(function="range", arguments=arguments):
                numbers = [self.whole(argument, frame, "a range") for argument in arguments]
                return _ranges(len(frame), *numbers)
            case s.Display(items=items):
                keys = [self.key(item, frame) for item in items]
                if len({len(key) for key in keys}) > 1:
                    raise SourceError(
                        "these labels have different numbers of parts", "give each the same number"
                    )
                rows = runs(np.full(len(frame), len(keys)))[0]
                columns = tuple(np.stack(parts, axis=1).ravel() for parts in zip(*keys)) or (rows,)
            case s.Comprehension():
                inner = run_loops(self, frame, node.loops, node.conditions)
                rows = inner.owners
                width = len(node.body.items) if isinstance(node.body, s.TupleOf) else 1
                columns = self.key(node.body, inner) if len(inner) else (rows,) * width
            case _:
                value = self.array(node, frame)
                if not value.axes:
                    return _ranges(len(frame), value.whole("a size"))
                labels = list_of_labels(value.spread(len(frame)))
                return np.repeat(np.arange(len(frame)), value.size), (labels,)
        if isinstance(node, s.SetOf | s.SetBuilder):
            firsts = Numbering([rows, *columns]).firsts()
            return rows[firsts], tuple(column[firsts] for column in columns)
        return rows, columns

    def _unary(self, node: s.Unary, frame: Frame) -> Array:
        if node.operator == "not":
            return Array.column(~self.truth(node.operand, frame))
        if node.operator == ".T":
            value = self.array(node.operand, frame)
            return value.transposed(range(len(value.axes))[::-1])
        value = self.numbers(node.operand, frame)
        return replace(value, entries=-value.entries) if node.operator == "-" else value

    def _arithmetic(self, node: s.Arithmetic, frame: Frame) -> Value:
        result, span = self.value(node.operands[0], frame), node.operands[0].span
        for symbol, operand in zip(node.operators, node.operands[1:]):
            value, before, span = self.value(operand, frame), span, span.to(operand.span)
            with located(span):
                if isinstance(result, Domain) and isinstance(value, Domain):
                    result = operators.set_algebra(symbol, result, value)
                    continue
                with located(before if not isinstance(result, Array) else operand.span):
                    left, right = as_array(result), as_array(value)
                result = operators.arithmetic(symbol, left, right, span)
        return result

    def _compare(self, node: s.Comparison, frame: Frame) -> Array:
        (left, right), symbol = node.operands, node.operators[0]
        if symbol in ("in", "not in"):
            return Array.column(self._contains(right, self.key(left, frame), frame) == (symbol == "in"))
        a, b = self.value(left, frame), self.value(right, frame)
        if isinstance(a, Array) and isinstance(b, Array):
            return operators.compare(symbol, a, b)
        keys = as_key(a, len(frame)), as_key(b, len(frame))
        if len(keys[0]) != len(keys[1]) or symbol not in ("==", "!="):
            raise SourceError("tuples can only be compared by `==` or `!=`, with others of their length")
        return Array.column(reduce(np.logical_and, map(np.equal, *keys)) == (symbol == "=="))

    def _contains(self, collection: s.Node, key: Columns, frame: Frame) -> Flags:
        if frame.varies(collection):
            rows, columns = self.members(collection, frame)
            key, domain = (np.arange(len(frame)), *key), Domain(len(rows), (rows, *columns))
        else:
            domain = self.domain(collection, len(key) > 1)
        if not domain.size:
            return np.zeros(len(frame), bool)
        if domain.arity != len(key):
            extra = frame.varies(collection)
            cause = f"the members of `{collection.span.text}` have {plural(domain.arity - extra, 'part')}"
            raise SourceError(f"{cause}, and this has {len(key) - extra}")
        return domain.find(key) >= 0

    def _all(self, conditions: list[s.Node] | list[s.Comparison], frame: Frame, expected: bool) -> Flags:
        """`and` if `expected` is true, else `or`. Each row short-circuits, as in Python."""
        undecided = np.arange(len(frame))
        for condition in conditions:
            undecided = undecided[self.truth(condition, frame.take(undecided)) == expected]
        result = np.full(len(frame), not expected)
        result[undecided] = expected
        return result

    def _conditional(self, node: s.Conditional, frame: Frame) -> Value:
        holds = self.truth(node.condition, frame)
        if holds.all() or not holds.any():
            return self.value(node.then if holds[0] else node.otherwise, frame)
        branches = (np.flatnonzero(holds), node.then), (np.flatnonzero(~holds), node.otherwise)
        return interleave([(at, self.array(branch, frame.take(at))) for at, branch in branches], len(frame))

    def _by_length(self, compute: Callable[[Frame], Value], frame: Frame) -> Value:
        """Compute for all rows at once. If an inner array's length varies, group the rows by that length."""
        try:
            return compute(frame)
        except RaggedError as ragged:
            if ragged.frame is not frame:
                raise
            rows = np.argsort(ragged.lengths, kind="stable")
            groups = np.split(rows, np.flatnonzero(np.diff(ragged.lengths[rows])) + 1)
            limits.check_entries(ragged.lengths.sum())
            parts = []
            for at in groups:
                parts.append((at, as_array(self._by_length(compute, frame.take(at)))))
                if parts[-1][1].shape != parts[0][1].shape:
                    raise
            return interleave(parts, len(frame))

    def _call(self, node: s.Call, frame: Frame) -> Array:
        name, span = node.function, node.span
        if is_elementwise_extreme(node):
            return functions.extreme(name, [self.numbers(a, frame) for a in node.arguments], span)
        first, second = [*node.arguments, *(keyword.value for keyword in node.keywords), None][:2]
        assert first is not None
        if name == "len":
            return self._len(first, frame)
        if name == "norm":
            given = arguments_by_name(node)
            groups = self._groups(first, self._axis_number(given.get("axis"), frame), frame)
            return functions.norm(
                groups, self.numbers(given["p"], frame) if "p" in given else constant(2.0), span
            )
        if name in REDUCTIONS:
            return functions.reduction(
                name, self._groups(first, self._axis_number(second, frame), frame), span
            )
        x = self.numbers(first, frame)
        if name == "cumsum":
            return functions.cumsum(x, self._axis_number(second, frame), span)
        if name in ("huber", "quad_form"):
            function = functions.huber if name == "huber" else functions.quad_form
            return function(x, self.numbers(second, frame) if second else constant(1.0), span)
        return functions.elementwise(name, x, span)

    def _ordered_set(self, node: s.Call, frame: Frame) -> Domain:
        """The set that is named, or else the one that the index runs over."""
        label, source = node.arguments[0], arguments_by_name(node).get("set")
        if not source and isinstance(label, s.Call) and label.function in ("prev", "next"):
            return self._ordered_set(label, frame)
        if not source and isinstance(label, s.Name) and label.text in frame.loops:
            loop = frame.loops[label.text]
            source = loop.source if len(loop.targets) == 1 else None
        if not source or frame.varies(source):
            remedy = f"name a set that depends on no index: `{node.function}({label.span.text}, S)`"
            raise SourceError(f"it is not clear which set gives the order of `{label.span.text}`", remedy)
        return self.domain(source)

    def _axis_number(self, node: s.Node | None, frame: Frame) -> int | None:
        if node and frame.varies(node):
            raise SourceError("an axis cannot depend on an index", "to add two things, write `+`", node.span)
        return int(self.whole(node, Frame(), "an axis")[0]) if node else None

    def _len(self, node: s.Node, frame: Frame) -> Array:
        if isinstance(node, s.Display | s.Comprehension) or (
            isinstance(node, s.Call) and node.function == "range"
        ):
            return Array.column(np.bincount(self.members(node, frame)[0], minlength=len(frame)))
        value = self.value(node, frame)
        if isinstance(value, Array) and not value.axes:
            raise SourceError("one value has no length", "a size is its own length")
        if isinstance(value, tuple):
            return constant(len(value))
        return constant(value.size if isinstance(value, Domain) else value.shape[0])

    def _groups(self, node: s.Node, axis: int | None, frame: Frame) -> functions.Groups:
        """What a reduction runs over: an array, the labels of a set, or the values of a comprehension."""
        if isinstance(node, s.Comprehension) and not isinstance(node, s.SetBuilder) and axis is None:
            inner = run_loops(self, frame, node.loops, node.conditions)
            body = self.numbers(node.body, inner).spread(len(inner)) if len(inner) else Array(np.zeros(0))
            places = inner.owners[:, None] * body.size + np.arange(body.size)
            return functions.Groups(body.entries, places.ravel(), len(frame), body.axes)
        with located(node.span):
            value = self.value(node, frame)
            if isinstance(value, Domain) and value.arity == 1:
                value = Array(value.columns[0], (Domain(value.size),))
            return functions.Groups.of(as_array(value).numeric(), axis)

    def _index(self, node: s.Index, frame: Frame) -> Value:
        base = self.value(node.base, frame)
        values = {operand: self.value(operand, frame) for operand in indexing.operands(node)}
        if not isinstance(base, Domain):
            loops = {k: frame.loops.get(k.text) for k in node.subscripts if isinstance(k, s.Name)}
            sources: dict[s.Node, Domain | None] = {
                k: self._declared(loop, frame) for k, loop in loops.items() if loop and len(loop.targets) == 1
            }
            array = stack(base) if isinstance(base, tuple) else base
            return indexing.index(array, node, values, frame, sources)
        columns = (Array(column, (Domain(base.size),)) for column in base.columns)
        parts = [indexing.index(column, node, values, frame, {}) for column in columns]
        if parts[0].axes and not frame.varies(node):
            return Domain.of([part.known("a label") for part in parts])
        return tuple(parts) if len(parts) > 1 else parts[0]

    def _list(self, node: s.ListOf, frame: Frame) -> Array:
        numbers = [i.value for i in node.items if isinstance(i, s.Literal) and isinstance(i.value, float)]
        if len(numbers) == len(node.items):
            return Array(np.array(numbers), (Domain(len(numbers)),))
        items = [self.array(item, frame) for item in node.items]
        unknown = any(not isinstance(item.entries, np.ndarray) for item in items)
        return stack([item.numeric() for item in items] if unknown else items)

    def _list_comprehension(self, node: s.Comprehension, frame: Frame) -> Array:
        inner = run_loops(self, frame, node.loops, node.conditions)
        length = common_length(np.bincount(inner.owners, minlength=len(frame)), frame)
        body = self.array(node.body, inner).spread(len(inner)) if length else Array(np.zeros(0))
        over = self._declared(node.loops[0], frame) if len(node.loops) == 1 and not node.conditions else None
        return Array(body.entries, (Domain(length, over=over), *body.axes), len(frame))

    def _declared(self, loop: s.For, frame: Frame) -> Domain | None:
        """The declared set or size that a loop runs over, if it does."""
        source = loop.source
        is_len = isinstance(source, s.Call) and source.function == "len"
        if frame.varies(source) or not (is_len or isinstance(source, s.Name)):
            return None
        domain = self.domain(source)
        return domain if domain.kind else None


def _ranges(rows: int, *numbers: Indices) -> tuple[Indices, Columns]:
    """Python's `range` for each row."""
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    arguments = [zero, *numbers, one] if len(numbers) == 1 else [*numbers, one]
    start, stop, step = (np.broadcast_to(argument, rows) for argument in arguments[:3])
    if not step.all():
        raise SourceError("a step cannot be 0")
    owners, offsets = runs(np.maximum(0, -((start - stop) // step)))
    return owners, (start[owners] + step[owners] * offsets,)

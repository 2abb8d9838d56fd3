"""What one declaration says of its entries: their values and their bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from dslc.data.domain import Column, Domain, show, show_row
from dslc.data.matching import Target
from dslc.data.values import read_values
from dslc.dsl.semantics.affine import Vector
from dslc.dsl.semantics.arrays import Array, Axes, describe, shape_of, show_axes
from dslc.dsl.semantics.evaluate import Evaluator
from dslc.dsl.semantics.frames import Frame
from dslc.dsl.semantics.loops import run_loops
from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError, located
from dslc.program import Floats


@dataclass(frozen=True)
class Declared:
    """A declaration whose axes are known."""

    evaluator: Evaluator
    node: s.Declaration
    axes: Axes

    @property
    def name(self) -> str:
        return self.node.name.text

    def over(self, expression: s.Node) -> Array:
        """An expression over the axes, whose indices it may use."""
        node, axes = self.node, self.axes
        indexed = not expression.names.isdisjoint(t.text for axis in node.axes for t in axis.targets)
        count = max((k + 1 for k, axis in enumerate(node.axes) if axis.targets), default=0)
        count = count if indexed or node.keyword == "let" else 0
        frame = run_loops(self.evaluator, Frame(), node.axes[:count], ())
        if not len(frame):
            return Array(np.zeros(0), axes)
        value = self.evaluator.array(expression, frame)
        inner = value.axes if node.keyword == "let" and count == len(axes) else axes[count:]
        fits = len(value.axes) <= len(inner) and all(
            own.size == axis.size for own, axis in zip(value.axes[::-1], inner[::-1])
        )
        with located(expression.span):
            if not fits:
                wanted = f"the shape {show_axes(inner)}" if inner else "one value"
                remedy = (
                    "give one value for each entry" if inner else "index it, or give the declaration an axis"
                )
                raise SourceError(f"`{self.name}` needs {wanted} here, but this is {describe(value)}", remedy)
            return Array(value.spread(len(frame), inner).entries, (*axes[:count], *inner))

    def constant(self, data: Mapping[str, object]) -> Array:
        """A size or data. As in NumPy, data without axes takes the shape of its value."""
        node, axes = self.node, self.axes
        if node.keyword == "data" and not (
            axes or self.name in data or isinstance(node.value, s.Table | None)
        ):
            axes = self.evaluator.array(node.value, Frame()).axes
        values = replace(self, axes=axes).given(data)
        assert values is not None
        return Array(values, axes)

    def given(self, data: Mapping[str, object]) -> Column | None:
        """The checked values of a size, data or default, from outside or else from the text."""
        node, name, value = self.node, self.name, self.node.value
        target = Target(name, self.axes, text=node.keyword == "data", fill=self.fill())
        if name in data:
            values = read_values(data[name], target).ravel()
        elif isinstance(value, s.Table):
            with located(value.span):
                values = read_values(self._table(value), target).ravel()
        elif value:
            with located(value.span):
                values = self.over(value).known(f"the value of `{name}`")
        else:
            return None
        if node.keyword != "data" or node.kind or node.lower or node.upper:
            values = Array(values).numeric().known(name)
            self._check(values)
        return values

    def fill(self) -> float | None:
        """The number after `else`."""
        if not (node := self.node.fill):
            return None
        indices = {target.text for axis in self.node.axes for target in axis.targets}
        with located(node.span):
            if node.names & indices or (value := self.evaluator.numbers(node, Frame())).axes:
                raise SourceError("`else` takes one number for all the entries")
            return float(value.known("the value after `else`")[0])

    def bounds(self) -> list[Vector]:
        """The lower and the upper, which may hold unknowns."""
        size, bounds = prod(shape_of(self.axes)), []
        for bound, default in ((self.node.lower, -np.inf), (self.node.upper, np.inf)):
            with located((bound or self.node).span):
                bounds.append(self.over(bound).numeric().entries if bound else np.full(size, default))
        return bounds

    def limits(self, bounds: Sequence[Vector]) -> tuple[Floats, Floats]:
        """Bounds that must be constant, narrowed by the kind."""
        lower, upper = (Array(bound).known(f"a bound of `{self.name}`") for bound in bounds)
        if self.node.kind == "binary":
            lower, upper = np.maximum(lower, 0), np.minimum(upper, 1)
        if (crossed := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
            at = crossed.argmax()
            cause = (
                f"`{self._entry(at)}` has no value between its bounds {show(lower[at])} and {show(upper[at])}"
            )
            raise SourceError(cause, "write `in [lo, hi]` with the lower one first")
        return lower, upper

    def _table(self, node: s.Node) -> Any:
        if not isinstance(node, s.Table):
            with located(node.span):
                value = self.evaluator.array(node, Frame())
                return value.known("data").reshape(value.shape).tolist()
        table: dict[Any, Any] = {}
        for key, item in zip(node.keys, node.values):
            (label,) = Domain.of(self.evaluator.key(key, Frame())).labels or ()
            if label in table:
                raise SourceError(f"{show(label)} is given twice", "keep one", key.span)
            table[label] = self._table(item)
        return table

    def _check(self, values: Floats) -> None:
        lower, upper = self.limits(self.bounds())
        is_size = self.node.keyword == "size"
        whole = is_size or bool(self.node.kind)
        for broken, rule in (
            (values < lower, "below its lower bound"),
            (values > upper, "above its upper bound"),
            (whole & (~np.isfinite(values) | (values != np.round(values))), "not a whole number"),
            (is_size & (values < 0), "negative"),
        ):
            if broken.any():
                at = broken.argmax()
                raise SourceError(f"`{self._entry(at)}` is {show(values[at])}, which is {rule}")

    def _entry(self, at: int | np.integer) -> str:
        if not self.axes:
            return self.name
        return f"{self.name}[{show_row(Domain.product(self.axes).columns, at).strip('()')}]"

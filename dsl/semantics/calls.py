"""Evaluating a call: its arguments, and what a reduction runs over."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dslc.dsl.data.domain import Domain
from dslc.dsl.semantics import functions
from dslc.dsl.semantics.arrays import Array
from dslc.dsl.semantics.frames import Frame, expand
from dslc.dsl.semantics.values import as_array, constant
from dslc.dsl.source import SourceError, located
from dslc.dsl.syntax import signatures
from dslc.dsl.syntax import tree as s

if TYPE_CHECKING:
    from dslc.dsl.semantics.evaluate import Evaluator


def call(evaluator: Evaluator, node: s.Call, frame: Frame) -> Array:
    name, span = node.function, node.span
    if signatures.is_elementwise_extreme(node):
        return functions.extreme(name, [evaluator.numbers(a, frame) for a in node.arguments], span)
    first, second = [*node.arguments, *(keyword.value for keyword in node.keywords), None][:2]
    assert first is not None
    if name == "len":
        return _len(evaluator, first, frame)
    if name in signatures.REDUCTIONS:
        return functions.reduction(
            name, _groups(evaluator, first, _axis_number(evaluator, second, frame), frame), span
        )
    x = evaluator.numbers(first, frame)
    if name == "cumsum":
        return functions.cumsum(x, _axis_number(evaluator, second, frame), span)
    if name in ("huber", "quad_form"):
        function = functions.huber if name == "huber" else functions.quad_form
        return function(x, evaluator.numbers(second, frame) if second else constant(1.0), span)
    return functions.elementwise(name, x, span)


def _axis_number(evaluator: Evaluator, node: s.Node | None, frame: Frame) -> int | None:
    if node and frame.varies(node):
        raise SourceError("an axis cannot depend on an index", "to add two things, write `+`", node.span)
    return int(evaluator.whole(node, Frame(), "an axis")[0]) if node else None


def _len(evaluator: Evaluator, node: s.Node, frame: Frame) -> Array:
    if isinstance(node, s.Display | s.Comprehension) or (
        isinstance(node, s.Call) and node.function == "range"
    ):
        return Array.column(np.bincount(evaluator.members(node, frame)[0], minlength=len(frame)))
    value = evaluator.value(node, frame)
    if isinstance(value, Array) and not value.axes:
        raise SourceError("one value has no length", "a size is its own length")
    if isinstance(value, tuple):
        return constant(len(value))
    return constant(value.size if isinstance(value, Domain) else value.shape[0])


def _groups(evaluator: Evaluator, node: s.Node, axis: int | None, frame: Frame) -> functions.Groups:
    """What a reduction runs over: an array, the labels of a set, or the values of a comprehension."""
    if isinstance(node, s.Comprehension) and not isinstance(node, s.SetBuilder) and axis is None:
        inner = expand(evaluator, frame, node.loops, node.conditions)
        body = evaluator.numbers(node.body, inner).spread(len(inner)) if len(inner) else Array(np.zeros(0))
        places = inner.owners[:, None] * body.size + np.arange(body.size)
        return functions.Groups(body.entries, places.ravel(), len(frame), body.axes)
    with located(node.span):
        value = evaluator.value(node, frame)
        if isinstance(value, Domain) and value.arity == 1:
            value = Array(value.columns[0], (Domain(value.size),))
        return functions.Groups.of(as_array(value).numeric(), axis)

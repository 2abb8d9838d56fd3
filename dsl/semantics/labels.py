"""Labels that a condition names. A misspelt one would match nothing, and silently change the model."""

from collections.abc import Iterator, Mapping

import numpy as np

from dslc.data.domain import Column, Domain, label_column, show
from dslc.data.matching import fold
from dslc.dsl.semantics.arrays import Array, Value
from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError


def check_labels(statement: s.Node, names: Mapping[str, Value]) -> None:
    for node, scope in s.walk(statement):
        for subject, label in _compared(node):
            base = subject.base if isinstance(subject, s.Index) else subject
            if not isinstance(base, s.Name):
                continue
            source = scope[base.text].source if base.text in scope else base
            value = names[source.text] if isinstance(source, s.Name) and source.text in names else None
            if isinstance(value, Domain):
                _check_member(label, value, names)
            elif isinstance(value, Array) and isinstance(value.entries, np.ndarray):
                _check_spelling(label, value.entries, base.text)


def _compared(node: s.Node) -> Iterator[tuple[s.Node, s.Literal]]:
    """The pairs in `p == "a"`, `p in {"a"}`, `(p, q) == ("a", "b")` and `P - {"a"}`."""
    if not isinstance(node, s.Chain):
        return
    for left, symbol, right in zip(node.operands, node.operators, node.operands[1:]):
        if symbol in ("==", "!="):
            yield from _pairs(left, right)
            yield from _pairs(right, left)
        elif symbol in ("in", "not in") and isinstance(right, s.Display):
            yield from (pair for item in right.items for pair in _pairs(left, item))
        elif symbol in ("-", "&") and isinstance(right, s.SetOf):
            yield from (pair for item in right.items for pair in _pairs(node.operands[0], item))


def _pairs(subject: s.Node, label: s.Node) -> Iterator[tuple[s.Node, s.Literal]]:
    if isinstance(label, s.Literal):
        yield subject, label
    elif isinstance(label, s.TupleOf):
        parts = subject.items if isinstance(subject, s.TupleOf) else [subject] * len(label.items)
        yield from (pair for part, item in zip(parts, label.items) for pair in _pairs(part, item))


def _check_member(label: s.Literal, own: Domain, names: Mapping[str, Value]) -> None:
    """A subset may lack the label, so any set will do."""
    key = label_column([label.value])
    sets = [own, *(value for value in names.values() if isinstance(value, Domain))]
    if own.size and not any((column == key).any() for domain in sets for column in domain.columns):
        cause = f"{show(label.value)} is in no set, so this matches nothing"
        raise SourceError(cause, own.advice(label.value), label.span)


def _check_spelling(label: s.Literal, entries: Column, name: str) -> None:
    """Data may well lack a value today, so only another spelling of one is refused."""
    if entries.dtype != object or label.value in (distinct := set(entries.tolist())):
        return
    if near := sorted(show(entry) for entry in distinct if fold(entry) == fold(label.value)):
        cause = f"`{name}` never is {show(label.value)}, so this matches nothing"
        raise SourceError(cause, f"did you mean {near[0]}?", label.span)

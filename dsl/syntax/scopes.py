"""Checks that need no data: every name is declared once, before its use, and no index is bound twice."""

from collections.abc import Mapping

from dslc.dsl.syntax import tree as s
from dslc.dsl.syntax.signatures import CONSTANTS, check_call
from dslc.dsl.syntax.slips import check_indices_are_used, check_subscript_order
from dslc.mistakes import SourceError, Span, did_you_mean, located

Scope = Mapping[str, Span | None]


def check_scopes(tree: s.Tree) -> None:
    names = _Names(tree)
    constraints: dict[str, Span] = {}
    objective = None
    for statement in tree.statements:
        names.check(statement, {})
        check_subscript_order(statement, names.anywhere)
        if isinstance(statement, s.Constraint):
            check_indices_are_used(statement)
        match statement:
            case s.Declaration(name=name):
                _define(name, names.declared)
            case s.Constraint(name=s.Name() as name):
                _define(name, constraints)
            case s.Objective():
                if objective:
                    remedy = f"the first is on line {objective.span.line}; combine them in a weighted sum"
                    raise SourceError("a model has only one objective", remedy, statement.span)
                objective = statement
    end = len(tree.source.text.rstrip())
    with located(Span(tree.source, end, end)):
        if not any(d.keyword == "var" for d in tree.declarations):
            raise SourceError("the model has no variables", "declare a decision with `var`")
        if not objective:
            raise SourceError(
                "the model has no objective", "add `minimize ...`; `minimize 0` finds any solution"
            )


def _define(name: s.Name, scope: dict[str, Span]) -> None:
    if name.text in scope:
        remedy = f"the first is on line {scope[name.text].line}; rename one"
        raise SourceError(f"`{name.text}` is declared twice", remedy, name.span)
    scope[name.text] = name.span


class _Names:
    def __init__(self, tree: s.Tree) -> None:
        self.declared: dict[str, Span] = {}
        self.anywhere = {d.name.text: d for d in tree.declarations}
        self.ever_bound: set[str] = set()

    def check(self, node: s.Node, indices: Scope, in_literal: bool = False) -> None:
        """`in_literal` says that the node stands where a label could."""
        parts = list(node.children())
        match node:
            case s.Name(text=text):
                if not any(text in scope for scope in (indices, self.declared, CONSTANTS)):
                    raise self._undeclared(node, indices, in_literal)
            case s.Call(function=function):
                with located(Span(node.span.source, node.span.start, node.span.start + len(function))):
                    check_call(node, indexable=function in self.declared)
            case s.Comprehension():
                indices, parts = self._bind(node.loops, indices), [*node.conditions, node.body]
            case s.Declaration():
                for axis in node.axes:
                    self._check_axis(axis, node.axes)
                indices = self._bind(node.axes, indices)
                parts = [p for p in (node.within, node.lower, node.upper, node.fill, node.value) if p]
        for part in parts:
            self.check(part, indices, isinstance(node, s.SetOf | s.Table))

    def _check_axis(self, axis: s.For, axes: tuple[s.For, ...]) -> None:
        if (
            used := axis.source.names
            & {t.text for other in axes for t in other.targets} - self.declared.keys()
        ):
            remedy = "declare a set of tuples, and use it as one axis"
            raise SourceError(f"an axis cannot depend on the index `{min(used)}`", remedy, axis.source.span)

    def _bind(self, loops: tuple[s.For, ...], outer: Scope) -> Scope:
        indices = dict(outer)
        for loop in loops:
            self.check(loop.source, indices)
            for target in (t for t in loop.targets if t.text != "_"):
                name = target.text
                if name in indices:
                    remedy = f"use a new name, and to join write `if {name}2 == {name}`"
                    raise SourceError(f"the index `{name}` is already bound", remedy, target.span)
                if name in self.declared:
                    cause = (
                        f"`{name}` is declared on line {self.declared[name].line}, so it cannot be an index"
                    )
                    raise SourceError(cause, "use a new name", target.span)
                indices[name] = target.span
                self.ever_bound.add(name)
        return indices

    def _is_axis(self, name: str) -> bool:
        return name in self.declared and self.anywhere[name].keyword in ("set", "size")

    def _undeclared(self, name: s.Name, indices: Scope, in_literal: bool) -> SourceError:
        text = name.text
        if text in self.anywhere:
            line = self.anywhere[text].span.line
            remedy = f"it is declared on line {line}; a name must be declared before its use"
            return SourceError(f"`{text}` is not declared yet", remedy, name.span)
        remedy = did_you_mean(text, [*self.declared, *indices])
        if in_literal or f'"{text}"' in name.span.source.text:
            remedy = f'if it is a label, write "{text}" in quotes'
        elif len(text) == 1 and self._is_axis(text.upper()):
            remedy = f"if it is an index, add `for {text} in {text.upper()}`"
        elif text in self.ever_bound or (not remedy and len(text) == 1 and text.islower()):
            remedy = f"if it is an index, add `for {text} in ...`"
        return SourceError(f"`{text}` is not declared", remedy or "declare it above this line", name.span)

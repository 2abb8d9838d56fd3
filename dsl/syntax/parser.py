"""Text to syntax tree."""

import ast
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token
from lark.exceptions import UnexpectedCharacters, UnexpectedToken, VisitError
from lark.visitors import Transformer_NonRecursive

from dslc import limits
from dslc.data.reading import read_text
from dslc.dsl.syntax import layout, typos
from dslc.dsl.syntax import tree as s
from dslc.dsl.syntax.scopes import check_scopes
from dslc.mistakes import Source, SourceError, Span, did_you_mean, located

KINDS = ("binary", "integer")
Clauses = tuple[tuple[s.For, ...], tuple[s.Node, ...]]


@cache
def _lark() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", lexer="basic", propagate_positions=True)


def parse_file(path: Path) -> s.Tree:
    return parse_model(Source(str(path), read_text(path, limits.MODEL_BYTES)))


def parse_model(source: Source) -> s.Tree:
    """A whole model, which has passed every check that needs no data."""
    tree = parse(source)
    check_scopes(tree)
    return tree


def parse(source: Source) -> s.Tree:
    try:
        tokens = list(_lark().lex(source.text))
    except UnexpectedCharacters as error:
        raise typos.bad_character(source, error.pos_in_stream or 0) from None
    statements = []
    constraining = False
    for words in list(layout.statements(tokens, source)):
        if words[0].type == "_SUBJECT_TO":
            constraining = True
            continue
        statement = _parse_statement(words, source)
        if isinstance(statement, s.Constraint) and not constraining:
            remedy = "put `subject to` on a line above it"
            raise SourceError("this constraint stands outside `subject to`", remedy, statement.span)
        statements.append(statement)
    return s.Tree(source, tuple(statements))


def _parse_statement(words: list[Token], source: Source) -> Any:
    parser = _lark().parse_interactive()
    for at, token in enumerate([*words, Token("$END", "")]):
        try:
            tree = parser.feed_token(token)
        except UnexpectedToken:
            raise typos.bad_token(words, at, source) from None
    try:
        return _Builder(source).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None


class _Builder(Transformer_NonRecursive):
    """Has a method for each rule of the grammar, which takes the rule's span and children."""

    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.source = source

    def __default__(self, rule: str, children: list[Any], meta: Any) -> Any:
        span = Span(self.source, getattr(meta, "start_pos", 0), getattr(meta, "end_pos", 0))
        with located(span):
            node = getattr(self, f"_{rule}")(span, *children)
        if isinstance(node, s.Node) and node.depth > limits.NESTING:
            raise layout.too_deep(span)
        return node

    def _declaration(
        self, span: Span, keyword: Token, name: s.Name, axes: Any, qualifiers: Any, value: s.Node | None
    ) -> s.Node:
        if axes and keyword in ("size", "set"):
            remedy = "for pairs, write `set S in A * B`" if keyword == "set" else "use `data` for an array"
            raise SourceError(f"a {keyword} has no axes", remedy, axes[0].span)
        if value and keyword == "var":
            remedy = "use `let` to name an expression, or a constraint to fix a variable"
            raise SourceError("a variable cannot be given a value", remedy, value.span)
        if not value and keyword == "let":
            raise SourceError(f"`{name.text}` is not defined", f"write `let {name.text} = ...`")
        fields: dict[str, Any] = {}
        for qualifier in qualifiers:
            with located(qualifier.span):
                added = _qualify(keyword, qualifier)
                if twice := added.keys() & fields.keys():
                    what = {
                        "kind": "a kind",
                        "within": "a superset",
                        "lower": "a lower bound",
                        "fill": "an `else`",
                    }
                    raise SourceError(f"`{name.text}` already has {what.get(min(twice), 'an upper bound')}")
            fields |= added
        return s.Declaration(span, str(keyword), name, axes or (), value, **fields)

    def _axes(self, span: Span, *axes: s.Node) -> tuple[s.For, ...]:
        return tuple(map(_axis, axes))

    def _qualifiers(self, span: Span, *qualifiers: s.Node) -> tuple[s.Node, ...]:
        return qualifiers

    def _objective(self, span: Span, sense: Token, *parts: s.Node) -> s.Node:
        return s.Objective(span, sense.startswith("max"), parts[-1])

    def _constraint(self, span: Span, name: s.Name | None, body: s.Node, clauses: Clauses) -> s.Node:
        if not isinstance(body, s.Comparison):
            first = name or body
            remedy = typos.misspelt_keyword(first.text) if isinstance(first, s.Name) else ""
            remedy = remedy or "add `<=`, `>=` or `==`, or indent a line deeper to continue the one above"
            raise SourceError("this is not a constraint, since it compares nothing", remedy)
        loops, conditions = clauses
        return s.Constraint(span, body, loops, conditions, name)

    def _clauses(self, span: Span, *clauses: s.Node) -> Clauses:
        loops = tuple(c for c in clauses if isinstance(c, s.For))
        return loops, tuple(c for c in clauses if not isinstance(c, s.For))

    def _for_clause(self, span: Span, targets: tuple[s.Name, ...], _: Token, source: s.Node) -> s.Node:
        return s.For(span, targets, source)

    def _pattern(self, span: Span, *targets: s.Name | tuple[s.Name, ...]) -> tuple[s.Name, ...]:
        return sum(((t,) if isinstance(t, s.Name) else t for t in targets), ())

    def _group(self, span: Span, inner: s.Node) -> s.Node:
        return replace(inner, span=span)

    def _if_clause(self, span: Span, condition: s.Node) -> s.Node:
        return condition

    def _conditional(self, span: Span, *parts: s.Node) -> s.Node:
        return s.Conditional(span, *parts)

    def _logic(self, span: Span, *parts: Any) -> s.Node:
        return s.Logic(span, parts[::2], tuple(map(str, parts[1::2])))

    def _comparison(self, span: Span, *parts: Any) -> s.Node:
        return s.Comparison(span, parts[::2], parts[1::2])

    def _relation(self, span: Span, *words: Token) -> str:
        return " ".join(words)

    def _arithmetic(self, span: Span, *parts: Any) -> s.Node:
        return s.Arithmetic(span, parts[::2], tuple(o.replace("^", "**") for o in parts[1::2]))

    def _unary(self, span: Span, operator: Token, operand: s.Node) -> s.Node:
        if operator == "-" and isinstance(operand, s.Literal) and isinstance(operand.value, float):
            return s.Literal(span, -operand.value)
        return s.Unary(span, str(operator), operand)

    def _bound(self, span: Span, relation: Token, limit: s.Node) -> s.Node:
        return s.Keyword(span, str(relation), limit)

    def _fill(self, span: Span, value: s.Node) -> s.Node:
        return s.Keyword(span, "else", value)

    _disjunction = _conjunction = _logic
    _union = _intersection = _sum = _product = _power = _arithmetic

    def _index(self, span: Span, base: s.Node, *subscripts: s.Node) -> s.Node:
        return s.Index(span, base, subscripts)

    def _slice(self, span: Span, *limits: s.Node | None) -> s.Node:
        return s.Slice(span, *limits[:3])

    def _attribute(self, span: Span, base: s.Node, name: s.Name) -> s.Node:
        if name.text != "T":
            remedy = f"only `.T` follows a dot; a function is called as `{name.text}({base.span.text})`"
            raise SourceError(f"there is no `.{name.text}`", remedy, name.span)
        return s.Unary(span, ".T", base)

    def _call(self, span: Span, function: s.Name, *arguments: s.Node) -> s.Node:
        keywords = tuple(a for a in arguments if isinstance(a, s.Keyword))
        return s.Call(span, function.text, tuple(a for a in arguments if a not in keywords), keywords)

    def _keyword(self, span: Span, name: s.Name, value: s.Node) -> s.Node:
        return s.Keyword(span, name.text, value)

    def _generator(self, span: Span, body: s.Node, clauses: Clauses) -> s.Node:
        return s.Comprehension(span, body, *clauses)

    def _set_builder(self, span: Span, body: s.Node, clauses: Clauses) -> s.Node:
        return s.SetBuilder(span, body, *clauses)

    def _tuple_of(self, span: Span, *items: s.Node) -> s.Node:
        return s.TupleOf(span, items)

    def _list_of(self, span: Span, *items: s.Node) -> s.Node:
        return s.ListOf(span, items)

    def _set_of(self, span: Span, *items: s.Node) -> s.Node:
        return s.SetOf(span, items)

    def _table(self, span: Span, *pairs: tuple[s.Node, s.Node]) -> s.Node:
        return s.Table(span, *zip(*pairs))

    def _pair(self, span: Span, key: s.Node, value: s.Node) -> tuple[s.Node, s.Node]:
        return key, value

    def _name(self, span: Span, token: Token) -> s.Node:
        return s.Name(span, str(token))

    def _number(self, span: Span, token: Token) -> s.Node:
        return s.Literal(span, float(token))

    def _string(self, span: Span, token: Token) -> s.Node:
        try:
            with warnings.catch_warnings(action="ignore"):  # an unknown escape stays as typed
                text = ast.literal_eval(token)
            return s.Literal(span, text.encode().decode())
        except (SyntaxError, ValueError):
            raise SourceError("this text has a broken escape", "write `\\\\` for a backslash") from None


def _axis(node: s.Node) -> s.For:
    """An axis is `I`, or `i in I` to name its index."""
    if not (isinstance(node, s.Comparison) and node.operators == ("in",)):
        return s.For(node.span, (), node)
    pattern, source = node.operands
    targets = pattern.items if isinstance(pattern, s.TupleOf) else (pattern,)
    names = tuple(t for t in targets if isinstance(t, s.Name))
    if len(names) != len(targets):
        raise SourceError("an index must be a name", "write `i in I` or `(i, j) in E`", pattern.span)
    return s.For(node.span, names, source)


def _qualify(keyword: str, qualifier: s.Name | s.Keyword) -> dict[str, Any]:
    """The fields of a declaration that one kind or bound sets."""
    if isinstance(qualifier, s.Name):
        if qualifier.text not in KINDS:
            near = "did you mean `binary`?" if qualifier.text.startswith(("bool", "bin")) else ""
            near = near or did_you_mean(qualifier.text, KINDS)
            remedy = near or "declare one name a line; a variable is continuous unless `binary` or `integer`"
            raise SourceError(f"`{qualifier.text}` is not expected here", remedy)
        fields: dict[str, Any] = {"kind": qualifier.text}
    elif qualifier.name == "else":
        if keyword not in ("data", "param"):
            raise SourceError(
                f"a `{keyword}` takes no `else`", "it fills the entries that a `data` or `param` lacks"
            )
        return {"fill": qualifier.value}
    elif keyword == "set" and qualifier.name == "in":
        return {"within": qualifier.value}
    elif qualifier.name in (">=", "<="):
        fields = {"lower" if qualifier.name == ">=" else "upper": qualifier.value}
    elif qualifier.name == "in" and isinstance(qualifier.value, s.ListOf) and len(qualifier.value.items) == 2:
        fields = dict(zip(("lower", "upper"), qualifier.value.items))
    elif qualifier.name == "in" and isinstance(qualifier.value, s.SetOf):
        raise SourceError("a bound cannot be a set", "write `binary`, or `integer in [lo, hi]`")
    else:
        remedy = (
            "write `=` to give a value"
            if qualifier.name == "=="
            else "write `>= lo`, `<= hi` or `in [lo, hi]`"
        )
        raise SourceError("this is not a bound", remedy)
    if keyword in ("set", "let"):
        raise SourceError(f"a `{keyword}` has no kind or bounds", "use a `var`, or a constraint")
    return fields

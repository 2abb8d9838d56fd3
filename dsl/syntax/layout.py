"""Between lexer and parser: matching brackets, and finding where statements start and end."""

from collections.abc import Iterator

from lark import Token

from dslc import limits
from dslc.mistakes import Source, SourceError, Span

DECLARATIONS = ("size", "set", "data", "param", "var", "let")
SENSES = ("minimize", "maximize", "minimise", "maximise")
CLOSERS = {"(": ")", "[": "]", "{": "}"}


def span_of(token: Token, source: Source) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


def statements(tokens: list[Token], source: Source) -> Iterator[list[Token]]:
    """Group tokens into statements. One goes on while a bracket is open or a line is indented deeper."""
    statement: list[Token] = []
    opened: list[Token] = []
    for at, token in enumerate(tokens):
        if statement and not opened and token.line != statement[-1].line:
            heading = len(statement) <= 3 and statement[:2] == ["subject", "to"]
            heading |= tokens[at : at + 2] == ["subject", "to"]
            if heading or _indent(token, source) <= _indent(statement[0], source):
                yield from _mark_keywords(statement, source)
                statement = []
        statement.append(token)
        _match_bracket(token, opened, source)
    if opened:
        raise _unclosed(opened[-1], source)
    if statement:
        yield from _mark_keywords(statement, source)


def _indent(token: Token, source: Source) -> int:
    start = token.start_pos or 0
    line = source.text[start - (token.column or 1) + 1 : start].expandtabs(4)
    return len(line) - len(line.lstrip())


def _match_bracket(token: Token, opened: list[Token], source: Source) -> None:
    span = span_of(token, source)
    if token in CLOSERS:
        opened.append(token)
        if len(opened) > limits.NESTING:
            raise too_deep(span)
    elif token in CLOSERS.values():
        if not opened:
            raise SourceError(f"this `{token}` closes nothing", "remove it, or open it earlier", span)
        if CLOSERS[opened[-1]] != token:
            raise _unclosed(opened[-1], source)
        opened.pop()


def _unclosed(bracket: Token, source: Source) -> SourceError:
    return SourceError(
        f"this `{bracket}` is never closed", f"add a `{CLOSERS[bracket]}`", span_of(bracket, source)
    )


def too_deep(span: Span) -> SourceError:
    return SourceError(
        f"this is nested more than {limits.NESTING} levels deep", "name its parts with `let`", span
    )


def _mark_keywords(statement: list[Token], source: Source) -> Iterator[list[Token]]:
    """A word is a keyword only where it opens a statement."""
    first, *rest = statement
    if statement[:2] == ["subject", "to"]:
        heading = 3 if statement[2:3] == [":"] else 2
        yield [first.update("_SUBJECT_TO")]
        if statement[heading:]:
            yield statement[heading:]
    elif statement[:4] == ["s", ".", "t", "."]:
        raise SourceError("no statement starts with `s.t.`", "write `subject to`", span_of(first, source))
    elif first in SENSES:
        yield [first.update("SENSE"), *rest]
    elif first in DECLARATIONS and (not rest or rest[0].isalnum() or rest[0].isidentifier()):
        yield [first.update("DECLARE"), *rest]
    else:
        yield statement

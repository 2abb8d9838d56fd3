"""Syntax errors in a modeller's words, with the remedy for habits from other languages."""

from lark import Token

from dslc.dsl.syntax.layout import DECLARATIONS, SENSES, span_of
from dslc.mistakes import Source, SourceError, Span, did_you_mean, shorten

RESERVED = ("for", "in", "if", "else", "and", "or", "not")
OPERANDS = ("NAME", "NUMBER", "STRING")

FOREIGN_CHARACTERS = {
    "≤": "write `<=`",
    "≥": "write `>=`",
    "≠": "write `!=`",
    "∈": "write `in`",
    "∀": "write `for`",
    "∑": "write `sum(... for i in I)`",
    "\\": "to continue a statement, indent the next line deeper",
    ";": "a statement ends with its line, so leave it out",
    "!": "write `not`",
    **dict.fromkeys("\N{MULTIPLICATION SIGN}·", "write `*`"),
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "write `-`"),
    **dict.fromkeys(
        "“”\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", 'write a plain quote, `"`'
    ),
}
FOREIGN_KEYWORDS = {
    "min": "minimize",
    "max": "maximize",
    "variable": "var",
    "variables": "var",
    "parameter": "param",
    "const": "data",
    "st": "subject to",
    "such": "subject to",
    "constraints": "subject to",
}


def bad_character(source: Source, position: int) -> SourceError:
    character, span = source.text[position], Span(source, position, position + 1)
    if character in "\"'":
        return SourceError("this quote is never closed", f"add a {character} on the same line", span)
    shown = f"`{character}`" if character.isprintable() else f"the character U+{ord(character):04X}"
    return SourceError(f"{shown} has no meaning here", FOREIGN_CHARACTERS.get(character, "remove it"), span)


def misspelt_keyword(word: str) -> str:
    if word.casefold() in FOREIGN_KEYWORDS:
        return f"did you mean `{FOREIGN_KEYWORDS[word.casefold()]}`?"
    return did_you_mean(word, [*DECLARATIONS, *SENSES[:2], "subject to"])


def bad_token(statement: list[Token], at: int, source: Source) -> SourceError:
    """Explain why the parser stopped at `statement[at]`, or at the statement's end."""
    first, last = statement[0], statement[-1]
    if at == len(statement):
        cause = f"the statement stops short after `{shorten(last)}`"
        return SourceError(cause, "finish it, or indent the next line deeper", span_of(last, source))
    token = statement[at]
    if first.type == "NAME" and at == 1 and token.type in OPERANDS and (remedy := misspelt_keyword(first)):
        return SourceError(f"no statement starts with `{shorten(first)}`", remedy, span_of(first, source))
    cause = f"`{shorten(token)}` is not expected here"
    return SourceError(cause, _remedy(statement, at), span_of(token, source))


def _remedy(statement: list[Token], at: int) -> str:
    token, first = statement[at], statement[0]
    if token == "//":
        return "a comment starts with `#`"
    if at == 0:
        if token in ("for", "if"):
            return f"`{token}` goes after the constraint; on a line of its own, indent it deeper"
        return "to continue the statement above, indent this line deeper"
    before, after = statement[at - 1], "".join(statement[at + 1 : at + 2])
    if before.type == "DECLARE":
        return (
            f"`{token}` is a reserved word, so choose another name"
            if token in RESERVED
            else "a name comes first"
        )
    if before == "default" and first.type == "DECLARE":
        return f"for the entries that the data leaves out, write `else {token}`"
    if token.line != before.line and token.type == "NAME":
        return "a new statement must not be indented deeper than the one above"
    if token == "=" and after in ("<", ">"):
        return f"write `{after}=`"
    if token == "=":
        if first.type == "NAME" and at == 1:
            return f"write `==` in a constraint, or `let {first} = ...` to name an expression"
        return "leave out the name and `=`" if first.type == "SENSE" else "write `==` to compare"
    if token == ":" and after == "=":
        return "write `=`"
    if "." in (token, before) and "." in (after, before) and at > 1:
        return "for the numbers a to b, write `range(a, b + 1)`"
    if token == "{" and before == "sum":
        return "write `sum(... for i in I)`"
    if token in ("{", "(") and at == 2 and first.type == "DECLARE":
        return "axes go in square brackets"
    if token == "for":
        return "a `for` belongs inside `sum(...)`, or after a constraint"
    if token == "else":
        return "put brackets around `(a if condition else b)`"
    if token in ("and", "or"):
        return "write one constraint a line"
    if token in ("forall", "where") or before == "all":
        return "write `for i in I if condition`"
    if token == "," and before.type == "NUMBER" and after.isdigit():
        return "a decimal is written `0.5`, and a list `[0, 5]`"
    if token == "(" and statement[at - 2] == ".":
        return f"there are no methods, so write `{before}(...)`"
    if (token.type in OPERANDS or token == "(") and (before.type in OPERANDS or before in (")", "]")):
        return "an operator or a comma is missing; a product needs `*`"
    return f"it cannot follow `{shorten(before)}`"

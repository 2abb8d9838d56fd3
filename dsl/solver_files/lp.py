"""Read a file in CPLEX's LP format. Whatever has no one agreed meaning is refused."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial

from dslc.dsl.solver_files.listing import AT_LEAST, AT_MOST, BOTH, Listing, Malformed, number, unsupported
from dslc.mistakes import Source, SourceError, Span, located, shorten

LETTER = r"[^\s\\:<>=+\-*^\[\]]"
TOKEN = re.compile(
    rf"""(?:\s+|\\.*)*+(?:
        (?P<label>(?<!\S)[^\s\\:<>=]++[ \t]*:)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity|nan)(?!{LETTER}|\[))
      | (?P<name>(?![.,;/()]){LETTER}+(?:\[[^\s\\\[\]]*\]{LETTER}*)*)
      | (?P<arrow><?->)
      | (?P<relation><=?|>=?|=[<>=]?)
      | (?P<sign>[+-])
      | (?P<symbol>.)
      | (?P<nothing>\Z)
    )""",
    re.VERBOSE,
)
# A heading starts a line. It is a name after all if the line goes on as a row or a bound does.
HEADING = re.compile(
    r"""(?:
        (?P<minimise>min(?:imi[sz]e|imum)?) | (?P<maximise>max(?:imi[sz]e|imum)?)
      | (?P<rows>subject\s+to|such\s+that|s\.t\.?|st\.?|lazy\s+constraints)
      | (?P<bounds>bounds?)
      | (?P<general>general\s+constraints?|gen\s?cons|pwl(?:obj)?)
      | (?P<integers>gen(?:erals?)?|int(?:egers?)?)
      | (?P<binaries>bin(?:ary|aries)?)
      | (?P<semi>semi-continuous|semis?)
      | (?P<sos>sos[12]?)
      | (?P<end>end)
    )(?=[-+\s\\]|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
AFTER_A_NAME = re.compile(r"[ \t]*(?:[-+<>=*^]|free\b)", re.IGNORECASE)
UNSUPPORTED = {
    "general": "general and piecewise-linear constraints",
    "semi": "semi-continuous variables",
    "sos": "special ordered sets",
}


def read_lp(source: Source) -> Listing:
    reader = _Reader(source)
    try:
        return reader.read()
    except SourceError as error:
        error.span = error.span or Span(source, *reader.tokens.place)
        raise


class _Tokens:
    """A cursor on the text. `kind` names the group of TOKEN that matched `word`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.kind = self.word = ""
        self.place = self.previous = (0, 0)
        self.take()

    def take(self) -> str:
        word, self.previous = self.word, self.place
        match = TOKEN.match(self.text, self.place[1])
        assert match and match.lastgroup  # any character is a symbol
        self.kind = match.lastgroup
        self.word, self.place = match[self.kind], match.span(self.kind)
        return word

    def expect(self, kind: str, what: str) -> str:
        if self.kind != kind:
            raise self.unexpected(what)
        return self.take()

    def unexpected(self, what: str, remedy: str = "") -> SourceError:
        if self.kind == "arrow":
            return unsupported("indicator constraints")
        found = f"`{shorten(self.word)}`" if self.word else "the end of the file"
        if self.word in ("*", "^"):
            remedy = "the objective takes squares and products inside [ ]"
        return Malformed(f"expected {what}, but found {found}", remedy)

    def skip(self, symbol: str) -> bool:
        """Take a symbol if it comes next."""
        return self.word == symbol and bool(self.take())

    def sign(self) -> float:
        """Take any signs that come next."""
        sign = 1.0
        while self.kind == "sign":
            sign = -sign if self.take() == "-" else sign
        return sign

    def skip_number(self) -> bool:
        self.sign()
        return self.kind == "number" and bool(self.take())

    def may_start_row(self) -> bool:
        return self.kind in ("label", "nothing") or self.indent() is not None

    def indent(self) -> int | None:
        """How far the token is from the start of its line, if it is the first there."""
        newline = self.text.rfind("\n", self.previous[1], self.place[0])
        return self.place[0] - newline - 1 if newline >= 0 or not self.previous[1] else None


class _Reader:
    def __init__(self, source: Source) -> None:
        self.tokens = _Tokens(source.text)
        self._source = source
        self._listing = Listing()
        self._section = ""
        self._margin = 0  # the indent of the current section's heading

    def read(self) -> Listing:
        tokens, listing = self.tokens, self._listing
        listing.objective = listing.add_row("")
        if not self._heading():
            raise tokens.unexpected("`Minimize` or `Maximize`", "dslc reads CPLEX's LP format")
        if self._enter() in ("minimise", "maximise"):
            listing.maximise = self._section == "maximise"
            self._label()
            listing.offset = self._sum(listing.objective)
            if not self._heading():
                raise tokens.unexpected("`+`, `-` or a section")
            self._enter()
        statements: dict[str, Callable[[], None]] = {
            "rows": self._row,
            "bounds": self._bound,
            "integers": partial(self._member, listing.integers),
            "binaries": partial(self._member, listing.binaries),
        }
        while self._section != "end":
            if tokens.kind == "nothing":
                raise Malformed("it ends without `End`", "the file may be cut short")
            if self._heading():
                self._enter()
            elif self._section in UNSUPPORTED:
                raise unsupported(UNSUPPORTED[self._section])
            else:
                statements[self._section]()
        tokens.expect("nothing", "nothing after `End`")
        self._check_quotients()
        return listing

    def _check_quotients(self) -> None:
        """The format takes `x/2` for a name, which beside a variable `x` is unlikely to be meant."""
        for name in self._listing.columns:
            quotient = re.fullmatch(r"(.+)/[\d.]*", name)
            if quotient and quotient[1] in self._listing.columns:
                start = self.tokens.text.find(name)
                span = Span(self._source, start, start + len(name))
                raise Malformed(
                    f"`{name}` is a name: a variable cannot be divided", "use a coefficient", span
                )

    def _since(self, start: int) -> Span:
        return Span(self._source, start, self.tokens.previous[1])

    # Sections

    def _heading(self) -> re.Match[str] | None:
        tokens = self.tokens
        if tokens.kind != "name" or (indent := tokens.indent()) is None:
            return None
        heading = HEADING.match(tokens.text, tokens.place[0])
        if not heading or (self._section and AFTER_A_NAME.match(tokens.text, heading.end())):
            return None
        if heading[0] not in self._listing.columns or not tokens.text[heading.end() :].strip():
            return heading
        if indent <= self._margin:
            raise SourceError(f"`{heading[0]}` is both a variable and a heading", "rename the variable")
        return None

    def _enter(self) -> str:
        """Pass the heading that comes next."""
        tokens, heading = self.tokens, self._heading()
        assert heading and heading.lastgroup
        section = heading.lastgroup
        if section in ("minimise", "maximise") and self._section:
            raise Malformed("a model has one objective, which comes first")
        if section == "rows" and self._section not in ("", "minimise", "maximise", "rows"):
            raise Malformed("the constraints come straight after the objective")
        self._section, self._margin = section, tokens.indent() or 0
        while tokens.place[0] < heading.end():
            tokens.take()
        return section

    # Statements

    def _row(self) -> None:
        """`sum <= number`, `number <= sum` or `number <= sum <= number`, with any relation."""
        tokens, listing = self.tokens, self._listing
        start = tokens.place[0]
        row = listing.add_row(self._label() or f"r{len(listing.rows) - 1}")
        limits = []
        if self._limit_comes_first():
            value = self._value()
            limits.append((self._relation(mirrored=True), value))
        constant = self._sum(row)
        if not limits or tokens.kind == "relation":
            sides = self._relation()
            if any(set(sides) & set(others) for others, _ in limits):
                raise Malformed("the two relations of a range must both be <= or both be >=")
            limits.append((sides, self._value()))
        if not tokens.may_start_row():
            raise tokens.unexpected("the end of the row", "its right side is one number")
        with located(self._since(start)):
            for sides, value in limits:
                listing.limit_row(row, sides, value - constant)

    def _limit_comes_first(self) -> bool:
        """Whether a number and a relation come next, and more than a number follows on their line."""
        ahead = copy(self.tokens)
        if not (ahead.skip_number() and ahead.kind == "relation"):
            return False
        ahead.take()
        return not (ahead.skip_number() and ahead.may_start_row())

    def _bound(self) -> None:
        """`x free`, or a variable with a relation and a number on one side or both."""
        tokens, start, limits = self.tokens, self.tokens.place[0], []
        if tokens.kind != "name":
            value = self._value()
            limits.append((self._relation(mirrored=True), value))
        name = self._variable()
        if not limits and tokens.word.lower() == "free":
            tokens.take()
            limits = [(AT_LEAST, -math.inf), (AT_MOST, math.inf)]
        elif not limits or tokens.kind == "relation":
            limits.append((self._relation(), self._value()))
        with located(self._since(start)):
            for sides, value in limits:
                self._listing.bound(name, sides, value)

    def _member(self, chosen: set[int]) -> None:
        tokens, columns = self.tokens, self._listing.columns
        indent = tokens.indent()
        if tokens.word not in columns and indent is not None and indent <= self._margin:
            raise Malformed(
                f"`{shorten(tokens.word)}` is neither a known section nor a variable of the model"
            )
        chosen.add(columns[self._variable()])

    # Expressions

    def _label(self) -> str:
        return self.tokens.take()[:-1].rstrip() if self.tokens.kind == "label" else ""

    def _variable(self) -> str:
        name, columns = self.tokens.expect("name", "a variable"), self._listing.columns
        columns.setdefault(name, len(columns))
        return name

    def _relation(self, mirrored: bool = False) -> tuple[int, ...]:
        """The sides that it limits, of what is on its left or, if `mirrored`, on its right."""
        relation = self.tokens.expect("relation", "`<=`, `>=` or `=`")
        if not relation.strip("="):
            return BOTH
        return AT_MOST if ("<" in relation) != mirrored else AT_LEAST

    def _number(self, finite: bool = True) -> float:
        if self.tokens.kind != "number":
            raise self.tokens.unexpected(
                "a number", "variables go on the left" * (self.tokens.kind == "name")
            )
        value = number(self.tokens.word, finite)
        self.tokens.take()
        return value

    def _value(self) -> float:
        return self.tokens.sign() * self._number(finite=False)

    def _terms(self) -> Iterator[tuple[float, bool]]:
        """The coefficient of each term of a sum, and whether a factor follows, which the caller takes."""
        tokens = self.tokens
        more = tokens.kind in ("sign", "number") or self._at_factor()
        while more:
            coefficient, alone = tokens.sign(), False
            if tokens.kind == "number":
                coefficient *= self._number()
                alone = not (tokens.skip("*") or self._at_factor())
            yield coefficient, not alone
            more = tokens.kind == "sign"

    def _at_factor(self) -> bool:
        return self.tokens.word == "[" or (self.tokens.kind == "name" and not self._heading())

    def _sum(self, row: int) -> float:
        """Add the terms of a sum to a row, and return its constant."""
        listing, constant = self._listing, 0.0
        for coefficient, has_factor in self._terms():
            if not has_factor:
                constant += coefficient
            elif self.tokens.word != "[":
                listing.A.add(row, listing.columns[self._variable()], coefficient)
            elif row == listing.objective:
                self._quadratic(coefficient)
            else:
                raise unsupported("quadratic constraints")
        return constant

    def _quadratic(self, factor: float) -> None:
        """`[ x ^ 2 + 3 x * y ]`, which may be divided by a number."""
        tokens, columns, products = self.tokens, self._listing.columns, []
        tokens.take()
        for coefficient, _ in self._terms():
            first = second = self._variable()
            if tokens.skip("*"):
                second = self._variable()
            elif not (tokens.skip("^") and tokens.skip("2")):
                raise tokens.unexpected("a square or a product", "write x ^ 2 or x * y")
            products.append((columns[first], columns[second], coefficient))
        if not tokens.skip("]"):
            raise tokens.unexpected("`]`")
        start = tokens.place[0]
        divisor = self._number() if tokens.skip("/") else 1.0
        if not divisor:
            raise Malformed("the quadratic terms are divided by zero", span=self._since(start))
        for i, j, coefficient in products:
            self._listing.quadratic.add(i, j, factor * coefficient / divisor)

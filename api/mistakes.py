"""Places in a model file, and the error that points at one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches

from dslc.errors import ModelError

SHOWN = 120  # characters of a source line in a message


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` of a source. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def words(self) -> list[str]:
        return self.source.text[self.start : self.end].split()

    @property
    def text(self) -> str:
        """The span on one short line, to quote in a message."""
        return shorten(" ".join(self.words))

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def underline(self, note: str) -> str:
        """The place, its first line and carets under the span, followed by `note`."""
        before = self.column - 1
        line = self.source.text[self.start - before :].partition("\n")[0]
        hidden = before - SHOWN // 2 if len(line) > SHOWN and before > SHOWN // 2 else 0
        line = "".join(c if c.isprintable() else " " for c in line[hidden : hidden + SHOWN]).rstrip()
        before -= hidden
        carets = "^" * max(1, min(self.end - self.start, len(line) - before))
        gutter = " " * (len(str(self.line)) + 1)
        return (
            f"{gutter}--> {self.source.name}:{self.line}:{self.column}\n"
            f"{gutter} |\n"
            f" {self.line} | {line}\n"
            f"{gutter} | {' ' * before}{carets} {note}"
        ).rstrip()


class SourceError(ModelError):
    """A mistake in a model or its data: the cause, the remedy and, once it is known, the place."""

    def __init__(self, cause: str, remedy: str = "", span: Span | None = None) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.span = cause, remedy, span

    def __str__(self) -> str:
        if self.span:
            return f"{self.cause}\n{self.span.underline(self.remedy)}"
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Place at `span` any error of the block that has no place yet."""
    try:
        yield
    except SourceError as error:
        error.span = error.span or span
        raise


def shorten(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that offers the nearest known word, or nothing if none is near."""
    folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(shorten(word).casefold(), folded, n=1)
    return f"did you mean `{folded[nearest[0]]}`?" if nearest else ""

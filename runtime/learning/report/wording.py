"""Numbers and labels as the page shows them."""

from math import floor, log10

from dslc.mistakes import shorten

LABEL = 40  # characters that fit beside a chart


def number(value: float | None, digits: int = 4, exact: bool = False) -> str:
    """With about as many significant digits, and an exponent only if it is very small or large.

    With `exact`, a whole number has no decimals.
    """
    if value is None:
        return "\N{EN DASH}"
    magnitude = floor(log10(abs(value))) if value else 0
    is_whole = not value or (exact and value.is_integer())
    plain = f"{value:,.{0 if is_whole else max(digits - 1 - magnitude, 0)}f}"
    text = plain if -6 < magnitude < 15 else f"{value:.{digits - 1}e}"
    return text.replace("-", "\N{MINUS SIGN}")


def label(text: str) -> str:
    """A user's text, fit for one line of a chart."""
    return shorten("".join(c if c.isprintable() else " " for c in text), LABEL)


def sample(text: str, dated: bool) -> str:
    return text.replace("T", " ").removesuffix(":00") if dated and "T" in text else text

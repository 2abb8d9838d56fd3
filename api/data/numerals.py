"""Numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Number, Real
from typing import Any

import numpy as np

from dslc.data.context import current
from dslc.data.domain import Column, show
from dslc.data.numbering import numbered
from dslc.mistakes import SourceError
from dslc.program import Flags, Floats

CURRENCY = "[$€£¥₹]"
SYMBOLS = re.compile(rf"\s|{CURRENCY}")
UNIT = re.compile(
    r"(?<=[\d\s$€£])(?:eur|usd|gbp|chf|kg|km|[kmg]wh?|pcs|units|(?<=\s)(?:[thl]|min))?(?:/[a-z]+)?$"
)
ACCOUNTING_ZERO = re.compile(rf"{CURRENCY}\s*-|-\s*{CURRENCY}")
TUPLE = re.compile(r"\(\d+(?:, ?\d+)+\)")
NO_CENTS = re.compile(r"(?<=\d[.,])[-\N{EN DASH}\N{EM DASH}]{1,2}(?=\)?$)")  # as in `5,-`, which is 5
GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
WORDS = {"true": "1", "false": "0", "∞": "inf", "-∞": "-inf"}


def _spelling(thousands: str, point: str) -> re.Pattern[str]:
    whole = GROUPED.format(f"[{thousands}'\N{RIGHT SINGLE QUOTATION MARK}]")
    return re.compile(
        rf"(?:{whole}|[+-]?\d+|[+-]?(?=[{point}]\d))(?:[{point}]\d*)?(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )


SPELLINGS = {".": _spelling(",", "."), ",": _spelling(".", ",")}


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().casefold().replace("\N{MINUS SIGN}", "-")


def readings(cell: Any) -> dict[str, float]:
    """The cell's value for each decimal mark with which it is a number."""
    if not isinstance(cell, str):
        with suppress(OverflowError):
            if isinstance(cell, Real | np.bool_) and not math.isnan(cell):
                return dict.fromkeys(SPELLINGS, float(cell))
        return {}
    text = _plain(cell)
    text = "0" if ACCOUNTING_ZERO.fullmatch(text) else UNIT.sub("", WORDS.get(text, text), count=1)
    if text.startswith("(") and ", " in text:
        return {}
    text = SYMBOLS.sub("", re.sub(r"(?<=\d)\s(?=\d)", "'", text))
    text = NO_CENTS.sub("0", text)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    text, divisor = (text[:-1], 100) if text.endswith("%") else (text, 1)
    return {
        point: float(re.sub(rf"[^\w+\-{point}]", "", text).replace(",", ".")) / divisor
        for point, spelling in SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def are_cells(values: Iterable[object]) -> bool:
    """Whether each value is one number or text, or is missing."""
    return all(issubclass(kind, Number | str | np.generic | None) for kind in set(map(type, values)))


def are_truths(cells: Column) -> bool:
    """Whether the cells say true or false, and so make a mask where 1 and 0 would be positions."""
    return cells.size > 0 and all(str(cell).casefold() in ("true", "false") for cell in cells.flat)


def is_number(cell: Any) -> bool:
    """Whether a cell can only be meant as a number. `(1,2)` may be a label."""
    return bool(readings(cell)) and not (isinstance(cell, str) and TUPLE.fullmatch(cell))


def numeric(cells: Column) -> Flags:
    return np.frompyfunc(is_number, 1, 1)(cells).astype(bool)


def shown_mark(cells: Column) -> str | None:
    """The decimal mark, if some cells can be read with only that one."""
    marks = {next(iter(found)) for cell in cells.flat if len(found := readings(cell)) == 1}
    return marks.pop() if len(marks) == 1 else None


def to_numbers(cells: Column, where: Callable[[int], str], usual: str | None = ".") -> Floats:
    """Read cells that share one decimal mark. `where(k)` says where flat cell k came from.

    Where the cells do not show the mark, and the user has not stated it, `usual` is taken.
    """
    flat, stated = cells.ravel(), current().decimal
    with suppress(ValueError, TypeError, OverflowError):
        numbers = _quickly(flat, stated, usual)
        if not np.isnan(numbers).any():
            return numbers.reshape(cells.shape)
    distinct = numbered(flat)

    def refuse(k: int, cause: str, remedy: str = "") -> SourceError:
        cell, place = distinct.values[k], where(int((distinct.codes == k).argmax()))
        empty = cell is None or cell == "" or cell != cell
        return SourceError(f"{place} has no value" if empty else f"{place} is {show(cell)}, {cause}", remedy)

    options = []
    for k, cell in enumerate(distinct.values):
        options.append(readings(cell))
        if not options[-1]:
            raise refuse(k, "not a number")
    units = [unit_of(cell) for cell in distinct.values]
    if len(kinds := list(filter(None, dict.fromkeys(units)))) > 1:
        raise refuse(units.index(kinds[1]), f"but others are in {kinds[0]}", "use one unit")
    marks = [mark for mark in stated or SPELLINGS if all(mark in option for option in options)]
    if not marks:
        k = next(k for k, option in enumerate(options) if (stated or ".") not in option)
        cause = f'but the decimal mark is "{stated}"' if stated else "but others have a decimal point"
        raise refuse(k, cause, "use one decimal mark")
    for k, option in enumerate(options if len(marks) > 1 else ()):
        if option["."] != option[","] and not (usual == "," or (usual and usual in distinct.values[k])):
            cause = f"which could be {option['.']:.15g} or {option[',']:.15g}"
            raise refuse(k, cause, 'state the decimal mark, with `--decimal .` or `decimal="."`')
    mark = usual if usual in marks else marks[0]
    return np.array([option[mark] for option in options])[distinct.codes].reshape(cells.shape)


def unit_of(cell: Any) -> str:
    """The unit or currency that a number is written with, in lower case, or ""."""
    match = UNIT.search(text := _plain(str(cell)))
    return (match[0] if match else "") or "".join(SYMBOLS.findall(text)).strip()


def _quickly(flat: Column, stated: str | None, usual: str | None) -> Floats:
    """The common spellings, all at once and in C. It raises for any others."""
    if (stated or usual) == "." or flat.dtype != object or str not in set(map(type, flat)):
        with suppress(ValueError):
            return flat.astype(float)
    text = "\n".join(flat) + "\n"
    if sign := re.search(CURRENCY, text[:100]):
        text = text.replace(sign[0], "")
    mark = stated or shown_mark(flat[:100])
    other = "," if mark == "." else "."
    number = rf"(?:{GROUPED.format(re.escape(other))}|-?\d+)(?:[{mark}]\d+)?" if mark else r"-?\d+"
    if not re.fullmatch(rf"(?:{number}\n)*+", text) or text.count("\n") != len(flat):
        raise ValueError
    return np.array(text.replace(other, "").replace(",", ".").split(), object).astype(float)

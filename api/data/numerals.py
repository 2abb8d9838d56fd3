"""Numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Number, Real
from typing import Any

import numpy as np

from dslc.data.domain import Column, show
from dslc.mistakes import SourceError
from dslc.program import Floats

SYMBOLS = re.compile(r"[\s$€£¥]")
GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
WORDS = {"true": "1", "false": "0", "∞": "inf", "-∞": "-inf"}


def _spelling(thousands: str, point: str) -> re.Pattern[str]:
    whole = GROUPED.format(f"[{thousands}'\N{RIGHT SINGLE QUOTATION MARK}]")
    return re.compile(
        rf"(?:{whole}|[+-]?\d+|[+-]?(?=[{point}]\d))(?:[{point}]\d*)?(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )


SPELLINGS = {".": _spelling(",", "."), ",": _spelling(".", ",")}


def readings(cell: Any) -> dict[str, float]:
    """The cell's value for each decimal mark with which it is a number."""
    if not isinstance(cell, str):
        with suppress(OverflowError):
            if isinstance(cell, Real | np.bool_) and not math.isnan(cell):
                return dict.fromkeys(SPELLINGS, float(cell))
        return {}
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("\N{MINUS SIGN}", "-")
    text = SYMBOLS.sub("", re.sub(r"(?<=\d)\s(?=\d)", "'", WORDS.get(text, text)))
    if text.startswith("(") and text.endswith(")") and "," not in text:  # an accountant's minus
        text = "-" + text[1:-1]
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
    return bool(readings(cell))


def to_numbers(cells: Column, where: Callable[[int], str], point_is_decimal: bool = True) -> Floats:
    """Read cells that share one decimal mark. `where(k)` says where flat cell k came from."""
    flat = cells.ravel()
    try:
        numbers = flat.astype(float)
        if not np.isnan(numbers).any() and (point_is_decimal or not any("." in str(cell) for cell in flat)):
            return numbers.reshape(cells.shape)
    except (ValueError, TypeError, OverflowError):
        pass
    options = [readings(cell) for cell in flat]
    for k, option in enumerate(options):
        if not option:
            empty = flat[k] is None or flat[k] == "" or flat[k] != flat[k]
            raise SourceError(
                f"{where(k)} has no value" if empty else f"{where(k)} is {show(flat[k])}, not a number"
            )
    marks = [mark for mark in SPELLINGS if all(mark in option for option in options)]
    if not marks:
        k = next(k for k, option in enumerate(options) if "." not in option)
        raise SourceError(
            f"{where(k)} is {show(flat[k])}, but others have a decimal point", "use one decimal mark"
        )
    for k, option in enumerate(options):
        if option[marks[0]] != option[marks[-1]] and not (point_is_decimal and "," not in flat[k]):
            cause = f"{where(k)} is {show(flat[k])}, which could be {option['.']:.15g} or {option[',']:.15g}"
            raise SourceError(cause, "leave out thousands separators, or add a 0 to the decimals")
    return np.array([option[marks[0]] for option in options]).reshape(cells.shape)

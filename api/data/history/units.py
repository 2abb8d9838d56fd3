"""How a history wrote its numbers: their units and their decimal mark."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dslc.data.columns import Table
from dslc.data.context import current
from dslc.data.history.headings import column_of
from dslc.data.history.predictors import JUDGED
from dslc.data.matching import fold
from dslc.data.numbering import numbered
from dslc.data.numerals import is_number, shown_mark, unit_of
from dslc.data.sheet import SAMPLE
from dslc.mistakes import SourceError

PERCENT = "percent signs"  # in the cells, which divide by 100 as "%" in a heading does not
BRACKETS = re.compile(r"\((.*)\)$| \[(.*)\]$")
SYNONYMS = {"€": "eur", "$": "usd", "£": "gbp", "°": "", "per": "/", " ": ""}


def heading_unit(heading: str) -> str:
    match = BRACKETS.search(heading.strip())
    return (match[1] or match[2] or "") if match else ""


def _cell_unit(cell: str) -> str:
    """As it is written."""
    unit = unit_of(cell)
    return match[0] if (match := re.search(re.escape(unit), cell, re.IGNORECASE)) else unit


def units_of(table: Table, columns: Iterable[int]) -> dict[str, str]:
    """By heading, the unit that the cells, the heading or a row of units state, or else ""."""
    units = {}
    for k in columns:
        heading, texts = table.headings[k], numbered(table.body.cells[:, k]).values[:JUDGED]
        cells = [cell for cell in texts if isinstance(cell, str) and is_number(cell)]
        stated = [*map(_cell_unit, cells), heading_unit(heading), table.body.units.get(heading, "")]
        units[heading] = PERCENT if any("%" in cell for cell in cells) else next(filter(None, stated), "")
    return units


def check_units(table: Table, units: Mapping[str, str]) -> None:
    """A unit may be left unsaid in either file, unless it changes what a cell is read as."""
    for heading, old in units.items():
        if (column := column_of(table, heading)) is None:
            continue
        (new,) = units_of(table, [column]).values()
        about = f"the column {table.show([column])} of {table.origin}"
        if (old == PERCENT) != (new == PERCENT) and any(map(is_number, table.body.cells[:, column])):
            has, had = ("no", "them") if old == PERCENT else ("", "none")
            cause = f"{about} has {f'{has} {PERCENT}'.strip()}, but the history's had {had}"
            raise SourceError(f"{cause}, so 10 could mean 10% or 1,000%", "write it as the history did")
        if old and new and not _agree(old, new):
            raise SourceError(f"{about} is in {new}, but the history's was in {old}", f"convert it to {old}")


def _agree(first: str, second: str) -> bool:
    """A currency alone, as a cell has it, agrees with a price in that currency."""
    pattern = "|".join(map(re.escape, SYNONYMS))
    short, long = sorted(
        (re.sub(pattern, lambda m: SYNONYMS[m[0]], fold(u)) for u in (first, second)), key=len
    )
    return short == long or (short in ("eur", "usd", "gbp") and long.startswith(f"{short}/"))


def decimal_of(table: Table) -> str | None:
    """The decimal mark that the user states, or the first rows show."""
    return current().decimal or shown_mark(table.body.cells[: 10 * SAMPLE, :SAMPLE])


def with_decimal(table: Table, mark: str | None) -> Table:
    """Take the history's mark, unless some number has the other one."""
    if mark is None or table.body.mark == mark:
        return table
    other = "," if mark == "." else "."
    if any(other in str(cell) and is_number(cell) for cell in numbered(table.body.cells.ravel()).values):
        return table
    return replace(table, body=replace(table.body, mark=mark))

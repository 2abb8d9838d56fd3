"""Finding the columns that a user or an earlier file names, and naming them in messages."""

from collections.abc import Sequence

import numpy as np

from dslc.data.columns import Table
from dslc.data.domain import show
from dslc.data.headings import spelling
from dslc.mistakes import SourceError, did_you_mean

LISTED = 12  # headings in a message


def column_of(table: Table, heading: str) -> int | None:
    """The column with this heading, or else the only one that differs in case, spacing or a unit."""
    exact = np.flatnonzero(table.headings == heading).tolist()
    alike = [k for k, word in enumerate(table.words) if word == spelling(heading)]
    return exact[0] if exact else alike[0] if len(alike) == 1 else None


def columns_of(table: Table, headings: Sequence[str]) -> list[int]:
    """The columns that a user names, perhaps with commas between them."""
    found = []
    for text in headings:
        for heading in [text] if column_of(table, text) is not None else map(str.strip, text.split(",")):
            if (column := column_of(table, heading)) is None:
                raise SourceError(f"{table.origin} has no column {show(heading)}", suggestion(table, heading))
            found.append(column)
    return found


def suggestion(table: Table, heading: str) -> str:
    return (
        did_you_mean(heading, table.headings).replace("`", '"') or f"it has {listed(table.headings.tolist())}"
    )


def listed(headings: Sequence[str]) -> str:
    more = f" and {len(headings) - LISTED:,} more" if len(headings) > LISTED else ""
    return (
        ", ".join(show(heading) if heading else "a column without a heading" for heading in headings[:LISTED])
        + more
    )

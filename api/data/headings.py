"""What a heading says of its column."""

import re
from collections.abc import Sequence
from typing import Any

from dslc.data.context import current
from dslc.data.domain import Column
from dslc.data.matching import fold
from dslc.mistakes import SourceError

# Headings of the columns that count a model's steps, and of those that more often name instances.
STEPS = ("t", "time", "timestamp", "hour", "hr", "hour_ending", "slot", "period", "step", "interval", "index")
HOURS = ("hour", "hr", "hour_ending")
SPANS = ("date", "day", "week", "month", "year", "scenario", "instance", "sample")


def spelling(heading: Any) -> str:
    """A heading as a name: without a unit in brackets, and with underscores for spaces."""
    return re.sub(r" ?\(.*\)$| \[.*\]$", "", fold(heading)).replace(" ", "_")


def is_declared(heading: Any) -> bool:
    """Whether it is the name of a `data` or `param`."""
    return spelling(heading) in map(fold, current().names)


def alike(first: object, second: object) -> bool:
    """Whether two words are the same but for case and a plural ending."""
    words = spelling(first), spelling(second)
    stems = [re.sub(r"(ies|es|s|e|y)$", "", word) for word in words]
    return words[0] == words[1] or (stems[0] == stems[1] and len(stems[0]) > 1)


def names_set(heading: object, name: str) -> bool:
    """Whether a heading is like a set's name, perhaps with an ending as in `plant_id`."""
    stem = re.sub(r"_?(?:id|code|name|number)$|_(?:no|nr)\.?$", "", spelling(heading))
    return bool(name) and (alike(heading, name) or alike(stem, name))


def column_named(headings: Sequence[Any] | Column, name: str, origin: str) -> int | None:
    matches = [k for k, heading in enumerate(headings) if spelling(heading) == fold(name)]
    matches = [k for k in matches if headings[k] == name] or matches
    if len(matches) > 1:
        raise SourceError(f"{origin} has {len(matches)} columns called `{name}`", "keep one")
    return matches[0] if matches else None


def counts(cells: Column) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    words = set(map(fold, cells))
    return bool(words) and any(words == set(map(str, range(k, k + len(cells)))) for k in (0, 1))

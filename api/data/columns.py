"""Telling which column of a table is which, by its heading or by what it holds."""

import re
from collections.abc import Sequence
from itertools import islice, permutations

from dslc.data.matching import Target, fold
from dslc.data.sheet import Sheet
from dslc.mistakes import SourceError

SAMPLE = 1000  # rows on which choices of key columns are compared
CHOICES = 120
ARC_ENDS = (("from", "to"), ("source", "target"), ("origin", "destination"), ("tail", "head"))


def alike(first: object, second: object) -> bool:
    """Whether two words are the same but for case and a plural ending."""
    words = fold(first), fold(second)
    stems = [re.sub(r"(ies|es|s|e|y)$", "", word) for word in words]
    return words[0] == words[1] or (stems[0] == stems[1] and len(stems[0]) > 1)


def column_named(sheet: Sheet, name: str) -> int | None:
    """The column that is headed `name`, perhaps with spaces for underscores or a unit in brackets."""
    headings = sheet.cells[0] if sheet.headed is not False else ()
    spellings = [re.sub(r" ?\(.*\)$| \[.*\]$", "", fold(heading)).replace(" ", "_") for heading in headings]
    matches = [k for k, spelling in enumerate(spellings) if spelling == fold(name)]
    matches = [k for k in matches if headings[k] == name] or matches
    if len(matches) > 1:
        raise SourceError(f"{sheet.origin} has {len(matches)} columns called `{name}`", "keep one")
    return matches[0] if matches else None


def key_columns(sheet: Sheet, headed: bool, candidates: list[int], target: Target) -> Sequence[int]:
    """The columns that name the most of the target's entries. Headings settle a tie."""
    rows = sheet.cells[int(headed) :][:SAMPLE]
    candidates = _in_likely_order(sheet, candidates, target) if headed else candidates
    choices = list(islice(permutations(candidates, target.arity), CHOICES))

    def score(choice: Sequence[int]) -> tuple[int, int]:
        flat = target.locate([rows[:, k] for k in choice])
        return len(set(flat[flat >= 0])), int((flat >= 0).sum())

    if not choices or score(choices[0])[0] == min(len(rows), target.size):
        return choices[0] if choices else ()
    return max(choices, key=score)


def _in_likely_order(sheet: Sheet, columns: list[int], target: Target) -> list[int]:
    """Columns that are headed like the axes or like the ends of an arc come first, and unheaded ones last."""
    headings = sheet.cells[0]
    for names in ([axis.name for axis in target.axes], *ARC_ENDS):
        chosen = [k for name in names for k in columns if name and alike(headings[k], name)]
        if len(set(chosen)) == len(chosen) == target.arity:
            return chosen + [k for k in columns if k not in chosen]
    return sorted(columns, key=lambda k: headings[k] == "")

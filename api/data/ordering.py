"""What puts the names of steps in order: times, durations, numbers, `h1`, `2030-Q1`, `Jan` or `Monday`."""

import re
from datetime import date

import numpy as np

from dslc.data.domain import Column
from dslc.data.matching import fold
from dslc.data.moments import DAY, MONTHS, moments
from dslc.data.numerals import numeric, to_numbers
from dslc.data.sheet import SAMPLE
from dslc.program import Floats

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")
DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
YEAR = r"(?P<year>(?:19|20)\d\d)"
PART = r"(?P<unit>[qw])(?P<number>\d\d?)"
PARTS_OF_YEARS = re.compile(rf"{YEAR}[-/ ]?{PART}"), re.compile(rf"{PART}[-/ ]{YEAR}")


def sort_keys(cells: Column, origin: str) -> Floats | None:
    """For distinct cells, if all are of one of those kinds."""
    if found := moments(cells, origin):
        return found.seconds if found.dated else _round_the_cycle(found.seconds, DAY)
    if numeric(cells[:SAMPLE]).all():
        return to_numbers(cells, lambda _: f"a label in {origin}")
    words = list(map(fold, cells))
    durations = [match.groups("0") for word in words if (match := DURATION.fullmatch(word))]
    if len(durations) == len(words):
        return np.array(durations, float) @ [DAY, 3600, 60, 1]
    matches = [match for word in words if (match := NUMBERED.fullmatch(word))]
    if len(matches) == len(words) and len({match.group(1, 3) for match in matches}) == 1:
        return np.array([float(match[2]) for match in matches])
    for names in (MONTHS, WEEKDAYS[:5], WEEKDAYS):
        numbers = {spelling: k for k, name in enumerate(names) for spelling in (name, name[:3])}
        if set(words) <= set(numbers):
            return _round_the_cycle(np.array([numbers[word] for word in words], float), len(names))
    counted = np.array(list(map(_quarter_or_week, words)))
    return None if np.isnan(counted).any() else counted


def _round_the_cycle(keys: Floats, cycle: int) -> Floats:
    """Keys that run on within one cycle, as 23:00, 00:00, 01:00 or Dec, Jan, Feb do, keep their order."""
    steps = np.diff(keys) % cycle
    runs_on = (steps < cycle / 2).all() and steps.sum() < cycle
    return keys[0] + np.append(0, steps.cumsum()) if runs_on else keys


def _quarter_or_week(word: str) -> float:
    """A number that rises by 1 from each to the next, or NaN."""
    match = next(filter(None, (spelling.fullmatch(word) for spelling in PARTS_OF_YEARS)), None)
    if match is None:
        return np.nan
    year = int(match["year"])
    start = 4 * year if match["unit"] == "q" else date.fromisocalendar(year, 1, 1).toordinal() // 7
    return start + int(match["number"])

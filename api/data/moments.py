"""Dates and times as people write them, in seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from dslc.data.numbering import numbered
from dslc.mistakes import SourceError
from dslc.program import Floats

DAY = 86_400
SERIALS = 30_000, 80_000  # as a spreadsheet counts the days from 1982 to 2119
EPOCH = date(1970, 1, 1)
MONTHS: tuple[str, ...] = ("january", "february", "march", "april", "may", "june")
MONTHS += ("july", "august", "september", "october", "november", "december")
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
# Year, month and day are y, m and d. A column keeps to one of the two `ORDERS`.
ORDERS = (
    r"(?P<d>\d\d?)([-/.])(?P<m>\d\d?)\2(?P<y>\d{4}|\d\d)",
    r"(?P<m>\d\d?)([-/])(?P<d>\d\d?)\2(?P<y>\d{4}|\d\d)",
)
PLAIN = (
    r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
    r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
    r"(?:(?P<d>\d\d?)\.?[- ])?(?P<m>[a-z]{3,9})\.?[- ,]+(?P<y>\d{4}|(?<=-)\d\d)",
    r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
)
SPELLINGS = [list(map(re.compile, (*PLAIN, order))) for order in ORDERS]
CLOCK = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|([+-])(\d\d):?(\d\d)?|- \d\d?:\d\d)?"
)


@dataclass(frozen=True)
class Moments:
    local: Floats  # seconds from 1970 on the writer's clock, or from midnight where there is no date
    offset: Floats  # of that clock from UTC
    dated: bool
    timed: bool

    @property
    def seconds(self) -> Floats:
        return self.local - self.offset

    def show(self, seconds: float) -> str:
        """A moment on the clock of the first one."""
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds + self.offset[0])
        clock = "%H:%M:%S" if moment.second else "%H:%M"
        return moment.strftime(" ".join(["%Y-%m-%d"] * self.dated + [clock] * self.timed))


@lru_cache(4096)
def _day(text: str) -> tuple[float, ...]:
    """The start of the day, read day first and then month first. Each is NaN if it is no date."""
    text = WEEKDAY.sub("", text.rstrip(" T,").casefold())
    return tuple(_read_day(text, spellings) for spellings in SPELLINGS)


def _read_day(text: str, spellings: Sequence[re.Pattern[str]]) -> float:
    if match := next(filter(None, (spelling.fullmatch(text) for spelling in spellings)), None):
        year, month, day = int(match["y"]), match["m"], int(match.groupdict().get("d") or 1)
        named = (k for k, name in enumerate(MONTHS, 1) if name.startswith(month))
        year += 0 if year >= 100 else 2000 if year < 69 else 1900
        with suppress(ValueError):
            return (date(year, int(month) if month.isdigit() else next(named, 0), day) - EPOCH).days * DAY
    return np.nan


def _clock(text: str) -> tuple[float, float]:
    """The seconds from midnight, or NaN, and the offset from UTC."""
    if not (match := CLOCK.fullmatch(text.strip().casefold())) or int(match[1]) > 24:
        return np.nan if text else 0, 0
    hour = int(match[1]) % 12 + 12 * (match[4] == "pm") if match[4] else int(match[1])
    offset = int(f"{match[5]}1") * (3600 * int(match[6]) + 60 * int(match[7] or 0)) if match[5] else 0
    return 3600 * hour + 60 * int(match[2]) + float(match[3] or 0), offset


def _clock_start(text: str) -> int:
    at = text.find(":")
    return len(text) if at < 0 else at - 2 if at > 1 else 0


def _readings(texts: list[str]) -> list[Moments]:
    """Days and clock times repeat even where moments do not, so each is parsed once."""
    cuts = list(map(_clock_start, texts))
    days = numbered(np.array([text[:cut] for text, cut in zip(texts, cuts)], object))
    clocks = numbered(np.array([text[cut:] for text, cut in zip(texts, cuts)], object))
    dated, timed = any(days.values), any(clocks.values)
    starts = np.array([_day(text) if dated else (0,) for text in days.values], float)
    times, offsets = np.array([_clock(text) for text in clocks.values], float).T
    if not (dated or timed) or np.isnan(times).any():
        return []
    fitting = {start.tobytes(): start for start in starts.T if not np.isnan(start).any()}
    times, offsets = times[clocks.codes], offsets[clocks.codes] * dated
    return [Moments(start[days.codes] + times, offsets, dated, timed) for start in fitting.values()]


def readings(cells: Any) -> list[Moments]:
    """The cells as moments: no reading if one is not, and two if day and month could be either way round."""
    return _readings(list(map(str, cells))) if len(cells) and is_moment(cells[0]) else []


def is_moment(cell: Any) -> bool:
    text = str(cell)
    cut = _clock_start(text)
    is_day = not cut or not np.isnan(_day(text[:cut])).all()
    return bool(text and is_day and not np.isnan(_clock(text[cut:])[0]))


def moments(cells: Any, origin: str) -> Moments | None:
    """The cells as moments. Two readings will do if they agree on the order, and the closer one is taken."""
    found = readings(cells)
    if len({np.argsort(each.seconds, kind="stable").tobytes() for each in found}) > 1:
        cell = cells[int((found[0].local != found[1].local).argmax())]
        cause = f'the dates in {origin}, such as "{cell}", could have the day or the month first'
        raise SourceError(cause, "write them as 2030-01-31")
    return min(found, key=lambda each: np.ptp(each.local), default=None)


def from_serials(cells: Any) -> Any:
    """The dates that a spreadsheet's day numbers stand for. Other cells stay as they are."""
    with suppress(ValueError, TypeError):
        days = cells.astype(float)
        if SERIALS[0] < days.min() and days.max() < SERIALS[1]:
            minutes = np.round(days * 24 * 60).astype("timedelta64[m]")
            return np.datetime_as_string(np.datetime64("1899-12-30") + minutes).astype(object)
    return cells

"""Time series become an instance for each period, in order of time, or are refused with the cause."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dslc import ModelError
from dslc.data.context import reading
from dslc.data.domain import Domain
from dslc.data.matching import Target
from dslc.data.values import read_given
from tests.api.data.targets import SHOPS, domain

DAY = Target("cost", (Domain(4, name="T"),), batch=True)
TIMES = pd.date_range("2030-01-31", periods=8, freq="6h")
EXPECTED = [[0, 1, 2, 3], [4, 5, 6, 7]]


def text(stamps, spelling="%Y-%m-%d %H:%M", header="when,cost"):
    """Row k holds k, and the rows are shuffled."""
    rows = [f"{stamp.strftime(spelling)},{k}" for k, stamp in enumerate(stamps)]
    return "\n".join([header, *np.random.default_rng(0).permutation(rows)])


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M", "%a %d %b %Y %H:%M"],
)
def test_each_day_is_an_instance(file, spelling):
    given = read_given(file(text(TIMES, spelling)), DAY)
    assert given.values.tolist() == EXPECTED
    assert given.labels == ("2030-01-31", "2030-02-01")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d,%H", "%d.%m.%Y,%H:%M", "%Y%m%d,%H"])
def test_dates_and_hours_in_two_columns(file, spelling):
    path = file(text(TIMES, spelling, "date,hour,cost"))
    assert read_given(path, DAY).values.tolist() == EXPECTED
    assert read_given(path, Target("cost", (Domain(8),))).values.tolist() == list(range(8))


@pytest.mark.parametrize("step", ["D", "B", "W", "MS", "ME", "QS", "YS"])
def test_calendar_steps_are_no_gaps(file, step):
    stamps = pd.date_range("2030-01-02", periods=8, freq=step)
    assert read_given(file(text(stamps, "%Y-%m-%d")), DAY).values.tolist() == EXPECTED


@pytest.mark.parametrize(
    "steps",
    [
        "Apr|March|Feb|Jan",
        "Thu|Wed|Tue|Mon",
        "Q1 2031|Q4 2030|2030Q3|2030-Q2",
        "2031-W02|2031-W01|2030-W52|2030-W51",
    ],
)
def test_named_steps_that_come_newest_first_are_turned(file, steps):
    rows = [f"{step},{3 - k}" for k, step in enumerate(steps.split("|"))]
    assert read_given(file("\n".join(["when,cost", *rows])), DAY).values.tolist() == EXPECTED[0]


def test_months_may_run_into_the_next_year_but_not_skip_one(file):
    assert read_given(file("when,cost\nNov,0\nDec,1\nJan,2\nFeb,3"), DAY).values.tolist() == EXPECTED[0]
    with pytest.raises(ModelError, match='gap between "Dec" and "Feb"'):
        read_given(file("when,cost\nNov,0\nDec,1\nFeb,2\nMar,3"), DAY)


def test_a_change_of_the_clocks_is_no_gap_where_the_offset_is_written(file):
    stamps = pd.date_range("2030-10-27 01:00", periods=4, freq="h", tz="Europe/Berlin")
    assert read_given(file(text(stamps, "%Y-%m-%d %H:%M%z")), DAY).values.tolist() == EXPECTED[0]


def test_the_day_numbers_of_a_spreadsheet_are_dates(file):
    rows = [f"{47514 + k / 4},{k}" for k in range(8)]
    assert read_given(file("\n".join(["time,cost", *rows])), DAY).labels == ("2030-01-31", "2030-02-01")


def test_a_whole_day_that_is_missing_is_named(file):
    stamps = TIMES.append(TIMES[4:] + pd.Timedelta(days=2))
    with reading(reported=True) as context:
        assert len(read_given(file(text(stamps)), DAY).values) == 3
    assert "a gap between the instances 2030-02-01 and 2030-02-03" in context.take_account()[0]


def test_a_series_for_each_label(file):
    wide = pd.DataFrame({"when": TIMES, "south": range(10, 18), "north": range(8)})[::-1]
    expected = [[day, [k + 10 for k in day]] for day in EXPECTED]
    for table in (wide, wide.melt("when", var_name="shop", value_name="cost")):
        target = replace(DAY, axes=(SHOPS, *DAY.axes))
        assert read_given(file(table.to_csv(index=False)), target).values.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text(TIMES[[0, 1, 3, 4]]), "2030-01-31 12:00 is missing"),
        (text(TIMES[[0, 1, 1, 2]]), '"2030-01-31 06:00" more than once, on lines'),
        (text(TIMES[:7]), "7 steps from 2030-01-31 00:00 to 2030-02-01 12:00, but `T` has 4"),
        (text(pd.date_range("2030-01-31", periods=8, freq="3h")), "must cover whole days"),
        (text(TIMES[:4].append(TIMES[4:] + TIMES.freq)), "would start at 2030-02-01 06:00"),
        ("day,cost\n01/02/2030,1\n02/01/2030,1\n01/01/2030,1\n02/02/2030,1", "day or the month first"),
        ("day,cost\n2030-01-03,1\n2030-01-32,1\n2030-01-02,1\n2030-01-01,1", '"2030-01-32" among its dates'),
        (text(TIMES[:7], "%Y-%m-%d,%H", "date,hour,cost"), "in 2030-02-01 has no value for 3"),
    ],
)
def test_refused_series(file, content, message):
    with pytest.raises(ModelError, match=message):
        read_given(file(content), DAY)


def test_a_compiled_axis_of_dates_takes_the_same_times_on_later_days(file):
    target = Target("cost", (domain("Slots", *map(str, TIMES[:4])),), batch=True, later=True)
    given = read_given(file(text(TIMES + pd.Timedelta(days=9))), target)
    assert (given.values.tolist(), given.labels) == (EXPECTED, ("2030-02-09", "2030-02-10"))
    with pytest.raises(ModelError, match="not the times of `Slots`"):
        read_given(file(text(TIMES + pd.Timedelta(hours=1))), target)
    with pytest.raises(ModelError, match="not in `Slots`"):
        read_given(file(text(TIMES[4:])), replace(target, later=False))


def test_a_date_finds_its_label_in_another_spelling(file):
    target = Target("cost", (domain("Days", "2030-01-02", "2030-01-03"),))
    assert read_given(file("day,cost\n03/01/2030,2\n02/01/2030,1"), target).values.tolist() == [1, 2]

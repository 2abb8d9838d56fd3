"""A history of any form gives the samples that it was written from, and a later file their features."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dslc import Error
from dslc.data.context import reading
from dslc.data.domain import Domain
from dslc.data.history.later import read_later
from dslc.data.history.past import read_history
from dslc.data.history.steps import open_table
from dslc.data.matching import Target

DAYS = 14
PRICE = Target("price", (Domain(24),), batch=True)
INITIAL = Target("initial", (), batch=True)
FOODS = Domain.of([np.array(["milk", "bread", "cake"], object)])
DEMAND, COST = (Target(name, (FOODS,), batch=True) for name in ("demand", "cost"))

rng = np.random.default_rng(0)
TIMES = pd.date_range("2030-01-07", periods=24 * DAYS, freq="h")
DATES = TIMES[::24].strftime("%Y-%m-%d").tolist()
HOURLY = pd.DataFrame(
    {
        "timestamp": TIMES,
        "load": rng.integers(100, 900, len(TIMES)) / 10,
        "sky": rng.choice(["sun", "rain"], len(TIMES)),
        "price": rng.integers(-100, 900, len(TIMES)) / 10,
    }
)
SALES = pd.DataFrame(
    {
        "date": np.repeat(DATES, 3),
        "food": ["milk", "bread", "cake"] * DAYS,
        "warmth": np.repeat(rng.normal(size=DAYS).round(2), 3),
        "demand": rng.integers(1, 90, 3 * DAYS),
    }
)
PRICES, DEMANDS = HOURLY.price.to_numpy().reshape(DAYS, 24), SALES.demand.to_numpy().reshape(DAYS, 3)


class Files:
    """Writes a DataFrame or text as a file and reads it. `said` is the account of the last reading."""

    def __init__(self, folder):
        self.folder = folder

    def read(self, table, reader, suffix=".csv"):
        path = self.folder / f"table{suffix}"
        if isinstance(table, str):
            path.write_text(table)
        elif suffix == ".json":
            table.to_json(path, orient="records", date_format="iso")
        else:
            {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[suffix](
                path, index=False
            )
        with reading(["price", "demand"]) as context:
            result = reader(open_table(path, "price"))
            self.said = " ".join(context.take_account())
        return result

    def past(self, table, predicted=(PRICE,), others=(), suffix=".csv", headings=None, **options):
        return self.read(
            table, lambda t: read_history(t, predicted, others, headings=headings or {}, **options), suffix
        )

    def later(self, table, past, predicted=(PRICE,), others=(), ignored=()):
        return self.read(table, lambda t: read_later(t, past.layout, predicted, others, ignored))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def stamped(spelling, table=HOURLY):
    return table.assign(timestamp=table.timestamp.dt.strftime(spelling))


def with_hours(first, table=HOURLY):
    times = table.timestamp.dt
    return pd.concat(
        [times.date.rename("date"), times.hour.rename("hour") + first, table.iloc[:, 1:]], axis=1
    )


FORMS = {
    "clean": HOURLY,
    "newest first": HOURLY[::-1],
    "shuffled": HOURLY.sample(frac=1, random_state=0),
    "semicolons": "Market export\n\n" + stamped("%d.%m.%Y %H:%M").to_csv(sep=";", decimal=",", index=False),
    "American": stamped("%m/%d/%Y %I:%M %p"),
    "Unix times": HOURLY.assign(timestamp=(TIMES - pd.Timestamp(0)).total_seconds().astype(int)),
    "hours from 0": with_hours(0),
    "hours from 1, newest first": with_hours(1)[::-1],
    "date and clock": with_hours(0).assign(hour=TIMES.strftime("%H:%M")),
    "parts of dates": with_hours(0).drop(columns="date").assign(day=TIMES.day, month=1, year=2030),
    "pandas' index": HOURLY.to_csv(),
    "ids": HOURLY.assign(
        n=range(5, len(TIMES) + 5), order=[f"A{k // 24}" for k in range(len(TIMES))], remark=""
    ),
}


@pytest.mark.parametrize(
    ("table", "suffix"),
    [
        *((table, ".csv") for table in FORMS.values()),
        *((HOURLY, kind) for kind in (".xlsx", ".parquet", ".json")),
    ],
    ids=[*FORMS, "xlsx", "parquet", "json"],
)
def test_every_form_of_a_time_series_gives_the_same_samples(files, table, suffix):
    past = files.past(table, suffix=suffix)
    assert past.labels == DATES
    assert past.values["price"].tolist() == PRICES.tolist()
    assert past.features.to_numpy().tolist() == HOURLY.drop(columns="price").to_numpy().tolist()
    assert past.features.index[25] == (pd.Timestamp(DATES[1]), 1)


@pytest.mark.parametrize(
    "form", ["clean", "newest first", "American", "hours from 1, newest first", "pandas' index"]
)
def test_a_later_file_need_not_have_the_form_of_the_history(files, form):
    past = files.past(HOURLY)
    pd.testing.assert_frame_equal(files.later(FORMS[form], past).features, past.features)


@pytest.mark.parametrize("tomorrow", [HOURLY[-24:].drop(columns="price"), HOURLY[-24:].assign(price="")])
def test_tomorrow_needs_no_outcomes(files, tomorrow):
    past = files.past(HOURLY)
    later = files.later(tomorrow.rename(columns={"load": "Load (MW)"}), past)
    assert later.labels == DATES[-1:]
    assert later.features.equals(past.features[-24:])


def test_a_new_column_is_named_and_changes_nothing(files):
    past = files.past(HOURLY)
    later = files.later(HOURLY.assign(wind=1), past)
    assert later.features.equals(past.features)
    assert '"wind", which the history did not' in later.warnings[0]
    assert not files.later(HOURLY.assign(wind=1), past, ignored=["wind"]).warnings


def test_the_history_shows_whether_tomorrow_has_its_day_or_its_month_first(files):
    for spelling in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        assert files.later(stamped(spelling)[:24], files.past(stamped(spelling))).labels == DATES[:1]
    with pytest.raises(Error, match="day or the month first"):
        files.later(stamped("%d/%m/%Y %H:%M")[:24], files.past(HOURLY))


@pytest.mark.parametrize(
    ("table", "lost", "said"),
    [
        (HOURLY.drop(index=30), [1], "2030-01-08 has no row for `price[6]`"),
        (HOURLY[5:-3], [0, 13], "2 incomplete samples"),
        (pd.concat([HOURLY, HOURLY[50:51]]), [2], "has `price[2]` twice, on lines 52 and 338"),
        (
            HOURLY.assign(price=HOURLY.price.astype(object).mask(HOURLY.index == 99, "n/a")),
            [4],
            "lacks a value",
        ),
        (pd.concat([with_hours(1), with_hours(2)[23:24]]), [0], "twice"),
    ],
    ids=["a gap", "ragged ends", "a repeat", "no outcome", "hour 25"],
)
def test_an_incomplete_sample_is_left_out_and_named(files, table, lost, said):
    past = files.past(table)
    assert past.labels == np.delete(DATES, lost).tolist()
    assert past.values["price"].tolist() == np.delete(PRICES, lost, 0).tolist()
    assert (
        past.features.load.tolist()
        == np.delete(HOURLY.load.to_numpy().reshape(DAYS, 24), lost, 0).ravel().tolist()
    )
    assert said in files.said


def test_the_days_on_which_the_clocks_change_are_left_out(files):
    times = pd.date_range("2030-03-20", "2030-11-05 23:00", freq="h", tz="Europe/Dublin")
    past = files.past(pd.DataFrame({"time": times, "price": times.hour}))
    assert (past.values["price"] == np.arange(24)).all()
    assert set(times.strftime("%Y-%m-%d")) - set(past.labels) == {"2030-03-31", "2030-10-27"}


def test_features_that_look_like_keys_do_not_place_rows(files):
    table = HOURLY.assign(hour=TIMES.hour[::-1], month=1, day=TIMES.day_of_week)
    past = files.past(table, categories=["day"])
    assert past.values["price"].tolist() == PRICES.tolist()
    assert (past.layout.features["hour"], past.layout.features["day"]) == ("number", "category")
    assert files.later(table[:24], past).labels == DATES[:1]


WIDE = SALES.pivot(index=["date", "warmth"], columns="food", values="demand")


@pytest.mark.parametrize(
    "table", [SALES, SALES[::-1], WIDE.reset_index(), WIDE.add_prefix("demand_").reset_index()[::-1]]
)
def test_features_of_whole_samples_get_a_row_each_in_either_layout(files, table):
    past = files.past(table, [DEMAND])
    assert past.values["demand"].tolist() == DEMANDS.tolist()
    assert past.features.to_dict("list") == {"date": list(TIMES[::24]), "warmth": SALES.warmth[::3].tolist()}
    for tomorrow in (SALES[-3:].drop(columns="demand"), SALES[-1:][["date", "warmth"]]):
        if "food" in table or "food" not in tomorrow:
            assert files.later(tomorrow, past, [DEMAND]).features.equals(past.features[-1:])


@pytest.mark.parametrize(
    "heading", ["price[{}]".format, lambda k: f"price_{k + 1}", "{:02}:00".format, "h{}".format]
)
def test_numbered_columns_are_entries_and_numbered_features_are_not(files, heading):
    features = {f"x{k}": rng.normal(size=DAYS) for k in range(24)}
    past = files.past(pd.DataFrame(features | {heading(k): PRICES[:, k] for k in range(24)[::-1]}))
    assert past.values["price"].tolist() == PRICES.tolist()
    assert list(past.features) == list(features)


def test_an_entry_is_a_feature_unless_each_has_weights_of_its_own(files):
    table = SALES.assign(offer=rng.integers(0, 2, len(SALES)))
    assert files.past(table[::-1], [DEMAND]).features.food.tolist() == SALES.food.tolist()
    separate = files.past(table, [DEMAND], shared=False).features
    assert separate["offer[bread]"].tolist() == table.offer[1::3].tolist()


def test_enough_samples_give_each_label_its_own_response_to_a_feature_of_the_day(files):
    table = pd.concat([SALES] * 6).assign(date=np.repeat(pd.date_range("2030", periods=6 * DAYS), 3))
    table["offer"] = rng.integers(0, 2, len(table))
    assert not files.past(table, [DEMAND]).layout.shared
    assert files.past(table, [DEMAND], shared=True).layout.shared
    assert files.past(table.drop(columns="warmth"), [DEMAND]).layout.shared


def test_words_for_entries_without_labels_keep_the_order_of_the_history(files):
    target = replace(DEMAND, axes=(Domain(3),))
    table = SALES.assign(offer=rng.normal(size=len(SALES)).round(2))
    past = files.past(table, [target])
    assert 'in the order "milk", "bread", "cake"' in files.said
    assert files.later(table[::-1], past, [target]).features.equals(past.features)


@pytest.mark.parametrize(
    ("table", "message"),
    [(SALES[::-1], "newest first"), (SALES.sort_values(["date", "demand"]), "several orders")],
)
def test_words_for_entries_without_labels_must_show_their_order(files, table, message):
    with pytest.raises(Error, match=message):
        files.past(table, [replace(DEMAND, axes=(Domain(3),))])


def test_a_second_key_tells_apart_samples_of_one_date(files):
    table = pd.concat([SALES.assign(shop="south", demand=SALES.demand + 100), SALES.assign(shop="north")])
    past = files.past(table, [DEMAND])
    assert past.labels[:3] == ["2030-01-07 north", "2030-01-07 south", "2030-01-08 north"]
    assert past.values["demand"][1::2].tolist() == (DEMANDS + 100).tolist()
    assert past.features.shop.tolist() == ["north", "south"] * DAYS


@pytest.mark.parametrize(
    "keys", [{"day": np.repeat(range(1, DAYS + 1), 24), "slot": TIMES.hour}, {"t": range(len(TIMES))}]
)
def test_running_numbers_stand_for_dates(files, keys):
    past = files.past(HOURLY.drop(columns="timestamp").assign(**keys)[::-1])
    assert past.values["price"].tolist() == PRICES.tolist()
    assert past.features.iloc[:, 0].tolist() == list(map(str, TIMES.hour))
    assert list(past.features)[1:] == ["load", "sky"]


def test_years_order_weeks_but_an_arbitrary_key_orders_nothing_and_is_no_feature(files):
    sales, weeks = SALES.drop(columns="date"), np.repeat(range(DAYS), 3)
    by_week = files.past(sales.assign(week=weeks % 5, year=2030 + weeks // 5)[::-1], [DEMAND])
    by_case = files.past(sales.assign(case=weeks * 37 % 100).iloc[:, ::-1], [DEMAND])
    assert by_week.values["demand"].tolist() == by_case.values["demand"].tolist() == DEMANDS.tolist()
    assert list(by_case.features) == ["warmth"]


def test_a_parameter_of_two_axes_takes_times_and_labels(files):
    target = Target("price", (FOODS, Domain(24)), batch=True)
    table = pd.concat(
        [HOURLY.assign(food=f, price=HOURLY.price + k, cost=k) for k, f in enumerate(FOODS.labels)]
    )
    past = files.past(table[::-1], [target], [COST])
    assert past.values["price"] == pytest.approx(PRICES[:, None] + np.arange(3)[:, None])
    assert past.values["cost"].tolist() == [[0, 1, 2]] * DAYS


def test_known_parameters_come_from_their_columns_and_are_no_features(files):
    once_a_day = np.where(TIMES.hour == 0, TIMES.day / 10, np.nan)
    table = HOURLY.rename(columns={"price": "spot"}).assign(initial=once_a_day)
    past = files.past(table, others=[INITIAL], headings={"price": "spot"})
    assert past.values["initial"].tolist() == once_a_day[::24].tolist()
    assert list(past.features) == ["timestamp", "load", "sky"]
    assert files.later(table[:24], past, others=[INITIAL]).values == {"initial": pytest.approx([0.7])}


def test_entries_that_a_sparse_history_leaves_out_take_the_fill(files):
    past = files.past(SALES.drop(index=4), [replace(DEMAND, fill=0.0)])
    assert past.values["demand"][1].tolist() == [DEMANDS[1, 0], 0, DEMANDS[1, 2]]


def test_a_column_made_from_the_outcome_is_named_and_can_be_ignored(files):
    table = HOURLY.assign(bill=(1.2 * HOURLY.price).round())
    (warning,) = files.past(table).warnings
    assert warning.startswith('"bill" follows `price`')
    past = files.past(table, ignored=["bill, sky"])
    assert not past.warnings and list(past.features) == ["timestamp", "load"]
    assert files.later(table, past).features.equals(past.features)


def changed(column, row, cell, table=HOURLY):
    return table.assign(**{column: table[column].astype(object).mask(table.index == row, cell)})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (HOURLY.rename(columns={"price": "prize"}), 'no column for `price` (did you mean "prize"?)'),
        (changed("load", 3, "high"), 'in the column "load", a cell on line 5'),
        (changed("price", 3, "inf"), "is infinite"),
        (changed("timestamp", 40, "yesterday"), 'has "yesterday", which is not a date'),
        (changed("timestamp", 40, ""), "line 42"),
        (HOURLY.drop(columns="timestamp"), "no column that says which entry of `price`"),
        (with_hours(0).drop(columns="hour"), "add a column that tells such rows apart"),
        (HOURLY.assign(timestamp=pd.date_range("2030", periods=len(TIMES), freq="30min")), "whole days"),
        (HOURLY.assign(price=""), "14 of the 14 samples have such a fault"),
        (HOURLY.assign(initial=range(len(TIMES))), "different values for one entry of `initial`"),
        (HOURLY.to_csv(index=False).replace("sky", "load", 1), 'two columns called "load"'),
        (pd.DataFrame(PRICES[:, :23]).add_prefix("price_"), "23 columns such as"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_history_that_cannot_be_read_names_the_cause(files, table, message):
    with pytest.raises(Error, match=re.escape(message)):
        files.past(table, others=[INITIAL])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (HOURLY[:24].drop(columns="load"), 'lacks the feature "load"'),
        (HOURLY[:24].assign(load=""), 'the column "load" of'),
        (HOURLY[:23], "has 23 steps"),
        (HOURLY[:48].drop(index=30), "2030-01-08 06:00 is missing"),
        (HOURLY[:48:2], "are 2:00:00 apart, but the history's were 1:00:00"),
        (with_hours(0)[:24].drop(columns="date"), "has no dates"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_later_file_that_does_not_fit_names_the_cause(files, table, message):
    past = files.past(HOURLY)
    with pytest.raises(Error, match=re.escape(message)):
        files.later(table, past)


@pytest.mark.parametrize("shared", [True, False])
def test_a_period_that_starts_at_another_hour_is_refused(files, shared):
    past = files.past(HOURLY, shared=shared)
    with pytest.raises(Error, match="start at the same time of day"):
        files.later(HOURLY[6:30], past)


@pytest.mark.parametrize(("step", "size", "message"), [("D", 7, "weekday"), ("MS", 12, "time of year")])
def test_a_long_period_starts_on_the_day_or_in_the_month_that_the_history_did(files, step, size, message):
    target = [Target("price", (Domain(size),), batch=True)]
    table = HOURLY[:84].assign(timestamp=pd.date_range("2030-01-01", periods=84, freq=step))
    past = files.past(table, target)
    assert files.later(table[-size:], past, target).labels == past.labels[-1:]
    with pytest.raises(Error, match=f"start at the same {message}"):
        files.later(table[1 : size + 1], past, target)


@pytest.mark.parametrize("table", [HOURLY[12:-12], HOURLY[12:-12].drop(index=100)], ids=["whole", "a gap"])
def test_a_history_from_noon_to_noon_must_say_where_periods_start(files, table):
    with pytest.raises(Error, match="--start 00:00 or --start 12:00"):
        files.past(table)
    assert files.past(table, start=0).values["price"][0].tolist() == PRICES[1].tolist()
    assert files.past(table, start=12 * 3600).values["price"][0].tolist() == HOURLY.price[12:36].tolist()


def test_the_labels_of_the_model_or_a_pause_show_where_periods_start(files):
    gas_day = Domain.of([TIMES[6:30].strftime("%H:%M").to_numpy(object)])
    past = files.past(HOURLY, [Target("price", (gas_day,), batch=True)])
    assert past.values["price"][0].tolist() == HOURLY.price[6:30].tolist()
    nights = HOURLY[22:-18].query("timestamp.dt.hour >= 22 or timestamp.dt.hour < 6")
    past = files.past(nights, [Target("price", (Domain(8),), batch=True)])
    assert past.values["price"][0].tolist() == HOURLY.price[22:30].tolist()


def headed(unit):
    return HOURLY.rename(columns={"load": f"load ({unit})"})


def suffixed(unit):
    return HOURLY.assign(load=HOURLY.load.astype(str) + unit)


def under(unit):
    return HOURLY.to_csv(index=False).replace("\n", f"\n(UTC),({unit}),,(EUR)\n", 1)


@pytest.mark.parametrize("old", [headed, suffixed, under])
@pytest.mark.parametrize("new", [headed, suffixed, under])
def test_two_units_that_are_stated_must_agree(files, old, new):
    past = files.past(old("MW"))
    for table in (new("MW"), HOURLY):
        assert files.later(table, past).features.equals(past.features)
    with pytest.raises(Error, match=r"is in kW, but the history's was in MW"):
        files.later(new("kW"), past)


@pytest.mark.parametrize(("old", "new"), [(suffixed("%"), HOURLY), (headed("%"), suffixed("%"))])
def test_percent_signs_are_in_both_files_or_in_neither(files, old, new):
    with pytest.raises(Error, match="percent signs"):
        files.later(new, files.past(old))


def test_a_known_parameter_keeps_its_unit(files):
    past = files.past(HOURLY.assign(initial="2 MWh"), others=[INITIAL])
    with pytest.raises(Error, match="is in kWh"):
        files.later(HOURLY.assign(initial="2000 kWh"), past, others=[INITIAL])


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_the_history_shows_the_decimal_mark(files, mark, other):
    past = files.past(HOURLY.to_csv(sep=";", decimal=mark, index=False))
    tomorrow = HOURLY[:24].drop(columns="price").assign(load=1.125)
    later = files.later(tomorrow.to_csv(sep=";", decimal=mark, index=False), past)
    assert set(later.features.load) == {1.125}
    with pytest.raises(Error, match="could be"):
        files.later(tomorrow.to_csv(sep=";", decimal=other, index=False), past)

"""Reading and splitting the data that `dslc.train` is given."""

import numpy as np
import pandas as pd
import pytest
import torch

import dslc
from dslc.runtime.learning.history import read_history
from dslc.runtime.learning.tables import arrange
from tests.runtime.learning.histories import QUICK

SHOPS = ["west", "east", "north"]
DAYS = pd.date_range("2030-01-01", periods=10)
VALUES = np.arange(30.0).reshape(10, 3)
INDEX = pd.MultiIndex.from_product([DAYS, SHOPS])
LONG = pd.DataFrame({"size": VALUES.ravel() ** 0.5}, INDEX)
WIDE = pd.DataFrame({"size": VALUES[:, 0] ** 0.5}, DAYS)
MODEL = """
set S
param cost[S]
param room[S] >= 0
var take[S] >= 0
minimize cost @ take
subject to
    take <= room
    sum(take) == 1
"""


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shops.dsl"
    path.write_text(MODEL)
    return dslc.compile(path, data={"S": SHOPS})


@pytest.fixture
def read(layer):
    def read(features=VALUES, targets=VALUES, known=None, split=(0.6, 0.2, 0.2), shuffle=False, seed=0):
        known = {"room": np.ones(3)} if known is None else known
        return read_history(layer.program, features, targets, known, split, shuffle, seed)

    return read


def mixed(table):
    return table.sample(frac=1, random_state=len(table.shape))


@pytest.mark.parametrize("features", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize(
    "targets",
    [
        pd.Series(VALUES.ravel(), INDEX),
        pd.DataFrame({"cost": VALUES.ravel()}, INDEX),
        pd.DataFrame(VALUES, DAYS, SHOPS)[sorted(SHOPS)],
    ],
    ids=["series", "named", "columns"],
)
def test_tables_are_matched_by_label_and_split_in_order_of_time(read, features, targets):
    history = read(mixed(features), targets[::-1])
    rows = np.concatenate(history.parts[:3])
    assert history.parts.order == "time" and history.by_entry == (features is LONG)
    assert [history.labels[row] for row in rows] == [str(day.date()) for day in DAYS]
    np.testing.assert_array_equal(history.targets["cost"][rows], VALUES)
    np.testing.assert_allclose(history.features[rows, :, 0] ** 2, VALUES[:, : 1 + 2 * history.by_entry])


def test_entries_that_are_times_are_sorted_within_each_sample(read):
    times = pd.date_range("2030-01-01", periods=30, freq="8h", tz="Europe/Dublin")
    table = mixed(pd.DataFrame({"x": VALUES.ravel()}, pd.MultiIndex.from_arrays([times.date, times])))
    history = read(table, table["x"])
    np.testing.assert_array_equal(history.targets["cost"][history.parts.test], VALUES[8:])


def test_entries_with_several_levels_go_in_c_order():
    index = pd.MultiIndex.from_product([[0], ["b", "a"], [2, 1]])
    assert arrange(index, "it").entries == ["b, 1", "b, 2", "a, 1", "a, 2"]


def test_arrays_keep_their_order_unless_the_targets_have_dates(read):
    assert read(torch.tensor(VALUES, requires_grad=True)).parts.test.tolist() == [8, 9]
    dates = DAYS[::-1].strftime("%Y-%m-%d")
    assert read(targets=pd.DataFrame(VALUES, dates, SHOPS)).parts.test.tolist() == [1, 0]


def test_the_split_can_be_given_or_drawn(read):
    for split in ((5, 3, 2), (slice(5), [5, 6, 7], np.arange(10) > 7)):
        assert [part.tolist() for part in read(split=split).parts[:3]] == [[0, 1, 2, 3, 4], [5, 6, 7], [8, 9]]
    first, again, other = (np.concatenate(read(shuffle=True, seed=s).parts[:3]).tolist() for s in (0, 0, 1))
    assert first == again != other and sorted(first) == list(range(10))


def test_a_known_value_is_for_all_samples_or_for_each(read):
    room = pd.Series([1.0, 2.0, 3.0], SHOPS)
    assert read(known={"room": room[::-1]}).shared["room"].tolist() == [1, 2, 3]
    each = read(LONG, known=mixed(pd.DataFrame({"room": VALUES.ravel()}, INDEX)))
    np.testing.assert_array_equal(each.known["room"], VALUES)


def test_categories_and_missing_values_are_learned_from_the_training_samples_alone(layer):
    features = LONG.assign(shop=SHOPS * 10)
    features.iloc[0, 0] = np.nan
    changed = features.copy()
    changed.loc[DAYS[8:]] = [1e6, "south"]
    first, second = (
        dslc.train(layer, table, VALUES % 7, known={"room": np.ones(3)}, **QUICK)
        for table in (features, changed)
    )
    assert first.encoding == second.encoding
    assert torch.equal(first.forecast(features), second.forecast(features))
    assert first.report.split.test == ["2030-01-09", "2030-01-10"]
    assert first.report.example.labels["take"] == SHOPS


GAP = np.where(VALUES == 13, np.nan, VALUES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": VALUES[:, 0]}, r"shape \(10,\), but must be \(samples, features\)"),
        ({"features": VALUES[:0]}, "no samples"),
        ({"features": GAP}, "feature 1 of sample 4 is nan"),
        ({"features": [["a"]] * 10}, "the features must be numbers"),
        ({"features": np.ones((10, 2, 4))}, r"2 entries for each sample, but `cost` has shape \(3,\)"),
        ({"features": LONG.drop(INDEX[4])}, "sample 2030-01-02 has 2 rows"),
        ({"features": pd.concat([LONG, LONG[:1]])}, "two rows for 2030-01-01.*west"),
        ({"features": LONG.rename({"east": "south"})}, "lack `east`"),
        ({"features": WIDE, "targets": GAP}, "`cost` is missing or infinite in 1 .* first in 2030-01-05"),
        ({"features": WIDE, "targets": pd.DataFrame(VALUES, DAYS, SHOPS)[1:]}, "lacks sample 2030-01-01"),
        ({"targets": VALUES[:9]}, r"`cost` has shape \(9, 3\), but must have \(10, 3\)"),
        ({"targets": {"price": VALUES}}, "'price', which is not the name of one parameter"),
        ({"known": {}}, "name those that are forecast"),
        ({"targets": {"cost": VALUES}, "known": {}}, "`room` has no value"),
        ({"targets": {"cost": VALUES, "room": VALUES}}, "`room` is in both"),
        ({"known": VALUES}, "`known` must be a dict"),
        ({"known": {"room": VALUES[::-1] - 1}}, "`room` is declared to be at least 0.* in sample 9"),
        ({"split": 0.8}, "three shares"),
        ({"split": (0.5, 0.2, 0.2)}, "add up to 1"),
        ({"split": (8, 2, 0)}, "0 of the 10 samples for test"),
        ({"split": (slice(6), slice(5, 8), slice(8, 10))}, "sample 5 twice"),
        ({"split": (slice(6), slice(6, 8), [10])}, "the test part"),
    ],
)
def test_bad_data_are_explained(read, arguments, message):
    with pytest.raises(dslc.InputError, match=message):
        read(**arguments)

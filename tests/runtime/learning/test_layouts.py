"""A DataFrame's rows and columns are placed by what they say, as a file's are."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import dslc
from dslc.runtime.learning.history import read_history
from tests.runtime.learning.histories import QUICK, newsvendor, stock_history

SLOTS, DAYS = 12, 20
TIMES = pd.date_range("2030-01-01", periods=SLOTS * DAYS, freq="2h")
LOADS = np.random.default_rng(0).uniform(20, 80, (DAYS, SLOTS))
FLAT = pd.DataFrame({"timestamp": TIMES, "load": LOADS.ravel()})
BY_HOUR = pd.MultiIndex.from_arrays([TIMES.date, TIMES.hour])


@pytest.fixture(scope="module")
def layer():
    use, price, most = cp.Variable(SLOTS), cp.Parameter(SLOTS, name="price"), cp.Parameter(SLOTS, name="most")
    return dslc.compile(cp.Problem(cp.Minimize(price @ use), [use >= 0, use <= most, cp.sum(use) == 1]))


def trained(layer, table, index=BY_HOUR):
    """Its forecast is twice the load."""
    table = table.set_axis(index)
    return dslc.train(layer, table, {"price": 2 * table.load}, known={"most": np.ones(SLOTS)}, **QUICK)


def assert_twice(policy, table, loads):
    np.testing.assert_allclose(policy.forecast(table), 2 * loads, rtol=1e-3)


@pytest.fixture(scope="module")
def policy(layer, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.safetensors"
    trained(layer, FLAT).save(path)
    return dslc.load(path)


def test_rows_go_by_their_times_whatever_the_index(policy):
    day = FLAT.tail(SLOTS)
    newest = day[::-1].reset_index(drop=True)
    for table in (day, newest, newest.sort_values("timestamp"), newest.astype({"timestamp": str})):
        assert_twice(policy, table, LOADS[-1])
    assert_twice(policy, newest.set_index("timestamp"), LOADS[-1])
    assert_twice(policy, FLAT.sample(frac=1, random_state=0), LOADS)


def test_a_known_column_stays_with_its_rows(policy):
    newest = FLAT[:SLOTS][::-1].reset_index(drop=True)
    most = 1.0 + newest.timestamp.dt.hour
    assert policy.parameters(newest, most=most)["most"].tolist() == list(range(1, 24, 2))


def test_a_known_row_with_a_date_serves_that_date_alone(policy):
    most = pd.DataFrame(np.full((1, SLOTS), 0.5), TIMES[:1])
    assert policy.parameters(FLAT[:SLOTS], most=most)["most"].tolist() == [0.5] * SLOTS
    with pytest.raises(dslc.InputError, match="lacks sample 2030-01-02"):
        policy(FLAT[: 2 * SLOTS], most=most)


@pytest.mark.parametrize(("name", "labels"), [("hour", range(0, 24, 2)), ("slot", list("qwertyuiopas"))])
def test_rows_go_by_a_column_of_their_labels(layer, name, labels):
    table = pd.DataFrame({name: np.tile(labels, DAYS), "load": LOADS.ravel()})
    own = trained(layer, table, pd.MultiIndex.from_arrays([TIMES.date, table[name]]))
    assert_twice(own, table[:SLOTS].sort_values("load", ignore_index=True), LOADS[0])


@pytest.mark.parametrize("slots", [TIMES.strftime("%H:%M"), list("qwertyuiopas") * DAYS])
def test_rows_go_by_words_that_the_index_lacked(layer, slots):
    table = pd.DataFrame({"slot": slots, "load": LOADS.ravel()})
    assert_twice(trained(layer, table), table[:SLOTS].sort_values("load", ignore_index=True), LOADS[0])


def test_words_in_a_table_that_is_newest_first_show_no_order(layer):
    index = pd.MultiIndex.from_arrays([TIMES.date, list("qwertyuiopas") * DAYS])
    with pytest.raises(dslc.InputError, match="is newest first"):
        trained(layer, FLAT[["load"]][::-1], index[::-1])


def test_times_in_the_index_alone_must_start_as_in_training(layer):
    own, table = (
        trained(layer, FLAT[["load"]], pd.MultiIndex.from_arrays([TIMES.date, TIMES])),
        FLAT.set_index("timestamp"),
    )
    assert_twice(own, table[:SLOTS][::-1], LOADS[0])
    with pytest.raises(dslc.InputError, match="start at the same time of day"):
        own(table[6 : 6 + SLOTS])


def test_rows_that_nothing_places_go_by_position_if_their_index_agrees(layer):
    table = FLAT.assign(timestamp=np.random.default_rng(0).permutation(TIMES))  # as due dates would be
    own = trained(layer, table)
    assert_twice(own, table.tail(SLOTS), LOADS[-1])
    with pytest.raises(dslc.InputError, match="another order than their index"):
        own(table[:SLOTS][::-1])


def test_an_index_that_contradicts_the_times_is_refused(layer, policy):
    counted = pd.MultiIndex.from_product([range(DAYS), range(SLOTS)])
    for call in (lambda: trained(layer, FLAT[::-1], counted), lambda: policy(FLAT[::-1].set_axis(counted))):
        with pytest.raises(dslc.InputError, match="another order than `timestamp`"):
            call()


def test_a_period_from_another_hour_is_refused(policy):
    noon = FLAT[6 : 6 + SLOTS]
    for table in (noon, noon.set_axis(BY_HOUR[:SLOTS])):
        with pytest.raises(dslc.InputError, match="start at the same time of day"):
            policy(table)


def test_a_new_column_is_refused_and_a_far_value_named(policy):
    with pytest.raises(dslc.InputError, match="wind"):
        policy(FLAT.assign(wind=1.5))
    with pytest.warns(dslc.DataWarning, match="`load` is far outside"):
        policy(FLAT.assign(load=1000 * FLAT.load))


@pytest.mark.parametrize(
    "heading", [int, str, "price_{}".format, "price[{}]".format, "p{}".format, lambda k: f"price_{k + 1}"]
)
def test_numbered_columns_go_by_their_numbers(layer, heading):
    wide = pd.DataFrame(LOADS).rename(columns=heading).sort_index(axis=1, key=lambda own: own.astype(str))
    most = pd.Series({f"most_{k}": k for k in range(SLOTS)}).sort_index()
    history = read_history(layer.program, LOADS, wide, {"most": most}, (10, 5, 5), False, 0)
    assert history.targets["price"].tolist() == LOADS.tolist()
    assert history.shared["most"].tolist() == list(range(SLOTS))


def test_committing_a_variable_that_ignores_the_forecast_is_pointed_out():
    features, demands, _ = stock_history(40)
    with pytest.warns(dslc.DataWarning, match=r"\(`rush`\) may not depend on the forecast"):
        report = dslc.train(newsvendor(), features, demands, commit=["rush"], **QUICK).report
    assert "regret is 0 on every" in str(report)
    assert not dslc.train(newsvendor(), features, demands, commit=["order"], **QUICK).report.doubt

"""A long table means in a call what it means when compiling."""

import warnings

import numpy as np
import pandas as pd
import pytest

import dslc

LONG = pd.DataFrame({"sku": ["b", "a", "a", "b"], "week": [2, 2, 1, 1], "goal": [4.0, 2, 1, 3]})
HOURS = pd.Series([4.0, 3, 2, 1], pd.date_range("2030-01-01", periods=4, freq="12h")[::-1])


@pytest.fixture
def nearest(file):
    def build(declarations, axes, fill=""):
        text = f"{declarations}\nparam goal[{axes}] {fill}\nvar x[{axes}]\nminimize sum_squares(x - goal)"
        return dslc.compile(file(text, "model.dsl"), framework="numpy")

    return build


def test_long_tables(nearest):
    layer = nearest('set P = {"a", "b"}\nset W = {1, 2}', "P, W")
    indexed = LONG.set_index(["week", "sku"])
    for table in (
        LONG,
        LONG.rename(columns={"goal": "units"}),
        indexed,
        indexed.goal,
        indexed.goal.unstack(0),
        indexed.goal.unstack(0).reset_index(),
    ):
        np.testing.assert_allclose(layer(table), [[1, 2], [3, 4]], atol=1e-6)
    with pytest.raises(dslc.InputError, match=r'no value for \("b", 2\)'):
        layer(LONG[1:])


def test_a_saved_layer_fills_the_rows_that_are_left_out(nearest, tmp_path):
    nearest('set P = {"a", "b"}\nset W = {1, 2}', "P, W", "else 9").save(path := tmp_path / "a.safetensors")
    np.testing.assert_allclose(dslc.load(path, framework="numpy")(LONG[1:]), [[1, 2], [3, 9]], atol=1e-6)


@pytest.mark.parametrize("axis", ["size T = 2", 'set T = {"2029-06-01 00:00", "2029-06-01 12:00"}'])
def test_a_time_series_is_a_batch_of_periods(nearest, axis):
    layer = nearest(axis, "T")
    for table in (HOURS, HOURS.to_frame("goal"), HOURS.to_frame("euros"), HOURS.rename("goal").reset_index()):
        np.testing.assert_allclose(layer(table), [[1, 2], [3, 4]], atol=1e-6)


def test_a_grid_is_put_in_order_of_time(nearest):
    layer = nearest('size T = 4\nset P = {"a", "b"}', "T, P")
    table = pd.DataFrame({"b": 10 * HOURS, "a": HOURS})
    np.testing.assert_allclose(layer(table), [[1, 10], [2, 20], [3, 30], [4, 40]], atol=1e-6)


def test_a_day_that_is_missing_brings_a_warning(nearest):
    days = pd.concat([HOURS, HOURS[:2].shift(2, "D")])
    with pytest.warns(dslc.DataWarning, match="between the instances 2030-01-02 and 2030-01-04"):
        assert len(nearest("size T = 2", "T")(days)) == 3


def test_only_a_comment_that_could_be_a_row_brings_a_warning(file):
    path = file("set P\nvar x[P] >= 0\nminimize sum(x)", "model.dsl")
    data = {"P": file("# prices of 2030, in euros\nname,cost\n# 1 bolt,5\nnut,2\nnail,3")}
    with pytest.warns(dslc.DataWarning, match="skipped a comment"):
        dslc.compile(path, data=data, framework="numpy")
    with warnings.catch_warnings(action="error", category=dslc.DataWarning):
        dslc.compile(
            path, data={"P": file("# prices of 2030, in euros\nname,cost\nnut,2")}, framework="numpy"
        )

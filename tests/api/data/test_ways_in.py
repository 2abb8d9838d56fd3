"""A table gives the same values in `data=`, in a call and in the command."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dslc
from dslc.cli import app
from dslc.runtime.numpy.layer import NumpyLayer

SQUARE = "set Plant = {1, 2}\nset Week = {1, 2}"
LETTERS = 'set A = {"a", "b"}\nset B = {"a", "b"}'
FOODS = 'set P = {"bread", "milk"}'
TODAY = 'set T = {"2030-01-01 00:00", "2030-01-01 12:00"}'
LONG = pd.DataFrame({"Week": [1, 1, 2, 2], "Plant": [1, 2, 1, 2], "c": [11.0, 21, 12, 22]})
GRID = pd.DataFrame([[11.0, 21], [12, 22]], index=["a", "b"], columns=["a", "b"])
MATRIX = [[11, 12], [21, 22]]
DAYS = pd.Series(np.arange(8.0), pd.date_range("2030-01-01", periods=8, freq="12h"))


def falling(index):
    return pd.Series([3.0, 2, 1], index)


@pytest.fixture
def model(file):
    def write(sets, axes, fill=""):
        return file(f"{sets}\nparam c[{axes}] {fill}\nvar x[{axes}]\nminimize sum_squares(x - c)", "m.dsl")

    return write


@pytest.fixture
def two(file):
    def write(axis):
        declarations = "param price[T]\nparam load[T]\nvar x[T]"
        return file(f"{axis}\n{declarations}\nminimize sum_squares(x - price - 10 * load)", "two.dsl")

    return write


def solve(*arguments):
    return CliRunner().invoke(app, ["solve", *map(str, arguments), "--json"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("sets", "axes", "fill", "table", "expected"),
    [
        (SQUARE, "Plant, Week", "", LONG, MATRIX),
        (SQUARE, "Plant, Week", "", LONG.set_index(["Week", "Plant"]).c, MATRIX),
        (SQUARE, "Plant, Week", "", LONG.rename(columns={"Plant": "site"}), MATRIX),
        (SQUARE, "Plant, Week", "", LONG.set_index(["Week", "Plant"]).c.unstack(), MATRIX),
        (SQUARE, "Plant, Week", "else 0", LONG[1:2], [[0, 0], [21, 0]]),
        (f"{SQUARE}\nset E in Plant * Week = Plant * Week", "E", "", LONG, [11, 12, 21, 22]),
        (SQUARE, "Plant, Week", "", LONG.set_axis(["week_no", "PlantID", "qty"], axis=1), MATRIX),
        (
            "set Plant = {1, 2, 3}\nset Week = {1, 2, 3}",
            "Plant, Week",
            "else 0",
            pd.DataFrame({"week": [1, 2, 3], "plant": [2, 2, 1], "qty": [10.0, 20, 30]}),
            [[0, 0, 30], [10, 20, 0], [0, 0, 0]],
        ),
        ("size Plant = 2\nsize Week = 2", "Plant, Week", "", LONG, MATRIX),
        (LETTERS, "A, B", "", GRID.rename_axis(index="B"), MATRIX),
        (LETTERS, "A, B", "", GRID.T.rename_axis(index="A"), MATRIX),
        (LETTERS, "A, B", "", GRID.rename_axis(columns="A"), MATRIX),
        (LETTERS, "A", "", pd.DataFrame({"A": ["b", "a"], "value": [2.0, 1]}), [1, 2]),
        ("size T = 3", "T", "", falling(pd.Index([2, 1, 0], name="hour")), [1, 2, 3]),
        ("size T = 3", "T", "", falling(pd.Index([3, 2, 1], name="hour")), [1, 2, 3]),
        ("size T = 3", "T", "", falling(pd.Index([3, 2, 1], name="hour")).to_frame("euros"), [1, 2, 3]),
        ("size T = 3", "T", "", falling(pd.to_timedelta([24, 12, 0], "h")), [1, 2, 3]),
        (FOODS, "P", "else 7", pd.Series({"milk": 1.0}), [7, 1]),
        (FOODS, "P", "else 7", pd.DataFrame({"p": [], "c": []}), [7, 7]),
        (FOODS, "P", "else 7", pd.DataFrame({"food": [], "value": []}), [7, 7]),
    ],
)
def test_every_way_in_agrees(model, tmp_path, sets, axes, fill, table, expected):
    path, saved = model(sets, axes, fill), tmp_path / "m.safetensors"
    layer = dslc.compile(path, data={"c": table}, framework="numpy")
    np.testing.assert_allclose(layer(), expected, atol=1e-6)
    np.testing.assert_allclose(layer(table), expected, atol=1e-6)
    if table.ndim == 2 and table.columns.name and not table.index.name:
        return  # a CSV file has no place for that name
    layer.save(saved)
    table.to_csv(tmp_path / "c.csv", index=not isinstance(table.index, pd.RangeIndex))
    result = json.loads(solve(saved, "-p", tmp_path / "c.csv").stdout)
    np.testing.assert_allclose(result["values"]["x"], expected, atol=1e-6)


def test_a_label_that_fits_only_the_other_column_is_unknown(model):
    layer = dslc.compile(model("set Plant = {1, 2}\nset Week = {1, 2, 3}", "Plant, Week", "else 0"))
    with pytest.raises(dslc.InputError, match="label 3, which is not in `Plant`"):
        layer(pd.DataFrame({"Week": [1], "Plant": [3], "c": [5.0]}))


@pytest.mark.parametrize("table", [LONG, LONG.set_index(["Week", "Plant"]).c.unstack()])
def test_a_layer_without_the_names_of_its_sets_refuses_a_tie(model, table):
    program = dslc.compile(model(SQUARE, "Plant, Week"), framework="numpy").program
    layer = NumpyLayer(replace(program, parameters=(replace(program.parameters[0], sets=()),)))
    with pytest.raises(dslc.InputError, match="either way round"):
        layer(table)


@pytest.mark.parametrize(
    ("cell", "value"),
    [("5,- €", 5), ("5.-", 5), ("5,--", 5), ("1.234,\N{EN DASH}", 1234), ("-5,-", -5), ("5,00-", -5)],
)
def test_a_dash_for_the_cents_is_no_minus(model, file, cell, value):
    table = file(f"p;c\nbread;{cell}\nmilk;1")
    layer = dslc.compile(model(FOODS, "P"), data={"c": table}, framework="numpy")
    assert layer.program.parameters[0].default.tolist() == [value, 1]


def test_a_call_pairs_instances_by_name(two):
    layer = dslc.compile(two("size T = 2"), framework="numpy")
    long = pd.DataFrame({"scenario": ["hi", "hi", "lo", "lo"], "hour": [0, 1] * 2, "v": [1.0, 2, 3, 4]})
    wide = pd.DataFrame([[1.0, 2], [3, 4]], index=["hi", "lo"])
    for price, load in ((long, long[::-1]), (wide, wide[::-1]), (long, wide[::-1])):
        np.testing.assert_allclose(layer(price, load), [[11, 22], [33, 44]], atol=1e-6)
    numbered = wide.reset_index(drop=True)
    np.testing.assert_allclose(layer(numbered, numbered[::-1]), [[31, 42], [13, 24]], atol=1e-6)


@pytest.mark.parametrize("axis", ["size T = 2", TODAY])
@pytest.mark.parametrize(
    ("price", "load", "message"),
    [
        (DAYS[:4], DAYS[2:6], '`price` has the instance "2030-01-01", but `load` does not'),
        (DAYS[2:4], DAYS[:2], "`price` starts at 2030-01-02, but `load` at 2030-01-01"),
        (DAYS[2:4], DAYS[4:6], "`price` starts at 2030-01-02, but `load` at 2030-01-03"),
    ],
)
def test_other_days_are_not_paired(two, tmp_path, axis, price, load, message):
    with pytest.raises(dslc.InputError, match=message):
        dslc.compile(two(axis), framework="numpy")(price, load)
    price.to_csv(tmp_path / "p.csv")
    load.to_csv(tmp_path / "l.csv")
    result = solve(two(axis), "-p", f"price={tmp_path / 'p.csv'}", "-p", f"load={tmp_path / 'l.csv'}")
    assert result.exit_code and message in " ".join(result.stderr.split())


def test_one_day_pairs_with_itself_and_is_shared_by_many(two):
    layer = dslc.compile(two(TODAY), framework="numpy")
    np.testing.assert_allclose(layer(DAYS[2:4], DAYS[2:4]), [22, 33], atol=1e-6)
    np.testing.assert_allclose(layer(DAYS[2:6], DAYS[:2]), [[2, 13], [4, 15]], atol=1e-6)


@pytest.mark.parametrize("split", [False, True])
def test_a_missing_day_between_two_brings_a_warning(model, split):
    layer = dslc.compile(model("size T = 2", "T"), framework="numpy")

    def days(*dates):
        table = pd.DataFrame({"date": np.repeat(dates, 2), "hour": [0, 1] * 2, "c": 1.0})
        times = pd.to_datetime(table.date) + pd.to_timedelta(12 * table.hour, "h")
        return table if split else table.c.set_axis(times)

    with pytest.warns(dslc.DataWarning, match="between the instances 2030-01-01 and 2030-01-03"):
        layer(days("2030-01-01", "2030-01-03"))
    with warnings.catch_warnings(action="error", category=dslc.DataWarning):
        layer(days("2030-01-04", "2030-01-07"))  # Friday and Monday


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_results_take_the_dates_of_the_call(file, framework):
    text = f"{TODAY}\nparam c[T]\nvar x[T] <= 4\nminimize sum(x)\nsubject to\n    need: x >= c"
    layer = dslc.compile(file(text, "m.dsl"), framework=framework)
    frame = layer.solve(DAYS[2:4]).to_frame()
    assert frame.label[frame.name == "x"].tolist() == ["2030-01-02 00:00:00", "2030-01-02 12:00:00"]
    assert layer.diagnose(DAYS[4:6]).conflict[0] == "need[2030-01-03 12:00:00]"
    assert layer.solve([1, 2]).to_frame().label[1] == "2030-01-01 00:00"

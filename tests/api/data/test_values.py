"""Data reaches the right entries from every kind of object and file, or is refused with its cause."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from dslc import ModelError
from dslc.data.domain import Domain
from dslc.data.matching import Target
from dslc.data.values import read_values
from tests.api.data.targets import (
    BY_ARC,
    BY_BOTH,
    BY_FOOD,
    BY_POSITION,
    FOODS,
    FOUR,
    LABELS,
    ONE,
    SCALAR,
    TWO,
)

LONG = pd.DataFrame({"from": [2, 1, 2, 1], "to": [3, 2, 1, 3], "cost": [3, 1, 2, 4]})
GRID = pd.DataFrame(TWO, index=["north", "south"], columns=LABELS).iloc[::-1, ::-1]


@pytest.mark.parametrize(
    ("target", "source", "expected"),
    [
        (BY_FOOD, 2, [2, 2, 2]),
        (BY_FOOD, np.array(TWO), TWO),
        (BY_FOOD, {"milk": 2, "New eggs": 3, "bread": 1.5}, ONE),
        (BY_FOOD, {"milk": [2, 5], "New eggs": [3, 6], "bread": [1.5, 4]}, TWO),
        (BY_FOOD, [("milk", 2), ("New eggs", 3), ("bread", 1.5)], ONE),
        (BY_FOOD, pd.Series(ONE, LABELS)[::-1], ONE),
        (BY_FOOD, pd.Series(ONE), ONE),
        (BY_ARC, LONG, FOUR),
        (BY_ARC, LONG.iloc[[3, 1, 0, 2]], FOUR),
        (BY_ARC, LONG.set_index(["from", "to"]), FOUR),
        (BY_ARC, LONG.set_index(["from", "to"]).cost, FOUR),
        (BY_ARC, {(2, 3): 3, (1, 2): 1, (2, 1): 2, (1, 3): 4}, FOUR),
        (BY_BOTH, GRID, TWO),
        (BY_BOTH, GRID.T, TWO),
        (BY_BOTH, GRID.stack(), TWO),
        (BY_BOTH, GRID.to_dict("index"), TWO),
        (BY_BOTH, {"south": TWO[1], "north": TWO[0]}, TWO),
        (BY_BOTH, sp.csr_array(TWO), TWO),
        (Target("cost", (Domain(2), FOODS)), GRID[::-1].reset_index(drop=True), TWO),
        (BY_POSITION, {2: 3, 0: 1.5, 1: 2}, ONE),
        (BY_POSITION, pd.Series(ONE, pd.date_range("2030-01-01", periods=3)), ONE),
        (BY_POSITION, pd.Series(ONE, pd.date_range("2030-01-01", periods=3))[::-1], ONE),
        (BY_POSITION, {"2030-01-03": 3, "2030-01-01": 1.5, "2030-01-02": 2}, ONE),
        (BY_POSITION, pd.DataFrame(TWO), TWO),
    ],
)
def test_python_objects(target, source, expected):
    assert read_values(source, target).tolist() == expected


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        (BY_FOOD, [1, 2], r"shape \[2\], not \[3\]"),
        (BY_BOTH, np.array(TWO).T, "transpose it"),
        (BY_BOTH, [[1, 2, 3], [4]], "differ in length"),
        (BY_FOOD, [1, np.nan, 3], r"`cost\[1\]` has no value"),
        (BY_FOOD, {"milk": 2, "New eggs": None, "bread": 1}, '"New eggs" has no value'),
        (BY_FOOD, [1j, 2, 3], "real numbers"),
        (BY_FOOD, object(), "real numbers"),
        (BY_ARC, {(1, 2): 1, (3, 3): 2}, r"\(3, 3\), which is not in `E`"),
        (BY_POSITION, pd.Series(FOUR, pd.date_range("2030-01-01", periods=4)).iloc[[0, 1, 3]], "a gap"),
        (SCALAR, {"a": 1}, "is one value"),
    ],
)
def test_refused_objects(target, source, message):
    with pytest.raises(ModelError, match=message):
        read_values(source, target)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (FOUR, FOUR),
        ({"cost": [FOUR, FOUR], "other": 1}, [FOUR, FOUR]),
        ({"2,1": 2, "1,2": 1, "(2, 3)": 3, "1->3": 4}, FOUR),
        ({"2": {"3": 3, "1": 2}, "1": {"2": 1, "3": 4}}, FOUR),
        (LONG.to_dict("records"), FOUR),
        (LONG.to_dict("list"), FOUR),
        (LONG.to_dict(), FOUR),
        (LONG.to_dict("list") | {"unit": "EUR"}, FOUR),
        ({"cost": FOUR, "from": [1], "to": [2]}, FOUR),
        (LONG.to_numpy().tolist(), FOUR),
        ([{"cost": FOUR}, {"cost": FOUR[::-1]}], [FOUR, FOUR[::-1]]),
    ],
)
def test_json(file, content, expected):
    assert read_values(file("\ufeff" + json.dumps(content), "cost.JSON"), BY_ARC).tolist() == expected


READ_ALL = """
import json, sys
from dslc.data.values import read_values
from tests.api.data.targets import BY_FOOD
values = [read_values(source, BY_FOOD).tolist() for source in [[1.5, 2, 3], *sys.argv[1:]]]
print(json.dumps([values, "pandas" in sys.modules]))
"""


def test_small_files_are_read_without_importing_pandas(file, pytestconfig):
    table = pd.DataFrame({"food": LABELS, "cost": ONE})[::-1]
    paths = [file(table.to_csv(index=False).upper()), file(json.dumps(dict(zip(LABELS, ONE))), "labels.json")]
    paths += [file(table.to_json(orient=form), f"{form}.json") for form in ("records", "columns", "values")]
    command = [sys.executable, "-c", READ_ALL, *paths]
    assert json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath)) == [[ONE] * 6, False]


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


def test_numpy_files(file):
    assert read_values(file(saved(np.save, TWO), "a.npy"), BY_FOOD).tolist() == TWO
    assert read_values(file(saved(np.savez, ONE), "a.npz"), BY_FOOD).tolist() == ONE
    assert read_values(str(file(saved(np.savez, other=[0], cost=ONE), "a.npz")), BY_FOOD).tolist() == ONE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"milk": 1, "milk": 2}', '"milk" twice'),
        ("a.json", "[1, 2,", "not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.npy", saved(np.save, TWO)[:-9], "damaged"),
        ("a.npy", saved(np.save, np.array([{}])), "Python objects"),
        ("a.npz", saved(np.savez, ONE)[:-9], "damaged"),
        ("a.npz", saved(np.savez, costs=ONE, other=ONE), "did you mean `costs`"),
        ("a.xlsx", "", "damaged"),
        ("a.parquet", "PAR1", "damaged"),
        ("a.ods", "", "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refused_files(file, name, content, message):
    with pytest.raises(ModelError, match=message):
        read_values(file(content, name), BY_FOOD)


def test_a_missing_file_gets_a_suggestion(file):
    with pytest.raises(ModelError, match=r"did you mean `table\.csv`"):
        read_values(file("").with_name("tables.csv"), BY_FOOD)

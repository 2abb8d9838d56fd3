"""Data reaches the right entries from every kind of object and file, or is refused with its cause."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from dslc import ModelError
from dslc.dsl.data.domain import Domain, columns_of
from dslc.dsl.data.matching import Target
from dslc.dsl.data.sets import read_set
from dslc.dsl.data.values import read_values


def domain(name, *labels):
    return Domain.of(columns_of(labels), name)


FOODS, SHOPS = domain("Foods", "bread", "milk", "New eggs"), domain("Shops", "north", "south")
NODES = domain("N", 1, 2, 3)
ARCS = domain("E", (1, 2), (2, 1), (2, 3), (1, 3))
BY_FOOD = Target("cost", (FOODS,), batch=True)
BY_ARC = Target("cost", (ARCS,), batch=True)
BY_BOTH = Target("cost", (SHOPS, FOODS), batch=True)
BY_POSITION = Target("cost", (Domain(3, name="T"),), batch=True)
SCALAR = Target("cost", (), batch=True)
ONE, TWO, FOUR = [1.5, 2, 3], [[1.5, 2, 3], [4, 5, 6]], [1, 2, 3, 4]
LABELS = list(FOODS.labels)


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        (BY_FOOD, "food,cost\nmilk,2\nbread,1.5\nNew eggs,3", ONE),
        (BY_FOOD, "milk,2\nbread,1.5\nNew eggs,3", ONE),
        (BY_FOOD, "food,euros\nmilk,2\nbread,1.5\nNew eggs,3", ONE),
        (BY_FOOD, "weight,Cost (EUR),food\n9,2,milk\n9,1.5,bread\n9,3,New eggs", ONE),
        (BY_FOOD, "\ufeffFOOD;COST\r\nMILK;2\r\n Bread ;1,5\r\n;\r\n\r\nnew  eggs;3\r\n", ONE),
        (BY_FOOD, "sep=|\nfood|cost\nmilk|$2.00\nbread|$1.50\nNew eggs|$3.00", ONE),
        (BY_FOOD, "Prices, by food\n\nfood\tcost\nmilk\t2\nbread\t1.5\nNew eggs\t3\n\nSource: a shop", ONE),
        (BY_FOOD, "Prices in 2030,,\n,,\n,food,cost\n,milk,2\n,bread,1.5\n,New eggs,3\n", ONE),
        (BY_FOOD, ",food,cost\n0,milk,2\n1,bread,1.5\n2,New eggs,3", ONE),
        (BY_FOOD, "cost\n1.5\n2\n3", ONE),
        (BY_FOOD, "What food costs\n\neuros\n1.5\n2\n3", ONE),
        (BY_FOOD, "1.5,2,3", ONE),
        (BY_FOOD, "1.5 2 3\n4  5  6", TWO),
        (BY_FOOD, "milk,bread,New eggs\n2,1.5,3\n5,4,6", TWO),
        (BY_FOOD, "day,cost[milk],cost_bread,New eggs\n1,2,1.5,3\n2,5,4,6", TWO),
        (
            BY_FOOD,
            "day,food,cost\na,milk,2\nb,milk,5\na,bread,1.5\nb,bread,4\na,New eggs,3\nb,New eggs,6",
            TWO,
        ),
        (BY_FOOD, "milk,bread,New eggs,day,note\n2,1.5,3,Monday,dear\n5,4,6,Tuesday,", TWO),
        (BY_FOOD, "food,cost\n,EUR\nmilk,2\nbread,1.5\nNew eggs,3\nTotal,6.5", ONE),
        (BY_BOTH, "New eggs,bread,milk,shop,note\n6,4,5,south,dear\n3,1.5,2,north,", TWO),
        (BY_POSITION, "day,h2,h0,h1,note\nMonday,3,1.5,2,dear\nTuesday,6,4,5,\nTotal,9,5.5,7,", TWO),
        (BY_ARC, "from,to,cost\n2,3,3\n1,2,1\n2,1,2\n1,3,4", FOUR),
        (BY_ARC, "to,from,cost\n3,2,3\n2,1,1\n1,2,2\n3,1,4", FOUR),
        (BY_ARC, "2,3,3\n1,2,1\n2,1,2\n1.0,3.0,4", FOUR),
        (BY_ARC, '2->1,"(1, 2)",2-3,"cost[1,3]"\n2,1,3,4', FOUR),
        (BY_ARC, ",1,2,3\n1,,1,4\n2,2,,3", FOUR),
        (BY_BOTH, "shop,milk,bread,New eggs\nsouth,5,4,6\nnorth,2,1.5,3", TWO),
        (BY_BOTH, ",south,north\nmilk,5,2\nbread,4,1.5\nNew eggs,6,3", TWO),
        (BY_BOTH, "south,4,5,6\nnorth,1.5,2,3", TWO),
        (BY_BOTH, "1.5,2,3\n4,5,6", TWO),
        (
            BY_BOTH,
            "milk,north,2\nbread,north,1.5\nNew eggs,north,3\nmilk,south,5\nbread,south,4\nNew eggs,south,6",
            TWO,
        ),
        (BY_POSITION, "t,cost\n2,3\n0,1.5\n1,2", ONE),
        (BY_POSITION, "hour,cost\n1,1.5\n2,2\n3,3", ONE),
        (BY_POSITION, "time,euros\n08:00,1.5\n09:00,2\n10:00,3", ONE),
        (BY_POSITION, pd.Series(ONE).to_csv(), ONE),
        (BY_FOOD, pd.Series(ONE, LABELS)[::-1].to_csv(), ONE),
        (BY_POSITION, "1,4\n2,5\n3,6", TWO[1]),
        (BY_POSITION, "0\n1.5\n2\n3", ONE),
        (BY_POSITION, "0,1,2\n1.5,2,3\n4,5,6", TWO),
        (BY_POSITION, "date,1,2,3\n2030-01-01,1.5,2,3\n2030-01-02,4,5,6", TWO),
        (BY_POSITION, "a,b,c\n1.5,2,3\n4,5,6", TWO),
        (BY_POSITION, "1.234,5;2.000;-3", [1234.5, 2000, -3]),
        (BY_POSITION, '"1,234.5",50%,(3)', [1234.5, 0.5, -3]),
        (SCALAR, "7", 7),
        (SCALAR, "setting,value\nrate,2\ncost,7", 7),
        (SCALAR, "day,cost\nMonday,7\nTuesday,8", [7, 8]),
    ],
)
def test_csv(file, target, text, expected):
    assert read_values(file(text), target).tolist() == expected


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        (BY_FOOD, "", "is empty"),
        (BY_FOOD, "food,cost\nmilk,2\nbread,1", 'no value for "New eggs"'),
        (
            BY_FOOD,
            "food,cost\nmilk,2\nbred,1\nNew eggs,3",
            '"bred", which is not in `Foods`; did you mean "bread"',
        ),
        (BY_FOOD, "food,cost\nmilk,2\nmilk,2\nbread,1\nNew eggs,3", '"milk" more than once'),
        (BY_FOOD, "food,cost\nmilk,\nbread,1\nNew eggs,3", "line 2 of .* has no value"),
        (BY_FOOD, "food,cost\nmilk,2\n\nbread,n/a\nNew eggs,3", 'line 4 of .* is "n/a", not a number'),
        (BY_FOOD, "food,low,high\nmilk,2,3\nbread,1,2\nNew eggs,3,4", "none is headed `cost`"),
        (BY_FOOD, "food,cost,COST,cost\nmilk,2,3,4", "2 columns called `cost`"),
        (BY_FOOD, "mlk,bread,New eggs\n1,2,3", '"mlk"'),
        (BY_FOOD, "a,b,c\n1,2,3", '"a", which is not in `Foods`'),
        (BY_FOOD, "milk,bread\n1,2", 'no value for "New eggs"'),
        (BY_FOOD, "food;cost\nmilk;1,234\nbread;1\nNew eggs;3", "could be 1234 or 1.234"),
        (BY_FOOD, "food;cost\nmilk;1,5\nbread;1.5\nNew eggs;3", "one decimal mark"),
        (BY_FOOD, 'food,cost\n"milk,2\nbread,1', "quotes are closed"),
        (BY_FOOD, "food,cost\nmælk,2".encode("latin-1"), "not UTF-8"),
        (BY_POSITION, "5,5\n6,25\n8,5", "decimal comma"),
        (BY_POSITION, "day,cost\n2030-01-03,3\n2030-01-02,2\n2030-01-01,1", "dates .* do not rise"),
        (BY_POSITION, "1,2,3,4,5,6,7", "1 row of 7 values, but `cost` has 3 entries"),
        (Target("cost", (Domain(2),), batch=True), "0,5\n1,6", "labels and values, or 2 instances"),
        (Target("cost", (FOODS,)), "1,2,3\n4,5,6", "holds 2 instances"),
    ],
)
def test_refused_csv(file, target, text, message):
    with pytest.raises(ModelError, match=message):
        read_values(file(text), target)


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
        (BY_POSITION, pd.Series(ONE, pd.date_range("2030-01-01", periods=3))[::-1], "do not rise"),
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
        (LONG.to_numpy().tolist(), FOUR),
        ([{"cost": FOUR}, {"cost": FOUR[::-1]}], [FOUR, FOUR[::-1]]),
    ],
)
def test_json(file, content, expected):
    assert read_values(file("\ufeff" + json.dumps(content), "cost.JSON"), BY_ARC).tolist() == expected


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
        ("a.xlsx", "", "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refused_files(file, name, content, message):
    with pytest.raises(ModelError, match=message):
        read_values(file(content, name), BY_FOOD)


def test_a_missing_file_gets_a_suggestion(file):
    with pytest.raises(ModelError, match=r"did you mean `table\.csv`"):
        read_values(file("").with_name("tables.csv"), BY_FOOD)


@pytest.mark.parametrize(
    ("text", "factors", "expected"),
    [
        ("city\nb\na\n007\n7", (), ("b", "a", "007", 7)),
        ("b,a,c", (), ("b", "a", "c")),
        ("All the cities\n\nCity\nOslo\nRome", (), ("Oslo", "Rome")),
        ("place,supply\n3,1\n1,0", (), (3, 1)),
        ("item,city,cost\na,Oslo,1\nb,Oslo,2\na,Rome,3", (), ("Oslo", "Rome")),
        ("MILK\nBread", (FOODS,), ("milk", "bread")),
        ("from,to\n1,2\n3,1", (NODES, NODES), ((1, 2), (3, 1))),
        ("1;2;0,5\n3;1;2", (NODES, NODES), ((1, 2), (3, 1))),
        ("food,shop\nmilk,north", (SHOPS, FOODS), (("north", "milk"),)),
    ],
)
def test_sets_from_csv(file, text, factors, expected):
    assert read_set(file(text), "Cities", factors).labels == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (2, (0, 1)),
        (range(3, 0, -2), (3, 1)),
        ({"b", "a"}, ("a", "b")),
        ({"b": 1, "a": 2}, ("b", "a")),
        (pd.Index(["b", "a"]), ("b", "a")),
        (np.array([[1.0, 2], [2, 1]]), ((1, 2), (2, 1))),
        ([["a", 1], ["b", 2]], (("a", 1), ("b", 2))),
    ],
)
def test_sets_from_objects(source, expected):
    assert read_set(source, "S", ()).labels == expected


@pytest.mark.parametrize(
    ("source", "factors", "message"),
    [
        (["a", "a"], (), '"a" twice'),
        ([(1, 2), (3,)], (), "different lengths"),
        ([1, None], (), "cannot be a label"),
        ("abc", (), "give a list"),
        ([1, 2], (NODES, NODES), "needs 2 parts"),
        ([(1, 9)], (NODES, NODES), r"9 in \(1, 9\), which is not in `N`"),
    ],
)
def test_refused_sets(source, factors, message):
    with pytest.raises(ModelError, match=message):
        read_set(source, "S", factors)


def test_data_for_an_unknown_name_is_refused(model_of):
    with pytest.raises(ModelError, match=r"`spaec`.* did you mean `space`"):
        model_of("data space = 1\nvar x <= space\nmaximize x", spaec=2)


def test_an_error_in_data_points_at_its_declaration(model_of):
    with pytest.raises(ModelError, match=r'no value for "b"\n  --> model.dsl:2:1'):
        model_of("set S\ndata d[S]\nvar x\nminimize x", S=["a", "b"], d={"a": 1})

"""The members of a set, from files and objects."""

import numpy as np
import pandas as pd
import pytest

from dslc import ModelError
from dslc.data.sets import read_set
from tests.api.data.targets import FOODS, NODES, SHOPS


@pytest.mark.parametrize(
    ("text", "factors", "expected"),
    [
        ("city\nb\na\n007\n7", (), ("b", "a", "007", 7)),
        ("b,a,c", (), ("b", "a", "c")),
        ("All the cities\n\nCity\nOslo\nRome", (), ("Oslo", "Rome")),
        ("place,supply\n3,1\n1,0", (), (3, 1)),
        ("item,city,cost\na,Oslo,1\nb,Oslo,2\na,Rome,3", (), ("Oslo", "Rome")),
        ("store,table\nnorth,20\nsouth,20", (), ("north", "south")),
        ("firm,price\nShell,10.3\nBP,12.3\nEsso,1.3\nTotal,24.0", (), ("Shell", "BP", "Esso")),
        ("firm,price\nShell,1\nBP,2\nEsso,3\nTotal,6\nAverage,2", (), ("Shell", "BP", "Esso")),
        ("firm,price\nShell,1\nBP,2\nEsso,3\nTotaal,6", (), ("Shell", "BP", "Esso")),
        ("year,yield\ngood,3\nbad,1\naverage,2", (), ("good", "bad", "average")),
        ("firm,price\nShell,10.3\nTotal,9\nBP,12.3", (), ("Shell", "Total", "BP")),
        ("firm,price\nShell,\nBP,1\nOld Esso,", (), ("Shell", "BP", "Old Esso")),
        ("when\n01/02/2030\n31/01/2030", (), ("31/01/2030", "01/02/2030")),
        ("when,price\n02:00,1\n01:00,1\n00:00,1", (), ("00:00", "01:00", "02:00")),
        ("when,price\n23:00,1\n00:00,1\n01:00,1", (), ("23:00", "00:00", "01:00")),
        ("New York\nOslo\n\nRome", (), ("New York", "Oslo", "Rome")),
        ("New York\n\nOslo\nRome", (), ("New York", "Oslo", "Rome")),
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


@pytest.mark.parametrize(("value", "last"), [(60, "c"), (45, "Total Energies")])
def test_a_longer_name_with_the_word_total_is_a_total_only_if_it_adds_up(file, value, last):
    path = file(f"firm,cost\na,10\nb,20\nc,30\nTotal Energies,{value}")
    assert read_set(path, "Firms", ()).labels[-1] == last

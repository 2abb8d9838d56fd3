"""Every layout of a CSV file reaches the right entries, or is refused with its cause."""

import pandas as pd
import pytest

from dslc import ModelError
from dslc.data.context import reading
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
    NODES,
    ONE,
    SCALAR,
    SHOPS,
    TWO,
)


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
        (BY_FOOD, 'food,cost,note\n"milk" ,2,"a,\n""b"""\nbread,1.5\n "New eggs",3,', ONE),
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
        (BY_POSITION, '$-,2-,"($1,200.50)"', [0, -2, -1200.5]),
        (BY_POSITION, "cost\n1.5 kg\n2 kg\n3 kg", ONE),
        (BY_POSITION, "2030,1.5\n2031,2\n2032,3", ONE),
        (BY_POSITION, "year,cost\n2032,3\n2031,2\n2030,1.5", ONE),
        (BY_POSITION, "size,euros\n10,1.5\n20,2\n50,3", ONE),
        (BY_POSITION, "load,cost\n7,1.5\n9,2\n4,3", ONE),
        (BY_POSITION, "day,h10,h1,h2,wind\nMonday,3,1.5,2,9", ONE),
        (BY_POSITION, "day,10:00,8:00,9:00\nMonday,3,1.5,2\nTuesday,6,4,5", TWO),
        (BY_POSITION, "2030-01-01,1.5,2,3\n2030-01-02,4,5,6", TWO),
        (BY_POSITION, "Monday,1.5,2,3\nTuesday,4,5,6", TWO),
        (BY_POSITION, "run,a,b,c\n1,1.5,2,3\n2,4,5,6", TWO),
        (BY_POSITION, "run,t,euros\n1,0,1.5\n1,1,2\n1,2,3\n2,0,4\n2,1,5\n2,2,6", TWO),
        (BY_FOOD, "Exported,2030-01-31\nRows,3\n\nfood,cost\nmilk,2\nbread,1.5\nNew eggs,3", ONE),
        (BY_FOOD, "Item,Money\nfood,cost\nmilk,2\nbread,1.5\nNew eggs,3", ONE),
        (BY_FOOD, "food,cost\nmilk,2.0\nbread,1.5\nNew eggs,3.0\nTotal,6.6", ONE),
        (BY_FOOD, "food;tax;cost\nmilk;0,5;2\nbread;0;1,500\nNew eggs;0;3", ONE),
        (Target("cost", (FOODS,), fill=7), "food,cost\nmilk,2", [7, 2, 7]),
        (Target("cost", BY_BOTH.axes, fill=0), "shop,milk,bread\nsouth,5,", [[0, 0, 0], [0, 5, 0]]),
        (Target("cost", (Domain(2), FOODS)), "week,milk,bread,New eggs\n2,5,4,6\n1,2,1.5,3", TWO),
        (Target("cost", (SHOPS, Domain(3))), "shop,w3,w1,w2\nsouth,6,4,5\nnorth,3,1.5,2", TWO),
        (Target("cost", (Domain(2), Domain(3))), "a,b,c\n1.5,2,3\n4,5,6", TWO),
        (Target("cost", (Domain(2), Domain(3))), ",0,1,2\n1,4,5,6\n0,1.5,2,3", TWO),
        (Target("cost", (Domain(2), Domain(2))), "i,j,cost\n1,0,3\n0,0,1\n0,1,2\n1,1,4", [[1, 2], [3, 4]]),
        (Target("cost", (Domain(2), Domain(2))), "0,1\n1,0", [[0, 1], [1, 0]]),
        (Target("cost", (NODES, NODES)), "0,1,2\n1,0,3\n2,3,0", [[0, 1, 2], [1, 0, 3], [2, 3, 0]]),
        (
            Target("cost", (FOODS, Domain(2))),
            "food,x,y\nmilk,2,5\nbread,1,4\nNew eggs,3,6",
            [[1, 4], [2, 5], [3, 6]],
        ),
        (Target("cost", (FOODS,), text=True), "food,kind\nmilk,b\nbread,a\nNew eggs,c", ["a", "b", "c"]),
        (Target("cost", (FOODS,), text=True), "milk,b\nbread,a\nNew eggs,c", ["a", "b", "c"]),
        (Target("cost", (FOODS,), text=True), "milk,bread,New eggs\nb,a,c", ["a", "b", "c"]),
        (Target("cost", (Domain(3),), text=True), "kind\na\nb\nc", ["a", "b", "c"]),
        (SCALAR, "day,euros\nMonday,7\nTuesday,8", [7, 8]),
        (
            Target("cost", (Domain(2),), batch=True),
            "run,k,euros\na,0,5\na,1,6\nb,0,7\nb,1,8",
            [[5, 6], [7, 8]],
        ),
        (Target("cost", (Domain(2), NODES)), ",0,1\n1,1.5,4\n2,2,5\n3,3,6", TWO),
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
        (BY_FOOD, b"food,cost\n\x81\x8d,2", "not UTF-8"),
        (BY_POSITION, "5,5\n6,25\n8,5", "decimal comma"),
        (BY_POSITION, "yr,cost\n2032,3\n2031,2\n2030,1", '"yr" of .* do not rise'),
        (BY_POSITION, "hour,cost\n1,1\n2,2\n4,3", 'gap between "2" and "4"'),
        (BY_POSITION, "hour\n0\n1\n2", "no column of values"),
        (BY_FOOD, "food,cost\nmilk,2\nbread,1,5\nNew eggs,3", "line 3 .* more cells than the header"),
        (BY_FOOD, "food,cost\nmilk,2\nbread,1\nNew eggs,", "line 4 of .* has no value"),
        (BY_FOOD, "food,cost\nmilk,2\n,1\nNew eggs,3", "line 3 .* lacks a label"),
        (BY_FOOD, "food,cost\nmilk,2\nbread,1\nNew eggs,3\nTotal,9", "is not the sum"),
        (BY_FOOD, "food,cost\nmilk,$2\nbread,€1\nNew eggs,$3", "use one unit"),
        (BY_FOOD, "day,milk,bread,New eggs,tea\nMonday,1,2,3,4", '"tea", which is not in `Foods`'),
        (
            BY_FOOD,
            "day,food,cost\na,milk,1\na,bread,1\na,New eggs,1\nb,milk,1\nb,bread,1",
            "in b has no value",
        ),
        (BY_FOOD, "food,cost", "no rows"),
        (BY_POSITION, "1,2,3,4,5,6,7", "1 row of 7 values, but `cost` has 3 entries"),
        (Target("cost", (Domain(2),), batch=True), "0,5\n1,6", "labels and values, or 2 instances"),
        (Target("cost", (FOODS,)), "1,2,3\n4,5,6", "holds 2 instances"),
    ],
)
def test_refused_csv(file, target, text, message):
    with pytest.raises(ModelError, match=message):
        read_values(file(text), target)


@pytest.mark.parametrize(
    ("mark", "text", "expected"),
    [
        (".", 'cost\n"1,200"\n"12,500"\n950', [1200, 12500, 950]),
        (",", 'cost\n"1,200"\n"12,500"\n950', [1.2, 12.5, 950]),
        (",", "cost\n1.200\n12.500\n950", [1200, 12500, 950]),
        (",", "cost\n1,5\n2\n3,25", [1.5, 2, 3.25]),
        (",", "5,5\n6,25\n8,5", [5.5, 6.25, 8.5]),
    ],
)
def test_a_stated_decimal_mark(file, mark, text, expected):
    with reading(decimal=mark):
        assert read_values(file(text), BY_POSITION).tolist() == expected


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (SCALAR, "setting,value\nlow,2"),
        (Target("cost", (SHOPS, Domain(2))), "shop,low,high\nnorth,1,2\nsouth,3,4"),
    ],
)
def test_the_values_of_other_declarations_are_not_taken(file, target, text):
    with reading(["low", "high"]), pytest.raises(ModelError, match=r"no (row|column) for `cost`"):
        read_values(file(text), target)


@pytest.mark.parametrize(("declared", "heading"), [(["weight"], "Weight (kg)"), ([], "euros")])
def test_a_column_serves_one_declaration(file, declared, heading):
    path = file(f"food,{heading}\nmilk,2\nbread,1\nNew eggs,3")
    with reading(declared):
        assert read_values(path, Target("weight", (FOODS,))).tolist() == [1, 2, 3]
        with pytest.raises(ModelError, match="no column for `cost`"):
            read_values(path, BY_FOOD)

"""Every layout of a CSV file reaches the right entries, or is refused with its cause."""

import pandas as pd
import pytest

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

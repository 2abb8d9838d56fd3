"""Small sets, and declarations over them, for data to be read into."""

from dslc.data.domain import Domain, columns_of
from dslc.data.matching import Target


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

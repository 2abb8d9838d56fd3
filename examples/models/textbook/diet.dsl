# diet.dsl: the cheapest meals that meet daily needs
set Foods = {"oats", "chicken", "eggs", "milk", "pie", "beans"}
set Nutrients = {"energy", "protein", "calcium"}
data content[Foods, Nutrients] = [
    [110, 4, 2],
    [205, 32, 12],
    [160, 13, 54],
    [160, 8, 285],
    [420, 4, 22],
    [260, 14, 80],
]
data need[Nutrients] = {"protein": 55, "energy": 2000, "calcium": 800}
data most[Foods] = [4, 3, 2, 8, 2, 2]
param price[Foods] >= 0 = [3, 24, 13, 9, 20, 19]
var servings[f in Foods] in [0, most[f]]

minimize price @ servings
subject to
    nutrition: content.T @ servings >= need

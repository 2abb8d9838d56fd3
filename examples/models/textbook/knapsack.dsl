# knapsack.dsl: the most valuable load
set Items = {"map", "stove", "tent", "rope", "camera"}
data size[Items] = [1, 4, 12, 2, 1]
param value[Items] = [2, 10, 14, 2, 1]
var take[Items] binary

maximize value @ take
subject to
    fits: sum(size[i] * take[i] for i in Items) <= 15
    stove_needs_tent: take["stove"] <= take["tent"]

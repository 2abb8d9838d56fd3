# facility.dsl: which depots to open
set Sites = {"A", "B", "C"}
size Customers = 5
data site[Sites, 2] = [[0, 0], [6, 1], [3, 7]]
data home[Customers, 2] = [[1, 1], [5, 0], [7, 3], [2, 6], [4, 4]]
data distance[s in Sites, c in Customers] = sqrt(sum((site[s] - home[c]) ** 2))
param rent[Sites] = [6, 4, 5]
var open[Sites] binary
var serve[Sites, Customers] in [0, 1]

minimize rent @ open + sum(distance * serve)
subject to
    served: sum(serve[:, c]) == 1 for c in Customers
    only_if_open: serve[s, c] <= open[s] for s in Sites for c in Customers

# tour.dsl: the shortest round trip, with an order of visits that rules out subtours
size n = 5
set Legs = {(i, j) for i in n for j in n if i != j}
param miles[n, n] = [[0, 3, 4, 2, 7], [3, 0, 4, 6, 3], [4, 4, 0, 5, 8], [2, 6, 5, 0, 6], [7, 3, 8, 6, 0]]
var go[Legs] binary
var place[range(1, n)] in [1, n - 1]

minimize sum(miles[leg] * go[leg] for leg in Legs)
subject to
    leave: sum(go[i, j] for j in n if j != i) == 1 for i in n
    enter: sum(go[i, j] for i in n if i != j) == 1 for j in n
    order: place[i] - place[j] + n * go[i, j] <= n - 1 for (i, j) in Legs if i > 0 and j > 0

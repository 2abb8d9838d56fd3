# newsvendor.dsl: demand is predicted, shelf space is shared
size K = 3
data hold[K] = [1, 0.5, 2]
data lost[K] = [4, 3, 5]
data space = 12
param demand[K] >= 0
var stock[K] >= 0

minimize hold @ pos(stock - demand) + lost @ pos(demand - stock)
subject to
    shelf: sum(stock) <= space

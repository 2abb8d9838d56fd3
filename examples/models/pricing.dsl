# pricing.dsl: a product of two expressions in the variables
size K = 4
param base[K] >= 0
data slope[K] = [2, 1.5, 3, 1]
data unit_cost[K] = [1, 2, 1, 3]
var price[K] >= 0

let sales = base - slope * price

maximize sum((price[k] - unit_cost[k]) * sales[k] for k in K)
subject to
    sales >= 0
    plant: sum(sales) <= 20

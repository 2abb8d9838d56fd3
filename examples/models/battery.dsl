# battery.dsl: buy low, sell high
size T = 24
data efficiency = 0.95
param price[T]
param initial in [0, 4] = 2
var charge[T] in [0, 1]
var discharge[T] in [0, 1]
var level[T + 1] in [0, 4]

minimize price @ (charge - discharge)
subject to
    level[0] == initial
    storage: level[1:] == level[:-1] + efficiency * charge - discharge / efficiency

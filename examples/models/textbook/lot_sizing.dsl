# lot_sizing.dsl: trade set-up costs against holding stock
size T = 12
data demand[T] = [69, 29, 36, 61, 61, 26, 34, 67, 45, 67, 79, 56]
param setup[T] = [85, 102, 102, 101, 98, 114, 105, 86, 119, 110, 98, 114]
var make[T] >= 0
var stock[T] >= 0
var running[T] binary

minimize setup @ running + sum(stock)
subject to
    balance: (stock[t - 1] if t > 0 else 0) + make[t] == demand[t] + stock[t] for t in T
    only_if_running: make[t] <= sum(demand[t:]) * running[t] for t in T

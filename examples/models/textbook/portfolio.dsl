# portfolio.dsl: return against risk
set Assets = {"bonds", "stocks", "gold"}
param gain[Assets] = [0.03, 0.08, 0.04]
param covariance[Assets, Assets] = [[0.01, 0.002, 0], [0.002, 0.06, -0.01], [0, -0.01, 0.04]]
var hold[Assets] >= 0

let risk = sum(covariance[i, j] * hold[i] * hold[j] for i in Assets for j in Assets)

maximize gain @ hold - risk
subject to
    budget: sum(hold) == 1

# route.dsl: the cheapest way across a network
set N
set E in N * N
data supply[N]
param cost[E]
var flow[E] >= 0

minimize cost @ flow
subject to
    balance: sum(flow[i, j] for (i, j) in E if i == n)
        - sum(flow[i, j] for (i, j) in E if j == n) == supply[n] for n in N
